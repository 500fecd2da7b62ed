"""Over-representation of gene sets, against genes of like expression."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy.special import gammaln

from credtime.arrays import Array


def overlap_test(sets: Sequence[Array], chosen: Array, stratum: Array) -> tuple[Array, Array]:
    """Each set's expected overlap with the ``chosen`` genes, and the chance of one as large as was seen.

    Under the null the chosen genes are shuffled within each stratum, so the overlap is a sum of independent
    hypergeometric counts, and its distribution is their convolution.
    """
    sizes = np.bincount(stratum)
    picked = np.bincount(stratum, chosen, len(sizes)).astype(int)
    log_factorial = gammaln(np.arange(sizes.max() + 1) + 1)

    def log_choose(n: int, k: Array | int) -> Array:
        return log_factorial[n] - log_factorial[k] - log_factorial[n - k]

    @cache
    def chances(which: int, members: int) -> Array:
        total, marked = sizes[which], picked[which]
        hits = np.arange(max(0, members + marked - total), min(members, marked) + 1)
        logs = log_choose(marked, hits) + log_choose(total - marked, members - hits) - log_choose(total, members)
        return np.r_[np.zeros(hits[0]), np.exp(logs)]

    expected, pvalues = np.zeros(len(sets)), np.ones(len(sets))
    for i, genes in enumerate(sets):
        members = np.bincount(stratum[genes], minlength=len(sizes))
        seen = np.count_nonzero(chosen[genes])
        expected[i] = members @ (picked / np.maximum(sizes, 1))
        if seen:
            distribution = np.ones(1)
            for which in np.flatnonzero(members * picked).tolist():
                distribution = np.convolve(distribution, chances(which, int(members[which])))
            pvalues[i] = min(distribution[seen:].sum(), 1)
    return expected, pvalues
