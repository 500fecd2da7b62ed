"""Differences between samples that no condition made, and conditions that must not pass for those."""

import numpy as np
import pytest

import credtime as ct

DESIGNS = pytest.mark.parametrize("control", [None, "wt"])


@pytest.fixture
def mice(annotated):
    """A third of the genes are off early and on late. In three of six mice, the cells stop at time 0.7."""

    def make(soup=0.0, stop=0.7):
        random = np.random.default_rng(0)
        mouse = random.integers(6, size=2400)
        time = random.random(2400) * np.where(mouse < 3, 1, stop)
        is_on = time[:, None] > np.r_[random.uniform(0.5, 0.9, 80), np.zeros(160)]
        rate = random.lognormal(1, 0.7, 240) * np.where(is_on, 1, 0.01)
        of_mice = np.array([rate[mouse == number].mean(axis=0) for number in range(6)])
        share = np.broadcast_to(soup, 6)[mouse, None]
        counts = random.poisson((1 - share) * rate + share * of_mice[mouse])
        return annotated(counts, hours=time, mouse=mouse, genotype=np.where(mouse < 3, "wt", "ko"))

    return make


def differing(adata, control):
    table = ct.tl.trends(adata, time_key="hours", measured=True, covariates="genotype", control=control)
    table = table if control is None else table.set_index("gene")
    return table, set(table.index[table[["qval", "qval_level"]].min(axis=1) < 0.05])


@DESIGNS
@pytest.mark.parametrize(("soup", "stop"), [(0.15, 0.7), ((0.02, 0.02, 0.02, 0.1, 0.1, 0.1), 1)])
def test_ambient_rna_is_no_effect_of_the_condition(mice, control, soup, stop, monkeypatch):
    adata = mice(soup, stop)
    with pytest.warns(ct.FitWarning, match="ambient RNA"):
        assert len(differing(adata, control)[1]) <= 3
    monkeypatch.setattr("credtime.genes.responses.libraries.Libraries.soup", lambda *_: None)
    assert len(differing(adata, control)[1]) > 15


@DESIGNS
def test_genes_that_a_condition_turns_on_early_are_no_soup(mice, control):
    adata = mice()
    early = np.flatnonzero(adata.obs["genotype"] == "ko")
    adata.X[np.ix_(early, range(20))] += np.random.default_rng(1).poisson(0.3, (len(early), 20))
    assert differing(adata, control)[1] >= set(adata.var_names[:20])
    assert "ambient" not in " ".join(adata.uns["trends"]["notes"])


@DESIGNS
@pytest.mark.parametrize("lacking", [[3], [3, 4, 5]])
def test_genes_that_a_file_lacks_are_not_compared(mice, control, lacking):
    adata = mice()
    adata.X[np.ix_(adata.obs["mouse"].isin(lacking), range(200, 220))] = 0
    with pytest.warns(ct.FitWarning, match="20 genes have no counts at all"):
        table, found = differing(adata, control)
    assert set(table.index[table["status"] == "missing from a sample"]) == set(adata.var_names[200:220])
    assert not found


@DESIGNS
def test_a_gene_that_was_knocked_out_is_found(mice, control):
    adata = mice()
    adata.X[adata.obs["genotype"] == "ko", 200] = 0
    assert differing(adata, control)[1] == {"g200"}


@DESIGNS
def test_a_condition_that_is_called_orig_ident_is_no_batch(mice, control):
    adata = mice(stop=1)
    adata.obs = adata.obs[["hours"]].assign(**{"orig.ident": adata.obs["genotype"].replace("ko", "mutant")})
    adata.X[adata.obs["orig.ident"] == "mutant", 200:210] *= 2
    table = ct.tl.trends(adata, time_key="hours", measured=True, covariates="orig.ident", control=control)
    table = table if control is None else table.set_index("gene")
    assert table.loc[adata.var_names[200:210], "effect_level"].abs().median() == pytest.approx(1, abs=0.1)


def test_small_donors_beside_large_ones_give_no_false_courses(annotated):
    random = np.random.default_rng(0)
    donor = np.repeat(np.arange(8), [22] * 4 + [500] * 4)
    time = random.random(len(donor))
    log_mean = (
        random.normal(0, 1, 600) + random.normal(0, 0.2, (8, 600))[donor] + np.outer(time, random.normal(size=600))
    )
    counts = random.poisson(np.exp(log_mean) * random.gamma(3, 1 / 3, log_mean.shape))
    adata = annotated(counts, hours=time, Pt=donor.astype(str), group=np.where(donor < 4, "x", "y"))
    table = ct.tl.trends(adata, time_key="hours", measured=True, covariates="group")
    assert adata.uns["trends"]["settings"]["sample_key"] == "Pt"
    assert (table[["pval", "pval_level"]] < 0.05).mean().max() < 0.075
