"""A stored test of features. ``varm`` has no rows for it, so it is read through an AnnData whose genes they are."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arguments import as_names
from credtime.errors import InputError
from credtime.inputs.genes import match_genes
from credtime.inputs.numbers import read_numbers
from credtime.store.records import find_record, read_record
from credtime.store.slots import fit_key, is_ours

SUFFIX = "_features"  # of the default key, and of the model's name
FEATURE_TESTS = tuple(test + SUFFIX for test in ("trends", "drivers", "switchde"))


def as_tested(adata: AnnData, key: str | None, names: str | Sequence[str] | None = None) -> tuple[AnnData, str | None]:
    """The data and the key under which to find a result for these genes or features. For genes, they are as given."""
    stored = [name for name, record in adata.uns.items() if is_ours(record) and record.get("model") in FEATURE_TESTS]
    if key in stored:
        return feature_view(adata, str(key)), key
    wanted = as_names(names) if stored else []
    if key is not None:
        stored = [name for name in stored if name == key + SUFFIX]
    if wanted:
        is_gene = (match_genes(adata.var, wanted) >= 0).all() and (key is None or key in adata.uns)
        stored = [name for name in stored if not is_gene and set(wanted) <= set(adata.uns[name]["features"]["names"])]
    else:
        stored = [name for name in stored if (key or name.removesuffix(SUFFIX)) not in adata.uns]
    if not stored:
        return adata, key
    best = min(stored, key=lambda name: FEATURE_TESTS.index(adata.uns[name]["model"]))
    return feature_view(adata, best), best


def feature_view(adata: AnnData, key: str) -> AnnData:
    """In it, the result under ``key`` is a gene test like any other. Values that are gone are NaN."""
    record = dict(read_record(adata, key, *FEATURE_TESTS))
    own = record.pop("features")
    names = pd.Index(own["names"], dtype=object)
    try:
        values = read_numbers(adata, record["settings"]["features"], "features").reindex(columns=names).to_numpy()
    except InputError:
        values = np.broadcast_to(np.float32(np.nan), (adata.n_obs, len(names)))
    varm = {f"{key}_{name}": matrix for name, matrix in own.get("matrices", {}).items()}
    record["model"] = record["model"].removesuffix(SUFFIX)
    record["settings"] = {**record["settings"], "scale": "log"}
    if record["model"] == "drivers":
        record["table"] = own["table"]
    else:
        varm[key] = own["table"]
    fit = fit_key(adata, record["settings"]["time_key"])
    if (basis := find_record(adata, fit)) is not None:  # which used none of these
        varm[f"{fit}_genes"] = pd.DataFrame({"used": False, "fold": 0}, names)
        varm[f"{fit}_names"] = pd.DataFrame({basis["id"]: names}, names)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of repeated names
        uns = {**adata.uns, key: record}
        return AnnData(values, adata.obs, pd.DataFrame(index=names), uns, obsm=dict(adata.obsm), varm=varm)
