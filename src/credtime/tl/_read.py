"""From an AnnData and the user's arguments to checked arrays."""

from collections.abc import Sequence
from functools import partial
from typing import Any, TypeAlias, get_args

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arrays import Array, Scale
from credtime.blocks import Blocks, dense
from credtime.errors import InputError, listing, nearest
from credtime.prepare.design import column
from credtime.prepare.expression import Expression, typical_depth
from credtime.prepare.survey import Survey, survey, tidy
from credtime.progress import step

Mask: TypeAlias = str | Sequence[str] | Sequence[bool] | Array | pd.Series | None

FEWEST_CELLS = 10
MOST_GENES = 500_000

_SCALE_NOTES = {
    "counts": "The values are read as counts.",
    "linear": "The values are read as linear, such as TPM.",
    "log": "The values are read as logs, and fitted as given.",
}


def require_cells(adata: AnnData, fewest: int = FEWEST_CELLS) -> None:
    if not isinstance(adata, AnnData):
        raise InputError(f"Expected an AnnData, and found {type(adata).__name__}. Open files with credtime.read.")
    if adata.n_obs < fewest:
        raise InputError(f"The data has {adata.n_obs} cells, and at least {fewest} are needed. Are cells in rows?")


def read_expression(
    adata: AnnData, layer: str | None, scale: Scale | None, *, fewest_cells: int = FEWEST_CELLS
) -> Expression:
    """Choose the layer (``"X"`` names X itself), check every value and tell the scale."""
    require_cells(adata, fewest_cells)
    if not 0 < adata.n_vars <= MOST_GENES:
        raise InputError(f"The data has {adata.n_vars:,} genes; credtime takes 1 to {MOST_GENES:,}. Are cells in rows?")
    if scale is not None and scale not in get_args(Scale):
        raise InputError(f"scale={scale!r} is not one of {listing(get_args(Scale))}.")
    if layer is None:
        layer = "counts" if "counts" in adata.layers and scale != "log" else "X"
    where = "X" if layer == "X" else f"layers[{layer!r}]"
    values = Blocks.of(_matrix(adata, layer, where))
    with step("Checking the values"):
        seen = survey(values)
        if seen.untidy:
            values = values.then(tidy)
            seen = survey(values)
    _refuse_bad_values(adata, values, seen, scale, where)
    notes = [f"Expression is taken from {where}."]
    if scale is None:
        scale = seen.scale()
        notes.append(f"{_SCALE_NOTES[scale]} Set scale= if that is wrong.")
    depth = typical_depth(seen, scale)
    if scale != "log" and not depth:
        notes.append("There are too few genes to estimate sequencing depth, so cells are not normalised.")
    return Expression(values, adata.obs_names, adata.var_names, layer, scale, seen, depth, tuple(notes))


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
        given = pd.Series(np.isin(np.arange(adata.n_vars), find_genes(adata, list(given), "mask_var")))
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
    aliases = [var[c] for c in var if not pd.api.types.is_numeric_dtype(var[c]) and var[c].nunique() > len(var) / 2]
    for spell in (partial(pd.Index, dtype=object), _loosely):
        for known in (var.index, *aliases):
            if (found >= 0).all():
                return found
            labels = spell(pd.Index(known).astype(str))
            first = np.flatnonzero(~labels.duplicated())
            at = labels[first].get_indexer(spell(wanted))
            found = np.where((found < 0) & (at >= 0), np.append(first, -1)[at], found)
    return found


def find_genes(adata: AnnData, names: Sequence[str], argument: str) -> Array:
    """Positions of genes that must all exist."""
    found = match_genes(adata.var, names)
    if (found < 0).any():
        missing = [name for name, at in zip(names, found, strict=True) if at < 0]
        raise InputError(
            f"{argument}: {listing(missing)} not found among the genes. "
            f"Nearest to {missing[0]!r}: {nearest(missing[0], adata.var_names)}."
        )
    return found


def read_numbers(adata: AnnData, name: str, argument: str) -> Array:
    """A column of ``obs`` as floats, with NaN where a value is missing."""
    values = column(adata.obs, name, argument)
    numbers = pd.to_numeric(values if values.dtype.kind in "fiub" else values.astype(object), errors="coerce")
    text = values[numbers.isna() & values.notna()]
    if len(text):
        raise InputError(f"{argument}: column {name!r} holds {listing(text.unique(), 4)}. Convert it to numbers.")
    return numbers.to_numpy(float, na_value=np.nan)


