"""Whether Markov chains agree, and how many independent draws they are worth."""

import numpy as np

from credtime.arrays import Array
from credtime.fit import Diagnostics, Finding

_MOST_CELLS = 48
_FEWEST_EFFECTIVE = 50
_FEWEST_FOR_ANY = 20
_DOUBTFUL_RHAT = 1.05
_WORST_RHAT = 1.1
_FAILED_RHAT = 1.3


def check_chains(draws: Array) -> Diagnostics:
    """Rank-normalised R-hat and bulk effective sample size of chain × draw × cell, whose directions are aligned.

    Both are taken on a few dozen cells: an even spread along time, and those on which the chains differ most.
    """
    from arviz_stats.base import array_stats

    spread, suspects = _cells_to_check(draws)
    chosen = np.moveaxis(draws[:, :, np.r_[spread, suspects]], 2, 0).astype(float)
    ess = np.nan_to_num(array_stats.ess(chosen), nan=1.0)
    halves = chosen if len(draws) > 1 else chosen[:, 0, : draws.shape[1] // 2 * 2].reshape(len(chosen), 2, -1)
    with np.errstate(invalid="ignore", divide="ignore"):  # a cell that never moves has no R-hat
        rhat = np.nan_to_num(array_stats.rhat(halves), nan=1.0, posinf=np.inf)
    measures = {
        "rhat_max": float(rhat.max()),
        "ess_median": float(np.median(ess[: len(spread)])),
        "ess_min": float(ess.min()),
        "monte_carlo_error": float(ess.min() ** -0.5),  # of the worst cell's mean, over its posterior sd
    }
    # Short chains pass a fixed limit in some cells by chance, so judge a tenth of the cells, and allow for the length.
    common = float(np.quantile(rhat[: len(spread)], 0.9, method="lower"))
    findings = []
    if common > _DOUBTFUL_RHAT + 2 / draws.shape[1]:
        message = (
            f"The chains disagree about the cells' times: R-hat passes {common:.2f} for a tenth of the cells, and "
            "should be near 1. The data may allow several orders: compare runs with other seeds."
        )
        findings.append(Finding("unreliable" if common > _FAILED_RHAT else "caution", "chains_disagree", message))
    elif measures["rhat_max"] > _WORST_RHAT + 4 / draws.shape[1] or measures["ess_min"] < _FEWEST_FOR_ANY:
        message = (
            f"The chains mix slowly for a few cells: the worst has an R-hat of {measures['rhat_max']:.2f}, and "
            f"{measures['ess_min']:.0f} effective draws. Such cells fit two places, and their intervals are rough."
        )
        findings.append(Finding("caution", "slow_cells", message))
    elif measures["ess_median"] < _FEWEST_EFFECTIVE:
        message = (
            f"The draws are worth only {measures['ess_median']:.0f} independent ones for a typical cell, so the ends "
            "of the intervals are rough. Compare runs with other seeds."
        )
        findings.append(Finding("caution", "few_effective_draws", message))
    return Diagnostics(findings, measures)


def check_times(draws: Array, n_chains: int) -> Diagnostics:
    """As `check_chains`, for cells × draws with the draws of each chain together."""
    return check_chains(draws.reshape(len(draws), n_chains, -1).transpose(1, 2, 0))


def _cells_to_check(draws: Array) -> tuple[Array, Array]:
    pool = np.arange(0, draws.shape[2], draws.shape[2] // 4096 + 1)
    if len(pool) <= _MOST_CELLS:
        return pool, pool[:0]
    sample = draws[:, :, pool]
    means = sample.mean(axis=1)
    spread = np.argsort(means.mean(axis=0))[np.linspace(0, len(pool) - 1, _MOST_CELLS * 3 // 4).astype(int)]
    disagreement = means.var(axis=0) / (sample.var(axis=1).mean(axis=0) + 1e-12)
    return pool[spread], pool[np.argsort(disagreement)[-_MOST_CELLS // 4 :]]
