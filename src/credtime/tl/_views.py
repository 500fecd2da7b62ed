"""Choose the cells, genes and embeddings that `trajectory` learns from, and make each gene fold's view of them."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from anndata import AnnData

from credtime.arrays import Array
from credtime.blocks import Blocks, dense
from credtime.data.coordinates import (
    N_COMPONENTS,
    N_PREDICTORS,
    View,
    all_points,
    component_views,
    depth_columns,
    depth_effect,
    principal,
)
from credtime.data.embeddings import INTEGRATED, embedding_views, is_predictable, removed_batch
from credtime.data.expression import Expression
from credtime.data.genes import N_FOLDS, assign_folds, most_variable
from credtime.errors import InputError, listing
from credtime.inputs.embeddings import read_embeddings
from credtime.machine import in_parallel
from credtime.models.trajectory.nuisance import Settled, detected_genes, without_nuisance

N_GENES = 2000
MOST_GENES = 5000
FEWEST_GENES = 3
_PCA_CELLS = 10_000
_LINE_CELLS, _TREE_CELLS = 3000, 4000
_NAMED_CELLS = 30  # of the root and of each end, put in the sample for certain
_DEPTH_CELLS = 3000


@dataclass(frozen=True)
class Views:
    """The folds' views, and the sample of cells on which their curves are learned."""

    views: list[View]
    sample: Array  # positions of cells, in random order
    logged: Array  # sample × used genes
    points: list[Array]
    side: Array  # of every cell
    used: Array  # positions of genes
    fold: Array  # of every gene
    given: list[str]  # embeddings that are used as they are, and so are among the side columns
    embeddings: list[str]
    batch: str | None  # a formula for what an integrated embedding has removed
    notes: list[str]

    def genes_of(self, fold: int) -> Array:
        """The sample's values of the genes from which this fold's view is made."""
        return self.logged.compress((self.fold[self.used] != fold) & (not self.given), axis=1)


def integrated_embeddings(adata: AnnData) -> list[str]:
    return [key for key in adata.obsm if INTEGRATED.search(key) and not re.search("umap|tsne", key, re.I)]


def side_columns(size: Array, design: Array, embeddings: Sequence[Array]) -> Array:
    return np.hstack([depth_columns(size), design, *embeddings], dtype=np.float32)


