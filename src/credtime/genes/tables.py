"""From each lineage's results to the columns that users read."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr

from credtime.arrays import Array
from credtime.genes.core.columns import BORROWED, TESTED, TOO_FEW_CELLS, Columns, blank
from credtime.genes.core.null import LEVEL, SMALLEST_P, Z_95, benjamini_hochberg, simes
from credtime.genes.stages import Sides
from credtime.labels import lineage_column

ROBUST_SHARE = 0.95

_OF_A_DRIVER = (
    *("lineage", "effect", "effect_lower", "effect_upper", "onset", "onset_lower", "onset_upper"),
    *("pval", "qval", "time", "expression", "score", "rank", "fork", "status"),
)


def with_interval(columns: Columns, pvalues: Array, least: float) -> tuple[Columns, Array]:
    """For a size that cannot be negative, with errors ``down`` and ``up``: its interval, and p against ``least``."""
    columns = dict(columns)
    effect, down, up = columns["effect"], columns.pop("down"), columns.pop("up")
    lower = effect - Z_95 * down
    # The largest change in noise is never zero, so it is the test that says whether zero is ruled out.
    lower = np.where(pvalues < LEVEL, lower, np.minimum(lower, 0))
    if least:
        pvalues = np.maximum(pvalues, np.minimum(2 * ndtr((least - effect) / (down + 1e-30)), 1))
    return columns | {"effect_lower": lower, "effect_upper": effect + Z_95 * up}, pvalues


def sure_change(top: Array, lower: Array, counts: bool) -> Array:
    """The ``score`` that ranks genes: the least change that the interval allows.

    For counts it is the change in log(1 + count), so that a gene which goes from rare to less rare does not lead.
    """
    with np.errstate(invalid="ignore"):  # of genes that were not tested
        return np.logaddexp(0, top) - np.logaddexp(0, top - lower) if counts else lower


def surest_lineage(pvalues: Array, merit: Array) -> Array:
    """For each gene the lineage of highest ``merit``, among those where it is significant if there are any."""
    found = np.column_stack([benjamini_hochberg(column) for column in pvalues.T]) < LEVEL
    candidate = np.where(found.any(axis=1, keepdims=True), found, ~np.isnan(pvalues))
    return np.where(candidate, np.nan_to_num(merit, nan=-1e30), -np.inf).argmax(axis=1)


def on_one_lineage(by_lineage: Columns, lineages: Sequence[str], chosen: Array, each: Sequence[str] = ()) -> Columns:
    """Each gene's row on its ``chosen`` lineage, with p-values for any lineage. ``each`` are given for all too."""
    columns = {name: values[np.arange(len(chosen)), chosen] for name, values in by_lineage.items()}
    if len(lineages) == 1:
        return columns
    columns |= {name: simes(values) for name, values in by_lineage.items() if name.startswith("pval")}
    columns["lineage"] = np.where(columns["status"] == TESTED, np.array(lineages, object)[chosen], "")
    for at, lineage in enumerate(lineages):
        pvalues = by_lineage["pval"][:, at]
        columns |= {
            lineage_column("pval", lineage): pvalues,
            lineage_column("qval", lineage): benjamini_hochberg(pvalues),
        }
        columns |= {lineage_column(name, lineage): by_lineage[name][:, at] for name in each if name in by_lineage}
    return columns


def withheld(columns: Columns, borrowed: Array) -> Columns:
    """Where cells have ``borrowed`` from one another, all that rests on a test is blanked."""
    for name, values in columns.items() if borrowed.any() else ():
        if name.startswith(("pval", "qval", "onset")) or name in ("summary", "share_significant"):
            values[borrowed] = blank(1, values).flat[0]
    status = columns["status"]
    status[borrowed] = np.where(status[borrowed] == TESTED, BORROWED, status[borrowed])
    return columns


def ranked(score: Array, significant: Array) -> Array:
    """From 1, the significant genes first. NaN where there is no score."""
    rank = np.empty(len(score))
    rank[np.lexsort([-score, ~significant, np.isnan(score)])] = np.arange(1, len(score) + 1)
    return np.where(np.isnan(score), np.nan, rank)


