"""Whether the cells of one condition are further along, or on other lineages, than those of another."""

from collections.abc import Iterator
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arrays import Array
from credtime.errors import InputError, warn
from credtime.genes.core.null import benjamini_hochberg
from credtime.genes.progression import shifts
from credtime.inputs.comparison import read_comparison
from credtime.inputs.lineages import describe_absent, every_name
from credtime.labels import ALL, UNDECIDED
from credtime.prepare.formula.design import Formula
from credtime.store.gene_tables import check_result_key
from credtime.store.slots import DECIDED, fit_key, own_choices, own_entry
from credtime.store.stored import store
from credtime.store.timing import read_timing
from credtime.timing import Timing

_N_DRAWS = 40
_N_STRETCHES = 5
_FEWEST_IN_A_STRETCH = 40


class _Outcome(NamedTuple):
    measure: str
    lineage: str
    start: float
    end: float
    values: Array  # cells × (the outcome, then its draws)
    cells: Array  # among which it is compared


def progression(
    adata: AnnData,
    *,
    covariates: Formula,
    sample_key: str | None = None,
    time_key: str = "pseudotime",
    key_added: str = "progression",
) -> pd.DataFrame:
    """Test whether cells are further along under one condition than under another.

    Each donor's mean time is regressed on the covariates. Where donors have cells under several conditions, they are
    compared with themselves. On a tree this is repeated on each lineage, and for the share of the decided cells that
    take each lineage. Where routes merge, the share on each arm is compared too. The share of cells in each stretch of
    time then says where they pile up or go missing. Cells that are outside count in no share.

    Args:
        adata: Data with a fit, or with any column of times.
        covariates: A formula over ``obs``, such as ``"condition"`` or ``"condition + sex"``.
        sample_key: The column of donors. By default it is looked for. With ``""``, or if there is none, cells are the
            replicates.
        time_key: The column of ``obs`` with the times.
        key_added: The table goes to ``uns[key_added]["table"]``.

    Returns:
        A row for each ``measure`` (``"time"``, ``"fate"``, ``"route"`` or ``"density"``), ``lineage`` (``"all"`` for
        all cells, ``"undecided"`` for the trunk, and for a route its arm), stretch from ``start`` to ``end``, and
        ``term``: ``effect`` in units of time or as a share of the cells, its 95% interval ``lower`` to ``upper``,
        ``pval``, ``qval`` and ``n_samples``. For a share, ``overall`` is its mean over all conditions.

    Example:
        >>> ct.tl.progression(adata, covariates="condition", sample_key="donor")
    """
    check_result_key(adata, key_added, time_key)
    timing = read_timing(adata, time_key)
    if timing.period:
        raise InputError(f"{time_key!r} is a cycle, on which no cell is further along. Fit a line with cycle=False.")
    comparison = read_comparison(adata, covariates, sample_key, timing.time)
    terms, known = comparison.covariates, timing.known
    if not terms.formula:
        raise InputError("covariates is empty. Name the column of obs that holds the conditions.")
    samples, rows = None if comparison.donor is None else comparison.samples(), []
    key = fit_key(adata, time_key)
    fates = own_choices(adata, key) if timing.lineages else None
    outcomes = chain(_outcomes(timing, fates), _arms(timing, own_entry(adata, key, "obs", "segment")))
    for measure, lineage, start, end, values, cells in outcomes:
        overall = float(values[cells, 0].mean()) if cells.any() else np.nan
        for term, shift in zip(terms.names, shifts(values, cells, terms.matrix, samples), strict=True):
            where = {"measure": measure, "lineage": lineage, "start": start, "end": end, "term": term}
            rows.append(where | shift._asdict() | {"overall": overall})
    table = pd.DataFrame(rows)
    qvalues = table.groupby(table["measure"] == "density")["pval"].transform(lambda p: benjamini_hochberg(p.to_numpy()))
    table.insert(table.columns.get_loc("pval") + 1, "qval", qvalues)
    if samples is None and sample_key is None:
        warn(
            "Cells are the replicates, so a difference between donors counts as one between conditions. "
            "Name the donors with sample_key=."
        )
    notes = [*comparison.notes, *([] if known.all() else [f"{(~known).sum():,} cells have no time, and are left out."])]
    if timing.absent:
        notes.append(f"{describe_absent(timing)} They are left out.")
    settings = {"time_key": time_key} | comparison.settings
    store(adata, key_added, {}, {"model": "progression", "table": table.copy()}, settings=settings, notes=notes)
    return table


def _outcomes(timing: Timing, fates: pd.DataFrame | None) -> Iterator[_Outcome]:
    known, time = timing.known, timing.time
    times, whole = time[:, None].astype(np.float32), (time[known].min(), time[known].max())
    if timing.draws is not None:
        times = np.hstack([times, timing.draws[:, :: max(timing.draws.shape[1] // _N_DRAWS, 1)]])
    yield _Outcome("time", ALL, *whole, times, known)
    parts = {ALL: known}
    if fates is not None and len(timing.lineages) > 1:
        # With the trunk counted in, a lineage that gains cells would seem later.
        own, present = (fates.to_numpy() >= DECIDED) & known[:, None], every_name(timing.graph, timing.present)
        parts = {name: cells for name, cells in zip(fates, own.T, strict=True) if name in present}
        decided = own.any(axis=1)
        yield from (_Outcome("time", name, *whole, times, cells) for name, cells in parts.items())
        if len(parts) > 1 and (timing.graph is None or len(timing.graph.lineages) > 1):
            yield from (_Outcome("fate", name, *whole, cells[:, None] * 1.0, decided) for name, cells in parts.items())
        parts = {UNDECIDED: known & ~decided} | parts
    for name, cells in parts.items():
        count = int(np.clip(cells.sum() // _FEWEST_IN_A_STRETCH, 1, _N_STRETCHES))
        edges = np.quantile(time[cells], np.linspace(0, 1, count + 1), method="lower") if cells.any() else np.zeros(0)
        for start, end in pairwise([*np.unique(edges[:-1]), np.inf]):
            inside = cells & (start <= time) & (time < end)
            yield _Outcome("density", name, start, time[inside].max(), inside[:, None] * 1.0, known)


def _arms(timing: Timing, segment: pd.Series | None) -> Iterator[_Outcome]:
    """Of the cells that are on their way to a merge, the share on each of its arms."""
    if timing.graph is None or segment is None:
        return
    for arms in timing.graph.merges:
        rows = timing.graph.edges.iloc[arms]
        cells = timing.known & segment.isin(rows["segment"]).to_numpy()
        for name, start, end in rows[["segment", "start", "end"]].itertuples(index=False):
            yield _Outcome("route", name, start, end, (segment == name).to_numpy(float)[:, None], cells)
