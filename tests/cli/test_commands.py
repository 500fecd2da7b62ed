import csv
import inspect
import re
import shutil
import subprocess
import sys
from pathlib import Path

import anndata
import mudata
import numpy as np
import pandas as pd
import pytest
import rdata
from scipy import stats

import credtime as ct
from credtime.cli import _commands
from credtime.cli._wording import as_options
from credtime.models.registry import MODELS

RUN = "run cells.h5ad -o out --root start=True"
FILES = {"report.html", "cells.csv", "genes.csv", "result.h5ad"}


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_demo(cli):
    assert "report.html" in cli("demo").stdout
    assert set(contents("credtime-demo")) >= FILES
    cells = pd.read_csv("credtime-demo/cells.csv", index_col=0)
    assert stats.spearmanr(cells["pseudotime"], cells["true_time"]).statistic > 0.95
    assert ct.read("credtime-demo/result.h5ad").uns["pseudotime"]["diagnostics"]["verdict"] == "good"
    of_fates = pd.read_csv("credtime-demo/drivers.csv").query("fork.isna()")
    assert set(of_fates["lineage"]) == {
        "Neuron",
        "Astrocyte",
        "Oligodendrocyte",
    }


def test_run_gives_what_the_library_gives(cli):
    before = Path("cells.h5ad").read_bytes()
    assert cli(f"{RUN} --seed 3 --adjust donor -q").stdout == ""
    assert Path("cells.h5ad").read_bytes() == before
    adata = ct.read("cells.h5ad")
    ct.tl.trajectory(adata, root="start=True", adjust="donor", rng=3)
    genes = ct.tl.switchde(adata, rng=3)
    columns = ["pseudotime", "pseudotime_lower", "pseudotime_upper"]
    np.testing.assert_allclose(pd.read_csv("out/cells.csv").iloc[:, 1:4], adata.obs[columns], atol=1e-6)
    np.testing.assert_allclose(pd.read_csv("out/genes.csv")["pval"], genes["pval"], rtol=1e-4)
    result = anndata.read_h5ad("out/result.h5ad")
    np.testing.assert_allclose(result.obsm["pseudotime_draws"], adata.obsm["pseudotime_draws"], atol=1e-5)
    assert (result.X != adata.X).nnz == 0


@pytest.mark.filterwarnings("ignore:.* names are not unique")
def test_awkward_names_survive_from_a_table_to_every_output(cli):
    adata = ct.read("cells.h5ad")
    genes = ["SEPT2", "NA", "1e3", "a/b", "<b>", "=1+1", "twice", "twice", "007", *adata.var_names[9:]]
    cells = ["-1", "NA", "1e3", "@x", "007", *adata.obs_names[5:]]
    pd.DataFrame(adata.X.toarray().T, genes, cells).to_csv("counts.csv", sep=";", decimal=",")
    adata.obs.set_axis(cells).rename(columns={"true_size": "mg/ml"}).iloc[::-1].to_excel("obs.xlsx")
    cli("run counts.csv --obs obs.xlsx -o out --root start=true")
    for file, names in (("genes.csv", genes), ("cells.csv", cells)):
        written = [row[0] for row in csv.reader(Path("out", file).read_text().splitlines())]
        assert written[1:] == ["'" * (name[0] in "=-@") + name for name in names]
    result = anndata.read_h5ad("out/result.h5ad")
    assert (list(result.obs_names), list(result.var_names)) == (cells, genes)
    assert stats.spearmanr(result.obs["pseudotime"], adata.obs["true_time"]).statistic > 0.9
    cli("genes counts.csv --obs out/cells.csv -o again")
    assert pd.read_csv("again/cells.csv")["pseudotime"].notna().all()


