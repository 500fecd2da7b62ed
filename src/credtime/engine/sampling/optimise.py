"""The modes of a log density, and the Gaussian that fits one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from credtime.arrays import Array
from credtime.engine.sampling.orders import best_first
from credtime.runtime.machine import in_parallel

Density: TypeAlias = Callable[[Array], tuple[float, Array]]  # a log density and its gradient

_STEP = 0.02  # of the differences that measure curvature
_FLATTEST = 0.4  # about a prior's curvature: a direction that seems flatter is a plateau, with walls nearby


class Mode(NamedTuple):
    position: Array
    log_density: float


@dataclass(frozen=True)
class Gaussian:
    """centre + scale @ z, for a standard normal z."""

    centre: Array
    scale: Array  # dense or sparse

    def __call__(self, z: Array) -> Array:
        return self.centre + (self.scale @ z.T).T

    def pull_back(self, density: Density) -> Density:
        """The density as a function of z, in which it is close to standard normal."""

        def whitened(z: Array) -> tuple[float, Array]:
            log_density, gradient = density(self(z))
            return log_density, gradient @ self.scale

        return whitened


def lbfgs(density: Density, start: Array, steps: int = 200, gain: float = 1e-3) -> Mode:
    """Maximise by L-BFGS, until a step gains less than ``gain``."""
    from scipy.optimize import minimize

    level = density(start)[0]

    def loss(x: Array) -> tuple[float, Array]:
        log_density, gradient = density(x)
        # SciPy's tolerance is relative, so a large offset makes it absolute.
        return 1e9 + min(level - log_density, 1e9), -gradient

    found = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": steps, "ftol": gain / 1e9})
    return Mode(found.x, level + 1e9 - found.fun)


def multistart_lbfgs(density: Density, starts: Sequence[Array], keep: int, steps: int) -> list[Mode]:
    """A few steps from every start, and many from the best few. The highest mode comes first."""

    def improved(modes: Sequence[Mode], steps: int, gain: float) -> list[Mode]:
        return best_first(lambda mode: lbfgs(density, mode.position, steps, gain), modes, lambda mode: mode.log_density)

    early = improved([Mode(start, -np.inf) for start in starts], steps, 1e-3)
    return improved(early[:keep], 5 * steps, 1e-2)


def laplace(density: Density, centre: Array) -> Gaussian:
    """The Gaussian with the density's curvature at ``centre``."""
    return Gaussian(centre, _block_scales(density, centre, np.arange(len(centre))[None], np.ones((1, len(centre))))[0])


def laplace_in_blocks(density: Density, centre: Array, tables: Sequence[Array], rng: np.random.Generator) -> Gaussian:
    """As `laplace`, with a sparse scale, for many parameters that fall in nearly independent blocks.

    Each table lists blocks × members. Its blocks are all moved at once, so their number costs no further gradient.
    """
    entries = []
    for table in tables:
        scales = _block_scales(density, centre, table, rng.choice([-1, 1], table.shape))
        entries.append([x.ravel() for x in np.broadcast_arrays(scales, table[:, :, None], table[:, None, :])])
    values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
    return Gaussian(centre, sparse.csr_array((values, (rows, columns)), (len(centre), len(centre))))


def _block_scales(density: Density, centre: Array, table: Array, signs: Array) -> Array:
    """The inverse root of each block's curvature. Random signs make the terms between blocks cancel."""

    def bend(member: int) -> Array:
        step = np.zeros(len(centre))
        step[table[:, member]] = _STEP * signs[:, member]
        change = density(centre - step)[1] - density(centre + step)[1]
        return change[table] / (2 * _STEP * signs[:, [member]])

    curvature = np.stack(list(in_parallel(bend, range(table.shape[1]))), axis=1)
    strength, axes = np.linalg.eigh((curvature + curvature.swapaxes(1, 2)) / 2)
    return (axes / np.sqrt(np.maximum(np.abs(strength), _FLATTEST))[:, None, :]) @ axes.swapaxes(1, 2)
