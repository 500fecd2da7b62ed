"""`ct.tl.rename` gives what a fit with those names would have given."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import credtime as ct
from benchmarks.drawn import drawn

pytestmark = pytest.mark.filterwarnings("ignore::credtime.errors.FitWarning")
LABELS = ("Astrocyte", "Neuron", "Oligodendrocyte")


def analysed(names):
    adata = ct.datasets.tissue()[::2, :200].copy()
    adata.obs["arm"] = np.tile(["x", "y"], adata.n_obs)[: adata.n_obs]
    ends = {name: f"cell_type={label}" for name, label in zip(names, LABELS, strict=True)}
    ct.tl.trajectory(adata, root="cell_type=Stem", ends=ends)
    for follow_up in (ct.tl.switchde, ct.tl.trends, ct.tl.drivers, ct.tl.cluster_trends):
        follow_up(adata)
    ct.tl.drivers(adata, lineages=[names[:2], names[2]], key_added="merged")
    ct.tl.progression(adata, covariates="arm")
    ct.tl.enrichment(adata, gene_sets={"set": adata.var_names[:40]}, key="cluster_trends")
    return adata


def assert_same(found, expected, where=""):
    if isinstance(expected, dict):
        assert set(found) == set(expected), where
        for name, item in expected.items():
            assert_same(found[name], item, f"{where}/{name}")
    elif isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(found, expected, obj=where)
    else:
        np.testing.assert_array_equal(found, expected, where)


@pytest.mark.parametrize(
    ("old", "new"), [(["1", "2", "3"], ["2", "upper", "CD4, late"]), (["B", "late B", "gene7"], ["x", "late B", "B"])]
)
def test_renaming_is_as_if_the_fit_had_those_names(old, new):
    adata, expected = analysed(old), analysed(new)
    untouched = adata.copy()
    ct.tl.rename(adata[:], dict(zip(old, new, strict=True)))
    assert_same(dict(adata.uns), dict(untouched.uns))  # a view's parent
    ct.tl.rename(adata, dict(zip(old, new, strict=True)))
    pd.testing.assert_frame_equal(adata.obs, expected.obs)
    for slot in ("obsm", "varm", "uns"):
        assert_same(dict(getattr(adata, slot)), dict(getattr(expected, slot)), slot)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("key", ["pseudotime", "mfa"])
def test_old_results_are_renamed(version, key, tmp_path):
    adata = ct.read(Path(__file__).parents[1] / "formats" / f"format_{version}.h5ad")
    first, second = adata.obsm[f"{key}_fates"]
    adata.obsm[f"{key}_fates"] = adata.obsm[f"{key}_fates"].rename(columns={first: "by hand"})
    ct.tl.rename(adata, {first: "Alpha"}, key=key)
    adata.write_h5ad(tmp_path / "renamed.h5ad")
    adata = ct.read(tmp_path / "renamed.h5ad")
    assert set(ct.tl.drivers(adata, time_key=key)["lineage"]) == {"Alpha", second}
    ct.report.write(adata, tmp_path / "report.html", key=key)


def test_bad_names_are_refused_and_change_nothing():
    adata = drawn("S>T T>U U>A U>B T>V V>C", n_cells=800)
    ct.tl.trajectory(adata, root="node=S", ends={name: f"node={name}" for name in "ABC"})
    ct.tl.drivers(adata)
    before, tree = adata.copy(), adata.uns["pseudotime"]["tree"]
    shared = next(name for name in tree.index if " + " in name)
    (other,) = set("ABC") - set(shared)
    bad = {"not a lineage": {"D": "E"}, "one name": {"A": "B"}, "cannot name": {"A": "trunk"}, "a dict": ["x"]}
    for message, names in (bad | {"name of a segment": {other: shared}}).items():
        with pytest.raises(ct.InputError, match=message):
            ct.tl.rename(adata, names)
    assert_same(dict(adata.uns), dict(before.uns))
