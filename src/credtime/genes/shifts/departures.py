"""The cells in a state that the control does not reach, and the ordinary cells that they left from.

A cell's residual is how it differs from the control cells nearest to it, so a move along the tree leaves none. A
condition's residuals point one way if it has a new state, and a cell that lies far out that way is in it. A state
that is too rare to have a component shows in its cells' belonging instead.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from credtime.arrays import Array, in_parts
from credtime.genes.core.screen import Screen
from credtime.genes.shifts.contrasts import share_z
from credtime.genes.shifts.outcomes import Places, Sums
from credtime.labels import ALL, DECIDED, UNDECIDED
from credtime.numerics.groups import group_sums, members
from credtime.numerics.neighbours import nearest
from credtime.prepare.sampling import SAMPLE_CELLS

_NEIGHBOURS, _MOST_CONTROLS = 5, 1500
_FAR = 4.0  # sd of the control's residuals
_ODD, _DEPTH_STRATA = 0.02, 20  # the share of the cells of each depth whose belonging counts as low
_SURE, _TIMES_THE_CONTROL = 4.5, 3  # the z and the ratio from which a condition has a state of its own
_MUCH_OF_A_LINEAGE = 0.2
_CELLS_AT_ONCE = 2**16


@dataclass(frozen=True)
class NewStates:
    is_unlike: Array  # cells: unlike the control's, as a few are by chance
    by_chance: Array  # conditions: the share that the control would have, in that one's direction and at its depth
    is_new: Array  # cells: unlike the control's, in a condition that surely has too many such
    counterpart: Array  # cells: for one that is new or on a lineage that goes, the ordinary cell most like it; else −1
    lineages: Array  # a mask of those that the control lacks

    def sums(self, screen: Screen) -> Sums:
        cells = screen.sample >= 0
        n_unlike = np.bincount(screen.sample[cells], self.is_unlike[cells])
        return Sums(np.bincount(screen.sample[cells]) * 1.0, n_unlike, n_unlike)

    def origins(self, places: Places, lineages: Sequence[str], screen: Screen) -> Array:
        """For each condition, the part of the tree that most of its new cells left, and the middle 80% of the times."""
        names = np.array([UNDECIDED if lineages else ALL, *lineages], object)
        found = np.tile(np.array([ALL, np.nan, np.nan], object), (len(screen.names), 1))
        departed = np.where(self.is_new & np.isfinite(places.time), screen.condition, -1)
        for number, cells in enumerate(members(departed, len(found))):
            if len(cells):
                part = np.bincount(places.lineage[cells] + 1).argmax()
                times = places.time[cells][places.lineage[cells] + 1 == part]
                found[number] = names[part], *np.quantile(times, [0.1, 0.9])
        return found[1:]


def find_new_states(
    points: Array, keys: Array, size: Array, belonging: Array | None, fates: Array, known: Array, condition: Array
) -> NewStates:
    """``keys`` put the cells in a random order. ``condition`` is 0 for the control, and −1 for none."""
    order = np.argsort(keys)
    controls = order[condition[order] == 0][:_MOST_CONTROLS]
    group = np.where(condition >= 0, condition, condition.max() + 1)
    n_cells = np.bincount(group, minlength=condition.max() + 2)
    residuals, whiten = _residuals(points, controls)
    is_far, directions = _far_out(residuals, group)
    is_far &= condition > 0
    by_chance = _is_far(residuals[controls] @ directions.T, residuals[controls]).mean(axis=0)
    by_chance[0] = 0
    is_odd = np.zeros(len(points), bool) if belonging is None else _odd(belonging, size) & (condition >= 0)
    # A deeper sample shows more of what no fit explains, even beside the control's cells of the same total.
    log_depth = np.bincount(group, np.log(size), len(n_cells)) / np.maximum(n_cells, 1)
    by_depth = _ODD * np.expm1(np.maximum(log_depth - log_depth[0], 0))

    def has_more(cells: Array, usual: Array, n_usual: int) -> Array:
        """For each cell, whether its condition surely has more such cells than the control."""
        share = np.bincount(group, cells, len(n_cells)) / np.maximum(n_cells, 1)
        z = share_z(share, n_cells + 1e-9, usual, np.full(len(share), float(n_usual)))
        return ((z > _SURE) & (share > _TIMES_THE_CONTROL * usual))[group] & (condition > 0)

    is_new = is_far & has_more(is_far, np.resize(by_chance, len(n_cells)), len(controls))
    is_new |= is_odd & has_more(is_odd, np.minimum(is_odd[group == 0].mean() + by_depth, 1), n_cells[0])
    has_departed = (np.bincount(group, is_new) > 0)[group]
    ordinary = order[(known & (condition >= 0) & ~has_departed)[order]][:SAMPLE_CELLS]
    lacked, on_lacked = _lacked_lineages(fates, is_new, points, ordinary)
    counterpart, ordinary = np.full(len(points), -1), ordinary[~on_lacked[ordinary]]
    for cells in members(np.select([is_new, on_lacked], [condition, 0], -1), condition.max() + 1):
        if len(cells) and len(ordinary):
            gone = np.linalg.solve(whiten.T, residuals[cells].mean(axis=0))
            counterpart[cells] = ordinary[_most_like(points[cells], points[ordinary], gone)]
    by_chance = by_chance[: condition.max() + 1] + by_depth[: condition.max() + 1]
    return NewStates(is_far | is_odd, by_chance, is_new, counterpart, lacked)


def _lacked_lineages(fates: Array, is_new: Array, points: Array, ordinary: Array) -> tuple[Array, Array]:
    """Masks of the lineages that new cells have made, and of the cells on them.

    Such a lineage draws in some ordinary cells too. On a true one, their neighbours would be on it with them.
    """
    lacked, on_lacked = np.zeros(fates.shape[1], bool), np.zeros(len(fates), bool)
    if not is_new.any() or fates.shape[1] < 2:
        return lacked, on_lacked
    neighbours = ordinary[nearest(points[ordinary], points[ordinary], min(2 * _NEIGHBOURS, len(ordinary)))[:, 1:]]
    lineage = decided_on(fates)
    for number in np.argsort(-np.nansum(fates[is_new], axis=0), kind="stable")[:-1]:
        on_it = lineage == number
        is_at_home = on_it[neighbours[on_it[ordinary]]].mean(axis=1) > 1 / 2
        is_made_by_new = (is_new & on_it).sum() > _MUCH_OF_A_LINEAGE * on_it.sum()
        if is_made_by_new and 2 * is_at_home.sum() <= len(is_at_home):
            lacked[number] = True
            on_lacked |= on_it
            lineage = decided_on(without_lineages(fates, lacked))  # its sister may now have all of the control's cells
    return lacked, on_lacked


def decided_on(fates: Array) -> Array:
    """Each cell's lineage, or −1."""
    lineage = np.full(len(fates), -1)
    cells, sure = np.nonzero(fates >= DECIDED)
    lineage[cells] = sure
    return lineage


