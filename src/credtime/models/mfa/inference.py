"""Gibbs sampling and variational inference. Either touches the data once a sweep, for all chains together."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from credtime.arrays import Array
from credtime.models.mfa.cells import Conditional, fates_of, log_density_terms, moments_at, sums_of
from credtime.models.mfa.features import Features
from credtime.models.mfa.genes import Chance, first_guess, learn_priors, log_density, update_genes, update_population
from credtime.models.mfa.jumps import Torn, jump
from credtime.models.mfa.model import Loadings, Model, Parameters, Sums, loadings_of
from credtime.models.mfa.ridges import rescale, slide
from credtime.prepare.standardised import Slab
from credtime.runtime.progress import tracked

TOLERANCE = 2e-3  # on the change in the fitted lines, relative to their length

_GENE_ROUNDS = 12
_JUMP_EVERY = 2  # sweeps


@dataclass(frozen=True)
class Optimum:
    """A variational fit, whose parameters have one chain."""

    model: Model
    at: Parameters
    passes: int
    change: float  # in the last pass


@dataclass(frozen=True)
class Sweep:
    """The cells as they were drawn, given the parameters before the sweep, and the parameters after it."""

    cells: Conditional
    time: Array  # cells × chains
    sums: Sums
    after: Parameters


@dataclass(frozen=True)
class Chains:
    """Draws, and means over all of them."""

    time: Array  # cells × chains × draws
    fates: Array  # cells × lineages
    split: Array  # chains × draws
    log_density: Array  # chains × draws
    shares: Array  # chains × draws × lineages
    mean: Parameters  # with one chain


def update(model: Model, at: Parameters, data: Features, sums: Sums, random: Chance) -> Parameters:
    """Everything but the cells, which must be updated next: the moves along the ridges leave them behind."""
    at, cells = rescale(model, update_genes(model, at, sums, data.squares, random), sums.cells, random)
    if not model.has_trunk:
        at, cells = slide(model, at, cells, random)
    return update_population(model, at, cells, random)


def add_up(model: Model, data: Features, moments: Array) -> Sums:
    return _damped(data, data.values.sum(partial(sums_of, model, data.n_fitted, data.masked), moments))


def expect(model: Model, data: Features, at: Parameters) -> Sums:
    """One pass: the expected sums. Only they and the loadings travel."""
    work = partial(_expected_sums, model, loadings_on(model, data, at), data.masked)
    return _damped(data, data.values.sum(work))


def loadings_on(model: Model, data: Features, at: Parameters) -> Loadings:
    """Loadings that apply to the features as stored: any damping is folded into them."""
    loadings = loadings_of(model, at)
    return loadings if data.damping is None else loadings._replace(by_value=data.damping.weights(loadings.by_value))


def read_cells(data: Features, loadings: Loadings) -> Array:
    """One pass: the few numbers that sum up each cell."""
    return data.values.stack(partial(log_density_terms, loadings, data.masked))


def conditional(model: Model, data: Features, loadings: Loadings) -> Conditional:
    return Conditional.of(model, read_cells(data, loadings), loadings.log_shares)


def fit_genes(model: Model, data: Features, moments: Array, *, learn: bool) -> tuple[Model, Parameters]:
    """Regress the genes on cells that are already placed."""
    sums, at = add_up(model, data, moments), first_guess(model, data.n_fitted)
    for _ in range(_GENE_ROUNDS):
        at = update_genes(model, at, sums, data.squares, None)
        model = learn_priors(model, at) if learn else model
    return model, update_population(model, at, sums.cells, None)


def optimise(model: Model, data: Features, at: Parameters, most_passes: int, *, learn: bool) -> Optimum:
    """Coordinate ascent until the lines stop moving. With ``learn``, the priors' widths move too."""
    change, passes = np.inf, 0
    while passes < most_passes and change > TOLERANCE:
        before, sums = at, expect(model, data, at)
        at = update(model, at, data, sums, None)
        model = learn_priors(model, at) if learn else model
        change, passes = _change(model, before, at, sums), passes + 1
    return Optimum(model, at, passes, change)


def sweep(model: Model, data: Features, at: Parameters, random: np.random.Generator, torn: Torn | None = None) -> Sweep:
    """Draw the cells, then all else."""
    cells = conditional(model, data, loadings_on(model, data, at))
    arm, position = cells.draw(random.random((*cells.sd.shape[:2], 2)))
    sums = drawn = add_up(model, data, moments_at(model, arm, position))
    time = position - at.offset
    if torn is not None and len(torn.cells):
        few, states = data.of_cells(torn.cells), (arm[torn.cells], position[torn.cells])
        jumped = jump(model, at, sums, torn, few.dense(), states, random)
        change = add_up(model, few, moments_at(model, *jumped) - moments_at(model, *states))
        sums = Sums(*(before + more for before, more in zip(sums, change, strict=True)))
    return Sweep(cells, time, drawn, update(model, at, data, sums, random))


def sample(
    optimum: Optimum, data: Features, random: np.random.Generator, n_chains: int, keep: int, thin: int
) -> Chains:
    """Run chains from a variational fit, on cells in memory."""
    model, at = optimum.model, Parameters(*(np.repeat(x, n_chains, axis=0) for x in optimum.at))
    torn = Torn.among(conditional(model, data, loadings_on(model, data, optimum.at)))
    for step in range(thin * keep // 5):
        at = sweep(model, data, at, random, torn if step % _JUMP_EVERY == 0 else None).after
    time = np.empty((data.values.shape[0], n_chains, keep), np.float32)
    (split, log_densities), shares = np.empty((2, n_chains, keep)), np.empty((n_chains, keep, model.branches))
    totals, fates = [np.zeros(x.shape) for x in at], np.zeros((len(time), n_chains, model.branches))
    for step in tracked(range(thin * keep), thin * keep):
        found, i = sweep(model, data, at, random, torn if step % _JUMP_EVERY == 0 else None), step // thin
        if step % thin == 0:
            time[:, :, i], split[:, i], shares[:, i] = found.time, -at.offset, np.exp(at.log_shares)
            log_densities[:, i] = log_density(model, at, found.sums, data.squares)
            fates += fates_of(model, found.cells.weights, at.log_shares)
            for total, x in zip(totals, at, strict=True):
                total += x
        at = found.after
    mean = Parameters(*(total.mean(axis=0, keepdims=True) / keep for total in totals))
    return Chains(time, fates.mean(axis=1) / keep, split, log_densities, shares, mean)


def _damped(data: Features, totals: tuple[Array, ...]) -> Sums:
    sums = Sums(*totals)
    return sums if data.damping is None else sums._replace(products=data.damping.products(sums.products))


def _expected_sums(model: Model, loadings: Loadings, masked: bool, slab: Slab) -> Sums:
    cells = Conditional.of(model, log_density_terms(loadings, masked, slab), loadings.log_shares)
    return sums_of(model, loadings.by_value.shape[1], masked, slab, cells.moments())


def _change(model: Model, before: Parameters, after: Parameters, sums: Sums) -> float:
    """How far the cells' fitted values moved, over how far they spread."""
    weights = np.r_[np.bincount(model.intercept_of, sums.cells[0, 2]), sums.cells[0, 0]]
    moved, size = (np.sum(x**2 * weights) for x in (after.coefficients - before.coefficients, after.coefficients))
    return float(np.sqrt(moved / max(size, 1e-12)))
