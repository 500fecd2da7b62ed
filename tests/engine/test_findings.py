"""Every finding can be raised. Those that no other test raises are raised here."""

import ast
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import credtime as ct
from benchmarks.situations import make
from credtime.engine.sampling.convergence import check_chains
from credtime.engine.sampling.orders import Search
from credtime.models.interactions.phenopath import fit as phenopath_fit
from credtime.models.mfa import adapter as mfa_adapter
from credtime.models.mfa.summary import lineage_findings
from credtime.models.ouija.curves import N_ROWS, ONSET
from credtime.models.ouija.summary import check_curves


def strings_in(node):
    return {each.value for each in ast.walk(node) if isinstance(each, ast.Constant) and isinstance(each.value, str)}


def nodes_under(folder):
    return [node for path in folder.rglob("*.py") for node in ast.walk(ast.parse(path.read_text("utf-8")))]


def test_every_code_in_the_source_is_named_by_a_test_that_reads_findings():
    calls = [node for node in nodes_under(Path(ct.__file__).parent) if isinstance(node, ast.Call)]
    made = [call for call in calls if getattr(call.func, "id", "") == "Finding" and len(call.args) > 1]
    codes = set().union(*(strings_in(call.args[1]) for call in made))
    assert len(codes) > 30
    tests = [node for node in nodes_under(Path(__file__).parents[1]) if isinstance(node, ast.FunctionDef)]
    readers = [test for test in tests if any(word in ast.unparse(test) for word in (".code", "codes(", ".has("))]
    assert codes - set().union(*map(strings_in, readers)) == set()


def codes(findings):
    return [finding.code for finding in findings]


def test_chains_that_mix_slowly_for_a_few_cells_or_for_all():
    draws = np.random.default_rng(0).normal(size=(4, 200, 40))
    assert codes(check_chains(draws).findings) == []
    draws[0, :, 7] += 3
    assert codes(check_chains(draws).findings) == ["slow_cells"]
    assert codes(check_chains(draws[1:3, :16, :1]).findings) == ["few_effective_draws"]


@pytest.mark.parametrize(
    ("shift", "gap", "diverging", "expected"),
    [
        (0, np.inf, 0, []),
        (0, 1.0, 0, ["rival_order"]),
        (0, np.inf, 0.2, ["divergences"]),
        (1.7, np.inf, 0, ["rough_switch_times"]),
        (9, np.inf, 0, ["switch_times_disagree"]),
    ],
)
def test_doubts_about_ouijas_curves(shift, gap, diverging, expected):
    rng = np.random.default_rng(0)
    draws = rng.normal(size=(4, 200, N_ROWS, 5))
    draws[0, :, ONSET] += shift
    found = check_curves(draws, Search(3, gap, 0.5), {"diverging": rng.random((4, 200)) < diverging})
    assert codes(found.findings) == expected


def test_a_constant_marker_that_nobody_named():
    adata = ct.simulate.markers(40, 4)
    adata.X[:, 0] = 1
    assert ct.tl.ouija(adata).diagnostics.has("constant_markers")


def test_a_close_contest_between_numbers_of_lineages():
    fit = SimpleNamespace(optimum=SimpleNamespace(model=SimpleNamespace(names=("a", "b"))))
    evidence = pd.DataFrame({"support": [0.4, 0.6]}, [1, 2])
    assert codes(lineage_findings(fit, None, evidence)) == ["lineages_in_doubt"]


def test_fits_that_run_out_of_iterations(monkeypatch):
    adata = ct.simulate.counts(200, 100, branches=2)
    adata.obs["x"] = np.arange(200) % 2
    monkeypatch.setattr(phenopath_fit, "_MOST_ITERATIONS", 1)
    assert ct.tl.phenopath(adata, covariates="x").diagnostics.has("not_converged")
    monkeypatch.setattr(mfa_adapter.selection, "_MOST_PASSES", 0)
    assert ct.tl.mfa(adata, inference="variational").diagnostics.has("not_converged")


def test_mfa_on_islands():
    adata = ct.simulate.mfa()
    adata.X[:30] += 30
    assert ct.tl.mfa(adata, inference="variational").diagnostics.has("gap")


@pytest.mark.parametrize("model", ["phenopath", "cgplvm"])
def test_components_in_place_of_genes_hold_no_signal(model):
    uncorrelated = np.linalg.qr(np.random.default_rng(0).normal(size=(300, 200)))[0]
    adata = AnnData(uncorrelated, {"x": np.arange(300) % 2})
    assert getattr(ct.tl, model)(adata, covariates="x").diagnostics.has("no_signal")


def test_conditions_that_share_little_of_the_trajectory():
    rng, late = np.random.default_rng(0), np.arange(400) % 2
    time = rng.uniform(0, 0.52, 400) + 0.48 * late
    adata = AnnData(rng.normal(np.outer(time, rng.normal(0, 5, 100))), {"late": late == 1})
    assert ct.tl.phenopath(adata, covariates="late").diagnostics.has("no_shared_range")


def test_a_cohort_with_few_events():
    adata = ct.simulate.survival(rng=0)
    adata.obs["event"] = adata.obs["event"] & (adata.obs["event"].cumsum() <= 6)
    assert ct.tl.phenopath(adata, survival=("survival_time", "event")).diagnostics.has("few_events")


@pytest.mark.parametrize("situation", [{"batch": 0.7}, {"late_batch": 0.4}])
def test_default_batches(situation):
    adata = make(situation, n_cells=600, n_genes=300).adata
    adata.obs["x"] = np.arange(600) % 2
    assert ct.tl.phenopath(adata, covariates="x").diagnostics.has("batches")
    assert ct.tl.mfa(adata, branches=1, inference="variational").diagnostics.has("batches")


def test_an_order_that_only_tells_batches_apart():
    rng, batch = np.random.default_rng(0), np.arange(400) % 2
    values = rng.normal(np.outer(batch, 3 * (np.arange(200) < 30)))
    adata = AnnData(values, {"batch": np.array(["a", "b"])[batch]})
    assert ct.tl.trajectory(adata, root="batch=a", branches=1).diagnostics.has("only_batches")


def test_an_order_that_follows_depth():
    adata = make({"depth": 30}, n_cells=300, n_genes=200).adata
    assert ct.tl.mfa(adata, branches=1, inference="variational").diagnostics.has("depth")


def test_a_rooted_loop_and_an_integrated_embedding_that_is_not_used():
    adata = ct.simulate.counts(200, 150, cycle=True, modules=0)
    adata.obsm["X_pca_harmony"] = np.random.default_rng(0).normal(size=(200, 5))
    found = ct.tl.trajectory(adata, root=adata.uns["root"], cycle=True, use_rep="X").diagnostics
    assert found.has("cycle_direction")
    assert found.has("unused_embedding")
