"""MuData files: one modality, with what the others say about its cells."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.io import read_elem

from credtime.io._files import choose_assay
from credtime.io._tidy import tidy
from credtime.numerics.lookup import rows_for


def read_mudata(path: Path, store: Any, assay: str | None, read_modality: Callable[[Any], AnnData]) -> AnnData:
    """Each modality is laid out as an h5ad file, so the other matrices are never loaded."""
    modalities = dict(store["mod"].items())
    chosen = choose_assay(path, modalities, assay, "rna", "gex", "gene_expression", "Gene Expression", "scrna")
    adata = read_modality(modalities.pop(chosen))
    for prefix, group in {**{f"{name}:": group for name, group in modalities.items()}, "": store}.items():
        obs = tidy(read_elem(group["obs"]))
        for name, values in rows_for(obs, adata.obs_names).items():
            if prefix + name not in adata.obs and not name.startswith(f"{chosen}:"):
                adata.obs[prefix + name] = values.astype("boolean") if obs[name].dtype == bool else values
        for name, element in group.get("obsm", {}).items():
            if len(getattr(element, "shape", ())) == 2 and np.dtype(element.dtype).kind == "f":
                key = f"joint:{name}" if prefix + name in adata.obsm else prefix + name
                adata.obsm[key] = rows_for(pd.DataFrame(element[...], obs.index), adata.obs_names).to_numpy()
    return adata
