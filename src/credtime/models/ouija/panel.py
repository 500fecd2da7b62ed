"""Each modality of a marker panel: where it is found, and its values on the scale that Ouija models.

Markers may be measured in another way than the genes, such as proteins (thesis chapter 6). All modalities share each
cell's time. Each has its own kind of noise, its own depth and its own pooled priors.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from credtime.arrays import Array
from credtime.models.ouija.counts import EXPOSURE_STEP
from credtime.models.ouija.model import Family
from credtime.prepare.nuisance.batches import learn_effects
from credtime.prepare.weighted import Weighted

FEWEST_FOR_DEPTH = 10
_DROPOUTS = 0.05  # the share of zeros from which they are a kind of value of their own

_LIKE_STATES = 0.25  # the variance between batches that is state, over that which is their effect
_LEAST_KEPT = 0.05  # of a value, when a nuisance effect is taken off: what was seen must not become a zero


class Measured(NamedTuple):
    """Where one further modality is found, and how it is read. It holds nothing by cell."""

    name: str
    table: str  # its key in ``obsm``, or "" for features of the main matrix
    features: Sequence[str]  # all of them, which give the depth
    markers: Array  # positions among those
    family: Family
    typical_depth: float  # 0 where the depth is not known

    @classmethod
    def of(cls, name: str, table: str, features: Sequence[str], markers: Array, values: Array) -> "Measured":
        """From the values of all its features in all cells."""
        if values.min() >= 0 and np.array_equal(values, np.rint(values)):
            depth = float(np.median(_depth(values))) if len(features) >= FEWEST_FOR_DEPTH else 0.0
            return cls(name, table, features, markers, "counts", depth)
        has_dropouts = values.min() >= 0 and np.mean(values[:, markers] == 0) > _DROPOUTS
        return cls(name, table, features, markers, "hurdle" if has_dropouts else "continuous", 0.0)

    def by_cell(self, values: Array) -> Array:
        """The markers' values, and then the cell's depth."""
        size = _depth(values) / self.typical_depth if self.typical_depth else np.ones(len(values))
        return np.column_stack([values[:, self.markers], size]).astype(np.float32)


def _depth(counts: Array) -> Array:
    """The geometric mean, as in a centred log ratio. A total would follow the few most abundant proteins."""
    return np.exp(np.log1p(counts).mean(axis=1))


@dataclass(frozen=True)
class Panel:
    """``nuisance`` is always cells × columns, centred, and ``size`` is each cell's depth."""

    family: Family
    unit: Array  # each gene's mean non-zero value
    effect: Array  # columns × genes: a shift of the non-zero logs, or the log of a factor on the counts
    origin: Array | float = 0.0  # of continuous values, from which the curves rise

    @classmethod
    def learn(cls, values: Array, size: Array, nuisance: Array, family: Family) -> "Panel":
        counts, origin = family == "counts", np.zeros(values.shape[1])
        if family == "continuous":  # well below the lowest level, so that a curve can reach it
            origin = np.quantile(values, 0.02, axis=0) - 0.5 * values.std(axis=0)
        effect = np.zeros((nuisance.shape[1], values.shape[1]))
        if nuisance.shape[1]:
            order = np.lexsort(
                values
            )  # so that not even rounding, which chains would grow, depends on the genes' order
            effect[:, order] = _effect((values - origin).take(order, axis=1), size, nuisance, counts=counts)
        y, exposure = cls(family, np.ones(values.shape[1]), effect, origin)(values, size, nuisance)
        totals = (y / exposure).sum(axis=0, dtype=float)
        unit = np.where(totals > 0, totals / np.maximum(np.count_nonzero(y, axis=0), 1), 1)
        if counts:  # on the steps to which exposures are rounded, so that all genes round a depth alike
            unit = np.exp(np.rint(np.log(unit) / EXPOSURE_STEP) * EXPOSURE_STEP)
        return cls(family, unit, effect, origin)

    def __call__(self, values: Array, size: Array, nuisance: Array) -> tuple[Array, Array]:
        """The values to model and their exposure: for counts the expected count where a curve is 1, and else 1."""
        shift = nuisance @ self.effect
        if self.family == "counts":
            return values, (size[:, None] * self.unit * np.exp(np.clip(shift, -10, 10))).astype(np.float32)
        adjusted = values - shift - self.origin
        if self.family != "continuous":
            adjusted = np.where(values > 0, np.maximum(adjusted, _LEAST_KEPT * values), 0)
        return (adjusted / self.unit).astype(np.float32), np.ones(values.shape, np.float32)


def _effect(values: Array, size: Array, nuisance: Array, *, counts: bool) -> Array:
    """By regression, unless the columns also follow the cells' state: that would take the process with it."""
    logged = np.log1p(values / size[:, None]) if counts else values
    weighted = Weighted.of(logged.astype(np.float32))
    found = learn_effects(weighted, nuisance - nuisance.mean(axis=0), 0, asked=True)
    if found.kept > _LIKE_STATES * found.removed:
        slope = -np.expm1(-logged) if counts else logged > 0  # of a logged value in the effect
        return found.by_column / weighted.gene_weights / np.maximum(slope.mean(axis=0), _LEAST_KEPT)
    spread = np.sqrt(np.square(nuisance).mean(axis=0)) + 1e-12
    columns = np.column_stack([np.ones(len(values)), nuisance / spread])
    fits = [_log_factors(y, size, columns) if counts else _shifts(y, columns) for y in values.T]
    return np.array(fits).T[1:] / spread[:, None]


def _ridge(columns: Array) -> Array:
    return np.diag(np.r_[1e-6, np.full(columns.shape[1] - 1, 0.1)])


def _shifts(y: Array, columns: Array) -> Array:
    seen = columns[y > 0]
    return np.linalg.solve(seen.T @ seen + _ridge(columns), seen.T @ y[y > 0])


def _log_factors(y: Array, size: Array, columns: Array) -> Array:
    """Poisson regression by Newton's method, with steps short enough never to overshoot far."""
    ridge, coefficients = _ridge(columns), np.zeros(columns.shape[1])
    base = size * (y.sum() + 1e-3) / size.sum()
    for _ in range(30):
        mean = base * np.exp(columns @ coefficients)
        move = np.linalg.solve(columns.T * mean @ columns + ridge, columns.T @ (y - mean) - ridge @ coefficients)
        largest = np.abs(columns @ move).max()
        coefficients += move / max(largest, 1)
        if largest < 1e-4:
            break
    return coefficients
