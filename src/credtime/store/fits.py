"""A stored fit, restored, and cells read as it read its own."""

from collections.abc import Mapping
from typing import Any

from anndata import AnnData

from credtime.arrays import Array
from credtime.engine.contract import Fitted
from credtime.engine.sampling.sampled import SampledCurves
from credtime.errors import InputError
from credtime.inputs.measurements import read_like
from credtime.inputs.modalities import read_stored_modalities
from credtime.models.registry import MODELS, Trait, model_class, models_with
from credtime.prepare.cells import Cells
from credtime.prepare.recipe import Measurements, Recipe
from credtime.store.records import read_record


def restore(record: Mapping[str, Any]) -> Fitted:
    return model_class(record["model"]).restore(record["state"])


def read_cells(
    adata: AnnData, record: Mapping[str, Any], fitted: Fitted, layer: str | None = None, seed: int = 0
) -> tuple[Cells, Measurements]:
    recipe = Recipe.from_state(record["state"]["recipe"])
    known = fitted.read(adata.obs)
    known |= read_stored_modalities(adata, record["state"].get("modalities", {}))
    data = read_like(adata, recipe, layer, model_class(record["model"]).spare_genes)
    return recipe.apply(data, seed).knowing(**known), data


def read_own_cells(adata: AnnData, key: str) -> tuple[Cells, Fitted, bool]:
    """The cells of the fit under ``key`` and that fit. Also whether their values are the logs of counts over depth."""
    record = read_record(adata, key, *MODELS)
    fitted = restore(record)
    cells, data = read_cells(adata, record, fitted, seed=int(record["settings"].get("rng", 0)))
    has_counts = data.expression is not None and data.expression.scale == "counts" and data.expression.depth > 0
    return cells, fitted, bool(has_counts and not record["state"]["recipe"]["keep_counts"])


def read_curves_drawn(adata: AnnData, key: str) -> SampledCurves:
    """The fit under ``key``, which must be of a model that draws its curves."""
    record = read_record(adata, key, *models_with(Trait.DRAWN_CURVES), *MODELS)
    fitted = restore(record)
    if not isinstance(fitted, SampledCurves):
        raise InputError(f"The fit under {key!r} is of {record['model']}. Run ct.tl.pseudogp or ct.tl.ouija first.")
    return fitted


def read_observed(adata: AnnData, key: str, cells: Array) -> Array:
    """The data of a mask of cells, cells × features, on the scale of `ct.tl.predictive`."""
    fitted = read_curves_drawn(adata, key)
    return fitted.observed(read_cells(adata, read_record(adata, key), fitted)[0].take(cells))
