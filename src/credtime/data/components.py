"""Learn each gene fold's coordinates: from the other genes' components, or through the user's embeddings."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from credtime.arrays import Array
from credtime.blocks import dense
from credtime.data.cells import Cells
from credtime.data.coordinates import (
    N_COMPONENTS,
    N_PREDICTORS,
    LinearMap,
    all_points,
    component_maps,
    depth_effect,
    principal,
)
from credtime.data.embeddings import INTEGRATED, embedding_maps, is_predictable, removed_batch
from credtime.data.genes import N_FOLDS
from credtime.data.nuisance import Settled, detected_genes, without_nuisance
from credtime.errors import InputError, listing
from credtime.fit import Finding
from credtime.machine import in_parallel

if TYPE_CHECKING:
    from credtime.data.recipe import Measurements

_DEPTH_CELLS = 3000


@dataclass(frozen=True)
class Components:
    maps: tuple[LinearMap, ...]
    sample: Cells  # dense, with its coordinates
    embeddings: list[str]  # all that are used
    given: list[str]  # those of them that are used as they are
    batch: str | None  # a formula for what an integrated embedding has removed
    notes: list[str]
    findings: list[Finding]


def learn_components(sample: Cells, for_pca: Cells, data: "Measurements", seed: int, *, closed: bool) -> Components:
    """Loadings come from ``for_pca``, whose values are used up. All else is judged on the ``sample``."""
    maps = _gene_maps(sample, for_pca, data, seed)
    sample = replace(sample, values=dense(sample.values))
    embeddings, batch, notes = _choose_embeddings(maps[0], sample, data)
    given: list[str] = []
    if embeddings:
        maps, given = _through_embeddings(maps, sample, embeddings)
        sample = replace(sample, embedded=np.hstack([sample.embedded, *(embeddings[key] for key in given)]))
        if given and data.expression is not None:
            notes.append(f"The genes do not account for {listing(given)}, so it is used as a measurement of its own.")
    raw, detected = all_points(maps, sample.matrix, sample.side), detected_genes(sample.matrix)

    def settle(fold: int) -> Settled:
        if given:
            return Settled(*principal(maps[fold], raw[fold]), [])
        return without_nuisance(maps[fold], raw[fold], detected, lambda: sample.without(fold).matrix, closed)

    settled = list(in_parallel(settle, range(len(maps))))
    votes = Counter(note for each in settled for note in each.notes)
    notes += [note for note, count in votes.items() if count > len(maps) / 2]
    sample = replace(sample, coordinates=tuple(each.points for each in settled))
    return Components(tuple(each.mapping for each in settled), sample, list(embeddings), given, batch, notes, [])


def _nuisance_columns(cells: Cells) -> Array:
    """Where the design stands among the side columns."""
    return 2 + np.arange(cells.design.shape[1])


def _gene_maps(sample: Cells, for_pca: Cells, data: "Measurements", seed: int) -> list[LinearMap]:
    n_side = sample.side.shape[1]
    if data.expression is None:
        return [LinearMap(np.zeros((0, 0)), np.zeros((n_side, 0)), np.zeros(0))] * N_FOLDS
    effect = np.zeros((n_side, len(sample.genes)))
    if data.expression.scale == "counts" and data.expression.depth:
        effect[:2] = depth_effect(sample.matrix[:_DEPTH_CELLS], sample.size[:_DEPTH_CELLS])
    size = N_PREDICTORS if data.embeddings or data.candidates else N_COMPONENTS
    nuisance = _nuisance_columns(sample)
    maps = component_maps(dense(for_pca.matrix), for_pca.side, effect, nuisance, sample.gene_folds, size, seed)
    if not all(len(each.offset) for each in maps):
        raise InputError("Nothing varies between the cells once adjust= is taken out. Use a coarser formula.")
    return maps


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
    integrated, batch = [key for key in embeddings if INTEGRATED.search(key)], None
    if integrated and not sample.design.size:
        batch = removed_batch(data.obs.iloc[sample.position], components, embeddings[integrated[0]])
    if batch:
        notes.append(f"obsm[{integrated[0]!r}] has evened out {batch}, so the gene tests will adjust for it.")
    return embeddings, batch, notes


def _through_embeddings(
    maps: list[LinearMap], sample: Cells, embeddings: Mapping[str, Array]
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
    maps, derived = embedding_maps(maps, sample.matrix, wide, sample.gene_folds, _nuisance_columns(sample), columns)
    given = [key for key, is_derived in zip(embeddings, derived, strict=True) if not is_derived]
    kept = np.concatenate([np.arange(edges[0]), *(columns[key] for key in given)])
    return [replace(each, from_side=each.from_side[kept]) for each in maps], given
