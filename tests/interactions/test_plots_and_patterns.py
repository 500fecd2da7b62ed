"""The plots, and the grouping of interacting genes."""

import anndata
import matplotlib.pyplot as plt
import numpy as np
import pytest

import credtime as ct
from credtime.errors import InputError


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module", params=["phenopath", "cgplvm"])
def saved(request, tmp_path_factory):
    adata, path = ct.simulate.phenopath(600, 80, noise=0.7), tmp_path_factory.mktemp("fit") / "fit.h5ad"
    getattr(ct.tl, request.param)(adata, covariates="condition", root=adata.uns["root"])
    adata.write_h5ad(path)
    return anndata.read_h5ad(path)


def test_the_landscape_marks_the_significant_genes(saved):
    _, ax = plt.subplots()
    assert ct.pl.interactions(saved, ax=ax) is ax
    assert len(ax.collections[1].get_offsets()) == saved.varm["pseudotime_genes"]["significant"].sum()


def test_the_drawn_courses_follow_the_true_means(saved):
    gene = saved.var.iloc[70]
    lines = ct.pl.gene_by_condition(saved, gene.name).lines
    order = saved.obs.sort_values("pseudotime")
    for line, x, label in zip(lines, (-1, 1), ("control", "treated"), strict=False):
        time = np.interp(line.get_xdata(), order["pseudotime"], np.sort(order["true_time"]))
        expected = gene["true_alpha"] * x + (gene["true_lambda"] + gene["true_beta"] * x) * time
        assert line.get_label() == label
        assert np.median(np.abs(line.get_ydata() - expected)) < 0.25


def test_the_bound_rises(saved):
    values = ct.pl.bound(saved).lines[0].get_ydata()
    assert (np.diff(values) > -1e-3).all()


def test_patterns_recover_the_simulated_signs(saved, tmp_path):
    adata = saved.copy()
    table = ct.tl.patterns(adata, n_patterns=4)
    simple = table.join(adata.var).query("kind == 'interaction'")
    assert (simple.groupby(["true_lambda", "true_beta"])["pattern"].nunique() == 1).all()
    assert simple["pattern"].nunique() == 4
    rising = simple.query("true_lambda == 1 and true_beta == 1")["description"].iloc[0]
    assert rising.startswith("flat in control, rises in treated")
    assert (adata.varm["patterns"]["pattern"] >= 0).sum() == len(table)
    adata.write_h5ad(tmp_path / "patterns.h5ad")
    assert ct.tl.patterns(adata)["pattern"].nunique() > 1
    ct.tl.phenopath(adata, covariates="x")
    assert "patterns" not in adata.varm


def test_no_hits_give_no_patterns_and_a_plain_plot():
    adata = ct.simulate.phenopath(100, 40, interaction=0)
    ct.tl.phenopath(adata, covariates="x")
    assert ct.tl.patterns(adata).empty
    assert not ct.pl.interactions(adata).texts


def test_weibull_plots_show_every_event_and_every_censored_patient():
    adata = ct.simulate.survival(100, 40)
    ct.tl.phenopath(adata, survival=("survival_time", "event"))
    events = adata.obs["event"].sum()
    assert len(ct.pl.weibull(adata).collections[-1].get_offsets()) in (events - 1, events)
    assert len(ct.pl.weibull(adata, kind="imputed").collections[-1].get_offsets()) == 100 - events
    assert len(ct.pl.gene_by_condition(adata, "gene30").lines) >= 2


def test_wrong_requests_say_what_exists(saved):
    with pytest.raises(InputError, match="condition"):
        ct.pl.interactions(saved, term="age")
    with pytest.raises(InputError, match="gene1"):
        ct.pl.gene_by_condition(saved, "gene_1")
    with pytest.raises(InputError, match="phenopath"):
        ct.pl.weibull(saved)
