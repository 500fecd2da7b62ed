"""After the usual edits of an AnnData, every public function gives the right result or an InputError."""

import warnings
from pathlib import Path

import anndata
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import credtime as ct
from credtime.models.registry import MODELS

pytestmark = pytest.mark.filterwarnings("ignore::credtime.errors.FitWarning")
FORMATS = Path(__file__).parents[1] / "formats"
WHOLE = {"merge": "first", "uns_merge": "first"}


def cells(seed=0):
    adata = ct.simulate.counts(
        200, 60, branches=2, dynamic=0.8, strength=3, mean_count=3, modules=0, donors=2, lead=0.1, rng=seed
    )
    random = np.random.default_rng(seed)
    adata.obs["days"], adata.obs["died"] = 100 * random.weibull(1.5, 200), random.random(200) < 0.7
    adata.obs["stage"] = np.where(adata.obs["true_time"] < 0.05, "start", "later")
    adata.obs["day"] = (3 * adata.obs["true_time"]).round()
    return adata


@pytest.fixture(scope="module")
def analysed():
    adata, root = cells(), "stage=start"
    adata.raw = adata
    markers = list(adata.var_names[adata.var["kind"] == "switch"][:4])
    with warnings.catch_warnings(action="ignore", category=ct.FitWarning):
        ct.tl.trajectory(adata, root=root)
        ct.tl.trajectory(adata, root=root, capture_time="day", key_added="aged")
        ct.tl.ouija(adata, genes=markers, root=root, key_added="ouija")
        ct.tl.mfa(adata, root=root, inference="variational", key_added="mfa")
        ct.tl.phenopath(adata, covariates="donor", survival=("days", "died"), root=root, key_added="phenopath")
        ct.tl.switchde(adata, zero_inflated=True)
        for follow_up in (ct.tl.trends, ct.tl.drivers, ct.tl.cluster_trends, ct.tl.states):
            follow_up(adata)
        ct.tl.progression(adata, covariates="donor")
        ct.tl.progression(adata, covariates="donor", control=adata.obs["donor"].iloc[0], key_added="screen")
    return adata


def first_genes(adata):
    return list(adata.var_names[:3])


def projected_times(adata):
    new = adata[["cell3", "cell4"]].copy() if "cell3" in adata.obs_names else adata[:2].copy()
    ct.tl.project(new, reference=adata, key_added="again")
    return new.obs["again"]


# Each returns numbers that no edit but a subset may change, or None.
CALLS = {
    "tl.cell_order": lambda a: ct.tl.cell_order(a).sort_index().sort_index(axis=1),
    "tl.cluster_trends": lambda a: ct.tl.cluster_trends(a)["correlation"],
    "tl.curves": lambda a: ct.tl.curves(a)["mean"],
    "tl.direction": lambda a: ct.tl.direction(a)["forward"],
    "tl.drivers": lambda a: ct.tl.drivers(a)["effect"].sort_values(),
    "tl.enrichment": lambda a: ct.tl.enrichment(a, gene_sets={"set": a.var_names[:20]}, key="drivers")["pval"],
    "tl.gene_order": lambda a: ct.tl.gene_order(a, key="ouija"),
    "tl.impute": lambda a: ct.tl.impute(a, genes=first_genes(a)).sort_index(),
    "tl.lineage_differences": lambda a: ct.tl.lineage_differences(a)["score"].max(),
    "tl.patterns": lambda a: ct.tl.patterns(a, key="phenopath")["similarity"],
    "tl.predictive": lambda a: ct.tl.predictive(a, key="ouija", n_draws=5)["curve"],
    "tl.progression": lambda a: ct.tl.progression(a, covariates="donor")["effect"],
    "tl.project": projected_times,
    "tl.rename": lambda a: ct.tl.rename(a, {"lineage_1": "first"}, key="mfa"),
    "tl.stability": lambda a: len(ct.tl.stability(a, n_fits=2).fits),
    "tl.states": lambda a: ct.tl.states(a).table,
    "tl.switchde": lambda a: ct.tl.switchde(a)["held_out"],
    "tl.trends": lambda a: ct.tl.trends(a)["effect"].max(),
    "pl.clock": lambda a: ct.pl.clock(a, key="aged"),
    "pl.gene": lambda a: ct.pl.gene(a, first_genes(a)),
    "pl.gene_by_condition": lambda a: ct.pl.gene_by_condition(a, a.var_names[0], key="phenopath"),
    "pl.screen": lambda a: ct.pl.screen(a, key="screen"),
    "pl.branch_genes": lambda a: ct.pl.branch_genes(a, key="mfa"),
    **{f"pl.{name}": lambda a, name=name: getattr(ct.pl, name)(a, key="ouija") for name in ("markers", "predictive")},
    **{
        f"pl.{name}": lambda a, name=name: getattr(ct.pl, name)(a, key="phenopath")
        for name in ("bound", "interactions", "weibull")
    },
}
CALLS |= {f"pl.{name}": getattr(ct.pl, name) for name in ct.pl.__all__ if f"pl.{name}" not in CALLS}


