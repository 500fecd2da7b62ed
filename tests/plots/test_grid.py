"""Six plots at a journal's width: no text lies on other text, or outside the rectangle of its axes."""

import inspect

import matplotlib.pyplot as plt
import numpy as np
import pytest

import credtime as ct

from .boxes import drawn_texts, faults
from .calls import CALLS, SHAPES, plots_of_a_shape, shaped

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore::credtime.errors.FitWarning")

LAYOUTS = (None, "constrained", "tight")
INCHES = (180 / 25.4, 115 / 25.4)


def grids(adata, calls, layout, inches=INCHES):
    for start in range(0, len(calls), 6):
        figure, axes = plt.subplots(2, 3, figsize=inches, layout=layout)
        for ax, (name, keywords) in zip(axes.flat, calls[start : start + 6], strict=False):
            getattr(ct.pl, name)(adata, ax=ax, **keywords)
        for unused in axes.flat[len(calls) - start :]:
            unused.remove()
        yield figure


def assert_tidy(adata, calls, layout):
    for figure in grids(adata, calls, layout):
        assert faults(figure) == []
        for ax in figure.axes:  # and the text has not simply pushed the data out
            assert np.prod(ax.get_position().size / ax.get_position(original=True).size) > 0.08
        plt.close(figure)


def test_faults_are_found_in_plain_matplotlib():
    figure, ax = plt.subplots()
    ax.set(xticks=[], yticks=[], xlabel="below")
    ax.text(0.5, 0.5, "one")
    ax.text(0.51, 0.5, "two")
    assert faults(figure) == ["'below' is outside", "'one' is on 'two'"]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_plot(analysed, layout):
    assert_tidy(analysed, [(name, CALLS.get(name, {})) for name in ct.pl.__all__], layout)


def test_every_plot_takes_a_title_and_drops_its_key(analysed):
    calls = [
        (name, CALLS.get(name, {}) | {"title": "A title of $5 that is too long for one line"}) for name in ct.pl.__all__
    ]
    for name, keywords in calls:
        if "legend_loc" in inspect.signature(getattr(ct.pl, name)).parameters:
            keywords["legend_loc"] = None
    for figure in grids(analysed, calls, "constrained"):
        assert faults(figure) == []
        for ax in figure.axes:
            assert " ".join(ax.get_title().split()) == r"A title of \$5 that is too long for one line"
            assert ax.get_legend() is None


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_with_long_names(shape):
    adata = shaped(shape)
    for layout in LAYOUTS if shape == "bush" else LAYOUTS[:1]:
        assert_tidy(adata, plots_of_a_shape(adata, "cell type, as annotated"), layout)
    if shape == "bush":
        tree = next(grids(adata, [("tree", {})], "constrained"))
        assert {text.get_text()[-1] for text, _ in drawn_texts(tree)[tree.axes[0]]} >= set("FGHIJKLMNOPQ")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pancreas_e15", "paul2015"])
def test_real_data(shared, name):
    adata = ct.read(shared / "data" / f"{name}.h5ad")
    ct.tl.trajectory(adata, root=adata.uns["root"])
    for follow_up in (ct.tl.switchde, ct.tl.trends, ct.tl.drivers, ct.tl.cluster_trends):
        follow_up(adata, **{} if follow_up is ct.tl.cluster_trends else {"mask_var": adata.var_names[::5]})
    assert_tidy(adata, plots_of_a_shape(adata, "cell_type"), "constrained")


@pytest.mark.parametrize("layout", LAYOUTS[:2])
def test_every_place_for_a_key(analysed, layout):
    places = ("right margin", "bottom margin", "on data", "upper left", "best", "none")
    assert_tidy(analysed, [("tree", {"color": "donor", "legend_loc": place}) for place in places], layout)


@pytest.mark.parametrize("plot", ["trajectory", "circular_projection"])
def test_names_keep_off_the_lines(analysed, plot):
    figure = next(grids(analysed, [(plot, {})] * 6, "constrained"))
    ax = figure.axes[0]
    boxes = [box for text, box in drawn_texts(figure)[ax] if text in ax.texts]
    assert len(boxes) == 3
    assert not any(box.count_contains(ax.transData.transform(line.get_xydata())) for box in boxes for line in ax.lines)


@pytest.mark.parametrize("millimetres", [80, 90, 100])
def test_low_panels_with_colour_bars(analysed, millimetres):
    adata = analysed.copy()
    adata.obs["Ins1, log expression"] = adata.obs["true_time"]
    calls = [(name, {"color": "Ins1, log expression"}) for name in ("stream", "circular_projection", "trajectory")] * 2
    assert faults(next(grids(adata, calls, None, (INCHES[0], millimetres / 25.4)))) == []


def test_a_plot_follows_changes_to_its_figure(analysed):
    figure = next(grids(analysed, [("tree", {"color": "donor"}), ("gene", {"name": "gene1"}), ("trace", {})], None))
    tree, gene, trace = figure.axes
    figure.canvas.draw()
    figure.set_size_inches(6, 4)
    tree.set_title("a", loc="left", fontweight="bold")
    tree.set(xlabel="A label that was set afterwards, and is long", title="Middle")
    tree.get_legend().set_title("mine")
    gene.get_legend().remove()
    twin = trace.twinx()
    figure.canvas.draw()
    assert twin.bbox.bounds == trace.bbox.bounds
    twin.remove()
    assert faults(figure) == []
    assert tree.get_legend().get_title().get_text() == "mine"
    assert gene.get_legend() is None
    tree.clear()
    figure.canvas.draw()
    assert tree.get_position().bounds == pytest.approx(tree.get_position(original=True).bounds)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_panels_that_share_time_line_up(analysed, layout):
    figure, (tree, gene, plain) = plt.subplots(3, 1, figsize=(3.5, 6), sharex=True, layout=layout)
    ct.pl.tree(analysed, ax=tree)
    ct.pl.gene(analysed, "gene1", ax=gene)
    plain.hist(analysed.obs["pseudotime"])
    assert faults(figure) == []
    np.testing.assert_allclose([gene.bbox.intervalx, plain.bbox.intervalx], [tree.bbox.intervalx] * 2, atol=0.5)
