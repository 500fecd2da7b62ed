"""Rare lineages, what a column says of a fit, and the user's corrections."""

import anndata
import numpy as np
import pytest

import credtime as ct
from benchmarks.drawn import drawn
from benchmarks.situations import make

pytestmark = pytest.mark.filterwarnings("ignore::credtime.errors.FitWarning")
ENDS = {name: f"node={name}" for name in "DEFG"}
TWO_PAIRS = "S>A A>B A>C B>D B>E C>F C>G"


def messages(fit):
    return {finding.code: finding.message for finding in fit.diagnostics.findings}


def clades(adata):
    return {frozenset(names.split(", ")) for names in adata.uns["pseudotime"]["tree"]["lineages"] if "," in names}


def test_a_lineage_too_rare_for_the_sample_is_found():
    adata = drawn("A>B B>C B>D B>E", n_cells=60_000, weights=[1, 1, 1, 0.006])
    ct.tl.trajectory(adata, root="node=A", labels="edge")
    late = adata.obs.query("edge == 'B>E' and time > 1.7")
    assert sorted(adata.obsm["pseudotime_fates"]) == ["B>C", "B>D", "B>E"]
    assert (late["pseudotime_lineage"] == "B>E").mean() > 0.9
    assert adata.uns["pseudotime"]["ends"].at["B>E", "share"] < 0.02
    assert adata.obs["pseudotime"].mean() == pytest.approx(0.5, abs=0.02)


def test_a_lineage_of_one_sample_is_doubted_and_a_cell_type_is_not():
    adata = drawn("A>B B>C B>D")
    sample = np.random.default_rng(1).integers(4, size=adata.n_obs)
    assert not ct.tl.trajectory(adata, root="node=A").diagnostics.has("one_group_lineage")
    adata.obs["tube"] = np.where(adata.obs["edge"] == "B>D", 0, sample)
    assert "obs['tube'] == '0'" in messages(ct.tl.trajectory(adata, root="node=A"))["one_group_lineage"]


def test_a_batch_is_known_by_its_values_and_the_advice_helps():
    case = make({"batch": 0.7}, n_cells=800, n_genes=500)
    adata = case.adata
    adata.obs.columns = ["suspension_type"]
    assert "adjust='suspension_type'" in messages(ct.tl.trajectory(adata, root=case.root))["unadjusted_batch"]
    before = np.corrcoef(adata.obs["pseudotime"], case.time)[0, 1]
    ct.tl.trajectory(adata, root=case.root, adjust="suspension_type")
    assert np.corrcoef(adata.obs["pseudotime"], case.time)[0, 1] > max(before, 0.95)


def test_the_column_behind_a_gap_is_named():
    adata = drawn("A>B B>C C>D")
    adata = adata[~adata.obs["time"].between(0.9, 2.1)].copy()
    adata.obs = adata.obs.assign(freezer=adata.obs["time"] > 1).drop(columns="edge")
    found = {finding.code: finding.message for finding in ct.tl.trajectory(adata, root="node=A").diagnostics.findings}
    assert "'freezer'" in found["islands_by_column"]
    assert not any("adjust='" in message for message in found.values())


@pytest.mark.parametrize("name", ["grun2016_intestine", "baccin2020_marrow", "pancreas_e15_unspliced"])
def test_no_advice_to_adjust_for_the_end_states(shared, name):
    adata = anndata.read_h5ad(shared / "data" / f"{name}.h5ad")
    assert not any("adjust='" in text for text in messages(ct.tl.trajectory(adata, root=adata.uns["root"])).values())


@pytest.mark.parametrize(
    ("tree", "expected"),
    [
        (None, ["DE", "FG"]),
        ([["D", "F"], ["E", "G"]], ["DF", "EG"]),
        ([[["D", "E"], "F"], "G"], ["DE", "DEF"]),
        (["E", "F"], ["EF"]),
    ],
)
def test_the_user_says_which_lineages_are_sisters(tree, expected):
    adata = drawn(TWO_PAIRS, n_cells=1500)
    ct.tl.trajectory(adata, root="node=S", ends=ENDS, tree=tree)
    assert clades(adata) == {frozenset(names) for names in [*expected, "DEFG"]}
    for name in ENDS:
        assert (adata.obs["pseudotime_lineage"][adata.obs["node"] == name] == name).mean() > 0.9


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"ends": ENDS, "tree": [["D", "X"]]}, "'X' is not one of the ends"),
        ({"ends": ENDS, "tree": [["D", "E"], "D"]}, "'D' is named twice"),
        ({"ends": ENDS, "tree": "D"}, "not a list"),
        ({"tree": [["D", "E"]]}, "Give ends="),
    ],
)
def test_a_bad_tree_is_refused(keywords, message):
    with pytest.raises(ct.InputError, match=message):
        ct.tl.trajectory(drawn(TWO_PAIRS, n_cells=300), root="node=S", **keywords)


def test_lineages_are_dropped_and_merged_by_their_cells():
    adata = drawn(TWO_PAIRS, n_cells=1500)
    ct.tl.trajectory(adata, root="node=S", labels="node")
    cell = adata.uns["pseudotime"]["ends"]["cell"]
    ct.tl.trajectory(adata, root="node=S", ends={"D or E": [cell["D"], cell["E"]], "F": cell["F"], "G": cell["G"]})
    likeliest = adata.obsm["pseudotime_fates"].idxmax(axis=1).groupby(adata.obs["node"]).agg(lambda x: x.mode()[0])
    assert list(likeliest[list("DEFG")]) == ["D or E", "D or E", "F", "G"]
