import numpy as np
import pytest
from scipy import stats

import credtime as ct


@pytest.fixture(scope="session")
def fitted_once():
    adata = ct.simulate.counts(400, 200, strength=2, donors=2, donor_sd=0.05)
    return adata, ct.tl.trajectory(adata, root=adata.uns["root"])


@pytest.fixture
def fitted(fitted_once):
    return fitted_once[0].copy()


@pytest.fixture
def adata():
    return ct.simulate.counts(400, 200, strength=2, donors=2, donor_sd=0.05)


@pytest.fixture
def rho():
    return lambda adata: stats.spearmanr(adata.obs["pseudotime"], adata.obs["true_time"]).statistic


@pytest.fixture
def coverage():
    def share(adata):
        lower, upper = np.quantile(stats.rankdata(adata.obsm["pseudotime_draws"], axis=0), [0.025, 0.975], axis=1)
        truth = stats.rankdata(adata.obs["true_time"])
        return np.mean((lower <= truth) & (truth <= upper))

    return share
