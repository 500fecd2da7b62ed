"""Genes that a user points to: by name, by alias or by a mask."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arguments import as_names
from credtime.arrays import Array
from credtime.errors import InputError, listing, nearest
from credtime.numerics.lookup import first_positions
from credtime.prepare.genes import numbered
from credtime.symbols import gene_symbols

Mask: TypeAlias = str | Sequence[str] | Sequence[bool] | Array | pd.Series | None


def read_mask(adata: AnnData, mask_var: Mask, *, highly_variable: bool) -> tuple[Array | None, list[str]]:
    """The genes that the user chose, if any, and a note where ``var["highly_variable"]`` stood in."""
    notes = []
    if mask_var is None:
        if not highly_variable or "highly_variable" not in adata.var:
            return None, []
        mask_var = adata.var["highly_variable"].isin([True, "True", "TRUE"])
        notes.append(f"The {np.sum(mask_var):,} genes marked in var['highly_variable'] are used. See mask_var=.")
    elif isinstance(mask_var, str):
        if mask_var not in adata.var:
            raise InputError(f"mask_var={mask_var!r} is not a column of var. Columns: {listing(adata.var)}.")
        mask_var = adata.var[mask_var]
    given = pd.Series(mask_var)
    if len(given) and pd.api.types.infer_dtype(given) == "string":
        given = pd.Series(np.isin(np.arange(adata.n_vars), find_genes(adata, given, "mask_var")))
    if pd.api.types.infer_dtype(given) != "boolean" or len(given) != adata.n_vars:
        raise InputError(
            f"mask_var has {len(given):,} values of type {given.dtype}. Give a column of var, gene names, "
            f"or true or false for each of the {adata.n_vars:,} genes."
        )
    mask = given.isin([True]).to_numpy()
    if not mask.any():
        raise InputError("mask_var, or else var['highly_variable'], selects no gene. Mark the genes to use.")
    return mask, notes


def match_genes(var: pd.DataFrame, names: Sequence[str]) -> Array:
    """Positions of genes, or -1: by name, then by any text column of ``var`` (ids, symbols), then in any case."""
    wanted = pd.Index([str(name) for name in names], dtype=object)
    found = np.full(len(wanted), -1)
    if wanted.empty:
        return found
    aliases = other_names(var)
    for spell in (partial(pd.Index, dtype=object), _loosely):
        for known in (var.index, *aliases):
            if (found >= 0).all():
                return found
            at = first_positions(spell(pd.Index(known).astype(str)), spell(wanted))
            found = np.where(found < 0, at, found)
    return found


def other_names(var: pd.DataFrame) -> list[pd.Index]:
    """The genes' symbols, and each column of text that tells most genes apart."""
    symbols = gene_symbols(var)
    columns = [values for _, values in var.items() if values.dtype.kind == "O" and values.nunique() > len(var) / 2]
    return [symbols] * (symbols is not var.index) + [pd.Index(values.to_numpy(object)) for values in columns]


def paired_genes(var: pd.DataFrame, others: pd.DataFrame) -> Array:
    """The position in ``var`` of each gene of another ``var``, or -1, by any name that the two share."""
    found = distinct_positions(var, others.index)
    for names in other_names(others) if (found < 0).any() else ():
        missing = np.flatnonzero((found < 0) & names.notna())
        at = match_genes(var, list(names[missing]))
        found[missing] = np.where(np.isin(at, found) | pd.Index(at).duplicated(), -1, at)
    return found


def distinct_positions(var: pd.DataFrame, names: pd.Index) -> Array:
    """As `match_genes`, but the second gene of a name is paired with the second of that name."""
    found = match_genes(var.set_axis(numbered(var.index)), list(numbered(names)))
    return np.where(pd.Index(found).duplicated(), -1, found)


def named_genes(adata: AnnData, named: Mask, is_gene: Array) -> Array:
    """The positions of features that the user chose on purpose: by name, or by a mask that holds no gene."""
    if named is not None and not isinstance(named, str) and pd.api.types.infer_dtype(named) == "string":
        found = match_genes(adata.var, as_names(named))
        return found[found >= 0]
    mask, _ = read_mask(adata, named, highly_variable=False)
    return np.zeros(0, np.intp) if mask is None or (mask & is_gene).any() else np.flatnonzero(mask)


def find_genes(adata: AnnData, given: str | Iterable[str], argument: str) -> Array:
    """Positions of genes that must all exist."""
    names = as_names(given)
    found = match_genes(adata.var, names)
    if (found < 0).any():
        missing = [name for name, at in zip(names, found, strict=True) if at < 0]
        raise InputError(
            f"{argument}: {listing(missing)} not found among the genes. "
            f"Nearest to {missing[0]!r}: {nearest_genes(missing[0], adata.var)}."
        )
    return found


def nearest_genes(name: str, var: pd.DataFrame) -> str:
    return nearest(name, [*gene_symbols(var), *var.index])


def _loosely(names: pd.Index) -> pd.Index:
    return pd.Index(names.str.strip().str.casefold().str.replace(r"^(ens[a-z]*\d+)\.\d+$", r"\1", regex=True))
