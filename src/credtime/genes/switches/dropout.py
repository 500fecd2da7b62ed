"""The zero-inflated sigmoid (eq. 20 of Campbell, 2017): a value x is seen as zero with probability exp(−λx²).

With z = 1 + 2λσ², a zero has probability z^(−1/2)·exp(−λμ²/z). So, for given λ and σ², the curve is a least-squares fit
in which each zero has weight 1 − 1/z. No EM is needed, and the likelihood is the marginal one.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from credtime.arrays import Array
from credtime.genes.change import change_tests
from credtime.genes.core.bins import Shape
from credtime.genes.core.columns import Columns
from credtime.genes.core.data import GeneData
from credtime.genes.core.families import FAMILIES
from credtime.genes.core.pseudobulk import for_each_gene
from credtime.genes.switches.describe import fit_switches
from credtime.genes.switches.dictionary import Dictionary
from credtime.genes.switches.onset import Spread, at_median_slope, fit_spread
from credtime.genes.switches.sigmoid import Form, Problem, Sigmoids, cells_at_knots, refine
from credtime.genes.switches.sums import KnotLayout, Track, sum_along_time
from credtime.numerics.limits import MOST_ROUNDS
from credtime.runtime.blocks import Block, Blocks, csr, nonzeros
from credtime.runtime.kernel import kernel

_NODES = np.linspace(np.log(1e-6), np.log(2500), 192)  # of log y², for the term log(1 − exp(−λy²))
_RATES = 1e-6, 1e8


class _Data(NamedTuple):
    """A row for each gene. The first four are sums at the knots."""

    seen: Array
    zeros: Array
    first: Array
    second: Array
    histogram: Array

    def part(self, genes: Array) -> "_Data":
        return _Data(*(x[genes] for x in self))


def dropout_switches(data: GeneData, layout: KnotLayout, form: Form, seed: int) -> Columns:
    """Fit every gene. ``imputed`` is what a zero would hide if the gene were flat."""
    n_genes = data.logged.n_genes
    times = layout.times
    seen = sum_along_time(data.logged.then(partial(_shifted, 0.0, np.ones(n_genes))), layout)
    counted = np.pad(times.on_lineage, (0, 1))[:, layout.lineage_of_gene]  # group −1 and lineage −1 count for nothing
    histogram = data.logged.sum(partial(_histogram, times.fold_of_gene, counted), times.group).astype(np.float32)
    fitter = partial(_fit, {track.genes[0]: track for track in seen}, histogram)
    return fit_switches(data, sum_along_time(_without_nuisance(data), layout), form, fitter, seed)


def dropout_pvalues(data: GeneData, shape: Shape, imputed: Array) -> Array:
    """Genes × lineages: the model's own test, in which zeros say little."""
    # Lowering the non-zeros is the same as raising the zeros, and keeps the matrix sparse.
    lowered = data.logged.then(partial(_shifted, 1.0, -np.nan_to_num(imputed)))
    values = data.values(FAMILIES["gaussian"])._replace(matrix=lowered)
    return for_each_gene(partial(change_tests, data.test_times, shape), values, data.test_times, data.nuisance)["pval"]


def _fit(
    counted: Mapping[int, Track], histogram: Array, dictionary: Dictionary, track: Track, genes: Array
) -> tuple[Sigmoids, Spread, Columns]:
    """``counted`` has each track's twin for the number of non-zeros, under its first gene."""
    knots, form = dictionary.knots, dictionary.form
    dictionary = replace(dictionary, inverse_norms=None)  # each gene has weights of its own
    summed = track.sums(genes)
    seen, first, second = map(np.ascontiguousarray, (counted[track.genes[0]].sums(genes).first, *summed[:2]))
    data = _Data(seen, np.maximum(cells_at_knots(track.bands[None]) - seen, 0), first, second, histogram[genes])
    # Zeros may be the gene's off state or may be dropouts, and each reading is a basin of its own.
    fits = [_climb(dictionary, data, np.full(len(seen), weight)) for weight in (1.0, 0.1)]
    best = np.where(fits[0][-1] >= fits[1][-1], *fits)
    fit = Sigmoids(*best[:5])
    rate, variance = best[5:7]
    problem = _weighted(data, _zero_weight(rate, variance), dictionary)
    spread = fit_spread(problem, fit, dictionary.on_grid(dictionary.scores(problem), fit), variance)
    fit = at_median_slope(problem, fit, spread)
    rate, variance, loglik = _fit_noise(data, fit.at(knots, form.periodic), rate, variance)
    return fit, spread, {"sigma2": variance, "lambda": rate, "loglik": loglik, "imputed": _null_imputation(data)}


