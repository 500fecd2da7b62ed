"""Some cells' values of some genes, laid along the lineages of a stored gene test."""

from dataclasses import dataclass

import numpy as np
from anndata import AnnData

from credtime.arrays import Array
from credtime.genes.core.times import Times
from credtime.inputs.lineages import every_name, place_cells, read_compared, read_lineage
from credtime.labels import names_in
from credtime.numerics.groups import members
from credtime.store.curves import read_size, read_values
from credtime.store.gene_tables import read_moved
from credtime.store.records import read_record
from credtime.store.timing import timing_of_test

_MOST_CELLS = 10_000
_N_DRAWS = 20


@dataclass(frozen=True)
class GeneCells:
    """A row for each of the ``cells``, which is a mask."""

    cells: Array
    values: Array  # cells × genes
    times: Array  # cells × (the time, then some of its draws)
    lineages: tuple[str, ...]
    on_lineage: Array  # cells × lineages
    period: float | None


def read_gene_cells(adata: AnnData, key: str, genes: Array, *, logged: bool, group: Array | None = None) -> GeneCells:
    """Enough cells for a picture, of each ``group`` from 0 up. The values are as `read_values` gives them."""
    record = read_record(adata, key)
    settings = record["settings"]
    timing = timing_of_test(adata, record)
    placed: Times
    if record["model"] in ("drivers", "lineage_differences"):
        labels, compared = settings.get("lineage_key"), None
        if "lineages" in settings and len(record["state"]["lineages"]) > 1:  # format 1 names none there
            single = read_compared(adata, timing, None, labels).lineages
            single = single if labels else tuple(every_name(timing.graph, place_cells(timing).lineages))
            compared = _sides(record["state"]["lineages"], single)
        placed = read_compared(adata, timing, compared, labels, settings.get("fork")).pooled
    else:
        placed = read_lineage(adata, timing, settings.get("lineage")).pooled
    is_inside, on_lineage = placed.inside, placed.on_lineage[placed.group[:, 0]]
    time, is_moved = timing.time.copy(), np.zeros(adata.n_obs, bool)
    if (moved := read_moved(adata, key)) is not None:
        at, time[at], on_lineage[at] = moved
        is_moved[at] = True
    is_used = (is_inside | is_moved) & np.isfinite(read_size(adata, key))
    cells = _some_of_each(np.where(is_used, 0 if group is None else group, -1))
    times = time[cells, None]
    if timing.draws is not None:
        draws = timing.draws[:, :: max(timing.draws.shape[1] // _N_DRAWS, 1)][cells][:, :_N_DRAWS]
        times = np.hstack([times, np.where(is_moved[cells, None], times, draws)])
    values = read_values(adata, key, genes, cells, logged=logged)
    return GeneCells(cells, values, times, placed.lineages, on_lineage[cells], timing.period)


def _some_of_each(group: Array) -> Array:
    cells, groups = np.zeros(len(group), bool), members(group, group.max() + 1)
    for own in groups:
        cells[np.random.default_rng(0).permutation(own)[: _MOST_CELLS // len(groups)]] = True
    return cells


def _sides(names: Array, single: tuple[str, ...]) -> list[list[str]]:
    """Lineages that were compared as one are named by their names, joined."""
    return [names_in(str(name), single) for name in names]
