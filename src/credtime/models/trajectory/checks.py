"""The checks of a trajectory's shape."""

from collections.abc import Sequence

import numpy as np

from credtime.arrays import Array
from credtime.data.components import Ring
from credtime.data.cycle import PLAIN_HOLE
from credtime.errors import InputError, listing
from credtime.fit import Diagnostics, Finding
from credtime.models.trajectory.branching import FoundTree
from credtime.models.trajectory.consensus import Candidate
from credtime.models.trajectory.fates import path_shares
from credtime.models.trajectory.islands import WIDE_GAP, Islands
from credtime.models.trajectory.plan import MOST_LINEAGES, Plan
from credtime.models.trajectory.tree import Tree

TIMED_BY_LINE = Finding(
    "caution",
    "timed_by_line",
    "The gene folds differ about the order along the tree, so the times are mostly those along a line. "
    "Treat the forks as tentative, or set branches=1.",
)
_FIRM = 0.75  # the share of gene folds that must agree on an end, or on its absence
_BARELY = 1.2  # an `End.clarity` that half of the genes would lose
_COMMON_WAY = 0.22
_EARLY_CELLS = 0.25
_ROW = 1.2  # an `Islands.span`: unrelated types give about 1, and three stages from 1.4 to 2
_ONE_END = 2.0  # noise sd


def check_ring(ring: Ring | None, cycle: bool | None, may_loop: bool) -> tuple[bool, list[Finding]]:
    """Whether to fit a loop: where the user has not said, when the cells lie on a ring and follow nothing else."""
    if cycle is not None or ring is None or ring.beside or ring.set_aside:
        return bool(cycle), []
    genes = f"a cycle of {len(ring.genes):,} genes ({listing(ring.genes[:5])}, ...)"
    if may_loop and ring.depth > PLAIN_HOLE:
        return True, [
            Finding("note", "loop", f"The cells go round {genes}, so a loop is fitted. cycle=False prevents that.")
        ]
    message = (
        f"The cells follow {genes}, and little else. Set cycle=True to fit the loop, or cycle=False if it is none."
    )
    return False, [Finding("caution", "loop", message)]


def check_islands(islands: Sequence[Islands], trees: Sequence[Tree], vouched: bool) -> Diagnostics:
    """Unrelated types are islands around no common path. Stages are islands too, but they lie in a row.

    ``trees`` is empty for a line, and ``vouched`` says that the user asked for one, named the ends or gave the times
    of collection.
    """
    gap, n_wide = float(np.median([each.gaps[0] for each in islands])), np.median([each.n_wide for each in islands])
    in_a_row = np.median([each.span for each in islands]) > _ROW
    if trees:
        # A trunk with cells along it is a common way if the islands lie in a row, or if those cells are few.
        is_early = np.median([tree.states.prior @ tree.on.all(axis=1) for tree in trees]) < _EARLY_CELLS
        in_a_row = np.median([_trunk_progress(tree) for tree in trees]) > _COMMON_WAY and (in_a_row or is_early)
    if n_wide >= 2 and not in_a_row and not vouched:
        message = (
            "No trajectory was found: the cells are separate types, with no path of cells between them. Their order "
            "and fates mean nothing. Fit the cells of one process. If the islands are batches, set adjust=, and if "
            "they are stages, capture_time=."
        )
        return Diagnostics([Finding("unreliable", "no_trajectory", message)], {"emptiest_gap": gap}, "none")
    message = (
        f"The cells form separate islands: {gap:.0%} of the way between two of them is empty. The path across that gap "
        "is a guess. Remove unrelated cell types, or set adjust= if the islands are batches."
    )
    return Diagnostics(
        [Finding("caution", "gap", message)] * (gap > WIDE_GAP), {"emptiest_gap": gap}, "tree" if trees else "line"
    )


