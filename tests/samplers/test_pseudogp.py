import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import credtime as ct
from credtime.engine.curve import best_coefficients, spline_basis
from credtime.engine.grid import midpoints
from credtime.errors import InputError
from credtime.models.pseudogp import kernels, model, monotone


def arc(n_cells=150, turns=0.5, sd=0.15, seed=0):
    rng = np.random.default_rng(seed)
    time = rng.random(n_cells)
    angle = 2 * np.pi * turns * time
    points = np.column_stack([np.cos(angle), np.sin(angle)]) * (1 + 2 * (turns > 1) * time[:, None])
    obs = pd.DataFrame({"time": time}, [f"c{i}" for i in range(n_cells)])
    return anndata.AnnData(obs=obs, obsm={"X_pca": rng.normal(points, sd)}, uns={"root": obs["time"].idxmin()})


@pytest.fixture(scope="module")
def fitted():
    adata = arc()
    return adata, ct.tl.pseudogp(adata, root=adata.uns["root"])


@pytest.mark.parametrize("level", [40, 90, 110])
def test_spline_evidence_matches_the_exact_process(level):
    rng = np.random.default_rng(0)
    time, variance, size = rng.random(60), 0.2, model.N_SPLINES
    x = np.sin(3 * time) + rng.normal(0, 0.4, 60)
    covariance = np.exp(-model.ROUGHNESS[level] * np.subtract.outer(time, time) ** 2) + variance * np.eye(60)
    prior = kernels.Prior(*model._processes(), model.ROUGHNESS, np.zeros(1, np.int64), 1.0, 1.0, False)
    gram, sums = kernels._statistics(x[:, None].copy(), time, size)
    np.testing.assert_allclose(sums[0], x @ spline_basis(time, size), atol=1e-12)
    gain = kernels._factor(prior, level, gram, sums, 0, variance, gram * 0, np.empty(size))
    exact = stats.multivariate_normal(cov=covariance).logpdf(x)
    assert gain + stats.norm.logpdf(x, 0, np.sqrt(variance)).sum() == pytest.approx(exact, abs=0.02)


def from_the_prior(time, constrained, rng):
    """λ and two curves at these times: of the exact process or, by rejection, of the splines that are in order."""
    while True:
        roughness = rng.exponential(1 / rng.gamma(5, 1 / 10), 2)
        if not constrained:
            processes = np.exp(-roughness[:, None, None] * np.subtract.outer(time, time) ** 2) + 1e-9 * np.eye(
                len(time)
            )
            return roughness, (np.linalg.cholesky(processes) @ rng.standard_normal((2, len(time), 1)))[..., 0].T
        levels = np.abs(np.log(model.ROUGHNESS / roughness[:, None])).argmin(axis=1)
        roots = np.linalg.cholesky(model._processes()[0][levels]).swapaxes(1, 2)
        coefficients = np.linalg.solve(roots, rng.standard_normal((2, model.N_SPLINES, 1)))[..., 0]
        if (np.abs(np.sign(np.diff(coefficients)).sum(axis=1)) == model.N_SPLINES - 1).all():
            return roughness, spline_basis(time, model.N_SPLINES) @ coefficients.T


