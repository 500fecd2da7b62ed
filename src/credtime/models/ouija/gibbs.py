"""Gibbs sampling for large panels. Given the cells' times the genes are independent, so each takes its own steps."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from credtime.arrays import Array
from credtime.engine.sampling.optimise import Gaussian
from credtime.models.ouija.model import Markers
from credtime.models.ouija.prior import Prior
from credtime.runtime.machine import in_parallel

_GENE_STEPS = 10  # for each draw of the times, which costs about as much as four of them
_SHARED_STEPS = 2


def blocks_of(markers: Markers, prior: Prior) -> list[Array]:
    """Tables of blocks × members, of free parameters: each gene's own for each modality, and then the shared ones."""
    by_gene = np.argsort(prior.gene, kind="stable")
    own = [by_gene[np.isin(prior.gene[by_gene], genes)].reshape(len(genes), -1) for _, genes in markers.modalities]
    shared = (prior.gene < 0) & ~_is_pool(prior)
    return own + [np.flatnonzero(part)[None] for part in (shared, _is_pool(prior)) if part.any()]


def sample(
    markers: Markers, prior: Prior, fitted: Gaussian, n_chains: int, n_draws: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Draws of the free parameters, and the log density of each with its times, as chain × draw."""
    chains = in_parallel(partial(_chain, markers, prior, fitted, n_draws), rng.spawn(n_chains))
    draws, log_densities = zip(*chains, strict=True)
    return np.array(draws), np.array(log_densities)


def _chain(
    markers: Markers, prior: Prior, fitted: Gaussian, n_draws: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    chain = Chain(markers, prior, fitted, fitted.centre.copy(), np.zeros(len(fitted.centre)))
    kept = [(chain.sweep(rng), chain.free) for _ in range(n_draws + n_draws // 4)][-n_draws:]
    return np.array([free for _, free in kept]), np.array([log_density for log_density, _ in kept])


@dataclass
class Chain:
    """The parameters are ``centre + fitted.scale @ z``. The scale has the blocks of `blocks_of`."""

    markers: Markers
    prior: Prior
    fitted: Gaussian
    centre: Array
    z: Array

    @property
    def free(self) -> Array:
        return self.centre + self.fitted.scale @ self.z

    def sweep(self, rng: np.random.Generator) -> float:
        """Update the times and then all else. Returns the log density."""
        self._shift_pools(rng)
        state = self.markers.draw_states(self.prior.values(self.free), rng)
        log_densities = self._log_densities(self.z, state)
        for i in range(_GENE_STEPS):
            log_densities = self._move_genes(log_densities, state, rng, leap=i % 2 == 0)
        shared = (self.prior.gene < 0) & ~_is_pool(self.prior)
        for _ in range(_SHARED_STEPS if shared.any() else 0):
            z = self.z + shared * rng.standard_normal(len(shared)) * 2 / np.sqrt(shared.sum())
            offered = self._log_densities(z, state)
            if offered.sum() - log_densities.sum() > -rng.standard_exponential():
                self.z, log_densities = z, offered
        return float(log_densities.sum())

    def _log_densities(self, z: Array, state: Array) -> Array:
        """The log density in parts: that of the shared parameters, and then each gene's."""
        free = self.centre + self.fitted.scale @ z
        log_densities = self._by_owner(self.prior.terms(free)[0])
        log_densities[1:] += self.markers.by_gene(self.prior.values(free), state)
        return log_densities

    def _by_owner(self, terms: Array) -> Array:
        return np.bincount(self.prior.gene + 1, terms)

    def _move_genes(self, log_densities: Array, state: Array, rng: np.random.Generator, *, leap: bool) -> Array:
        """A Metropolis step for every gene.

        A leap turns z towards a fresh draw of the Gaussian, which suits a gene that it fits. The random walk, with
        strides of all lengths, serves the others.
        """
        owner, noise = self.prior.gene + 1, rng.standard_normal(len(self.z))
        if leap:
            angle = rng.uniform(0.3, np.pi / 2, len(log_densities))[owner]
            z = np.cos(angle) * self.z + np.sin(angle) * noise
        else:
            z = self.z + np.exp(rng.uniform(-2, 1, len(log_densities)))[owner] * noise
        z = np.where(owner > 0, z, self.z)
        offered = self._log_densities(z, state)
        gain = offered - log_densities + leap * self._by_owner(z**2 - self.z**2) / 2
        accepted = gain > -rng.standard_exponential(len(gain))
        self.z = np.where(accepted[owner], z, self.z)
        return np.where(accepted, offered, log_densities)

    def _shift_pools(self, rng: np.random.Generator) -> None:
        """Move the mean of a row against its genes' departures from it, which leaves the likelihood as it is."""
        prior, free = self.prior, self.free
        for pool in np.flatnonzero(_is_pool(prior)):
            members = prior.source[np.isin(prior.target, prior.target[prior.source == pool])]
            direction = np.zeros(len(free))
            direction[members], direction[pool] = -1, 1
            precision = np.sum((direction / prior.second) ** 2)
            mean = -np.sum(direction * free / prior.second**2) / precision
            self.centre = self.centre + direction * rng.normal(mean, precision**-0.5)


def _is_pool(prior: Prior) -> Array:
    """Which parameters are the mean of a row in which each gene also has its own."""
    overlaps = np.bincount(prior.target)[prior.target] > 1
    return (prior.gene < 0) & (np.bincount(prior.source, overlaps, len(prior.gene)) > 0)
