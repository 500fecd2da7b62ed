"""q-values over a whole screen, with more of the level where other genes show that something happened.

Most conditions do nothing, and one that acts moves many genes in one place. So up to half of the level goes to each
place, a condition's lineage and direction, in proportion to the *other* genes that are found there: Benjamini–Hochberg
with weights of mean 1. With no two genes in one place, the weights are all 1.
"""

import numpy as np

from credtime.arrays import Array
from credtime.genes.core.null import LEVEL, benjamini_hochberg

_LEVELS = 4 * LEVEL, 2 * LEVEL, LEVEL, LEVEL  # at which genes count as found, round by round


def qvalues(pvalues: Array, n_tests: int) -> Array:
    """Tests that are not given have larger p-values than any that could be significant."""
    n_given = max(int(np.sum(~np.isnan(pvalues))), 1)
    return np.minimum(benjamini_hochberg(pvalues) * (n_tests / n_given), 1)


def place_weights(pvalues: Array, n_tests: int, place: Array, chance: Array) -> Array:
    """``place`` numbers each test's surest one, and ``chance`` is the share of the null tests that would have it."""
    small = np.flatnonzero(pvalues < LEVEL)
    place = np.unique(place[small], return_inverse=True)[1]
    weights = np.ones(len(pvalues))
    for level in _LEVELS:
        is_found = qvalues(pvalues[small] / weights[small], n_tests) < level
        count = np.bincount(place[is_found], minlength=len(small))
        count[count == 1] = 0
        each = 1 / (2 * max(is_found.sum(), 1))  # of the whole level, for a gene that is found
        weights[:] = 1 - each * count.sum()
        weights[small] += each * np.maximum(count[place] - is_found, 0) / chance[small]
    return weights
