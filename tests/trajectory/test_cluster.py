"""The same calls on worker processes, one of which is stopped in mid-run."""

import os
from functools import partial

import dask.array
import numpy as np
import pytest
from scipy import sparse

import credtime as ct

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def local():
    adata = ct.simulate.counts(900, 200, strength=2, mean_count=2, branches=2, donors=2, donor_sd=0.05)
    return adata, list(adata.var_names[adata.var["kind"] == "switch"][:8])


def spread(adata, prepare=sparse.csr_matrix):
    remote = adata.copy()
    blocks = dask.array.from_array(adata.X.toarray(), chunks=(150, -1))
    remote.X = blocks.map_blocks(prepare, meta=sparse.csr_matrix((0, 0), dtype=np.float32))
    return remote


@pytest.mark.parametrize("model", ["trajectory", "ouija", "mfa", "phenopath"])
def test_models_and_projection_equal_those_in_memory(client, local, model):
    here, there = local[0].copy(), spread(local[0])
    options = {"ouija": {"genes": local[1]}, "mfa": {"inference": "variational"}, "phenopath": {"covariates": "donor"}}
    before = client.cluster.scheduler.n_tasks
    for adata in (here, there):
        getattr(ct.tl, model)(adata, root=adata.uns["root"], **options.get(model, {}))
        ct.tl.project(adata, reference=here, key_added="again")
    assert client.cluster.scheduler.n_tasks > before
    np.testing.assert_allclose(there.obs[["pseudotime", "again"]], here.obs[["pseudotime", "again"]], atol=5e-3)


@pytest.mark.parametrize("test", [ct.tl.switchde, ct.tl.trends])
def test_gene_tests_equal_those_in_memory(client, local, test):
    here, there = (test(adata, time_key="true_time")["pval"] for adata in (local[0].copy(), spread(local[0])))
    np.testing.assert_allclose(there, here, atol=1e-3)


def test_a_worker_may_die_in_mid_run(client, local, tmp_path):
    def read_or_die(folder, block):
        (folder / f"read-{os.getpid()}-{len(list(folder.iterdir()))}").touch()
        if len(list(folder.iterdir())) > 8:  # in the second pass over the six blocks
            try:
                (folder / "died").touch(exist_ok=False)
                os._exit(1)
            except FileExistsError:
                pass
        return sparse.csr_matrix(block)

    here, there = local[0].copy(), spread(local[0], partial(read_or_die, tmp_path))
    for adata in (here, there):
        ct.tl.trajectory(adata, root=adata.uns["root"])
    assert (tmp_path / "died").exists()
    np.testing.assert_allclose(there.obs["pseudotime"], here.obs["pseudotime"], atol=1e-3)
