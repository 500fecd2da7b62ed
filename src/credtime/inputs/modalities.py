"""Features that are not genes, in the main matrix or in tables of ``obsm``, as further modalities of a panel."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arrays import Array
from credtime.errors import InputError, listing, nearest
from credtime.inputs.features import other_features
from credtime.inputs.genes import find_genes
from credtime.models.ouija.panel import Measured
from credtime.runtime.blocks import Blocks, dense

_MODALITY, _TABLE, _FEATURE = "credtime modality", "credtime table", "credtime feature"
_MOST_FEATURES = 2_000


def with_tables(adata: AnnData, tables: Sequence[str]) -> AnnData:
    """An AnnData of no cells, whose features are those of ``adata`` and then the columns of these tables.

    A column that has a gene's name is called ``table:column``.
    """
    kinds = pd.Series(other_features(adata.var), dtype=object).str.removeprefix("of type ").str.strip("'")
    parts = [adata.var.assign(**{_MODALITY: kinds.to_numpy(), _TABLE: "", _FEATURE: adata.var_names})]
    for key in tables:
        columns = _table(adata, key).columns.astype(str)
        taken = np.concatenate([part.index for part in parts])
        names = np.where(columns.isin(taken), f"{key}:" + columns, columns)
        own = {_MODALITY: key, _TABLE: key, _FEATURE: columns}
        chosen = {name: True for name in adata.var if pd.api.types.is_bool_dtype(adata.var[name])}  # by any mask_var
        parts.append(pd.DataFrame(own | chosen, names))
    with warnings.catch_warnings(action="ignore"):  # of repeated names, which the user has been told about
        return AnnData(var=pd.concat(parts))


def without_other_features(features: AnnData, panel: Array) -> Array:
    """Features of the main matrix that are not genes take part only where the user names them."""
    var = features.var.iloc[panel]
    return panel[((var[_MODALITY] == "") | (var[_TABLE] != "")).to_numpy()]


def by_modality(features: AnnData, panel: Array) -> tuple[Array, int]:
    """The panel with its genes first and then each further modality, and how many genes there are."""
    modality, table = (features.var[name].to_numpy(str)[panel] for name in (_MODALITY, _TABLE))
    if (table != "").all():
        raise InputError(
            f"All of the markers come from obsm[{table[0]!r}]. Add a gene, or fit that table alone, as "
            f"AnnData(adata.obsm[{table[0]!r}])."
        )
    if (modality != "").all():  # with no gene among them, the features of the main matrix stand in
        modality[table == ""] = ""
    return panel[np.argsort(modality, kind="stable")], int(np.sum(modality == ""))


def read_modalities(adata: AnnData, features: AnnData, markers: Array) -> tuple[list[Measured], dict[str, Array]]:
    """Those of these markers, which are not genes, and their entries for `Cells.known`."""
    var, found, known = features.var, [], {}
    for name in pd.unique(var[_MODALITY].to_numpy()[markers]):
        members = np.flatnonzero(var[_MODALITY] == name)
        own = markers[np.isin(markers, members)]
        members = np.sort(own) if len(members) > _MOST_FEATURES else members  # peaks, say, which then get no depth
        table, names = var[_TABLE].iloc[own[0]], list(var[_FEATURE].iloc[members])
        values = _values(adata, table, names)
        modality = Measured.of(name, table, names, np.searchsorted(members, own), values)
        if (constant := np.ptp(values[:, modality.markers], axis=0) == 0).any():
            raise InputError(f"The markers {listing(var.index[own[constant]])} are constant. Leave them out.")
        found.append(modality)
        known[name] = modality.by_cell(values)
    return found, known


def read_stored_modalities(adata: AnnData, stored: Mapping[str, Mapping[str, Any]]) -> dict[str, Array]:
    """The same entries for new cells."""
    modalities = [Measured(**each) for each in stored.values()]
    return {each.name: each.by_cell(_values(adata, each.table, list(each.features))) for each in modalities}


def _table(adata: AnnData, key: str) -> pd.DataFrame:
    if key not in adata.obsm:
        raise InputError(f"modalities: there is no obsm[{key!r}]. Nearest: {nearest(key, adata.obsm)}.")
    table = adata.obsm[key]
    if not isinstance(table, pd.DataFrame) or not table.columns.is_unique:
        raise InputError(f"modalities: obsm[{key!r}] must be a DataFrame, with a name of its own for each column.")
    return table


def _values(adata: AnnData, key: str, names: list[str]) -> Array:
    if key:
        table = _table(adata, key).rename(columns=str)
        if missing := [name for name in names if name not in table]:
            raise InputError(f"obsm[{key!r}] lacks the columns {listing(missing)}, which the fit used.")
        values = table[names].apply(pd.to_numeric, errors="coerce").to_numpy(np.float32, na_value=np.nan)
    else:
        matrix = adata.layers.get("counts", adata.X)
        values = dense(Blocks.of(matrix).columns(find_genes(adata, names, "genes")).load())
    if len(bad := np.argwhere(~np.isfinite(values))):
        cell, feature = adata.obs_names[bad[0, 0]], names[bad[0, 1]]
        raise InputError(f"The feature {feature!r} has no number for cell {cell!r}. Fill it in, or drop such cells.")
    return values
