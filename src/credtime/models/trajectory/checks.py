"""Whether to trust a trajectory's shape."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.errors import InputError, listing
from credtime.fit import ARBITRARY_DIRECTION, Diagnostics, Finding
from credtime.labels import MOST_LINEAGES
from credtime.models.trajectory.account import Account, with_cells
from credtime.models.trajectory.curves import arc_length
from credtime.models.trajectory.fates import path_shares
from credtime.models.trajectory.geodesics import Geodesics
from credtime.models.trajectory.network import Network
from credtime.models.trajectory.plan import TENTATIVE, Plan, Terminal
from credtime.models.trajectory.tree import NEAR
from credtime.numerics.whitening import noise_whitening
from credtime.prepare.gene_maps import Ring
from credtime.prepare.nuisance.cycle import PLAIN_HOLE

_SURE = 0.6  # the support that another sample of cells would hardly undo
_BACK_TO_BACK = -0.35  # a cosine


def check_ring(ring: Ring | None, cycle: bool | None, may_loop: bool) -> tuple[bool, list[Finding]]:
    """Whether the genes show a ring that is the process, for a loop to be fitted where the search finds no shape."""
    if cycle is not None or ring is None or ring.beside:
        return bool(cycle), []
    genes = f"a cycle of {len(ring.genes):,} genes ({listing(ring.genes[:5])}, ...)"
    message = f"The cells follow {genes}, and little else. Set cycle=True for the loop, or cycle=False if it is none."
    return may_loop and ring.depth > PLAIN_HOLE, [Finding("caution", "loop", message)]


def check_shape(account: Account, branches: int | str, *, needs_a_root: bool) -> Diagnostics:
    plan, lineages = account.plan, account.labels.lineages
    findings = _describe(plan, lineages) + ([] if needs_a_root else _check_start(plan, lineages))
    missed = [name for name, end in zip(account.left_out.index, plan.left_out, strict=True) if end.support >= _SURE]
    if any(end.name for end in plan.ends):
        findings += _check_named(plan, missed)
    elif missed:
        findings.append(_over_the_limit(len(lineages), len(missed)))
    elif branches == "auto":
        findings += _check_support(plan, lineages)
    if branches != "auto" and len(lineages) < int(branches):
        message = (
            f"The data supports {len(lineages)} of the {branches} lineages asked for. The others never part clearly."
        )
        findings.append(Finding("caution", "unsupported", message))
    if tentative := [name for name in account.left_out.index if name not in missed and branches != 1]:
        message = f"Less clear ends were not fitted: {listing(tentative)}. The table 'candidates' has their cells."
        findings.append(Finding("note", "candidates", message))
    if needs_a_root:
        candidates = with_cells(pd.concat([account.start, account.ends]))
        message = f"{ARBITRARY_DIRECTION.message} The data's ends are candidates: {candidates}. The first was used."
        findings.append(ARBITRARY_DIRECTION._replace(message=message))
    support = min((end.support for end in plan.ends if end.name is None), default=1.0)
    return Diagnostics(findings, {"shape_support": support}, plan.skeleton.shape)


def require_own_arms(plan: Plan) -> None:
    """Each of several starts must begin a path, and not lie along one."""
    skeleton = plan.skeleton
    meet_and_stop = np.isin(skeleton.targets[skeleton.is_arm], skeleton.ends).any()
    part = skeleton.parts_at(skeleton.starts)
    for start, node, own in zip(plan.starts, skeleton.starts, part, strict=True):
        others = [other.name for other, its in zip(plan.starts, part, strict=True) if its == own and other is not start]
        first = skeleton.leaving(node)[0]
        is_stub = len(skeleton.segments[first].path) == 2
        is_on_the_way = is_stub and (meet_and_stop or (skeleton.is_arm[first] and _lies_between(plan, start)))
        if others and (start.evidence < TENTATIVE or is_on_the_way):
            raise InputError(
                f"root: {start.name!r} is no start of its own: it lies on the path from {listing(others)}. "
                "Leave it out, or name cells from the beginning of its own arm."
            )


def _lies_between(plan: Plan, start: Terminal) -> bool:
    """Whether the way from another start to the firmest end passes this one."""
    geodesics = Geodesics.of(plan.points, [each.last for each in plan.starts if each is not start])
    way = geodesics.path_to_far_side(max(plan.ends, key=lambda each: each.evidence).last)
    distance = np.linalg.norm(way - geodesics.hoods.smoothed[start.last].mean(axis=0), axis=1)
    return bool(distance.min() < distance[0] / 3)


def require_own_cells(plan: Plan, networks: Sequence[Network], weights: Sequence[Array]) -> None:
    """A named end must be a lineage of its own, and hold its own cells. ``weights`` are each fold's p(state | cell)."""
    ends, by_end = plan.ends, np.eye(len(plan.ends))[plan.skeleton.route_ends]
    named = [end for end in ends if end.name is not None]
    folds = list(zip(networks, weights, strict=True))
    for end in named:
        apart = np.mean([_apart(*fold, end.last, [other.last for other in ends]) for fold in folds], axis=0)
        apart[[other.name == end.name for other in ends]] = np.inf
        if apart.min() < NEAR and (twin := ends[apart.argmin()].name):
            raise InputError(f"ends: {end.name!r} and {twin!r} are one end: their cells are alike. Leave one out.")
    for end in named:
        fates = np.mean([each[end.last] @ path_shares(network) @ by_end for network, each in folds], axis=0)
        votes = np.bincount(fates.argmax(axis=1), minlength=len(ends)) / len(fates)
        is_own = np.array([other.name == end.name for other in ends])
        if votes[is_own].sum() < 0.5:
            rival = ends[int(np.argmax(votes - is_own))].name or "another end"
            raise InputError(
                f"ends: {end.name!r} is no end of its own. Only {votes[is_own].sum():.0%} of its cells lead to it, "
                f"and others lie on the way to {rival!r}. Leave it out, or name only its most mature cells."
            )


