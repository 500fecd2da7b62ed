"""Everything that reads a fit, on one in which a fifth of the cells are outside."""

import inspect
import shutil
import subprocess
import warnings

import anndata
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from typer.testing import CliRunner

import credtime as ct
from benchmarks.drawn import drawn
from credtime.cli import app
from credtime.cli._keywords import _nested
from credtime.cli._tables import new_cell_columns
from credtime.io._r import write_r_table
from credtime.store.palette import PALE

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

N_OWN, N_FOREIGN = 800, 200
MARKERS = [str(gene) for gene in range(240, 250)]  # which are steady in the tissue's own cells
FITS = {"trajectory", "project", "ouija", "pseudogp", "mfa", "phenopath", "cgplvm"}
OF_OTHER_MODELS = {"patterns", "predictive", "markers", "bound", "gene_by_condition", "interactions", "weibull"}
CONDITIONS = {"covariates": "treated", "sample_key": "donor"}
TOOLS = {
    "switchde": {"zero_inflated": True},
    "trends": {},
    "drivers": {},
    "lineage_differences": {},
    "cluster_trends": {},
    "curves": {"genes": ["1"]},
    "impute": {"genes": ["1"]},
    "gene_order": {},
    "cell_order": {},
    "states": {},
    "direction": {},
    "progression": CONDITIONS,
    "enrichment": {"gene_sets": {"first": [str(gene) for gene in range(25)], "foreign": MARKERS}},
    "stability": {"n_fits": 2},
    "rename": {"names": {"C": "C"}},
}


def mixture():
    """The foreign cells are shallow, high in the markers, and nearly all treated."""
    rng, own = np.random.default_rng(0), drawn("A>B B>C B>D", n_cells=N_OWN, unspliced=True)
    level = rng.permutation(own.X.mean(axis=0)) / 4
    level[240:] = 10
    counts, unspliced = rng.poisson([[level], [level / 2]], (2, N_FOREIGN, own.n_vars)).astype(np.float32)
    obs = pd.DataFrame(index=[f"cell{N_OWN + i}" for i in range(N_FOREIGN)])
    others = anndata.AnnData(counts, obs, layers={"unspliced": unspliced})
    adata = anndata.concat({"own": own, "Lymphoma": others}, label="kind", join="outer")
    donor = np.r_[rng.integers(8, size=N_OWN), rng.integers(4, size=N_FOREIGN)]
    adata.obs = adata.obs.assign(donor=[f"d{i}" for i in donor], treated=donor < 4, day=adata.obs["time"].round())
    adata.obsm["X_umap"] = np.log1p(adata.X[:, [50, 75]]) + rng.random((adata.n_obs, 2))
    return adata


@pytest.fixture(scope="module")
def analysed():
    adata = mixture()
    ct.tl.trajectory(adata, root="node=A", labels="node", capture_time="day")
    assert list(adata.obs["pseudotime"].isna()) == list(adata.obs["kind"] != "own")
    return adata, {name: getattr(ct.tl, name)(adata, **keywords) for name, keywords in TOOLS.items()}


@pytest.fixture(scope="module")
def all_outside(analysed):
    new = mixture()[N_OWN:].copy()
    assert ct.tl.project(new, reference=analysed[0]).diagnostics.verdict == "unreliable"
    assert new.obs["pseudotime"].isna().all()
    return new


def functions_of(module):
    return {name for name in module.__all__ if inspect.isfunction(getattr(module, name))}


def plots():
    names = sorted(functions_of(ct.pl) - OF_OTHER_MODELS - {"branch_genes", "screen"})
    return [lambda adata, name=name: getattr(ct.pl, name)(adata, *["1"] * (name == "gene")) for name in names]


def command(*words, code=0):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return " ".join(result.output.split())


def test_every_tool_is_tried():
    assert functions_of(ct.tl) - FITS - OF_OTHER_MODELS == set(TOOLS)


@pytest.mark.parametrize(
    ("test", "keywords"),
    [
        ("switchde", {}),
        ("trends", {}),
        ("trends", {"time_key": "pseudotime_clock"}),
        ("trends", CONDITIONS),
        ("drivers", {}),
        ("drivers", {"lineage_key": "pseudotime_lineage"}),
        ("lineage_differences", {}),
    ],
)
def test_gene_tests_are_as_without_the_outside_cells(analysed, test, keywords):
    adata = analysed[0]
    found, without = (getattr(ct.tl, test)(each.copy(), **keywords) for each in (adata, adata[:N_OWN]))
    if "gene" in found:
        found, without = (table.sort_values(["gene", "lineage"]).set_index("gene") for table in (found, without))
    assert np.isfinite(found["pval"]).all()
    assert found.loc[MARKERS, "qval"].min() > 0.01
    logs = [np.log10(table["pval"].to_numpy() + 1e-30) for table in (found, without)]
    np.testing.assert_allclose(*logs, rtol=0.05, atol=0.1)


