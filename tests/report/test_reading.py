"""Steps at which a report could mislead its reader, taken in a browser."""

import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import credtime as ct

pytestmark = pytest.mark.slow

LAPTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 390, "height": 800}, "is_mobile": True, "has_touch": True}
CURVES = "document.querySelector('#course .chart').data.filter(trace => trace.mode === 'lines')"


@pytest.fixture(scope="module")
def report(treated, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    ct.report.write(treated, path)
    return path


@pytest.fixture(scope="module")
def opened(visit, report):
    return visit(report, **LAPTOP, permissions=["clipboard-read", "clipboard-write"])


@pytest.fixture
def page(opened):
    yield opened
    assert opened.trouble == []
    opened.keyboard.press("Escape")


def section(page, title):
    return page.locator("section", has=page.get_by_role("heading", name=title, exact=True, level=2))


def summary(page, title):
    return page.locator("#finding li", has=page.get_by_role("link", name=title, exact=True))


def exported(page, table, column, typed):
    box = table.get_by_label(f"Filter by {column}", exact=True)
    box.fill(typed)
    with page.expect_download() as download:
        table.get_by_text("Download CSV").click()
    box.fill("")
    return pd.read_csv(download.value.path())


def test_a_gene_is_shown_under_the_conditions_wherever_it_is_clicked_there(page, treated):
    conditions, driver = section(page, "Conditions"), summary(page, "Drivers").locator(".gene").first
    names = [
        summary(page, "Conditions").locator(".gene").nth(1),
        conditions.locator("figure[data-name='The leading genes'] .ytick text").nth(2),
        conditions.locator("figure[data-name='Their differences'] .ytick text").nth(3),
        conditions.locator("tbody .gene").nth(4),
    ]
    for name in names:
        driver.click()
        expect(page.locator("#course .legendtext").first).to_have_text("Astrocyte")
        of_lineages = {curve["line"]["color"] for curve in page.evaluate(CURVES)}
        name.click()
        expect(page.locator("#gene-name")).to_have_text(name.text_content())
        expect(page.locator("#course .legendtext")).to_have_text(["control", "drug", "other lineages"])
        expect(page.locator("#course-caption")).to_contain_text(treated.varm["trends"]["lineage"][name.text_content()])
        control, drug = page.evaluate(CURVES)
        assert of_lineages.isdisjoint([control["line"]["color"], drug["line"]["color"]])
        assert np.mean(drug["y"][-5:]) < np.mean(control["y"][-5:]) - 0.5


def test_a_number_is_compared_in_thirds(visit, treated, tmp_path):
    adata = treated[:, :80].copy()
    adata.obs["dose"] = np.random.default_rng(0).uniform(0, 9, adata.n_obs)
    ct.tl.trends(adata, covariates="dose", sample_key="", key_added="by_dose")
    ct.report.write(adata, tmp_path / "report.html")
    page = visit(tmp_path / "report.html")
    page.locator(".listing[data-name=by_dose] tbody .gene").first.click()
    expect(page.locator("#course .legendtext")).to_contain_text([re.compile(r"^[\d.]+ to [\d.]+$")] * 3)
    page.close()


@pytest.mark.parametrize("name", ["cluster_trends", "trends_enrichment"])
def test_a_list_of_genes_is_searched_by_whole_names(page, name):
    table = page.locator(f".listing[data-name={name}]")
    stored = exported(page, table, "Genes", "")
    lists = stored["genes"].fillna("").str.split(", ").map(set)
    searches = {
        "sst": lists.map(lambda genes: "Sst" in genes),
        "Sst*": lists.map(lambda genes: bool({"Sst", "Sstr3"} & genes)),
        "Sstr3, Gcg": lists.map(lambda genes: bool({"Sstr3", "Gcg"} & genes)),
        "Sst Gcg": lists.map(lambda genes: {"Sst", "Gcg"} <= genes),
        "gene3": lists.map(lambda genes: "gene3" in genes),
        "Ss1": lists.map(lambda genes: "Ss1" in genes),
    }
    assert searches["sst"].any()
    for typed, kept in searches.items():
        assert list(exported(page, table, "Genes", typed)["genes"]) == list(stored["genes"][kept]), typed
    table.get_by_label("Filter by Genes").fill("Gcg")
    expect(table.locator("tbody .gene").first).to_have_text("Gcg")
    table.get_by_label("Filter by Genes").fill("")


def test_gene_sets_have_plain_titles_and_are_searched_by_all_the_words(page):
    titles = page.locator("h2", has_text="Gene sets").all_text_contents()
    among = ("genes that differ between conditions", "drivers", "trend groups")
    assert titles == [f"Gene sets in {genes}" for genes in among]
    table = section(page, "Gene sets in drivers")
    both = {"Cell Cycle", "Cell Cycle Checkpoints", "Cycle of the cell wall"}
    searches = {"cell cycle": both, "cyc cell": both, "urea, death": {"Urea cycle", "Cell death"}, "urea cell": set()}
    for typed, found in searches.items():
        assert set(exported(page, table, "Gene set", typed)["gene_set"]) == found


def test_a_gene_that_the_data_lacks_is_said_to_be_missing(page):
    box, problem = page.locator("#find-gene"), page.locator("label:has(#find-gene) .problem")
    box.fill("Sstr3")
    box.press("Enter")
    expect(page.locator("#gene-name")).to_have_text("Sstr3")
    page.keyboard.type("Gcg")
    expect(page.locator("#gene-name")).to_have_text("Gcg")
    page.keyboard.type("r")
    expect(problem).to_contain_text("No such gene")
    expect(page.locator("#gene-name")).to_have_text("Sstr3")
    box.fill("Gc")
    expect(problem).to_be_empty()
    box.press("Enter")
    expect(problem).to_contain_text("No such gene")
    summary(page, "Drivers").locator(".gene").last.click()
    expect(box).to_have_value("")
    expect(problem).to_be_empty()


def test_the_verdict_names_every_value_that_is_past_its_limit(visit, tmp_path):
    adata = ct.simulate.markers()
    ct.tl.ouija(adata, root=adata.uns["root"])
    diagnostics = adata.uns["pseudotime"]["diagnostics"]
    assert diagnostics["verdict"] == "good"
    diagnostics["measures"] |= {"ess_min_switch_times": 31.0, "rhat_max_switch_times": 1.29}
    ct.report.write(adata, tmp_path / "report.html")
    page = visit(tmp_path / "report.html")
    expect(page.locator("#checks tr", has_text="past its limit").locator("th")).to_have_text(
        ["Effective draws, worst switch time"]
    )
    expect(page.locator("#verdict li")).to_contain_text(["Effective draws, worst switch time: 31"])
    expect(page.locator("#verdict")).not_to_contain_text("No check")
    page.close()


def test_a_doubt_marks_its_value_even_where_that_is_within_its_own_limit(visit, treated, tmp_path):
    adata = treated[:, :20].copy()
    diagnostics = adata.uns["pseudotime"]["diagnostics"]
    diagnostics["findings"] = {"level": ["caution"], "code": ["chains_disagree"], "message": ["They disagree."]}
    diagnostics["verdict"] = "caution"
    diagnostics["measures"] |= {"rhat_max": 1.08, "ess_min": 90.0}
    ct.report.write(adata, tmp_path / "report.html")
    page = visit(tmp_path / "report.html")
    expect(page.locator("#checks .past th")).to_have_text(["Agreement between chains (R-hat)"])
    expect(page.locator("#verdict li")).to_have_text(["They disagree."])
    page.close()


def test_the_copied_methods_hold_what_a_reviewer_needs(page, treated):
    page.get_by_text("Copy the paragraph").click()
    expect(page.locator("#copy")).to_have_text("Copied")
    text = page.evaluate("navigator.clipboard.readText()")
    used = treated.varm["pseudotime_genes"]["used"].sum()
    facts = ["seeds were, in turn, 7 and 0", f"used {used} genes", "5 sets of pathways_v2.gmt", "up to 0.25"]
    for words in [*facts, "8 values of donor", "reference for condition was control", "groups was set to 6"]:
        assert words in text
    prose, _, references = text.partition("[1] The credtime developers")
    assert set(re.findall(r"\[(\d+)\]", prose)) == {"1", *re.findall(r"^\[(\d+)\] ", references, re.MULTILINE)}
    assert not re.search(r"(?<!\w)'|\.\.\.|\(\(|\[\D|True|None|\*", prose)


def test_the_conditions_summary_gives_each_share_and_the_way_that_genes_go(page, treated):
    decided = treated.obs[treated.obs["pseudotime_lineage"].isin(["Astrocyte", "Neuron"])]
    by_donor = (
        decided["pseudotime_lineage"].eq("Astrocyte").groupby([decided["condition"], decided["donor"]], observed=True)
    )
    share = by_donor.mean().groupby(level=0, observed=True).mean()
    progression = summary(page, "Progression")
    expect(progression).to_contain_text(f"Astrocyte's share goes from {share['control']:.0%} to {share['drug']:.0%}")
    assert progression.text_content().count("condition = drug") == 1
    effects = treated.varm["trends"].query("qval < 0.05")["effect"]
    expect(summary(page, "Conditions")).to_contain_text(f"against control, {(effects < 0).sum()} are lower and none")


def test_a_phone_shows_the_view_that_was_asked_for(visit, report):
    page = visit(report, **PHONE)
    gene, lineage = page.locator(".card .gene").last, page.locator(".card h3 button").last
    for source, view in ((gene, "#course"), (lineage, "#map"), (gene, "#course")):
        source.tap()
        expect(page.locator(view)).to_be_in_viewport(ratio=0.9)
        if source is lineage:
            expect(page.locator("#key strong")).to_have_text(f"Chance of {lineage.text_content()}")
            expect(page.locator("#key strong")).to_be_in_viewport(ratio=0.9)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    page.close()


def test_a_reload_or_a_link_keeps_the_gene_and_the_view(visit, report):
    def view(page):
        page.wait_for_selector("body[data-ready=all]")
        menus = [page.locator(f"#{name}").input_value() for name in ("colour", "split", "basis")]
        picture = page.locator("#map canvas").evaluate("canvas => canvas.toDataURL()")
        return page.locator("#gene-name").text_content(), menus, picture

    page = visit(report, **LAPTOP)
    page.locator("#find-gene").fill("Gcg")
    expect(page.locator("#gene-name")).to_have_text("Gcg")
    for label, choice in {"Colour by": "cell_type", "Curves by": "donor", "Map of": "PC"}.items():
        page.get_by_label(label).select_option(label=choice)
    page.locator("#key").get_by_text("Stem").click()
    page.locator("body > nav").get_by_text("Methods").click()
    page.wait_for_url(re.compile("gene=Gcg.*at=methods"))
    chosen = view(page)
    page.reload()
    assert view(page) == chosen
    other = visit(report, "#" + page.url.partition("#")[2], **LAPTOP)
    assert view(other) == chosen
    expect(other.locator("#methods h2")).to_be_in_viewport()
    other.evaluate("location.hash = 'gene=Gcgr&map=length&colour=nothing'")
    expect(other.locator(".controls")).to_contain_text("No such gene")
    assert page.trouble == other.trouble == []
    page.close()
    other.close()


def test_grey_dots_have_a_key(page):
    summary(page, "Drivers").locator(".gene").first.click()
    expect(page.locator("#course .legendtext").last).to_have_text("undecided")
    page.get_by_label("Colour by").select_option(label="cell_type")
    expect(page.locator("#key .rest")).to_have_count(0)
    page.locator("#key").get_by_text("Stem").click()
    expect(page.locator("#key .rest")).to_have_text("all others")


def test_a_table_says_so_exactly_when_columns_are_cut_off(page):
    is_cut = "table => table.getBoundingClientRect().width > table.closest('.listing').clientWidth + 1"
    found = []
    for table in page.locator(".listing").all():
        found.append(table.locator("table").evaluate(is_cut))
        expect(table.get_by_text("Scroll the table")).to_be_visible(visible=found[-1])
    assert set(found) == {True, False}
