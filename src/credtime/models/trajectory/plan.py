"""Settle the shape to fit, from the search and from what the user asked for. All the gene folds then fit that shape."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, reduce
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from credtime.arrays import Array
from credtime.errors import InputError, listing
from credtime.labels import MOST_LINEAGES
from credtime.models.trajectory.geodesics import Geodesics
from credtime.models.trajectory.kinship import with_clades
from credtime.models.trajectory.network import Network
from credtime.models.trajectory.parts import find_parts
from credtime.models.trajectory.pruning import End, Genes
from credtime.models.trajectory.search import Search, search
from credtime.models.trajectory.skeleton import Skeleton, skeleton_of
from credtime.models.trajectory.states import Cloud
from credtime.models.trajectory.tree import Tree, lay_out
from credtime.numerics.distances import medoid, rows_near
from credtime.numerics.neighbours import closest, nearest
from credtime.numerics.pca import principal_scores
from credtime.runtime.blocks import Block, take_rows

CELLS_OF_A_START = 10  # that stand for one which the user did not give
TENTATIVE = 0.8  # the evidence from which an end is a candidate, and is fitted if the user asks for more lineages
_LOOP_MAJORITY = 0.85  # of the repeats must find a loop, unless the genes show it too
_SUPPORT_SLOPE = 5.0  # of the log odds that an end is real, against its log evidence


@dataclass(frozen=True)
class Terminal:
    """A start or an end."""

    last: Array  # the cells that stand for it
    evidence: float
    share: float = 0.0  # of the cells, on its own states
    name: str | None = None  # the user's
    arm: Array | None = None  # the cells on its own states

    def among(self, rows: Array, n_cells: int) -> "Terminal":
        arm = None if self.arm is None else rows[self.arm]
        return replace(self, last=rows[self.last], share=self.share * len(rows) / n_cells, arm=arm)

    @property
    def support(self) -> float:
        return float(expit(_SUPPORT_SLOPE * np.log(self.evidence + 1e-9)))


class _Arm(NamedTuple):
    """A path that the user named. A lineage that spans several ends has an arm to each."""

    name: str
    cells: Array
    end: End


@dataclass(frozen=True)
class Asked:
    """Cells are given by their positions."""

    starts: Mapping[str, Array]
    ends: Mapping[str, Array]
    branches: int | str
    may_loop: bool
    has_ring: bool = False  # the genes show one
    clades: Sequence[Sequence[str]] = ()  # of named ends
    rough: bool = False  # the shape is only looked at, and not fitted


@dataclass(frozen=True)
class Plan:
    points: Array  # the cells' components, from all the genes
    skeleton: Skeleton
    covariance: Array
    starts: list[Terminal]
    ends: list[Terminal]  # in the order of the skeleton's
    left_out: list[Terminal]  # the firmest first
    counts: Array  # of the firm ends in each repeat of the search
    support: Array  # of each segment

    @cached_property
    def network(self) -> Network:
        return Network.along(self.skeleton, self.covariance)

    @cached_property
    def state(self) -> Array:
        """Each cell's nearest in that network."""
        return self.network.states.misfit(self.points).argmin(axis=1)

    def among(self, points: Array, rows: Array) -> "Plan":
        """The plan of the cells at these ``rows``, as one of all the cells."""
        starts, ends, left_out = (
            [each.among(rows, len(points)) for each in group] for group in (self.starts, self.ends, self.left_out)
        )
        return replace(self, points=points, starts=starts, ends=ends, left_out=left_out)

    def beside(self, other: "Plan") -> "Plan":
        n_repeats = min(len(self.counts), len(other.counts))
        return Plan(
            self.points,
            self.skeleton.beside(other.skeleton),
            (self.covariance + other.covariance) / 2,
            self.starts + other.starts,
            self.ends + other.ends,
            sorted(self.left_out + other.left_out, key=lambda end: -end.evidence),
            self.counts[:n_repeats] + other.counts[:n_repeats],
            np.r_[self.support, other.support],
        )


