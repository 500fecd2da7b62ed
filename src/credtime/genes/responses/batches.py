"""Batches and shared donors. Their effects are measured within each label, so that none takes a condition's."""

from dataclasses import dataclass, replace

import numpy as np

from credtime.arrays import Array
from credtime.genes.core.columns import Columns
from credtime.genes.core.nuisance import Nuisance
from credtime.genes.core.pseudobulk import Pseudobulk, Values, for_each_gene
from credtime.genes.core.screen import Screen
from credtime.genes.core.times import Times
from credtime.genes.responses.sums import cell_weights
from credtime.genes.responses.windows import Windows
from credtime.numerics.groups import group_means, group_sums, renumbered

_MOST_DONORS = 64


@dataclass(frozen=True)
class Batches:
    columns: Array  # cells × columns
    coefficients: Array  # genes × columns
    covariance: Array

    @classmethod
    def fit(cls, values: Values, times: Times, nuisance: Nuisance, screen: Screen) -> "Batches | None":
        nuisance = _separable(nuisance, screen)
        if not nuisance.columns.shape[1]:
            return None
        label = np.append(screen.label_of_sample + 1, 0)[screen.sample]
        within = replace(nuisance, columns=nuisance.columns - group_means(nuisance.columns, label)[label])
        found = for_each_gene(_effects, values._replace(source=()), times, within)
        return cls(nuisance.columns, found["coefficients"].astype(np.float32), found["covariance"].astype(np.float32))

    def mixes(self, windows: Windows, screen: Screen, size: Array) -> tuple[Array, Array]:
        """How the columns depart from their bins': in windows × samples, and in each condition less the control."""
        inside = windows.bin_of_cell >= 0
        bins, weight = windows.bin_of_cell[inside], cell_weights(size[inside, None]).astype(np.float32)
        columns = self.columns[inside]
        columns -= (group_sums(columns * weight, bins) / group_sums(weight, bins))[bins]
        columns = np.hstack([columns * weight, weight])
        shape = len(windows), len(screen.condition_of_sample)
        sums = np.zeros((shape[0] * shape[1], columns.shape[1]), np.float32)
        found = group_sums(columns, windows.of_bin[bins] * shape[1] + screen.sample[inside])
        sums[: len(found)] = found
        by_sample = sums.reshape(*shape, -1)
        by_condition = group_sums(by_sample.sum(axis=0), screen.condition_of_sample)
        of_samples, of_conditions = (x[..., :-1] / np.maximum(x[..., -1:], 1e-9) for x in (by_sample, by_condition))
        return of_samples, of_conditions[1:] - of_conditions[0]

    def doubt(self, gaps: Array, genes: Array) -> Array:
        """Conditions × genes: the variance that the errors of the effects give these ``gaps`` between mixes."""
        products = (gaps[:, :, None] * gaps[:, None]).reshape(len(gaps), -1)
        return np.maximum(products @ self.covariance[genes].reshape(len(genes), -1).T, 0)


def _separable(nuisance: Nuisance, screen: Screen) -> Nuisance:
    """Without the columns that only tell a label's replicates apart, since their differences are the noise."""
    varying, of_samples = nuisance.split_by(screen.sample + 1)
    label, replicate = screen.label_of_sample, renumbered(screen.replicate_of_sample)
    if screen.is_paired and replicate.max() < _MOST_DONORS:
        marks = np.eye(replicate.max() + 1, dtype=np.float32)[replicate]
        donors = (marks - marks.mean(axis=0))[screen.sample]
        return Nuisance(np.hstack([donors, varying.columns]), donors.shape[1] + varying.n_adjusted)
    within = of_samples[1:] - group_means(of_samples[1:], label)[label]
    rank = np.linalg.matrix_rank(within, 1e-3) if within.size else 0
    return nuisance if 0 < 2 * rank <= len(label) - label.max() - 1 else varying


def _effects(bulk: Pseudobulk) -> Columns:
    return {"coefficients": bulk.effects.coefficients, "covariance": bulk.effects.covariance}
