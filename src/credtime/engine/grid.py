"""Sum a cell's hidden state out on a grid, and draw it back.

Grid points are the midpoints of equal steps on [0, 1]. With lineages, the states are (lineage, step) in C order.
"""

import numpy as np

from credtime.arrays import Array
from credtime.runtime.kernel import kernel

FEWEST_STATES, MOST_STATES = 32, 256

_NEARLY_ALL = 1 - 1e-6


def midpoints(n_steps: int) -> Array:
    return (np.arange(n_steps) + 0.5) / n_steps


def states_for(spacing: float) -> int:
    """A grid that is at least this fine, within reason."""
    return int(np.clip(np.ceil(1 / (8 * spacing + 1e-9)) * 8, FEWEST_STATES, MOST_STATES))


def middles(edges: Array) -> Array:
    return (edges[:-1] + edges[1:]) / 2


def normalise(log_joint: Array) -> tuple[Array, Array]:
    """Turn log p(cell, state), cells × states, into p(state | cell) **in place**. Also returns log p(cell)."""
    top = log_joint.max(axis=1, keepdims=True)
    log_joint -= top
    np.maximum(log_joint, -60, out=log_joint)  # subnormal numbers would slow every product that follows
    weights = np.exp(log_joint, out=log_joint)
    total = weights.sum(axis=1, keepdims=True)
    weights /= total
    return weights, (top + np.log(total))[:, 0]


def gaussian_log_likelihood(points: Array, means: Array, covariance: Array) -> Array:
    """log N(points[cell] | means[state], covariance) as one matrix product, in the dtype of ``points``."""
    root = np.linalg.cholesky(covariance)
    whiten = np.linalg.inv(root).T
    centre = means.mean(axis=0)
    x = (points - centre.astype(points.dtype)) @ whiten.astype(points.dtype)
    m = ((means - centre) @ whiten).astype(points.dtype)
    constant = float(np.log(np.diag(root)).sum() + 0.5 * len(root) * np.log(2 * np.pi))
    result = x @ m.T
    result -= 0.5 * np.einsum("ij,ij->i", m, m) + constant
    result -= 0.5 * np.einsum("ij,ij->i", x, x)[:, None]
    return result


def quantiles(weights: Array, levels: Array, edges: Array | None = None) -> Array:
    """Invert each cell's distribution over the grid at ``levels``, which are cells × draws.

    The steps lie between ``edges``. By default the whole part of a result is the state, and the rest a position
    within it. Uniform levels give exact draws, continuous within a step.
    """
    edges = np.arange(weights.shape[1] + 1.0) if edges is None else np.ascontiguousarray(edges, float)
    result = np.empty(levels.shape)
    _invert(
        np.ascontiguousarray(weights), levels, edges, np.zeros(len(edges)), np.zeros(levels.shape[1], np.uint32), result
    )
    return result


@kernel()
def _invert(weights: Array, levels: Array, edges: Array, below: Array, states: Array, result: Array) -> None:
    (n_cells, n_steps), n_levels = weights.shape, levels.shape[1]
    for cell in range(n_cells):
        total = 0.0
        for step in range(n_steps):
            below[step] = total
            total += weights[cell, step]
        for j in range(n_levels):
            states[j] = 0
        span = n_steps
        while span > 1:  # bisection, for all levels side by side and with no branch to mispredict
            half = np.uint32(span >> 1)
            for j in range(n_levels):
                states[j] += half * (below[states[j] + half] <= levels[cell, j])
            span -= span >> 1
        for j in range(n_levels):
            state = states[j]
            within = (levels[cell, j] - below[state]) / (weights[cell, state] + 1e-30)
            within = within if within < _NEARLY_ALL else _NEARLY_ALL
            result[cell, j] = edges[state] + within * (edges[state + np.uint32(1)] - edges[state])


def draw(weights: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """One exact draw for each cell: its state, and its position within that step, from 0 to 1."""
    within, state = np.modf(quantiles(weights, rng.random((len(weights), 1)))[:, 0])
    return state.astype(np.intp), within
