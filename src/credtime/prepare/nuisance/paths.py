"""Tell a process from modules of genes that come and go by themselves, before any curve is fitted."""

import numpy as np

from credtime.arrays import Array
from credtime.numerics.limits import MOST_ROUNDS
from credtime.numerics.neighbours import nearest
from credtime.numerics.whitening import orthonormal

_CELLS = 1500
_NEIGHBOURS = 15
_LEADING, _PREDICTORS = 4, 8
_BENDS, _BENDS_MUCH = 0.35, 0.5  # independent modules reach 0.2, and one real cell type 0.3
CURVE = 0.25  # the `contingency` of two components of a curve
_EDGES = (0.03, 0.15, 0.38, 0.62, 0.85, 0.97)  # quantiles; the tails hold the ends of lineages
FLAT_TOPPED = 2.3  # kurtosis: a Gaussian has 3, and cells spread evenly along a line 1.8


def bend(points: Array) -> float:
    """How well one of the leading components is told by the others, as a share of its typical squared deviation.

    Components are uncorrelated, so only a curve or a tree ties them together. Medians make a few odd cells count for
    nothing.
    """
    points = points[:_CELLS, :_PREDICTORS].astype(np.float32)
    if points.shape[1] < 2:
        return 0.0
    return max(
        knn_r2(points[:, [axis]], np.delete(points, axis, axis=1)) for axis in range(points[:, :_LEADING].shape[1])
    )


def knn_r2(values: Array, others: Array) -> float:
    """The most of any column's typical squared deviation that a cell's neighbours in the ``others`` account for."""
    if not others.size or len(others) < 3 * _NEIGHBOURS:
        return 0.0
    values = values[:_CELLS]
    others = np.ascontiguousarray(others[:_CELLS, :_PREDICTORS], np.float32)
    guess = values[nearest(others, others, _NEIGHBOURS + 1)[:, 1:]].mean(axis=1)
    spread = np.median(np.abs(values - np.median(values, axis=0)), axis=0) + 1e-30
    return float(1 - np.square(np.median(np.abs(values - guess), axis=0) / spread).min())


def has_path(points: Array) -> bool:
    """Whether the cells spread evenly along a leading component, or lie on something that bends."""
    leading = points[:, :_LEADING] - points[:, :_LEADING].mean(axis=0)
    kurtosis = np.mean(leading**4, axis=0) / (np.mean(leading**2, axis=0) ** 2 + 1e-30)
    return bool((kurtosis < FLAT_TOPPED).any()) or bend(points) > _BENDS


def has_curve(points: Array) -> bool:
    """A stricter `has_path`: the cells lie on a curve or a tree, which may be hidden among modules."""
    if points.shape[1] < 2:
        return False
    return bend(points) > _BENDS_MUCH or bool(contingency(independent_sources(points[:, :12])).max() > CURVE)


def independent_sources(points: Array) -> Array:
    """Uncorrelated mixes of the columns, of unit variance, that are as skewed and as flat or peaked as can be.

    This is FastICA (Hyvärinen 1999), with a step for each of the two contrasts, weighted by its size.
    """
    unit = orthonormal(points - points.mean(axis=0)) * np.float32(np.sqrt(len(points)))
    turn = np.eye(unit.shape[1], dtype=unit.dtype)
    for _ in range(MOST_ROUNDS):
        sources = unit @ turn
        squash = np.tanh(sources)
        by_tails = unit.T @ squash / len(unit) - turn * (1 - np.square(squash)).mean(axis=0)
        by_skew = unit.T @ (np.abs(sources) * squash**2) / len(unit)
        step = by_tails * (turn * by_tails).sum(axis=0) + by_skew * (turn * by_skew).sum(axis=0) / 10
        left, _, right = np.linalg.svd(step + 1e-4 * turn)
        turn = left @ right
    return unit @ turn


def contingency(sources: Array) -> Array:
    """For each pair of columns, χ² of independence over the number of cells, less what chance gives."""
    n_cells, n_sources = sources.shape
    bins = (sources[:, :, None] > np.quantile(sources, _EDGES, axis=0).T).sum(axis=2)
    marks = np.eye(len(_EDGES) + 1, dtype=np.float32)[bins].reshape(n_cells, -1)
    marks /= np.sqrt(np.maximum(marks.sum(axis=0), 1))
    table = np.square(marks.T @ marks).reshape(n_sources, -1, n_sources, len(_EDGES) + 1)
    return (table.sum(axis=(1, 3)) - 1 - len(_EDGES) ** 2 / n_cells) * (1 - np.eye(n_sources))
