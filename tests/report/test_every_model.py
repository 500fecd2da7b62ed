"""Every model's report, made by the command line from data with hostile names, and opened in Chromium."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

import credtime as ct
from credtime.cli import app

HOSTILE = ["<img src=x onerror=alert(1)>", "</script><b>", "$\\frac{$", "_hidden", "=1+1", "{{ 7*7 }}", "a, b", "基因"]
HOSTILE.append("<a href='x'>link</a>")
RUNS = {
    "line": ("run --root stage=<i>start --gene-sets sets.gmt --color stage", ["Switches", "Gene sets", "Checks"]),
    "tree": ("run --root stage=<i>start --branches 2", ["Lineages"]),
    "cycle": ("run --cycle --test trends", ["Trends"]),
    "conditions": ("run --covariates treated", ["Conditions", "Progression"]),
    "ouija": ("run --model ouija --markers markers.csv", ["Markers", "States"]),
    "pseudogp": ("run --model pseudogp", ["Curves", "States"]),
    "mfa": ("run --model mfa --root stage=<i>start --test none", ["Lineages", "Branch genes"]),
    "phenopath": ("run --model phenopath --covariates treated --gene-sets sets.gmt", ["Interactions", "Gene sets"]),
    "survival": ("run --model phenopath --survival survival_time event", ["Interactions", "Survival"]),
    "cgplvm": ("run --model cgplvm --covariates treated", ["Interactions"]),
    "own times": ("genes --time-key true_time", ["Switches"]),
}

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.* names are not unique")]


def write_input(case):
    """The hostile names go to the genes that vary most with time, so that the plots have to print them."""
    if case in ("phenopath", "survival", "cgplvm"):
        adata = ct.simulate.survival(150, 60, interaction=1) if case == "survival" else ct.simulate.phenopath(120, 60)
        adata.obs["treated"] = np.where(adata.obs.get("x", adata.obs["true_time"]) > 0, "<u>yes", "$no^$")
    else:
        shape = {"branches": 2 if case in ("tree", "mfa") else 1, "cycle": case == "cycle"}
        adata = ct.simulate.counts(300, 100, dynamic=0.6, mean_count=4, modules=0, **shape)
        adata.obs["treated"] = np.resize(["<u>yes", "$no^$"], adata.n_obs)
    adata.obs["stage"] = np.where(adata.obs["true_time"].rank() < 15, "<i>start", "<a href='x'>later</a>")
    order = np.argsort(-adata.to_df().corrwith(adata.obs["true_time"]).abs().to_numpy())
    names = adata.var_names.to_numpy(object)
    names[order[: len(HOSTILE) + 2]] = [*HOSTILE, "twice", "twice"]
    adata.var_names = names
    adata.write_h5ad("cells.h5ad")
    pd.DataFrame({"gene": HOSTILE}).to_csv("markers.csv", index=False)
    Path("sets.gmt").write_text("\t".join(["<script>alert(2)</script>", "na", *names[order[:20]]]), "utf-8")


@pytest.mark.parametrize("case", RUNS)
def test_report(case, visit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_input(case)
    command, sections = RUNS[case]
    arguments = [*command.split(), str(tmp_path / "cells.h5ad"), "-o", str(tmp_path / "out")]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    assert "left out." not in result.stderr
    report = tmp_path / "out" / "report.html"
    assert str(tmp_path) not in report.read_text("utf-8")

    page = visit(report)
    assert set(sections) <= set(page.locator("h2").all_text_contents())
    assert page.locator("figure").count() == page.locator("figure:has(.main-svg .trace, .main-svg image)").count()
    assert page.locator("#command").text_content().startswith(f"credtime {command.split()[0]} ")
    assert "" not in page.locator("#checks td").all_text_contents(), "a measure is missing from glossary.toml"
    expect(page.locator("#paragraph")).to_contain_text("The random seed was 0")
    if "No check found" in page.locator("#verdict").inner_text():
        assert page.locator("#checks .past").count() == 0
    assert not re.search(r"\b(NaN|nan|undefined|None|null)\b", page.locator("main").inner_text())

    table = page.locator(".listing", has=page.get_by_label("Filter by Gene", exact=True)).first
    names = table.get_by_label("Filter by Gene", exact=True)
    for name in HOSTILE if case == "line" else HOSTILE[-1:]:
        names.fill(name.upper())
        assert set(table.locator("tbody td:first-child").all_text_contents()) == {name}
        table.locator("tbody button").first.click()
        expect(page.locator("#gene-name")).to_have_text(name)
        expect(page.locator("#course .ytitle")).to_contain_text(name[:20])
    if case == "line":
        names.fill("twice")
        assert len({row.get_attribute("data-gene") for row in table.locator("tbody tr").all()}) == 2
        names.fill("=1+1")
        with page.expect_download() as download:
            table.get_by_text("Download CSV").click()
        assert list(pd.read_csv(download.value.path())["gene"]) == ["'=1+1"]
    assert page.locator("b, i, u, img, svg a").count() == 0
    assert page.trouble == []
    page.close()
