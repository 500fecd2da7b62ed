"""Where a stored fit has put the cells, and where it would put them at another depth."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arrays import Array
from credtime.engine.contract import Fitted
from credtime.engine.place import place
from credtime.errors import InputError
from credtime.genes.shifts.departures import decided_on, without_lineages
from credtime.genes.shifts.depth import depth_offsets, sample_depths
from credtime.genes.shifts.outcomes import Arm, Bins, Places
from credtime.inputs.lineages import every_name
from credtime.prepare.cells import Cells
from credtime.store.departures import Departures
from credtime.store.fits import read_own_cells
from credtime.store.records import fit_behind
from credtime.store.slots import fit_key, own_choices, own_entry
from credtime.timing import Timing

_WORTH_A_NOTE, _WORTH_A_WARNING = 1.25, 2.0  # ratios of the samples' depths


@dataclass(frozen=True)
class Reread:
    """A fit and its cells, where the expression is still there to be read."""

    cells: Cells | None = None
    fitted: Fitted | None = None
    has_counts: bool = False
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, adata: AnnData, time_key: str) -> "Reread":
        key = fit_key(adata, time_key)
        if fit_behind(adata, key) is None:
            return cls()
        try:
            return cls(*read_own_cells(adata, key))
        except InputError as error:
            return cls(notes=(f"The fit's genes cannot be read, so depth and new states were not looked at. {error}",))


@dataclass(frozen=True)
class Layout:
    """The cells on the control's tree, in bins."""

    adata: AnnData
    time_key: str
    departures: Departures

    @property
    def timing(self) -> Timing:
        return self.departures.timing

    @cached_property
    def choices(self) -> pd.DataFrame | None:
        return own_choices(self.adata, fit_key(self.adata, self.time_key)) if len(self.timing.lineages) > 1 else None

    @cached_property
    def lineages(self) -> list[str]:
        present = every_name(self.timing.graph, self.timing.present)
        names = [] if self.choices is None else [str(name) for name in self.choices if name in present]
        return [] if len(names) == 1 and self.departures.lineages else names  # what is left is a line

    @cached_property
    def arms(self) -> list[Arm]:
        graph = self.timing.graph
        if graph is None or self._segments is None:
            return []
        name, start, end = (graph.edges[column] for column in ("segment", "start", "end"))
        return [Arm(name[arm], start[arm], end[arm], merge) for merge, arms in enumerate(graph.merges) for arm in arms]

    @cached_property
    def _segments(self) -> pd.Series | None:
        return own_entry(self.adata, fit_key(self.adata, self.time_key), "obs", "segment")

    @cached_property
    def places(self) -> Places:
        lineage, arm = self._parts(self.choices, self._segments, self.adata.n_obs)
        return Places(self.timing.time, lineage[self.departures.source], arm[self.departures.source])

    @cached_property
    def bins(self) -> Bins:
        graph = self.timing.graph
        has_fates = len(self.lineages) > 1 and (graph is None or len(graph.lineages) > 1)
        return Bins.cut(self.places, self.lineages, self.arms, has_fates=has_fates)

    def _parts(self, choices: pd.DataFrame | None, segments: pd.Series | None, n_cells: int) -> tuple[Array, Array]:
        lineage, arm = np.full((2, n_cells), -1)
        if choices is not None and self.lineages:
            fates = without_lineages(choices.to_numpy(), choices.columns.isin(self.departures.lineages))
            lineage = np.append(pd.Index(self.lineages).get_indexer(choices.columns), -1)[decided_on(fates)]
        if self.arms:
            arm = pd.Index([each.name for each in self.arms]).get_indexer(np.asarray(segments, object))
        return lineage, arm

    def depth_offsets(self, reread: Reread, sample: Array, condition: Array) -> tuple[Array, list[str], list[str]]:
        """Samples × outcomes: what depth alone adds to each. Also notes and warnings.

        ``sample`` is −1 for a cell that is left out, and ``condition`` is that of each sample.
        """
        none = np.zeros((len(condition), len(self.bins.outcomes)))
        if reread.cells is None or reread.fitted is None:
            return none, [], []
        sample = np.where(self.timing.known & (self.departures.source == np.arange(len(sample))), sample, -1)
        depth = sample_depths(reread.cells.size, self.bins.of(self.places), sample, condition)
        ratio = float(np.exp(np.ptp(depth)))
        said = f"The deepest sample has {ratio:.2g} times the depth of the shallowest"
        if not reread.has_counts:
            doubt = (
                f"{said}. Noisier cells are placed differently, and only counts let that be allowed for. Fit counts."
            )
            return none, [], [doubt] if ratio > _WORTH_A_WARNING else []
        if ratio == 1:
            return none, [], []
        sizes = np.sort(np.bincount(condition[sample[sample >= 0]], minlength=2))
        offsets = depth_offsets(reread.cells, partial(self._locate, reread.fitted), self.bins, sample, depth, sizes[-2])
        note = f"{said}. Cells were thinned and placed again, to compare each at its own depth."
        return offsets, [note] if ratio > _WORTH_A_NOTE else [], []

    def _locate(self, fitted: Fitted, cells: Cells) -> Places:
        placed = place(fitted, cells)
        slots = fitted.slots(placed)
        choices = placed.fates if placed.fates is None or placed.fates.shape[1] > 1 else slots["obsm"].get("routes")
        if choices is not None and self.choices is not None:
            choices = choices.set_axis(self.choices.columns, axis=1)
        parts = self._parts(choices, slots.get("obs", {}).get("segment"), len(cells))
        return Places(np.interp(placed.time, *self._scale), *parts)

    @cached_property
    def _scale(self) -> tuple[Array, Array]:
        """The fit's times, and what they are in the units that were asked for, such as ages."""
        own, asked = (
            self.adata.obs[key].to_numpy(float) for key in (fit_key(self.adata, self.time_key), self.time_key)
        )
        known = np.isfinite(own) & np.isfinite(asked)
        return np.sort(own[known]), np.sort(asked[known])
