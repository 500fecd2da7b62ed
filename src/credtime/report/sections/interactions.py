"""The sections of `phenopath` and `cgplvm`: interactions, their patterns, and survival."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.genes.core.null import LEVEL
from credtime.models.interactions.weibull import kaplan_meier
from credtime.report._charts import band, bars, chart, clickable, dots, line
from credtime.report._colours import colours_of
from credtime.report._parts import Figure, Listing, Section, counted
from credtime.report._results import Results
from credtime.report.explorer.terms import interaction_terms, term_in_words
from credtime.report.sections.genes import leading_genes
from credtime.store.palette import BLUE, GREY, VERMILION

_MOST_CLICKABLE = 500
_MOST_FIGURES = 4
_MOST_BARS = 400


def interaction_sections(results: Results) -> Iterator[Section]:
    if interaction_terms(results):
        yield _interactions(results)
    for key in results.keys("patterns"):
        yield from _patterns(results, key)
    if "survival" in results.settings:
        yield _survival(results)


def _interactions(results: Results) -> Section:
    model, table = str(results.model), results.fitted_genes()
    order = np.argsort(table["pval"].to_numpy(), kind="stable")
    at, table = results.positions(table.index)[order], table.iloc[order]
    found = table["significant"].isin([True]).to_numpy()
    held_back = (table["qval"] <= LEVEL).to_numpy() & ~found
    by_bayes_factor = "log_bayes_factor" in table
    reason = "evidence against" if by_bayes_factor else "under three sd from zero"
    calls = [found, held_back, table["qval"].isna()], ["yes", f"no: {reason}", ""]
    shown = table.drop(columns="used").assign(significant=np.select(*calls, f"no: q over {LEVEL}"))
    if "term" in shown:
        shown["term"] = shown["term"].map(
            {term: term_in_words(results, term) for term in shown["term"].dropna().unique()}
        )
    shown = shown.drop(columns=[name for name in ("term", "dimension") if name in shown and shown[name].nunique() < 2])
    terms = interaction_terms(results)
    splits = pd.Index(terms).get_indexer(table["term"]) if "term" in table else None

    covariates = (
        terms[0].partition("[T.")[0] if len({term.partition("[T.")[0] for term in terms}) == 1 else "a covariate"
    )
    finding = f"{table.index[found].nunique():,} of {table.index[table['qval'].notna()].nunique():,} tested genes "
    finding += f"take a course that depends on {covariates}."
    explanation = "Click a row to see the gene under each condition."
    if held_back.any():
        rule = "is less than three standard deviations from zero, which the model also asks for"
        rule = "is not favoured by the Bayes factor, which the model also asks for" if by_bayes_factor else rule
        explanation += (
            f" Not called significant: {counted(held_back.sum(), 'more row')} with q up to {LEVEL}, "
            f"in which the interaction {rule}."
        )
    table = table.set_axis(results.symbols_of(table.index))
    if splits is None:
        figures = [_effects(table, at, found, "the covariates")]
    else:
        masks = [(term, (splits == i) & (table["dimension"] == 0).to_numpy()) for i, term in enumerate(terms)]
        figures = [
            _effects(table[rows], at[rows], found[rows], term_in_words(results, term))
            for term, rows in masks[:_MOST_FIGURES]
        ]
    listing = Listing("interactions", shown.rename_axis("gene").reset_index(), model, at, shown.get("term"))
    leading = {"Led by": leading_genes(results, pd.unique(at[found]))}
    return Section("Interactions", finding, explanation, figures, [listing], leading)


def _effects(table: pd.DataFrame, genes: Array, found: Array, term: str) -> Figure:
    linear = "beta" in table
    x, y = (table[name].to_numpy(float) for name in (("lambda", "beta") if linear else ("trajectory", "interaction")))
    hits = np.flatnonzero(found)[:_MOST_CLICKABLE]
    name = "significant" if len(hits) == found.sum() else f"the {len(hits)} surest"
    trace = dots(x[hits], y[hits], VERMILION, name, **clickable(table.index[hits], genes[hits]))
    labels = (
        ("Slope along pseudotime (lambda)", "Interaction (beta)") if linear else ("Change along time", "Interaction")
    )
    others = {"x": np.delete(x, hits), "y": np.delete(y, hits), "name": "other genes", "colour": "#b5b5b5"}
    caption = f"Each dot is a gene. The {'further from zero' if linear else 'higher'}, the more its course differs."
    caption += " Click a coloured one to see it." if len(hits) else ""
    return Figure(f"Interaction with {term}", caption, chart([trace], *labels) | {"dots": others}, split=term)


def _patterns(results: Results, key: str) -> Iterator[Section]:
    members = results.varm[key].query("pattern >= 0").sort_values("similarity", ascending=False)
    if members.empty:
        return
    groups = members.set_axis(results.symbols_of(members.index)).rename_axis("gene").reset_index().groupby("pattern")
    table = groups.agg(description=("description", "first"), n_genes=("gene", "size"), genes=("gene", ", ".join))
    record = results.following[key]
    shown = results.records[results.key]["state"]["shown"]
    labels = list(shown["labels"][list(shown["terms"]).index(record["settings"]["term"])])
    figures = []
    for pattern, means in enumerate(record["state"]["means"]):
        traces = [
            line(record["state"]["time"], *curve) for curve in zip(means, colours_of(labels), labels, strict=True)
        ]
        name = f"Group {pattern}: {counted(table['n_genes'].get(pattern, 0), 'gene')}"
        content = chart(traces, results.time_label, "Mean course, scaled")
        figures.append(
            Figure(name, f"Its mean course: {record['state']['descriptions'][pattern]}.", content, 230, "narrow")
        )
    finding = f"Those genes fall into {counted(len(table), 'group')} by their courses."
    listing = Listing(key, table.reset_index(), "patterns", split=term_in_words(results, record["settings"]["term"]))
    yield Section("Patterns", finding, "", figures, [listing])


def _survival(results: Results) -> Section:
    state, obs = results.records[results.key]["state"]["survival"], results.adata.obs
    happened = state["happened"].astype(bool)
    times, alive = kaplan_meier(state["seen"], happened)
    grid = np.linspace(0, state["seen"].max(), 60)
    surviving = np.exp(-((grid[:, None] / state["scale"]) ** state["shape"]))
    lower, middle, upper = np.quantile(surviving, [0.025, 0.5, 0.975], axis=1)
    traces = [band(grid, lower, upper, VERMILION), line(grid, middle, VERMILION, "Weibull model")]
    traces.append(
        line(np.r_[0, times, grid[-1]], np.r_[1, alive, alive[-1:]], BLUE, "Kaplan-Meier", shape="hv", width=1.5)
    )
    caption = "The model, with its 95% band, should follow the observed curve."
    figures = [Figure("Survival", caption, chart(traces, str(state["time"]), "Share without the event"))]

    if state["time"] in obs and results.own("survival") is not None:
        time, lower, upper = (np.asarray(results.own(f"survival{end}")) for end in ("", "_lower", "_upper"))
        seen = pd.to_numeric(obs[state["time"]].astype(object)).to_numpy(float)
        some = np.flatnonzero((upper > lower) & (seen > 0))[:_MOST_BARS]
        traces = [bars((seen[some], seen[some]), (lower[some], upper[some]), "#a9d2ec", "95% interval")]
        traces += [
            dots(seen[some], time[some], BLUE, "imputed", 5),
            line(grid[1:], grid[1:], GREY, "end of follow-up", dash="dash"),
        ]
        content = chart(
            traces, f"{state['time']} when censored", yaxis={"title": "Imputed time", "type": "log", "dtick": 1}
        )
        figures.append(Figure("Imputed times", "When each censored patient is expected to have the event.", content))
    finding = f"{happened.sum():,} of {len(happened):,} patients had the event."
    return Section("Survival", finding, "The others' times are imputed from a Weibull model.", figures)
