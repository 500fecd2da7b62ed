"""Colours, sizes and saved files; the title of a gene; and what the streams and the circle show."""

import io
import pickle
import re

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_hex
from matplotlib.path import Path
from scipy.spatial import KDTree

import credtime as ct
from credtime.store.plane import curve_through

from .boxes import drawn_texts, faults


@pytest.fixture(scope="module")
def tissue():
    adata = ct.datasets.tissue()
    ct.tl.trajectory(adata, root="cell_type=Stem")
    for follow_up in (ct.tl.trends, ct.tl.drivers):
        follow_up(adata)
    return adata


def key_of(ax):
    legend = ax.get_legend()
    return {
        text.get_text(): to_hex(dot.get_color()) for text, dot in zip(legend.texts, legend.legend_handles, strict=True)
    }


@pytest.mark.parametrize("plot", ["tree", "trajectory", "intervals", "stream", "circular_projection"])
def test_colours_are_those_stored_unless_a_palette_is_given(analysed, plot):
    adata, plot = analysed.copy(), getattr(ct.pl, plot)
    adata.obs["arm"] = adata.obs["arm"].astype("category").cat.set_categories(["treated", "unused", "control"])
    adata.uns["arm_colors"] = np.array(["#ff0000", "#00ff00", "#0000ff"])
    assert key_of(plot(adata, color="arm")) == {"treated": "#ff0000", "control": "#0000ff"}
    assert key_of(plot(adata, color="arm", palette={"control": "k"})) == {"treated": "#ff0000", "control": "#000000"}
    assert key_of(plot(adata, color="arm", palette="tab10"))["treated"] == "#1f77b4"


def test_each_dot_has_the_colour_of_its_label(analysed):
    dots = ct.pl.tree(analysed, color="arm", palette=["k", "r"], size=3).collections[0]
    red = dots.get_offsets()[dots.get_facecolor()[:, 0] == 1, 0]
    np.testing.assert_allclose(np.sort(red), np.sort(analysed.obs.query("arm == 'treated'")["pseudotime"]))
    assert list(dots.get_sizes()) == [3]
    assert ct.pl.trajectory(analysed, palette="magma").collections[0].get_cmap().name == "magma"


def test_a_lineage_has_one_colour_in_every_plot(tissue):
    adata = tissue.copy()
    names = list(adata.obs["pseudotime_lineage"].cat.categories)
    adata.uns["pseudotime_lineage_colors"] = shades = ["#110000", "#220000", "#330000", "#440000"]
    stored = dict(zip(names, shades, strict=True))
    assert key_of(ct.pl.fates(adata)) == key_of(ct.pl.stream(adata, color="pseudotime_lineage")) == stored
    assert key_of(ct.pl.gene(adata, "gene1", lineage=names[1:3])) == {name: stored[name] for name in names[1:3]}
    assert key_of(ct.pl.drivers(adata, ax=plt.subplots()[1])[0]).items() <= stored.items()


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"palette": ["bluish"]}, "'bluish', which is no colour"),
        ({"palette": "virids"}, "no colour"),
        ({"legend_loc": "aside"}, "right margin"),
        ({"size": -1}, "square points"),
        ({"ax": [1, 2]}, "one matplotlib Axes"),
    ],
)
def test_bad_looks_are_named(analysed, keywords, message):
    with pytest.raises(ct.InputError, match=message):
        ct.pl.tree(analysed, **keywords)


def test_text_and_lines_follow_the_settings(analysed):
    with plt.rc_context({"font.size": 12, "font.family": "serif", "lines.linewidth": 3}):
        ax = ct.pl.trajectory(analysed, color="arm")
        texts = [text for text, _ in drawn_texts(ax.figure)[ax]]
    assert {(text.get_fontsize(), *text.get_fontfamily()) for text in texts} == {(12, "serif")}
    assert ax.lines[0].get_linewidth() == 3


@pytest.mark.parametrize("plot", ["tree", "trajectory", "clock", "folds"])
def test_lines_show_on_a_dark_ground(analysed, plot):
    with plt.style.context("dark_background"):
        assert to_hex(getattr(ct.pl, plot)(analysed).lines[0].get_color()) == "#ffffff"


