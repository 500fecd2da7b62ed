"""Plots, gene tests, names and files on merges, several starts, rings with a way out and forests."""

import itertools
import warnings

import anndata
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import credtime as ct
from benchmarks.drawn import drawn
from credtime.models.trajectory.graph import Graph
from credtime.store.layout import tree_layout, tree_map

SHAPES = {
    "diamond": ("A>B B>C B>D C>E D>E E>F", "A"),
    "cross": ("A>C B>C C>D D>E D>F", "AB"),
    "ring": ("A>B B>C C>D D>E E>A C>X", "A"),
    "forest": ("A>B B>C B>D X>Y Y>Z", "AX"),
}


@pytest.fixture(scope="module")
def fits():
    found = {}
    for name, (graph, starts) in SHAPES.items():
        adata = found[name] = drawn(graph)
        nodes = list(dict.fromkeys(graph.replace(">", " ").split()))
        adata.var["node"] = np.repeat([*nodes, *["none"] * 6], 25)
        with warnings.catch_warnings(action="ignore", category=ct.FitWarning):
            ct.tl.trajectory(adata, root="node=A" if starts == "A" else {start: f"node={start}" for start in starts})
        ct.tl.trends(adata)
        ct.tl.drivers(adata)
    return found


def leading_nodes(adata, table):
    """For each side, the node whose genes lead its drivers."""
    best = table.query("qval < 0.05").groupby("lineage", observed=True).head(10)
    nodes = adata.var["node"][best["gene"]].to_numpy()
    return pd.Series(nodes).groupby(best["lineage"].to_numpy()).agg(lambda own: own.mode()[0]).to_dict()


def written(text, lineages, routes=None):
    """A record with these edges, each of which lasts a tenth from its depth."""
    edges = pd.DataFrame([edge.split(">") for edge in text.split()], columns=["from", "to"])
    depth = {}
    for source, target in edges.to_numpy():
        depth[target] = max(depth.get(target, 0), depth.setdefault(source, 0) + 0.1)
    times = {"start": edges["from"].map(depth), "end": edges["to"].map(depth)}
    edges = edges.assign(segment=text.split(), lineages=edges["to"], routes="", **times)
    return {"edges": edges, "state": {"lineages": lineages, "routes": routes or lineages}}


def test_routes_are_together_on_every_stretch_that_they_share():
    graph = Graph.of(written("s>a a>b a>b b>c c>d c>d d>E", ["E"], list("1234")))
    assert graph.skeleton.routes == [[0, 1, 3, 4, 6], [0, 2, 3, 4, 6], [0, 1, 3, 5, 6], [0, 2, 3, 5, 6]]
    np.testing.assert_allclose(graph.together[:, :, 0, 3], [[-np.inf, 0.1], [0.2, 0.3], [0.4, np.inf]])
    np.testing.assert_allclose(graph.together[:2, :, 0, 1], [[-np.inf, 0.1], [0.2, np.inf]])


def test_a_side_branch_does_not_lie_between_the_arms_of_a_merge():
    from credtime.store.layout import _heights

    graph = Graph.of(written("s>a a>b b>m b>J a>c c>K c>m m>E", ["E", "J", "K"], list("1234")))
    height = dict(zip(graph.segments, _heights(graph.skeleton)[0], strict=True))
    assert [height[name] for name in ("b>J", "b>m", "m>E", "c>m", "c>K")] == [0, -1, -2, -3, -4]


@pytest.mark.parametrize("name", SHAPES)
def test_segments_join_where_their_nodes_are(fits, name):
    adata = fits[name]
    layout = tree_layout(adata, "pseudotime", np.arange(adata.n_obs))
    segments = layout.graph.skeleton.segments
    for (first, one), (second, other) in itertools.permutations(enumerate(segments), 2):
        if one.target == other.source:
            np.testing.assert_allclose(layout.curves[first][-1], layout.curves[second][0], atol=1e-6)
    assert len({height for _, height in layout.tips.values()}) == adata.obsm["pseudotime_fates"].shape[1]


@pytest.mark.parametrize("name", SHAPES)
def test_the_map_keeps_the_nodes_apart(fits, name):
    adata = fits[name]
    points = pd.DataFrame(tree_map(adata, "pseudotime", np.arange(adata.n_obs))).groupby(adata.obs["node"].to_numpy())
    middles = points.median().to_numpy()
    assert min(np.linalg.norm(one - other) for one, other in itertools.combinations(middles, 2)) > 0.1


