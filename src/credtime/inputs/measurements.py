"""All that a `Recipe` reads of an AnnData, to learn from or to be applied to."""

import re
from collections.abc import Sequence

from anndata import AnnData

from credtime.arrays import Scale
from credtime.errors import InputError, listing
from credtime.inputs.embeddings import read_embeddings
from credtime.inputs.expression import read_expression
from credtime.inputs.genes import Mask
from credtime.inputs.matrices import candidate_layers
from credtime.inputs.reference import read_new_cells
from credtime.inputs.samples import batch_columns
from credtime.prepare.embeddings import INTEGRATED
from credtime.prepare.recipe import Measurements, Recipe
from credtime.runtime.progress import log


def integrated_embeddings(adata: AnnData) -> list[str]:
    """Those that could be fitted. One of a Seurat sketch, for one, is NaN for most cells."""
    named = [key for key in adata.obsm if INTEGRATED.search(key) and not re.search("umap|tsne", key, re.I)]
    return [key for key in named if _places_every_cell(adata, key)]


def _places_every_cell(adata: AnnData, key: str) -> bool:
    try:
        read_embeddings(adata, key)
    except InputError:
        log.info(f"obsm[{key!r}] does not have numbers for every cell, so it is not fitted.")
        return False
    return True


def read_measurements(
    adata: AnnData,
    layer: str | None,
    scale: Scale | None,
    use_rep: str | Sequence[str] | None = None,
    *,
    offer_integrated: bool = False,
    named: Mask = None,
) -> Measurements:
    """With ``use_rep``, the data need have no genes. ``named`` is the user's ``mask_var``."""
    embeddings = {} if use_rep is None or use_rep == "X" else read_embeddings(adata, use_rep)
    integrated = integrated_embeddings(adata) if offer_integrated and use_rep is None else []
    has_genes = adata.n_vars > 0 and (layer is not None or bool(candidate_layers(adata)))
    expression = read_expression(adata, layer, scale, named=named) if has_genes or not embeddings else None
    candidates = read_embeddings(adata, integrated) if integrated else {}
    batches = " + ".join(grouping.formula for grouping in batch_columns(adata.obs))
    return Measurements(adata.obs, adata.var_names, expression, embeddings, candidates, batches=batches)


def read_like(adata: AnnData, recipe: Recipe, layer: str | None, spare_genes: float) -> Measurements:
    """New cells, with the genes, the normalisation and the embeddings of the recipe."""
    embeddings = read_embeddings(adata, recipe.given) if recipe.given else {}
    if recipe.expression is None:
        if layer is not None:
            raise InputError(f"layer={layer!r} was given, but the fit reads only {listing(recipe.given)}. Drop it.")
        return Measurements(adata.obs, adata.var_names, None, embeddings)
    new = read_new_cells(adata, recipe.expression, layer, spare=spare_genes)
    return Measurements(adata.obs, adata.var_names, new.expression, embeddings, position=new.position)
