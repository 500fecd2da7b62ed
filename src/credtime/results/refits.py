"""Gene folds for a model that was fitted without them: made when a gene test first needs them, and then kept."""

from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np
from anndata import AnnData
from scipy.optimize import linear_sum_assignment

from credtime.arrays import Array
from credtime.data.cells import Cells
from credtime.data.ranks import ranks
from credtime.data.recipe import Preparation, Prepared, Recipe
from credtime.engine.contract import Fitted, Hints
from credtime.engine.folds import FittedFolds, GeneFolds
from credtime.errors import InputError, listing
from credtime.inputs.expression import require_cells
from credtime.inputs.hints import read_hints
from credtime.inputs.measurements import read_measurements
from credtime.models.registry import MODELS, model_class
from credtime.progress import log, step
from credtime.results.fits import read_cells, restore
from credtime.results.migration import Record
from credtime.results.stored import attach, read_record
from credtime.timing import Timing

_MOST_CELLS = 4000
_MOST_VERSIONS = 8  # of a fold's curves, over which a cell's mean time is taken
_SAME_ORDER = 0.8


def with_refits(adata: AnnData, key: str, timing: Timing) -> Timing:
    """The timing of the fit under ``key``, with a time for each fold of its genes. If they cannot be made, as it is.

    The fit's own time is the last column, for the genes that it never saw.
    """
    record = read_record(adata, key)
    if record["model"] not in MODELS or "recipe" not in record["state"]:
        return timing
    if f"{key}_refits" not in adata.obsm or f"{key}_refit_folds" not in adata.varm:
        try:
            with step("Fitting the gene folds"):
                cells, hints, fold_of_gene = _read_again(adata, record)
                attach(
                    adata, key, obsm=_refit(cells, hints, record, timing), varm={"refit_folds": fold_of_gene[:, None]}
                )
        except InputError as error:
            log.info(f"{record['model']} could not be fitted again without each fold of genes. {error}")
            return timing
    by_fold = np.where(timing.known[:, None], np.column_stack([adata.obsm[f"{key}_refits"], timing.time]), np.nan)
    fold_of_gene, fates = np.ravel(adata.varm[f"{key}_refit_folds"]), timing.fates_by_fold
    if fates is not None:
        refitted = np.asarray(adata.obsm[f"{key}_refit_fates"]).reshape(adata.n_obs, -1, fates.shape[2])
        fates = np.concatenate([refitted, fates], axis=1)
    held_out = np.ones(adata.n_vars, bool)
    return replace(timing, by_fold=by_fold, fold_of_gene=fold_of_gene, held_out=held_out, fates_by_fold=fates)


def _read_again(adata: AnnData, record: Record) -> tuple[Cells, Hints, Array]:
    """These cells as the fit read its own, the root, and each gene's fold: one past the last for a gene never seen."""
    require_cells(adata)
    recipe, seed = Recipe.from_state(record["state"]["recipe"]), int(record["settings"]["rng"])
    cells, data = read_cells(adata, record, restore(record), seed=seed)
    if data.position is None:
        # A model of embeddings gets each fold's prediction of them, since any gene may have had a part in them.
        embeddings = {key: data.embeddings[key][:, columns] for key, columns in recipe.columns.items()}
        data = replace(read_measurements(adata, None, None), embeddings=embeddings, batches="")
        prepared = Recipe.learn(data, Preparation(seed))
        if prepared.recipe.given:
            raise InputError(f"The genes do not account for {listing(prepared.recipe.given)}.")
        cells, fold_of_gene = _on_given_axes(prepared, np.hstack(list(embeddings.values()))), prepared.fold
    else:
        fold_of_gene = np.full(adata.n_vars, cells.n_folds)
        fold_of_gene[data.position[cells.present]] = recipe.gene_folds[cells.present]
    try:
        hints = read_hints(adata, data.expression, record["settings"].get("root"))
    except InputError:  # a subset without the root; the direction is taken from the stored times anyway
        hints = Hints()
    return cells, hints, fold_of_gene


def _on_given_axes(prepared: Prepared, embedded: Array) -> Cells:
    """The cells with each fold's coordinates turned back onto the embeddings' own columns."""
    given, size = embedded[prepared.sample.position], embedded.shape[1]
    turns = [np.linalg.lstsq(points[:, :size], given - given.mean(axis=0))[0] for points in prepared.sample.coordinates]
    maps = (each.first(size).times(turn) for each, turn in zip(prepared.cells.maps, turns, strict=True))
    return replace(prepared.cells, maps=tuple(maps))


def _refit(cells: Cells, hints: Hints, record: Record, timing: Timing) -> dict[str, Array]:
    """The folds' times and fates, on the scale and with the lineages of the stored fit."""
    settings = record["settings"]
    model = model_class(record["model"]).for_folds(settings, record["state"])
    sample = cells.take(cells.some(_MOST_CELLS if model.reads_all_cells else model.preparation.n_sample, hints.named))
    folds = GeneFolds(model).fit(sample, hints.take(sample.position), np.random.default_rng(int(settings["rng"])))
    assert isinstance(folds, FittedFolds)
    parts = list(cells.map(partial(_means, folds.fits)))
    means = [np.concatenate(of_fold) for of_fold in zip(*parts, strict=True)]

    known, order = timing.known, ranks(timing.time[timing.known])
    agreement = np.nan_to_num([np.corrcoef(order, ranks(each[known, 0]))[0, 1] for each in means])
    same_cells = not settings.get("projected") and record.get("n_cells", len(cells)) == len(cells)
    if not same_cells and np.abs(agreement).mean() < _SAME_ORDER:
        raise InputError("These cells alone do not give the same order.")
    times = [np.copysign(1, sign) * each[:, 0] for sign, each in zip(agreement, means, strict=True)]
    found = {"refits": np.column_stack([_on_scale(time, timing.time[known]) for time in times]).astype(np.float32)}
    if timing.fates_by_fold is not None:
        fates = [_renamed(each[:, 1:], timing.fates_by_fold[:, 0]) for each in means]
        found["refit_fates"] = np.hstack(fates, dtype=np.float32)
    return found


def _means(fits: list[Fitted], cells: Cells) -> list[Array]:
    """For each fold, the cells' mean times beside their fates."""
    found = []
    for fold, fit in enumerate(fits):
        versions = islice(fit.posterior(cells.without(fold)), _MOST_VERSIONS)
        certain = np.ones(len(cells))
        tables = [np.column_stack([each.mean(), certain if each.fates is None else each.fates]) for each in versions]
        found.append(np.mean(tables, axis=0))
    return found


def _on_scale(time: Array, stored: Array) -> Array:
    """The same order, spread as the stored times are."""
    return np.interp(ranks(time) * len(stored) - 0.5, np.arange(len(stored)), np.sort(stored))


def _renamed(fates: Array, stored: Array) -> Array:
    """A fold's fates for the stored lineages. Where it found fewer or more, each is shared out by their overlap."""
    overlap = fates.T @ stored + 1e-9
    if fates.shape == stored.shape:
        return fates[:, linear_sum_assignment(overlap.T, maximize=True)[1]]
    return fates @ (overlap / overlap.sum(axis=1, keepdims=True))