def read_capture(adata: AnnData, name: str) -> Array:
    """Capture times: numbers, ordered categories, or labels such as ``"24h"`` and ``"E12.5"`` in one unit."""
    values = column(adata.obs, name, "capture_time")
    if isinstance(values.dtype, pd.CategoricalDtype) and values.cat.ordered:
        times = np.where(values.isna(), np.nan, values.cat.codes)
    elif values.dtype.kind in "fiub":
        times = values.to_numpy(float, na_value=np.nan)
    else:
        codes, labels = pd.factorize(values)
        parts = pd.Series(labels.astype(str)).str.extract(r"^(\D*?)(-?\d+(?:\.\d+)?)(\D*)$")
        if parts[1].isna().any() or len(parts[[0, 2]].drop_duplicates()) > 1:
            raise InputError(
                f"capture_time: the order of {listing(labels, 6)} in column {name!r} is not clear. "
                "Give numbers in one unit, or an ordered categorical."
            )
        sign = np.where(parts[0] == "", 1, np.sign(parts[1].astype(float)))  # "day-3" is a hyphen, "-3" a minus
        times = np.r_[sign * parts[1].astype(float), np.nan][codes]
    if not np.isfinite(times).all():
        raise InputError(
            f"capture_time: column {name!r} has no time for {np.sum(~np.isfinite(times)):,} cells, the first being "
            f"{adata.obs_names[~np.isfinite(times)][0]!r}. Fill them in, or leave those cells out."
        )
    if np.ptp(times) == 0:
        raise InputError(f"capture_time: column {name!r} is the same for every cell. Leave capture_time out.")
    return times


def read_embeddings(adata: AnnData, use_rep: str | Sequence[str]) -> dict[str, Array]:
    """The named entries of ``obsm``, as finite floats."""
    embeddings = {}
    for name in [use_rep] if isinstance(use_rep, str) else use_rep:
        key = name if name in adata.obsm else f"X_{name}"
        if key not in adata.obsm:
            raise InputError(f"use_rep: {name!r} is not in obsm, which holds {listing(adata.obsm)}.")
        try:
            values = np.asarray(dense(adata.obsm[key]), np.float32).reshape(adata.n_obs, -1)
        except (TypeError, ValueError) as error:
            raise InputError(f"use_rep: obsm[{key!r}] is not a table of numbers. Name an embedding.") from error
        bad = ~np.isfinite(values).all(axis=1)
        if bad.any():
            raise InputError(
                f"use_rep: obsm[{key!r}] is NaN or infinite for {bad.sum():,} cells, the first being "
                f"{adata.obs_names[bad][0]!r}. Leave those cells out."
            )
        embeddings[key] = values
    if not embeddings:
        raise InputError(f"use_rep is empty. Name one or more of {listing(adata.obsm)}.")
    return embeddings


def _loosely(names: pd.Index) -> pd.Index:
    return pd.Index(names.str.strip().str.casefold().str.replace(r"^(ens[a-z]*\d+)\.\d+$", r"\1", regex=True))


def _matrix(adata: AnnData, layer: str, where: str) -> Any:
    layers = listing(name for name in adata.layers if name is not None)
    if layer != "X" and layer not in adata.layers:
        raise InputError(f"layer={layer!r} does not exist. Layers: {layers}. Use layer='X' for the main matrix.")
    matrix = adata.X if layer == "X" else adata.layers[layer]
    if matrix is None:
        raise InputError(f"The data has no X. Set layer= to one of its layers: {layers}.")
    if isinstance(matrix, pd.DataFrame | np.ndarray):
        matrix = np.asarray(matrix)
    if np.dtype(matrix.dtype).kind not in "fiub":
        raise InputError(f"{where} holds values of type {matrix.dtype}, not numbers. Convert it with astype(float).")
    return matrix


def _refuse_bad_values(adata: AnnData, values: Blocks, seen: Survey, scale: Scale | None, where: str) -> None:
    bad = np.flatnonzero(~np.isfinite(seen.totals))
    if len(bad):
        row = dense(values.rows(np.arange(adata.n_obs) == bad[0]).load())[0]
        gene = np.flatnonzero(~np.isfinite(row))[0]
        raise InputError(
            f"{where} has NaN or infinite values in {len(bad):,} cells: the first is {row[gene]} for cell "
            f"{adata.obs_names[bad[0]]!r} and gene {adata.var_names[gene]!r}. Replace them, or leave them out."
        )
    if not seen.detected.any():
        raise InputError(f"Every value in {where} is zero. Choose another layer.")
    if scale in ("counts", "linear") and seen.low.min() < 0:
        raise InputError(
            f"scale={scale!r}, but gene {adata.var_names[seen.low.argmin()]!r} has the value {seen.low.min():g} in "
            f"{where}. Use scale='log', or a layer of counts."
        )