def test_the_same_counts_give_the_same_times_from_any_format(cli):
    adata = ct.read("cells.h5ad")
    del adata.obs  # a bare matrix has no donors to adjust for
    adata.write_loom("cells.loom")
    mudata.MuData({"rna": adata}).write("cells.h5mu")
    files = ["cells.loom", "cells.h5mu"]
    if shutil.which("Rscript"):
        adata.to_df().T.to_csv("x.csv")
        script = "saveRDS(Matrix::Matrix(as.matrix(read.csv('x.csv', row.names = 1)), sparse = TRUE), 'cells.rds')"
        subprocess.run(["Rscript", "-e", script], check=True)
        files.append("cells.rds")
    ct.tl.trajectory(adata, root=adata.uns["root"])
    for file in files:
        cli(f"run {file} -o cells-credtime --root {adata.uns['root']} --test none")
        np.testing.assert_allclose(
            pd.read_csv("cells-credtime/cells.csv")["pseudotime"], adata.obs["pseudotime"], atol=1e-6
        )
    if "cells.rds" in files:
        assert list(rdata.read_rds("cells-credtime/cells.rds").index) == list(adata.obs_names)


def test_a_tree_comes_with_its_drivers_and_groups_as_the_library_gives_them(cli):
    adata = ct.datasets.fork()
    adata.write_h5ad("fork.h5ad")
    ends = ["stage=end_a", "stage=end_b"]
    printed = cli(f"run fork.h5ad -o out --root stage=start --branches 2 --end {ends[0]} --end {ends[1]}").stdout
    ct.tl.trajectory(adata, root="stage=start", branches=2, ends=ends)
    for file, table, column in (
        ("drivers.csv", ct.tl.drivers(adata), "pval"),
        ("trend_groups.csv", ct.tl.cluster_trends(adata), "correlation"),
    ):
        np.testing.assert_allclose(pd.read_csv(f"out/{file}")[column], table[column], rtol=1e-4)
    for lineage, best in ct.tl.drivers(adata).groupby("lineage", observed=True).first()["gene"].items():
        assert re.search(rf"^{lineage} .* {best},", printed, re.MULTILINE)
    cli("genes out/result.h5ad -o large --test drivers --min-effect 2")
    found = [(pd.read_csv(f"{folder}/drivers.csv")["qval"] < 0.05).sum() for folder in ("large", "out")]
    assert found[0] < found[1]


def test_conditions_are_compared(cli):
    cli(f"{RUN} --covariates treated --sample-key donor")
    assert "pval_time" in pd.read_csv("out/genes.csv")
    assert pd.read_csv("out/progression.csv")["pval"].between(0, 1).any()


def test_the_command_is_recorded_without_folders(cli):
    cli(f"run {Path('cells.h5ad').absolute()} -o out --root start=True --no-cycle --adjust '' --test none")
    command = ct.read("out/result.h5ad").uns["pseudotime"]["command"]
    assert command == "credtime run cells.h5ad --root start=True --adjust '' --no-cycle --test none"


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("Set branches='auto', cycle=False or use_rep=.", "Set --branches 'auto', --no-cycle or --use-rep."),
        ("root='age=3' isn't one. Try 'layer=2' or rng=1.", "--root 'age=3' isn't one. Try 'layer=2' or --seed 1."),
        ("ends=['a', 'b'] lie at hours=0, in x/key=1.csv", "--ends 'a' --ends 'b' lie at hours=0, in x/key=1.csv"),
    ],
)
def test_messages_name_options_and_leave_the_users_text(message, shown):
    assert as_options(message) == shown


def test_genes_along_the_users_times(cli):
    changing = ct.read("cells.h5ad").var.query("kind == 'switch'").index
    Path("sets.gmt").write_text("\t".join(["changing", "na", *changing]))
    cli("genes cells.h5ad -o out --time-key TRUE_TIME --gene-sets sets.gmt")
    assert (pd.read_csv("out/genes.csv", index_col=0).loc[changing, "qval"] < 0.05).mean() > 0.8
    assert pd.read_csv("out/enrichment.csv")["qval"].min() < 0.01
    cli("genes out/result.h5ad -o smooth --time-key true_time --test trends")
    assert {"effect", "switchde_t0"} <= set(pd.read_csv("smooth/genes.csv"))
    cli("genes cells.h5ad -o out --time-key true_time")
    assert set(contents("out")) == FILES


