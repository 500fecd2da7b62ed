"""Order, enrichment and plots."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy.special import expit

import credtime as ct


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def test_gene_order_is_calibrated(switching):
    ct.tl.switchde(switching, time_key="hours")
    order = ct.tl.gene_order(switching, genes=switching.var_names[:150]).to_numpy()
    truth = np.less.outer(*[switching.var["t0"].to_numpy()[:150]] * 2)
    np.testing.assert_allclose(order + order.T, 1)
    for low, high in ((0.6, 0.8), (0.8, 0.95), (0.95, 1)):
        pairs = (low < order) & (order <= high)
        assert truth[pairs].mean() == pytest.approx(order[pairs].mean(), abs=0.08)


def test_gene_order_of_a_marker_fit(annotated):
    random = np.random.default_rng(0)
    time = random.random(100)
    values = 3 * expit(np.array([-15, 15, 15, 15]) * (time[:, None] - [0.25, 0.75, 0.5, 0.4])) + 1
    adata = annotated(random.normal(values, 0.2).clip(0.01), t=time)
    ct.tl.ouija(adata, genes=list(adata.var_names), root="g0")
    order = ct.tl.gene_order(adata)
    assert list(order.index) == ["g0", "g3", "g2", "g1"]
    assert order.loc["g0", "g1"] > 0.99


def test_cell_order_counts_the_draws(fitted):
    draws = fitted.obsm["pseudotime_draws"][:30]
    order = ct.tl.cell_order(fitted, cells=fitted.obs_names[:30])
    expected = (draws[:, None] < draws).mean(axis=2) + (draws[:, None] == draws).mean(axis=2) / 2
    np.testing.assert_allclose(order, expected, atol=1e-6)


def test_enrichment_is_not_fooled_by_abundance(annotated, tmp_path):
    random = np.random.default_rng(1)
    adata = annotated(random.poisson(np.geomspace(0.1, 30, 2000), (100, 2000)))
    chosen = adata.var_names[random.random(2000) < np.linspace(0, 0.5, 2000)]
    sets = {"abundant": adata.var_names[-200:], "true": [*chosen[::15].str.upper(), "absent"]}
    (tmp_path / "sets.gmt").write_text("".join("\t".join([name, "", *genes]) + "\n" for name, genes in sets.items()))
    table = ct.tl.enrichment(adata, gene_sets=tmp_path / "sets.gmt", genes=chosen).set_index("gene_set")
    assert table.loc["abundant", "overlap"] > 80  # where 50 would be expected of any 200 genes
    assert table.loc["abundant", "pval"] > 0.05
    assert table.loc["true", "qval"] < 1e-8


def test_enrichment_of_robust_and_unstable_genes(fitted):
    ct.tl.switchde(fitted)
    sets = dict(fitted.var.groupby("kind", observed=True).groups)
    table = ct.tl.enrichment(fitted, gene_sets=sets).set_index(["selection", "gene_set"])
    assert set(table.index.get_level_values(0)) == {"significant", "robust", "unstable"}
    assert table.loc[("robust", "switch"), "qval"] < 1e-10
    assert table.loc[("robust", "flat"), "pval"] > 0.9


def test_plots_show_the_stored_result(fitted):
    table = ct.tl.switchde(fitted)
    name, ax = table["pval"].idxmin(), plt.subplots()[1]
    assert ct.pl.gene(fitted, name, ax=ax) is ax
    row, (time, curve) = table.loc[name], ax.lines[-1].get_data()
    np.testing.assert_allclose(curve, row["baseline"] + 2 * row["mu0"] * expit(row["k"] * (time - row["t0"])))
    points = ax.collections[0].get_offsets()
    assert abs(np.mean(points[:, 1] - np.interp(points[:, 0], time, curve))) < 0.02
    assert len(ax.lines) > 20
    labels = [label.get_text() for label in ct.pl.switch_times(fitted, most=12).get_yticklabels()]
    assert len(labels) == 12
    assert table["t0"][labels].is_monotonic_increasing
    assert len(ct.pl.strength(fitted).collections[0].get_offsets()) == np.sum(table["qval"] < 0.05)
    ct.tl.trends(fitted)
    for key in ("switchde", "trends"):
        assert ct.pl.cascade(fitted, key=key, most=25).images[0].get_array().shape[0] == 25


@pytest.mark.parametrize("plot", [ct.pl.cascade, ct.pl.switch_times, ct.pl.strength])
def test_plots_say_when_nothing_changes(annotated, plot):
    adata = annotated(np.tile([[1.5, 0], [2.5, 0]], (20, 1)), t=np.arange(40))
    ct.tl.switchde(adata, time_key="t")
    assert plot(adata).texts[0].get_text().startswith("No gene")
    assert "all zero" in ct.pl.gene(adata, "g1").get_title()


def test_genes_at_the_floor_of_p_are_ranked_by_their_change(annotated):
    random = np.random.default_rng(0)
    time, height = random.random(5000), np.array([2, 8, 0, 4])
    adata = annotated(random.normal(height * expit(15 * (time[:, None] - 0.5)), 0.5), t=time)
    for test in (ct.tl.switchde, ct.tl.trends):
        table = test(adata, time_key="t", measured=True)
        assert table["pval"][height > 0].nunique() == 1
        assert table["rank"].tolist() == [3, 1, 4, 2]


@pytest.mark.parametrize("key", ["switchde", "trends", "lineage_differences"])
def test_results_of_format_1_are_plotted(key):
    adata = ct.read(Path(__file__).parents[1] / "formats" / "format_1.h5ad")
    best = adata.varm[key]["pval"].idxmin()
    assert len(ct.pl.gene(adata, best, key=key).get_legend().get_texts()) == 2
    assert best in [label.get_text() for label in ct.pl.cascade(adata, key=key).get_yticklabels()]
