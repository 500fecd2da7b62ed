import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy.special import expit

import credtime as ct


@pytest.fixture(scope="session")
def annotated():
    """Makes an AnnData from cells × genes and columns of obs."""

    def make(values, **obs):
        cells, genes = [f"c{i}" for i in range(len(values))], [f"g{i}" for i in range(values.shape[1])]
        return AnnData(np.asarray(values, np.float32), pd.DataFrame(obs, cells), pd.DataFrame(index=genes))

    return make


@pytest.fixture
def switching(annotated):
    """Log values on hours 10 to 58. The first 150 of 300 genes move between two levels that are not zero."""
    random = np.random.default_rng(5)
    time, onset = random.uniform(10, 58, 400), random.uniform(20, 48, 300)
    slope = random.uniform(0.2, 0.6, 300) * random.choice([-1, 1], 300)
    mean = 1 + 2 * (np.arange(300) < 150) * expit(slope * (time[:, None] - onset))
    adata = annotated(random.normal(mean, 0.7), hours=time)
    adata.var = adata.var.assign(t0=onset, k=slope, moves=np.arange(300) < 150)
    return adata


@pytest.fixture(scope="session")
def _fitted():
    adata = ct.simulate.counts(800, 300, mean_count=2, donors=6, donor_sd=0, rng=3)
    ct.tl.trajectory(adata, root=adata.uns["root"], branches=1)
    return adata


@pytest.fixture
def fitted(_fitted):
    return _fitted.copy()


@pytest.fixture(scope="session")
def _forked():
    adata = ct.simulate.counts(1500, 400, branches=2, mean_count=2, donors=8, donor_sd=0, rng=2)
    ct.tl.trajectory(adata, root=adata.uns["root"], branches=2)
    return adata


@pytest.fixture
def forked(_forked):
    return _forked.copy()
