"""Which way the cells go, by unspliced counts."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import io, sparse

import credtime as ct
from benchmarks.drawn import drawn
from credtime.genes.leads import lead_of

FORK, RING = "A>B B>C B>D", "A>B B>C C>D D>A"


def within_edges(adata):
    """The middle one of the edges' correlations with the truth. On a ring, time wraps within one of them."""
    by_edge = adata.obs.groupby("edge", observed=True)[["pseudotime", "time"]]
    return by_edge.apply(lambda cells: cells.corr("spearman").iloc[0, 1]).median()


def without_lead(adata, rng=0):
    random, total = np.random.default_rng(rng), (adata.X + adata.layers["unspliced"]).astype(int)
    unspliced = random.binomial(total, random.beta(2, 6, adata.n_vars))
    adata.layers = {"unspliced": unspliced, "spliced": total - unspliced}
    return adata


@pytest.fixture(scope="module")
def fork_once():
    adata = drawn(FORK, n_cells=900, unspliced=True)
    return adata, ct.tl.trajectory(adata, labels="node")


@pytest.fixture
def fork(fork_once):
    return fork_once[0].copy()


def test_the_area_is_that_of_the_polygon_and_ignores_added_unspliced_counts():
    angle = np.linspace(0, 2 * np.pi, 12, endpoint=False)[:, None]
    shift = np.array([0.3, -0.5])
    unspliced, spliced = 2 + np.sin(angle + shift), 5 + 3 * np.sin(angle) * np.ones(2)
    polygon = np.sin(shift) * np.sin(2 * np.pi / 12)  # an ellipse's, with both axes of unit length
    assert lead_of(np.array([unspliced, spliced]), closed=True).area == pytest.approx(polygon)
    assert list(np.sign(lead_of(np.array([unspliced, spliced + unspliced])).area)) == [1, -1]


def test_modules_that_lead_or_lag_together_count_once():
    time, found = np.linspace(0, 1, 20)[:, None], []
    for random in np.random.default_rng(0).spawn(200):
        peak, lag = np.repeat(random.random(12), 30), np.repeat(random.normal(0, 0.02, 12), 30)
        courses = np.exp(-(((np.array([time + lag, time + 0 * lag]) - peak) / 0.1) ** 2))
        lead = lead_of(courses + random.normal(0, 0.03, courses.shape))
        found.append([lead.pval < 0.05, abs(lead.forward - 0.5) * 2 * lead.n_genes**0.5 > 1.96])
    robust, sign_test = np.mean(found, axis=0)
    assert robust < 0.09  # 200 runs put a true 5% under this 99 times in 100
    assert sign_test > 0.5


def test_with_no_root_the_start_is_found(fork_once):
    adata, fit = fork_once
    assert (fit.diagnostics.shape, fit.diagnostics.verdict) == ("tree", "good")
    assert adata.obs["pseudotime"].corr(adata.obs["time"]) > 0.95
    assert any("start from 'A (cell" in message for message in fit.diagnostics.messages)
    assert fit.diagnostics.has("forwards")


def test_the_table_has_every_segment_and_the_genes_that_say_so(fork, tmp_path):
    table = ct.tl.direction(fork)
    assert list(table["segment"]) == list(fork.uns["pseudotime"]["edges"]["segment"])
    assert (table["forward"] > 0.6).all()
    pd.testing.assert_frame_equal(table, fork.uns["pseudotime"]["direction"])
    votes = fork.uns["direction"]["votes"]
    assert list(votes.groupby("segment", sort=False).size()) == list(table["genes"])
    assert table["top_genes"].iloc[0].startswith(f"{votes['gene'].iloc[0]}, ")
    ct.tl.rename(fork, {"C": "Neuron"})
    fork.write_h5ad(tmp_path / "fork.h5ad")
    again = anndata.read_h5ad(tmp_path / "fork.h5ad", backed="r")
    assert "Neuron" in set(again.uns["pseudotime"]["direction"]["segment"])
    pd.testing.assert_frame_equal(ct.tl.direction(again), fork.uns["direction"]["table"])


def test_a_gene_is_tested_on_the_time_of_its_own_fold(fork):
    before = ct.tl.direction(fork, key_added="before")
    fork.obsm["pseudotime_folds"][:, 0] *= -1
    ct.tl.direction(fork, key_added="after")
    first, second = (fork.uns[key]["votes"].set_index(["segment", "gene"])["lead"] for key in ("before", "after"))
    ratio = (second / first).dropna()
    is_turned = fork.varm["pseudotime_genes"]["fold"][ratio.index.get_level_values("gene")].to_numpy() == 0
    assert before["genes"].sum() * 0.9 < len(ratio)
    assert (ratio[is_turned] < 0).mean() > 0.9
    assert (ratio[~is_turned] > 0).mean() > 0.95


@pytest.mark.parametrize(
    "names", [("nascent", "mature"), ("Unspliced", "Spliced"), ("new", "total"), ("labeled_TC", "unlabeled_TC")]
)
def test_layers_are_known_by_their_names(fork, names):
    expected, young = fork.uns["pseudotime"]["direction"], fork.layers.pop("unspliced")
    fork.layers = {names[0]: sparse.csc_matrix(young), names[1]: fork.X + young * (names[1] == "total")}
    table = ct.tl.direction(fork)
    assert (fork.uns["direction"]["settings"]["unspliced"], fork.uns["direction"]["settings"]["spliced"]) == names
    assert table["forward"].to_numpy() == pytest.approx(expected["forward"].to_numpy(), abs=0.03)


def test_any_column_of_times_can_be_tested_and_cells_with_none_are_left_out(fork):
    fork.obs["reversed"] = -fork.obs["time"].where(fork.obs["edge"] != "B>D")
    (row,) = ct.tl.direction(fork, time_key="reversed").itertuples()
    assert row.forward < 0.4
    assert row.pval < 0.05


