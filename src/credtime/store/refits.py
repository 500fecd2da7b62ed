"""Gene folds for a model that was fitted without them: made when a gene test first needs them, and then kept."""

from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
from anndata import AnnData
from scipy.optimize import linear_sum_assignment

from credtime.arrays import Array
from credtime.engine.contract import Fitted, Hints
from credtime.engine.folds import FittedFolds, GeneFolds
from credtime.errors import InputError, listing
from credtime.inputs.expression import require_cells
from credtime.inputs.hints import read_hints
from credtime.inputs.measurements import read_like, read_measurements
from credtime.models.registry import MODELS, model_class
from credtime.numerics.ranks import ranks, spearman
from credtime.prepare.cells import Cells
from credtime.prepare.recipe import Preparation, Recipe
from credtime.prepare.values.expression import Expression
from credtime.runtime.blocks import Block
from credtime.runtime.progress import log, step
from credtime.store.fits import read_cells, restore
from credtime.store.migration import Record
from credtime.store.records import read_record
from credtime.store.slots import own_entry
from credtime.store.stored import attach
from credtime.timing import Timing

_MOST_CELLS = 4000
_DOMINANT = 0.05  # of a typical cell's total, that such a gene reaches in some cell
_MOST_VERSIONS = 8  # of a fold's curves, over which a cell's mean time is taken
_SAME_ORDER, _STRAY = 0.8, 0.5  # rank correlations of a fold's time with the stored one


class Folds(NamedTuple):
    fits: list[Fitted]
    cells: Cells
    of_gene: Array  # each gene's fold; one past the last for a gene that the fit never saw


def with_refits(adata: AnnData, key: str, timing: Timing) -> Timing:
    """The timing of the fit under ``key``, with a time for each fold of its genes. If they cannot be made, as it is.

    The fit's own time is the last column, for the genes that it never saw.
    """
    record = read_record(adata, key)
    if record["model"] not in MODELS:
        return timing
    if own_entry(adata, key, "obsm", "refits") is None or own_entry(adata, key, "varm", "refit_folds") is None:
        try:
            with step("Fitting the gene folds"):
                folds = (_of_genes if "expression" in record["state"]["recipe"] else _of_embeddings)(adata, record)
                same_cells = not record["settings"].get("projected") and record.get("n_cells") in (None, adata.n_obs)
                by_cell = _like_the_fit(folds, timing, same_cells=same_cells)
        except InputError as error:
            log.info(f"{record['model']} could not be fitted again without each fold of genes. {error}")
            return timing
        attach(adata, key, obsm=by_cell, varm={"refit_folds": folds.of_gene[:, None]})
    by_fold = np.where(timing.known[:, None], np.column_stack([adata.obsm[f"{key}_refits"], timing.time]), np.nan)
    fold_of_gene = np.ravel(adata.varm[f"{key}_refit_folds"])
    fates = timing.fates_by_fold
    if fates is not None:
        refitted = np.asarray(adata.obsm[f"{key}_refit_fates"]).reshape(adata.n_obs, -1, fates.shape[2])
        fates = np.concatenate([refitted, fates], axis=1)
    held_out = np.ones(adata.n_vars, bool)
    return replace(timing, by_fold=by_fold, fold_of_gene=fold_of_gene, held_out=held_out, fates_by_fold=fates)


def _of_genes(adata: AnnData, record: Record) -> Folds:
    """Fit the model afresh without each fold. A start from the stored times would carry the held-out genes in."""
    require_cells(adata)
    settings, seed = record["settings"], int(record["settings"]["rng"])
    cells, data = read_cells(adata, record, restore(record), seed=seed)
    assert data.expression is not None
    steadier = replace(data, expression=_without_dominant_genes(data.expression))
    cells = Recipe.from_state(record["state"]["recipe"]).apply(steadier, seed).knowing(**cells.known)
    try:
        hints = read_hints(adata, data.expression, settings.get("root"))
    except InputError:  # a subset without the root; the direction is taken from the stored times anyway
        hints = Hints()
    model = model_class(record["model"]).for_folds(settings, record["state"])
    sample = cells.take(cells.some(_MOST_CELLS if model.reads_all_cells else model.preparation.n_sample, hints.named))
    fitted = GeneFolds(model).fit(sample, hints.take(sample.position), np.random.default_rng(seed))
    assert isinstance(fitted, FittedFolds)
    assert data.position is not None
    of_gene = np.full(adata.n_vars, len(fitted.fits))
    of_gene[data.position[cells.present]] = cells.gene_folds[cells.present]
    return Folds(fitted.fits, cells, of_gene)


