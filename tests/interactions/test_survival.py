"""Survival times as the covariate."""

import numpy as np
import pytest
from scipy import stats

import credtime as ct
from credtime.errors import InputError
from credtime.models.interactions.weibull import Weibull, fit_weibull, impute, kaplan_meier

COLUMNS = ("survival_time", "event")


@pytest.fixture
def patients():
    return ct.simulate.survival(120, 40)


def test_interactions_with_survival_are_found_and_imputed_times_cover():
    adata = ct.simulate.survival()
    genes = ct.tl.phenopath(adata, survival=COLUMNS).genes
    real, censored = adata.var["true_beta"] != 0, adata.obs[~adata.obs["event"]]
    assert len(censored) == pytest.approx(333, abs=35)
    assert genes["significant"][real].mean() >= 0.9
    assert genes["significant"][~real].mean() <= 0.03
    assert (
        censored["true_survival"]
        .between(censored["pseudotime_survival_lower"], censored["pseudotime_survival_upper"])
        .mean()
        >= 0.9
    )
    assert (censored["pseudotime_survival_lower"] >= censored["survival_time"]).all()
    seen = adata.obs[adata.obs["event"]]
    np.testing.assert_allclose(seen["pseudotime_survival"], seen["survival_time"])


def test_weibull_and_kaplan_meier_match_scipy():
    obs = ct.simulate.survival(2000, 4).obs
    time, event = obs["survival_time"].to_numpy(), obs["event"].to_numpy()
    censored = stats.CensoredData.right_censored(time, ~event)
    shape, _, scale = stats.weibull_min.fit(censored, 1.0, floc=0, scale=1500)
    ours = fit_weibull(time, event, np.random.default_rng(0))
    assert (ours.shape.mean(), ours.scale.mean()) == pytest.approx((shape, scale), rel=0.01)
    at, alive = kaplan_meier(time, event)
    np.testing.assert_allclose(alive, stats.ecdf(censored).sf.evaluate(at))


def test_weibull_draws_are_calibrated():
    """The rate's prior is free of scale, so holding the true scale at 1 loses nothing."""
    ranks = []
    for random in np.random.default_rng(1).spawn(200):
        shape = np.exp(random.normal())
        life = np.sort(random.weibull(shape, 30))
        draws = fit_weibull(np.minimum(life, life[11]), life <= life[11], random)
        ranks.append([np.mean(draws.shape < shape), np.mean(draws.scale < 1)])
    assert all(stats.kstest(column, "uniform").pvalue > 1e-3 for column in np.transpose(ranks))


def test_imputation_is_the_truncated_weibull():
    ours = impute(Weibull(np.full(400, 1.5), np.full(400, 10.0)), np.array([4.0]), np.array([False]), np.array([15.0]))
    exact = stats.truncweibull_min(1.5, 0.4, 1.5, scale=10)
    np.testing.assert_allclose(np.ravel(ours), [exact.expect(np.log), *exact.ppf([0.5, 0.025, 0.975])], rtol=5e-3)


def test_no_imputed_life_passes_the_limit(patients):
    patients.obs["age"] = 115 - patients.obs["survival_time"] / 365.25 - 1
    with pytest.raises(InputError, match="time_unit"):
        ct.tl.phenopath(patients, survival=COLUMNS, age="age")
    ct.tl.phenopath(patients, survival=COLUMNS, age="age", time_unit="days")
    assert (patients.obs["pseudotime_survival_upper"] <= patients.obs["survival_time"] + 365.26).all()


@pytest.mark.parametrize("spelling", [("Alive", "Dead"), (1, 2), (0.0, 1.0), ("0:LIVING", "1:DECEASED"), ("no", "YES")])
def test_every_spelling_of_the_event_gives_the_same_fit(patients, spelling):
    expected = ct.tl.phenopath(patients, survival=COLUMNS).genes["beta"]
    patients.obs["event"] = np.where(patients.obs["event"], spelling[1], spelling[0])
    np.testing.assert_array_equal(ct.tl.phenopath(patients, survival=COLUMNS).genes["beta"], expected)


def test_zero_times_work_and_are_reported(patients):
    patients.obs.loc[["cell3", "cell4"], list(COLUMNS)] = [[0, True], [0, False]]
    fit = ct.tl.phenopath(patients, survival=COLUMNS, covariates=None)
    assert np.isfinite(patients.obs["pseudotime"]).all()
    assert any("'cell3'" in note for note in fit.notes)


@pytest.mark.parametrize(
    ("column", "rows", "value", "message"),
    [
        ("survival_time", "cell7", -3.0, "'survival_time' is negative in rows 'cell7'"),
        ("survival_time", "cell7", np.nan, "'survival_time' is missing .* 'cell7'"),
        ("event", "cell7", "lost", "'event' holds 'lost' in rows 'cell7'"),
        ("event", "cell7", None, "'event' holds .* in rows 'cell7'"),
        ("event", slice(None), False, "'event' has no event"),
    ],
)
def test_bad_survival_columns_are_named(patients, column, rows, value, message):
    patients.obs[column] = patients.obs[column].astype(object)
    patients.obs.loc[rows, column] = value
    with pytest.raises(InputError, match=message):
        ct.tl.phenopath(patients, survival=COLUMNS)
    assert "pseudotime" not in patients.obs


def test_each_donor_counts_once_in_the_weibull(patients):
    patients.obs["patient"] = patients.obs_names
    cells = patients[np.tile(np.arange(120), 4)].copy()
    cells.obs_names_make_unique()
    cells.X += np.random.default_rng(0).normal(size=cells.shape)
    ct.tl.phenopath(cells, survival=COLUMNS, sample_key="patient")
    assert len(cells.uns["pseudotime"]["state"]["survival"]["seen"]) == 120