def test_other_tools_leave_them_out(analysed):
    adata, results = analysed
    own = adata[:N_OWN].copy()
    ct.tl.trends(own)
    assert adata.uns["trends"]["state"]["thinned_by"] == pytest.approx(own.uns["trends"]["state"]["thinned_by"], 0.02)
    pd.testing.assert_frame_equal(results["progression"], ct.tl.progression(own, **CONDITIONS))
    pd.testing.assert_frame_equal(results["cell_order"], ct.tl.cell_order(own))
    pd.testing.assert_frame_equal(results["states"].table, ct.tl.states(own).table)
    pd.testing.assert_frame_equal(results["direction"], ct.tl.direction(own))
    assert results["stability"].fits["agreement"].min() > 0.95
    assert results["stability"].times.mean().to_numpy() == pytest.approx(0.5)
    for values in (results["stability"].spread, results["states"].labels, adata.obs["pseudotime_clock"]):
        assert values[N_OWN:].isna().all()


def test_plots_show_them_in_grey(analysed):
    adata = analysed[0]
    for plot in plots():
        plot(adata)
        plt.close("all")
    for ax in (
        ct.pl.trajectory(adata),
        ct.pl.trajectory(adata, basis="tree", color="pseudotime_lineage"),
        ct.pl.fates(adata, basis="umap"),
        ct.pl.fates(adata, lineage="C"),
        ct.pl.tree(adata, color="C"),
    ):
        grey = ax.collections[0]
        assert to_hex(grey.get_facecolor()[0]) == PALE.lower()
        assert np.isfinite(grey.get_offsets()).all(axis=1).sum() == N_FOREIGN
        assert [text.get_text() for text in ax.get_legend().texts].count("outside") == 1
    assert ct.pl.intervals(adata).get_title("right") == "200 outside, not shown"
    plt.close("all")


def test_the_report_counts_them_and_keeps_their_label_private(analysed, tmp_path):
    adata = analysed[0].copy()
    adata.write_h5ad(tmp_path / "fit.h5ad")
    adata = ct.io.read(tmp_path / "fit.h5ad")
    ct.tl.rename(adata, {"C": "Gamma"})
    assert (adata.obs["pseudotime_lineage"] == "outside").sum() == N_FOREIGN
    adata.obs["organ"] = "Lymphoma"  # the word is then on the page, but not as a value of the other column
    for columns, label in (("organ", "(hidden)"), ("kind", "Lymphoma")):
        ct.report.write(adata, tmp_path / "report.html", columns=columns)
        page = (tmp_path / "report.html").read_text()
        assert "Of the 1,000 cells, 800 follow a tree" in page
        assert "This left 200 cells outside" in page
        assert f"Many have kind = {label}." in page


def test_cells_that_are_all_outside_are_shown_and_not_tested(all_outside, tmp_path):
    ct.report.write(all_outside, tmp_path / "report.html")
    assert "The 200 cells are all outside the fit" in (tmp_path / "report.html").read_text()
    assert len(ct.pl.trajectory(all_outside).collections[0].get_offsets()) == N_FOREIGN
    for name in ("switchde", "trends", "drivers", "lineage_differences", "states", "direction", "progression"):
        with pytest.raises(ct.InputError, match="All 200 cells are outside"):
            getattr(ct.tl, name)(all_outside, **TOOLS[name])
    for plot in (ct.pl.tree, ct.pl.intervals, ct.pl.fates, ct.pl.folds, ct.pl.clock, ct.pl.trace, ct.pl.consistency):
        with pytest.raises(ct.InputError, match="All 200 cells are outside"):
            plot(all_outside)
    plt.close("all")


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
def test_r_reads_their_missing_labels(analysed, tmp_path):
    write_r_table(new_cell_columns(ct.report.Results.of(analysed[0], "pseudotime")), tmp_path / "cells.rds")
    script = "x <- readRDS('cells.rds'); cat(sum(is.na(x$pseudotime)), sum(is.na(as.character(x$pseudotime_segment))))"
    assert subprocess.check_output(["Rscript", "-e", script], cwd=tmp_path, text=True) == "200 200"