def finished(columns: Columns, log2: bool) -> Columns:
    """With q-values and ranks, the main columns first. ``log2`` turns effects from natural logs."""
    columns = {
        name: values / np.log(2) if log2 and _is_effect(name) else values
        for name, values in columns.items()
        if name not in ("top", "statistic", "shrinkage")
    }
    for name in {"pval", "pval_level", "pval_time"} & set(columns):
        columns["q" + name[1:]] = benjamini_hochberg(columns[name])
    significant = np.fmin(columns["qval"], columns.get("qval_level", 1)) < LEVEL
    columns["rank"] = ranked(columns.setdefault("score", np.full(len(significant), np.nan)), significant)
    if "share_significant" in columns:
        share, found = columns["share_significant"], columns.get("qval_time", columns["qval"]) < LEVEL
        columns["stability"] = np.where(found, np.where(share >= ROBUST_SHARE, "robust", "unstable"), "").astype(object)
    first = ("pval", "qval", "status", "rank", "lineage", "term", "effect", "effect_lower", "effect_upper")
    return {name: columns[name] for name in first if name in columns} | dict(columns)


def driver_rows(found: Columns, comparisons: Sequence[Sides], log2: bool) -> tuple[Array, Columns]:
    """From genes × sides to a row for each that was tested, best first within a side, and each row's gene.

    At a fork, the best are those that surely differ soonest.
    """
    if "effect" not in found:
        return np.zeros(0, np.intp), {name: np.zeros(0) for name in _OF_A_DRIVER}
    genes, parts = [], []
    for at, (side, fork) in enumerate((name, sides.fork) for sides in comparisons for name in sides.names):
        tested = np.flatnonzero(np.isin(found["status"][:, at], [TESTED, BORROWED]))
        columns = finished({name: values[tested, at] for name, values in found.items()}, log2)
        order = np.lexsort([columns["rank"], _lateness(columns) if fork else np.zeros(len(tested))])
        labels = {name: np.full(len(tested), text, object) for name, text in (("lineage", side), ("fork", fork))}
        genes.append(tested[order])
        parts.append({name: x[order] for name, x in columns.items()} | labels | {"rank": np.arange(1, len(order) + 1)})
    return np.concatenate(genes), {name: np.concatenate([part[name] for part in parts]) for name in _OF_A_DRIVER}


def _lateness(columns: Columns) -> Array:
    """Which third of the drivers each is in, by the time by which it surely differs. A finer order would be noise."""
    is_driver = columns["qval"] < LEVEL
    limits = np.quantile(columns["onset_upper"][is_driver], [1 / 3, 2 / 3]) if is_driver.any() else np.zeros(0)
    return np.where(is_driver, np.searchsorted(limits, columns["onset_upper"]), np.inf)


def highest_lineage(found: Columns, lineages: Sequence[str], log2: bool) -> Columns:
    """From genes × lineages of drivers to a row for each gene."""
    if "effect" not in found:
        return finished({"status": found["status"][:, 0], "pval": np.full(len(found["status"]), np.nan)}, log2)
    chosen = np.nan_to_num(np.where(found["pval"] < LEVEL, 1e6, 0) + found["score"], nan=-np.inf).argmax(axis=1)
    columns = {name: values[np.arange(len(chosen)), chosen] for name, values in found.items() if "pval" not in name}
    columns["lineage"] = np.where(np.isnan(columns["effect"]), "", np.array(lineages, object)[chosen])
    either_way, n_tests = np.fmin(found["pval"], found["pval_lower"]), (found["status"] == TESTED).sum(axis=1)
    # With two lineages, the one's being higher is the other's being lower.
    pvalues = np.fmin.reduce(either_way, axis=1) * np.where(n_tests == 2, 1, n_tests)
    return finished(columns | {"pval": np.clip(pvalues, SMALLEST_P, 1)}, log2)


def untested_lineages(found: Columns, lineages: Sequence[str]) -> list[str]:
    """A note for each lineage that some genes could not be compared on."""
    share = (found["status"][:, : len(lineages)] == TOO_FEW_CELLS).mean(axis=0)
    return [
        f"Lineage {name!r} has too few cells of its own to be compared, for {part:.0%} of the genes."
        for name, part in zip(lineages, share, strict=True)
        if part
    ]


def _is_effect(name: str) -> bool:
    return name == "score" or (name.startswith("effect") and name not in ("effect_start", "effect_end"))
