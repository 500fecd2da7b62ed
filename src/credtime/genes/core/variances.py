"""Variances that genes learn from each other."""

import numpy as np

from credtime.arrays import Array

_ROUNDS = 60


def posterior_over_grid(log_likelihood: Array, first_guess: Array) -> Array:
    """Genes × grid: the posterior of each gene's variance, under the prior that best explains all genes.

    The prior may have any shape, so a few genes with a large variance are not taken for typical ones. It starts at
    ``first_guess``, which also counts as one more gene.
    """
    likelihood = np.exp(log_likelihood - log_likelihood.max(axis=1, keepdims=True))
    prior, count = first_guess / first_guess.sum(), len(likelihood) + 1
    discounted, from_guess = likelihood / count, prior / count
    for _ in range(_ROUNDS):
        prior = prior * np.dot(np.reciprocal(np.dot(likelihood, prior)), discounted) + from_guess
    posterior = likelihood * prior
    return posterior / posterior.sum(axis=1, keepdims=True)
