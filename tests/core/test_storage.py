"""Every analysis gives the same result wherever the matrix is, and shows its progress."""

import io
import sys
from contextlib import contextmanager

import anndata
import numpy as np
import pytest

import credtime as ct
from credtime.runtime import progress
from credtime.runtime.blocks import Blocks

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]

ROOT, DESIGN = "cell_type=Stem", {"covariates": "condition", "sample_key": "donor"}
OPENED = {
    "backed": lambda folder: anndata.read_h5ad(folder / "sparse.h5ad", backed="r"),
    "dense on disk": lambda folder: ct.read(folder / "dense.h5ad", matrices="disk"),
    "lazy": lambda folder: anndata.experimental.read_lazy(folder / "sparse.zarr"),
    "dask": lambda folder: ct.read(folder / "sparse.h5ad", matrices="dask"),
}


def analyses(adata, report):
    """For each, a table of what it found."""
    sets = {"first": list(adata.var_names[:30]), "next": list(adata.var_names[30:70])}
    ct.tl.trajectory(adata, root=ROOT)
    found = {
        "fates": adata.obsm["pseudotime_fates"],
        "switchde": ct.tl.switchde(adata)[["effect", "qval"]],
        "drivers": ct.tl.drivers(adata).sort_values(["gene", "lineage"]),
        "trends": ct.tl.trends(adata),
        "groups": ct.tl.cluster_trends(adata).sort_values(["gene", "lineage"]),
        "conditions": ct.tl.trends(adata, **DESIGN, key_added="conditions"),
        "progression": ct.tl.progression(adata, **DESIGN),
        "enrichment": ct.tl.enrichment(adata, gene_sets=sets, key="drivers"),
        "stability": ct.tl.stability(adata, n_fits=2).fits,
    }
    ct.report.write(adata, report)
    ct.tl.project(adata, reference=adata, key_added="projected")
    ct.tl.mfa(adata, branches="auto", root=ROOT, inference="variational", key_added="mfa")
    ct.tl.phenopath(adata, **DESIGN, key_added="phenopath")
    found["cells"] = adata.obs[["pseudotime", "pseudotime_lower", "projected", "mfa", "phenopath"]]
    return {name: table.select_dtypes("float") for name, table in found.items()}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, adata = tmp_path_factory.mktemp("storage"), ct.datasets.treated()[::2, :200].copy()
    adata.write_h5ad(folder / "sparse.h5ad")
    adata.write_zarr(folder / "sparse.zarr")
    adata.X = adata.X.toarray()
    adata.write_h5ad(folder / "dense.h5ad")
    return folder


@pytest.fixture(scope="module")
def in_memory(folder):
    return analyses(anndata.read_h5ad(folder / "sparse.h5ad"), folder / "memory.html")


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr("credtime.runtime.blocks._VALUES_IN_A_BLOCK", (5e4, 5e4))


@pytest.mark.parametrize("form", OPENED)
def test_results_are_those_in_memory(form, folder, in_memory, small_blocks):
    for name, table in analyses(OPENED[form](folder), folder / "other.html").items():
        # Blocks are summed in another order, and some sums are in single precision.
        np.testing.assert_allclose(table, in_memory[name], rtol=2e-3, atol=2e-3, err_msg=name)
    assert (folder / "other.html").stat().st_size == pytest.approx((folder / "memory.html").stat().st_size, rel=1e-3)


@pytest.mark.parametrize("form", ["backed", "dask"])
def test_a_pass_over_the_matrix_moves_its_bar(form, folder, small_blocks):
    shares = []

    @contextmanager
    def display(description):
        yield lambda done, total: shares.append(done / total)

    token = progress.display.set(display)
    with progress.step("Counting"):
        Blocks.of(OPENED[form](folder).X).sum(lambda block: block.sum(axis=0))
    progress.display.reset(token)
    assert len(shares) > 2
    assert shares == sorted(shares)
    assert 0.7 < shares[-1] < 1


@pytest.mark.parametrize(("is_terminal", "long", "shown"), [(True, 0, True), (True, 60, False), (False, 0, False)])
def test_a_function_shows_only_long_steps_and_only_to_a_person(is_terminal, long, shown, folder, monkeypatch):
    monkeypatch.setattr(progress, "_LONG", long)
    monkeypatch.setattr(sys, "stderr", screen := io.StringIO())
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    screen.isatty = lambda: is_terminal
    ct.tl.trajectory(anndata.read_h5ad(folder / "sparse.h5ad"), root=ROOT)
    assert ("Placing the cells" in screen.getvalue()) == shown
