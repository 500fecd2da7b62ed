"""Routes that merge, rings with a way out, several starts, and processes that are not connected."""

import anndata
import numpy as np
import pandas as pd
import pytest

import credtime as ct
from benchmarks.drawn import drawn

DIAMOND = "A>B B>C B>D C>E D>E E>F"


def rho(adata):
    return adata.obs["pseudotime"].corr(adata.obs["time"], method="spearman")


def fitted(graph, starts="A", **keywords):
    adata = drawn(graph)
    root = f"node={starts}" if len(starts) == 1 else {name: f"node={name}" for name in starts}
    return adata, ct.tl.trajectory(adata, root=root, **keywords)


@pytest.fixture(scope="module")
def diamond():
    return fitted(DIAMOND)


@pytest.fixture(scope="module")
def forest():
    return fitted("A>B B>C B>D X>Y Y>Z", "AX")


def test_time_along_two_routes_meets_where_they_merge(diamond):
    adata, fit = diamond
    edges = adata.uns["pseudotime"]["edges"]
    assert (fit.diagnostics.shape, fit.diagnostics.verdict) == ("graph", "good")
    assert list(edges["from"]) == ["root", "fork 1", "fork 1", "merge 1"]
    assert list(edges["to"]) == ["fork 1", "merge 1", "merge 1", "F"]
    assert edges["end"].iloc[1] == edges["end"].iloc[2] == edges["start"].iloc[3]
    assert "tree" not in adata.uns["pseudotime"]
    assert rho(adata) > 0.97


def test_a_merge_has_one_fate_and_two_routes(diamond):
    adata, _ = diamond
    routes = adata.obsm["pseudotime_routes"]
    assert list(adata.obsm["pseudotime_fates"]) == ["F"]
    assert list(routes) == ["F via arm 1", "F via arm 2"]
    by_node = routes.iloc[:, 0].groupby(adata.obs["node"]).mean()
    assert sorted(by_node[["C", "D"]].round()) == [0, 1]
    assert by_node[["A", "F"]].between(0.3, 0.7).all()


def test_drivers_compare_the_routes(diamond):
    adata = diamond[0].copy()
    table = ct.tl.drivers(adata).query("qval < 0.05").groupby("lineage", observed=True).head(10)
    own_node = table["gene"].astype(int) // 25
    assert sorted(own_node.groupby(table["lineage"], observed=True).agg(set), key=min) == [{2}, {3}]


@pytest.mark.parametrize("name", ["diamond", "forest"])
def test_a_graph_is_stored_and_projected(name, request, tmp_path):
    adata, fit = request.getfixturevalue(name)
    adata.write_h5ad(tmp_path / "fit.h5ad")
    new = anndata.AnnData(adata.X[:100], adata.obs[[]][:100], adata.var[[]])
    assert ct.tl.project(new, reference=tmp_path / "fit.h5ad").diagnostics.shape == fit.diagnostics.shape
    for column in adata.obs.filter(regex="^pseudotime(_segment|_part|_lineage)?$"):
        pd.testing.assert_series_equal(new.obs[column], adata.obs[column][:100], atol=1e-4)


def test_unconnected_processes_each_run_from_0_to_1(forest):
    adata, fit = forest
    is_second = adata.obs["edge"].isin(["X>Y", "Y>Z"])
    assert fit.diagnostics.shape == "forest"
    assert ((adata.obs["pseudotime_part"] == "X") == is_second).mean() > 0.99
    assert adata.obsm["pseudotime_fates"]["Z"][is_second].mean() > 0.99
    assert adata.obsm["pseudotime_fates"]["Z"][~is_second].mean() < 0.01
    for part in (adata[is_second], adata[~is_second]):
        assert rho(part) > 0.95
        np.testing.assert_allclose(part.obs["pseudotime"].quantile([0.1, 0.5, 0.9]), [0.1, 0.5, 0.9], atol=0.06)


def test_two_starts_that_meet():
    adata, fit = fitted("A>C B>C C>D", "AB")
    edges = adata.uns["pseudotime"]["edges"]
    assert fit.diagnostics.shape == "graph"
    assert set(zip(edges["from"], edges["to"], strict=True)) == {("A", "merge 1"), ("B", "merge 1"), ("merge 1", "D")}
    assert rho(adata) > 0.95


def test_two_starts_that_meet_and_stop():
    adata, fit = fitted("A>C B>C", "AB")
    edges = adata.uns["pseudotime"]["edges"]
    assert (fit.diagnostics.shape, list(edges["from"]), list(edges["to"])) == ("graph", ["A", "B"], ["C", "C"])
    assert rho(adata) > 0.9


