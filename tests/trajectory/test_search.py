"""The parts of the search, on small inputs whose answer is plain."""

import numpy as np
import pytest

from credtime.models.trajectory.clock import readings
from credtime.models.trajectory.fates import path_shares
from credtime.models.trajectory.geodesics import Geodesics, _sweep
from credtime.models.trajectory.loops import find_loops
from credtime.models.trajectory.network import Network
from credtime.models.trajectory.pruning import Genes
from credtime.models.trajectory.search import search
from credtime.models.trajectory.skeleton import skeleton_of
from credtime.models.trajectory.tree import lay_out

START, FORK, UP, DOWN, FAR = [0, 0], [10, 0], [20, 10], [20, -10], [30, 0]


def laid(paths, loops=()):
    return lay_out([np.array(path, float) for path in paths], [np.array(loop, float) for loop in loops], np.eye(2))


def corners(skeleton):
    """Each segment's two ends, to the nearest ten."""
    return [tuple(np.round(each.path[[0, -1]], -1).astype(int).ravel()) for each in skeleton.segments]


def cells_on(*strokes, noise=0.1):
    """Cells along straight strokes, in the first two of eight coordinates. The first cell is the first point."""
    rng = np.random.default_rng(0)
    points = np.vstack([np.linspace(*np.array(stroke) / 10, 250) for stroke in strokes])
    points = np.pad(points, [(0, 0), (0, 6)])
    return (points + rng.normal(0, noise, points.shape) * (np.arange(len(points)) > 0)[:, None]).astype(np.float32)


def test_the_sweep_finds_each_peak_and_the_pass_that_leads_to_a_higher_one():
    height = np.array([0, 5, 2, 9, 1, 4, 3.0])
    neighbours = [[j for j in (i - 1, i + 1) if 0 <= j < 7] for i in range(7)]
    indptr, indices = np.cumsum([0, *map(len, neighbours)]), np.concatenate(neighbours)
    owner, saddle = np.zeros(7, np.int64), np.zeros(7)
    _sweep(np.argsort(-height), indptr, indices, height, np.full(7, -1), owner, saddle)
    assert list(owner) == [3, 1, 3, 3, 3, 5, 5]
    assert list(saddle[[1, 3, 5]]) == [2, 0, 1]


def test_the_peaks_of_a_fork_are_its_tips():
    points = cells_on((START, FORK), (FORK, UP), (FORK, DOWN))
    peaks = Geodesics.of(points, [np.array([0])]).peaks()
    assert {(2, 1), (2, -1)} <= {tuple(place) for place in np.round(points[peaks, :2]).astype(int)}


@pytest.mark.parametrize(
    ("strokes", "count"),
    [
        ([(START, FORK), (FORK, UP), (FORK, DOWN)], 0),
        ([(START, FORK), (FORK, UP), (FORK, DOWN), (UP, FAR), (DOWN, FAR)], 1),
        ([(START, UP), (START, DOWN), (START, FAR), (UP, FAR), (DOWN, FAR)], 2),
    ],
)
def test_loops_are_counted(strokes, count):
    loops = find_loops(Geodesics.of(cells_on(*strokes), [np.array([0])]))
    assert lay_out([np.linspace(np.zeros(8), np.eye(8)[0], 3)], loops, 0.01 * np.eye(8)).joins.shape[1] == count


def test_a_sheet_has_no_loop():
    points = np.random.default_rng(0).normal(0, 0.05, (1500, 8)).astype(np.float32)
    points[:, :2] += np.random.default_rng(1).uniform(0, 3, (1500, 2))
    assert find_loops(Geodesics.of(points, [np.array([points.sum(axis=1).argmin()])])) == []


@pytest.mark.parametrize(("twig", "count"), [([15, 1], 1), ([15, 9], 2)])
def test_a_twig_is_an_end_only_if_it_clears_the_noise(twig, count):
    points = cells_on((START, [15, 0]), ([15, 0], FAR), ([15, 0], twig))
    no_genes = Genes.of(np.zeros((len(points), 0), np.float32))
    found = search(points, no_genes, np.array([0]), [], None, np.random.default_rng(0))
    assert sum(end.evidence >= 1 for end in found.ends) == count


def test_paths_are_laid_out_in_even_steps_and_share_their_beginning():
    tree = laid([[START, [1, 0], [15, 0], [15, 15]], [START, [15, 0], [15, -12]]])
    along = np.arange(21) * 1.5
    np.testing.assert_allclose(tree.path(0)[:-1], np.c_[along.clip(0, 15), (along - 15).clip(0)], atol=1e-5)
    np.testing.assert_allclose(tree.path(1)[-2], [15, -12], atol=1e-5)
    assert tree.on.all(axis=1).sum() in (11, 12)  # they can be told apart a step after the corner


@pytest.mark.parametrize(
    ("paths", "loops", "other_starts", "shape", "segments"),
    [
        ([[START, FAR]], [], 0, "line", [(0, 0, 30, 0)]),
        ([[START, FORK, UP], [START, FORK, DOWN]], [], 0, "tree", [(0, 0, 10, 0), (10, 0, 20, 10), (10, 0, 20, -10)]),
        ([[UP, FORK, DOWN], [UP, FORK, START]], [], 1, "graph", [(20, 10, 10, 0), (20, -10, 10, 0), (10, 0, 0, 0)]),
        ([], [[FORK, UP, FAR, DOWN, FORK]], 0, "loop", [(10, 0, 10, 0)]),
        (
            [[START, FORK, UP, FAR, [40, 0]]],
            [[START, FORK, UP, FAR, DOWN, FORK, START]],
            0,
            "graph",
            [(0, 0, 10, 0), (10, 0, 30, 0), (10, 0, 30, 0), (30, 0, 40, 0)],
        ),
        ([], [[START, FORK, UP, FAR, DOWN, FORK, START]], 0, "graph", [(0, 0, 10, 0), (10, 0, 30, 0), (10, 0, 30, 0)]),
    ],
)
def test_segments_run_away_from_the_starts(paths, loops, other_starts, shape, segments):
    skeleton = skeleton_of(laid(paths, loops), other_starts)
    assert (skeleton.shape, corners(skeleton)) == (shape, segments)


@pytest.fixture
def fork():
    network = Network.along(skeleton_of(laid([[START, FORK, UP], [START, FORK, DOWN]])), np.eye(2))
    return network, np.array([2.0, 4, 1])[network.segment] / np.bincount(network.segment)[network.segment]


def test_fates_follow_the_cells_beyond_a_fork(fork):
    network, cells = fork
    network.states.prior[:] = cells / cells.sum()
    # Four cells in five lie on the first branch, and a tenth of each chance is spread evenly.
    np.testing.assert_allclose(path_shares(network), np.array([[0.77, 0.23], [1, 0], [0, 1]])[network.segment])


def test_the_three_readings_of_time_on_unequal_branches(fork):
    network, cells = fork
    pace, counts, together = readings(network, cells, 2)[0][:, network.skeleton.ends]
    assert min(*pace, *together, counts[0]) > 0.9  # the branches are as long
    assert counts[1] == pytest.approx(4 / 7, abs=0.07)  # the thin one is over once the thick one has had as many cells