@pytest.mark.slow
@pytest.mark.parametrize("constrained", [False, True])
def test_posterior_is_calibrated(constrained):
    """Simulation-based calibration, with statistics that have no direction."""
    ranks = []
    for rng in np.random.default_rng(611).spawn(200):
        time, variance = stats.truncnorm.rvs(-0.5, 0.5, 0.5, 1, 12, random_state=rng), 1 / rng.gamma(1, size=2) + 0.01
        roughness, curves = from_the_prior(np.r_[time, 0.5], constrained, rng)
        points = rng.normal(curves[:-1], np.sqrt(variance))
        template = model.Model(points, np.zeros(2), (5, 10), constrained)
        draws = model.sample(template, rng.random(12), rng, burn=50, draws=39, thin=8).curves
        cell = [rng.choice(midpoints(64), p=model.weights(points[:1], 64, draw)[0]) for draw in draws]
        middle = model.mean_curves(draws, np.array([0.5]))[:, 0, 0]
        drawn = [draws[:, 0, -1], draws[:, 1, -2], middle, np.abs(np.subtract(cell, 0.5))]
        truth = [roughness[0], variance[1], curves[-1, 0], abs(time[0] - 0.5)]
        ranks.append((truth > np.array(drawn).T).sum(axis=0))
    for column in np.array(ranks).T:  # correct code fails each about once in 1,000 seeds
        assert stats.chisquare(np.bincount(column // 5, minlength=8)).pvalue > 1e-3


def test_without_signal_the_times_keep_their_prior():
    """The warps and the grid's correction must both leave N(0.5, 1) on [0, 1] as it is."""
    rng, size = np.random.default_rng(0), model.N_SPLINES
    points, time, kept = np.zeros((8, 1)), rng.random(8), []
    prior = kernels.Prior(1e12 * np.eye(size)[None], np.zeros(1), np.ones(1), np.zeros(1, np.int64), 1.0, 1.0, False)
    flat, variance, level = np.zeros((1, size)), np.ones(1), np.zeros(1, np.int64)
    for _ in range(4000):
        kernels.draw_times(points, flat, variance, np.zeros((1, 2), np.float32), time, rng.random((8, 2)))
        noise = kernels.Noise.draw(3, 8, 1, size, rng)
        for i in range(3):
            kernels.draw_curves(points, time, flat, variance, level, prior, noise, i)
        kept.append(time.copy())
    assert np.var(kept) == pytest.approx(stats.truncnorm(-0.5, 0.5).var(), rel=0.015)  # a uniform's is 3.4% more


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_matches_stan(shared, seed):
    stan = pd.read_csv(shared / "reference" / "pseudogp_hsmm.csv", index_col=0)
    adata = anndata.AnnData(obs=stan[[]], obsm={"X_le": stan[["le1", "le2"]].to_numpy()})
    fit = ct.tl.pseudogp(adata, use_rep="X_le", root=stan["mean"].idxmin(), rng=seed)
    draws = adata.obsm["pseudotime_draws"]
    assert np.abs(adata.obs["pseudotime"] - stan["mean"]).mean() < 0.015
    assert np.median(draws.std(axis=1) / stan["sd"]) == pytest.approx(1, abs=0.1)
    assert draws.mean(axis=0).std() == pytest.approx(0.020, rel=0.25)
    assert "winding_rival" in [finding.code for finding in fit.diagnostics.findings]


def test_recovers_an_arc_without_expression(fitted):
    adata, fit = fitted
    obs = adata.obs
    assert obs["pseudotime"].corr(obs["time"], method="spearman") > 0.97
    assert obs["time"].between(obs["pseudotime_lower"], obs["pseudotime_upper"]).mean() > 0.9
    assert fit.diagnostics.verdict == "good"
    assert fit.posterior["lambda"].dims == ("chain", "draw", "dimension")


def test_follows_a_spiral():
    adata = arc(300, turns=1.5, sd=0.1)
    ct.tl.pseudogp(adata, smoothing=(3, 1), root=adata.uns["root"])
    assert adata.obs["pseudotime"].corr(adata.obs["time"], method="spearman") > 0.98


def test_a_second_embedding_narrows_the_intervals(fitted):
    adata = arc()
    adata.obsm["X_other"] = np.random.default_rng(1).normal(adata.obs[["time"]].to_numpy() * [5, -5, 0], 0.15)
    adata.obsm["X_other"][:, 2] = 7  # a constant column is dropped
    fit = ct.tl.pseudogp(adata, use_rep=["X_pca", "other"])
    assert fit.diagnostics["median_width"] < 0.8 * fitted[1].diagnostics["median_width"]
    assert fit.posterior.sizes["dimension"] == 4
    assert "no_root" in [finding.code for finding in fit.diagnostics.findings]


def test_bouncing_draws_a_gaussian_that_is_cut_to_ordered_coefficients():
    """The oracle is rejection sampling. The mean is out of order, so the walls matter."""
    rng, mean = np.random.default_rng(0), np.array([0, 1.5, 1, 0.8, 2])
    root = np.linalg.cholesky(np.eye(5) + 0.3)
    free = mean + np.linalg.solve(root.T, rng.standard_normal((5, 400_000))).T
    ordered = free[np.abs(np.sign(np.diff(free)).sum(axis=1)) == 4]
    solved, z, drawn = root.T @ mean, np.empty(5), np.empty((20_000, 5))
    monotone.fill_whitened(root, solved, np.arange(5.0), z)
    for curve in drawn:
        monotone.turn_over(root, solved, z, 1 - rng.random())
        monotone.bounce(root, solved, z, rng.standard_normal(5))
        monotone.fill_curve(root, solved, z, curve)
    np.testing.assert_allclose(
        [drawn.mean(axis=0), drawn.std(axis=0)], [ordered.mean(axis=0), ordered.std(axis=0)], atol=0.03
    )


def test_monotone_curves_never_turn():
    adata = arc(turns=0.35)
    ct.tl.pseudogp(adata, monotone=True, root=adata.uns["root"])
    steps = ct.tl.predictive(adata)["curve"].diff("time")
    assert ((steps.min("time") > -1e-5) | (steps.max("time") < 1e-5)).all()
    assert adata.obs["pseudotime"].corr(adata.obs["time"], method="spearman") > 0.93


def test_monotone_coefficients_match_isotonic_regression():
    rng = np.random.default_rng(0)
    weight, target = rng.uniform(0.5, 2, 9), np.linspace(-2, 2, 9)[:, None] * [1, -1] + rng.normal(0, 1, (9, 2))
    found = best_coefficients(np.diag(weight), weight[:, None] * target, monotone=True)
    for j, rising in enumerate([True, False]):
        expected = optimize.isotonic_regression(target[:, j], weights=weight, increasing=rising).x
        np.testing.assert_allclose(found[:, j], expected, atol=1e-8)


def test_predicted_cells_are_spread_like_the_data(fitted):
    adata = fitted[0]
    predicted = ct.tl.predictive(adata)["predicted"]
    np.testing.assert_allclose(predicted.mean(["draw", "time"]), adata.obsm["X_pca"].mean(axis=0), atol=0.1)
    np.testing.assert_allclose(predicted.std(["draw", "time"]), adata.obsm["X_pca"].std(axis=0), rtol=0.15)


def test_projection_from_a_file_ignores_company(fitted, tmp_path):
    adata = fitted[0]
    adata.copy().write_h5ad(tmp_path / "fit.h5ad")
    late, every = arc()[adata.obs["time"] > 0.8].copy(), arc()
    ct.tl.project(late, reference=anndata.read_h5ad(tmp_path / "fit.h5ad"))
    ct.tl.project(every, reference=adata)
    pd.testing.assert_frame_equal(late.obs, every.obs.loc[late.obs_names], atol=1e-5)
    np.testing.assert_allclose(every.obs["pseudotime"], adata.obs["pseudotime"], atol=0.02)


def test_cells_beyond_the_subsample_get_covering_intervals():
    adata = arc(6000)
    fit = ct.tl.pseudogp(adata, root=adata.uns["root"])
    assert "4,000 cells" in fit.notes[-1]
    assert adata.obs["time"].between(adata.obs["pseudotime_lower"], adata.obs["pseudotime_upper"]).mean() > 0.92


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"use_rep": "X_umap"}, "X_pca"),
        ({"use_rep": "flat"}, "constant"),
        ({"smoothing": (30, 0)}, "shape and a rate"),
        ({"smoothing": 3}, "shape and a rate"),
        ({"n_dims": 0}, "n_dims"),
        ({"root": "nobody"}, "not a cell"),
    ],
)
def test_bad_input_is_refused_before_any_write(keywords, message):
    adata = arc()
    adata.obsm["flat"] = np.ones((adata.n_obs, 2))
    with pytest.raises(InputError, match=message):
        ct.tl.pseudogp(adata, **keywords)
    assert list(adata.obs) == ["time"]