def pooled_points(folds: Sequence[Array]) -> Array:
    """The components that the folds' have in common, the first of unit variance."""
    points = principal_scores(np.hstack(folds), folds[0].shape[1])
    return (points / points[:, 0].std()).astype(np.float32)


def make_plan(points: Array, logged: Block, asked: Asked, rng: np.random.Generator) -> Plan:
    plans = []
    for names, rows in find_parts(points, asked.starts):
        own = {name: np.flatnonzero(np.isin(rows, cells)) for name, cells in asked.ends.items()}
        ends = {name: cells for name, cells in own.items() if len(cells) > len(asked.ends[name]) / 2}
        starts = {name: np.flatnonzero(np.isin(rows, asked.starts[name])) for name in names}
        values = logged if len(rows) == len(points) else take_rows(logged, rows)
        plan = _plan_part(points[rows], Genes.of(values), replace(asked, starts=starts, ends=ends), rng)
        plans.append(plan.among(points, rows))
    plan = reduce(Plan.beside, plans)
    if missing := set(asked.ends) - {end.name for end in plan.ends}:
        raise InputError(f"ends: the cells of {listing(missing)} lie in several processes. Name each end apart.")
    if len(plan.skeleton.routes) > MOST_LINEAGES:
        raise InputError(
            f"There are {len(plan.skeleton.routes)} routes from the starts to the ends, and the limit is "
            f"{MOST_LINEAGES}. Give fewer starts, set branches=, or fit one part of the cells at a time."
        )
    return plan


