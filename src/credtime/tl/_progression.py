"""Whether the cells of one condition are further along, or on other lineages, than those of another."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.special import stdtr, stdtrit

from credtime.arrays import Array
from credtime.data.design import Design, Formula
from credtime.errors import FitWarning, InputError
from credtime.genes.compare import Samples, pairing
from credtime.genes.donors import sample_means
from credtime.genes.null import benjamini_hochberg
from credtime.inputs.expression import require_cells
from credtime.results.stored import DECIDED, store
from credtime.results.timing import read_timing
from credtime.tl._comparison import read_covariates, read_samples
from credtime.tl._gene_table import check_result_key

_N_DRAWS = 40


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
    take each lineage.

    Args:
        adata: Data with a fit, or with any column of times.
        covariates: A formula over ``obs``, such as ``"condition"`` or ``"condition + sex"``.
        sample_key: The column of donors. Without it cells are the replicates, with a warning.
        time_key: The column of ``obs`` with the times.
        key_added: The table goes to ``uns[key_added]["table"]``.

    Returns:
        A row for each ``measure`` (``"time"`` or ``"fate"``), ``lineage`` (``"all"`` for all cells) and ``term``:
        ``effect`` in units of time or as a share, its 95% interval ``lower`` to ``upper``, ``pval``, ``qval`` and
        ``n_samples``.

    Example:
        >>> ct.tl.progression(adata, covariates="condition", sample_key="donor")
    """
    require_cells(adata)
    check_result_key(adata, key_added, time_key)
    timing = read_timing(adata, time_key)
    if timing.period:
        raise InputError(f"{time_key!r} is a cycle, on which no cell is further along. Fit a line with cycle=False.")
    known = timing.known
    terms = read_covariates(adata, covariates, known)
    if not terms.formula:
        raise InputError("covariates is empty. Name the column of obs that holds the conditions.")
    samples = None if sample_key is None else read_samples(adata, sample_key, terms, known)
    times = timing.time[:, None].astype(np.float32)
    if timing.draws is not None:
        times = np.hstack([times, timing.draws[:, :: max(timing.draws.shape[1] // _N_DRAWS, 1)]])
    outcomes = [("time", "all", times, known)]
    if timing.fates_by_fold is not None and len(timing.lineages) > 1:
        fates = timing.fates_by_fold.mean(axis=1)
        decided = known & (fates.max(axis=1) >= DECIDED)  # with the trunk, a lineage that gains cells would seem later
        outcomes += [
            ("time", name, times, decided & (fates[:, i] >= DECIDED)) for i, name in enumerate(timing.lineages)
        ]
        outcomes += [("fate", name, fates[:, [i]], decided) for i, name in enumerate(timing.lineages)]
    table = pd.DataFrame(
        {"measure": measure, "lineage": lineage} | row
        for measure, lineage, values, cells in outcomes
        for row in _effects(values, cells, terms, samples)
    )
    table.insert(table.columns.get_loc("pval") + 1, "qval", benjamini_hochberg(table["pval"].to_numpy()))
    if samples is None:
        message = "Cells are the replicates, so a difference between donors counts as one between conditions. "
        warnings.warn(message + "Name the donors with sample_key=.", FitWarning, stacklevel=2)
    notes = [*terms.notes, *([f"{(~known).sum():,} cells have no time, and are left out."] * (not known.all()))]
    settings = {"time_key": time_key, "covariates": terms.formula, "sample_key": sample_key}
    store(adata, key_added, {}, {"model": "progression", "table": table.copy()}, settings=settings, notes=notes)
    return table


def _effects(values: Array, cells: Array, terms: Design, samples: Samples | None) -> list[dict[str, Any]]:
    """Regress the first column of ``values``. The others are its posterior draws, whose scatter widens the interval."""
    values, tested = values[cells], terms.matrix[cells]
    null, weight = np.ones((len(tested), 1)), np.ones(len(tested))
    if samples is not None and cells.any():
        _, sample, count = np.unique(samples.sample[cells], return_inverse=True, return_counts=True)
        values, tested = sample_means(values, sample), sample_means(tested, sample)
        null = pairing(sample_means(samples.donor[cells, None], sample)[:, 0].round(), tested)
        weight = count / (count + 20)  # past a few dozen cells, what limits a sample is its donor
    rows = []
    for j, name in enumerate(terms.names):
        others = np.hstack([null, np.delete(tested, j, axis=1)])
        effect, error, df = _coefficient(values, tested[:, j], others, weight, by_cell=samples is None)
        half, pvalue = error * stdtrit(df, 0.975), 2 * stdtr(df, -abs(effect) / max(error, 1e-300))
        estimate = {"term": name, "effect": effect, "lower": effect - half, "upper": effect + half}
        rows.append(estimate | {"pval": pvalue, "n_samples": len(values)})
    return rows


def _coefficient(
    values: Array, column: Array, others: Array, weight: Array, by_cell: bool
) -> tuple[float, float, float]:
    """The coefficient of ``column`` beside ``others``, its standard error and the degrees of freedom."""
    root = np.sqrt(weight)
    both = np.column_stack([column, values[:, 0]]) * root[:, None]
    solution, _, rank, _ = np.linalg.lstsq(others * root[:, None], both)
    own, outcome = (both - others * root[:, None] @ solution).T
    df = float(len(own) - rank - 1)
    if df < 1 or own @ own <= 1e-12 * (both[:, 0] @ both[:, 0]):
        return np.nan, np.nan, np.nan
    influence = own / (own @ own)
    effects = (influence * root) @ values
    residuals = outcome - effects[0] * own
    variance = residuals @ residuals / df * (influence @ influence)
    if by_cell:  # conditions may differ in spread too, and cells are many enough to tell
        variance = max(variance, (influence * residuals) @ (influence * residuals) * len(own) / df)
    return effects[0], np.sqrt(variance + (effects[1:].var() if len(effects) > 1 else 0)), df
