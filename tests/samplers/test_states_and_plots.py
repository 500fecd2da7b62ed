import anndata
import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats

import credtime as ct
from credtime.errors import InputError
from credtime.models.states import expected_ranks


def with_draws(time, rng, sd=0.05):
    draws = rng.normal(rng.normal(time, sd / 3)[:, None], sd, (len(time), 200))
    return anndata.AnnData(shape=(len(time), 0), obsm={"pseudotime_draws": np.float32(draws)})


@pytest.fixture(scope="module")
def fitted():
    adata = ct.simulate.markers(60, 5)
    adata.var_names = ["$a$", "_b", "a/b", "=1+1", "NA"]
    adata.obsm["X_pca"] = np.array(adata.X[:, :2])
    ct.tl.ouija(adata, strength={"a/b": (0, 10)})
    ct.tl.pseudogp(adata, key_added="gp")
    yield adata
    plt.close("all")


@pytest.mark.parametrize("n_cells", [90, 5000])
def test_clumps_are_states_and_even_time_is_one(n_cells):
    rng = np.random.default_rng(0)
    clump = rng.choice(3, n_cells, p=[0.5, 0.2, 0.3])
    found = ct.tl.states(with_draws(clump * 0.4, rng))
    np.testing.assert_array_equal(found.labels.cat.codes, clump)
    np.testing.assert_array_equal(found.table["n_cells"], np.bincount(clump))
    even = with_draws(rng.random(n_cells), rng)
    assert len(ct.tl.states(even).table) == 1
    table = ct.tl.states(even, n_states=4).table
    assert len(table) == 4
    assert table["median"].is_monotonic_increasing


def test_consistency_matrix_and_its_means_match_brute_force():
    rng = np.random.default_rng(1)
    adata = with_draws(rng.random(40), rng)
    draws, matrix = adata.obsm["pseudotime_draws"], ct.tl.states(adata).consistency
    before = (draws[:, None] < draws).mean(axis=2) + np.eye(40) / 2
    np.testing.assert_allclose(matrix.loc[adata.obs_names, adata.obs_names], before, atol=1e-6)
    np.testing.assert_allclose(expected_ranks(draws), before.mean(axis=0), atol=1e-6)


def test_landmarks_stand_for_all_cells():
    rng = np.random.default_rng(2)
    draws = with_draws(rng.random(8000) ** 2, rng).obsm["pseudotime_draws"]
    np.testing.assert_allclose(expected_ranks(draws), stats.rankdata(draws, axis=0).mean(axis=1) / 8000, atol=0.003)


def test_states_survive_a_file_and_go_with_their_fit(fitted, tmp_path):
    adata = fitted.copy()
    ct.tl.states(adata, time_key="gp", n_states=2)
    adata.write_h5ad(tmp_path / "states.h5ad")
    stored = anndata.read_h5ad(tmp_path / "states.h5ad")
    assert len(ct.pl.consistency(stored, time_key="gp").patches) == 2
    assert len(ct.pl.markers(stored).get_yticklabels()) == 5
    ct.tl.pseudogp(stored, key_added="gp")
    assert "gp_state" not in stored.obs


def test_trace_draws_each_chain(fitted):
    ax = plt.subplots()[1]
    assert ct.pl.trace(fitted, cell="cell3", ax=ax) is ax
    np.testing.assert_allclose(
        np.concatenate([line.get_ydata() for line in ax.lines]), fitted.obsm["pseudotime_draws"][3]
    )


def test_markers_are_listed_from_first_to_last(fitted):
    ax = ct.pl.markers(fitted, genes=["a/b", "NA", "=1+1"])
    expected = fitted.varm["pseudotime_genes"].loc[["a/b", "NA", "=1+1"], "t0"].sort_values(ascending=False).index
    assert [label.get_text() for label in ax.get_yticklabels()] == list(expected)


@pytest.mark.parametrize("keywords", [{}, {"features": ["_b", "NA"]}, {"key": "gp"}, {"key": "gp", "time": [0.2, 0.7]}])
def test_predictive_plot_shows_every_cell(fitted, keywords):
    ax = ct.pl.predictive(fitted, **keywords)
    ax.figure.canvas.draw()
    assert fitted.n_obs in [len(drawn.get_offsets()) for drawn in ax.collections]


@pytest.mark.parametrize(
    ("call", "keywords", "message"),
    [
        (ct.tl.states, {"time_key": "absent"}, "no draws"),
        (ct.tl.states, {"n_states": 0}, "whole number"),
        (ct.tl.states, {"key_added": "pseudotime"}, "would replace the times or a fit"),
        (ct.pl.markers, {"key": "gp"}, "ouija"),
        (ct.pl.markers, {"genes": ["NAA"]}, "Nearest: 'NA'"),
        (ct.pl.predictive, {"time": 0.5}, "two if time"),
        (ct.pl.trace, {"cell": "cel3"}, "cell3"),
    ],
)
def test_bad_input_is_refused(fitted, call, keywords, message):
    with pytest.raises(InputError, match=message):
        call(fitted, **keywords)