def test_the_commands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    adata = mixture()
    adata.write_h5ad("mixed.h5ad")
    adata[N_OWN:].copy().write_h5ad("foreign.h5ad")
    said = command("run", "mixed.h5ad", "-o", "fit", "--root", "node=A", "--labels", "node")
    assert "800 of 1,000 cells on 2 lineages" in said
    assert "Outside, with no time: 200 cells (20.0%)" in said
    assert "adata[" not in said
    cells = pd.read_csv("fit/cells.csv")
    assert cells["pseudotime_belonging"][N_OWN:].max() < 0.01
    assert set(cells["pseudotime_lineage"][N_OWN:]) == {"outside"}
    command("genes", "fit/result.h5ad", "-o", "genes", "--test", "trends")

    project = ("project", "foreign.h5ad", "--reference", "fit", "-o", "placed", "--strict")
    assert "Verdict: unreliable. 0 of 200 cells belong" in command(*project, code=3)
    assert "All 200 cells are outside" in command("genes", "placed/result.h5ad", "-o", "none", code=2)
    command(*project, "--place-all")
    assert pd.read_csv("placed/cells.csv")["pseudotime"].notna().all()
    command("run", "mixed.h5ad", "-o", "all", "--root", "node=A", "--place-all", "--test", "none")
    assert pd.read_csv("all/cells.csv")["pseudotime"].notna().all()


@pytest.mark.parametrize(
    "text", ["((A,B b),'C, (late)');", '[["A", "B b"], "C, (late)"]', " ( A , B b ) , 'C, (late)'"]
)
def test_a_tree_is_typed_in_brackets(text):
    assert _nested(text) == [["A", "B b"], "C, (late)"]
    for broken in (f"({text}", f"){text}"):
        with pytest.raises(ct.InputError, match="do not match"):
            _nested(broken)


def test_a_tree_of_private_names_stays_off_the_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    adata = drawn("A>B B>C B>D B>E", n_cells=600)
    adata.obs_names = "Smith_" + adata.obs_names
    adata.write_h5ad("cells.h5ad")
    ends = [adata.obs.query(f"node == '{node}'")["time"].idxmax() for node in "CDE"]
    options = [*(f"--ends={end}" for end in ends), "--tree", "(({},{}),{})".format(*ends), "--test", "none"]
    command("run", "cells.h5ad", "-o", "fit", "--root", "node=A", *options)
    assert f"{ends[0]}, {ends[1]}" in set(pd.read_csv("fit/edges.csv")["lineages"])
    page = (tmp_path / "fit" / "report.html").read_text()
    assert "Smith_" not in page
    assert "given: lineage 1 and lineage 2; lineage 1 + lineage 2 and lineage 3." in page


def test_corrections_are_one_call_each_and_say_what_they_outdate():
    adata = drawn("S>A A>B A>C B>D B>E")
    ct.tl.trajectory(adata, root="node=S", labels="node", branches=2)
    ends, candidates = (adata.uns["pseudotime"][name] for name in ("ends", "candidates"))
    before = adata.obs["pseudotime_lineage"].astype(str)[adata.obs["node"].isin(ends.index)]
    ct.tl.switchde(adata)
    accepted = pd.concat([ends, candidates[:1]])
    with warnings.catch_warnings(action="error"), pytest.raises(ct.FitWarning, match=r"'switchde'.*key_added="):
        ct.tl.trajectory(adata, root="node=S", ends=accepted)
    assert "switchde" in adata.varm

    ct.tl.trajectory(adata, root="node=S", ends=accepted, tree=[["C", "D"], "E"])
    assert "switchde" not in adata.varm
    assert list(adata.obsm["pseudotime_fates"]) == list(accepted.index)
    assert (adata.obs["pseudotime_lineage"][before.index] == before).mean() > 0.95
    ct.tl.rename(adata, {"C": "Gamma"})
    assert list(ct.tl.stability(adata, n_fits=2).fits["lineages"]) == [3, 3]

    ct.tl.trajectory(adata, root="node=S", ends=accepted["cell"].drop("E"))
    assert sorted(adata.obsm["pseudotime_fates"]) == ["C", "D"]
    merged = ct.tl.trajectory(adata, root="node=S", ends=accepted.rename({"D": "DE", "E": "DE"}))
    assert merged.diagnostics.verdict == "good"
    assert (adata.obs["pseudotime_lineage"][adata.obs["node"].isin(["D", "E"])] == "DE").mean() > 0.95


def test_a_merged_lineage_holds_the_cells_of_both_ends(shared):
    adata = anndata.read_h5ad(shared / "data" / "pancreas_e15.h5ad")
    ct.tl.trajectory(adata, root="cell_type=Ductal")
    ends = adata.uns["pseudotime"]["ends"].rename({"Alpha": "Islet", "Beta": "Islet"})
    ct.tl.trajectory(adata, root="cell_type=Ductal", ends=ends, key_added="merged")
    assert adata.uns["merged"]["tree"].index.isin(["Islet", "Delta", "Epsilon"]).sum() == 3
    for name in ("Alpha", "Beta"):
        cells = adata.obs["pseudotime_lineage"] == name
        assert (adata.obsm["merged_fates"]["Islet"][cells] > 0.5).mean() > 0.9
        assert (adata.obs["merged_segment"][cells] == "Islet").mean() > 0.9
