"""The one calibration, on a model whose error is known."""

from pathlib import Path

import numpy as np
import pytest
from anndata import AnnData
from scipy import stats

import credtime as ct
from benchmarks.calibration import LINES, MODELS, OUTSIDE
from benchmarks.common import rank_coverage
from benchmarks.situations import make
from credtime.engine.calibration import Calibration
from credtime.engine.curve import fit_curve, grid_basis
from credtime.fit import Placement
from credtime.models import registry


@pytest.fixture
def axis(monkeypatch):
    """It takes the first principal component for time, and ``caution`` scales the error that it claims."""
    monkeypatch.syspath_prepend(Path(__file__).parent)
    monkeypatch.setitem(registry.MODELS, "axis", "toy_model:Axis")
    return ct.tl.axis


def along(courses, rng, n_cells=800):
    time = rng.random(n_cells)
    shapes = np.column_stack([course(time) for course in courses])
    values = rng.normal(shapes @ rng.normal(size=(len(courses), 100)))
    adata = AnnData(values.astype(np.float32), {"true_time": time})
    return adata, list(adata.obs_names[time < 0.02])


@pytest.mark.parametrize("caution", [0.05, 0.5])
def test_intervals_cover_however_little_the_model_claims(axis, caution):
    adata, root = along([lambda time: time], np.random.default_rng(0))
    fit = axis(adata, root=root, caution=caution)
    assert 0.93 < rank_coverage(adata.obsm["pseudotime_draws"], adata.obs["true_time"])[0] < 0.985
    assert 0.9 < fit.diagnostics["widening"] * caution < 1.4  # the true error is that of a caution of 1


def test_a_model_that_claims_more_is_left_alone(axis):
    adata, root = along([lambda time: time], np.random.default_rng(0))
    assert axis(adata, root=root, caution=3).diagnostics["widening"] == 1


def test_a_fold_in_the_order_is_covered_though_all_genes_agree_on_it(axis):
    adata, root = along([lambda time: 4 * np.sin(2.6 * time), lambda time: 1.5 * time**3], np.random.default_rng(1))
    axis(adata, root=root)
    assert stats.spearmanr(adata.obs["pseudotime"], adata.obs["true_time"]).statistic < 0.95
    assert rank_coverage(adata.obsm["pseudotime_draws"], adata.obs["true_time"])[0] > 0.9


def test_a_model_that_would_take_a_batchs_stage_with_it_leaves_it_in(axis):
    assert axis(make({"late_batch": 0.4}, n_cells=600, n_genes=300).adata).diagnostics.has("batches_left_in")


def test_draws_get_the_least_sd_and_stay_in_their_span():
    draws = np.random.default_rng(0).normal([[0.01], [0.5], [0.5], [0.5]], [[0.002], [0.01], [0.01], [0.1]], (4, 4000))
    calibration = Calibration(np.array([0, 1.0]), np.full(2, 0.05), 0.5)
    placed, _ = calibration.widen(Placement.from_draws(draws, 1), np.array([1, 1, 4, 1.0]), (0, 1))
    np.testing.assert_allclose(placed.draws[1:].std(axis=1), [0.05, 0.025, draws[3].std()], rtol=1e-4)
    np.testing.assert_allclose(
        [placed.lower, placed.upper], np.quantile(placed.draws, [0.025, 0.975], axis=1), atol=2e-3
    )
    assert placed.draws.min() >= 0


def test_the_curves_evidence_is_that_of_a_mixture_of_normals():
    points = stats.zscore(np.random.default_rng(0).normal(size=(60, 3)))
    curve = fit_curve(points, np.eye(6)[np.arange(60) % 6], grid_basis(6, 4), 3, np.log(1 / 6))
    density = np.mean([stats.multivariate_normal(mean, curve.covariance).pdf(points) for mean in curve.means], axis=0)
    assert curve.log_evidence == pytest.approx(np.log(density).mean())


@pytest.mark.parametrize("situation", [{"cycle": 1.5}, {"late_batch": 0.4}], ids=str)
@pytest.mark.parametrize("model", ["mfa, variational", "phenopath", "cgplvm"])
def test_one_root_cell_is_enough_beside_a_cycle_or_a_late_batch(model, situation):
    case = make(situation, n_cells=800, n_genes=500, rng=1)
    case.adata.obs["x"] = np.arange(800) % 2
    MODELS[model](case.adata, root=case.root)
    assert stats.spearmanr(case.adata.obs["pseudotime"], case.time).statistic > 0.92
    assert rank_coverage(case.adata.obsm["pseudotime_draws"], case.time)[0] > 0.92


def test_a_drift_that_all_cells_share_does_not_pass_for_doubt_about_their_order(shared):
    adata = OUTSIDE["dyngen_trifurcating"](0)
    MODELS["mfa"](adata, root=list(adata.obs["true_time"].nsmallest(14).index))
    assert rank_coverage(adata.obsm["pseudotime_draws"], adata.obs["true_time"])[0] > 0.93  # 0.91 with the drift


@pytest.mark.slow
@pytest.mark.parametrize("model", ["ouija, 12 markers", "mfa, variational", "phenopath", "cgplvm"])
def test_true_ranks_are_covered_on_outside_simulators(shared, model):
    covered = []
    for name in LINES:
        adata = OUTSIDE[name](0)
        adata.obs["x"] = np.arange(adata.n_obs) % 2
        MODELS[model](adata, root=list(adata.obs["true_time"].nsmallest(20).index))
        covered.append(rank_coverage(adata.obsm["pseudotime_draws"], adata.obs["true_time"])[0])
    assert np.mean(covered) > 0.92
