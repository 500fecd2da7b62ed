"""Find a cycle among the genes, and whether it is the process or runs beside it.

A cycle is a set of genes whose own first two components show a ring. That needs no list of genes. Where cells cycle
more or less strongly the middle fills in, but both cells and genes still point in every direction of the plane. Real
cell cycles are often too noisy for either, so the well-known genes of division are tried as well.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.numerics.pca import Spectrum, leading_axes, varimax
from credtime.numerics.whitening import orthonormal
from credtime.prepare.nuisance.paths import contingency, has_curve, has_path, independent_sources, knn_r2
from credtime.prepare.nuisance.rings import Hole, deepest_holes, goes_around, mutual_neighbours, rim_depth, roundness
from credtime.prepare.weighted import Weighted

DIVISION = (
    r"(?i)MCM[2-7]|PCNA|RRM[12]|TYMS|FEN1|GINS2|CDC6|CDC45|CDT1|UNG|HELLS|DTL|UHRF1|CLSPN|CCNE2|GMNN|DUT|TK1|LIG1|PCLAF|"
    r"KIAA0101|2810417H13RIK|TOP2A|MKI67|CDK1|CCNA2|CCNB[12]|CDC20|UBE2C|BIRC5|NUSAP1|TPX2|AURK[AB]|CENP[AEF]|PLK1|BUB1|"
    r"KIF11|KIF23|CDCA[38]|PRC1|SMC[24]|CKS1B|CKS2|HMGB2|H2AF?X|H2AFZ|H2AZ1"
)
PLAIN_HOLE = 2.5  # standard errors; a Gaussian cloud reaches about 1.5 in its best plane
_DEEP_HOLE = 7.0
_CELLS = 3000
_FEWEST_CELLS = 100
_FEWEST_GENES = 6
_COMPONENTS, _FACTORS = 6, 14  # whose pairs are searched
_CANDIDATES = 3
_REFINEMENTS = 3
_FAINT = 0.14  # a hole's depth over the root of the number of cells; the ends of a noisy line reach 0.1
# Of the genes: a cycle with more is the process, and with nearly all, is no module.
_MOST_BESIDE, _NEARLY_ALL = 0.5, 0.7
# Of what varies in a cycle's genes, the share that follows its phase. A loop of most genes may also have exits.
_PURE, _PURE_LOOP = 0.8, 0.7
_LARGE, _ROUND, _TIED = 0.05, 0.25, 0.5  # of a disc: variance over the first component's, `roundness` and `knn_r2`
_NO_MODULES = 0.08  # `contingency`
_FOLLOWS = 20  # the χ² on six degrees of freedom with which a gene follows the phase


@dataclass(frozen=True)
class Cycle:
    genes: Array  # positions, the clearest first
    depth: float  # of the hole in standard errors; under `PLAIN_HOLE`, the middle is not empty
    rest: Spectrum | None  # of the other genes, if they hold a process of their own


class _Candidate(NamedTuple):
    genes: Array
    hole: Hole
    is_disc: bool = False  # only a cycle if it runs beside a process
    is_known: bool = False  # by its genes' names


def find_cycle(weighted: Weighted, spectrum: Spectrum, names: pd.Index, seed: int) -> Cycle | None:
    """The first cycle that runs beside a process, or else the first that is one."""
    if len(weighted) < _FEWEST_CELLS or len(spectrum.variance) < 2:
        return None
    points = weighted.scores(spectrum.axes, _CELLS)
    loop = None
    for genes, hole, is_disc, is_known in _candidates(weighted, spectrum, points, names):
        rest = None
        if len(genes) < _MOST_BESIDE * len(names):
            rest = weighted.spectrum(seed, ~np.isin(np.arange(len(names)), genes))
            apart = _apart(weighted.scores(rest.axes, _CELLS), hole)
            is_process = has_curve(apart) or (hole.depth > PLAIN_HOLE and has_path(apart))
            is_tied = knn_r2(hole.plane, apart) > _TIED if is_disc else not (is_known or _at_every_phase(apart, hole))
            rest = rest if is_process and not is_tied else None
        cycle = Cycle(genes, hole.depth, rest)
        if rest is not None:
            return cycle
        if len(genes) >= _NEARLY_ALL * len(names) and not is_disc:
            return loop or cycle
        loop = loop or (None if is_disc else cycle)
    return loop


def without_ring(points: Array) -> Array:
    """The first cells' components, less any ring so clear that it would pass for a curve."""
    points = points[:_CELLS] - points[:_CELLS].mean(axis=0)
    planes = list(combinations(range(min(points.shape[1], _COMPONENTS)), 2))
    for hole in _rings_among(points, planes, points, _DEEP_HOLE):
        left = points - _waves(hole) @ (_waves(hole).T @ points)
        turn = leading_axes(left.T @ left, points.shape[1])
        return _apart(points @ turn.astype(np.float32), hole)
    return points