def _without_dominant_genes(expression: Expression) -> Expression:
    """With a depth that no one gene moves much. Through it, such a gene would reach the time of its own fold."""
    survey = expression.survey
    dominant = np.flatnonzero(survey.high > _DOMINANT * expression.depth)
    if not expression.depth or not 0 < len(dominant) <= np.count_nonzero(survey.detected) / 10:
        return expression
    totals = np.maximum(survey.totals - expression.values.columns(dominant).stack(_row_sums), 0)
    depth = expression.depth * totals.sum() / survey.totals.sum()
    return replace(expression, survey=replace(survey, totals=totals), depth=depth)


def _row_sums(block: Block) -> Array:
    return block.sum(axis=1, dtype=np.float64)


def _of_embeddings(adata: AnnData, record: Record) -> Folds:
    """Place each fold's prediction of the embeddings, in which any gene may have had a part, on the stored curves."""
    require_cells(adata)
    recipe = Recipe.from_state(record["state"]["recipe"])
    whole = read_like(adata, recipe, None, 0).embeddings
    embeddings = {key: whole[key][:, recipe.columns[key]] for key in recipe.given}
    data = replace(read_measurements(adata, None, None), embeddings=embeddings, batches="")
    prepared = Recipe.learn(data, Preparation(int(record["settings"]["rng"])))
    if prepared.recipe.given:
        raise InputError(f"The genes do not account for {listing(prepared.recipe.given)}.")
    given = np.hstack(list(embeddings.values()))[prepared.sample.position]
    size, centre, maps = given.shape[1], given.mean(axis=0), []
    for each, points in zip(prepared.cells.maps, prepared.sample.coordinates, strict=True):
        on_given_axes = each.first(size).times(np.linalg.lstsq(points[:, :size], given - centre)[0])
        maps.append(replace(on_given_axes, offset=on_given_axes.offset + centre))
    return Folds([restore(record)] * len(maps), replace(prepared.cells, maps=tuple(maps)), prepared.fold)


def _like_the_fit(folds: Folds, timing: Timing, *, same_cells: bool) -> dict[str, Array]:
    """The folds' times and fates, on the scale and with the lineages of the stored fit."""
    parts = list(folds.cells.map(partial(_means, folds.fits)))
    means = [np.concatenate(of_fold) for of_fold in zip(*parts, strict=True)]
    known = timing.known
    with np.errstate(invalid="ignore"):  # a fold that puts all cells at one time
        agreement = np.nan_to_num([spearman(timing.time[known], each[known, 0]) for each in means])
    # Where all folds disagree, the order is noise. One that strays alone would only cost its genes their power.
    is_settled = np.median(np.abs(agreement)) > _SAME_ORDER
    if (is_settled and np.abs(agreement).min() < _STRAY) or not (is_settled or same_cells):
        raise InputError("The folds do not all give the stored order.")
    times = [np.copysign(1, sign) * each[:, 0] for sign, each in zip(agreement, means, strict=True)]
    found = {"refits": np.column_stack([_on_scale(time, timing.time[known]) for time in times]).astype(np.float32)}
    if timing.fates_by_fold is not None:
        fates = [_matched(each[:, 1:], timing.fates_by_fold[:, 0]) for each in means]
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


def _matched(fates: Array, stored: Array) -> Array:
    """A fold's fates for the stored lineages. Where it found fewer or more, each is shared out by their overlap."""
    overlap = fates.T @ stored + 1e-9
    if fates.shape == stored.shape:
        return fates[:, linear_sum_assignment(overlap.T, maximize=True)[1]]
    return fates @ (overlap / overlap.sum(axis=1, keepdims=True))
