"""What `phenopath` finds in simulations and in real cohorts."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import credtime as ct


def order(adata):
    return stats.spearmanr(adata.obs["pseudotime"], adata.obs["true_time"]).statistic


def rates(adata, fit):
    called, real = fit.genes["significant"].to_numpy(), adata.var["true_beta"].to_numpy() != 0
    return called[real].mean(), called[~real].mean()


def codes(fit):
    return {finding.code for finding in fit.diagnostics.findings}


def linear(values, **obs):
    return anndata.AnnData(values.astype(np.float32), pd.DataFrame(obs, index=np.arange(len(values)).astype(str)))


@pytest.mark.parametrize("seed", range(3))
def test_four_gene_classes_are_recovered(seed):
    adata = ct.simulate.phenopath(rng=seed)
    fit = ct.tl.phenopath(adata, covariates="x", root=adata.uns["root"])
    found, false = rates(adata, fit)
    assert order(adata) > 0.97
    assert found >= 0.97
    assert false <= 0.02
    assert fit.diagnostics.verdict == "good"
    assert (np.diff(adata.uns["pseudotime"]["state"]["bound"]) >= 0).all()
    for name in ("alpha", "lambda", "beta"):
        assert np.abs(fit.genes[name] - adata.var[f"true_{name}"]).mean() < 0.2


def test_calls_match_the_r_package(shared):
    values, cells, genes = (
        pd.read_csv(shared / "reference" / f"phenopath_{name}.csv", index_col=0) for name in ("input", "cells", "genes")
    )
    adata = anndata.AnnData(values, obs=cells)
    fit = ct.tl.phenopath(adata, covariates="x", root=cells["m_z"].idxmin())
    assert (fit.genes["significant"] == genes["significant"]).mean() >= 0.99
    assert np.corrcoef(adata.obs["pseudotime"], cells["m_z"])[0, 1] > 0.99
    assert np.corrcoef(fit.genes["beta"], genes["m_beta"])[0, 1] > 0.98


@pytest.mark.parametrize("n_cells", [800, 8_000])
def test_intervals_of_times_and_crossovers_cover(n_cells):
    adata = ct.simulate.phenopath(n_cells, 200, rng=4)
    genes = ct.tl.phenopath(adata, covariates="x", root=adata.uns["root"]).genes
    time, var = adata.obs["true_time"], adata.var
    truth = (time - time.mean()) / time.std()
    assert 0.92 < truth.between(adata.obs["pseudotime_lower"], adata.obs["pseudotime_upper"]).mean() < 0.98
    crossover = (-var["true_alpha"] / var["true_beta"] - time.mean()) / time.std()
    real = var["true_beta"] != 0
    assert crossover.between(genes["crossover_lower"], genes["crossover_upper"])[real].mean() > 0.88
    assert np.isfinite(genes["crossover_upper"][real]).all()
    assert np.isinf(genes["crossover_upper"][~real]).mean() > 0.9


def test_donors_are_the_replicates():
    adata = ct.simulate.phenopath(1200, 400, donors=12, noise=1, interaction=0.5)
    found, false = rates(adata, ct.tl.phenopath(adata, covariates="condition", sample_key="donor"))
    assert found >= 0.9
    assert false <= 0.06
    assert ct.tl.phenopath(adata, covariates="condition").settings["sample_key"] == "donor"
    assert ct.tl.phenopath(adata, covariates="condition", sample_key="").settings["sample_key"] is None


def test_thousands_of_cells_from_six_donors_give_no_hits():
    adata = ct.simulate.phenopath(6000, 300, donors=6, noise=1, interaction=0)
    genes = ct.tl.phenopath(adata, covariates="condition", sample_key="donor").genes
    assert genes["significant"].sum() <= 1
    assert (genes["pval"] < 0.05).mean() < 0.09


def test_a_condition_within_donors_is_tested_in_pairs():
    adata = ct.simulate.phenopath(1200, 200, noise=1, interaction=0.3)
    donor = np.arange(1200) // 200
    adata.X += np.random.default_rng(0).normal(0, 0.6, (6, 200))[donor] * adata.obs[["true_time"]].to_numpy()
    adata.obs["donor"] = donor
    found, false = rates(adata, ct.tl.phenopath(adata, covariates="condition", sample_key="donor"))
    assert found > 0.9
    assert false < 0.08


def test_one_donor_for_each_condition_cannot_be_tested():
    adata = ct.simulate.phenopath(donors=2)
    fit = ct.tl.phenopath(adata, covariates="condition", sample_key="donor")
    assert (fit.genes["status"] == "too few replicates").all()
    assert "too_few_replicates" in codes(fit)


def test_a_condition_without_late_cells_is_compared_on_the_shared_range():
    random = np.random.default_rng(0)
    treated = np.arange(2000) % 2 == 0
    time = random.random(2000) * np.where(treated, 0.55, 1)
    values = random.choice([-2, 2], 200) * expit(8 * (time[:, None] - random.uniform(0.2, 0.8, 200)))
    adata = linear(values + random.normal(0, 0.7, values.shape), treated=treated, true_time=time)
    fit = ct.tl.phenopath(adata, covariates="treated", root=str(time.argmin()))
    assert "shared_range" in codes(fit)
    assert order(adata) > 0.95
    assert fit.genes["significant"].sum() <= 4


def test_capture_time_orients_and_compares_conditions_of_unequal_pace():
    random = np.random.default_rng(0)
    hours, treated = np.tile(np.arange(6.0), 20), np.arange(120) < 60
    slope = random.normal(size=100) * (np.arange(100) < 50)
    values = np.outer(hours * np.where(treated, 1, 0.1), slope) + random.normal(size=(120, 100))
    adata = linear(values, treated=treated, hours=hours)
    fit = ct.tl.phenopath(adata, covariates="treated", capture_time="hours")
    assert codes(fit) == {"paces_differ"}
    assert stats.spearmanr(adata.obs["pseudotime"][treated], hours[treated]).statistic > 0.95
    assert fit.genes["significant"][np.abs(slope) > 0.7].all()
    assert fit.genes["significant"][slope == 0].sum() <= 1


def test_two_dimensions_are_found_with_their_own_interactions():
    random = np.random.default_rng(0)
    latent, x = random.normal(size=(400, 2)), random.normal(size=400)
    slopes, interacts = random.normal(size=(2, 200)) * [[1.5], [0.8]], np.arange(200) < 30
    values = latent @ slopes + np.outer(x * latent[:, 1], 0.6 * interacts) + random.normal(size=(400, 200))
    adata = linear(values, x=x)
    genes = ct.tl.phenopath(adata, covariates="x", dimensions=2).genes
    assert (np.abs(np.diag(np.corrcoef(latent.T, adata.obsm["pseudotime_latent"].T), 2)) > 0.97).all()
    second = genes[genes["dimension"] == 1]["significant"]
    assert second[interacts].all()
    assert genes["significant"].sum() <= 34
    assert (np.diff(adata.uns["pseudotime"]["state"]["bound"]) >= 0).all()


def test_low_rank_interactions_are_closer_to_a_low_rank_truth():
    random = np.random.default_rng(0)
    time, x, mixing = random.normal(size=200), random.normal(size=(200, 12)), random.normal(size=12) / 3.5
    beta = np.outer(random.normal(size=150) * (np.arange(150) < 50), mixing)
    values = (random.normal(size=150) + x @ beta.T) * time[:, None] + random.normal(size=(200, 150))
    names = [f"x{i}" for i in range(12)]
    errors = {}
    for rank in (None, 1):
        adata = linear(values, **dict(zip(names, x.T, strict=True)))
        genes = ct.tl.phenopath(adata, covariates=names, rank=rank, root=str(time.argmin())).genes
        errors[rank] = np.mean((genes["beta"].to_numpy().reshape(beta.shape) - beta) ** 2)
    state = adata.uns["pseudotime"]["state"]
    assert errors[1] < 0.5 * errors[None]
    assert abs(np.corrcoef(state["mixing"][0], mixing)[0, 1]) > 0.99
    assert (np.diff(state["bound"]) >= 0).all()


def test_gibbs_agrees_with_the_variational_fit():
    adata = ct.simulate.phenopath(150, 120)
    ct.tl.phenopath(adata, covariates="x", root=adata.uns["root"], published=True)
    fit = ct.tl.phenopath(adata, covariates="x", root=adata.uns["root"], inference="gibbs", key_added="exact")
    sd = adata.obsm["pseudotime_draws"].std(axis=1)
    assert fit.posterior["pseudotime"].shape == (4, 50, 150)
    assert np.abs((adata.obs["exact"] - adata.obs["pseudotime"]) / sd).mean() < 0.2
    assert np.median(adata.obsm["exact_draws"].std(axis=1) / sd) == pytest.approx(1, abs=0.1)


def test_adjust_removes_a_batch_that_outweighs_the_trajectory():
    adata = ct.simulate.phenopath()
    adata.obs["batch"] = np.arange(200) < 90
    adata.X += np.outer(adata.obs["batch"], np.random.default_rng(0).normal(0, 5, 400))
    found, false = rates(adata, ct.tl.phenopath(adata, covariates="x", adjust="batch", root=adata.uns["root"]))
    assert order(adata) > 0.97
    assert found > 0.95
    assert false < 0.02


def test_heavy_tails_and_an_outlying_sample_give_almost_no_hits():
    hits = 0
    for random in np.random.default_rng(0).spawn(10):
        values = random.standard_t(4, (60, 3)) @ random.normal(size=(3, 500)) + random.standard_t(3, (60, 500))
        values[0] *= 6
        hits += ct.tl.phenopath(linear(values, rare=np.arange(60) < 12), covariates="rare").genes["significant"].sum()
    assert hits <= 5  # of 5,000 tests


def test_pure_noise_is_called_unreliable():
    adata = linear(np.random.default_rng(0).normal(size=(100, 300)), x=np.arange(100) % 2)
    fit = ct.tl.phenopath(adata, covariates="x")
    assert fit.diagnostics.verdict == "unreliable"
    assert fit.genes["significant"].sum() <= 1


@pytest.mark.parametrize(
    ("name", "keywords", "fewest"),
    [
        ("scanb_gse96058_breast", {"covariates": "er_status"}, 500),
        ("windram2012_botrytis_mock", {"covariates": "condition", "capture_time": "time"}, 30),
        ("rade2023_tcell_bulk", {"covariates": "condition", "capture_time": "time"}, 500),
        ("tcga_coadread_msi", {"covariates": "msi"}, 0),
    ],
)
def test_real_hits_vanish_when_the_covariate_is_shuffled(shared, name, keywords, fewest):
    adata, column = anndata.read_h5ad(shared / "data" / f"{name}.h5ad"), keywords["covariates"]
    genes = ct.tl.phenopath(adata, **keywords).genes
    assert genes["significant"].sum() >= fewest
    assert genes["pval"].notna().mean() > 0.4
    adata.obs[column] = np.random.default_rng(0).permutation(adata.obs[column])
    assert ct.tl.phenopath(adata, **keywords).genes["significant"].sum() <= 2