def outcomes(adata, folder):
    found = {}
    reports = {
        f"report of {key}": lambda a, key=key: ct.report.write(a, folder / "report.html", key=key)
        for key in ("pseudotime", "ouija", "phenopath")
    }
    for name, call in (CALLS | reports).items():
        try:
            result = call(adata.copy())
            found[name] = np.asarray(result, float) if name.startswith("tl.") else None
        except ct.InputError as error:
            found[name] = error
        plt.close("all")
    return found


@pytest.fixture(scope="module")
def expected(analysed, tmp_path_factory):
    with warnings.catch_warnings(action="ignore", category=ct.FitWarning):
        return outcomes(analysed, tmp_path_factory.mktemp("expected"))


def halves(adata, random, **arguments):
    cut = random.integers(50, 150)
    return anndata.concat([adata[:cut], adata[cut:]], **arguments)


def renamed(adata, random, folder):
    adata.var_names = [f"new{number}" for number in random.permutation(adata.n_vars)]
    return adata


def saved(adata, random, folder):
    adata.write_h5ad(folder / "saved.h5ad")
    return ct.read(folder / "saved.h5ad")


def with_another_fit(adata, random, folder):
    other = adata[100:].copy()
    for key in ("pseudotime", "aged", "ouija", "mfa", "phenopath"):
        ct.tl.trajectory(other, root="stage=start", key_added=key)
    return anndata.concat([adata[:100], other], **WHOLE)


# What each edit does, and whether all functions must then work, or none, or those that can.
EDITS = {
    "subset": (lambda a, random, _: a[random.random(200) < 0.7, random.permutation(60) > 3].copy(), "some"),
    "reorder": (lambda a, random, _: a[random.permutation(200)].copy(), "all"),
    "concat": (lambda a, random, _: halves(a, random, merge="same", uns_merge="same"), "all"),
    "concat without varm": (lambda a, random, _: halves(a, random, uns_merge="first"), "some"),
    "concat without uns": (lambda a, random, _: halves(a, random), "none"),
    "concat with another fit": (with_another_fit, "none"),
    "renamed genes": (renamed, "all"),
    "raw.to_adata": (lambda a, *_: a.raw.to_adata(), "some"),
    "write and read": (saved, "all"),
}


def test_every_public_function_is_called():
    assert {name for name in CALLS if name.startswith("tl.")} == {f"tl.{n}" for n in ct.tl.__all__ if n not in MODELS}


@pytest.mark.parametrize("edit", EDITS)
def test_the_right_result_or_a_refusal(analysed, expected, edit, tmp_path):
    change, working = EDITS[edit]
    found = outcomes(change(analysed.copy(), np.random.default_rng(22), tmp_path), tmp_path)
    refused = {name: result for name, result in found.items() if isinstance(result, ct.InputError)}
    if working == "none":
        assert set(refused) == set(found)
    elif working == "all" or edit == "subset":
        assert refused == {}
    else:
        assert not {"tl.drivers", "tl.trends", "tl.project", "pl.tree", "report of pseudotime"} & set(refused)
    for name in set(found) - set(refused) if edit != "subset" else ():
        if found[name] is not None:
            np.testing.assert_allclose(found[name], expected[name], rtol=0.02, atol=0.02, err_msg=name)


@pytest.fixture(scope="module")
def tissue():
    adata = ct.datasets.tissue()
    ct.tl.trajectory(adata, root="cell_type=Stem")
    ct.tl.trends(adata)
    return adata