def _rings_among(columns: Array, planes: list[tuple[int, int]], points: Array, depth: float) -> Iterator[Hole]:
    holes = deepest_holes(columns, planes, _CANDIDATES) if planes else []
    holes = [hole for hole in holes if hole.depth > depth]
    links = mutual_neighbours(points) if holes else np.zeros((2, 0), int)
    return (hole for hole in holes if goes_around(links, hole.angle))


def _candidates(weighted: Weighted, spectrum: Spectrum, points: Array, names: pd.Index) -> Iterator[_Candidate]:
    """Each cycle's genes, and the cells in their plane."""
    # Components of like size mix a cycle with the process. Factors with few genes each take them apart again.
    turn = varimax(spectrum.axes[:, :_FACTORS])
    leading, factors = points[:, :_COMPONENTS], points[:, :_FACTORS] @ turn
    columns, first = np.hstack([leading, factors]), leading.shape[1]
    planes = [*combinations(range(first), 2), *combinations(range(first, columns.shape[1]), 2)]
    for found in _rings_among(columns, planes, points, PLAIN_HOLE):
        if ring := _settled(weighted, points, found):
            yield ring
    known = np.flatnonzero(names.astype(str).str.fullmatch(DIVISION))
    if len(known) >= _FEWEST_GENES:
        hole = _own_plane(weighted, known, weighted.covariance[np.ix_(known, known)])
        genes = _followers(weighted, points, hole)[0]
        if np.isin(known, genes).sum() >= max(_FEWEST_GENES, len(known) / 2):
            yield _Candidate(genes, hole, is_known=True)
    yield from _discs(weighted, points, factors, spectrum.axes[:, :_FACTORS] @ turn)


def _discs(weighted: Weighted, points: Array, factors: Array, loadings: Array) -> Iterator[_Candidate]:
    """Large planes in which both the cells and the genes point in every direction."""
    large = np.flatnonzero(factors.var(axis=0) > _LARGE * points[:, 0].var())
    pairs = [list(pair) for pair in combinations(large, 2)]
    unit = (factors - factors.mean(axis=0)) / factors.std(axis=0)
    rounded = [min(roundness(unit[:, pair]), roundness(loadings[:, pair], signed=False)) for pair in pairs]
    if max(rounded, default=0) < _ROUND / 2:
        return
    hole = Hole(0, unit[:, pairs[int(np.argmax(rounded))]])
    for _ in range(_REFINEMENTS):
        if (refined := _refined(weighted, points, hole)) is None:
            return
        genes, hole = refined.genes, refined.hole
    plane = hole.plane - hole.plane.mean(axis=0)
    # Noise can fill a ring's hole and still leave its cells near one radius, in a way that no two modules would.
    rim = Hole(rim_depth(plane), plane)
    is_rim = hole.depth > PLAIN_HOLE / 2 and rim.depth > 2 * PLAIN_HOLE and roundness(plane) > 2 * _ROUND
    if (
        is_rim
        and contingency(independent_sources(plane)).max() > _NO_MODULES
        and _is_cycle(weighted, points, genes, rim)
    ):
        yield _Candidate(genes, rim)
    if min(roundness(plane), roundness(weighted.along(plane).T[genes], signed=False)) > _ROUND:
        yield _Candidate(genes, hole, is_disc=True)


def _settled(weighted: Weighted, points: Array, hole: Hole) -> _Candidate | None:
    """Go back and forth between a ring and its genes. A stretch of a line or a tree that only looks closed opens up."""
    for _ in range(_REFINEMENTS):
        if (refined := _refined(weighted, points, hole)) is None or refined.hole.depth <= PLAIN_HOLE:
            return None
        genes, hole = refined.genes, refined.hole
    if hole.depth < _FAINT * np.sqrt(len(points)) and len(genes) < _NEARLY_ALL * len(weighted.covariance):
        return None
    return _Candidate(genes, hole) if _is_cycle(weighted, points, genes, hole) else None


