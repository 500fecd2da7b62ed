"""Each fast routine beside a slow and obvious one."""

import numpy as np
import pandas as pd
import pytest
from scipy import spatial, special, stats

from credtime.engine.graph import NeighbourGraph
from credtime.engine.grid import midpoints
from credtime.engine.place import place
from credtime.models.trajectory.fitted import FittedFold
from credtime.models.trajectory.states import Cloud, States, apply_hint, weigh
from credtime.numerics.neighbours import nearest
from credtime.numerics.pca import fold_loadings
from credtime.numerics.ranks import ranks
from credtime.prepare.cells import Cells
from credtime.prepare.genes import assign_folds, most_variable
from credtime.prepare.nuisance.depth import depth_effect
from credtime.runtime.blocks import Blocks


@pytest.mark.parametrize(("n_points", "k", "copies"), [(700, 8, 1), (5, 5, 1), (300, 280, 1), (20, 8, 30)])
def test_nearest_neighbours_are_a_k_d_trees(n_points, k, copies):
    points = np.tile(np.random.default_rng(0).normal(size=(n_points, 5)).astype(np.float32), (copies, 1))
    found = nearest(points, points, k)
    distance = np.linalg.norm(points[found] - points[:, None], axis=2)
    np.testing.assert_allclose(distance, spatial.KDTree(points).query(points, k)[0], atol=1e-4)
    assert all(len(set(row)) == k for row in found)


def test_ranks_are_scipys():
    values = np.random.default_rng(1).integers(5, size=30)
    np.testing.assert_allclose(ranks(values), (stats.rankdata(values) - 0.5) / 30)


def test_islands_are_bridged():
    points = np.random.default_rng(2).normal(size=(300, 3)) + 50 * (np.arange(300) // 100)[:, None]
    graph = NeighbourGraph.of(points)
    assert graph.gap > 10
    assert np.isfinite(graph.distance_from(np.array([0]))).all()


def test_fold_loadings_are_the_svd_of_the_other_genes():
    rng = np.random.default_rng(3)
    values = (rng.normal(size=(400, 3)) * [3, 2, 1]) @ rng.normal(size=(3, 500)) + rng.normal(size=(400, 500))
    fold = np.arange(500) % 5
    for f, loadings in enumerate(
        fold_loadings((values.T @ values).astype(np.float32), [fold != f for f in range(5)], 3, 0)
    ):
        assert not loadings[fold == f].any()
        expected = np.linalg.svd(values[:, fold != f], full_matrices=False)[2][:3]
        np.testing.assert_allclose(np.abs(expected @ loadings[fold != f]), np.eye(3), atol=1e-3)


def test_depth_effect_is_the_derivative_under_thinning():
    counts = np.random.default_rng(4).poisson([0.3, 2, 10], (500, 3))

    def mean_after(kept):
        left = np.arange(40)[:, None, None]
        return (stats.binom.pmf(left, counts, kept) * np.log1p(left / kept)).sum(axis=0).mean(axis=0)

    found = depth_effect(np.log1p(counts).astype(np.float32), np.ones(500))[0]
    np.testing.assert_allclose(found, (mean_after(1) - mean_after(0.9999)) / 1e-4, rtol=2e-3)


def test_folds_follow_the_names():
    names = pd.Index([f"g{i}" for i in range(53)])
    fold = assign_folds(names, np.arange(53), 0)
    assert np.ptp(np.bincount(fold)) == 1
    np.testing.assert_array_equal(assign_folds(names[::-1], np.arange(53), 0), fold[::-1])
    assert sorted(assign_folds(names[:6], np.arange(6), 0)) == list(range(6))


@pytest.mark.parametrize("scaled", [False, True])
def test_variable_genes_are_found_also_after_scaling(scaled):
    rng = np.random.default_rng(5)
    values = rng.normal(rng.uniform(3, 9, 400), 1, (500, 400))
    values[:, :30] += rng.normal(size=(500, 1))
    values = stats.zscore(values) if scaled else values
    assert list(most_variable(Blocks.of(values), pd.Index(np.arange(400).astype(str)), 30, 0)) == list(range(30))


def test_draws_are_calibrated_given_the_track():
    """Simulation-based calibration: with the track known, the true time ranks uniformly among a cell's draws."""
    rng, n_cells, n_steps = np.random.default_rng(7), 4000, 64

    def curve(time):
        return np.column_stack([np.cos(3 * time), np.sin(3 * time), np.zeros((len(time), 8))])

    states = States(curve(midpoints(n_steps)), 0.04 * np.eye(10), np.full(n_steps, 1 / n_steps))
    time = rng.random(n_cells)
    points = (curve(time) + rng.normal(0, 0.2, (n_cells, 10))).astype(np.float32)
    keys = rng.integers(2**63, size=n_cells).astype(np.uint64)
    none, no_genes = np.zeros((n_cells, 0)), np.zeros(0, bool)
    cells = Cells(none, no_genes, no_genes, time, keys, np.ones(n_cells), none, none, fold=0, coordinates=(points,))
    draws = place(FittedFold(states, np.linspace(0, 1, n_steps + 1), 10, no_genes), cells).draws
    deciles = np.bincount((draws[:, :19] < time[:, None]).sum(axis=1) // 2, minlength=10)
    assert stats.chisquare(deciles).pvalue > 1e-3
    # Cells are independent within a draw, so the mean over cells hardly moves.
    assert draws.mean(axis=0).std() < 2 * draws.std(axis=1).mean() / np.sqrt(n_cells)


@pytest.fixture
def states():
    means = np.array([[0, 0], [1, 0], [2, 1], [3, 2], [2, -1]], float)
    return States(means, 0.3 * np.eye(2), np.array([3, 2, 2, 2, 1]) / 10)


def test_states_are_weighed_as_scipy_weighs_them(states):
    points = np.random.default_rng(8).normal(1, 1, (20, 2)).astype(np.float32)
    squares = spatial.distance.cdist(points, states.means, "mahalanobis", VI=np.linalg.inv(states.covariance)) ** 2
    np.testing.assert_allclose(states.misfit(points), squares, rtol=1e-4, atol=1e-4)


def test_the_weighing_kernel_and_a_hint_are_one_softmax():
    rng = np.random.default_rng(10)
    misfit, precision, prior = rng.uniform(0, 200, (301, 37)), rng.uniform(0, 2, 301), rng.dirichlet(np.ones(37))
    log_joint = np.log(prior) - precision[:, None] * misfit / 2
    weights, evidence = weigh(misfit, precision, prior)
    np.testing.assert_allclose(evidence, special.logsumexp(log_joint, axis=1), atol=1e-4)
    cost = rng.uniform(0, 8, (50, 37))
    apply_hint(weights, np.arange(50), cost)
    log_joint[:50] -= cost
    np.testing.assert_allclose(weights, special.softmax(log_joint, axis=1), atol=1e-4)


def test_an_unpenalised_round_of_em_gives_weighted_means_and_their_scatter(states):
    points = np.random.default_rng(9).normal(1, 1, (400, 2)).astype(np.float32)
    weights, cloud = states.posterior(points), Cloud(points, np.zeros(2))
    means = np.array([np.average(points, axis=0, weights=column) for column in weights.T])
    offsets = points[:, None] - means
    expected = np.einsum("cs,csi,csj->ij", weights, offsets, offsets) / (400 - 2)
    np.testing.assert_allclose(cloud.noise_about(means, *cloud.totals(weights), 0), expected, rtol=1e-3, atol=1e-5)
