"""Line the conditions up on one axis of time.

Shifting or stretching one condition's times changes every gene's α or β by a multiple of its slope λ, and leaves the
likelihood as it was. The thesis settles this by giving each condition the same spread of times, so a condition that
lacks late cells makes every changing gene interact. We settle it by the genes: most of them are taken not to interact.
"""

from typing import NamedTuple

import numpy as np

from credtime.arrays import Array

FEWEST_GENES = 8  # for each multiple that is estimated

_MOST_GENES = 2_000
_HUBER, _BIWEIGHT = 1.345, 3.0
_MEDIAN_SQUARE = 0.455  # of a standard normal


class Consensus(NamedTuple):
    """effects ≈ slopes @ multiple, for the majority of genes."""

    multiple: Array  # slopes × effects
    covariance: Array  # effects × slopes × slopes

    @property
    def sd(self) -> Array:
        return np.sqrt(np.einsum("eii->ie", self.covariance))

    def shrunk(self, n_cells: int) -> Array:
        """The multiples, drawn towards what chance would give where the genes leave them in doubt."""
        prior = 1 / n_cells + np.maximum(self.multiple**2 - 4 * self.sd**2, 0)
        return self.multiple * prior / (prior + self.sd**2)

    def variance(self, slopes: Array) -> Array:
        """What doubt about the multiples adds to each effect, genes × effects."""
        return np.einsum("gi,eij,gj->ge", slopes, self.covariance, slopes)


def consensus(slopes: Array, effects: Array, sd: Array, votes: Array | None = None, *, n_cells: int) -> Consensus:
    """Robust regression of each column of ``effects`` on ``slopes``, over genes, with standard errors ``sd``.

    Huber's loss finds the majority among the genes weighted by ``votes``, and the biweight drops those far from it.
    """
    n_slopes, n_effects = slopes.shape[1], effects.shape[1]
    identity = np.eye(n_slopes)
    if len(slopes) < FEWEST_GENES * n_slopes:  # no majority to ask, so the conditions are taken to be spread alike
        return Consensus(np.zeros((n_slopes, n_effects)), np.tile(identity / n_cells, (n_effects, 1, 1)))
    top = np.argsort(-np.sum(slopes**2, axis=1) / np.mean(sd**2, axis=1), kind="stable")[:_MOST_GENES]
    x, y = slopes[top] / sd[top].T[:, :, None], (effects[top] / sd[top]).T  # effects × genes (× slopes)

    def gram(weights: Array) -> Array:
        return (x * weights[:, :, None]).transpose(0, 2, 1) @ x

    def solve(weights: Array) -> tuple[Array, Array]:
        multiple = np.linalg.solve(gram(weights) + identity, x.transpose(0, 2, 1) @ (weights * y)[:, :, None])
        return multiple[:, :, 0].T, np.abs(y - (x @ multiple)[:, :, 0])

    votes = np.ones(y.shape) if votes is None else votes[top].T
    multiple, miss = solve(votes)
    for _ in range(25):
        multiple, miss = solve(votes * _HUBER / np.maximum(miss, _HUBER))
    for _ in range(8):
        multiple, miss = solve(np.maximum(1 - (miss / _BIWEIGHT) ** 2, 0) ** 2)
    bread = np.linalg.inv(gram(1.0 * (miss <= _HUBER)) + identity)
    return Consensus(multiple, bread @ gram(np.minimum(miss, _HUBER) ** 2) @ bread)


def common_shift(slopes: Array, effects: Array, sd: Array, n_cells: int) -> Consensus:
    """The part of the main effects that only shifts time.

    A batch or a donor moves nearly every gene a little, so the typical gene's own effect adds to the errors.
    """
    left = effects - slopes @ consensus(slopes, effects, sd, n_cells=n_cells).multiple
    excess = np.maximum(np.median(left**2, axis=0) / _MEDIAN_SQUARE - np.median(sd**2, axis=0), 0)
    return consensus(slopes, effects, np.sqrt(sd**2 + excess), n_cells=n_cells)


def common_scaling(
    coefficients: Array, noise: Array, covariance: Array, terms: Array, depth: Array | None, sd: Array | None = None
) -> Consensus:
    """The part of the interactions that only stretches time or, with ``depth``, that follows the size factors.

    ``depth`` is how far each gene moves with a cell's size factor. Its multiple comes after those of the slopes.
    """
    n_genes, n_terms = len(coefficients), terms.shape[1]
    table = coefficients.reshape(n_genes, n_terms, -1)
    width = table.shape[2]
    if sd is None:
        sd = np.sqrt(noise[:, None] * np.diag(covariance)[width:])
    sd = np.where(sd > 1e-9, sd, 1)  # a column that could not be estimated
    # A gene that moves under one condition only says nothing of how the two compare.
    ends = np.quantile(terms[:, 1:], [0.02, 0.98], axis=0)
    weakest = np.min(np.sum((table[:, :1] + ends[:, None, :, None] * table[:, 1:]) ** 2, axis=3), axis=0)
    evidence = np.repeat(weakest, width, axis=1) / sd**2
    slopes = with_depth(table[:, 0], depth)
    return consensus(slopes, coefficients[:, width:], sd, (evidence + 0.1) / (evidence + 25), n_cells=len(terms))


def with_depth(slopes: Array, depth: Array | None) -> Array:
    return slopes if depth is None else np.column_stack([slopes, depth])


def shared_range(time: Array, levels: Array) -> Array:
    """A mask of the cells in the range of time that all the levels reach, where one clearly stops short."""
    keep = np.ones(len(time), bool)
    sizes = np.bincount(levels)
    for signed in (time, -time):
        for level in np.flatnonzero(sizes >= 20):
            own = levels == level
            if own.all():
                continue
            end = np.quantile(signed[own], 0.99)
            beyond = np.mean(signed[~own] > end)
            if beyond > 0.1 and (1 - beyond) ** sizes[level] < 1e-4:
                keep &= signed <= end
    return keep