def test_a_root_at_an_end_is_never_good_unless_the_check_is_turned_off(fork):
    found = ct.tl.trajectory(fork, root="node=C").diagnostics
    assert found.has("backwards")
    assert found.verdict == "caution"
    assert ct.tl.trajectory(fork, root="node=C", unspliced=False).diagnostics.verdict == "good"
    assert "direction" not in fork.uns["pseudotime"]


def test_with_no_lead_no_start_is_chosen(fork):
    pvals = pd.concat(ct.tl.direction(without_lead(fork.copy(), rng)) for rng in range(30))["pval"]
    assert (pvals < 0.05).mean() < 0.11  # of 90 tests
    found = ct.tl.trajectory(without_lead(fork)).diagnostics
    assert found.has("no_root")
    assert found.has("direction_unclear")


@pytest.mark.parametrize(("graph", "n_starts"), [("A>C B>C C>D", 2), ("A>C B>C", 2), ("A>B A>C", 1)])
def test_a_merge_is_told_from_a_fork(graph, n_starts):
    adata = drawn(graph, n_cells=900, unspliced=True)
    ct.tl.trajectory(adata)
    edges = adata.uns["pseudotime"]["edges"]
    assert len(set(edges["from"]) - set(edges["to"])) == n_starts
    assert adata.obs["pseudotime"].corr(adata.obs["time"]) > 0.8


def test_an_arm_that_nothing_leads_to_is_a_start_in_doubt():
    adata = drawn("A>C B>C C>D D>E E>F", unspliced=True)
    silent = adata.obs["edge"].isin(["A>C", "B>C"]).to_numpy()
    total = (adata.X + adata.layers["unspliced"])[silent].astype(int)
    adata.layers["unspliced"][silent] = np.random.default_rng(0).binomial(total, 0.4 / 1.4)
    adata.X[silent] = total - adata.layers["unspliced"][silent]
    assert ct.tl.trajectory(adata).diagnostics.has("uncertain_start")


@pytest.mark.parametrize("graph", [RING, f"{RING} C>E"])
@pytest.mark.parametrize("clue", ["unspliced", "capture"])
def test_a_ring_turns_as_its_clue_says(graph, clue):
    """The search sees the same counts both times, so one of the two has to be turned."""
    for sign in (1, -1):
        adata = drawn(graph, n_cells=800, unspliced=True)
        young = adata.layers.pop("unspliced")
        if clue == "unspliced":
            adata.layers = dict(zip(("unspliced", "spliced")[::sign], (young, adata.X), strict=True))
        adata.obs["day"] = (sign * adata.obs["time"] % 4 // 0.5).where(adata.obs["edge"] != "C>E")
        found = ct.tl.trajectory(adata, root="node=A", capture_time="day" if clue == "capture" else None).diagnostics
        assert found.shape == ("loop" if graph == RING else "graph")
        assert sign * within_edges(adata[adata.obs["edge"] != "C>E"]) > 0.6
        assert not found.has("cycle_direction")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [(lambda x: 0 * x, "is empty"), (lambda x: x[:, :, None], "has the shape"), (lambda x: x - 1, "negative")],
)
def test_a_layer_that_cannot_serve_is_named_and_the_fit_goes_on(spoil, message):
    adata = drawn("A>B", n_cells=150, unspliced=True)
    adata.layers["unspliced"] = spoil(adata.layers["unspliced"])
    with pytest.warns(ct.FitWarning, match=f"layers\\['unspliced'\\] .*{message}.* goes on without"):
        ct.tl.trajectory(adata, root="node=A")
    with pytest.raises(ct.InputError, match=message):
        ct.tl.direction(adata)


def test_a_missing_layer_is_an_error_where_it_was_asked_for(fork):
    with pytest.raises(ct.InputError, match="unspliced='intronic' is not a layer"):
        ct.tl.trajectory(fork, unspliced="intronic")
    del fork.layers["unspliced"]
    with pytest.raises(ct.InputError, match="No layer is called 'unspliced'"):
        ct.tl.direction(fork)


@pytest.mark.parametrize("plot", [ct.pl.tree, ct.pl.trajectory])
def test_each_segment_gets_an_arrow_with_its_support(fork, plot):
    labels = [text.get_text().partition(",")[0] for text in plot(fork).texts if "%" in text.get_text()]
    assert labels == [f"{share:.0%}" for share in fork.uns["pseudotime"]["direction"]["forward"]]


@pytest.mark.parametrize(
    ("files", "lists", "transposed"),
    [
        (("spliced.mtx", "unspliced.mtx", "ambiguous.mtx"), ("barcodes.tsv", "features.tsv"), True),
        (
            ("cells_x_genes.mature.mtx", "cells_x_genes.nascent.mtx", "cells_x_genes.ambiguous.mtx"),
            ("cells_x_genes.barcodes.txt", "cells_x_genes.genes.txt"),
            False,
        ),
    ],
)
def test_folders_with_a_matrix_for_each_state_are_read_as_layers(tmp_path, files, lists, transposed):
    parts = np.random.default_rng(0).poisson(1, (3, 12, 7))
    for name, part in zip(files, parts, strict=True):
        io.mmwrite(tmp_path / name, sparse.coo_matrix(part.T if transposed else part))
    for name, word, count in zip(lists, ("cell", "ENSG"), parts.shape[1:], strict=True):
        (tmp_path / name).write_text("".join(f"{word}{i}\n" for i in range(count)))
    adata = ct.read(tmp_path)
    assert np.array_equal(adata.X.toarray(), parts.sum(axis=0))
    assert np.array_equal(adata.layers[files[1].split(".")[-2]].toarray(), parts[1])
