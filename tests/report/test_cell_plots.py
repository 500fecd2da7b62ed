import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure

import credtime as ct


@pytest.fixture(scope="module")
def fork():
    adata = ct.datasets.fork()
    ct.tl.trajectory(adata, root="stage=start", ends={"_a$^$": "stage=end_a", "b": "stage=end_b"})
    side = np.where(adata.obs["true_branch"] == 0, -1, 1)
    adata.obsm["X_umap"] = np.column_stack([adata.obs["true_time"], side * np.maximum(adata.obs["true_time"] - 0.4, 0)])
    return adata


@pytest.fixture
def ax():
    return Figure().add_subplot()


def test_the_tree_runs_from_the_trunk_to_each_tip_of_any_basis(fork, ax):
    assert ct.pl.trajectory(fork, basis="umap", ax=ax) is ax
    first, second = (line.get_xydata() for line in ax.lines)
    np.testing.assert_allclose([first[0], second[0]], [[0.05, 0]] * 2, atol=0.1)
    np.testing.assert_allclose([first[-1], second[-1]], [[0.97, -0.57], [0.97, 0.57]], atol=0.08)


def test_a_loop_closes_and_its_intervals_wrap(ax):
    adata = ct.simulate.counts(300, 150, cycle=True, mean_count=2)
    ct.tl.trajectory(adata, cycle=True)
    curve = ct.pl.trajectory(adata, ax=ax).lines[0].get_xydata()
    np.testing.assert_allclose(curve[0], curve[-1], atol=1e-6)
    bars = ct.pl.intervals(adata, ax=Figure().add_subplot()).collections[:2]
    drawn = sum(top[1] - bottom[1] for part in bars for bottom, top in part.get_segments())
    assert drawn == pytest.approx(((adata.obs["pseudotime_upper"] - adata.obs["pseudotime_lower"]) % 1).sum())


def test_any_column_of_times_is_drawn_on_components(ax):
    adata = ct.simulate.counts(200, 1100)
    dots = ct.pl.trajectory(adata, key="true_time", ax=ax).collections[0]
    assert abs(np.corrcoef(dots.get_offsets()[:, 0], dots.get_array())[0, 1]) > 0.9


@pytest.mark.parametrize(
    ("plot", "keywords"),
    [
        ("trajectory", {"color": "pseudotime_lineage"}),
        ("trajectory", {"color": "gene7"}),
        ("intervals", {"color": "stage"}),
        ("tree", {}),
        ("fates", {}),
        ("fates", {"basis": "umap"}),
        ("fates", {"lineage": "_a$^$"}),
        ("folds", {}),
    ],
)
def test_plots_are_labelled_and_leave_the_settings_alone(fork, plot, keywords):
    before = dict(mpl.rcParams)
    ax = getattr(ct.pl, plot)(fork, **keywords)
    ax.figure.canvas.draw()
    plt.close(ax.figure)
    assert ax.get_xlabel()
    assert ax.get_ylabel() or plot == "tree"
    assert dict(mpl.rcParams) == before


def test_bad_arguments_are_named(fork):
    with pytest.raises(ct.InputError, match="X_umap"):
        ct.pl.trajectory(fork, basis="tsne")
    with pytest.raises(ct.InputError, match="'b'"):
        ct.pl.fates(fork, lineage="c")
