"""Simulators for the gene benchmark that share no code, and few assumptions, with `credtime.simulate`."""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse
from scipy.special import expit


def log_linear_counts(
    n_cells: int = 5000,
    n_genes: int = 1000,
    *,
    up: float = 0.5,
    level: float = -0.7,
    loading: float = 0.6,
    module_genes: int = 50,
    dense_modules: bool = False,
    deepening: float = 0.0,
    rng: int = 0,
) -> AnnData:
    """Counts whose log mean is a sigmoid for 30% of the genes, with four nuisance modules of mixed signs."""
    random = np.random.default_rng(rng)
    time, dynamic = random.random(n_cells), random.random(n_genes) < 0.3
    onset, slope = random.uniform(0.15, 0.85, n_genes), random.uniform(8, 25, n_genes)
    change = dynamic * random.uniform(1, 2.5, n_genes) * np.where(random.random(n_genes) < up, 1, -1)
    loadings = loading * random.normal(0, 1, (4, n_genes))
    loadings *= 0.3 if dense_modules else random.random((4, n_genes)) < module_genes / n_genes
    log_rate = random.normal(level, 1.2, n_genes) + change * (expit(slope * (time[:, None] - onset)) - 0.3)
    log_rate += random.normal(0, 1, (n_cells, 4)) @ loadings
    log_rate += (random.normal(0, 0.4, n_cells) + deepening * (time - 0.5))[:, None]
    counts = random.poisson(np.exp(log_rate) * random.gamma(4, 1 / 4, log_rate.shape))
    return _labelled(sparse.csr_matrix(counts.astype(np.float32)), time, dynamic, onset, slope * np.sign(change))


def gaussian_switches(n_cells: int = 500, n_genes: int = 400, *, noise: float = 1.0, rng: int = 0) -> AnnData:
    """Log values, in which half of the genes move between two levels that are not zero."""
    random = np.random.default_rng(rng)
    time, dynamic = random.random(n_cells), np.arange(n_genes) < n_genes // 2
    onset, slope = random.uniform(0.2, 0.8, n_genes), random.uniform(8, 30, n_genes) * random.choice([-1, 1], n_genes)
    mean = random.uniform(0, 3, n_genes) + dynamic * random.uniform(1, 3, n_genes) * expit(
        slope * (time[:, None] - onset)
    )
    return _labelled(random.normal(mean, noise).astype(np.float32), time, dynamic, onset, slope)


def _labelled(values: object, time: np.ndarray, dynamic: np.ndarray, onset: np.ndarray, slope: np.ndarray) -> AnnData:
    obs = pd.DataFrame({"true_time": time}, [f"cell{i}" for i in range(len(time))])
    truth = {"kind": np.where(dynamic, "switch", "flat"), "true_t0": onset, "true_k": slope}
    var = pd.DataFrame(truth, [f"gene{i}" for i in range(len(onset))])
    return AnnData(values, obs, var, uns={"root": obs.index[np.argsort(time)[len(time) // 100]]})