@pytest.mark.parametrize("plot", ["cascade", "consistency"])
def test_no_grid_crosses_a_heat_map_or_its_scale(analysed, plot):
    with plt.rc_context({"axes.grid": True}):
        ax = getattr(ct.pl, plot)(analysed)
    assert not any(line.get_visible() for each in (ax, *ax.child_axes) for line in each.get_ygridlines())


def test_a_figure_can_be_pickled(tissue):
    figure = pickle.loads(pickle.dumps(ct.pl.gene(tissue, "gene1").figure))
    assert faults(figure) == []


def test_saved_text_is_editable_and_dots_are_a_picture(analysed):
    before, svg, pdf, pages = dict(plt.rcParams), io.StringIO(), io.BytesIO(), io.BytesIO()
    ax = ct.pl.trajectory(analysed, color="arm")
    plt.savefig(svg, format="svg", bbox_inches="tight")
    ax.figure.savefig(pdf, format="pdf")
    written = re.findall(r">([^<]+)</text>", svg.getvalue())
    assert {"treated", *analysed.obsm["pseudotime_fates"]} <= set(written)
    assert "<image" in svg.getvalue()
    assert b"/FontFile2" in pdf.getvalue()
    assert b"/Type3" not in pdf.getvalue()
    assert dict(plt.rcParams) == before
    with PdfPages(pages) as file:  # whose fonts must be of the kind that its text was written for
        file.savefig(ax.figure)
    assert b"/Type3" in pages.getvalue()


def test_a_gene_has_the_test_of_the_lineage_that_is_shown(tissue):
    table = tissue.varm["trends"]
    name = table.query("qval_Neuron > 0.2 and 1e-50 < qval < 1e-4").index[0]
    assert ct.pl.gene(tissue, name).get_title() == f"{name}\nchanges on any lineage: q = {table.at[name, 'qval']:.2g}"
    ax = ct.pl.gene(tissue, name, lineage="Neuron")
    assert ax.get_title() == f"{name}\nchanges on Neuron: q = {table.at[name, 'qval_Neuron']:.2g}"
    assert len(ax.lines) == 1
    assert len(ax.collections[0].get_offsets()) < 0.8 * tissue.n_obs
    row = tissue.uns["drivers"]["table"].query("gene == @name and lineage == 'Neuron'").iloc[0]
    ax = ct.pl.gene(tissue, name, key="drivers", lineage="Neuron")
    assert ax.get_title().endswith(f"higher on Neuron: q = {row['qval']:.2g}")
    assert list(key_of(ax)) == ["Neuron", "others"]
    assert "q" not in ct.pl.gene(tissue, name, by="cell_type").get_title()
    with pytest.raises(ct.InputError, match="Astrocyte"):
        ct.pl.gene(tissue, name, lineage="Glia")


def test_a_gene_under_conditions_has_their_tests_on_its_lineage(analysed):
    adata = analysed.copy()
    row, lineage = ct.tl.trends(adata, covariates="arm").loc["gene1"], adata.obsm["pseudotime_fates"].columns[1]
    ax = ct.pl.gene(adata, "gene1", lineage=lineage)
    assert list(key_of(ax)) == ["control", "treated"]
    assert ax.get_title().split("\n") == [
        f"gene1 on {lineage}",
        f"shape differs: q = {row[f'qval_{lineage}']:.2g}",
        f"level on any lineage: q = {row['qval_level']:.2g}",
    ]


def test_a_condition_with_too_few_cells_for_a_curve_is_in_the_key(tissue):
    adata = tissue.copy()
    adata.obs["arm"] = np.where(np.arange(adata.n_obs) < 3, "rare", "usual")
    assert list(key_of(ct.pl.gene(adata, "gene1", by="arm"))) == ["rare", "usual"]


def test_a_branch_reaches_its_lane_and_its_last_cells(tissue):
    adata = tissue.copy()
    edges = adata.uns["pseudotime"]["edges"]
    edges["end"] = edges["end"].mask(edges["to"] == "Neuron", edges["start"])
    tips, usual = ({text.get_text(): text.xy for text in ct.pl.tree(each).texts} for each in (adata, tissue))
    assert tips["Neuron"][1] == usual["Neuron"][1]
    assert (adata.obs.query("pseudotime_lineage == 'Neuron'")["pseudotime"] <= tips["Neuron"][0]).mean() > 0.95


