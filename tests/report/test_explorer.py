"""What a reader does with a report, done in a browser."""

import base64
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from playwright.sync_api import expect

import credtime as ct
from credtime.store.curves import read_curves

pytestmark = pytest.mark.slow

STATE = "import('report/state').then(({ state, page }) => %s)"
CLIPPED = "cells => cells.filter(cell => cell.getBoundingClientRect().right > innerWidth || cell.scrollWidth > cell.clientWidth + 1)"  # noqa: E501
LINES_OF_NUMBER = """spans => spans.filter(span => span.textContent).map(span => {
  const range = new Range();
  range.selectNode(span.firstChild);
  return range.getClientRects().length;
})"""


@pytest.fixture(scope="module")
def report(fork, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    ct.report.write(fork, path, columns="true_size")
    return path


@pytest.fixture(scope="module")
def opened(visit, report):
    return visit(report)


@pytest.fixture
def page(opened):
    yield opened
    assert opened.trouble == []
    opened.keyboard.press("Escape")
    opened.locator(".filters :is(input, select)").evaluate_all(
        "all => all.filter(box => box.value).map(box => { box.value = ''; box.dispatchEvent(new Event('input')) })"
    )


def listing(page, name):
    return page.locator(f".listing[data-name='{name}']")


def narrow(table, column, text):
    box = table.get_by_label(f"Filter by {column}", exact=True)
    box.select_option(label=text) if box.evaluate("box => box.tagName") == "SELECT" else box.fill(text)


def genes_shown(table):
    return table.locator("tbody tr[data-gene] td:first-child").all_text_contents()


def downloaded(page, button):
    with page.expect_download() as download:
        button.click()
    return download.value.path()


def picture_of(page, view):
    return page.locator(f"#{view} canvas").evaluate("canvas => canvas.toDataURL()")


def test_a_gene_row_shows_its_curve_and_its_expression_on_the_map(page, fork):
    before = picture_of(page, "map")
    row = listing(page, "trends").locator("tbody tr").nth(4)
    name = row.locator("td").first.text_content()
    row.locator("td").last.click()
    expect(page.locator("#gene-name")).to_have_text(name)
    expect(page.locator("#key strong")).to_have_text(name)
    assert picture_of(page, "map") != before
    for part in (row, page.locator("#map"), page.locator("#course")):
        expect(part).to_be_in_viewport(ratio=0.9)

    cells, values = page.evaluate(STATE % "[page.cells.names, state.gene.values]")
    fitted = read_curves(fork, "trends")
    logged = np.log1p(fork.to_df()[name] / fitted.size)
    np.testing.assert_allclose(values, logged[cells], atol=0.05)
    curves = page.evaluate("document.querySelector('#course .chart').data.filter(trace => trace.mode === 'lines')")
    assert [curve["name"] for curve in curves] == list(fork.obsm["pseudotime_fates"])
    for curve, mean in zip(curves, fitted.mean[fork.var_names.get_loc(name)], strict=True):
        np.testing.assert_allclose(curve["y"], np.log1p(mean), atol=0.02)


def test_a_lineage_has_its_name_its_place_and_its_drivers(page, fork):
    drivers = fork.uns["drivers"]["table"].query("qval < 0.05")
    expect(page.locator("#finding h2")).to_contain_text("a tree with 2 fates")
    for name, other in (("Muscle", "Fat"), ("Fat", "Muscle")):
        card = page.locator(".card", has=page.get_by_role("heading", name=name))
        place = fork.uns["pseudotime"]["tree"].loc[name]
        expect(card).to_contain_text(f"parts from {other} at time {place['start']:.2f} ({place['start_lower']:.2f} to")
        expect(page.locator("#over-time")).to_contain_text(name)
        assert card.locator(".gene").all_text_contents() == list(drivers["gene"][drivers["lineage"] == name][:5])
        expect(page.locator("figure[data-name='The leading drivers']")).to_contain_text(name)
        card.get_by_role("button", name=name).click()
        expect(page.locator("#key strong")).to_have_text(f"Chance of {name}")
        card.locator(".gene").first.click()
        expect(page.locator("#gene-facts")).to_contain_text(f"Driver of {name}")


def test_pointing_at_a_cell_gives_its_interval_and_fates_in_every_view(page, fork):
    cell = fork.obs["pseudotime"].idxmax()
    page.get_by_label("Find a cell").fill(cell)
    facts, known = page.locator("#cell-facts"), fork.obs.loc[cell]
    ends = re.search(r"interval (\S+) to (\S+)\)", facts.text_content()).groups()
    assert list(map(float, ends)) == pytest.approx([known["pseudotime_lower"], known["pseudotime_upper"]], abs=1e-3)
    fates = fork.obsm["pseudotime_fates"].loc[cell]
    expect(facts).to_contain_text(f"{fates.idxmax()} {fates.max():.0%}")
    expect(page.locator(".ring:visible")).to_have_count(3)

    page.locator("#map").scroll_into_view_if_needed()
    ring = page.locator("#map .ring").bounding_box()
    page.get_by_label("Find a cell").fill(fork.obs["pseudotime"].idxmin())
    page.mouse.move(ring["x"] + ring["width"] / 2, ring["y"] + ring["height"] / 2)
    assert page.locator("#map .ring").bounding_box() == pytest.approx(ring, abs=1.5)


def test_cells_take_any_colouring(page):
    pictures, course = set(), picture_of(page, "course")
    labels = ["Pseudotime", "Width of the 95% interval", "Lineage", "Chance of Fat", "type", "true_size"]
    for label in labels:
        page.get_by_label("Colour by").select_option(label=label)
        expect(page.locator("#key strong")).to_have_text(label)
        pictures |= {picture_of(page, "map"), picture_of(page, "over-time")}
    assert len(pictures) == 2 * len(labels)
    assert picture_of(page, "course") == course
    page.get_by_label("Map of").select_option(label="PC")
    expect(page.locator("#map .xtitle")).to_have_text("PC 1")
    assert picture_of(page, "map") not in pictures


def test_zooming_moves_the_dots_and_a_double_click_undoes_it(page):
    page.locator("#map").scroll_into_view_if_needed()
    before, box = picture_of(page, "map"), page.locator("#map .plot").bounding_box()
    page.mouse.move(box["x"] + 100, box["y"] + 60)
    page.mouse.down()
    page.mouse.move(box["x"] + 300, box["y"] + 250, steps=3)
    page.mouse.up()
    is_as_before = "before => document.querySelector('#map canvas').toDataURL() === before"
    page.wait_for_function(f"before => !({is_as_before})(before)", arg=before)
    page.mouse.dblclick(box["x"] + 200, box["y"] + 150)
    page.wait_for_function(is_as_before, arg=before)


def test_the_keyboard_alone_will_do(page, fork):
    page.get_by_label("Gene", exact=True).first.focus()
    page.keyboard.type("myog\n")
    expect(page.locator("#gene-name")).to_have_text("MYOG")
    table = listing(page, "trends")
    table.locator("tbody button").first.focus()
    page.keyboard.press("ArrowDown")
    expect(page.locator("#gene-name")).to_have_text(genes_shown(table)[1])
    page.locator("#map .plot").focus()
    times = []
    for key in ("ArrowDown", "ArrowUp", "ArrowUp"):
        page.keyboard.press(key)
        times.append(fork.obs["pseudotime"][page.locator("#cell-facts > strong").text_content()])
    assert times[0] < times[1]
    table.get_by_role("button", name=re.compile("^Gene")).press("Enter")
    expect(table.locator("tbody td").first).to_have_text("CDK1")


@pytest.mark.parametrize(
    ("typed", "found"),
    [
        ("MYOG, CDK1", {"MYOG", "CDK1"}),
        ("myog cdk1", {"MYOG", "CDK1"}),
        ("TES", {"TES"}),
        ("CDK", {"CDK1", "CDK10"}),
        ("CDK1*; TESK1", {"CDK1", "CDK10", "TESK1"}),
    ],
)
def test_a_table_narrows_by_names(page, typed, found):
    table = listing(page, "switchde")
    narrow(table, "Gene", typed)
    assert set(genes_shown(table)) == found


def test_a_table_narrows_by_limits_and_labels(page, fork):
    table, genes = listing(page, "switchde"), fork.varm["switchde"]
    limits = {
        "<0.05": genes["qval"] < 0.05,
        "< 0,05": genes["qval"] < 0.05,
        ">=1e-9 <0.5": genes["qval"].between(1e-9, 0.5),
        "1e-9 to 0.5": genes["qval"].between(1e-9, 0.5),
        "0.1..0.9": genes["qval"].between(0.1, 0.9),
    }
    for typed, kept in limits.items():
        narrow(table, "q", typed)
        expect(table.locator(".dt-info")).to_contain_text(f"of {kept.sum()} (")
    narrow(table, "q", "small")
    expect(table.locator(".problem")).to_contain_text("such as <0.05")
    narrow(table, "Stability", "robust")
    expect(table.locator(".dt-info")).to_contain_text(f"of {(genes['stability'] == 'robust').sum()} (")
    narrow(table, "Gene", "MYOG, ABSENT")
    expect(table.locator(".problem")).to_contain_text("Not in this table: ABSENT")


def test_a_table_downloads_as_it_is_narrowed_and_sorted(page, fork):
    table = listing(page, "switchde")
    narrow(table, "q", "<0.05")
    table.get_by_role("columnheader", name="Switch time").click()
    expect(table.locator("th[aria-sort=ascending]")).to_have_count(1)
    saved = pd.read_csv(downloaded(page, table.get_by_text("Download CSV")), index_col="gene")
    stored = fork.varm["switchde"].query("qval < 0.05")
    assert set(saved.index) == set(stored.index)
    assert saved["t0"].dropna().is_monotonic_increasing
    columns = ["t0", "t0_lower", "k", "qval"]
    np.testing.assert_allclose(saved[columns], stored.loc[saved.index, columns], rtol=1e-3)


def test_the_cells_download(page, fork):
    saved = pd.read_csv(downloaded(page, page.get_by_text("Download the cells")), index_col=0).loc[fork.obs_names]
    np.testing.assert_allclose(saved["lower"], fork.obs["pseudotime_lower"], rtol=1e-3)
    np.testing.assert_allclose(saved["Chance of Fat"], fork.obsm["pseudotime_fates"]["Fat"], atol=1e-3)
    assert list(saved["type"]) == list(fork.obs["type"])


def test_figures_download_as_vectors_and_as_large_pictures(page, fork):
    page.get_by_label("Colour by").select_option(label="type")
    drawing = ElementTree.parse(downloaded(page, page.get_by_label("Download map as SVG"))).getroot()
    assert sum(element.get("class") == "point" for element in drawing.iter()) >= fork.n_obs
    assert {"Stem", "Muscle", "Fat"} <= set(drawing.itertext())
    with downloaded(page, page.get_by_label("Download gene as PNG")).open("rb") as file:
        pixels = imread(file)
    assert pixels.shape[1] > 2_500
    assert 0.005 < (pixels[..., :3].min(axis=2) < 0.9).mean() < 0.5
    assert page.locator("figure").count() == page.get_by_label(re.compile("as SVG$")).count()


def test_a_gene_that_was_not_tested_says_why(page):
    page.get_by_label("Gene", exact=True).first.fill("SILENT")
    expect(page.locator("#gene-facts")).to_contain_text("Not tested: all zero")
    narrow(listing(page, "switchde"), "Gene", "SILENT")
    expect(listing(page, "switchde").locator("tbody")).to_contain_text("all zero")


def test_print_cuts_no_number_and_no_figure(page):
    narrow(listing(page, "switchde"), "q", "<1e-9")
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 688, "height": 1000})  # A4 within its margins
    try:
        expect(listing(page, "switchde").locator("tbody")).to_contain_text(re.compile(r"\d\.\de-\d+"))
        assert page.locator("td, th").evaluate_all(CLIPPED) == []
        assert set(page.locator("td.number > span").evaluate_all(LINES_OF_NUMBER)) == {1}
        assert page.locator(".main-svg").evaluate_all("all => all.every(s => s.getBoundingClientRect().right <= 689)")
        assert page.locator("#map .plot").bounding_box()["width"] > 300
    finally:
        page.set_viewport_size({"width": 1366, "height": 800})
        page.emulate_media(media="screen")


def test_a_phone_gets_each_figure_at_full_width(visit, report):
    page = visit(report, viewport={"width": 390, "height": 800}, is_mobile=True, has_touch=True)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert min(plot.bounding_box()["width"] for plot in page.locator(".plot").all()) > 350
    gene = listing(page, "trends").locator("tbody button").nth(2)
    gene.tap()
    expect(page.locator("#gene-name")).to_have_text(gene.text_content())
    expect(page.locator("#course")).to_be_in_viewport(ratio=0.9)
    page.close()


def test_a_result_with_no_matrix_says_what_is_left_out(visit, fork, tmp_path):
    bare = fork.copy()
    bare.X = None
    ct.report.write(bare, tmp_path / "report.html")
    page = visit(tmp_path / "report.html")
    expect(page.locator("#explore")).to_contain_text("no expression matrix, so the page leaves out")
    assert len(genes_shown(listing(page, "switchde"))) == 10
    page.get_by_label("Gene", exact=True).first.fill("MYOG")
    expect(page.locator("#gene-name")).to_have_text("MYOG")
    expect(page.locator("#course-caption")).to_contain_text("the fitted curves")
    assert len(base64.b64decode(picture_of(page, "map").split(",")[1])) > 10_000
    page.close()
