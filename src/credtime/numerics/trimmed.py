"""Least squares on the rows that fit, such as the genes that do not change."""

import numpy as np
from scipy.special import chdtri

from credtime.arrays import Array

_SHARES = np.geomspace(0.8, 0.01, 20).clip(0.1)  # of the rows, that each round keeps whatever their misfit


def trimmed_fit(design: Array, outcome: Array) -> tuple[Array, Array]:
    """B in outcome ≈ design @ B, and a mask of the rows that follow it to within their noise, which has variance 1.

    The worst rows are dropped a few at a time, so the fit settles on the largest group that agrees, even a minority.
    """
    by_chance = chdtri(outcome.shape[1], 0.05)
    squares = np.einsum("ij,ij->i", outcome, outcome)
    kept = np.ones(len(design), bool)
    for share in _SHARES:
        chosen = design.T * kept
        coefficients = np.linalg.lstsq(chosen @ design, chosen @ outcome)[0]
        change = design @ (coefficients @ coefficients.T) - 2 * (outcome @ coefficients.T)
        misfit = squares + np.einsum("ij,ij->i", design, change)
        least = int(share * len(misfit))
        kept = misfit <= max(by_chance, np.partition(misfit, least)[least])
    return coefficients, misfit <= by_chance
