"""A stored fit's cells that have left the control's tree, and the fit as it would be without their states."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arrays import Array
from credtime.errors import InputError, listing
from credtime.genes.core.screen import FEWEST_IN_A_CONDITION, Screen
from credtime.genes.shifts.departures import NewStates, find_new_states, without_lineages
from credtime.prepare.cells import Cells
from credtime.prepare.coordinates import N_COMPONENTS
from credtime.runtime.machine import one_blas_thread
from credtime.runtime.reuse import reused
from credtime.store.fits import read_own_cells
from credtime.store.slots import fit_key, outside_cells, own_choices, own_entry
from credtime.timing import Timing

_DRAWS = 50  # about so many are copied, evenly over the folds. All would take half a GiB for a million cells


@dataclass(frozen=True)
class Departures:
    states: NewStates | None  # None where they could not be looked for
    lineages: tuple[str, ...]  # of the fit, which the control lacks
    timing: Timing  # on the control's tree: a new cell has the time and the fates of the cell that it left from
    notes: list[str]

    @property
    def is_new(self) -> Array:
        return np.zeros(len(self.timing.time), bool) if self.states is None else self.states.is_new

    @property
    def source(self) -> Array:
        """The cell whose place each one takes, which for most is itself."""
        own = np.arange(len(self.timing.time))
        return own if self.states is None else np.where(self.states.counterpart < 0, own, self.states.counterpart)


def read_departures(
    adata: AnnData, time_key: str, timing: Timing, screen: Screen, cells: Cells | None = None
) -> Departures:
    """Nothing moves unless a condition surely has cells unlike the control's. ``cells`` spares reading them again."""
    key = fit_key(adata, time_key)
    is_placed = timing.known | outside_cells(adata, key)  # the user may have blanked the times of others
    condition = np.where(is_placed, screen.condition, -1)
    if timing.draws is None or np.count_nonzero(timing.known & (condition == 0)) < FEWEST_IN_A_CONDITION:
        return Departures(None, (), timing, [])
    fates = own_choices(adata, key) if timing.lineages else None
    try:
        states = reused(lambda: _find(adata, key, timing, condition, fates, cells), "new states", key, condition)
    except InputError as error:
        return Departures(None, (), timing, [f"New states were not looked for. {error}"])
    if states is None or not states.is_new.any():
        return Departures(states, (), timing, [])
    lineages = () if fates is None else tuple(map(str, fates.columns[np.flatnonzero(states.lineages)]))
    whose = listing(np.take(screen.names, np.unique(condition[states.is_new])))
    note = f"{states.is_new.sum():,} cells of {whose} are in states that the control does not reach"
    note += f", among them the lineage {listing(lineages)}." if lineages else "."
    note += " Each counts at the place that it left from."
    found = Departures(states, lineages, timing, [note])
    return replace(found, timing=_moved(timing, found.source, lineages))


def _find(
    adata: AnnData, key: str, timing: Timing, condition: Array, fates: pd.DataFrame | None, cells: Cells | None
) -> NewStates | None:
    cells = read_own_cells(adata, key)[0] if cells is None else cells
    if not cells.maps:
        return None
    with one_blas_thread():
        points = np.concatenate(list(replace(cells, maps=(cells.maps[0].first(N_COMPONENTS),)).map(_points)))
        belonging = own_entry(adata, key, "obs", "belonging")
        belonging = None if belonging is None else belonging.to_numpy(float)
        chances = np.zeros((len(points), 0)) if fates is None else fates.to_numpy()
        return find_new_states(points, cells.keys, cells.size, belonging, chances, timing.known, condition)


def _points(cells: Cells) -> Array:
    return cells.coordinates[0]


def _moved(timing: Timing, source: Array, lineages: tuple[str, ...]) -> Timing:
    ends = {} if timing.graph is None else timing.graph.ends
    gone = np.array([route in lineages or ends.get(route) in lineages for route in timing.lineages], bool)
    fates = timing.fates_by_fold
    return replace(
        timing,
        time=timing.time[source],
        by_fold=timing.by_fold[source],
        draws=None if timing.draws is None else timing.draws[source, :: max(timing.draws.shape[1] // _DRAWS, 1)],
        fates_by_fold=None if fates is None else without_lineages(fates[source], gone),
        absent=tuple(name for name, goes in zip(timing.lineages, gone, strict=True) if goes or name in timing.absent),
    )
