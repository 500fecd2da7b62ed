"""Whether the cells of one condition are further along, or on other lineages, than those of another."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arrays import Array
from credtime.errors import InputError, warn
from credtime.genes.core.null import benjamini_hochberg
from credtime.genes.core.screen import FEWEST_IN_A_CONDITION
from credtime.genes.shifts.outcomes import takes_no_fate
from credtime.genes.shifts.regression import shifts
from credtime.genes.shifts.table import screen_table
from credtime.inputs.comparison import Comparison, read_comparison
from credtime.inputs.lineages import describe_absent
from credtime.inputs.screens import Control, read_screen
from credtime.prepare.formula.design import Formula
from credtime.store.departures import Departures, read_departures
from credtime.store.gene_tables import check_result_key
from credtime.store.places import Layout, Reread
from credtime.store.stored import store
from credtime.store.timing import read_timing
from credtime.timing import Timing

_N_DRAWS = 40
_MEASURES = ("time", "fate", "density", "route")

_Result = tuple[pd.DataFrame, dict[str, Any], list[str]]  # the table, its settings and its notes


def progression(
    adata: AnnData,
    *,
    covariates: Formula,
    control: Control | None = None,
    sample_key: str | None = None,
    time_key: str = "pseudotime",
    key_added: str = "progression",
) -> pd.DataFrame:
    """Test whether cells are further along under one condition than under another.

    Each donor's mean time is regressed on the covariates. Where donors have cells under several conditions, they are
    compared with themselves. On a tree this is repeated on each lineage, and for the share of the decided cells that
    take each lineage. Where routes merge, the share on each arm is compared too. The share of cells in each stretch of
    time then says where they pile up or go missing. Cells that are outside count in no share. Where samples differ in
    depth, cells are thinned and placed again, so that what depth does is not taken for an effect.

    With ``control``, any number of conditions are each compared with it, and what is found is named.

    Args:
        adata: Data with a fit, or with any column of times.
        covariates: A formula over ``obs``, such as ``"condition"`` or ``"condition + sex"``.
            With ``control``, one column.
        control: The value of that column against which the others are compared, a list of several, or a pattern such
            as ``"NT*"``.
        sample_key: The column of donors or guides. By default it is looked for. With ``""``, or if there is none,
            cells are the replicates.
        time_key: The column of ``obs`` with the times.
        key_added: The table goes to ``uns[key_added]["table"]``.

    Returns:
        A row for each ``measure`` (``"time"``, ``"fate"``, ``"route"`` or ``"density"``), ``lineage`` (``"all"`` for
        all cells, ``"undecided"`` for the trunk, and for a route its arm), stretch from ``start`` to ``end``, and
        ``term``: ``effect`` in units of time or as a share of the cells, its 95% interval ``lower`` to ``upper``,
        ``pval``, ``qval`` and ``n_samples``. ``overall`` is the mean of all cells, and ``mean_control`` that of the
        first condition.

        With ``control``, the rows are for each ``condition`` in place of each term, and there are also the measures
        ``"stall"`` and ``"new"``. ``finding`` names what was found, ``mean`` and ``mean_control`` are the two values,
        and ``effect`` is their difference, shrunk across the conditions. ``n_cells`` and ``status`` say what it
        rests on.

    Example:
        >>> ct.tl.progression(adata, covariates="condition", sample_key="donor")
        >>> ct.tl.progression(adata, covariates="target", control="NT", sample_key="guide")
    """
    check_result_key(adata, key_added, time_key)
    timing = read_timing(adata, time_key)
    if timing.period:
        raise InputError(f"{time_key!r} is a cycle, on which no cell is further along. Fit a line with cycle=False.")
    if control is None:
        table, settings, notes = _by_terms(adata, covariates, sample_key, time_key, timing)
    else:
        table, settings, notes = _against_control(adata, covariates, control, sample_key, time_key, timing)
    if timing.absent:
        notes.append(f"{describe_absent(timing)} They are left out.")
    record = {"model": "progression", "table": table.copy()}
    store(adata, key_added, {}, record, settings={"time_key": time_key} | settings, notes=notes)
    return table


def _against_control(
    adata: AnnData, covariates: Formula, control: Control, sample_key: str | None, time_key: str, timing: Timing
) -> _Result:
    read = read_screen(adata, covariates, control, sample_key, timing.time)
    screen = read.screen
    if (count := np.count_nonzero(timing.known & (screen.condition == 0))) < FEWEST_IN_A_CONDITION:
        raise InputError(
            f"control={screen.names[0]!r} has {count} cells with a time, and needs {FEWEST_IN_A_CONDITION}. "
            "Name more controls, in a list."
        )
    reread = Reread.of(adata, time_key)
    departures = Departures(None, (), timing, [])
    if reread.cells is not None:
        departures = read_departures(adata, time_key, timing, screen, reread.cells)
    layout = Layout(adata, time_key, departures)
    offset, of_depth = _depth_offsets(layout, reread, screen.sample, screen.condition_of_sample)
    table = screen_table(layout.bins, layout.places, offset, screen, departures.states)
    return table, read.settings, [*read.notes, *departures.notes, *_untimed(layout.timing), *of_depth]


def _by_terms(adata: AnnData, covariates: Formula, sample_key: str | None, time_key: str, timing: Timing) -> _Result:
    comparison = read_comparison(adata, covariates, sample_key, timing.time)
    if not comparison.covariates.formula:
        raise InputError("covariates is empty. Name the column of obs that holds the conditions.")
    layout, samples = Layout(adata, time_key, Departures(None, (), timing, [])), comparison.samples()
    condition = np.unique(samples.covariates.round(9), axis=0, return_inverse=True)[1].ravel()
    offset, of_depth = _depth_offsets(layout, Reread.of(adata, time_key), samples.of_cell, condition)
    table = pd.DataFrame(_regressions(layout, comparison, offset, condition))
    qvalues = table.groupby(table["measure"] == "density")["pval"].transform(lambda p: benjamini_hochberg(p.to_numpy()))
    table.insert(table.columns.get_loc("pval") + 1, "qval", qvalues)
    if comparison.donor is None and sample_key is None:
        warn(
            "Cells are the replicates, so a difference between donors counts as one between conditions. "
            "Name the donors with sample_key=."
        )
    return table, dict(comparison.settings), [*comparison.notes, *_untimed(timing), *of_depth]


def _regressions(layout: Layout, comparison: Comparison, offset: Array, condition: Array) -> Iterator[dict[str, Any]]:
    """``condition`` is that of each sample."""
    timing, terms, samples = layout.timing, comparison.covariates, comparison.samples()
    times, known, bin_ = timing.time[:, None].astype(np.float32), timing.known, layout.bins.of(layout.places)
    if timing.draws is not None:
        times = np.hstack([times, timing.draws[:, :: max(timing.draws.shape[1] // _N_DRAWS, 1)]])
    of_cell, is_decided = condition[samples.of_cell], known & (layout.places.lineage >= 0)
    n_decided, n_cells = np.bincount(of_cell, is_decided), np.bincount(of_cell, known)
    usual = n_decided.sum() / n_cells.sum()
    is_arrested = (takes_no_fate(n_decided, n_cells, usual) & (usual * n_cells >= FEWEST_IN_A_CONDITION / 2))[of_cell]
    donors = None if comparison.donor is None else samples
    for number, outcome in enumerate(layout.bins.outcomes):
        if outcome.measure not in _MEASURES:
            continue
        cells = known & (outcome.among[bin_] | (is_arrested & (outcome.measure == "fate")))
        values = times[cells] if outcome.counted is None else outcome.counted[bin_[cells], None] * 1.0
        overall = float(values[:, 0].mean()) if cells.any() else np.nan
        values -= offset[samples.of_cell[cells], number, None]
        found = shifts(values, terms.matrix, donors, cells, is_share=outcome.counted is not None)
        where = dict(zip(outcome._fields[:4], outcome[:4], strict=True))
        for term, shift in zip(terms.names, found, strict=True):
            yield where | {"term": term} | shift._asdict() | {"overall": overall}


def _depth_offsets(layout: Layout, reread: Reread, sample: Array, condition: Array) -> tuple[Array, list[str]]:
    offset, notes, doubts = layout.depth_offsets(reread, sample, condition)
    for doubt in doubts:
        warn(doubt)
    return offset, [*reread.notes, *notes, *doubts]


def _untimed(timing: Timing) -> list[str]:
    count = np.count_nonzero(~timing.known)
    return [f"{count:,} cells have no time, and are left out."] if count else []
