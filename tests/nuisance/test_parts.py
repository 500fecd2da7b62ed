import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

from credtime.models.ouija.panel import Panel
from credtime.numerics.pca import Spectrum, gene_weights, leading_axes, noise_edge
from credtime.prepare.formula.design import design
from credtime.prepare.nuisance.batches import learn_effects
from credtime.prepare.nuisance.columns import learn_nuisance, replay_nuisance
from credtime.prepare.nuisance.paths import dependence, has_path
from credtime.prepare.nuisance.rings import deepest_holes, goes_around, mutual_neighbours
from credtime.prepare.weighted import Weighted


def curve(rng, time, n_genes=300):
    shape = np.cos(np.pi * np.outer(time, [1, 2, 3])) * [1, 0.5, 0.25]
    return shape @ rng.normal(0, 0.7, (3, n_genes)) + rng.normal(size=(len(time), n_genes))


def weighted(values):
    return Weighted.of((values - values.mean(axis=0)).astype(np.float32))


def test_noise_edge_is_marchenko_and_pasturs():
    assert noise_edge(np.full(500, 2.0), 2000) == pytest.approx(2 * (1 + 0.5) ** 2, rel=1e-3)


@pytest.mark.parametrize("rank", [0, 4, 60])
def test_components_above_the_noise_are_counted(rank):
    rng = np.random.default_rng(rank)
    values = rng.normal(size=(1500, rank)) @ rng.normal(0, 0.15, (rank, 500))
    values += rng.normal(size=(1500, 500)) * rng.uniform(0.5, 1.5, 500)
    assert len(Spectrum.of(np.cov(values.T).astype(np.float32), 1500, 0).variance) == rank


@pytest.mark.parametrize("mean_count", [0.2, 50])
def test_weighted_values_act_as_if_they_were_formed(mean_count):
    rng = np.random.default_rng(0)
    logged = np.log1p(rng.poisson(mean_count * rng.gamma(4, 0.25, (3200, 1)), (3200, 170))).astype("f4")
    columns, effect = stats.zscore(rng.normal(size=(3200, 3))).astype("f4"), rng.normal(0, 0.1, (3, 170)).astype("f4")
    first = Weighted.of(logged, columns[:, :1], effect[:1])
    left = logged - logged.mean(axis=0, dtype=float) - columns[:, :1] @ effect[:1]
    np.testing.assert_allclose(first.gene_weights, gene_weights(left.var(axis=0)), rtol=1e-4)
    squares = np.square(left * first.gene_weights).sum(axis=1)
    np.testing.assert_allclose(first.cell_weights, (np.median(squares) / squares).clip(0.3, 1), rtol=1e-4)

    matrix, left = first.less(columns[:, 1:], effect[1:]), left * first.gene_weights - columns[:, 1:] @ effect[1:]
    values, axes, directions = (
        left * matrix.cell_weights[:, None],
        rng.normal(size=(170, 4)),
        rng.normal(size=(2000, 2)),
    )
    np.testing.assert_allclose(matrix.covariance, values.T @ values / 3200, atol=1e-5)
    np.testing.assert_allclose(matrix.scores(axes, 1700), left[:1700] @ axes, atol=1e-3)
    np.testing.assert_allclose(matrix.along(directions), directions.T @ values[:2000], atol=1e-3)


@pytest.mark.parametrize("kind", ["label", "measurement"])
def test_an_effect_is_found_although_its_column_follows_time(kind):
    rng = np.random.default_rng(1)
    time, effect = rng.random(2000), rng.normal(0, 0.6, 300)
    column = time + rng.normal(0, 0.25, 2000)
    column = (column > 0.5).astype(float) if kind == "label" else column
    values = curve(rng, time) + np.outer(column, effect)
    centred, matrix = (column - column.mean())[:, None].astype("f4"), weighted(values)
    found = learn_effects(matrix, centred, 0, asked=False).by_column[0] / matrix.gene_weights
    regression = np.linalg.lstsq(centred, values)[0][0]
    assert np.linalg.norm(found - effect) < 0.2 * np.linalg.norm(effect) < 0.2 * np.linalg.norm(regression - effect)


