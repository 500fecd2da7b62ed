"""``--control``."""

from pathlib import Path

import pandas as pd
import pytest

import credtime as ct

RUN = "run screen.h5ad -o out --root start=True --covariates target"


@pytest.fixture
def screen(cli):
    adata = ct.simulate.screen(1500, 150, targets=4, branches=2, delayed=0, new=0, fold=4, mean_count=3)
    adata.obs["start"] = adata.obs["true_time"] < 0.05
    adata.write_h5ad("screen.h5ad")
    return adata


def test_a_screen_gives_its_tables_and_names_its_findings(cli, screen):
    Path("sets.gmt").write_text("\t".join(["first", "", *screen.var_names[:30]]))
    printed = cli(f"{RUN} --control NT --gene-sets sets.gmt").stdout
    assert all(words in printed for words in ("3 of 4", "KO1: fate lost", "KO2: arrest"))
    conditions = pd.read_csv("out/conditions.csv", index_col=0)
    assert conditions.index[-1] == "KO4"
    assert conditions["n_cells"].to_dict() == screen.obs["target"].value_counts().drop("NT").to_dict()
    genes = pd.read_csv("out/condition_genes.csv", index_col=0)
    assert len(genes) == 4 * screen.n_vars
    assert genes["qval"].lt(0.05).groupby("condition").sum().to_dict() == conditions["n_genes"].to_dict()
    result = ct.read("out/result.h5ad")
    assert result.uns["enrichment"]["settings"]["gene_sets"] == "sets.gmt"
    written, stored = pd.read_csv("out/progression.csv"), result.uns["progression"]["table"]
    assert written["effect"].to_numpy() == pytest.approx(stored["effect"].to_numpy(), nan_ok=True)

    cli("genes out/result.h5ad -o again --covariates target --control NT --control KO4")
    assert set(pd.read_csv("again/conditions.csv")["condition"]) == {"KO1", "KO2", "KO3"}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{RUN} --control NTC", "Nearest: 'NT'"),
        ("run screen.h5ad -o out --root start=True --control NT", "--control needs --covariates"),
        (f"{RUN} --control NT --model phenopath", "--control does not apply"),
    ],
)
def test_a_bad_control_is_refused_before_the_fit(cli, screen, command, message):
    assert message in " ".join(cli(command, 2).output.split())
    assert not Path("out").exists()
