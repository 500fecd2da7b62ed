"""The joint draws of a stored fit's times."""

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arrays import Array
from credtime.errors import InputError
from credtime.genes.precedence import precedence
from credtime.store.records import fit_behind

MOST_SHOWN = 300


def read_draws(adata: AnnData, time_key: str) -> Array:
    """A fit's draws, cells × draws."""
    fit_behind(adata, time_key)
    if f"{time_key}_draws" not in adata.obsm:
        raise InputError(
            f"There are no draws in obsm[{time_key + '_draws'!r}]. Run a model such as ct.tl.trajectory first."
        )
    draws = np.asarray(adata.obsm[f"{time_key}_draws"])
    if not np.isfinite(draws.sum(axis=1)).all():
        raise InputError(f"obsm[{time_key + '_draws'!r}] has NaN or infinite values. Leave those cells out.")
    return draws


def consistency_matrix(adata: AnnData, time_key: str, ranks: Array) -> tuple[Array, pd.DataFrame]:
    """The positions of cells spread evenly along the order, and how often each comes before each other."""
    shown = np.argsort(ranks, kind="stable")[np.linspace(0, len(ranks) - 1, min(len(ranks), MOST_SHOWN)).astype(int)]
    return shown, precedence(read_draws(adata, time_key)[shown], adata.obs_names[shown], None)
