"""Whether to trust a trajectory's lineages."""

from collections.abc import Sequence

import numpy as np

from credtime.arrays import Array
from credtime.errors import InputError, listing
from credtime.fit import Finding
from credtime.models.trajectory.branching import FoundTree
from credtime.models.trajectory.consensus import Candidate
from credtime.models.trajectory.fates import path_shares
from credtime.models.trajectory.plan import MOST_LINEAGES, Plan

TIMED_BY_LINE = Finding(
    "caution",
    "timed_by_line",
    "The gene folds differ about the order along the tree, so the times are mostly those along a line. "
    "Treat the forks as tentative, or set branches=1.",
)
_FIRM = 0.75  # the share of gene folds that must agree on an end, or on its absence
_BARELY = 1.2  # an `End.clarity` that half of the genes would lose
_ONE_END = 2.0  # noise sd


def check_lineages(plan: Plan, lineages: Sequence[str], left_out: Sequence[str]) -> list[Finding]:
    """Would another seed, other genes or a higher limit change the ends?"""
    count, findings = len(lineages), []
    if count > 1:
        message = f"The cells follow a tree with {count} lineages: {listing(lineages)}."
        findings.append(Finding("note", "lineages", message))
    if any(end.name for end in plan.ends):
        findings += _check_named(plan, left_out)
    elif over_the_limit := _check_limit(plan):
        findings += over_the_limit
    elif plan.branches != 1:
        findings += _check_support(plan, lineages, left_out)
    if plan.branches != "auto" and count < int(plan.branches):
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


def _apart(found: FoundTree, cells: Array, groups: Sequence[Array]) -> Array:
    """The distance in noise sd from where the tree puts these cells to where it puts each group."""
    places = found.tree.states.means @ found.tree.states.whiten
    centres = np.array([found.weights[group].mean(axis=0) @ places for group in (cells, *groups)])
    return np.linalg.norm(centres[1:] - centres[0], axis=1)


def _check_named(plan: Plan, left_out: Sequence[str]) -> list[Finding]:
    findings = []
    if missed := [name for name, end in zip(left_out, plan.left_out, strict=True) if end.support >= _FIRM]:
        message = f"Some cells end elsewhere, at {listing(missed)}, and are given a named fate. Name that end too."
        findings.append(Finding("caution", "fork", message))
    if len(plan.ends) > 1 and (unseen := [end.name for end in plan.ends if end.name and not end.support]):
        message = f"The genes alone show no end at {listing(unseen)}. Leave a passing state out of ends=."
        findings.append(Finding("caution", "unsupported", message))
    return findings


def _check_limit(plan: Plan) -> list[Finding]:
    limit = MOST_LINEAGES if plan.branches == "auto" else int(plan.branches)
    wanted = int(np.median([search.n_clear for search in plan.searches]))
    if len(plan.ends) < limit or wanted <= limit:
        return []
    remedy = (
        "That is the limit: fit one part of the tree at a time." if limit == MOST_LINEAGES else "Set branches='auto'."
    )
    message = f"The cells seem to fork into {wanted} lineages, more than the {limit} fitted, so some are misplaced."
    return [Finding("caution", "fork", f"{message} {remedy}")]


def _check_support(plan: Plan, lineages: Sequence[str], left_out: Sequence[str]) -> list[Finding]:
    """A number that the user gave settles the ends that only just pass."""
    least = _BARELY if plan.branches == "auto" else 0
    weak = [name for name, end in zip(lineages, plan.ends, strict=True) if end.support < _FIRM or end.clarity < least]
    missed = [name for name, end in zip(left_out, plan.left_out, strict=True) if end.support > 1 - _FIRM]
    if len(lineages) == 1:  # folds that put a line's end in different cells agree on its shape
        if np.mean([len(search.ends) == 1 for search in plan.searches]) >= _FIRM:
            return []
        weak = []
    doubts = [f"{listing(weak)} is only just found"] if weak else []
    if missed:
        doubts.append(f"some gene folds also find {listing(missed)}")
    message = (
        f"The ends are uncertain: {', and '.join(doubts)}. Another seed, or other genes, may change that. "
        "Naming the ends (ends=) or their number (branches=) settles it."
    )
    return [Finding("caution", "uncertain_shape", message)] if doubts else []