@pytest.mark.parametrize("name", SHAPES)
def test_every_plot_names_the_ends(fits, name):
    adata = fits[name].copy()
    lineages, routes = list(adata.obsm["pseudotime_fates"]), list(adata.uns["trends"]["state"]["lineages"])
    assert sorted(filter(None, (text.get_text() for text in ct.pl.trajectory(adata).texts))) == sorted(lineages)
    labels = [text.get_text() for text in ct.pl.tree(adata, color=routes[0]).texts]
    assert [label.removesuffix(" → root") for label in labels[: len(lineages)]] == lineages
    assert any(label.endswith(" → root") for label in labels) == (name == "ring")
    assert ct.pl.fates(adata).get_ylabel().endswith("route" if name == "diamond" else "fate")
    ct.pl.fates(adata, lineage=routes[0])
    assert [text.get_text() for text in ct.pl.gene(adata, "60").get_legend().texts] == routes
    assert len(ct.pl.cascade(adata).images) == len(routes)
    compared = [text.get_text() for text in ct.pl.gene(adata, "60", key="drivers").get_legend().texts]
    assert compared == (routes if name == "diamond" else lineages)
    ct.tl.cluster_trends(adata)
    ct.pl.trend_groups(adata)
    ct.pl.drivers(adata)
    plt.close("all")


def test_a_curve_runs_on_past_the_merge(fits):
    adata = fits["diamond"]
    assert (adata.uns["trends"]["state"]["ranges"][:, 1] > 0.95).all()
    table, node = adata.varm["trends"], adata.var["node"]
    assert table["summary"][node == "F"].mode()[0] == "up: F via arm 1, F via arm 2"
    assert (table["pval"][node == "none"] < 0.05).mean() < 0.1


def test_drivers_compare_fates_and_on_request_the_ways_to_them(fits):
    adata = fits["cross"].copy()
    assert leading_nodes(adata, adata.uns["drivers"]["table"]) == {"E": "E", "F": "F"}
    assert leading_nodes(adata, ct.tl.drivers(adata, lineages=["E", "F"])) == {"E": "E", "F": "F"}
    by_start = ct.tl.drivers(adata, lineages=[["E via A", "F via A"], ["E via B", "F via B"]])
    assert leading_nodes(adata, by_start) == {"E via A, F via A": "A", "E via B, F via B": "B"}
    assert len(ct.pl.gene(adata, "0", key="drivers").get_legend().texts) == 2
    with pytest.raises(ct.InputError, match="each named once"):
        ct.tl.drivers(adata, lineages=["E", "E via A"])


def test_a_fork_is_named_by_the_segment_before_it(fits):
    diamond, forest = fits["diamond"].copy(), fits["forest"].copy()
    sides = leading_nodes(diamond, ct.tl.drivers(diamond, fork="trunk"))
    assert (sorted(sides), sorted(sides.values())) == (["arm 1", "arm 2"], ["C", "D"])
    assert leading_nodes(forest, ct.tl.drivers(forest, fork="A")) == {"C": "C", "D": "D"}
    with pytest.raises(ct.InputError, match="Those are 'trunk'"):
        ct.tl.drivers(diamond, fork="arm 1")


def test_a_lineage_stands_for_its_routes(fits):
    adata = fits["cross"].copy()
    for lineage, routes in (("E", ["E via A", "E via B"]), ("E via B", ["E via B"])):
        ct.tl.switchde(adata, lineage=lineage)
        assert list(adata.uns["switchde"]["state"]["lineages"]) == routes


def test_routes_whose_cells_are_gone_are_left_out(fits):
    cross, diamond = fits["cross"], fits["diamond"]
    part = cross[cross.obs["pseudotime_lineage"] != "F"].copy()
    ct.tl.trends(part)
    assert list(part.uns["trends"]["state"]["lineages"]) == ["E via A", "E via B"]
    part = diamond[diamond.obs["pseudotime_segment"] != "arm 1"].copy()
    ct.tl.trends(part)
    assert list(part.uns["trends"]["state"]["lineages"]) == ["F via arm 2"]
    assert [text.get_text() for text in ct.pl.trajectory(part).texts if text.get_text()] == ["F"]