def test_a_ring_is_told_from_branches_that_cross():
    rng = np.random.default_rng(2)
    angle = rng.uniform(0, 2.3 * np.pi, 1500)
    ring = np.column_stack([np.cos(angle), np.sin(angle), 0 * angle]) + rng.normal(0, 0.1, (1500, 3))
    spiral = ring + np.outer(angle, [0, 0, 0.3])
    (hole,) = deepest_holes(ring, [(0, 2), (0, 1)], 1)
    assert hole.depth > 10
    assert abs(np.mean(np.exp(1j * (hole.angle - angle)))) > 0.9
    assert goes_around(mutual_neighbours(ring), hole.angle)
    assert not goes_around(mutual_neighbours(spiral), hole.angle)
    assert deepest_holes(rng.normal(size=(1500, 3)), [(0, 1), (0, 2), (1, 2)], 1)[0].depth < 2


def test_dependence_is_the_alignment_of_gaussian_kernels():
    rng = np.random.default_rng(6)
    along = rng.uniform(-1, 1, 1500)
    sources = stats.zscore(np.column_stack([along, rng.normal(along**2, 0.1), rng.gamma(6, size=1500)]))
    kernels = [np.exp(-np.square(column[:, None] - column)) for column in sources.T]
    centred = np.array([(k - k.mean(axis=0) - k.mean(axis=1)[:, None] + k.mean()).ravel() for k in kernels])
    found = dependence(sources.astype("f4"))
    assert found[0, 1] == pytest.approx(np.corrcoef(centred)[0, 1], rel=0.15)
    assert np.abs(found[2]).max() < 0.005


@pytest.mark.parametrize("gap", [1.1, 2])
def test_a_component_converges_however_near_the_noise(gap):
    rng = np.random.default_rng(7)
    axes = np.linalg.qr(rng.normal(size=(800, 800)))[0]
    gram = axes * np.r_[5, gap, rng.random(798)] @ axes.T
    assert abs(leading_axes(gram.astype("f4"), 2, 0, gap)[:, 1] @ axes[:, 1]) > 0.99


def test_modules_are_no_path():
    rng = np.random.default_rng(3)
    modules, along = rng.gamma(6, size=(1000, 3)), rng.normal(size=1000)
    assert not has_path(modules)
    assert has_path(np.column_stack([along, along**2]) + rng.normal(0, 0.2, (1000, 2)))
    assert has_path(np.column_stack([20 * rng.random(1000), modules]))


def test_a_design_is_held_once_for_each_kind_of_cell():
    rng = np.random.default_rng(4)
    obs = pd.DataFrame({"donor": rng.choice(list("abc"), 500), "Lane": rng.integers(2, size=500)})
    _, stored, rows = learn_nuisance(obs, "donor + C(lane)")
    whole = design(obs, "donor + C(lane)", "adjust").matrix
    assert len(rows.distinct) == 6
    np.testing.assert_array_equal(rows.distinct[rows.of_cell], whole)
    np.testing.assert_allclose(stored["centre"], whole.mean(axis=0))
    again = replay_nuisance(obs[::-1], stored)
    np.testing.assert_array_equal(again.distinct[again.of_cell], whole[::-1])


@pytest.mark.parametrize("family", ["counts", "continuous"])
def test_ouija_leaves_in_batches_that_are_days(family):
    rng = np.random.default_rng(5)
    time = rng.random(500)
    counts = rng.poisson(0.5 + 12 * expit(rng.choice([-12, 12], 10) * (time[:, None] - rng.uniform(0.2, 0.8, 10))))
    days = np.eye(4)[(4 * time + rng.normal(0, 0.4, 500)).clip(0, 3).astype(int)][:, 1:]
    values = counts if family == "counts" else np.log1p(counts)
    assert np.abs(Panel.learn(values, np.ones(500), days - days.mean(axis=0), family).effect).max() < 0.4
    for few in (1, 2):
        assert np.isfinite(Panel.learn(values[:, :few], np.ones(500), days - days.mean(axis=0), family).effect).all()