def test_a_lineage_without_cells_is_not_drawn(tissue):
    adata = tissue[tissue.obs["pseudotime_lineage"] != "Neuron"].copy()
    for plot in ("tree", "trajectory", "fates", "circular_projection", "cascade", "drivers", "gene", "stream"):
        keywords = {"gene": {"name": "gene1"}, "stream": {"color": "pseudotime_lineage"}}.get(plot, {})
        figure = np.ravel(getattr(ct.pl, plot)(adata, **keywords))[0].figure
        shown = {text.get_text() for texts in drawn_texts(figure).values() for text, _ in texts}
        assert shown & {"Astrocyte", "Neuron"} == {"Astrocyte"}, plot
    with pytest.raises(ct.InputError, match="has no cells"):
        ct.pl.gene(adata, "gene1", lineage="Neuron")


def test_a_stream_gives_each_type_an_area_as_its_cells(tissue):
    ax = ct.pl.stream(tissue, color="cell_type")
    areas = dict.fromkeys(key_of(ax).values(), 0.0)
    paths = {part: part.get_paths()[0] for part in ax.findobj(PolyCollection)}
    for part, path in paths.items():
        x, y = path.vertices.T
        areas[to_hex(part.get_facecolor()[0])] += abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2
    shares = tissue.obs["cell_type"].value_counts(normalize=True)[list(key_of(ax))]
    np.testing.assert_allclose(np.array([*areas.values()]) / sum(areas.values()), shares, atol=0.02)
    points = np.random.default_rng(0).uniform(ax.dataLim.p0, ax.dataLim.p1, (4000, 2))
    covered = np.sum([Path(path.vertices).contains_points(points) for path in paths.values()], axis=0)
    assert np.mean(covered > 1) < 0.005


def test_the_circle_puts_each_cell_at_the_mean_of_its_fates(tissue):
    ax = ct.pl.circular_projection(tissue)
    corners, fates = {text.get_text(): text.xy for text in ax.texts}, tissue.obsm["pseudotime_fates"]
    expected = fates.to_numpy() @ np.array([corners[name] for name in fates])
    dots = ax.collections[0]
    order = np.argsort(dots.get_array()), np.argsort(tissue.obs["pseudotime"].to_numpy())
    assert np.quantile(np.abs(dots.get_offsets().data[order[0]] - expected[order[1]]), 0.99) < 0.05
    two = ct.pl.circular_projection(tissue, lineages=["Neuron", "Astrocyte"])
    assert [text.get_text() for text in two.texts] == ["Neuron", "Astrocyte"]
    with pytest.raises(ct.InputError, match="two or more"):
        ct.pl.circular_projection(tissue, lineages=["Neuron"])


def test_a_rare_route_keeps_to_the_trunk_and_reaches_its_end():
    """Its share in the trunk's cells is small, but they all tell where it runs."""
    random = np.random.default_rng(0)
    time = np.r_[random.uniform(0, 0.7, 600), random.uniform(0.7, 1, 15)]
    truth = np.column_stack([time, np.sin(7 * time) / 2])
    share = np.where(time < 0.7, 0.02, 1)
    x, y = curve_through(truth + random.normal(0, 0.02, truth.shape), time, np.ones(len(time)), share, None).T
    assert np.abs(y - np.sin(7 * x) / 2)[x < 0.7].max() < 0.04
    assert x[-1] > np.sort(time)[-3]


def test_a_path_follows_a_bend_that_few_cells_take():
    """As on the pancreas's first two components, where most cells are at the two feet of an arch."""
    random = np.random.default_rng(0)
    time = np.r_[random.uniform(0, 0.1, 1500), random.uniform(0.1, 0.9, 250), random.uniform(0.9, 1, 1500)]
    angle = np.pi * np.interp(time, [0.1, 0.9], [0, 1])
    points = np.column_stack([np.cos(angle), np.sin(angle)]) + random.normal(0, 0.04, (len(time), 2))
    curve = curve_through(points, time, np.ones(len(time)), np.ones(len(time)), None)
    assert np.abs(np.linalg.norm(curve, axis=1) - 1).max() < 0.06
    assert KDTree(points).query(curve)[0].max() < 0.08