def make_views(
    adata: AnnData,
    expression: Expression | None,
    mask: Array | None,
    design: Array,
    embeddings: dict[str, Array],
    candidates: list[str],
    named: list[Array],
    order: Array,
    seed: int,
    *,
    closed: bool,
    tree: bool,
) -> Views:
    """``order`` shuffles the cells. Of the ``candidates`` in obsm, the first that the genes bear out is used."""
    in_sample = np.arange(len(order)) < (_TREE_CELLS if tree else _LINE_CELLS)
    for cells in named:
        in_sample[np.flatnonzero(cells[order])[:_NAMED_CELLS]] = True
    sample = order[in_sample]
    # Components are learned from the other end of the order. Cells that shaped them score too high on them, so
    # where most cells did not, neither should those that shape the curves.
    for_pca = np.sort(order[-_PCA_CELLS:])
    size = np.ones(adata.n_obs) if expression is None else expression.size
    side, nuisance = side_columns(size, design, []), 2 + np.arange(design.shape[1])
    notes: list[str] = []
    if expression is None:
        used, fold = np.zeros(0, np.intp), np.zeros(adata.n_vars, np.int64)
        logged = np.zeros((len(sample), 0), np.float32)
        views = [View(np.zeros((0, 0)), np.zeros((side.shape[1], 0)), np.zeros(0))] * N_FOLDS
    else:
        read = np.isin(np.arange(adata.n_obs), np.union1d(sample, for_pca))
        row = np.cumsum(read) - 1
        used, values, notes = _choose_genes(expression, mask, read, seed)
        fold = assign_folds(expression.genes, used, seed)
        block = values.load()
        logged, effect = dense(block[row[sample]]), np.zeros((side.shape[1], len(used)))
        if expression.scale == "counts" and expression.depth:
            effect[:2] = depth_effect(block[row[sample[:_DEPTH_CELLS]]], size[sample[:_DEPTH_CELLS]])
        n_components = N_PREDICTORS if embeddings or candidates else N_COMPONENTS
        views = component_views(
            dense(block[row[for_pca]]), side[for_pca], effect, nuisance, fold[used], n_components, seed
        )
        if not all(len(view.offset) for view in views):
            raise InputError("Nothing varies between the cells once adjust= is taken out. Use a coarser formula.")
    for key in candidates:
        found = read_embeddings(adata, key)
        if is_predictable(found[key][sample], views[0](logged, side[sample])):
            embeddings = found
            notes.append(f"The integrated embedding obsm[{key!r}] is used. Set use_rep='X' for the genes alone.")
            break
    integrated, batch = [key for key in embeddings if INTEGRATED.search(key)], None
    if integrated and expression is not None and not design.size:
        batch = removed_batch(adata.obs.iloc[sample], views[0](logged, side[sample]), embeddings[integrated[0]][sample])
    if batch:
        notes.append(f"obsm[{integrated[0]!r}] has evened out {batch}, so the gene tests will adjust for it.")
    given: list[str] = []
    if embeddings:
        views, given = _through_embeddings(views, logged, side[sample], fold[used], nuisance, embeddings, sample)
        side = side_columns(size, design, [embeddings[key] for key in given])
        if given and expression is not None:
            notes.append(f"The genes do not account for {listing(given)}, so it is used as a measurement of its own.")

    raw, detected = all_points(views, logged, side[sample]), detected_genes(logged)

    def settle(f: int) -> Settled:
        if given:
            return Settled(*principal(views[f], raw[f]), [])
        return without_nuisance(views[f], raw[f], detected, lambda: logged.compress(fold[used] != f, axis=1), closed)

    settled = list(in_parallel(settle, range(len(views))))
    votes = Counter(note for each in settled for note in each.notes)
    notes += [note for note, count in votes.items() if count > len(views) / 2]
    views, points = [each.view for each in settled], [each.points for each in settled]
    return Views(views, sample, logged, points, side, used, fold, given, list(embeddings), batch, notes)


def _choose_genes(
    expression: Expression, mask: Array | None, read: Array, seed: int
) -> tuple[Array, Blocks, list[str]]:
    """The genes to use, and their logged values in the cells that are ``read``."""
    used = np.flatnonzero(expression.survey.varies & (True if mask is None else mask))
    if len(used) < FEWEST_GENES:
        raise InputError(
            f"Only {len(used)} of the chosen genes vary between cells, and trajectory needs {FEWEST_GENES}. "
            "Check mask_var= and var['highly_variable'], and that genes are in columns."
        )
    values = replace(expression, values=expression.values.rows(read)).logged(used, expression.size[read])
    count = N_GENES if mask is None else MOST_GENES
    if len(used) <= count:
        return used, values, []
    values = values.cached()
    best = most_variable(values, expression.genes[used], count, seed)
    return used[best], values.columns(best), [f"The {count:,} most variable of {len(used):,} genes are used."]


def _through_embeddings(
    views: list[View],
    logged: Array,
    side: Array,
    fold: Array,
    nuisance: Array,
    embeddings: dict[str, Array],
    sample: Array,
) -> tuple[list[View], list[str]]:
    for key, values in embeddings.items():
        if not np.ptp(values[sample], axis=0).any():
            raise InputError(f"use_rep: obsm[{key!r}] is the same for every cell. Name another embedding.")
    wide = np.hstack([side, *(values[sample] for values in embeddings.values())])
    edges = side.shape[1] + np.cumsum([0, *(values.shape[1] for values in embeddings.values())])
    columns = [np.arange(a, b) for a, b in pairwise(edges)]
    views = [replace(v, from_side=np.pad(v.from_side, [(0, edges[-1] - edges[0]), (0, 0)])) for v in views]
    views, derived = embedding_views(views, logged, wide, fold, nuisance, dict(zip(embeddings, columns, strict=True)))
    kept = np.concatenate([np.arange(edges[0]), *(c for c, d in zip(columns, derived, strict=True) if not d)])
    given = [key for key, d in zip(embeddings, derived, strict=True) if not d]
    return [replace(view, from_side=view.from_side[kept]) for view in views], given