def test_a_condition_that_prefers_one_arm_is_found(fits):
    adata = fits["diamond"].copy()
    chance = np.where(adata.obs["edge"].isin(["B>C", "C>E"]), 0.75, 0.4)
    adata.obs["treated"] = np.random.default_rng(0).random(adata.n_obs) < chance
    table = ct.tl.progression(adata, covariates="treated", sample_key="").query("measure == 'route'")
    favoured = adata.obs["pseudotime_segment"][adata.obs["node"] == "C"].mode()[0]
    assert list(table["lineage"][(table["qval"] < 0.01) & (table["effect"] > 0.2)]) == [favoured]
    ct.tl.trends(adata, covariates="treated", sample_key="")
    assert (adata.varm["trends"]["pval"] < 0.05).mean() < 0.1


def test_several_starts_are_fitted_again(fits):
    found = ct.tl.stability(fits["forest"], n_fits=2).fits
    assert list(found["shape"]) == ["forest"] * 2
    assert found["agreement"].min() > 0.95


def test_starts_routes_and_parts_are_renamed(fits):
    cross, forest = fits["cross"].copy(), fits["forest"].copy()
    ct.tl.rename(cross, {"A": "yolk sac", "E": "1"})
    ct.tl.rename(cross, {"1": "Kupffer"})
    routes = {f"{end} via {start}" for end in ("Kupffer", "F") for start in ("yolk sac", "B")}
    edges = cross.uns["pseudotime"]["edges"]
    assert set(cross.obsm["pseudotime_routes"]) == set(ct.tl.curves(cross, genes=["0"])["lineage"]) == routes
    assert set(edges["from"]) == {"yolk sac", "B", "merge 1", "fork 1"}
    assert set(edges["routes"].iloc[2].split(", ")) == routes
    assert set(edges["segment"]) == set(cross.obs["pseudotime_segment"])
    assert "effect_Kupffer via yolk sac" in cross.varm["trends"]
    assert set(ct.tl.drivers(cross)["lineage"]) == {"Kupffer", "F"}

    ct.tl.rename(forest, {"X": "stroma"})
    new = anndata.AnnData(forest.X, forest.obs[[]], forest.var[[]])
    ct.tl.project(new, reference=forest)
    assert set(forest.obs["pseudotime_part"]) == set(new.obs["pseudotime_part"]) == {"A", "stroma"}
    assert list(forest.uns["pseudotime"]["settings"]["root"]) == ["A", "stroma"]
    with pytest.raises(ct.InputError, match="one name"):
        ct.tl.rename(forest, {"Z": "stroma"})


def test_a_candidate_is_renamed_or_makes_way(fits):
    adata = fits["forest"].copy()
    table = pd.DataFrame({"cell": "cell0", "marker": ["7", "8"], "share": 0.1, "support": 0.3}, ["Y", "B"])
    adata.uns["pseudotime"]["candidates"] = table
    ct.tl.rename(adata, {"Z": "Y", "B": "rare"})
    assert list(adata.uns["pseudotime"]["candidates"].index) == ["Y_7", "rare"]


def test_no_lineage_has_the_name_of_a_start():
    adata = drawn("A>B B>C X>Y Y>Z", n_cells=600)
    adata.obs["kind"] = np.where(adata.obs.pop("edge").isin(["A>B", "B>C"]), "T", "B")
    root = {"T": "node=A", "B": "node=X"}
    with warnings.catch_warnings(action="ignore", category=ct.FitWarning):
        ct.tl.trajectory(adata, root=root, labels="kind")
    assert sorted(name[:2] for name in adata.obsm["pseudotime_fates"]) == ["B_", "T_"]
    with pytest.raises(ct.InputError, match="also the name of a start"):
        ct.tl.trajectory(adata, root=root, ends={"T": "node=C"})


@pytest.mark.parametrize(("name", "file"), [("cross", "fit.h5ad"), ("forest", "fit.zarr"), ("ring", "fit.h5ad")])
def test_a_saved_graph_reads_alike(fits, name, file, tmp_path):
    adata = fits[name].copy()
    with warnings.catch_warnings(action="ignore"):
        (adata.write_h5ad if file.endswith("h5ad") else adata.write_zarr)(tmp_path / file)
    again = ct.io.read(tmp_path / file)
    cells = np.arange(adata.n_obs)
    np.testing.assert_allclose(tree_map(again, "pseudotime", cells), tree_map(adata, "pseudotime", cells))
    pd.testing.assert_frame_equal(ct.tl.drivers(again), fits[name].uns["drivers"]["table"], check_dtype=False)
    ct.tl.rename(again, {again.obsm["pseudotime_fates"].columns[0]: "new"})
    assert "new" in set(again.uns["pseudotime"]["edges"]["segment"])
    assert "new" in set(ct.tl.drivers(again)["lineage"])
