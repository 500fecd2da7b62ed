"""Cells that a user points to: by name, by label or by a marker gene."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arguments import as_names
from credtime.arrays import Array
from credtime.errors import InputError, listing, nearest
from credtime.inputs.expression import read_expression
from credtime.inputs.genes import match_genes, nearest_genes
from credtime.prepare.formula.design import column
from credtime.prepare.values.expression import Expression
from credtime.runtime.blocks import dense

CellSpec: TypeAlias = str | Sequence[str]

_MARKER_SHARE = 0.05


def find_cells(adata: AnnData, spec: CellSpec, argument: str = "root", expression: Expression | None = None) -> Array:
    """A mask of the cells meant by a cell's name, ``"column=value"``, a gene, or a list of these."""
    names = pd.Index(as_names(spec), dtype=object)
    if names.empty:
        raise InputError(f"{argument} is empty. Give a cell's name, 'column=value' or a marker gene.")
    if (given := np.ravel(np.asarray(spec, dtype=object).tolist())).dtype.kind in "biuf":
        return _numbered_cells(adata, given, argument)
    mask = np.array(adata.obs_names.isin(names))
    if mask.sum() > names.nunique():
        twice = adata.obs_names[mask][adata.obs_names[mask].duplicated()][0]
        raise InputError(f"{argument}: several cells are named {twice!r}. Call obs_names_make_unique() first.")
    others = list(names[~names.isin(adata.obs_names[mask])])
    genes = match_genes(adata.var, others)
    if (genes < 0).any() and expression is not None and expression.library is not None:
        in_raw = match_genes(expression.library.var, others)  # a marker need not be among the variable genes
        if (in_raw[genes < 0] >= 0).any():
            expression, genes = expression.library, in_raw
    for name in np.array(others, dtype=object)[genes < 0]:
        mask |= _labelled(adata, name, argument)
    genes = np.unique(genes[genes >= 0])
    if len(genes):
        if expression is None or expression.left_out[genes].any():
            expression = read_expression(adata, None, None, named=others)
        mask |= _highest(expression, genes, argument)
    return mask


def words_of(specs: Iterable[CellSpec]) -> list[str]:
    """The first names in each. A longer list is one of cells."""
    return [name for spec in specs for name in as_names(spec)[:100]]


def marker_genes(adata: AnnData, specs: Iterable[CellSpec]) -> Array:
    """The positions of the genes that point at these cells."""
    genes = match_genes(adata.var, words_of(specs))
    return genes[genes >= 0]


def _numbered_cells(adata: AnnData, given: Array, argument: str) -> Array:
    """A mask, or positions. A bare number may also mean a cell's name or a cluster, so it must be beyond doubt."""
    if given.dtype.kind == "b" and len(given) == adata.n_obs and given.any():
        return given.copy()
    if given.dtype.kind == "b":
        raise InputError(f"{argument} marks {given.sum():,} of {len(given):,} cells. Mark some of all {adata.n_obs:,}.")
    if given.dtype.kind != "f" and given.min() >= 0 and given.max() < adata.n_obs:
        is_iroot = np.array_equal(given, np.ravel(adata.uns.get("iroot", -1)))
        if is_iroot or (adata.obs_names[given] == given.astype(str)).all():
            return np.isin(np.arange(adata.n_obs), given)
    number = given[0]
    raise InputError(
        f"{argument}={number} is a number, which could mean several things. For the cell at that position give "
        f"adata.obs_names[{number}], for a cell of that name '{number}', and for a cluster 'column={number}'."
    )


def _labelled(adata: AnnData, name: str, argument: str) -> Array:
    """The cells of ``"column=value"``: by the exact label, or else in any case, or else as a number."""
    if "=" not in name[1:]:
        holders = [c for c in adata.obs if adata.obs[c].dtype.kind == "O" and (adata.obs[c] == name).any()]
        if holders:
            hint = f"Did you mean '{holders[0]}={name}'?"
        else:
            hint = f"Nearest cells: {nearest(name, adata.obs_names)}. Nearest genes: {nearest_genes(name, adata.var)}."
        raise InputError(f"{argument}={name!r} is not a cell, a gene or 'column=value'. {hint}")
    key, value = (part.strip() for part in name.split("=", 1))
    codes, labels = pd.factorize(column(adata.obs, key, argument))
    text = pd.Index(labels).astype(str)
    number = pd.to_numeric(value, errors="coerce")
    numbers = np.asarray(pd.to_numeric(text, errors="coerce"), float)
    for hit in (text == value, text.str.casefold() == value.casefold(), np.isclose(numbers, number, 1e-6, 0)):
        if hit.any():
            return np.isin(codes, np.flatnonzero(hit))
    raise InputError(f"{argument}={name!r} matches no cell. Column {key!r} holds {listing(labels)}.")


def _highest(expression: Expression, genes: Array, argument: str) -> Array:
    """The cells in which these genes together are highest."""
    flat = genes[~expression.survey.varies[genes]]
    if len(flat):
        raise InputError(f"{argument}: gene {expression.genes[flat[0]]!r} is the same in every cell. Choose another.")
    values = dense(expression.logged(genes).load())
    score = (values / values.std(axis=0)).sum(axis=1)
    return (score >= np.quantile(score, 1 - _MARKER_SHARE)) & (score > score.min())
