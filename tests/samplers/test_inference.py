"""The optimiser, the NUTS adapter, the checks of chains and the placing of cells, on targets with known answers."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from credtime.engine import nuts
from credtime.engine.convergence import check_chains
from credtime.engine.optimise import climb, climb_many, draw_checked, laplace
from credtime.engine.orders import compare_orders
from credtime.engine.placing import cell_keys, place_cells


def gaussian(precision):
    return lambda x: (-0.5 * x @ precision @ x, -precision @ x)


def test_many_starts_find_the_higher_peak():
    def density(x):
        low, high = stats.norm.pdf(x[0], -2), 3 * stats.norm.pdf(x[0], 3)
        return np.log(low + high), (low * (-2 - x) + high * (3 - x)) / (low + high)

    assert climb(density, np.array([-3.0])).position == pytest.approx(-2, abs=0.05)
    best = climb_many(density, list(np.linspace(-4, 4, 6)[:, None]), keep=2, steps=5)[0]
    assert best.position == pytest.approx(3, abs=0.05)
    assert best.height == pytest.approx(density(best.position)[0], abs=1e-5)


@pytest.mark.parametrize("n_groups", [5, 100])
def test_laplace_recovers_a_gaussian_of_groups_and_shared_directions(n_groups):
    rng, size = np.random.default_rng(0), 3 * n_groups + 1
    table, root = np.arange(size - 1).reshape(3, -1).T, np.eye(size) / 10
    root[table[:, :, None], table[:, None]] = 0.2 * np.eye(3) + rng.uniform(-0.05, 0.05, (n_groups, 3, 3))
    shared = np.linalg.qr(rng.standard_normal((size, 2)))[0]
    root = root @ (np.eye(size) + 3 * shared @ shared.T)
    precision = np.linalg.inv(root @ root.T)
    fitted = laplace(gaussian(precision), np.zeros(size), table, rng)
    whitened = np.linalg.eigvalsh(fitted.scale.T @ precision @ fitted.scale)
    np.testing.assert_allclose(whitened, 1, atol=1e-6 if n_groups == 5 else 0.35)
    assert draw_checked(gaussian(precision), fitted, 100, rng)[1] < 0.05


def test_the_check_rejects_a_gaussian_for_a_steep_walled_density():
    def density(x):
        return -np.sum(x**2 / 2 + x**4), -x - 4 * x**3

    rng = np.random.default_rng(0)
    assert draw_checked(density, laplace(density, np.zeros(6), np.arange(6)[:, None], rng), 100, rng)[1] > 1


def test_nuts_draws_a_skewed_density_and_repeats_itself():
    def log_gamma(x):
        return np.sum(3 * x - np.exp(x)), 3 - np.exp(x)

    starts, effort = [np.zeros(2), np.ones(2)], nuts.Effort(50, 1500, 6)
    chains = nuts.sample(log_gamma, starts, effort, 5)
    assert chains.draws.shape == (2, 1500, 2)
    assert stats.kstest(np.exp(chains.draws[:, ::5]).ravel(), stats.gamma(3).cdf).pvalue > 1e-3
    np.testing.assert_array_equal(chains.draws, nuts.sample(log_gamma, starts, effort, 5).draws)


def test_nuts_counts_divergences_at_a_wall():
    def walled(x):
        return (-0.5 * x @ x if x[0] < 0.5 else -np.inf), -x

    assert nuts.sample(walled, [-np.ones(2)], nuts.Effort(50, 200, 6), 0).divergences > 0


def test_chains_are_judged_by_their_known_autocorrelation():
    draws = np.random.default_rng(0).standard_normal((4, 1000, 100))
    for i in range(1, 1000):
        draws[:, i] += 0.5 * draws[:, i - 1]
    measures, findings = check_chains(draws)
    assert measures["ess_median"] == pytest.approx(4000 / 3, rel=0.1)
    assert not findings
    draws[0] += 4
    assert [(f.level, f.code) for f in check_chains(draws)[1]] == [("unreliable", "chains_disagree")]


def test_a_reversed_order_is_a_rival_only_when_direction_matters():
    times = [np.arange(20.0), -np.arange(20.0)]
    assert compare_orders(times, [0, -1], directed=True).is_rivalled
    assert not compare_orders(times, [0, -30], directed=True).is_rivalled
    assert not compare_orders(times, [0, -1], directed=False).is_rivalled


def test_cells_are_drawn_from_their_weights_and_independently():
    law = stats.beta(2, 5)
    weights = np.float32(np.diff(law.cdf(np.linspace(0, 1, 129))))
    keys = cell_keys(pd.Index(["same name"] * 300), 0)
    placed = place_cells(lambda cells: lambda _: np.tile(weights, (300, 1)), np.zeros(20), 10, keys)
    np.testing.assert_allclose(placed.summary[0], [law.mean(), *law.ppf([0.025, 0.975])], atol=1e-3)
    assert stats.kstest(placed.draws.ravel(), law.cdf).pvalue > 1e-3
    assert placed.draws.mean(axis=0).std() == pytest.approx(law.std() / np.sqrt(300), rel=0.2)
