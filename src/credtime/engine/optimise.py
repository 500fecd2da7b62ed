"""The peaks of a log density, and the Gaussian that fits one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from credtime.arrays import Array
from credtime.machine import in_parallel

Density: TypeAlias = Callable[[Array], tuple[float, Array]]  # a log density and its gradient

_MOST_DIRECTIONS = 130  # up to this many parameters the curvature is measured in full
_GLOBAL_DIRECTIONS = 50
_FLATTEST = 0.4  # about a prior's curvature: a direction that seems flatter is a plateau, with walls nearby


class Peak(NamedTuple):
    position: Array
    height: float


@dataclass(frozen=True)
class Gaussian:
    """centre + scale @ z, for a standard normal z."""

    centre: Array
    scale: Array

    def __call__(self, z: Array) -> Array:
        return self.centre + z.astype(self.scale.dtype, copy=False) @ self.scale.T

    def pull_back(self, density: Density) -> Density:
        """The density as a function of z, in which it is close to standard normal."""

        def whitened(z: Array) -> tuple[float, Array]:
            height, gradient = density(self(z))
            return height, (gradient.astype(self.scale.dtype, copy=False) @ self.scale).astype(float, copy=False)

        return whitened


def climb(density: Density, start: Array, steps: int = 200, gain: float = 1e-3) -> Peak:
    """Go uphill by L-BFGS, until a step gains less than ``gain``."""
    from scipy.optimize import minimize

    level = density(start)[0]

    def loss(x: Array) -> tuple[float, Array]:
        height, gradient = density(x)
        # SciPy's tolerance is relative, so a large offset makes it absolute.
        return 1e9 + min(level - height, 1e9), -gradient

    found = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": steps, "ftol": gain / 1e9})
    return Peak(found.x, level + 1e9 - found.fun)


def climb_many(density: Density, starts: Sequence[Array], keep: int, steps: int) -> list[Peak]:
    """Climb a little from every start, and to the top from the best few. The highest peak comes first."""
    early = sorted(in_parallel(partial(climb, density, steps=steps), starts), key=lambda peak: -peak.height)
    peaks = in_parallel(partial(climb, density, steps=5 * steps, gain=1e-2), [peak.position for peak in early[:keep]])
    return sorted(peaks, key=lambda peak: -peak.height)


def laplace(density: Density, centre: Array, table: Array, rng: np.random.Generator) -> Gaussian:
    """The Gaussian with the density's curvature at ``centre``.

    ``table`` lists parameters as groups × members. Groups should be nearly independent, but for a few directions
    that move them all. With many parameters that structure is measured in a number of gradients that does not grow.
    """
    size = len(centre)
    if size <= _MOST_DIRECTIONS:
        curvature = np.array(list(in_parallel(partial(_bend, density, centre), list(0.02 * np.eye(size))))) / 0.02
        return Gaussian(centre, _inverse_root(curvature, _FLATTEST))
    by_group = Gaussian(centre, _group_scales(density, centre, table, rng))
    basis, images = _krylov(partial(_bend, by_group.pull_back(density), np.zeros(size)), size, rng)
    correction = _inverse_root(basis @ images.T, 1e-3) - np.eye(len(basis))
    scale, basis = by_group.scale, basis.astype(np.float32)
    return Gaussian(centre, scale + (scale @ basis.T) @ (correction.astype(np.float32) @ basis))


def draw_checked(density: Density, fitted: Gaussian, n: int, rng: np.random.Generator) -> tuple[Array, float]:
    """Draws from the Gaussian, and its misfit: how far the density's fall at each differs from the Gaussian's own.

    The misfit is a share of the expected fall, and 0 for an exact fit.
    """
    z = rng.standard_normal((n, len(fitted.centre)))
    draws, tried = fitted(z), slice(24)
    fall = density(fitted.centre)[0] - np.array([height for height, _ in in_parallel(density, list(draws[tried]))])
    expected = 0.5 * np.square(z[tried]).sum(axis=1)
    return draws, float(np.abs(fall - expected).mean() / expected.mean())


def _bend(density: Density, centre: Array, step: Array) -> Array:
    """Minus the Hessian times a step."""
    return (density(centre - step)[1] - density(centre + step)[1]) / 2


def _inverse_root(curvature: Array, flattest: float) -> Array:
    strength, axes = np.linalg.eigh((curvature + curvature.swapaxes(-1, -2)) / 2)
    return (axes / np.sqrt(np.maximum(np.abs(strength), flattest))[..., None, :]) @ axes.swapaxes(-1, -2)


def _group_scales(density: Density, centre: Array, table: Array, rng: np.random.Generator) -> Array:
    """Each group's own scale. All groups are moved at once, with random signs so that their cross terms cancel."""
    scale = np.zeros((len(centre), len(centre)), np.float32)
    alone = np.setdiff1d(np.arange(len(centre)), table)
    for groups in (table, *alone[:, None, None]):
        steps = np.zeros((groups.shape[1], len(centre)))
        np.put_along_axis(steps, groups.T, rng.choice([-0.02, 0.02], groups.T.shape), axis=1)
        bends = np.array(list(in_parallel(partial(_bend, density, centre), list(steps))))
        curvature = bends[:, groups] / np.take_along_axis(steps, groups.T, axis=1)[:, :, None]
        scale[groups[:, :, None], groups[:, None, :]] = _inverse_root(curvature.swapaxes(0, 1), _FLATTEST)
    return scale


def _krylov(product: Callable[[Array], Array], size: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Lanczos: orthonormal rows that come to span a matrix's extreme eigenvectors, and their products with it."""
    basis, images = np.zeros((2, _GLOBAL_DIRECTIONS, size))
    vector = rng.standard_normal(size)
    for i in range(_GLOBAL_DIRECTIONS):
        for _ in range(2):
            vector = vector - (basis @ vector) @ basis
        basis[i] = vector / np.linalg.norm(vector)
        vector = images[i] = product(basis[i])
    return basis, images
