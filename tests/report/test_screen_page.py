"""The report of a screen, in which a condition is picked."""

import base64
import re
import zlib

import pytest
from playwright.sync_api import expect

import credtime as ct

SHOWN = (
    "import('report/state').then(({ state }) => [state.split.levels, state.split.values.filter(x => x === 1).length])"
)


def analysed(adata, column, control, **keywords):
    ct.tl.trajectory(adata, root=adata.uns["root"])
    ct.tl.progression(adata, covariates=column, control=control, **keywords)
    ct.tl.trends(adata, covariates=column, control=control, **keywords)
    return adata


def simulated():
    return ct.simulate.screen(2000, 150, targets=4, branches=2, delayed=0, new=0, fold=4, mean_count=3)


@pytest.fixture(scope="module")
def screen():
    adata = simulated()
    adata.obs["target"] = adata.obs["target"].cat.rename_categories({"KO4": "KO1 <b>low</b>"})
    return analysed(adata, "target", "NT")


@pytest.fixture(scope="module")
def report(screen, tmp_path_factory):
    path = tmp_path_factory.mktemp("screen") / "report.html"
    ct.report.write(screen, path)
    return path


def conditions_in(page, name, column):
    return set(page.locator(f".listing[data-name='{name}'] tbody td:nth-child({column})").all_text_contents())


@pytest.mark.slow
def test_a_picked_condition_is_followed_by_the_tables_the_figures_and_the_curves(visit, report, screen):
    page = visit(report)
    expect(page.locator("#finding")).to_contain_text("Of 4 conditions, 3 differ from NT")
    for name in ("KO1", "KO1 <b>low</b>", "KO3"):
        page.locator(".listing[data-name=conditions]").get_by_role("button", name=name, exact=True).click()
        expect(page.locator("#course-caption")).to_contain_text(f"are of {name}.")
        assert page.evaluate(SHOWN) == [["NT", name], (screen.obs["target"] == name).sum()]
        assert conditions_in(page, "progression", 1) == conditions_in(page, "trends by condition", 2) == {name}
        expect(page.locator("figure[data-name='Its genes']")).to_be_visible(visible=name == "KO3")
        expect(page.locator("#key")).to_contain_text(name)
    box = page.locator(".listing[data-name=progression]").get_by_label("Filter by Condition")
    expect(box.locator("option:checked")).to_have_text("KO3")

    page.locator("figure[data-name='Its genes'] .ytick text").first.click()
    expect(page.locator("#gene-facts")).to_contain_text("Differs from NT under KO3")
    assert screen.varm["true_changed"].at[page.locator("#gene-name").text_content(), "KO3"]
    again = visit(report, "#" + page.url.partition("#")[2])
    expect(again.locator("#condition option:checked")).to_contain_text("KO3")
    assert page.trouble == again.trouble == []


@pytest.mark.slow
def test_a_row_of_the_overview_picks_its_condition(visit, report):
    page = visit(report)
    page.locator(".ytick[data-condition='KO1'] text").click()
    expect(page.locator("#condition option:checked")).to_contain_text("KO1: fate lost")
    assert "The control was NT." in page.locator("#paragraph").text_content()


def test_genes_alone_make_a_screen(screen, tmp_path):
    adata = screen.copy()
    del adata.uns["progression"]
    ct.report.write(adata, tmp_path / "report.html")
    assert "KO3: 20 genes." in (tmp_path / "report.html").read_text("utf-8")


def test_patients_that_are_compared_with_a_control_are_not_named(tmp_path):
    adata = simulated()
    names = {"NT": "Abernathy", "KO1": "Blackwood", "KO2": "Castellan", "KO3": "Dunmore", "KO4": "Everleigh"}
    adata.obs["patient"] = adata.obs.pop("target").cat.rename_categories(names)
    analysed(adata, "patient", "Abernathy", sample_key="replicate")
    changed = list(adata.var_names[adata.varm["true_changed"]["KO3"]])
    ct.tl.enrichment(adata, gene_sets={"changed": changed}, key="trends")
    assert "Dunmore" in set(adata.uns["enrichment"]["table"]["selection"])
    ct.report.write(adata, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    packs = re.findall(r'octet-stream" id="[^"]+">([^<]*)<', page)
    text = page + "".join(zlib.decompress(base64.b64decode(pack)).decode("latin-1") for pack in packs)
    assert "3 differ from donor" in text
    assert [name for name in names.values() if name in text] == []
    assert adata.uns["progression"]["settings"]["control"][0] == "Abernathy"