@pytest.mark.parametrize(("graph", "n_ends"), [("A>B B>C C>D D>E", 1), ("A>B B>C C>D C>E B>F F>G", 3)])
def test_a_sharp_corner_is_no_end(graph, n_ends):
    adata = drawn(graph, kept=0)
    ct.tl.trajectory(adata, root="node=A")
    assert len(adata.uns["pseudotime"]["ends"]) == n_ends


def test_a_ring_with_a_way_out_runs_one_way_round():
    adata, fit = fitted("A>B B>C C>D D>E E>A C>X")
    edges = adata.uns["pseudotime"]["edges"]
    assert fit.diagnostics.shape == "graph"
    assert sorted(edges["to"]) == ["X", "fork 1", "root"]
    order = adata.obs.groupby("node")["pseudotime"].median()[list("BCDE")]
    assert order.is_monotonic_increasing or order.is_monotonic_decreasing


@pytest.mark.parametrize(
    ("graph", "keywords", "shape", "n_edges"),
    [
        ("A>B B>C", {}, "line", 1),
        ("A>B B>C", {"branches": 1}, "line", 1),
        ("A>B B>C B>D", {}, "tree", 3),
        ("A>B B>C C>D D>A", {}, "loop", 1),
        (DIAMOND, {"cycle": False}, "tree", 3),
    ],
)
def test_every_shape_has_edges(graph, keywords, shape, n_edges):
    adata, fit = fitted(graph, **keywords)
    edges = adata.uns["pseudotime"]["edges"]
    assert (fit.diagnostics.shape, len(edges)) == (shape, n_edges)
    assert {"from", "to", "segment", "support"} <= set(edges)


def test_starts_that_are_none_are_refused():
    adata = drawn("A>B B>C C>D")
    first = list(adata.obs_names[adata.obs["node"] == "A"])
    for root, message in [
        ({"a": "node=A", "b": "node=A"}, "one state"),
        ({"a": first[::2], "b": first[1::2]}, "one state"),
        ({"a": "node=A", "b": "node=B"}, "'b' is no start of its own"),
        ({"b": "node=B", "a": "node=A"}, "'b' is no start of its own"),
        ({"a": "node=A", "c": "node=C"}, "'c' is no start of its own"),
        ({}, "root is empty"),
    ]:
        with pytest.raises(ct.InputError, match=message):
            ct.tl.trajectory(adata, root=root)
    with pytest.raises(ct.InputError, match="fit one path"):
        ct.tl.trajectory(adata, root={"a": "node=A", "d": "node=D"}, branches=1)
    with pytest.raises(ct.InputError, match=r"only ct\.tl\.trajectory"):
        ct.tl.mfa(adata, root={"a": "node=A"})


def test_a_root_partway_along_is_not_good():
    adata = drawn("A>B B>C C>D")
    middle = adata.obs_names[adata.obs["time"].between(1.45, 1.55)]
    assert ct.tl.trajectory(adata, root=list(middle)).diagnostics.has("root_inside")


def test_a_faint_end_is_a_candidate_that_can_be_named():
    adata = drawn("A>B B>C B>D")
    for reach in np.arange(0.4, 0.2, -0.02):  # the longest twig that is not yet firm
        short = adata[(adata.obs["edge"] != "B>D") | (adata.obs["time"] < 1 + reach)].copy()
        fit = ct.tl.trajectory(short, root="node=A")
        if fit.diagnostics.shape == "line":
            break
    candidates = short.uns["pseudotime"]["candidates"]
    assert (fit.diagnostics.shape, fit.diagnostics.verdict) == ("line", "good")
    assert list(candidates) == ["cell", "marker", "share", "support"]
    assert 0 < candidates["support"].iloc[0] < 0.5
    assert short.obs.at[candidates["cell"].iloc[0], "edge"] == "B>D"
    ct.tl.trajectory(short, root="node=A", ends={"C": "node=C", "twig": candidates["cell"].iloc[0]})
    assert list(short.obsm["pseudotime_fates"]) == ["C", "twig"]


def test_the_way_to_a_late_fork_favours_no_fate():
    adata, _ = fitted("A>C B>C C>D D>E E>F E>G", "AB")
    assert adata.obsm["pseudotime_fates"][adata.obs["edge"] == "C>D"].max(axis=1).quantile(0.95) < 0.85
