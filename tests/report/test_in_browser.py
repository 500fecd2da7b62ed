"""Every model's report, made by the command line from data with hostile names, and opened in Chromium."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import credtime as ct
from credtime.cli import app

HOSTILE = ["<img src=x onerror=alert(1)>", "</script><b>", "$\\frac{$", "_hidden", "=1+1", "{{ 7*7 }}", "a/b", "基因"]
FLAGS = ["--headless", "--disable-gpu", "--disable-background-networking", "--disable-component-update"]
RUNS = {
    "line": (
        "run --root stage=<i>start --gene-sets sets.gmt --color stage",
        ["Cells", "Genes that switch", "Gene sets"],
    ),
    "tree": ("run --root stage=<i>start --branches 2", ["Lineages", "Genes that differ between lineages"]),
    "cycle": ("run --cycle --test trends", ["Cells", "Genes that change"]),
    "conditions": ("run --covariates treated", ["Genes that differ between conditions", "Progression"]),
    "ouija": ("run --model ouija --markers markers.csv", ["Markers", "States and chains"]),
    "pseudogp": ("run --model pseudogp", ["Curves", "States and chains"]),
    "mfa": ("run --model mfa --root stage=<i>start --test none", ["Lineages", "Branch genes"]),
    "phenopath": ("run --model phenopath --covariates treated --gene-sets sets.gmt", ["Interactions", "Gene sets"]),
    "survival": ("run --model phenopath --survival survival_time event", ["Interactions", "Survival"]),
    "cgplvm": ("run --model cgplvm --covariates treated", ["Interactions"]),
    "own times": ("genes --time-key true_time", ["Genes that switch"]),
}

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.* names are not unique")]


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("needs chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=FLAGS)


def write_input(case):
    """The hostile names go to the genes that vary most with time, so that the plots have to print them."""
    if case in ("phenopath", "survival", "cgplvm"):
        adata = ct.simulate.survival(150, 60, interaction=1) if case == "survival" else ct.simulate.phenopath(120, 60)
        adata.obs["treated"] = np.where(adata.obs.get("x", adata.obs["true_time"]) > 0, "<u>yes", "$no^$")
    else:
        shape = {"branches": 2 if case in ("tree", "mfa") else 1, "cycle": case == "cycle"}
        adata = ct.simulate.counts(300, 100, dynamic=0.6, mean_count=4, modules=0, **shape)
        adata.obs["treated"] = np.resize(["<u>yes", "$no^$"], adata.n_obs)
    adata.obs["stage"] = np.where(adata.obs["true_time"].rank() < 15, "<i>start", "_later")
    order = np.argsort(-adata.to_df().corrwith(adata.obs["true_time"]).abs().to_numpy())
    names = adata.var_names.to_numpy(object)
    names[order[: len(HOSTILE) + 2]] = [*HOSTILE, "twice", "twice"]
    adata.var_names = names
    adata.write_h5ad("cells.h5ad")
    pd.DataFrame({"gene": HOSTILE}).to_csv("markers.csv", index=False)
    Path("sets.gmt").write_text("\t".join(["<script>alert(2)</script>", "na", *names[order[:20]]]), "utf-8")


@pytest.mark.parametrize("case", RUNS)
def test_report(case, browser, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_input(case)
    command, sections = RUNS[case]
    arguments = [*command.split(), str(tmp_path / "cells.h5ad"), "-o", str(tmp_path / "out")]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    assert "The report has no" not in result.stderr
    assert "left out." not in result.stderr
    report = tmp_path / "out" / "report.html"
    assert str(tmp_path) not in report.read_text("utf-8")

    page, trouble = browser.new_page(), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda what: trouble.append(what))
    page.on("request", lambda request: request.url.startswith(("data:", report.as_uri())) or trouble.append(request))
    page.goto(report.as_uri())
    headings = page.locator("h2").all_text_contents()
    assert headings[0].startswith("Verdict")
    assert set(sections) <= set(headings)
    assert page.evaluate("document.images.length > 0 && [...document.images].every(image => image.naturalWidth > 100)")

    table = page.locator(".listing", has=page.get_by_label("Search genes")).first
    for name in HOSTILE:
        table.locator("input").fill(name.upper())
        assert set(table.locator("td:first-child").all_text_contents()) == {name}
    table.locator("input").fill("twice")
    assert table.locator("tbody tr").count() == 2
    assert page.locator("b, i, u, img:not([alt])").count() == 0
    assert trouble == []
    page.close()


def test_tables_sort_and_grow(browser, tmp_path):
    adata = ct.simulate.counts(200, 100)
    genes = ct.tl.switchde(adata, time_key="true_time")
    ct.report.write(adata, tmp_path / "report.html", key="true_time")
    page = browser.new_page()
    page.goto((tmp_path / "report.html").as_uri())
    assert page.locator("td").first.text_content() == genes["pval"].idxmin()
    page.get_by_role("button", name="k", exact=True).click()
    page.get_by_text("Show more").click()
    strengths = [float(text) for text in page.locator("td:nth-child(7)").all_text_contents()]
    assert len(strengths) == 80
    assert strengths == sorted(strengths)
