"""Pseudotime along a smooth curve through an embedding."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from anndata import AnnData

from credtime.arguments import as_gamma_prior, require_count
from credtime.arrays import Array
from credtime.errors import InputError
from credtime.fit import Fit
from credtime.inputs.cells import CellSpec
from credtime.inputs.embeddings import read_embeddings
from credtime.models.pseudogp.adapter import PseudoGP
from credtime.pipeline import Job
from credtime.prepare.sampling import Seed

_MOST_DIMS = 10


def pseudogp(
    adata: AnnData,
    *,
    use_rep: str | Sequence[str] = "X_pca",
    n_dims: int | None = None,
    smoothing: tuple[float, float] = (30, 5),
    monotone: bool = False,
    root: CellSpec | None = None,
    key_added: str = "pseudotime",
    rng: Seed = 0,
) -> Fit:
    """Order cells along a Gaussian process through one embedding or several. Needs no expression values.

    Writes the estimate and its 95% interval to ``obs``, and the draws to ``obsm``.

    Args:
        adata: Cells with an embedding in ``obsm``.
        use_rep: One key of ``obsm``, or several that share one time.
        n_dims: How many leading columns of each embedding to use. By default all of an embedding with up to ten,
            and the first two of a wider one. Each is scaled to unit variance.
        smoothing: The shape and rate of the Gamma prior on γ. A higher mean, shape / rate, gives straighter curves.
        monotone: Let each coordinate only rise or only fall.
        root: A cell, ``"column=value"`` or a gene that is high at the start. It only sets the direction.
        key_added: The key under which the result is stored.
        rng: Seed.

    Returns:
        The fit. Its posterior also has each dimension's ``lambda`` and noise ``variance``.

    Example:
        >>> sc.pp.pca(adata)
        >>> fit = ct.tl.pseudogp(adata, use_rep="X_pca", root="hours=0")
        >>> ct.pl.predictive(adata)
    """
    job = Job.begin(adata, "pseudogp", key_added, rng)
    smoothing = as_gamma_prior("smoothing", smoothing, "(30, 5)")
    embeddings = read_embeddings(adata, use_rep)
    columns, notes = _choose_columns(embeddings, n_dims)
    job = job.given(root, replace(job.data, embeddings=embeddings))
    settings = {"use_rep": list(embeddings), "n_dims": n_dims, "smoothing": smoothing, "monotone": monotone}
    return job.run(PseudoGP(columns, smoothing, bool(monotone)), settings, notes=notes)


def _choose_columns(embeddings: Mapping[str, Array], n_dims: int | None) -> tuple[dict[str, Array], list[str]]:
    if n_dims is not None:
        require_count("n_dims", n_dims)
    chosen, notes = {}, []
    for key, values in embeddings.items():
        varies = np.flatnonzero(np.ptp(values, axis=0) > 1e-6 * np.abs(values).max(axis=0))
        if not len(varies):
            raise InputError(f"use_rep: obsm[{key!r}] is constant over the cells. Name another embedding.")
        columns = varies[: n_dims or (2 if len(varies) > _MOST_DIMS else None)]
        if len(columns) < values.shape[1]:
            notes.append(
                f"The first {len(columns)} columns that vary, of the {values.shape[1]} in obsm[{key!r}], are used. "
                "n_dims= changes that."
            )
        chosen[key] = columns
    return chosen, notes
