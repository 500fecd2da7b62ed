"""Which genes differ between lineages, and from what time on.

With fates f, a cell has mean Σ f[l]·curve[l](t). The null is one curve for all, and the alternative adds
f[l]·ramp(t), for ramps that start at any time. On the trunk the fates are even, so no difference can be seen there.
"""

import numpy as np

from credtime.arrays import Array
from credtime.genes.axis import shared_curve
from credtime.genes.regression import Regression
from credtime.genes.score import Scores, score_columns
from credtime.genes.study import Columns, Study, extended, with_intercept

N_KNOTS = 13

_TYPICAL_LAG = 0.04
_STARTS = np.arange(-0.1, 0.96, 0.02)
_LENGTHS = np.array([0.1, 0.2, 0.35, 0.6, 1.0])


def lineage_test(study: Study, regression: Regression, fates: Array) -> Columns:
    """``fates`` is cells × lineages, for all the study's cells. ``lineage`` comes back as a position."""
    time, fates = study.time[regression.cells, regression.fold], fates[regression.cells]
    null = extended(with_intercept(study.nuisance[regression.cells]), shared_curve(time, periodic=False))
    knots, n_lineages = np.linspace(0, 1, N_KNOTS), fates.shape[1]
    hats = np.maximum(1 - np.abs(time[:, None] - knots) * (N_KNOTS - 1), 0)
    # The last lineage's columns are minus the sum of the others', once the shared curve is allowed for.
    centred = (fates - null @ (null.T @ fates) / len(null))[:, :-1]
    columns = (centred[:, :, None] * hats[:, None]).reshape(len(time), -1)
    each = np.hstack([np.eye(n_lineages - 1), -np.ones((n_lineages - 1, 1))])
    fitted = regression.fit(null)
    scores = score_columns(regression, null, fitted, columns)
    starts, lengths = (x.ravel() for x in np.meshgrid(_STARTS, _LENGTHS, indexing="ij"))
    dictionary = np.kron(each, np.clip((knots[:, None] - starts) / lengths, 0, 1))
    contrasts = _main_contrasts(columns, dictionary, 4 * (n_lineages - 1))
    if study.draws is not None:
        curves = fitted.coefficients @ np.linalg.lstsq(hats.T @ hats + 1e-6 * np.eye(N_KNOTS), hats.T @ null)[0].T
        scores = _in_step(scores, np.tile(np.gradient(curves, knots, axis=1), n_lineages - 1), contrasts)
    # Nothing can be said to part before the lineages themselves can be told apart.
    apart = (hats.T @ centred**2).sum(axis=1) / np.maximum(hats.sum(axis=0), 1)
    earliest = knots[np.argmax(apart >= 0.05 * apart.max())] - 1 / (N_KNOTS - 1)
    return {"pval": scores.combined(contrasts).pvalues()} | _best_ramp(study, scores, dictionary, n_lineages, earliest)


def _in_step(scores: Scores, slopes: Array, contrasts: Array) -> Scores:
    """Take out a lag between the lineages' clocks, which a fit sets separately for each.

    A lag makes every gene differ by its slope times that lag. The genes that differ in no other way measure it.
    """
    moved = scores.modelled * slopes[:, None]  # the change of the scores with the lag at each knot
    expected = np.maximum(np.einsum("gii->g", scores.combined(contrasts).modelled), 1e-30)
    rest, prior = scores.scores, np.eye(slopes.shape[1]) / _TYPICAL_LAG**2
    for _ in range(10):
        misfit = ((rest @ contrasts) ** 2).sum(axis=1) / expected
        weighted = slopes / (1 + (misfit[:, None] / 4) ** 2)
        lag = np.linalg.solve(np.einsum("gi,gij->ij", weighted, moved) + prior, (weighted * scores.scores).sum(axis=0))
        rest = scores.scores - moved @ lag
    return scores._replace(scores=rest)


def _main_contrasts(columns: Array, dictionary: Array, most: int) -> Array:
    """The few combinations of the columns that carry most of the dictionary, each ramp counting alike."""
    gram = columns.T @ columns
    norms = np.einsum("ij,ij->j", dictionary, gram @ dictionary)
    unit = dictionary / np.sqrt(norms + 1e-3 * norms.max() + 1e-30)
    return unit @ np.linalg.eigh(unit.T @ gram @ unit)[1][:, -most:]


def _best_ramp(study: Study, scores: Scores, dictionary: Array, n_lineages: int, earliest: float) -> Columns:
    pairs = (dictionary[:, None] * dictionary).reshape(-1, dictionary.shape[1])
    covariance = scores.modelled.reshape(len(scores.scores), -1)
    variance = covariance @ pairs
    standard = scores.scores @ dictionary / np.sqrt(variance + 1e-6 * variance.max(axis=1, keepdims=True) + 1e-30)
    standard = standard.reshape(len(standard), n_lineages, len(_STARTS), len(_LENGTHS))
    standard = standard[:, :, earliest <= _STARTS]
    starts = _STARTS[earliest <= _STARTS]
    # With two lineages, one up is the other down: name the one that is higher.
    merit = standard if n_lineages == 2 else np.abs(standard)
    genes, lineage = np.arange(len(merit)), merit.max(axis=(2, 3)).argmax(axis=1)
    own = standard[genes, lineage].reshape(len(genes), -1)
    best = own[genes, np.abs(own).argmax(axis=1)]
    # A ramp is a rough shape, so no gene is trusted to place its start to better than 0.1% of what it explains.
    weight = np.exp((own**2 - best[:, None] ** 2) / (2 + 0.002 * best[:, None] ** 2))
    by_start = np.cumsum(weight.reshape(len(genes), len(starts), -1).sum(axis=2), axis=1)
    middle, lower, upper = (starts[(by_start < q * by_start[:, -1:]).sum(axis=1)] for q in (0.5, 0.025, 0.975))
    half = (_STARTS[1] - _STARTS[0]) / 2
    times = study.in_units(np.clip([middle, lower - half, upper + half], 0, 1))
    return {"lineage": lineage, "z": best} | dict(zip(("onset", "onset_lower", "onset_upper"), times, strict=True))
