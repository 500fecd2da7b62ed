"""The priors, the parameters, and the sums through which cells and genes see each other.

Arrays lead with the chain. A gene's coefficients are its intercepts, and then a slope for each arm, the trunk first.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from credtime.arrays import Array

SIGN_PRECISION = 4.0


class Anchor(NamedTuple):
    """A prior that holds the start of the trunk to the root: c + k·``position`` ~ N(``profile``, 1/``weight``)."""

    profile: Array
    weight: float
    position: float = -1.0


@dataclass(frozen=True)
class Model:
    """Eq. 57, with a lineage's slope ~ N(θ, 1/χ), θ ~ N(0, 1/``shared``) and χ ~ Gamma(``shape``, ``rate``)."""

    branches: int
    has_trunk: bool
    shape: float
    rate: float
    shared: float = 1.0
    trunk: float = 1.0  # the precision of the trunk's slope
    noise: tuple[float, float] = (0.1, 0.1)  # shape and rate of a gene's precision
    learns_rate: bool = False
    anchor: Anchor | None = None
    names: tuple[str, ...] = ()  # of the lineages
    signs: Array | None = None  # genes × arms: where stated, a slope's prior has the factor N(sign, 1/`SIGN_PRECISION`)

    @property
    def n_arms(self) -> int:
        return self.branches + self.has_trunk

    @property
    def n_intercepts(self) -> int:
        return 1 if self.has_trunk else self.branches

    @property
    def intercept_of(self) -> Array:
        """For each arm, the position of its intercept."""
        return np.arange(self.n_arms) * (not self.has_trunk)

    @property
    def slopes(self) -> slice:
        return slice(self.n_intercepts, None)

    @property
    def lineages(self) -> slice:
        """The lineages among the arms, and their slopes among the coefficients."""
        return slice(-self.branches, None)

    @property
    def sides(self) -> Array:
        """The sign that a position has on each arm, where there is a trunk."""
        return np.where(np.arange(self.n_arms) == 0, -1.0, 1.0)


class Sums(NamedTuple):
    """All that the genes' updates need of the cells."""

    cells: Array  # chains × (Σs², Σs, count) × arms
    seen: Array  # the same over the cells in which a gene is observed: chains × (1 or genes) × 3 × arms
    products: Array  # chains × genes × coefficients: Yᵀ @ design


class Parameters(NamedTuple):
    """A draw of everything but the cells, or else its expectation."""

    coefficients: Array  # chains × genes × coefficients
    squares: Array  # their outer products
    precision: Array  # τ, chains × genes
    tie: Array  # χ, chains × genes: how tightly the lineages' slopes are held together
    level: Array  # η, chains: the prior mean of the intercepts
    offset: Array  # chains: the prior mean of s. Time is s − offset, so the split is at −offset
    log_shares: Array  # log ω, chains × lineages


class Loadings(NamedTuple):
    """All that a cell's update needs of the genes. With one intercept, the last term of each is left out."""

    by_value: Array  # chains × genes × (τk, τc) × arms, to be weighted by y
    by_presence: Array  # chains × genes × (τk², −τck, −τc²/2) × arms, to be summed over the observed genes
    offset: Array
    log_shares: Array


def loadings_of(model: Model, at: Parameters) -> Loadings:
    k, c = model.n_intercepts + np.arange(model.n_arms), model.intercept_of
    terms = 2 if model.has_trunk else 3
    weight = at.precision[:, :, None, None]
    by_value = weight * at.coefficients[:, :, np.array([k, c])[: terms - 1]]
    by_presence = weight * at.squares[:, :, np.array([k, c, c])[:terms], np.array([k, k, c])[:terms]]
    by_presence *= np.array([[1], [-1], [-0.5]])[:terms]
    return Loadings(by_value, by_presence, at.offset, at.log_shares)
