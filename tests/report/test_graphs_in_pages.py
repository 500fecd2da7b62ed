"""Reports of shapes that are no tree."""

import warnings

import pytest

import credtime as ct
from benchmarks.drawn import drawn


def written(path, graph, root):
    adata = drawn(graph)
    adata.obs["patient"] = adata.obs["node"].map("Quillfeather{}".format, na_action="ignore")
    with warnings.catch_warnings(action="ignore", category=ct.FitWarning):
        ct.tl.trajectory(adata, root=root, adjust="")
    ct.tl.trends(adata, adjust="")
    ct.tl.drivers(adata, adjust="")
    ct.report.write(adata, path)
    return path


@pytest.mark.parametrize(
    ("graph", "root", "headline", "cards", "splits"),
    [
        ("A>B B>C B>D C>E D>E E>F", "node=A", "part and meet again", {"F via arm 1", "F via arm 2"}, ["Route"]),
        ("A>C B>C C>D D>E D>F", {"A": "node=A", "B": "node=B"}, "from A and B", {"E", "F"}, ["Lineage", "Route"]),
        ("A>B B>C X>Y Y>Z", {"A": "node=A", "X": "node=X"}, "2 separate processes", {"C", "Z"}, ["Lineage"]),
    ],
)
def test_the_page_shows_the_shape(visit, tmp_path, graph, root, headline, cards, splits):
    page = visit(written(tmp_path / "report.html", graph, root))
    assert headline in page.inner_text("#finding")
    assert set(page.locator("[data-lineage]").all_inner_texts()) == cards
    assert page.locator("#split option").all_text_contents()[: len(splits)] == splits
    for number in range(len(splits)):
        page.select_option("#split", str(number), force=True)
    page.locator("[data-lineage]").first.click()
    assert page.trouble == []


def test_a_start_that_is_named_after_a_patient_is_hidden(visit, tmp_path):
    root = {"QuillfeatherA": "patient=QuillfeatherA", "QuillfeatherB": "patient=QuillfeatherB"}
    page = visit(written(tmp_path / "report.html", "A>C B>C C>D", root))
    assert "from start 1 and start 2" in page.inner_text("#finding")
    packs = page.evaluate(
        """async () => {
            const { page } = await import("report/state");
            return JSON.stringify([page.cells.columns, page.splits, page.maps, page.tree]);
        }"""
    )
    assert "via start 1" in packs
    assert "Quillfeather" not in packs + page.content()


def test_candidates_are_listed(visit, fork, tmp_path):
    adata = fork.copy()
    record = adata.uns["pseudotime"]
    record["candidates"] = record["ends"][:1].set_axis(["Tendon"]).assign(support=0.37)
    ct.report.write(adata, tmp_path / "report.html")
    text = visit(tmp_path / "report.html").inner_text("body")
    assert "1 less clear end was not fitted." in text
    assert "Tendon" in text
