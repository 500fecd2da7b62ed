"""What `trends`, `switchde` and `drivers` compute, each as a few passes of the one regression."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from credtime.arrays import Array
from credtime.genes import clocks, tables
from credtime.genes.change import change_tests, share_significant
from credtime.genes.conditions import BINS_OF_A_SAMPLE, on_shared_times, sample_tests
from credtime.genes.core.bins import Shape
from credtime.genes.core.columns import (
    LACKING,
    NO_SHARED_TIME,
    ONE_TIME,
    TESTED,
    TOO_FEW_CELLS,
    TOO_FEW_DONORS,
    Columns,
    only_tested,
)
from credtime.genes.core.data import GeneData
from credtime.genes.core.families import FAMILIES, Family, Tobit
from credtime.genes.core.null import LEVEL, benjamini_hochberg, simes
from credtime.genes.core.pseudobulk import Pseudobulk, for_each_gene, shared
from credtime.genes.core.samples import Samples
from credtime.genes.core.screen import Screen
from credtime.genes.curves import GRID, bands, lineage_curves
from credtime.genes.drivers import Contest
from credtime.genes.responses.misplacement import misplacement, with_doubt
from credtime.genes.sources import vouched
from credtime.genes.stages import Sides
from credtime.genes.switches.describe import fit_gaussian, fit_switches
from credtime.genes.switches.dropout import dropout_pvalues, dropout_switches
from credtime.genes.switches.ring import fit_ring
from credtime.genes.switches.sigmoid import Form
from credtime.genes.switches.sums import KnotLayout, sum_along_time


@dataclass(frozen=True)
class Question:
    """What a test asks beyond a change with time in the cells at hand."""

    least: float  # the smallest effect that matters, in natural logs or the values' own
    donors: Samples | None = None  # as the replicates of the test of time
    conditions: Samples | None = None
    condition: Array | None = None  # a number for each cell, where the covariates take only a few values
    terms: tuple[str, ...] = ()
    with_new_states: Screen | None = None  # the conditions, where some have cells that count at another's place


def trends(data: GeneData, question: Question, family: Family, compared_by: Family) -> tuple[Columns, Array, Array]:
    """The table's columns; genes × (curve, lower, upper) × lineages × times; and each gene's lineage."""
    shape: Shape = "periodic" if data.times.periodic else "smooth"
    values = data.values(family)
    fit_curves = _curve_fitter(data, family)
    if data.test_times is data.times:
        test = partial(change_tests, data.times, shape)
        found = for_each_gene(lambda bulk: fit_curves(bulk) | test(bulk), values, data.times, data.nuisance)
    else:
        found = for_each_gene(fit_curves, values, data.times, data.nuisance)
        found |= _change(data, shape, family)
    curves = _curves(data, family, found)
    by_cell = found["pval"]
    if question.donors is not None:
        found |= _by_sample(data, question.donors, None, 0, compared_by)
    if "effect" in found:
        found, found["pval"] = tables.with_interval(
            found, found["pval"], question.least * (question.conditions is None)
        )
        found["score"] = tables.sure_change(found["top"], found["effect_lower"], family.log_link)
        found["effect_lower"] = np.maximum(found["effect_lower"], 0)
    lineages = data.times.lineages
    found = _with_sources(data, question, shape, _with_conditions(data, question, compared_by, found))
    summary = _summaries(found, lineages)
    chosen = tables.surest_lineage(found["pval"], found.get("score", found["pval"]))
    columns = tables.on_one_lineage(found, lineages, chosen, each=("effect", "direction")) | summary
    columns |= _stability(data, question, shape, by_cell[np.arange(len(chosen)), chosen])
    return tables.finished(tables.withheld(columns, data.borrowed), data.scale != "log"), curves, chosen


def switches(data: GeneData, question: Question, form: Form, zero_inflated: bool, seed: int) -> Columns:
    """The table's columns, and under ``"draws"`` joint draws of the switch times."""
    shape: Shape = "periodic" if form.periodic else "switch"
    compared_by = data.family_of_samples
    found = _change(data, shape, FAMILIES["gaussian"])
    by_cell = found["pval"]
    merit = found["statistic"]
    shrinkage = found.pop("shrinkage")
    if question.donors is not None:
        found |= _by_sample(data, question.donors, None, 0, compared_by)
    found = _with_sources(data, question, shape, _with_conditions(data, question, compared_by, found))
    chosen = tables.surest_lineage(found["pval"], found.get("score", merit))
    own = (np.arange(len(chosen)), chosen)
    of_time = "pval" if question.conditions is None else "pval_time"
    fitted = ~np.isnan(by_cell[own])
    layout = _knot_layout(data, np.where(fitted, chosen, -1), shrinkage, form)
    if zero_inflated:
        fits = dropout_switches(data, layout, form, seed)
    else:
        fitter = fit_ring if form.periodic else fit_gaussian
        fits = fit_switches(data, sum_along_time(data.logged, layout), form, fitter, seed)
    if (imputed := fits.pop("imputed", None)) is not None and question.donors is None:
        both = np.stack([found[of_time], dropout_pvalues(data, shape, imputed)], axis=2)
        found[of_time] = np.where(np.isnan(by_cell), np.nan, simes(both.reshape(-1, 2)).reshape(by_cell.shape))
    if fits:
        fits, at_least = tables.with_interval(fits, found[of_time][own], question.least)
        fits = _signed(fits, data.scale != "log")
        if question.conditions is not None:
            fits = _as_of_the_shared_curve(fits)
        elif question.least:  # only one lineage has a sigmoid, and so a size
            found["pval"] = np.maximum(found["pval"], at_least[:, None])
    columns = tables.on_one_lineage(found, data.times.lineages, chosen) | fits
    if not zero_inflated or question.donors is None:
        columns |= _stability(data, question, shape, by_cell[own])
    return tables.finished(tables.withheld(columns, data.borrowed), data.scale != "log")


