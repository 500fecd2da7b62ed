"""Prepare the cells, leave out foreign islands, gather rare states, and prepare again with what is left."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from credtime.arrays import Array
from credtime.atlas.belonging import FEWEST_CELLS, STRAY, Belonging
from credtime.atlas.droplets import SHALLOW, empty_groups
from credtime.atlas.islands import find_islands, foreign_islands
from credtime.atlas.membership import Membership
from credtime.atlas.rare import ENOUGH_CELLS, MOST_GATHERED, rare_states
from credtime.atlas.roots import require_company
from credtime.atlas.scan import Scan, nearest_labels
from credtime.engine.contract import Hints
from credtime.engine.neighbourhoods import Neighbourhoods
from credtime.numerics.groups import group_sums, renumbered
from credtime.prepare.cells import GATHERED, Cells
from credtime.prepare.recipe import Preparation, Prepared
from credtime.prepare.sampling import first_by_key
from credtime.runtime.blocks import dense, squared

Prepare: TypeAlias = Callable[[Preparation], Prepared]

_ROUNDS = 4  # near relatives show as islands only once the components are free of far ones
_REMOTE_BATCH = 0.5  # a squared distance, over that of a cell from the mean of its batch
_LANDMARKS = 1000


@dataclass(frozen=True)
class _Look:
    """At all the cells, from one sample of the process."""

    wanted: Preparation
    prepared: Prepared
    belonging: Belonging
    scan: Scan
    is_large: Array  # whether the sample has enough of each group


def select_cells(
    prepare: Prepare, wanted: Preparation, hints: Hints, *, place_all: bool
) -> tuple[Prepared, Membership]:
    """The sample has no cell that is outside."""
    look = _look(prepare, wanted, hints, place_all)
    if not place_all and _has_a_remote_batch(look.prepared.sample):
        # Adjusting would move another tissue's sample onto the process, so islands are sought without it too.
        among = _look(prepare, replace(look.wanted, adjust=""), hints, place_all).wanted.among
        if among is not look.wanted.among:
            look = _look(prepare, replace(look.wanted, among=among), hints, place_all)
    keys, among = look.prepared.cells.keys, _among(look.wanted, look.prepared)
    is_sampled = np.isin(np.arange(len(keys)), look.prepared.sample.position)
    states = [] if is_sampled[among].all() else rare_states(look.belonging, look.scan, look.is_large, among)
    if states := [cells for cells in states if is_sampled[cells].sum() < min(ENOUGH_CELLS, len(cells) / 2)]:
        gathered = np.concatenate([cells[first_by_key(keys[cells], MOST_GATHERED)] for cells in states])
        gathered = gathered[~is_sampled[gathered]]
        look = _look(prepare, replace(look.wanted, gathered=gathered), hints, place_all)

    prepared = look.prepared
    membership = Membership.of(look.belonging, look.scan, STRAY, ~_among(look.wanted, prepared))
    if place_all:
        return prepared, membership.keeping(np.ones(len(keys), bool))
    for cells in hints.named:
        if cells.sum() < FEWEST_CELLS or membership.outside[cells].mean() > 0.5:
            membership = membership.keeping(cells)
    require_company(prepared.sample, look.belonging, hints, prepared.data.obs.index)
    sample = prepared.sample
    return prepared._replace(sample=sample.take(~membership.outside[sample.position])), membership


def _look(prepare: Prepare, wanted: Preparation, hints: Hints, place_all: bool) -> _Look:
    for round_ in range(_ROUNDS + 1):
        prepared = prepare(wanted)
        if len(wanted.gathered):
            prepared = prepared.knowing({GATHERED: np.isin(np.arange(len(prepared.cells)), wanted.gathered)})
        sample = prepared.sample
        hoods = Neighbourhoods.of(sample.coordinates[0])
        belonging = Belonging.learn(sample, hoods.smoothed)
        group = belonging.group(sample)
        if place_all or round_ == _ROUNDS or not (left_out := _foreign(prepared, hoods, group, hints)).any():
            break
        among = _among(wanted, prepared) & ~left_out
        for cells in hints.named:
            among[cells] |= among[cells].mean() < 0.5
        if among.sum() == _among(wanted, prepared).sum():
            break
        wanted = replace(wanted, among=among)
    counts = np.bincount(group, minlength=len(belonging.centres))
    sampled = len(sample) / _among(wanted, prepared).sum()
    favour = np.where((counts < ENOUGH_CELLS) & (sampled < 0.5), MOST_GATHERED * sampled / np.maximum(counts, 1), 0)
    return _Look(wanted, prepared, belonging, Scan.of(prepared.cells, belonging, favour), counts >= ENOUGH_CELLS)


def _has_a_remote_batch(sample: Cells) -> bool:
    """Whether the cells of some batch are, on average, about as far from the others as two cells are by noise."""
    if not sample.design.size or not len(sample.genes):
        return False
    batch = renumbered(sample.nuisance)
    counts = np.bincount(batch)
    if not (is_large := (counts >= FEWEST_CELLS) & (counts < len(batch))).any():
        return False
    means = dense(group_sums(sample.matrix, batch)) / counts[:, None]
    squares = np.ones(len(batch)) @ squared(sample.matrix)
    within = (squares.sum() - counts @ np.square(means).sum(axis=1)) / len(batch)
    distance = np.square(means - means[counts.argmax()]).sum(axis=1) - within / counts
    return bool(distance[is_large].max() > _REMOTE_BATCH * within)


def _among(wanted: Preparation, prepared: Prepared) -> Array:
    return np.ones(len(prepared.cells), bool) if wanted.among is None else wanted.among


def _foreign(prepared: Prepared, hoods: Neighbourhoods, group: Array, hints: Hints) -> Array:
    """A mask of all the cells: empty droplets, which can bridge any gap, or else those on foreign islands."""
    sample, expression = prepared.sample, prepared.data.expression
    if expression is not None and expression.depth and (is_empty := empty_groups(sample, group)).any():
        return _extended(prepared, group, is_empty) & (prepared.cells.size < SHALLOW)
    island = find_islands(hoods)
    return _extended(prepared, island, foreign_islands(sample, hoods, island, hints.take(sample.position)))


def _extended(prepared: Prepared, group: Array, is_marked: Array) -> Array:
    """From a mask of the sample's groups to one of all the cells, each of which goes with the nearest in the sample."""
    sample, found = prepared.sample, np.zeros(len(prepared.cells), bool)
    if is_marked.any() and len(sample) < len(found):
        rows = sample.some(_LANDMARKS, [group == each for each in range(group.max() + 1)])
        found = nearest_labels(prepared.cells, sample.coordinates[0][rows], is_marked[group[rows]])
    found[sample.position] = is_marked[group]
    return found