def check_lineages(plan: Plan, lineages: Sequence[str], left_out: Sequence[str]) -> list[Finding]:
    """Would another seed, other genes or a higher limit change the ends?"""
    count, asked, named = len(lineages), plan.branches != "auto", any(end.name for end in plan.ends)
    findings = []
    if count > 1:
        findings.append(
            Finding("note", "lineages", f"The cells follow a tree with {count} lineages: {listing(lineages)}.")
        )
    missed = [name for name, end in zip(left_out, plan.left_out, strict=True) if end.support >= _FIRM]
    wanted = int(np.median([search.n_clear for search in plan.searches]))
    if named and missed:
        message = (
            f"Some cells end elsewhere, at {listing(missed)}, and are given one of the named fates. Name that too."
        )
        findings.append(Finding("caution", "fork", message))
    elif not named and wanted > count and count == (plan.branches if asked else MOST_LINEAGES):
        remedy = "Set branches='auto'." if asked else "That is the limit: fit one part of the tree at a time."
        message = f"The cells seem to fork into {wanted} lineages, more than the {count} fitted, so some are misplaced."
        findings.append(Finding("caution", "fork", f"{message} {remedy}"))
    elif not named and plan.branches != 1:
        findings += _check_support(plan, lineages, left_out)
    if count > 1 and (unseen := [end.name for end in plan.ends if end.name and not end.support]):
        message = f"The genes alone show no end at {listing(unseen)}. Leave a passing state out of ends=."
        findings.append(Finding("caution", "unsupported", message))
    if asked and count < int(plan.branches):
        message = f"The data supports {count} of the {plan.branches} lineages asked for. The others never part clearly."
        findings.append(Finding("caution", "unsupported", message))
    return findings


def require_own_cells(found: Sequence[FoundTree], ends: Sequence[Candidate]) -> None:
    """A named end must be a lineage of its own, and hold its own cells."""
    named = [(lineage, end) for lineage, end in enumerate(ends) if end.name is not None]
    for lineage, end in named:
        apart = np.mean([_apart(each, end.last, [other.last for other in ends]) for each in found], axis=0)
        apart[lineage] = np.inf
        if apart.min() < _ONE_END and (twin := ends[apart.argmin()].name):
            raise InputError(f"ends: {end.name!r} and {twin!r} are one end: their cells are alike. Leave one out.")
    for lineage, end in named:
        fates = np.mean([each.weights[end.last] @ path_shares(each.tree) for each in found], axis=0)
        votes = np.bincount(fates.argmax(axis=1), minlength=len(ends)) / len(fates)
        if votes[lineage] < 0.5:
            rival = ends[int(np.argmax(votes - np.eye(len(ends))[lineage]))].name or "another end"
            raise InputError(
                f"ends: {end.name!r} is no end of its own. Only {votes[lineage]:.0%} of its cells lead to it, and "
                f"others lie on the way to {rival!r}. Leave it out, or name only its most mature cells."
            )


def _trunk_progress(tree: Tree) -> float:
    """How much of the way to an end the trunk's cells have come, on average."""
    length, cells = tree.lengths(), tree.states.prior * tree.on.all(axis=1)
    return float(np.average(length, weights=cells) / length[tree.tips].mean())


def _apart(found: FoundTree, cells: Array, groups: Sequence[Array]) -> Array:
    """The distance in noise sd from where the tree puts these cells to where it puts each group."""
    places = found.tree.states.means @ found.tree.states.whiten
    centres = np.array([found.weights[group].mean(axis=0) @ places for group in (cells, *groups)])
    return np.linalg.norm(centres[1:] - centres[0], axis=1)


def _check_support(plan: Plan, lineages: Sequence[str], left_out: Sequence[str]) -> list[Finding]:
    """A number that the user gave settles the ends that only just pass."""
    least = _BARELY if plan.branches == "auto" else 0
    weak = [name for name, end in zip(lineages, plan.ends, strict=True) if end.support < _FIRM or end.clarity < least]
    missed = [name for name, end in zip(left_out, plan.left_out, strict=True) if end.support > 1 - _FIRM]
    if len(lineages) == 1:  # folds that put a line's end in different cells agree on its shape
        weak, missed = [], missed * bool(np.mean([len(search.ends) == 1 for search in plan.searches]) < _FIRM)
    doubts = [f"{listing(weak)} is only just found"] * bool(weak)
    doubts += [f"some gene folds also find {listing(missed)}"] * bool(missed)
    message = (
        f"The ends are uncertain: {', and '.join(doubts)}. Another seed, or other genes, may change that. "
        "Naming the ends (ends=) or their number (branches=) settles it."
    )
    return [Finding("caution", "uncertain_shape", message)] * bool(doubts)
