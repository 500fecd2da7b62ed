"""Whether the root and the capture times agree with each other, and with the genes."""

from collections.abc import Mapping

import numpy as np

from credtime.arrays import Array
from credtime.engine.columns import FEWEST_IN_A_GROUP
from credtime.engine.confounders import N_LEADING, leading_points
from credtime.engine.contract import Fitted, Hints
from credtime.errors import listing
from credtime.fit import ARBITRARY_DIRECTION, Finding
from credtime.numerics.groups import group_means, renumbered
from credtime.numerics.ranks import ranks, spearman
from credtime.prepare.recipe import Prepared

_LATE = 0.4  # of the order that is left after the root's own cells
LATE_ROOT = 0.3  # the share of the cells that may come before the root
_STRAYS = 0.15  # the share of a root's cells that may come late
_MOST_STAGES = 12
_SHORTCUT = 0.75  # another order of the stages must cut the steps that it replaces to this share


def check_direction(hints: Hints, fitted: Fitted) -> list[Finding]:
    if hints.capture is not None or fitted.directed:
        return []
    if hints.root is None and (fitted.closed or not hints.ends):
        return [ARBITRARY_DIRECTION]
    message = (
        "The root sets phase 0, but the direction around the cycle is arbitrary. Unspliced counts or capture_time= "
        "set it."
    )
    return [Finding("note", "cycle_direction", message)] if fitted.closed else []


def check_hints(hints: Hints, time: Array, earliest: Array, prepared: Prepared) -> list[Finding]:
    """For an open curve. ``earliest`` is the share of the order before the interval of each of the root's cells."""
    findings = [] if hints.root is None else _check_roots(hints.root, hints.root_parts, earliest)
    if hints.capture is not None:
        timed = np.isfinite(hints.capture[prepared.sample.position] + time[prepared.sample.position])
        rows, points = prepared.sample.position[timed], leading_points(prepared)[timed, :N_LEADING]
        findings += _check_capture(hints.capture[rows], time[rows], points, hints.root is not None)
    if hints.capture is not None and hints.root is not None and not findings:
        findings += _check_root_against_capture(hints.root, hints.capture, time)
    return findings if hints.root is None else _check_root(hints.root, time, earliest) + findings


def _check_root(root: Array, time: Array, earliest: Array) -> list[Finding]:
    """A noisy cell is not late unless its interval also leaves out the first half of what it may follow."""
    before = float(np.sum(time < np.median(time[root])) / np.isfinite(time).sum())
    if before < LATE_ROOT + root.mean() / 2 or np.median(earliest) < LATE_ROOT / 2:
        return []
    message = f"The root is not at an end: {before:.0%} of the cells come before it. Check the root."
    return [Finding("caution", "root_inside", message)]


def _check_roots(root: Array, parts: Mapping[str, Array], earliest: Array) -> list[Finding]:
    """Some of the root comes first and some surely late. Where all of it is late, another check speaks."""
    is_late = np.zeros(len(root), bool)
    is_late[root] = earliest > root.mean() + _LATE * (1 - root.mean())
    late_parts = [name for name, cells in parts.items() if is_late[cells].mean() > 0.5]
    if 0 < len(late_parts) < len(parts):
        found = f"{listing(late_parts)} comes late in the order, and the rest of the root early"
    elif _STRAYS < is_late[root].mean() < 1 - _STRAYS:
        found = f"{is_late[root].mean():.0%} of its cells come late in the order, and the others early"
    else:
        return []
    message = f"The root lies in two places: {found}. The direction of time is in doubt. Give one starting state."
    return [Finding("caution", "roots_disagree", message)]


def _check_root_against_capture(root: Array, capture: Array, time: Array) -> list[Finding]:
    timed = np.isfinite(capture + time)
    root, order = root[timed], ranks(capture[timed])
    if not root.any() or np.median(order[root]) < 0.5 or np.median(ranks(time[timed])[root]) < 0.25:
        return []
    message = (
        "The root's cells were collected late and do not come first, so root= and capture_time= contradict each other. "
        "Check both, or give only one."
    )
    return [Finding("unreliable", "root_against_capture", message)]


def _check_capture(capture: Array, time: Array, points: Array, has_root: bool) -> list[Finding]:
    if len(np.unique(capture)) < 2:  # among the sample's cells
        return []
    if spearman(capture, time) < -0.2:
        other = "root=" if has_root else "ends="
        message = f"The order runs against the capture times, so {other} and capture_time= contradict each other."
        return [Finding("unreliable", "root_against_capture", f"{message} Check both, or give only one.")]
    stage, names = _stages(capture)
    if len(names) < 2 or not points.size:
        return []
    points, stage = points[stage >= 0].astype(float), stage[stage >= 0]
    sizes, means = np.bincount(stage), group_means(points, stage)
    within = np.square(points - means[stage]).sum(axis=0) / (len(stage) - len(sizes))
    between = sizes @ np.square(means - np.average(means, 0, sizes)) / (len(sizes) - 1)
    if (between / (within + 1e-12)).max() < 2 + 10 / (len(sizes) - 1):  # about the largest F that chance gives
        message = "The capture times have nothing to do with the genes. Check the column, or leave capture_time= out."
        return [Finding("caution", "capture_unrelated", message)]
    error = within.sum() * (1 / sizes[:, None] + 1 / sizes)
    distance = np.sqrt(np.square(means[:, None] - means).sum(axis=2) + 4 * error)  # small steps count for little
    if stretch := _misplaced(distance):
        first, last = names[stretch[0]], names[stretch[1]]
        message = (
            f"The genes put the capture times from {first:g} to {last:g} in the opposite order. Check the labels for "
            "a swap; if the cells return to an earlier state, read the order with care."
        )
        return [Finding("caution", "capture_against_genes", message)]
    return []


def _stages(capture: Array) -> tuple[Array, Array]:
    """Each cell's stage, or -1 in one too small to judge, and each stage's typical time."""
    stage = renumbered(capture)
    if stage.max() >= _MOST_STAGES:
        stage = renumbered((ranks(capture) * _MOST_STAGES).astype(int))
    is_large = np.bincount(stage) >= FEWEST_IN_A_GROUP
    names = np.array([np.median(capture[stage == each]) for each in np.flatnonzero(is_large)])
    return np.where(is_large, np.cumsum(is_large) - 1, -1)[stage], names


def _misplaced(distance: Array) -> tuple[int, int] | None:
    """The run of stages, if any, whose reversal makes the path through them all much shorter."""
    n_stages, padded = len(distance), np.pad(distance, 1)  # the path's ends are free
    best, least = None, _SHORTCUT
    for first in range(1, n_stages):
        for last in range(first + 1, n_stages + (first > 1)):
            as_given = padded[first - 1, first] + padded[last, last + 1]
            if (ratio := (padded[first - 1, last] + padded[first, last + 1]) / as_given) < least:
                best, least = (first - 1, last - 1), ratio
    return best