def _climb(dictionary: Dictionary, data: _Data, weight: Array) -> Array:
    """Alternate the curve and the noise. Returns the rows of `Sigmoids`, then λ, σ² and the log-likelihood."""
    knots = dictionary.knots
    form = dictionary.form
    state = np.zeros((8, len(weight)))
    state[:5] = dictionary.fit(_weighted(data, weight, dictionary))
    state[5:7] = _first_noise(data)
    state[7] = -np.inf
    active = np.arange(len(weight))
    for round_ in range(MOST_ROUNDS):
        part = data.part(active)
        before = state[7, active]
        if round_:
            problem = _weighted(part, _zero_weight(*state[5:7, active]), dictionary)
            starts = state[:2, active].T[:, None]
            if round_ == 2:  # the weights have settled, and may favour another basin
                starts = np.hstack([starts, np.array(dictionary.fit(problem)[:2]).T[:, None]])
            state[:5, active] = refine(problem, starts)
        mean = Sigmoids(*state[:5, active]).at(knots, form.periodic)
        state[5:, active] = _fit_noise(part, mean, *state[5:7, active])
        active = active if round_ < 2 else active[state[7, active] - before > 0.005]
        if not len(active):
            break
    return state


def _weighted(data: _Data, zero_weight: Array, dictionary: Dictionary) -> Problem:
    weights = data.seen + zero_weight[:, None] * data.zeros
    return Problem.weighted(data.first, data.second, weights, dictionary.knots, dictionary.form)


def _zero_weight(rate: Array, variance: Array) -> Array:
    return 1 - 1 / (1 + 2 * rate * variance)


def _first_noise(data: _Data) -> tuple[Array, Array]:
    seen = np.maximum(data.seen.sum(axis=1), 1)
    zeros = data.zeros.sum(axis=1)
    square = np.maximum(data.second.sum(axis=1) / seen, 1e-6)
    rate = np.where(zeros > 0.5, np.log1p(seen / np.maximum(zeros, 0.5)) / square, _RATES[1])
    return np.clip(rate, *_RATES), np.maximum(square - (data.first.sum(axis=1) / seen) ** 2, 1e-3 * square)


def _fit_noise(data: _Data, mean: Array, rate: Array, variance: Array) -> tuple[Array, Array, Array]:
    """A few steps in λ and σ² for this mean at the knots, and the log-likelihood that they reach."""
    seen, zeros = data.seen.sum(axis=1), data.zeros.sum(axis=1)
    misfit = np.maximum((data.second - mean * (2 * data.first - mean * data.seen)).sum(axis=1), 0)
    missed = (data.zeros * mean**2).sum(axis=1)
    least = 1e-6 * data.second.sum(axis=1) / np.maximum(seen, 1) + 1e-30
    for _ in range(3):
        weight = _zero_weight(rate, variance)
        variance = np.maximum((misfit + weight**2 * missed) / np.maximum(seen + weight * zeros, 1e-9), least)
        z = 1 + 2 * rate * variance
        pull, bend = _kept_derivatives(data.histogram, rate)
        cost = zeros * rate * variance / z + rate * missed / z**2  # minus the zeros' derivative in log λ
        rate = np.clip(rate * np.exp(np.clip((pull - cost) / (bend + cost + 1e-9), -1.5, 1.5)), *_RATES)
    z = 1 + 2 * rate * variance
    gaussian = -(seen * np.log(2 * np.pi * variance) + misfit / variance) / 2
    return rate, variance, gaussian + _kept(data.histogram, rate) - zeros * np.log(z) / 2 - rate * missed / z


