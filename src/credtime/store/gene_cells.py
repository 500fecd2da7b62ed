"""Some cells' values of some genes, laid along the lineages of a stored gene test."""

from dataclasses import dataclass

import numpy as np
from anndata import AnnData

from credtime.arrays import Array
from credtime.genes.core.times import Times
from credtime.inputs.lineages import every_name, place_cells, read_compared, read_lineage
from credtime.labels import names_in
from credtime.store.curves import read_size, read_values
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


def read_gene_cells(adata: AnnData, key: str, genes: Array, *, logged: bool) -> GeneCells:
    """Enough cells for a picture. The values are as `read_values` gives them."""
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
    inside, cells = np.flatnonzero(placed.inside & np.isfinite(read_size(adata, key))), np.zeros(adata.n_obs, bool)
    cells[np.random.default_rng(0).permutation(inside)[:_MOST_CELLS]] = True
    times = timing.time[cells, None]
    if timing.draws is not None:
        times = np.hstack([times, timing.draws[:, :: max(timing.draws.shape[1] // _N_DRAWS, 1)][cells][:, :_N_DRAWS]])
    values = read_values(adata, key, genes, cells, logged=logged)
    return GeneCells(cells, values, times, placed.lineages, placed.on_lineage[placed.group[cells, 0]], timing.period)


def _sides(names: Array, single: tuple[str, ...]) -> list[list[str]]:
    """Lineages that were compared as one are named by their names, joined."""
    return [names_in(str(name), single) for name in names]
