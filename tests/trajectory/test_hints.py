"""Roots and capture times that contradict each other, or the genes, never pass for good."""

import numpy as np
import pytest

import credtime as ct
from credtime.inputs.cells import find_cells

pytestmark = pytest.mark.filterwarnings("ignore::credtime.FitWarning")
OURS = {"roots_disagree", "root_against_capture", "capture_against_genes", "capture_unrelated"}


@pytest.fixture
def cells():
    adata = ct.simulate.counts(500, 200, mean_count=2)
    tenth = (10 * adata.obs["true_time"]).astype(int).clip(0, 9)
    adata.obs["tenth"], adata.obs["day"] = tenth, tenth // 2
    adata.obs["extreme"] = tenth.isin([0, 9])
    adata.obs["swapped"] = np.array([0, 2, 1, 3, 4])[tenth // 2]
    adata.obs["last_first"] = np.array([1, 2, 3, 4, 0])[tenth // 2]
    adata.obs["shuffled"] = np.random.default_rng(0).permutation(tenth // 2)
    return adata


@pytest.mark.parametrize(
    ("hints", "codes"),
    [
        ({"root": ["tenth=0", "tenth=1"], "capture_time": "day"}, set()),
        ({"root": ["tenth=0", "tenth=9"]}, {"roots_disagree"}),
        ({"root": "extreme=True"}, {"roots_disagree"}),
        ({"root": "tenth=9", "capture_time": "day"}, {"root_against_capture"}),
        ({"capture_time": "swapped"}, {"capture_against_genes"}),
        ({"capture_time": "last_first"}, {"capture_against_genes", "root_against_capture"}),
        ({"root": "tenth=0", "capture_time": "shuffled"}, {"capture_unrelated"}),
    ],
)
def test_contradictions_are_found(cells, hints, codes):
    found = {finding.code for finding in ct.tl.trajectory(cells, **hints).diagnostics.findings} & OURS
    assert found <= codes
    assert bool(found) == bool(codes)


def test_a_number_is_a_position_only_beyond_doubt(cells):
    cells.obs_names = [str(i + 1) for i in range(500)]
    with pytest.raises(ct.InputError, match=r"adata.obs_names\[7\]"):
        find_cells(cells, 7)
    assert np.flatnonzero(find_cells(cells, "7")) == [6]
    cells.uns["iroot"] = 7
    assert np.flatnonzero(find_cells(cells, cells.uns["iroot"])) == [7]
    assert (find_cells(cells, cells.obs["extreme"]) == cells.obs["extreme"]).all()


def test_a_mask_is_one_end(adata):
    ct.tl.trajectory(adata, root=adata.uns["root"], ends=adata.obs["true_time"] > 0.95)
    assert adata.obsm["pseudotime_fates"].shape[1] == 1
    assert adata.obs["pseudotime"].corr(adata.obs["true_time"]) > 0.9


def test_an_end_for_every_cell_or_a_number_is_refused(adata):
    for ends in (adata.obs["true_time"], list(adata.obs_names)):
        with pytest.raises(ct.InputError, match="ends names 400 states"):
            ct.tl.trajectory(adata, ends=ends)
    with pytest.raises(ct.InputError, match="ends=3 is a number"):
        ct.tl.trajectory(adata, ends=3)
