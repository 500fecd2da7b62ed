"""The rate λ at which values drop out: a value x is lost with probability exp(−λ x), as in section 4.2.3."""

import numpy as np
from scipy.optimize import brentq

from credtime.arrays import Array

_SURELY_ON = 0.1  # the share of cells in which a gene is likeliest to be seen
_LOG_RATES = np.log([1e-4, 1e2])


def dropout_rate(values: Array, curves: Array) -> tuple[float, float, float]:
    """λ and its 95% interval, from logs with their zeros, and a basis for any smooth course along the fork.

    Where a gene is on, every zero is a dropout. Each value that was seen there stands for 1 / (1 − exp(−λ x)) values,
    and λ is the rate at which these add up to the cells that there are.
    """
    is_on = np.zeros(values.shape, bool)
    for half in (np.arange(len(values)) % 2 == side for side in (0, 1)):
        # Each half is judged by the other, or a run of luck would pass for a gene that is on.
        basis = curves[~half]
        chance = curves[half] @ np.linalg.solve(basis.T @ basis + np.eye(basis.shape[1]), basis.T @ values[~half])
        is_on[half] = chance >= np.quantile(chance, 1 - _SURELY_ON, axis=0)
    gene, seen = np.nonzero(is_on & (values > 0))[1], values[is_on & (values > 0)].astype(float)

    def surplus(log_rate: float) -> Array:
        return np.bincount(gene, -1 / np.expm1(-np.exp(log_rate) * seen), values.shape[1]) - is_on.sum(axis=0)

    if surplus(_LOG_RATES[1]).sum() >= 0 or surplus(_LOG_RATES[0]).sum() <= 0:
        rate = float(np.exp(_LOG_RATES[int(len(seen) > is_on.sum() / 2)]))
        return rate, rate, rate
    best = brentq(lambda log_rate: surplus(log_rate).sum(), *_LOG_RATES, xtol=1e-4)
    steepness = (surplus(best - 0.01).sum() - surplus(best + 0.01).sum()) / 0.02
    reach = min(1.96 * np.linalg.norm(surplus(best)) / steepness, np.ptp(_LOG_RATES))  # the genes are the replicates
    return float(np.exp(best)), float(np.exp(best - reach)), float(np.exp(best + reach))
