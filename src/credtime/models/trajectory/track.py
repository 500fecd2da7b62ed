"""What a line, a loop and a tree have in common: states on a grid, Gaussian noise, and the two steps of EM.

point[cell] ~ N(means[state] + design[cell] @ shift, covariance), with a full covariance that absorbs whatever
varies apart from the trajectory.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from credtime.arrays import Array
from credtime.engine.curve import best_coefficients, normal_equations
from credtime.engine.grid import gaussian_log_likelihood, normalise

FATE_POWER = 1.7  # to which pooled fates are raised; set by simulation
_RIDGE = 1e-3
_TAIL = 8.0  # degrees of freedom of a cell's own noise scale


@dataclass(frozen=True)
class Cloud:
    """The cells that a fit learns from."""

    points: Array  # float32, centred
    design: Array  # centred nuisance columns
    noise_floor: Array  # a variance for each coordinate, added to the noise
    anchors: Array  # cells held near time 0
    anchor_spread: float

    def take(self, cells: Array) -> "Cloud":
        """These cells, about the same origin."""
        anchors = np.flatnonzero(np.isin(cells, self.anchors))
        return replace(self, points=self.points[cells], design=self.design[cells], anchors=anchors)

    @cached_property
    def scatter(self) -> Array:
        points = self.points.astype(np.float64)
        return points.T @ points / len(points)

    @cached_property
    def unmix(self) -> Array:
        return np.linalg.pinv(self.design.astype(np.float64)).astype(np.float32)


@dataclass(frozen=True)
class Track:
    """A fitted trajectory. States that share a ``step`` lie at the same time on different lineages."""

    means: Array  # states × coordinates
    covariance: Array
    shift: Array  # design columns × coordinates
    prior: Array  # the share of cells at each state
    step: Array
    lineages: Array  # states × lineages: whether the lineage passes through the state
    edges: Array  # the time at which each step starts, and the last ends: the share of cells before it
    loudness: Array  # the noise variance at each step, as a multiple of ``covariance``
    trust: float = 1.0  # the power to which a cell's likelihood is raised when it is placed

    @property
    def time(self) -> Array:
        return ((self.edges[:-1] + self.edges[1:]) / 2)[self.step]

    @property
    def whiten(self) -> Array:
        """Multiply by this to measure in noise standard deviations."""
        return np.linalg.inv(np.linalg.cholesky(self.covariance)).T

    @property
    def own(self) -> Array:
        """States × lineages: whether the state belongs to that lineage alone."""
        return self.lineages & (self.lineages.sum(axis=1, keepdims=True) == 1)

    @property
    def fates(self) -> Array:
        """States × lineages. A shared state is undecided: it leans to the larger lineages, but only so far."""
        size = self.prior @ self.own
        odds = self.lineages * np.maximum(size, size.max() / 3) ** (1 / FATE_POWER)
        return odds / odds.sum(axis=1, keepdims=True)

    def misfit(self, points: Array, design: Array) -> Array:
        """Squared distance from each cell to each state, in that state's noise sd."""
        if design.size:
            points = points - design @ self.shift.astype(np.float32)
        result = gaussian_log_likelihood(points, self.means, self.covariance)
        result += 0.5 * float(np.linalg.slogdet(2 * np.pi * self.covariance)[1])
        result *= (-2 / self.loudness[self.step]).astype(np.float32)
        return result

    @property
    def log_height(self) -> Array:
        """The log density of each state's noise at its centre."""
        log_volume = len(self.covariance) * np.log(2 * np.pi * self.loudness[self.step])
        return -0.5 * (log_volume + np.linalg.slogdet(self.covariance)[1]).astype(np.float32)

    def posterior(self, points: Array, design: Array, blank: Array | None = None) -> Array:
        """p(state | cell). A cell far from the track is given more noise, and a ``blank`` one only the prior."""
        misfit = self.misfit(points, design)
        precision = (
            float(self.trust)
            * (_TAIL + len(self.covariance) - 2)
            / (_TAIL - 2 + misfit.min(axis=1, keepdims=True).clip(0))
        )
        misfit *= -0.5
        misfit += self.log_height
        misfit *= precision if blank is None else precision * ~blank[:, None]
        misfit += np.log(self.prior).astype(np.float32)
        return normalise(misfit)[0]

    def by_step(self, weights: Array) -> Array:
        """Add up the lineages: p(step | cell)."""
        if len(self.step) == len(self.edges) - 1:
            return weights
        return weights @ np.eye(len(self.edges) - 1, dtype=weights.dtype)[self.step]

    def timed_by(self, weights: Array) -> "Track":
        """Put time on the scale of ranks, which is the same for every fold."""
        share = np.bincount(self.step, weights.sum(axis=0)) + 1e-9
        return replace(self, edges=np.r_[0, np.cumsum(share) / share.sum()].clip(0, 1))

    def reversed(self) -> "Track":
        """A line or a loop, run the other way."""
        return replace(self, means=self.means[::-1], prior=self.prior[::-1], edges=1 - self.edges[::-1])

    def marginal(self, size: int) -> "Track":
        """The track in its first coordinates alone."""
        return replace(
            self, means=self.means[:, :size], covariance=self.covariance[:size, :size], shift=self.shift[:, :size]
        )


def expect(cloud: Cloud, track: Track, log_prior: Array | None = None) -> tuple[Array, float]:
    """The E step: p(state | cell), and the mean log evidence. ``log_prior`` is cells × states."""
    log_joint = track.misfit(cloud.points, cloud.design)
    log_joint *= -0.5
    if log_prior is not None:
        log_joint += log_prior
    log_joint += track.log_height + np.log(track.prior).astype(np.float32)
    # The floor lets a wrongly named root cell go where it belongs.
    log_joint[cloud.anchors] -= np.minimum(0.5 * (track.time / cloud.anchor_spread) ** 2, 8).astype(np.float32)
    weights, evidence = normalise(log_joint)
    return weights, float(evidence.mean())


def maximise(
    cloud: Cloud, weights: Array, basis: Array, penalty: Array, *, monotone: bool = False
) -> tuple[Array, Array, Array]:
    """The M step: the curve's coefficients, the noise covariance and the nuisance shift.

    Curve and shift are solved together, so a batch that is richer in late cells keeps them late.
    """
    n_cells, size = len(weights), basis.shape[1]
    occupancy = weights.sum(axis=0).astype(np.float64)
    gram, moments = normal_equations(basis, occupancy, weights.T @ cloud.points)
    # Profile the shift out: the basis and the points, less what the design explains of each.
    overlap, of_basis = cloud.design.T @ weights @ basis, cloud.unmix @ weights @ basis
    of_points = (cloud.unmix @ cloud.points).astype(np.float64)
    gram, moments = gram - overlap.T @ of_basis, moments - overlap.T @ of_points
    scatter = n_cells * cloud.scatter - (cloud.points.T @ cloud.design) @ of_points
    coefficients = best_coefficients(gram + penalty + 1e-4 * np.eye(size), moments, monotone=monotone)
    cross = coefficients.T @ moments
    covariance = (scatter - cross - cross.T + coefficients.T @ gram @ coefficients) / n_cells
    # The curve's own freedom would otherwise pass for low noise in a small sample.
    covariance *= n_cells / max(n_cells - min(size, 10) - len(covariance) - len(overlap), n_cells / 3)
    covariance += np.diag(cloud.noise_floor + _RIDGE * np.diag(cloud.scatter))
    return coefficients, (covariance + covariance.T) / 2, of_points - of_basis @ coefficients
