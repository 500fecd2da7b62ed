"""No result replaces anything that the user put in the AnnData."""

import numpy as np
import pandas as pd
import pytest

import credtime as ct
from credtime.store.slots import entries_of

pytestmark = pytest.mark.filterwarnings("ignore::credtime.errors.FitWarning")


def cells():
    return ct.simulate.counts(200, 60, branches=2, dynamic=0.8, strength=3, mean_count=3, modules=0, donors=2)


def analyse(adata):
    ct.tl.trajectory(adata, root=adata.uns["root"])
    for follow_up in (ct.tl.switchde, ct.tl.trends, ct.tl.drivers, ct.tl.cluster_trends, ct.tl.states):
        follow_up(adata)
    ct.tl.mfa(adata, root=adata.uns["root"], inference="variational", key_added="mfa")
    ct.tl.trends(adata, time_key="mfa", key_added="mfa_trends")  # which adds refits to the fit
    return adata


def test_every_entry_in_the_way_is_kept():
    clean, adata = analyse(cells()), cells()
    keys = set(clean.uns) - set(adata.uns)
    written = [entry for key in keys for entry in [("uns", key), *entries_of(clean.uns[key])]]
    theirs = {"obs": np.arange(200.0), "obsm": np.ones((200, 2)), "varm": np.ones((60, 2)), "uns": ["a", "b"]}
    for slot, name in written:
        getattr(adata, slot)[name] = theirs[slot]
    analyse(analyse(adata))
    for slot, name in written:
        np.testing.assert_array_equal(getattr(adata, slot)[f"{name}_before"], theirs[slot])
        assert f"{name}_before_2" not in getattr(adata, slot)
    pd.testing.assert_frame_equal(adata.varm["mfa_trends"], clean.varm["mfa_trends"])


def test_a_column_that_the_user_edited_outlives_the_next_fit():
    adata = cells()
    adata.obs["pseudotime"] = first = np.arange(200.0)
    ct.tl.trajectory(adata, root=adata.uns["root"])
    adata.obs["pseudotime"] = second = 48 * adata.obs["pseudotime"]
    adata.obs["pseudotime_lineage"] = curated = pd.Categorical(np.roll(adata.obs["pseudotime_lineage"], 1))
    adata.obs["pseudotime_segment"] = adata.obs["pseudotime_segment"].cat.rename_categories({"trunk": "early"})
    adata.uns["pseudotime_lineage_colors"] = ["red", "green", "blue"]
    fit = ct.tl.trajectory(adata, root=adata.uns["root"])
    np.testing.assert_array_equal(adata.obs["pseudotime_before"], first)
    np.testing.assert_array_equal(adata.obs["pseudotime_before_2"], second)
    np.testing.assert_array_equal(adata.obs["pseudotime_lineage_before"], curated)
    assert "early" in set(adata.obs["pseudotime_segment_before"])
    assert adata.uns["pseudotime_lineage_before_colors"] == ["red", "green", "blue"]
    assert "pseudotime_before_2" in " ".join(fit.notes)


def test_entries_that_a_line_does_not_write_stay_the_users():
    adata = cells()
    adata.obs["pseudotime_lineage"] = "mine"
    adata.obsm["pseudotime_fates"] = pd.DataFrame({"a": 0.5, "b": 0.5}, adata.obs_names)
    ct.tl.trajectory(adata, root=adata.uns["root"], branches=1)
    assert set(adata.obs["pseudotime_lineage"]) == {"mine"}
    assert "lineage" not in ct.tl.trends(adata)


def test_one_result_does_not_take_the_entry_of_another():
    adata = cells()
    ct.tl.trajectory(adata, root=adata.uns["root"])
    before = adata.obs.copy()
    with pytest.raises(ct.InputError, match="belongs to the result under 'pseudotime'"):
        ct.tl.states(adata, key_added="pseudotime_lineage")
    pd.testing.assert_frame_equal(adata.obs, before)


def test_states_do_not_replace_another_fit():
    adata = ct.simulate.counts(100, 60)
    for key in ("pseudotime", "other"):
        ct.tl.trajectory(adata, branches=1, key_added=key)
    for key in ("other", "pseudotime", "pseudotime_lower"):
        with pytest.raises(ct.InputError, match="key_added"):
            ct.tl.states(adata, key_added=key)
    assert adata.uns["other"]["model"] == "trajectory"
