"""The report's sections on the fit itself: those that all models share, then each model's own."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from credtime import pl
from credtime.report._gene_sections import gene_listing
from credtime.report._parts import Section, gallery, listing, picture
from credtime.report._results import Results
from credtime.results.stored import read_genes


def fit_sections(results: Results, sample: Results, basis: str | None, color: str | None) -> Iterator[Section]:
    """``sample`` holds the same results for few enough cells to plot."""
    if results.fit is None:
        return
    yield _cells(results, sample, basis, color)
    if results.n_lineages > 1:
        yield _lineages(results, sample, basis)
    if results.model in _OWN and not results.fit["settings"].get("projected"):
        yield from _OWN[results.model](results, sample)


def _cells(results: Results, sample: Results, basis: str | None, color: str | None) -> Section:
    adata, key, obs = sample.adata, results.key, results.adata.obs
    period = results.adata.uns[key]["settings"].get("period")
    widths = (obs[f"{key}_upper"] - obs[f"{key}_lower"]) % (period or np.inf)
    text = (
        f"The model is {results.model}. Times run from {obs[key].min():.2f} to {obs[key].max():.2f}, and the median "
        f"cell's 95% interval is {widths.median():.2g} wide. Pseudotime is an order, and not a clock."
    )
    caption = "The cells' mean path. Thin lines are posterior draws."
    pictures = [
        picture(caption, pl.trajectory, adata, key=key, basis=basis),
        picture("Each cell's time and 95% interval.", pl.intervals, results.adata, key=key, color=color),
    ]
    if color:
        pictures += [picture(f"The cells by {color}.", pl.trajectory, adata, key=key, basis=basis, color=color)]
    if f"{key}_folds" in adata.obsm:
        caption = "The fit repeated without each fold of the genes. Near the diagonal, the folds agree."
        pictures += [picture(caption, pl.folds, adata, key=key)]
    return Section("cells", "Cells", text, pictures)


def _lineages(results: Results, sample: Results, basis: str | None) -> Section:
    key = results.key
    fates, state = results.adata.obsm[f"{key}_fates"], results.adata.uns[key]["state"]
    table = pd.DataFrame({"share of cells": fates.mean(), "cells surer than 0.95": (fates > 0.95).sum()})
    if "splits" in state:
        table = table.join(state["splits"].rename(columns={"time": "split time"}))
    text = f"There are {fates.shape[1]} lineages. A cell before a split has not decided, and its fates say so."
    pictures = [picture("How sure each cell's fate is. Any grey band is a split.", pl.fates, sample.adata, key=key)]
    for name in fates.columns[: 1 if fates.shape[1] == 2 else 5]:
        caption = f"The probability of ending on {name}."
        pictures += [picture(caption, pl.fates, sample.adata, key=key, lineage=name, basis=basis)]
    return Section("lineages", "Lineages", text, pictures, [listing(table, "lineage")])


def _ouija(results: Results, sample: Results) -> Iterator[Section]:
    genes = read_genes(results.adata, results.key).query("used").drop(columns="used").sort_values("t0")
    pictures = [
        picture("Each marker's cells and curve, in order.", pl.markers, sample.adata, key=results.key),
        picture("The data beside what the model predicts.", pl.predictive, sample.adata, key=results.key),
    ]
    text = "t0 is when a marker switches or peaks, and k how abruptly. Each has a 95% interval."
    yield Section("model", "Markers", text, pictures, [listing(genes, "marker")])
    yield _posterior(results, sample)


def _pseudogp(results: Results, sample: Results) -> Iterator[Section]:
    pictures = [picture("The data beside what the model predicts.", pl.predictive, sample.adata, key=results.key)]
    yield Section("model", "Curves", "Cells outside the shading are poorly explained.", pictures)
    yield _posterior(results, sample)


def _posterior(results: Results, sample: Results) -> Section:
    caption = "How surely each cell comes before each other one."
    pictures = [
        picture(caption, pl.consistency, sample.adata, time_key=results.key),
        picture("Chains that agree overlap, and do not drift.", pl.trace, results.adata, key=results.key),
    ]
    tables = [listing(results.following[key]["table"], "state") for key in results.keys("states")]
    text = "A state is a group of cells that is surely ordered against other groups, and hardly within itself."
    return Section("posterior", "States and chains", text, pictures, tables)


def _mfa(results: Results, sample: Results) -> Iterator[Section]:
    genes = read_genes(results.adata, results.key).dropna(subset="branch_score")
    pictures = [picture("The genes with the highest scores.", pl.branch_genes, sample.adata, key=results.key)]
    table = gene_listing(results, genes.sort_values("branch_score", ascending=False), "")
    yield Section("model", "Branch genes", "A higher score means that the lineages differ more.", pictures, [table])


def _interactions(results: Results, sample: Results) -> Iterator[Section]:
    adata, key = sample.adata, results.key
    genes = read_genes(results.adata, key).sort_values("pval", kind="stable")
    found = genes[genes["significant"].isin([True])]
    terms = list(genes["term"].dropna().unique()[:4]) if "term" in genes else [None]
    pictures = [
        picture(f"Each gene's interaction with {term or 'the covariates'}.", pl.interactions, adata, key=key, term=term)
        for term in terms
    ]
    pictures += [picture("The evidence lower bound, which should rise and level off.", pl.bound, adata, key=key)]
    if len(found):
        term = found["term"].iloc[0] if "term" in found else None
        names = found.index if term is None else found.index[found["term"] == term]
        caption = "The surest interactions, with the fitted course under each condition."
        pictures += [picture(caption, gallery, pl.gene_by_condition, adata, names, key=key, term=term)]
    tables = [gene_listing(results, genes.drop(columns="used"), "")]
    for name in results.keys("patterns"):
        grouped = results.adata.varm[name].query("pattern >= 0").rename_axis("gene").reset_index()
        counted = grouped.groupby("pattern").agg(
            course=("description", "first"), size=("gene", "size"), genes=("gene", lambda g: ", ".join(g[:8]))
        )
        tables += [listing(counted, "pattern", "The significant genes, in model-labelled groups.")] * bool(len(counted))
    text = f"{found.index.nunique():,} genes follow a course that depends on a covariate."
    yield Section("model", "Interactions", text, pictures, tables)
    if "survival" in results.adata.uns[key]["settings"]:
        pictures = [
            picture("The Weibull model against the observed survival.", pl.weibull, adata, key=key),
            picture("The times imputed for censored samples.", pl.weibull, adata, key=key, kind="imputed"),
        ]
        yield Section("survival", "Survival", "Censored times are imputed from a Weibull model.", pictures)


_OWN: dict[str | None, Callable[[Results, Results], Iterator[Section]]] = {
    "ouija": _ouija,
    "pseudogp": _pseudogp,
    "mfa": _mfa,
    "phenopath": _interactions,
    "cgplvm": _interactions,
}