def _apart(network: Network, weights: Array, cells: Array, groups: Sequence[Array]) -> Array:
    """The distance in noise sd from where the network puts these cells to where it puts each group."""
    centres = np.array([weights[group].mean(axis=0) @ network.states.places for group in (cells, *groups)])
    return np.linalg.norm(centres[1:] - centres[0], axis=1)


def _describe(plan: Plan, lineages: Sequence[str]) -> list[Finding]:
    skeleton, names = plan.skeleton, listing(lineages)
    messages = {
        "tree": f"The cells follow a tree with {len(lineages)} lineages: {names}.",
        "graph": f"The cells follow routes that part and meet again, or come from several starts, to {names}.",
        "forest": f"The cells follow {skeleton.parts.max() + 1} unconnected processes, which end in {names}.",
    }
    findings = [Finding("note", "lineages", messages[skeleton.shape])] if skeleton.shape in messages else []
    for end in skeleton.returns:
        name = lineages[skeleton.ends.index(end)]
        message = (
            f"The start lies on a ring, and the lineage {name!r} leads back to it. Which way round the cells go is "
            "arbitrary unless unspliced counts or capture_time= set it. cycle=True fits the ring alone."
        )
        findings.append(Finding("note", "loop", message))
    return findings


def _check_start(plan: Plan, lineages: Sequence[str]) -> list[Finding]:
    """Two lineages that leave the root at once, and back to back, are one path with the root partway along it."""
    skeleton, whiten = plan.skeleton, noise_whitening(plan.covariance)
    trunk = skeleton.segments[0]
    sides = skeleton.leaving(skeleton.segments[0].target)
    if skeleton.shape != "tree" or len(sides) != 2 or arc_length(trunk.path @ whiten)[-1] > NEAR:
        return []
    first, second = (np.subtract(*skeleton.segments[side].path[:3][[-1, 0]]) @ whiten for side in sides)
    if first @ second > _BACK_TO_BACK * np.linalg.norm(first) * np.linalg.norm(second):
        return []
    message = (
        "The root is not at an end: it lies partway along a path, and time runs from it both ways. If the process "
        f"starts in one of {listing(lineages)}, make that the root. The table 'ends' has a cell for each."
    )
    return [Finding("caution", "root_inside", message)]


def _check_named(plan: Plan, missed: Sequence[str]) -> list[Finding]:
    findings = []
    if missed:
        message = f"Some cells end elsewhere, at {listing(missed)}, and are given a named fate. Name that end too."
        findings.append(Finding("caution", "fork", message))
    if len(plan.ends) > 1 and (unseen := [end.name for end in plan.ends if end.name and end.evidence < TENTATIVE]):
        message = f"The genes alone show no end at {listing(unseen)}. Leave a passing state out of ends=."
        findings.append(Finding("caution", "unsupported", message))
    return findings


def _over_the_limit(n_fitted: int, n_missed: int) -> Finding:
    is_ours = n_fitted >= MOST_LINEAGES
    message = (
        f"The cells seem to fork into {n_fitted + n_missed} lineages, more than the {n_fitted} fitted, so some are "
        f"misplaced. {'That is the limit: fit one part of the tree at a time.' if is_ours else 'Leave out branches=.'}"
    )
    return Finding("caution", "fork", message)


def _check_support(plan: Plan, lineages: Sequence[str]) -> list[Finding]:
    weak = [name for name, end in zip(lineages, plan.ends, strict=True) if end.support < _SURE]
    message = (
        f"The end {listing(weak)} is only just found, and another seed may lose it. Look at its marker in the table "
        "'ends', and then name the ends (ends=) or their number (branches=)."
    )
    return [Finding("caution", "uncertain_shape", message)] if weak else []