def test_lineages_without_cells_are_left_out(tissue, tmp_path):
    two = tissue[tissue.obs["pseudotime_lineage"] != "Neuron"].copy()
    assert len(ct.pl.gene(two, "gene1").figure.axes[0].get_legend().get_texts()) == 2  # though the test had three
    assert set(ct.tl.drivers(two)["lineage"]) == {"Astrocyte", "Oligodendrocyte"}
    assert "Neuron" in " ".join(two.uns["drivers"]["notes"])
    ct.report.write(two, tmp_path / "report.html")
    assert "Too few are left of Neuron" in (tmp_path / "report.html").read_text("utf-8")
    with pytest.raises(ct.InputError, match="too few cells are left of 'Neuron'"):
        ct.tl.trends(two, lineage="Neuron")

    one = tissue[tissue.obs["pseudotime_lineage"].isin(["Neuron", "undecided"])].copy()
    alone = ct.tl.trends(tissue.copy(), lineage="Neuron")["effect"]
    assert ct.tl.trends(one)["effect"].corr(alone) > 0.99
    assert [text.get_text() for text in ct.pl.trajectory(one).texts if text.get_text()] == ["Neuron"]
    with pytest.raises(ct.InputError, match="too few cells are left of"):
        ct.tl.drivers(one)

    trunk = tissue[tissue.obs["pseudotime_lineage"] == "undecided"].copy()
    assert "lineage" not in ct.tl.trends(trunk)
    plt.close("all")


@pytest.mark.parametrize("how", ["first", "same"])
@pytest.mark.parametrize("reference_first", [True, False])
def test_projected_cells_join_their_reference(how, reference_first):
    reference, new = cells()[:120].copy(), cells()[120:].copy()
    ct.tl.trajectory(reference, root="stage=start")
    ct.tl.project(new, reference=reference, rng=3)
    joined = anndata.concat([reference, new][:: 1 if reference_first else -1], uns_merge=how)
    assert set(ct.tl.drivers(joined)["lineage"]) == set(reference.obsm["pseudotime_fates"])
    assert ct.tl.trends(joined)["held_out"].all()


@pytest.mark.parametrize("how", [None, "first", "same", "unique"])
@pytest.mark.parametrize("join", ["inner", "outer"])
def test_separate_fits_are_refused_until_they_are_fitted_together(how, join):
    parts = [cells()[:100].copy(), cells()[100:].copy()]
    for part in parts:
        ct.tl.trajectory(part, root="stage=start", branches=1)
    joined = anndata.concat(parts, uns_merge=how, join=join)
    with pytest.raises(ct.InputError, match=r"2 separate fits.*Fit all the cells together"):
        ct.tl.progression(joined, covariates="donor")
    with pytest.raises(ct.InputError):
        ct.tl.trends(joined[100:].copy())
    ct.tl.trajectory(joined, root="stage=start", branches=1)
    assert ct.tl.trends(joined)["held_out"].all()


@pytest.mark.parametrize("version", [1, 2])
def test_old_results_are_checked_as_far_as_they_can_be(version):
    old = ct.read(FORMATS / f"format_{version}.h5ad")
    with pytest.raises(ct.InputError, match="is gone"):
        ct.tl.trends(anndata.concat([old[:100], old[100:]]))
    for key in ("pseudotime", "mfa"):
        assert ct.tl.trends(anndata.concat([old[:100], old[100:]], **WHOLE), time_key=key)["held_out"].all()
    new = old[:50].copy()
    new.obs_names = "new_" + new.obs_names
    ct.tl.project(new, reference=old)
    assert ct.tl.trends(anndata.concat([old, new], join="outer", **WHOLE))["held_out"].all()
    ct.tl.trajectory(new)
    with pytest.raises(ct.InputError, match="another fit"):
        ct.tl.trends(anndata.concat([old, new], join="outer", **WHOLE))
    if version == 2:
        with pytest.raises(ct.InputError, match="250 cells have one, of 200"):
            ct.tl.trends(anndata.concat([old, new], **WHOLE))


def test_tables_that_raw_kept_from_an_earlier_fit_are_not_used():
    adata = cells()
    ct.tl.trajectory(adata, root="stage=start", rng=1)
    ct.tl.trends(adata)
    adata.raw = adata
    ct.tl.trajectory(adata, root="stage=start", rng=2)
    table = ct.tl.trends(adata)
    with pytest.raises(ct.InputError, match="out of date"):
        ct.tl.curves(adata.raw.to_adata(), key="trends")
    pd.testing.assert_frame_equal(ct.tl.trends(adata.raw.to_adata()), table)


def test_results_on_times_that_were_overwritten_are_refused(analysed):
    adata = analysed.copy()
    adata.obs["pseudotime"] = 1 - adata.obs["pseudotime"]
    for plot in (ct.pl.tree, ct.pl.cascade):
        with pytest.raises(ct.InputError, match="has been replaced"):
            plot(adata)
    assert not ct.tl.trends(adata)["held_out"].any()