def _null_imputation(data: _Data) -> Array:
    """What a zero is expected to hide, μ/z, when the mean is constant."""
    data = _Data._make([*(x.sum(axis=1, keepdims=True) for x in data[:4]), data.histogram])
    rate, variance = _first_noise(data)
    for _ in range(4):
        mean = data.first / np.maximum(data.seen + _zero_weight(rate, variance)[:, None] * data.zeros, 1e-9)
        rate, variance, _ = _fit_noise(data, mean, rate, variance)
    return mean[:, 0] / (1 + 2 * rate * variance)


def _without_nuisance(data: GeneData) -> Blocks:
    """The non-zero values less the nuisance's effects on them. Zeros stay, since they are not measurements."""
    if not data.nuisance.columns.shape[1]:
        return data.logged
    values = data.values(FAMILIES["tobit"])  # for which the nuisance moves only what is not zero
    effects = for_each_gene(lambda bulk: {"effects": bulk.effects.coefficients}, values, data.times, data.nuisance)
    return data.logged.then(partial(_less, effects["effects"]), data.nuisance.columns)


def _shifted(scale: float, shift: Array, block: Block) -> Block:
    indptr, indices, data = nonzeros(block)
    return csr(indptr, indices, scale * data + shift.astype(np.float32)[indices], block.shape[1])


def _less(effects: Array, block: Block, nuisance: Array) -> Block:
    indptr, indices, data = nonzeros(block)
    data = data.copy()
    _subtract(indptr, indices, data, np.ascontiguousarray(nuisance), effects)
    return csr(indptr, indices, data, block.shape[1])


def _histogram(fold_of_gene: Array, counted: Array, block: Block, group: Array) -> Array:
    indptr, indices, data = nonzeros(block)
    place = np.clip(
        (np.log(data * data + 1e-30) - float(_NODES[0])) / float(_NODES[1] - _NODES[0]), 0, len(_NODES) - 1.001
    )
    histogram = np.zeros((block.shape[1], len(_NODES)))
    _count(indptr, indices, place, fold_of_gene, counted, group, histogram)
    return histogram


def _kept(histogram: Array, rate: Array) -> Array:
    """Σ log(1 − exp(−λy²)) over the non-zeros."""
    return np.vecdot(histogram, np.log(-np.expm1(-_exponents(rate))))


def _kept_derivatives(histogram: Array, rate: Array) -> tuple[Array, Array]:
    """The derivative of `_kept` in log λ, and minus its second."""
    x = _exponents(rate)
    pull = x * np.exp(-x) / -np.expm1(-x)
    return np.vecdot(histogram, pull), np.vecdot(histogram, pull * (pull + x - 1))


def _exponents(rate: Array) -> Array:
    """Genes × nodes of λy²."""
    return np.minimum(rate.astype(np.float32)[:, None] * np.exp(_NODES, dtype=np.float32), 30)


@kernel()
def _subtract(indptr: Array, indices: Array, data: Array, nuisance: Array, effects: Array) -> None:
    for cell in range(len(indptr) - 1):
        for i in range(indptr[cell], indptr[cell + 1]):
            for j in range(nuisance.shape[1]):
                data[i] -= nuisance[cell, j] * effects[indices[i], j]


@kernel()
def _count(
    indptr: Array, indices: Array, place: Array, fold_of_gene: Array, counted: Array, group: Array, histogram: Array
) -> None:
    for cell in range(len(indptr) - 1):
        for i in range(indptr[cell], indptr[cell + 1]):
            if counted[group[cell, fold_of_gene[indices[i]]], indices[i]]:
                node = int(place[i])
                histogram[indices[i], node] += node + 1 - place[i]
                histogram[indices[i], node + 1] += place[i] - node