def drivers(data: GeneData, comparisons: list[Sides], least: float, either_way: bool) -> tuple[Columns, Array]:
    """Genes × all sides of the columns, on the scale of the predictor, and the curves on the first comparison's."""
    family = data.family
    lengths = clocks.lengths(data.overview, comparisons)
    contest = Contest(data.times, comparisons, lengths, least, either_way)
    shown = data.on_sides(comparisons[0].names, comparisons[0].parts)
    fit_curves = _curve_fitter(shown, family)

    def work(bulk: Pseudobulk) -> Columns:
        return contest.test(bulk) | {name: x for name, x in fit_curves(bulk).items() if name in ("value", "variance")}

    found = contest.on_one_clock(for_each_gene(work, data.values(family), data.times, data.nuisance))
    curves = _curves(shown, family, found)
    if data.sources is not None and "pval" in found:
        genes, members = data.sources
        test = Contest(genes.times, comparisons, lengths, 0, either_way=True).test
        own = for_each_gene(test, genes.values(genes.family), genes.times, genes.nuisance)
        # A gene may count against its score.
        found = vouched(found, {"pval": np.fmin(own["pval"], own["pval_lower"])} if "pval" in own else {}, members)
    if "effect" in found:
        top = found.pop("top")
        found["score"] = tables.sure_change(top, found["effect_lower"], family.log_link)
        found["expression"] = np.exp(top) if family.log_link else top
    return tables.withheld(found, data.borrowed), curves


def _curve_fitter(data: GeneData, family: Family) -> Callable[[Pseudobulk], Columns]:
    """`trends` and `drivers` fit the same curves."""
    name = f"{type(family).__name__} curves"
    return shared(partial(lineage_curves, data.times), name, data.values(family), data.times, data.nuisance)


def _change(data: GeneData, shape: Shape, family: Family) -> Columns:
    def work(bulk: Pseudobulk) -> Columns:
        shrinkage = np.repeat(bulk.effects.shrinkage[:, None], len(data.times.lineages), axis=1)
        return change_tests(data.test_times, shape, bulk) | {"shrinkage": shrinkage}

    return for_each_gene(work, data.values(family), data.test_times, data.nuisance)


def _by_sample(data: GeneData, samples: Samples, condition: Array | None, least: float, family: Family) -> Columns:
    # What a gene's own say adds to a fitted time, it adds under every condition alike.
    times = data.times if samples.covariates.shape[1] else data.test_times
    times = times if condition is None else on_shared_times(times, condition)
    nuisance, known = data.nuisance.split_by(samples.of_cell)
    work = partial(sample_tests, times, samples, known, least)
    values = data.comparable_values(family) if samples.covariates.shape[1] else data.values(family)
    return for_each_gene(work, values, times, nuisance, sample=samples.of_cell, most_bins=BINS_OF_A_SAMPLE)