def _plan_part(points: Array, genes: Genes, asked: Asked, rng: np.random.Generator) -> Plan:
    (first, root), *others = asked.starts.items()
    found, arms = _search_for(asked, points, genes, rng)
    count = _number_to_add(found, asked)
    if not (count or arms or _settled(found.tree, [], points, {}).joins.size):
        count = 1  # the only thing found was a loop, too faint to outlast the fit
    unfitted = [end for end in found.ends[count:] if end.evidence >= TENTATIVE]
    given = [Terminal(cells, end.evidence, 0, name) for name, cells, end in arms]
    chosen = sorted(found.ends[:count], key=lambda end: -len(end.cells))
    held = {number: arm.cells for number, arm in enumerate(arms) if number >= len(others)}
    tree = _settled(found.tree, [arm.end.number for arm in arms] + [end.number for end in chosen], points, held)
    skeleton = skeleton_of(tree, len(others))
    if asked.clades:
        names = [arm.name for arm in arms]
        clades = [frozenset(np.flatnonzero(np.isin(names, clade)).tolist()) for clade in asked.clades]
        skeleton = with_clades(skeleton, clades)

    def terminal(end: End) -> Terminal:
        return Terminal(end.last, end.evidence, len(end.cells) / len(found.sample), arm=end.cells)

    ends = given[len(others) :] + [terminal(end) for end in chosen]
    for node in skeleton.ends[len(ends) :]:  # where routes meet and stop, or lead back to the start
        place = skeleton.segments[skeleton.entering(node)[0]].path[-2 if node in skeleton.returns else -1]
        ends.append(Terminal(rows_near(points, place, len(points) // 50 + 3), np.inf))
    left_out = [terminal(end) for end in unfitted]
    counts = np.array([sum(end.evidence >= 1 for end in each.ends) + len(each.given) for each in found.repeats])
    counts -= len(others)
    given.insert(0, Terminal(root, np.inf, 0, first))
    support = _segment_support(skeleton, ends, found, points)
    return Plan(points, skeleton, tree.states.covariance, given[: len(asked.starts)], ends, left_out, counts, support)


def _search_for(asked: Asked, points: Array, genes: Genes, rng: np.random.Generator) -> tuple[Search, list[_Arm]]:
    """The search from the first start, and the arms that were named: to the other starts, and then to the ends.

    Where the search finds all the named ends by itself, they keep its paths, so a corrected fit is like the first.
    """
    (_, root), *others = asked.starts.items()
    starts = np.array([medoid(points, cells) for cells in asked.starts.values()])
    majority = (0.5 if asked.has_ring else _LOOP_MAJORITY) if asked.may_loop else None
    geodesics = cache(lambda: Geodesics.of(points, [root]))
    paths = [geodesics().path_to_middle(cells) for _, cells in others]
    found = search(points, genes, starts, paths, majority, rng, rough=asked.rough)
    reached = _reached(asked.ends, found, points)
    if not all(reached.values()):
        paths += [geodesics().path_to_far_side(cells) for cells in asked.ends.values()]
        found = search(points, genes, starts, paths, majority, rng, rough=asked.rough)
        further = _reached(asked.ends, found, points)
        reached = {name: [own, *further[name]] for name, own in zip(further, found.given[len(others) :], strict=True)}

    arms = [_Arm(name, cells, end) for (name, cells), end in zip(others, found.given, strict=False)]
    for name, ends in reached.items():
        cells = asked.ends[name]
        tips = np.array([points[end.last].mean(axis=0) for end in ends if end.n_last])
        tip = closest(points[cells], tips) if len(tips) == len(ends) else np.zeros(len(cells), int)
        arms += [_Arm(name, cells[tip == number], ends[number]) for number in np.unique(tip)]
    taken = {arm.end.number for arm in arms}
    return replace(found, ends=[end for end in found.ends if end.number not in taken]), arms


def _reached(named: Mapping[str, Array], found: Search, points: Array) -> dict[str, list[End]]:
    """For each name, the search's ends that are its own: most of their last cells have it, or most of its are those."""
    reached: dict[str, list[End]] = {name: [] for name in named}
    sampled = [np.unique(found.sample[nearest(points[cells], points[found.sample], 1)]) for cells in named.values()]
    for end in found.ends if named else ():
        shared = [np.isin(cells, end.last).sum() / min(len(cells), end.n_last) for cells in sampled]
        if end.evidence >= TENTATIVE and max(shared) >= 0.5:
            reached[list(named)[np.argmax(shared)]].append(end)
    return reached


def _number_to_add(found: Search, asked: Asked) -> int:
    """With named ends, others are added only up to a number that the user gives."""
    evidence = np.array([end.evidence for end in found.ends])
    if asked.branches == "auto":
        return 0 if asked.ends else min(int(np.sum(evidence >= 1)), MOST_LINEAGES)
    return min(int(np.sum(evidence >= TENTATIVE)), max(int(asked.branches) - len(asked.ends), 0))


def _settled(tree: Tree, numbers: Sequence[int], points: Array, held: Mapping[int, Array]) -> Tree:
    """The tree of these paths alone. Laid out again from fitted paths, it finds its forks anew."""
    cloud = Cloud.of(points)
    for _ in range(2):
        if not numbers and not tree.joins.size:
            break
        tree = lay_out([tree.path(number) for number in numbers], tree.loops(), tree.states.covariance)
        own = tree.on & (tree.on.sum(axis=1, keepdims=True) == 1)
        tree = tree.fitted_to(cloud, [(cells, own[:, number]) for number, cells in held.items()])
        numbers = range(len(numbers))
    return tree


def _segment_support(skeleton: Skeleton, ends: Sequence[Terminal], found: Search, points: Array) -> Array:
    """For a segment that some lineages share, the share of the repeats whose tree has it too."""
    places = np.array([points[end.last].mean(axis=0) for end in ends])
    seen = []
    for each in found.repeats:
        ways = [each.tree.way_to(state) for state in each.tree.states.misfit(places).argmin(axis=1)]
        on = np.array([np.isin(np.arange(len(each.tree.parent)), way) for way in ways]).T
        seen.append((on == skeleton.on_lineage[:, None]).all(axis=2).any(axis=1))
    # The repeats all have the same loops, and their trees say nothing of which lineages lie beyond one.
    support = np.ones(len(skeleton.segments)) if found.tree.joins.size else np.mean(seen, axis=0)
    for number, lineages in enumerate(skeleton.on_lineage):
        if lineages.sum() == 1:
            support[number] = ends[lineages.argmax()].support
    return support
