"""The simulator plants what it says."""

import numpy as np
import pytest

import credtime as ct
from credtime.errors import InputError


def test_each_effect_is_planted():
    adata = ct.simulate.screen(12_000, 100, targets=6, size_sd=0.1, depth_sd=0, mean_count=3)
    obs, truth = adata.obs, adata.uns["truth"].set_index("effect")
    lost, delayed, arrested, new, changed = (obs["target"] == name for name in truth["target"])
    control = obs["target"] == "NT"
    assert not (obs["true_branch"][lost] == truth.at["fate lost", "branch"]).any()
    assert [obs["true_time"][cells].mean() for cells in (control, delayed)] == pytest.approx([1 / 2, 1 / 3], abs=0.03)
    assert obs["true_time"][arrested].max() <= 0.3
    assert obs["true_new"][new].mean() == pytest.approx(0.45, abs=0.05)
    assert not obs["true_new"][obs["target"].notna() & ~new].any()
    assert obs["target"].isna().mean() == pytest.approx(0.02, abs=0.01)
    assert obs.groupby("guide", observed=True)["target"].nunique().eq(1).all()

    late = (obs["true_branch"] == truth.at["genes", "branch"]) & (obs["true_time"] > 0.6)
    means = [adata[cells & late].to_df().mean() for cells in (changed, control)]
    ratio, genes = means[0] / means[1], adata.varm["true_changed"][truth.at["genes", "target"]]
    assert genes.sum() == 20
    assert [np.median(ratio[genes]), np.median(ratio[~genes])] == pytest.approx([2, 1], rel=0.15)


@pytest.mark.parametrize(
    "keywords", [{"targets": 3}, {"branches": 1}, {"lost": -1}, {"control_share": 1}, {"n_changed": 501}, {"guides": 0}]
)
def test_an_impossible_screen_is_refused(keywords):
    with pytest.raises(InputError):
        ct.simulate.screen(**keywords)