def without_lineages(fates: Array, gone: Array) -> Array:
    """The chances, in the last axis, given that none of the masked lineages is taken."""
    if not gone.any():
        return fates
    left = (fates.astype(np.float32) + 1e-30) * ~gone
    return (left / left.sum(axis=-1, keepdims=True)).astype(fates.dtype)


def _residuals(points: Array, controls: Array) -> tuple[Array, Array]:
    """In units of the control's own, and the matrix that whitens them so."""
    count = min(_NEIGHBOURS, len(controls) - 1)
    reference, residuals = points[controls], points.astype(np.float32)
    for rows in in_parts(len(points), _CELLS_AT_ONCE):
        residuals[rows] -= reference[nearest(points[rows], reference, count)].mean(axis=1)
    residuals[controls] = reference - reference[nearest(reference, reference, count + 1)[:, 1:]].mean(axis=1)
    own = residuals[controls].astype(float)
    size = own.shape[1]
    # A few control cells cannot tell so many covariances, so as many made-up cells have the same noise every way.
    covariance = (own.T @ own + (np.square(own).mean() + 1e-12) * size * np.eye(size)) / (len(own) + size)
    whiten = np.linalg.inv(np.linalg.cholesky(covariance)).T.astype(np.float32)
    return residuals @ whiten, whiten


def _far_out(residuals: Array, group: Array) -> tuple[Array, Array]:
    """Which cells lie far out in the direction of the other cells of their group. Also each group's direction."""
    weight = np.einsum("ij,ij->i", residuals, residuals)
    weight = np.minimum(weight, 4 * residuals.shape[1])  # far cells count for more, but no stray one for very much
    sums = group_sums(residuals * weight[:, None], group)
    is_far = np.zeros(len(group), bool)
    for rows in in_parts(len(group), _CELLS_AT_ONCE):
        own = residuals[rows]
        others = sums[group[rows]] - own * weight[rows, None]
        along = np.einsum("ij,ij->i", own, others) / (np.linalg.norm(others, axis=1) + 1e-9)
        is_far[rows] = _is_far(along[:, None], own)[:, 0]
    return is_far, sums / (np.linalg.norm(sums, axis=1, keepdims=True) + 1e-9)


def _is_far(along: Array, residuals: Array) -> Array:
    """``along`` is cells × directions. A cell that is noisy all round, as a shallow one is, must go further."""
    size = residuals.shape[1]
    noise = (np.einsum("ij,ij->i", residuals, residuals)[:, None] - along**2) / max(size - 1, 1)
    return along > _FAR * np.sqrt(np.maximum(noise, 1))


def _odd(belonging: Array, size: Array) -> Array:
    """Shallow cells are all explained worse, so each is ranked among the cells of its own depth."""
    count = int(np.clip(len(size) * _ODD // 5, 1, _DEPTH_STRATA))
    edges = np.quantile(size, np.arange(1, count) / count)
    limit = pd.Series(belonging).groupby(np.searchsorted(edges, size)).transform("quantile", _ODD)
    return belonging <= limit.to_numpy()


def _most_like(points: Array, others: Array, gone: Array) -> Array:
    """The nearest of the others to each point, once the direction in which the points have gone is taken out."""
    gone = gone / (np.linalg.norm(gone) + 1e-30)
    points, others = (each - np.outer(each @ gone, gone) for each in (points, others))
    return nearest(points, others, 1)[:, 0]
