"""A model that is only registered gets a public function, storage, projection, held-out tests and a report."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import credtime as ct
from credtime.models.registry import MODELS
from credtime.store.timing import held_out_timing

HERE = Path(__file__).parent


@pytest.fixture
def fitted(monkeypatch):
    monkeypatch.syspath_prepend(HERE)
    monkeypatch.setitem(MODELS, "axis", "toy_model:Axis")
    adata = ct.simulate.counts(300, 150, rng=1)
    ct.tl.axis(adata, root=adata.uns["root"], caution=2.0)
    return adata


def test_it_is_fitted_oriented_and_stored(fitted):
    counts = fitted.X.toarray()
    logged = np.log1p(counts / counts.sum(axis=1, keepdims=True) * np.median(counts.sum(axis=1)))
    component = np.linalg.svd(logged - logged.mean(axis=0), full_matrices=False)[0][:, 0]
    component *= np.sign(stats.spearmanr(component, fitted.obs["true_time"]).statistic)
    assert np.corrcoef(fitted.obs["pseudotime"], component)[0, 1] > 0.9999
    assert fitted.uns["pseudotime"]["settings"]["caution"] == 2
    assert fitted.obsm["pseudotime_draws"].shape == (300, 200)


def test_it_projects_from_a_file(fitted, tmp_path):
    fitted.write_h5ad(tmp_path / "fit.h5ad")
    new = fitted[::-7].copy()
    ct.tl.project(new, reference=tmp_path / "fit.h5ad", key_added="again")
    np.testing.assert_allclose(new.obs["again_lower"], new.obs["pseudotime_lower"], atol=1e-4)


def test_its_genes_are_held_out(fitted):
    assert held_out_timing(fitted, "pseudotime").held_out.all()
    assert fitted.obsm["pseudotime_refits"].shape == (300, 5)
    ct.tl.axis(fitted, root=fitted.uns["root"])
    assert "pseudotime_refits" not in fitted.obsm


def test_the_command_line_runs_and_reports_it(tmp_path):
    adata = ct.simulate.counts(200, 100, rng=1)
    adata.write_h5ad(tmp_path / "in.h5ad")
    code = (
        "import runpy; from credtime.models.registry import MODELS; MODELS['axis'] = 'toy_model:Axis';"
        "runpy.run_module('credtime', run_name='__main__')"
    )
    options = ["run", tmp_path / "in.h5ad", "--model", "axis", "--root", adata.uns["root"], "-o", tmp_path / "out"]
    subprocess.run([sys.executable, "-c", code, *map(str, options)], cwd=HERE, check=True)
    assert "axis" in (tmp_path / "out" / "report.html").read_text("utf-8")
