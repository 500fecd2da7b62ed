"""What a report says, and what it holds when room is short."""

import re
from dataclasses import replace
from datetime import date
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import credtime as ct
from credtime.fit import Diagnostics, Finding
from credtime.report import Results, Shared, render

pytestmark = pytest.mark.slow

GENE = """async (position) => {
  const [{ readGene }, { page }] = await Promise.all([import("report/genes"), import("report/state")]);
  return { cells: page.cells.names, ...(await readGene(position)) };
}"""


@pytest.fixture
def show(visit, tmp_path):
    pages = []

    def shown(adata, **keywords):
        ct.report.write(adata, tmp_path / "report.html", **keywords)
        pages.append(visit(tmp_path / "report.html"))
        return pages[-1]

    yield shown
    for page in pages:
        assert page.trouble == []
        page.close()


def test_the_methods_are_enough_to_cite_it_and_to_run_it_again(show, fork, tmp_path):
    fork.copy().write_h5ad(tmp_path / "stored.h5ad")
    page = show(ct.read(tmp_path / "stored.h5ad"))
    for words in (f"credtime {ct.__version__}", "500 cells", "type=Stem", "Campbell KR (2017)", "Benjamini"):
        expect(page.locator("#paragraph")).to_contain_text(words)
    expect(page.locator("#methods")).to_contain_text(date.today().isoformat())
    fresh = anndata.AnnData(fork.X, fork.obs.loc[:, ~fork.obs.columns.str.startswith("pseudotime")], fork.var)
    exec(page.locator("#calls").text_content(), {"adata": fresh})
    np.testing.assert_allclose(fresh.obs["pseudotime"], fork.obs["pseudotime"], atol=1e-4)
    np.testing.assert_allclose(fresh.varm["trends"]["qval"], fork.varm["trends"]["qval"], atol=0.02)


def test_the_numbers_of_a_study_of_tumours_are_explained(show):
    adata = ct.simulate.phenopath(120, 80)
    genes = ct.tl.phenopath(adata, covariates="x", root=adata.uns["root"]).genes
    held_back = genes["qval"].le(0.05) & ~genes["significant"]
    assert held_back.any()
    page = show(adata)
    text = page.locator("main").inner_text()
    assert "The 120 samples" in text
    assert " cells" not in text
    assert f"{held_back.sum()} more" in text
    for name in ("Alpha: ", "Lambda: ", "Beta: "):
        assert name in page.locator(".glossary").first.text_content()
    page.get_by_label("Filter by Significant").select_option(label="no: under three sd from zero")
    assert set(page.locator("tr[data-gene] td:first-child").all_text_contents()) <= set(genes.index[held_back])
    expect(page.locator("#paragraph")).to_contain_text("more than three standard deviations from zero")
    assert "" not in page.locator("#checks td").all_text_contents()
    assert b"The 120 tumours" in render(
        Shared.of(Results.of(adata, "pseudotime", unit="tumour")), "", basis=None, color=None
    )


@pytest.mark.parametrize(("matrices", "scale"), [("disk", "counts"), ("dask", "log")])
def test_cells_are_sampled_to_fit_and_every_gene_stays(show, matrices, scale, tmp_path, monkeypatch):
    monkeypatch.setattr("credtime.report.explorer.sample.MOST_CELLS", 600)
    monkeypatch.setattr("credtime.report.explorer.payload._MOST_EXPRESSION_BYTES", 30_000)
    monkeypatch.setattr("credtime.report.explorer.expression._MOST_DENSE", 0)
    adata = ct.simulate.counts(900, 150, mean_count=1)
    if scale == "log":
        adata.X = np.random.default_rng(0).normal(5, 2, adata.shape)
    adata.obs["patient"] = [f"private{i}" for i in range(900)]
    adata.write_h5ad(tmp_path / "cells.h5ad")
    page = show(ct.read(tmp_path / "cells.h5ad", matrices=matrices), key="true_time")
    assert "patient" not in page.get_by_label("Colour by").text_content()
    for position in (0, 63, 64, 149):  # at the edges of chunks
        gene = page.evaluate(GENE, position)
        values = adata.to_df().loc[gene["cells"]]
        if scale == "counts":
            values = np.log1p(values.div(values.sum(axis=1), axis=0) * values.sum(axis=1).median())
        logged = values.iloc[: len(gene["values"]), position]
        np.testing.assert_allclose(gene["values"], logged, atol=0.05 if scale == "counts" else np.ptp(logged) / 240)
    assert 100 < len(logged) < 600
    expect(page.locator("#explore")).to_contain_text(
        f"a random sample of 600 of the 900 cells, and a gene's expression a random sample of {len(logged)}."
    )
    packed = page.evaluate(
        "import('report/state').then(({ page }) => page.genes.expression.packs.map(id => window[id].text).join(''))"
    )
    assert 24_000 < len(packed) < 32_000


@pytest.mark.parametrize("key", ["pseudotime", "cycle", "ouija", "pseudogp", "mfa", "phenopath", "cgplvm"])
def test_every_model_of_the_first_release_has_a_page(key):
    adata = ct.read(Path(__file__).parents[1] / "formats" / "format_1.h5ad")
    page = render(Shared.of(Results.of(adata, key)), "", basis=None, color=None).decode()
    assert f"ct.tl.{adata.uns[key]['model']}(adata" in page
    assert 'id="map"' in page


def test_an_unreliable_fit_claims_nothing():
    adata = anndata.AnnData(np.random.default_rng(0).poisson(2, (200, 80)).astype(np.float32))
    ct.tl.trajectory(adata, root="0")
    ct.tl.switchde(adata)
    page = render(Shared.of(Results.of(adata, "pseudotime")), "", basis=None, color=None).decode()
    top = page[page.index('<section id="finding">') : page.index('<section id="explore">')]
    assert re.search("<h2>(No reliable trajectory|The 200 cells follow no common trajectory)", top)
    assert "tested genes" not in top
    assert "This rests on an unreliable fit" in page


def test_untidy_metadata_and_missing_times_are_shown_as_they_are(show, fork):
    adata = fork[::2, :100].copy()
    adata.obs["passed"] = pd.array(np.resize([True, False, None], adata.n_obs), "boolean")
    adata.obs["day"] = pd.to_datetime(np.resize(["2020-01-01", "2020-01-03"], adata.n_obs))
    adata.obs["dose"] = np.r_[np.nan, np.inf, np.arange(adata.n_obs - 2)]
    adata.obs.loc[adata.obs_names[-7:], "pseudotime"] = np.nan
    page = show(adata, columns=["passed", "day", "dose"])
    expect(page.locator("#explore")).to_contain_text("7 cells have no time")
    keys = {"passed": "FalseTrueno value", "day": "2020-01-012020-01-03", "dose": "0240no value"}
    for label, key in keys.items():
        page.get_by_label("Colour by").select_option(label=label)
        expect(page.locator("#key")).to_have_text(label + key)


def test_a_fit_shows_a_summary_in_jupyter():
    adata = ct.simulate.phenopath(60, 20)
    doubt = Finding("caution", "made_up", "Check <b>this</b>.")
    fit = replace(ct.tl.phenopath(adata, covariates="x"), diagnostics=Diagnostics([doubt], {"gap": 0.25}))
    summary = fit._repr_html_()
    for words in ("phenopath: 60 cells", "Verdict: caution", "Check &lt;b&gt;this", "gap: 0.25", fit.notes[0]):
        assert words in summary
