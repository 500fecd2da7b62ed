"""Find a cycle among the genes, and whether it is the process or runs beside it.

A cycle is a set of genes whose own first two components show a ring. That needs no list of genes. Where cells cycle
more or less strongly the middle fills in, but both cells and genes still point in every direction of the plane. Real
cell cycles are often too noisy for either, so the well-known genes of division are tried as well.

A bend of a curve or a tree can look round too. But then the other genes follow its angle, and they ignore a cycle's.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtri

from credtime.arrays import Array
from credtime.numerics.pca import Spectrum, varimax
from credtime.numerics.whitening import orthonormal
from credtime.prepare.nuisance.paths import FOLLOWS, N_FACTORS, N_LEADING, has_curve, has_path
from credtime.prepare.nuisance.rings import Hole, deepest_holes, goes_around, mutual_neighbours, roundness
from credtime.prepare.sampling import FEWEST_CELLS, SAMPLE_CELLS
from credtime.prepare.weighted import Weighted

DIVISION = (
    r"(?i)MCM[2-7]|PCNA|RRM[12]|TYMS|FEN1|GINS2|CDC6|CDC45|CDT1|UNG|HELLS|DTL|UHRF1|CLSPN|CCNE2|GMNN|DUT|TK1|LIG1|PCLAF|"
    r"KIAA0101|2810417H13RIK|TOP2A|MKI67|CDK1|CCNA2|CCNB[12]|CDC20|UBE2C|BIRC5|NUSAP1|TPX2|AURK[AB]|CENP[AEF]|PLK1|BUB1|"
    r"KIF11|KIF23|CDCA[38]|PRC1|SMC[24]|CKS1B|CKS2|HMGB2|H2AF?X|H2AFZ|H2AZ1"
)
PLAIN_HOLE = 2.5  # standard errors; a Gaussian cloud reaches about 1.5 in its best plane
_FEWEST_GENES = 6
_TRIALS = 3  # of holes, and of rounds between a plane and its genes
_ROUND = 0.25  # `roundness`
_FAINT = 0.14  # a hole's depth over the root of the number of cells; the ends of a noisy line reach 0.12
_NEARLY_ALL = 0.75  # of the genes, or of the components' variance: a ring that holds so much is the process


@dataclass(frozen=True)
class Cycle:
    genes: Array  # positions, the clearest first
    depth: float  # of the hole in standard errors; under `PLAIN_HOLE`, the middle is not empty
    rest: Spectrum | None  # of the other genes, if they hold a process of their own


class _Candidate(NamedTuple):
    genes: Array
    hole: Hole
    is_ring: bool = False  # one can walk round an empty middle
    is_known: bool = False  # by its genes' names


def find_cycle(weighted: Weighted, spectrum: Spectrum, points: Array, names: pd.Index, seed: int) -> Cycle | None:
    """All cycles that run beside a process, as one, or else the first that is the process.

    ``points`` are the first cells on the spectrum's axes.
    """
    if len(weighted) < FEWEST_CELLS or len(spectrum.variance) < 2:
        return None
    beside = loop = None
    for genes, hole, is_ring, is_known in _candidates(weighted, spectrum, points, names):
        if beside is not None:
            if np.isin(genes, beside.genes).mean() > 0.5:
                continue
            genes = pd.unique(np.r_[beside.genes, genes])
        is_apart = is_known  # cells often divide at one stage only
        if len(genes) < len(names) / 2:
            rest = weighted.spectrum(seed, ~np.isin(np.arange(len(names)), genes))
            others = weighted.scores(rest.axes, SAMPLE_CELLS)
            is_apart = is_known or _share(others, hole) < FOLLOWS
            others = _apart(others, hole)
            if is_apart and (has_curve(others) or (is_ring and has_path(others))):
                beside = Cycle(genes, hole.depth, rest)
        if is_known or (is_ring and (is_apart or _share(points, hole) > _NEARLY_ALL)):
            loop = loop or Cycle(genes, hole.depth, None)
    return beside or loop


def _candidates(weighted: Weighted, spectrum: Spectrum, points: Array, names: pd.Index) -> Iterator[_Candidate]:
    """Each cycle's genes, and the cells in their plane: rings, the genes of division, and then a disc."""
    # Components of like size mix a cycle with the process. Factors with few genes each take them apart again.
    turn = varimax(spectrum.axes[:, :N_FACTORS])
    loadings = spectrum.axes[:, :N_FACTORS] @ turn
    factors = points[:, :N_FACTORS] @ turn
    columns = np.hstack([factors, points[:, :N_LEADING]])
    pairs = list(combinations(range(len(turn)), 2))
    leading = combinations(range(len(turn), columns.shape[1]), 2)
    links = cache(partial(mutual_neighbours, points))

    def is_ring(hole: Hole) -> bool:
        return hole.depth > PLAIN_HOLE and goes_around(links(), hole.angle)

    for hole in filter(is_ring, deepest_holes(columns, [*leading, *pairs], _TRIALS)):
        found = _settled(weighted, points, hole)
        if found is None or not is_ring(found.hole):
            continue
        # An on/off module makes two copies of a line, and their blurred ends close a faint ring.
        if found.hole.depth > _FAINT * np.sqrt(len(points)) or len(found.genes) > _NEARLY_ALL * len(names):
            yield found._replace(is_ring=True)

    known = np.flatnonzero(names.astype(str).str.fullmatch(DIVISION))
    if len(known) >= _FEWEST_GENES:
        hole = _own_plane(weighted, known, weighted.covariance[np.ix_(known, known)])
        genes = _followers(weighted, points, hole)[0]
        if np.isin(known, genes).sum() >= max(_FEWEST_GENES, len(known) / 2):
            yield _Candidate(genes, hole, is_known=True)

    unit = (factors - factors.mean(axis=0)) / factors.std(axis=0)
    rounded = {pair: roundness(unit[:, pair], loadings[:, pair]) for pair in pairs}
    pair = max(rounded, key=rounded.__getitem__)
    if rounded[pair] > _ROUND and (found := _settled(weighted, points, Hole(0, unit[:, pair]))):
        plane = found.hole.plane - found.hole.plane.mean(axis=0)
        if roundness(plane, weighted.along(plane).T[found.genes]) > _ROUND:
            yield found


