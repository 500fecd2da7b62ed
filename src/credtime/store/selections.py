"""The lists of genes that a stored result offers."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arrays import Array
from credtime.errors import InputError, listing
from credtime.genes.core.null import LEVEL
from credtime.inputs.genes import find_genes
from credtime.store.gene_tables import main_drivers, read_table
from credtime.store.records import find_record, is_fit, read_genes, read_settings
from credtime.store.responses import differing, is_of_a_screen

Selected: TypeAlias = str | Sequence[str] | Mapping[str, Sequence[str]] | pd.DataFrame | None

GENE_RESULTS = ("switchde", "trends", "drivers", "cluster_trends", "lineage_differences")


def offered_by(adata: AnnData, key: str) -> tuple[Array, dict[str, Array], Mapping[str, Any]]:
    """The genes that a result tested, the selections that it offers, and the settings under which it read them."""
    if is_fit(find_record(adata, key)):
        table, settings = read_genes(adata, key), read_settings(adata, key)
        used = adata.var_names.isin(table.index[table["used"].to_numpy(bool)])
        if "significant" not in table:
            return used, {}, settings
        found = adata.var_names.isin(table.index[table["significant"].isin([True])])
        return used, {"significant": found}, settings
    table, record = read_table(adata, key, *GENE_RESULTS)
    if record["model"] == "cluster_trends":
        tested, _, settings = offered_by(adata, record["settings"]["time_key"])
        return tested, _from_long_table(adata, table), settings
    if record["model"] == "drivers":
        return adata.var_names.isin(table["gene"]), _from_long_table(adata, main_drivers(record)), record["settings"]
    if is_of_a_screen(record):
        return table["pval"].notna().to_numpy(copy=True), _by_condition(adata, record["table"]), record["settings"]
    significant = (table["qval"] < LEVEL).to_numpy()
    offered = {"significant": significant}
    if "stability" in table and "pval_time" not in table:
        offered |= {name: (table["stability"] == name).to_numpy() for name in ("robust", "unstable")}
    if "k" in table or "term" in table:
        rise = (table["effect"] if "term" in table else table["k"] * table["mu0"]).to_numpy()
        offered |= {"up": significant & (rise > 0), "down": significant & (rise < 0)}
    elif "direction" in table:
        offered |= {name: significant & (table["direction"] == name).to_numpy() for name in ("up", "down")}
    return table["pval"].notna().to_numpy(copy=True), offered, record["settings"]


def selections(adata: AnnData, genes: Selected, offered: Mapping[str, Array]) -> dict[str, Array]:
    """A mask of genes for each list that ``genes`` asks for."""
    if isinstance(genes, pd.DataFrame):
        if not {"gene", "lineage"} <= set(genes):
            raise InputError(
                "genes is a table, but not one from drivers, cluster_trends or a test with control=. Give gene names."
            )
        return _either_way(_by_condition(adata, genes)) if "condition" in genes else _from_long_table(adata, genes)
    if isinstance(genes, str) and genes in adata.var and adata.var[genes].dtype == bool:
        return {genes: adata.var[genes].to_numpy()}
    if genes is None and offered:
        return _either_way(offered)
    if genes is None or isinstance(genes, str):
        if genes is None or genes not in offered:
            raise InputError(
                f"genes={genes!r} is neither a boolean column of var nor a selection of that result, which has "
                f"{listing(offered)}. Give a list of genes."
            )
        return {genes: offered[genes]}
    lists = genes if isinstance(genes, Mapping) and genes else {"given": genes}
    everything = np.arange(adata.n_vars)
    return {str(name): np.isin(everything, find_genes(adata, names, "genes")) for name, names in lists.items()}


def _either_way(offered: Mapping[str, Array]) -> dict[str, Array]:
    """Without those that are the rising or the falling genes of another."""
    parts = {"up", "down", *(f"{name} {way}" for name in offered for way in ("up", "down"))}
    return {name: mask for name, mask in offered.items() if name not in parts}


def _by_condition(adata: AnnData, table: pd.DataFrame) -> dict[str, Array]:
    """The genes that differ from the control: under any condition, and under each that has some."""
    found = table[differing(table)]
    offered = {"significant": adata.var_names.isin(found["gene"])}
    for name, rows in found.groupby("condition", sort=False, observed=True):
        genes, is_up = rows["gene"].to_numpy(object), rows["effect"].to_numpy() > 0
        parts = {str(name): genes, f"{name} up": genes[is_up], f"{name} down": genes[~is_up]}
        offered |= {label: adata.var_names.isin(part) for label, part in parts.items()}
    return offered


def _from_long_table(adata: AnnData, table: pd.DataFrame) -> dict[str, Array]:
    """Each lineage's drivers, or each of its groups."""
    label = table["lineage"].astype(str)
    if "group" in table:
        label = (label + " group " + table["group"].astype(str)).str.lstrip()
    chosen = table["qval"] < LEVEL if "qval" in table else True
    return {name: adata.var_names.isin(table["gene"][(label == name) & chosen]) for name in label.unique()}