def _refined(weighted: Weighted, points: Array, hole: Hole) -> _Candidate | None:
    """The genes that follow this phase, and the plane that they give it. None if they are too few."""
    genes, courses = _followers(weighted, points, hole)
    return _Candidate(genes, _own_plane(weighted, genes, courses)) if len(genes) >= _FEWEST_GENES else None


def _is_cycle(weighted: Weighted, points: Array, genes: Array, hole: Hole) -> bool:
    """Whether the ring is closed in all components, and these genes follow it and little else."""
    n_genes = len(weighted.covariance)
    own = weighted.scores(weighted.spectrum(0, np.isin(np.arange(n_genes), genes)).axes, _CELLS)
    by_phase = np.square(weighted.along(_waves(hole))).sum(axis=0) - 6 * np.diag(weighted.covariance)
    # The genes that pulse along a line close a ring, but then its other genes follow the phase even more.
    if own.shape[1] < 2 or by_phase[genes].sum() < by_phase.sum() / 2:
        return False
    is_pure = _share(own, hole) > (_PURE if len(genes) < _NEARLY_ALL * n_genes else _PURE_LOOP)
    return is_pure and all(goes_around(mutual_neighbours(each), hole.angle) for each in (points, own))


def _share(points: Array, hole: Hole) -> float:
    """The share of these components' variance that follows the phase."""
    centred = points - points.mean(axis=0)
    return float(np.square(_waves(hole).T @ centred).sum() / np.square(centred).sum())


def _own_plane(weighted: Weighted, genes: Array, values: Array) -> Hole:
    """The cells in the leading plane of ``values``, which has a column for each of these genes."""
    axes = np.zeros((len(weighted.covariance), 2), np.float32)
    axes[genes] = np.linalg.svd(values, full_matrices=False)[2][:2].T
    plane = weighted.scores(axes, _CELLS)
    plane /= plane.std(axis=0) + 1e-30
    hole = deepest_holes(plane, [(0, 1)], 1)[0]
    return hole if hole.depth > PLAIN_HOLE else Hole(hole.depth, plane)


def _waves(hole: Hole) -> Array:
    """A basis for what follows the phase."""
    turns = np.outer(hole.angle, [1, 2]) if hole.depth > PLAIN_HOLE else np.zeros((len(hole.plane), 0))
    columns = np.hstack([hole.plane, np.cos(turns), np.sin(turns)])
    return orthonormal(columns - columns.mean(axis=0))


def _apart(points: Array, hole: Hole) -> Array:
    """The components that do not mostly follow the phase."""
    centred = points - points.mean(axis=0)
    return points[:, np.square(_waves(hole).T @ centred).sum(axis=0) < np.square(centred).sum(axis=0) / 2]


def _at_every_phase(process: Array, hole: Hole) -> bool:
    """Whether the process varies alike all round the ring. If not, the ring is a part of it, such as two routes."""
    sectors = np.array_split(np.argsort(hole.angle), 8)
    spread = [process[cells, :3].var(axis=0).sum() for cells in sectors]
    return bool(min(spread) > max(spread) / 2)


def _followers(weighted: Weighted, points: Array, hole: Hole) -> tuple[Array, Array]:
    """The genes that follow the phase more than they follow all else, and how each follows its `_waves`."""
    waves, unit = _waves(hole), orthonormal(points - points.mean(axis=0))
    vectors, left, _ = np.linalg.svd(unit - waves @ (waves.T @ unit), full_matrices=False)
    others, variance = vectors[:, left > 0.7], np.diag(weighted.covariance) + 1e-30
    courses, besides = np.split(weighted.along(np.hstack([waves, others])), [waves.shape[1]])
    by_phase, by_others = (np.square(part).sum(axis=0) / variance for part in (courses, besides))
    order = np.argsort(-by_phase, kind="stable")
    genes = order[(by_phase > np.maximum(_FOLLOWS, by_others - others.shape[1]))[order]]
    return genes, courses[:, genes]