def _settled(weighted: Weighted, points: Array, hole: Hole) -> _Candidate | None:
    """Go back and forth between a plane and its genes. A stretch of a tree that only looks closed opens up."""
    for _ in range(_TRIALS):
        genes, courses = _followers(weighted, points, hole)
        if len(genes) < _FEWEST_GENES:
            return None
        hole = _own_plane(weighted, genes, courses)
    return _Candidate(genes, hole)


def _share(points: Array, hole: Hole) -> float:
    """The share of these components' variance that follows the phase."""
    centred = points - points.mean(axis=0)
    return float(np.square(_waves(hole).T @ centred).sum() / (np.square(centred).sum() + 1e-30))


def _own_plane(weighted: Weighted, genes: Array, values: Array) -> Hole:
    """The cells in the leading plane of ``values``, which has a column for each of these genes."""
    axes = np.zeros((len(weighted.covariance), 2), np.float32)
    axes[genes] = np.linalg.svd(values, full_matrices=False)[2][:2].T
    plane = weighted.scores(axes, SAMPLE_CELLS)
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


def _followers(weighted: Weighted, points: Array, hole: Hole) -> tuple[Array, Array]:
    """The genes that follow the phase more than they follow all else, and how each follows its `_waves`."""
    waves, unit = _waves(hole), orthonormal(points - points.mean(axis=0))
    vectors, left, _ = np.linalg.svd(unit - waves @ (waves.T @ unit), full_matrices=False)
    others, variance = vectors[:, left > 0.7], np.diag(weighted.covariance) + 1e-30
    courses, besides = np.split(weighted.along(np.hstack([waves, others])), [waves.shape[1]])
    by_phase, by_others = (np.square(part).sum(axis=0) / variance for part in (courses, besides))
    order = np.argsort(-by_phase, kind="stable")
    by_chance = chdtri(waves.shape[1], 1 / len(variance))  # one gene
    genes = order[(by_phase > np.maximum(by_chance, by_others - others.shape[1]))[order]]
    return genes, courses[:, genes]
