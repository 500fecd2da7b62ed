"""Learn each gene fold's coordinates: from the other genes' components, or through the user's embeddings."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.errors import InputError, listing
from credtime.prepare.cells import Cells
from credtime.prepare.coordinates import N_COMPONENTS, LinearMap, all_points, principal
from credtime.prepare.embeddings import INTEGRATED, embedding_maps, is_predictable, removed_batch
from credtime.prepare.gene_maps import GeneMaps, Ring, learn_gene_maps
from credtime.prepare.genes import N_FOLDS
from credtime.prepare.nuisance.batches import Effects
from credtime.prepare.nuisance.depth import learn_depth
from credtime.prepare.sampling import SAMPLE_CELLS, by_name
from credtime.prepare.weighted import compact
from credtime.runtime.blocks import csr, dense, nonzeros, take_rows

if TYPE_CHECKING:
    from credtime.prepare.recipe import Measurements


@dataclass(frozen=True)
class Components:
    maps: tuple[LinearMap, ...]
    sample: Cells  # with its coordinates
    embeddings: list[str]  # all that are used
    given: list[str]  # those of them that are used as they are
    batch: str | None  # a formula for what an integrated embedding has removed
    notes: list[str]
    ring: Ring | None
    effects: Effects | None


def learn_components(
    sample: Cells, for_pca: Cells | None, data: "Measurements", names: pd.Index, seed: int, *, asked: bool, closed: bool
) -> Components:
    """Loadings come from ``for_pca``, if those are other cells. All else is judged on the ``sample``.

    ``names`` are those of the cells' genes, and ``asked`` says that the user chose the design.
    """
    order = by_name(names)
    as_given = compact(sample.values)
    sample = _with_genes_in(order, sample)
    for_pca = sample if for_pca is None else _with_genes_in(order, for_pca)
    genes = _gene_maps(for_pca, data, names[order], seed, asked=asked, closed=closed)
    maps, size = genes.maps, genes.size
    embeddings, batch, notes = _choose_embeddings(maps[0], sample, data)
    given: list[str] = []
    if embeddings:
        maps, given = _through_embeddings(maps, sample, embeddings, genes.n_signals, seed, asked=asked)
        size = N_COMPONENTS
        sample = replace(sample, embedded=np.hstack([sample.embedded, *(embeddings[key] for key in given)]))
        if given and data.expression is not None:
            notes.append(f"The genes do not account for {listing(given)}, so it is used as a measurement of its own.")
    raw = all_points(maps, sample.matrix, sample.side)
    turned, points = zip(*(principal(each, values, size) for each, values in zip(maps, raw, strict=True)), strict=True)
    ring = None if given else genes.ring
    if genes.module_genes and not given:
        notes.append(
            f"Modules of genes that vary apart from the process, led by {listing(genes.module_genes)}, are set aside."
        )
    if ring and ring.set_aside:
        notes.append(
            f"A cycle runs beside the process, so its {len(ring.genes):,} genes ({listing(ring.genes[:5])}, ...) are "
            "set aside. Set cycle=True to follow the cycle instead."
        )
    back = order.argsort()
    turned = tuple(replace(each, from_genes=each.from_genes[back]) for each in turned)
    sample = replace(sample, values=as_given, gene_folds=sample.gene_folds[back], coordinates=points)
    return Components(turned, sample, list(embeddings), given, batch, notes, ring, genes.effects)


def _with_genes_in(order: Array, cells: Cells) -> Cells:
    """In an order that follows from their names, neither random starts nor rounding depend on the user's."""
    values = compact(cells.values)
    if isinstance(values, np.ndarray):
        values = values.take(order, axis=1)
    else:
        indptr, indices, data = nonzeros(values)
        values = csr(indptr, order.argsort().astype(np.int32)[indices], data, len(order)).tocsc().tocsr()
    return replace(cells, values=values, gene_folds=cells.gene_folds[order])


def _gene_maps(
    cells: Cells, data: "Measurements", names: pd.Index, seed: int, *, asked: bool, closed: bool
) -> GeneMaps:
    if data.expression is None:
        nothing = LinearMap(np.zeros((0, 0)), np.zeros((cells.side.shape[1], 0)), np.zeros(0))
        return GeneMaps([nothing] * N_FOLDS, 0)
    depth = learn_depth(data.expression, take_rows(cells.matrix, slice(SAMPLE_CELLS)), cells.size[:SAMPLE_CELLS])
    found = learn_gene_maps(cells, depth, names, seed, asked=asked, closed=closed)
    if not all(len(each.offset) for each in found.maps):
        raise InputError("Nothing varies between the cells once adjust= is taken out. Use a coarser formula.")
    return found


def _choose_embeddings(
    gene_map: LinearMap, sample: Cells, data: "Measurements"
) -> tuple[dict[str, Array], str | None, list[str]]:
    """The sample's rows of the embeddings to use, the batch that an integration has removed, and notes."""
    embeddings = {key: values[sample.position] for key, values in data.embeddings.items()}
    notes: list[str] = []
    if not (embeddings or data.candidates) or data.expression is None:
        return embeddings, None, notes
    components = gene_map(sample.matrix, sample.side)
    for key, values in data.candidates.items():
        if is_predictable(values[sample.position], components):
            embeddings = {key: values[sample.position]}
            notes.append(f"The integrated embedding obsm[{key!r}] is used. Set use_rep='X' for the genes alone.")
            break
    integrated = [key for key in embeddings if INTEGRATED.search(key)]
    batch = None
    if integrated and not sample.design.size:
        batch = removed_batch(data.obs.iloc[sample.position], components, embeddings[integrated[0]])
    if batch:
        notes.append(f"obsm[{integrated[0]!r}] has evened out {batch}, so the gene tests will adjust for it.")
    return embeddings, batch, notes


def _through_embeddings(
    maps: list[LinearMap], sample: Cells, embeddings: Mapping[str, Array], n_signals: int, seed: int, *, asked: bool
) -> tuple[list[LinearMap], list[str]]:
    """Maps to the embeddings, and the names of those that the genes do not account for."""
    for key, values in embeddings.items():
        if not np.ptp(values, axis=0).any():
            raise InputError(f"use_rep: obsm[{key!r}] is the same for every cell. Name another embedding.")
    wide = np.hstack([sample.side, *embeddings.values()])
    edges = sample.side.shape[1] + np.cumsum([0, *(values.shape[1] for values in embeddings.values())])
    columns = {key: np.arange(*span) for key, span in zip(embeddings, pairwise(edges), strict=True)}
    padding = [(0, edges[-1] - edges[0]), (0, 0)]
    maps = [replace(each, from_side=np.pad(each.from_side, padding)) for each in maps]
    nuisance = 2 + np.arange(sample.design.shape[1])  # where the design stands among the side columns
    maps, derived = embedding_maps(
        maps, dense(sample.matrix), wide, sample.gene_folds, nuisance, columns, n_signals, seed, asked=asked
    )
    given = [key for key, is_derived in zip(embeddings, derived, strict=True) if not is_derived]
    kept = np.concatenate([np.arange(edges[0]), *(columns[key] for key in given)])
    return [replace(each, from_side=each.from_side[kept]) for each in maps], given
