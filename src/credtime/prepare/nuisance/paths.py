"""Tell a process from modules of genes that come and go by themselves, before any curve is fitted.

Components are uncorrelated, so only a curve or a tree makes them depend on one another.
"""

import numpy as np

from credtime.arrays import Array
from credtime.numerics.limits import MOST_ROUNDS
from credtime.numerics.neighbours import nearest
from credtime.numerics.whitening import orthonormal

N_FACTORS = 12  # the components in which nuisance is sought
N_LEADING = 4  # and those in which the process must show
N_NEIGHBOURS = 15
CURVE = 0.06  # the `dependence` of two components of a curve
FLAT_TOPPED = 2.3  # kurtosis: a Gaussian has 3, and cells spread evenly along a line 1.8
FOLLOWS = 0.15  # the share of its variance that a thing must owe to another; unrelated ones stay under 0.1
_BENDS = 0.4  # and one component to the others; independent modules reach 0.2, and one real cell type 0.3
_CELLS = 1500
_EDGES = (0.03, 0.15, 0.38, 0.62, 0.85, 0.97)  # quantiles; the tails hold the ends of lineages


def has_path(points: Array) -> bool:
    """Whether the cells spread evenly along a leading component, or lie on something that bends."""
    leading = points[:, :N_LEADING] - points[:, :N_LEADING].mean(axis=0)
    kurtosis = np.mean(leading**4, axis=0) / (np.mean(leading**2, axis=0) ** 2 + 1e-30)
    return bool((kurtosis < FLAT_TOPPED).any()) or _bends(points)


def has_curve(points: Array) -> bool:
    """Whether the cells lie on a curve or a tree, which may be hidden among modules."""
    if points.shape[1] < 2:
        return False
    return _bends(points) or bool(dependence(independent_sources(points[:, :N_FACTORS])).max() > CURVE)


def _bends(points: Array) -> bool:
    """Whether one of the leading components is told by the others."""
    axes = range(min(points.shape[1], N_LEADING))
    return any(knn_r2(points[:, axis], np.delete(points, axis, axis=1)) > _BENDS for axis in axes)


def knn_r2(values: Array, others: Array) -> float:
    """The share of the values' typical squared deviation that a cell's neighbours in the ``others`` account for.

    Medians make a few odd cells count for nothing.
    """
    if not others.size or len(others) < 3 * N_NEIGHBOURS:
        return 0.0
    values = values[:_CELLS]
    others = np.ascontiguousarray(others[:_CELLS, :N_FACTORS], np.float32)
    guess = values[nearest(others, others, N_NEIGHBOURS + 1)[:, 1:]].mean(axis=1)
    spread = np.median(np.abs(values - np.median(values))) + 1e-30
    return float(1 - np.square(np.median(np.abs(values - guess)) / spread))


def dependence(sources: Array) -> Array:
    """From 0 to 1 for each pair of columns of unit variance: HSIC (Gretton et al. 2005), less chance, as a correlation.

    Its kernel is half an sd wide. So it overlooks the little that a module does to other genes through the totals.
    """
    n_cells, n_sources = sources.shape
    centres = np.linspace(-3, 3, 9, dtype=np.float32)
    bumps = np.exp(-2 * np.square(sources.clip(-3, 3)[:, :, None] - centres))
    bumps = (bumps - bumps.mean(axis=0)).reshape(n_cells, -1)
    gram = bumps.T @ bumps
    hsic = np.square(gram).reshape(n_sources, len(centres), n_sources, -1).sum(axis=(1, 3))
    trace = np.diag(gram).reshape(n_sources, -1).sum(axis=1)
    size = np.sqrt(np.diag(hsic))
    return (hsic - np.outer(trace, trace) / n_cells) / np.outer(size, size) * (1 - np.eye(n_sources))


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
