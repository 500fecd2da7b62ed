"""A fit whose curves are a sampler's draws, on a time from 0 to 1."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import xarray as xr

from credtime.arrays import Array
from credtime.engine.contract import Fitted
from credtime.engine.posterior import OnGrid
from credtime.fit import N_DRAWS, Placement
from credtime.prepare.cells import Cells

_MOST_DRAWS = 2000
_FEWEST_CURVES = 40
_MOST_PLACINGS, _MOST_VALUES = 500_000, 20_000_000  # cells × versions, and that times the features


@dataclass(frozen=True, kw_only=True)
class SampledCurves(Fitted):
    """Each version is one draw of the curves. The more cells, the less the curves vary and the fewer are used."""

    genes_seen: Array
    draws: Array  # chain × draw × the curves' own dimensions
    n_states: int  # enough to place a cell
    statistics: Mapping[str, Array]  # chain × draw, under ArviZ's names
    n_cells: int = 5000  # that the versions and draws are sized for; a projection's must not depend on its cells

    span = (0.0, 1.0)

    @abstractmethod
    def weigher(self, cells: Cells) -> Callable[[Array], Array]:
        """From one draw of the curves to p(state | cell), cells × states."""

    @property
    @abstractmethod
    def features(self) -> Array:
        """The names of what is modelled."""

    @abstractmethod
    def observed(self, cells: Cells) -> Array:
        """Cells × features, on the scale of `predict`."""

    @abstractmethod
    def predict(self, curves: Array, time: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Mean curves and noisy values for these draws, each draws × times × features."""

    @property
    def n_chains(self) -> int:  # type: ignore[override]
        return len(self.draws)

    @property
    def n_versions(self) -> int:  # type: ignore[override]
        affordable = min(_MOST_PLACINGS // self.n_cells, _MOST_VALUES // (self.n_cells * len(self.features)))
        return self.n_chains * min(max(affordable, _FEWEST_CURVES) // self.n_chains, self.draws.shape[1])

    @property
    def n_draws(self) -> int:  # type: ignore[override]
        """Given the curves a cell's time is cheap to draw again, so small data gets more draws."""
        return int(np.clip(600_000 / self.n_cells, N_DRAWS, _MOST_DRAWS))

    def sized_for(self, n_cells: int) -> Self:
        return replace(self, n_cells=n_cells)

    def versions(self, by_draw: Array) -> Array:
        """The entries of chain × draw that place the cells, chain after chain."""
        chosen = np.linspace(0, by_draw.shape[1] - 1, self.n_versions // self.n_chains).round().astype(int)
        return by_draw[:, chosen].reshape(-1, *by_draw.shape[2:])

    def posterior(self, cells: Cells) -> Iterator[OnGrid]:
        weigh, edges = self.weigher(cells), np.linspace(0, 1, self.n_states + 1)
        for curve in self.versions(self.draws).astype(float):
            yield OnGrid(weigh(curve), edges)

    def beside_cells(self, placed: Placement, dim: str, **parameters: Array) -> xr.Dataset:
        """Parameters given as versions × features, repeated so that each draw of the cells has its curve."""
        repeats = placed.draws.shape[1] // self.n_versions
        shape = (self.n_chains, -1, len(self.features))
        repeated = {name: np.repeat(values, repeats, axis=0).reshape(shape) for name, values in parameters.items()}
        variables = {name: (("chain", "draw", dim), values) for name, values in repeated.items()}
        return xr.Dataset(variables, {dim: np.asarray(self.features, object)})


def sample_notes(sample: Cells, placed: Placement) -> list[str]:
    if len(sample) == len(placed.time):
        return []
    return [f"The curves were learnt from {len(sample):,} cells, and every cell was then placed on them."]
