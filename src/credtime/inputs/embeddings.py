"""Embeddings in ``obsm``."""

from collections.abc import Sequence

import numpy as np
from anndata import AnnData

from credtime.arguments import as_names
from credtime.arrays import Array
from credtime.errors import InputError, listing
from credtime.runtime.blocks import dense


def read_embeddings(adata: AnnData, use_rep: str | Sequence[str]) -> dict[str, Array]:
    """The named entries of ``obsm``, as finite floats."""
    embeddings = {}
    for name in as_names(use_rep):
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