def _with_conditions(data: GeneData, question: Question, family: Family, of_time: Columns) -> Columns:
    """With covariates, ``pval`` and ``effect`` are of the difference between them, and those of time are renamed."""
    if question.conditions is None:
        return of_time
    found = _by_sample(data, question.conditions, question.condition, question.least, family)
    apart = np.isin(found["status"], [TOO_FEW_CELLS, ONE_TIME])
    status = np.where(apart, NO_SHARED_TIME, found["status"])
    if data.lacking is not None:
        status[data.lacking.any(axis=0)] = LACKING
    if "effect" in found:
        if question.with_new_states is not None:
            doubt = misplacement(data.comparable_values(family), data.times, question.with_new_states)
            found = with_doubt(found, doubt.max(axis=0))
        found["term"] = np.array(question.terms, object)[found["term"]]
        found["score"] = np.maximum(found["effect_lower"], -found["effect_upper"])
    found = only_tested(
        found, np.where(np.isin(of_time["status"], [TESTED, TOO_FEW_DONORS]), status, of_time["status"])
    )
    return _as_of_the_shared_curve(of_time) | found


def _with_sources(data: GeneData, question: Question, shape: Shape, found: Columns) -> Columns:
    """A feature that was computed from genes is no surer than they are."""
    if data.sources is None:
        return found
    genes, members = data.sources
    family = genes.family_of_samples
    if question.donors is None:
        own = _change(genes, shape, family)
    else:
        own = _by_sample(genes, question.donors, None, 0, family)
    return vouched(found, _with_conditions(genes, replace(question, least=0), family, own), members)


def _as_of_the_shared_curve(columns: Columns) -> Columns:
    renamed = {"pval": "pval_time", "effect": "effect_time"}
    renamed |= {f"effect_{end}": f"effect_time_{end}" for end in ("lower", "upper")}
    return {renamed.get(name, name): values for name, values in columns.items() if name != "score"}


def _signed(fits: Columns, counts: bool) -> Columns:
    """A switch's effect is negative where it turns the gene off."""
    sign = fits.pop("sign")
    score = tables.sure_change(fits["top"], fits["effect_lower"], counts)
    bounds = np.sort([sign * fits["effect_lower"], sign * fits["effect_upper"]], axis=0)
    return fits | {
        "effect": sign * fits["effect"],
        "effect_lower": bounds[0],
        "effect_upper": bounds[1],
        "score": score,
    }


def _knot_layout(data: GeneData, lineage_of_gene: Array, shrinkage: Array, form: Form) -> KnotLayout:
    """The sigmoids share one design, in which the nuisance is shrunk as it is for a typical gene."""
    ridge = np.zeros(data.nuisance.columns.shape[1])
    if (lineage_of_gene >= 0).any():
        ridge[: data.nuisance.n_adjusted] = np.median(shrinkage[lineage_of_gene >= 0])
    return KnotLayout(data.times, lineage_of_gene, data.nuisance.columns, ridge, 256 if form.baseline else 1024)


def _stability(data: GeneData, question: Question, shape: Shape, pvalues: Array) -> Columns:
    if data.times.draws is None or question.donors is not None:
        return {}
    return {"share_significant": share_significant(data.times, shape, pvalues)}


def _summaries(found: Columns, lineages: tuple[str, ...]) -> Columns:
    """On a tree, each gene's significant courses in words, such as "down: Alpha, Beta; dip: Delta"."""
    if len(lineages) == 1 or "direction" not in found:
        return {}
    significant = (
        np.column_stack([benjamini_hochberg(column) for column in found.get("pval_time", found["pval"]).T]) < LEVEL
    )

    @cache
    def in_words(directions: tuple[str, ...]) -> str:
        named: dict[str, list[str]] = {}
        for lineage, direction in zip(lineages, directions, strict=True):
            named.setdefault(direction, []).append(lineage)
        return "; ".join(f"{direction}: {', '.join(on)}" for direction, on in named.items() if direction)

    rows = np.where(significant, found["direction"], "").tolist()
    return {"summary": np.array([in_words(tuple(row)) for row in rows], object)}


def _curves(data: GeneData, family: Family, found: Columns) -> Array:
    """Take the curves out of ``found``, as mean counts or as logs, within the range of the values."""
    if "value" not in found:
        return np.full((len(data.genes), 3, len(data.times.lineages), len(GRID)), np.nan, np.float32)
    curves = np.stack(bands(found.pop("value"), found.pop("variance")), axis=1)
    survey = data.expression.survey
    low, high = (x[data.genes, None, None, None].astype(np.float32) for x in (survey.low, survey.high))
    if isinstance(family, Tobit):  # the mean before censoring
        return curves + low * (data.scale == "log")
    if family.log_link:
        np.exp(np.minimum(curves, 50, out=curves), out=curves)
    return np.clip(curves, low if data.scale == "log" else 0, high, out=curves)
