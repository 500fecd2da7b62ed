"""The joint draws of a stored fit's times."""

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arrays import Array
from credtime.errors import InputError
from credtime.genes.precedence import precedence
from credtime.models.states import expected_ranks
from credtime.store.records import fit_behind
from credtime.store.slots import inside_cells

MOST_SHOWN = 300


def read_draws(adata: AnnData, time_key: str) -> Array:
    """A fit's draws, cells × draws. They are NaN for a cell that is outside."""
    fit_behind(adata, time_key)
    if f"{time_key}_draws" not in adata.obsm:
        raise InputError(
            f"There are no draws in obsm[{time_key + '_draws'!r}]. Run a model such as ct.tl.trajectory first."
        )
    draws = np.asarray(adata.obsm[f"{time_key}_draws"])
    if not np.isfinite(draws.sum(axis=1)[inside_cells(adata, time_key)]).all():
        raise InputError(f"obsm[{time_key + '_draws'!r}] has NaN or infinite values. Leave those cells out.")
    return draws


def read_ranks(adata: AnnData, time_key: str) -> tuple[Array, Array]:
    """The positions of the cells that are not outside, and their expected ranks."""
    draws, cells = read_draws(adata, time_key), inside_cells(adata, time_key)
    return cells, expected_ranks(draws if len(cells) == len(draws) else draws[cells])


def consistency_matrix(adata: AnnData, time_key: str, cells: Array, ranks: Array) -> tuple[Array, pd.DataFrame]:
    """Some of the ``cells``, spread evenly along the order, and how often each comes before each other."""
    order = cells[np.argsort(ranks, kind="stable")]
    shown = order[np.linspace(0, len(order) - 1, min(len(order), MOST_SHOWN)).astype(int)]
    return shown, precedence(read_draws(adata, time_key)[shown], adata.obs_names[shown], None)
