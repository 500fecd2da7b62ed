"""Each fast routine against a slow and obvious one."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, optimize, sparse, stats
from scipy.special import expit

import credtime as ct
from credtime.genes.core import stacks
from credtime.genes.core.families import FAMILIES
from credtime.genes.core.nuisance import Nuisance
from credtime.genes.core.null import benjamini_hochberg, chi_square_mixture_tail
from credtime.genes.core.pseudobulk import Values, for_each_gene
from credtime.genes.core.regression import regress
from credtime.genes.core.samples import Estimates, Noise, regress_samples
from credtime.genes.core.times import Times, lineage_groups
from credtime.genes.sets import overlap_test
from credtime.genes.switches.sums import KnotLayout, sum_along_time
from credtime.numerics.trimmed import trimmed_fit
from credtime.prepare.nuisance.depth import mean_thinned_log, thinned_log
from credtime.prepare.nuisance.modules import residual_factors
from credtime.runtime.blocks import Blocks


@pytest.mark.parametrize("df", [1, 2, 6])
def test_mixture_tail_matches_chi_square(df):
    values = stats.chi2.isf([0.9, 0.5, 0.05, 1e-3, 1e-10, 1e-50], df)
    # The saddlepoint's relative error is bounded, and is largest for one degree of freedom.
    np.testing.assert_allclose(chi_square_mixture_tail(values, np.ones(df)), stats.chi2.sf(values, df), rtol=0.17)


def test_mixture_tail_matches_simulation():
    weights = np.array([2.0, 0.7, 0.3, 0.0])
    values = np.quantile(np.random.default_rng(0).chisquare(1, (400_000, 4)) @ weights, [0.5, 0.95, 0.998])
    np.testing.assert_allclose(chi_square_mixture_tail(values, weights), [0.5, 0.05, 0.002], rtol=0.1)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=30))
def test_q_values_match_scipy_and_skip_nan(pvalues):
    qvalues = benjamini_hochberg(np.array([np.nan, *pvalues]))
    assert np.isnan(qvalues[0])
    np.testing.assert_allclose(qvalues[1:], stats.false_discovery_control(pvalues), atol=1e-300)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("exact_up_to", [0, 100])
def test_knot_sums_are_products_with_the_hats(exact_up_to, layout):
    random = np.random.default_rng(1)
    values, columns = random.poisson(1, (60, 6)).astype(np.float32), random.normal(size=(60, 5))
    time, group = random.random((60, 2)), random.integers(-1, 3, size=(60, 2), dtype=np.int16)
    on_lineage = np.array([[True, True], [True, False], [False, True]])
    times = Times(time, group, on_lineage, ("a", "b"), np.array([0, 1, 1, 0, 1, 0]), 0, 1)
    lineage_of_gene = np.array([0, 0, 1, 1, 1, -1])
    layout = Blocks.of(layout(values)), KnotLayout(times, lineage_of_gene, columns, np.zeros(5), exact_up_to)
    tracks = sum_along_time(*layout)
    assert sorted(np.concatenate([track.genes for track in tracks])) == [0, 1, 2, 3, 4]
    for track in tracks:
        cells = times.cells_on(lineage_of_gene[track.genes[0]], track.fold)
        place, own = (time[cells, track.fold] - track.start) / track.length, values[cells][:, track.genes].T
        hats = np.column_stack([np.interp(place, track.knots, row) for row in np.eye(len(track.knots))])
        design, sums = np.column_stack([np.ones(len(place)), columns[cells]]), track.sums(track.genes)
        np.testing.assert_allclose(sums.first, own @ hats, atol=1e-6)
        np.testing.assert_allclose(sums.second, own**2 @ hats, atol=1e-6)
        np.testing.assert_allclose(
            sums.products @ track.overlap.T, own @ design @ np.linalg.pinv(design) @ hats, atol=1e-6
        )


@pytest.mark.parametrize("size", [1, 6, 13])
def test_stacks_of_matrices_match_lapack(size):
    random = np.random.default_rng(0)
    weights, columns, right = random.random((300, 40)), random.normal(size=(40, size)), random.normal(size=(300, size))
    matrices = stacks.weighted_grams(weights, columns)
    np.testing.assert_allclose(matrices, np.einsum("gb,bi,bj->gij", weights, columns, columns))
    np.testing.assert_allclose(stacks.inverse(matrices), np.linalg.inv(matrices), atol=1e-8)
    solution, pivots = stacks.solve_with_determinant(matrices, right)
    np.testing.assert_allclose(stacks.applied(matrices, solution), right, atol=1e-7)
    np.testing.assert_allclose(pivots.prod(axis=1), np.linalg.det(matrices), rtol=1e-7)
    few = matrices[:, :6, :6]
    np.testing.assert_allclose(np.sort(stacks.eigenvalues(few)), np.linalg.eigvalsh(few), rtol=1e-4)


@pytest.mark.parametrize("shift", [0.0, 0.5])  # with zeros, and with none
@pytest.mark.parametrize("n_times", [5, 400])
@pytest.mark.parametrize("test", [ct.tl.switchde, ct.tl.trends])
def test_dense_rows_are_summed_as_sparse_ones_are(test, n_times, shift):
    adata = ct.simulate.counts(400, 60)
    logs = np.log1p(adata.X.toarray()) + np.float32(shift)
    logs[:, 0] = 1  # a gene that is not fitted
    adata.obs["day"] = np.where(np.arange(400) < 9, np.nan, np.round(adata.obs["true_time"] * n_times))
    adata.obs["age"] = np.random.default_rng(0).normal(size=400)
    adata.layers.update(full=logs, packed=sparse.csr_matrix(logs))
    full, packed = (
        test(adata, time_key="day", measured=True, adjust="age", layer=layer, scale="log").select_dtypes("number")
        for layer in ("full", "packed")
    )
    np.testing.assert_allclose(full, packed, rtol=1e-4, atol=1e-7)


@pytest.mark.parametrize("size", [0.6, 1.0, 3.0, 20.0])
@pytest.mark.parametrize("rate", [0.05, 2.0, 40.0])
def test_mean_of_the_thinned_log_does_not_depend_on_depth(size, rate):
    counts = np.arange(2000, dtype=np.float32)[None]
    mean = stats.poisson.pmf(counts[0], size * rate) @ thinned_log(counts, np.array([size]))[0]
    assert mean == pytest.approx(integrate.quad(lambda x: -np.expm1(-x) / x, 0, rate)[0], rel=1e-3)
    assert mean == pytest.approx(mean_thinned_log(np.array(rate)), rel=1e-3)


def _sigmoid(row, time):
    return row["baseline"] + 2 * row["mu0"] * expit(row["k"] * (time - row["t0"]))


@pytest.mark.parametrize("published", [False, True])
def test_sigmoid_is_the_global_optimum(switching, published):
    adata = switching[:200, 140:160].copy()
    time, table = adata.obs["hours"].to_numpy(), ct.tl.switchde(adata, time_key="hours", published=published)
    slopes = np.outer([-1, 1], np.geomspace(0.05, 15, 40)).ravel()
    since = time - np.linspace(time.min(), time.max(), 200)[:, None]
    for (_, row), values in zip(table.iterrows(), adata.X.T.astype(float), strict=True):
        if not published and row["qval"] > 0.05:
            continue
        # The default slope is the posterior's median, and the rest is the best for that slope.
        curves = expit((slopes if published else np.array([row["k"]]))[:, None, None] * since).reshape(-1, 200)
        curves -= 0 if published else curves.mean(axis=1, keepdims=True)
        residuals = values - _sigmoid(row, time)
        assert row["loglik"] == pytest.approx(stats.norm.logpdf(residuals, 0, np.sqrt(np.mean(residuals**2))).sum())
        values = values - (0 if published else values.mean())
        least = values @ values - ((curves @ values) ** 2 / (curves**2).sum(axis=1)).max()
        assert 100 * np.log(residuals @ residuals / least) < 0.3  # log-likelihood short of the best try


def test_zero_inflated_likelihood_and_imputation_match_quadrature(annotated):
    random = np.random.default_rng(2)
    time = random.random(200)
    hidden = random.normal(1 + 3 * expit(12 * (time[:, None] - 0.5)), 0.8, (200, 3))
    adata = annotated(hidden * (random.random(hidden.shape) > np.exp(-0.15 * hidden**2)), t=time)
    row, values = ct.tl.switchde(adata, time_key="t", zero_inflated=True).iloc[0], adata.X[:, 0].astype(float)
    grid, zero = np.linspace(-8, 12, 801), values == 0

    def dropped(row):
        density = stats.norm.pdf(grid, _sigmoid(row, time[zero])[:, None], np.sqrt(row["sigma2"]))
        return density * np.exp(-row["lambda"] * grid**2) * (grid[1] - grid[0])

    def loglik(row):
        seen = stats.norm.logpdf(values, _sigmoid(row, time), np.sqrt(row["sigma2"]))[~zero]
        return (seen + np.log1p(-np.exp(-row["lambda"] * values[~zero] ** 2))).sum() + np.log(dropped(row).sum(1)).sum()

    assert row["loglik"] == pytest.approx(loglik(row), abs=0.1)
    names = ["baseline", "mu0", "t0", "sigma2", "lambda"]
    best = optimize.minimize(
        lambda x: -loglik(dict(zip(names, row[names] * np.exp(x), strict=True), k=row["k"])), np.zeros(5), tol=0.01
    )
    assert -best.fun < loglik(row) + 0.1
    filled = ct.tl.impute(adata)["g0"].to_numpy()
    np.testing.assert_allclose(filled[zero], dropped(row) @ grid / dropped(row).sum(axis=1), rtol=1e-3)
    np.testing.assert_array_equal(filled[~zero], values[~zero])


def _pooled(values, family, time, nuisance=None, size=None):
    """The pseudobulk of cells × genes along one line."""
    n_cells, n_genes = values.shape
    group, found = np.zeros((n_cells, 1), np.int16), []
    times = Times(time[:, None], group, np.ones((1, 1), bool), ("",), np.zeros(n_genes, int), 0, 1)
    given = Values(
        Blocks.of(values.astype("f")),
        FAMILIES[family],
        np.ones(n_cells) if size is None else size,
        np.zeros(n_genes),
        np.arange(n_genes),
    )
    nuisance = nuisance or Nuisance(np.zeros((n_cells, 0), "f"), 0)
    for_each_gene(lambda bulk: found.append(bulk) or {}, given, times, nuisance)
    return found[0]


def test_pseudobulk_is_a_weighted_mean():
    random = np.random.default_rng(0)
    size, step = random.lognormal(0, 0.5, 200), random.integers(4, size=200)
    counts = random.poisson(2 * size[:, None], (200, 3))
    bulk, weight = _pooled(counts, "nb", step / 3, size=size), 2 * size / (1 + size)
    for at in range(4):
        values, share = (counts / size[:, None])[step == at], weight[step == at] / weight[step == at].sum()
        np.testing.assert_allclose(bulk.mean[:, at], share @ values)
        np.testing.assert_allclose(bulk.within[:, at], share**2 @ (values - share @ values) ** 2)
        np.testing.assert_array_equal(bulk.detected[:, at], np.count_nonzero(values, axis=0))


def test_a_known_nuisance_is_removed_as_by_least_squares():
    random = np.random.default_rng(1)
    step = random.integers(5, size=400)
    columns = random.normal(size=(400, 2)) + step[:, None]
    values = random.normal(np.sin(step) + columns @ [0.5, -1], 0.3)[:, None]
    nuisance = Nuisance(np.zeros((400, 0), "f"), 0).with_known(columns)
    bulk, design = _pooled(values, "gaussian", step / 4, nuisance), np.hstack([np.eye(5)[step], nuisance.columns])
    expected, squares, _, _ = np.linalg.lstsq(design, values)
    np.testing.assert_allclose(bulk.mean[0], expected[:5, 0], atol=0.02)
    np.testing.assert_allclose(
        bulk.effects.covariance[0], squares / 393 * np.linalg.inv(design.T @ design)[5:, 5:], 0.05, 1e-5
    )


@pytest.mark.parametrize("name", ["gaussian", "nb", "tobit"])
def test_regression_on_bins_matches_the_likelihood_of_the_cells(name):
    random = np.random.default_rng(3)
    time = random.integers(10, size=3000) / 9
    design, linear = np.vander(time, 3, increasing=True), 0.3 + 2 * time - 1.5 * time**2
    noisy, counts = random.normal(linear, 1.5), random.poisson(np.exp(linear) * random.gamma(2, 0.5, 3000))
    values = {"gaussian": noisy, "nb": counts, "tobit": np.maximum(noisy, 0)}[name]
    bulk = _pooled(values[:, None], name, time)
    fit = regress(bulk, np.vander(bulk.bins.time, 3, increasing=True), np.zeros((3, 3)))

    def cost(x):
        mean, spread = design @ x[:3], np.exp(x[3])
        if name == "nb":
            return -stats.nbinom.logpmf(values, 1 / spread, 1 / (1 + spread * np.exp(mean))).sum()
        censored = (values == 0) & (name == "tobit")
        return -np.where(censored, stats.norm.logcdf(0, mean, spread), stats.norm.logpdf(values, mean, spread)).sum()

    best = optimize.minimize(cost, np.zeros(4)).x
    # The Tobit is fitted by its moments, which agree with the likelihood to within the standard error of 0.06.
    np.testing.assert_allclose(
        fit.predictor[0], np.polyval(best[2::-1], bulk.bins.time), atol=0.06 if name == "tobit" else 0.01
    )
    assert fit.spread[0, 0] == pytest.approx(np.exp(best[3]), rel=0.1)


def test_donor_test_is_a_t_test_with_a_shared_variance():
    random = np.random.default_rng(4)
    sd = np.where(np.arange(4000) < 200, 2, 0.3)  # a few genes vary far more between donors than the rest
    values, group = random.normal(0, sd[:, None], (4000, 7)), np.arange(7) < 3
    estimates = Estimates(values, np.full(values.shape, 1e-3), np.zeros(values.shape), np.zeros((7, 0)))
    noise = Noise(True, np.ones(4000), 1e4, np.zeros((4000, 0, 0)))
    fit = regress_samples(estimates, noise, np.zeros(7, int), np.zeros((7, 0)), group[:, None] * 1.0)
    np.testing.assert_allclose(
        fit.value[:, 0], values[:, group].mean(axis=1) - values[:, ~group].mean(axis=1), atol=1e-8
    )
    assert np.median(fit.sd[200:]) == pytest.approx(0.3 * np.sqrt(1 / 3 + 1 / 4), rel=0.05)
    assert np.median(fit.df[200:]) > 15  # of 5 without sharing
    assert np.mean(fit.pval < 0.05) == pytest.approx(0.05, abs=0.015)
    assert np.mean(fit.pval[:200] < 0.05) < 0.1


def test_overlap_test_matches_enumeration():
    stratum, chosen, members = np.repeat([0, 1], 5), np.isin(np.arange(10), [0, 1, 2, 7]), np.array([1, 2, 4, 7, 8])
    draws = itertools.product(itertools.combinations(range(5), 3), itertools.combinations(range(5, 10), 1))
    overlaps = np.array([np.isin(a + b, members).sum() for a, b in draws])
    expected, pvalues = overlap_test([members], chosen, stratum)
    assert (expected[0], pvalues[0]) == pytest.approx((overlaps.mean(), np.mean(overlaps >= 3)))


@pytest.mark.parametrize("n_cells", [300, 900])
def test_factors_of_residuals_are_those_of_the_svd(n_cells):
    random = np.random.default_rng(0)
    loadings = random.normal(size=(3, 600)) * np.array([[0.3], [0.15], [0.1]])
    values = stats.zscore(random.normal(size=(n_cells, 3)) @ loadings + random.normal(size=(n_cells, 600)))
    found = residual_factors(values.astype(np.float32), 0)
    _, roots, axes = np.linalg.svd(values, full_matrices=False)
    expected = axes[:3].T * np.sqrt(roots[:3] ** 2 / n_cells - 1)
    assert found.shape == expected.shape
    np.testing.assert_allclose(found @ found.T, expected @ expected.T, atol=2e-3)


@pytest.mark.parametrize("share", [0.9, 0.4])
def test_the_trimmed_fit_is_least_squares_on_the_rows_that_agree(share):
    random = np.random.default_rng(0)
    design, agrees = random.uniform(1, 5, (1000, 2)), random.random(1000) < share
    outcome = random.normal(design @ random.normal(size=(2, 6)))
    outcome[~agrees] += random.uniform(2, 10, (np.sum(~agrees), 6))  # all to one side
    coefficients, kept = trimmed_fit(design, outcome)
    np.testing.assert_allclose(coefficients, np.linalg.lstsq(design[agrees], outcome[agrees])[0], atol=0.06)  # 2 sd
    assert kept[agrees].mean() > 0.92
    assert not kept[~agrees].any()


def test_each_of_64_lineages_keeps_its_own_cells():
    lineage = np.arange(640) % 64
    group, on_lineage = lineage_groups(np.eye(64)[lineage][:, None], np.ones((640, 2)), np.zeros((0, 2, 64, 64)))
    np.testing.assert_array_equal(on_lineage[group[:, 0]], np.eye(64, dtype=bool)[lineage])