def test_project_places_cells_where_the_fit_did(cli):
    cli(f"{RUN} --test none")
    ct.read("cells.h5ad")[:30].copy().write_h5ad("new.h5ad")
    cli("project new.h5ad --reference out -o new")
    fitted, placed = (pd.read_csv(f"{folder}/cells.csv")["pseudotime"][:30] for folder in ("out", "new"))
    np.testing.assert_allclose(placed, fitted, atol=0.03)
    assert "overwrite the input" in cli("project new.h5ad --reference out -o out", 2).stderr


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("run cels.h5ad -o out", "'cells.h5ad'"),
        ("run cells.h5ad -o out --root cel1", "'cell1'"),
        ("run cells.h5ad -o cells.h5ad", "not a folder"),
        (f"{RUN} --layer spliced", "Layers"),
        (f"{RUN} --branches many", "'auto'"),
        (f"{RUN} --basis umap", "--basis"),
        (f"{RUN} --color donr", "'donor'"),
        (f"{RUN} --covariates tretaed", "'treated'"),
        (f"{RUN} --covariates treated --sample-key treated", "--sample-key"),
        (f"{RUN} --model mfa --branch-genes gene1", "BRANCH=GENE"),
        (f"{RUN} --capture-time nope", "--capture-time: 'nope'"),
        (f"{RUN} --test drivers", "one lineage"),
        (f"{RUN} --markers gene1,gene2", "--markers does not apply to --model trajectory.*--model ouija"),
        (f"{RUN} --model mfa --cycle", "--cycle does not apply"),
        (f"{RUN} --test trends --zero-inflated", "--zero-inflated does not apply"),
        (f"{RUN} --model phenopath --test trends", "--test does not apply"),
        (f"{RUN} --model ouija --markers panel.csv", "panel.csv does not exist"),
        ("genes cells.h5ad -o out", "--time-key"),
        ("project cells.h5ad --reference cells.h5ad -o out", "no such result"),
    ],
)
def test_bad_input_gets_one_message_and_no_output(cli, command, cause):
    last = cli(command, 2).stderr.splitlines()[-1]
    assert re.match(f"Error: .*{cause}", last)
    assert not Path("out").exists()


def test_an_interrupted_run_spoils_nothing(cli, monkeypatch):
    def interrupt(adata, path, made_from):
        path.write_text("half")
        raise KeyboardInterrupt

    cli(f"{RUN} --test none")
    earlier = contents("out")
    monkeypatch.setattr("credtime.cli._workspace.write_result", interrupt)
    cli(f"{RUN} --test none --seed 1", 130)
    assert contents("out") == earlier


def test_strict_fails_on_noise_but_still_writes(cli):
    ct.simulate.counts(200, 120, dynamic=0, modules=0).write_h5ad("noise.h5ad")
    assert "Verdict: unreliable" in cli("run noise.h5ad -o out --strict --test none", 3).stdout
    assert set(contents("out")) == FILES


def test_help_loads_nothing_slow():
    command = [sys.executable, "-X", "importtime", "-m", "credtime", "run", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "credtime run counts.h5ad" in result.stdout
    assert not re.search(r"\| +(numpy|pandas|anndata|numba|matplotlib)$", result.stderr, re.MULTILINE)


@pytest.mark.parametrize("function", [*MODELS, "switchde", "trends", "drivers"])
def test_every_keyword_has_an_option(function):
    options = {name for c in (_commands.run, _commands.genes) for name in inspect.signature(c).parameters}
    other_spelling = {"adata", "key_added", "rng", "strength", "switch_time", "transient"}
    assert set(inspect.signature(getattr(ct.tl, function)).parameters) <= options | other_spelling


def test_features_and_another_tools_fates_come_from_columns(cli):
    adata = ct.simulate.counts(600, 100, branches=2, mean_count=2)
    late, branch = adata.obs["true_time"] > 0.4, adata.obs["true_branch"]
    for name, own in (("left", branch == 0), ("right", branch == 1)):
        adata.obs[name] = (own | ~late).astype(float)
    adata.obs["protein"] = 2 * (late & (branch == 1)) + np.random.default_rng(0).normal(size=600)
    adata.write_h5ad("in.h5ad")
    cli("genes in.h5ad -o out --time true_time --test drivers --features protein --fates-key left --fates-key right")
    found = pd.read_csv("out/features.csv").query("qval < 0.05")
    assert found[["feature", "lineage"]].to_numpy().tolist() == [["protein", "right"]]
