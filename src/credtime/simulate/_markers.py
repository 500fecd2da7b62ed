"""Marker panels as in sections 3.5.1 and 3.6 of Campbell (2017)."""

from typing import Literal, TypeAlias, get_args

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.special import expit, ndtr

from credtime.arguments import require_choice
from credtime.arrays import Array
from credtime.prepare.sampling import Seed
from credtime.simulate._assemble import assemble, check_counts, check_shares

Shape: TypeAlias = Literal["sigmoid", "cloglog", "probit", "threshold"]

_VARIANCE_OVER_MEAN = 3.5
_DROPOUT = (1.76, -1.16)


def markers(
    n_cells: int = 100, n_genes: int = 12, *, shape: Shape = "sigmoid", transient: float = 0.0, rng: Seed = 0
) -> AnnData:
    """Simulate log expression of marker genes that switch or peak, with dropout.

    Args:
        n_cells: Number of cells, whose times are uniform on [0, 1].
        n_genes: Number of genes.
        shape: How a gene switches. Only ``"sigmoid"`` is Ouija's own curve. With ``"threshold"`` a gene is either
            fully on or off, on either side of a noisy time.
        transient: The share of the genes that peak instead, with a standard deviation of 0.05 to 0.15 in time.
        rng: Seed.

    Returns:
        Values on the scale of log2(TPM + 1). ``obs`` has ``true_time``. ``var`` has ``kind`` (switch or transient),
        ``true_mu0`` (half the peak), ``true_k`` (0 for a transient gene) and ``true_t0``. ``uns["root"]`` names an
        early cell.

    Example:
        >>> adata = ct.simulate.markers(100, 12, shape="probit")
        >>> fit = ct.tl.ouija(adata, root=adata.uns["root"])
    """
    check_counts(n_cells=n_cells, n_genes=n_genes)
    check_shares(transient=transient)
    require_choice("shape", shape, get_args(Shape))
    random = np.random.default_rng(rng)
    time = random.random(n_cells)
    half_peak, onset = random.uniform(3, 4, n_genes), random.uniform(0.1, 0.9, n_genes)
    steepness = {"probit": (10, 50), "threshold": (1, 2)}.get(shape, (5, 20))
    slope = random.uniform(*steepness, n_genes) * random.choice([-1, 1], n_genes)
    peaks = np.arange(n_genes) >= n_genes - round(transient * n_genes)
    since = time[:, None] - onset
    bump = np.exp(-0.5 * (since / random.uniform(0.05, 0.15, n_genes)) ** 2)
    mean = 2 * half_peak * np.where(peaks, bump, _switch(shape, slope * since, random))
    values = np.maximum(random.normal(mean, np.sqrt(_VARIANCE_OVER_MEAN * mean)), 0)
    values[random.random(mean.shape) < expit(_DROPOUT[0] + _DROPOUT[1] * mean)] = 0
    var = {
        "kind": pd.Categorical(np.where(peaks, "transient", "switch")),
        "true_mu0": half_peak,
        "true_k": np.where(peaks, 0, slope),
        "true_t0": onset,
    }
    return assemble(values.astype(np.float32), {"true_time": time}, var)


def _switch(shape: Shape, x: Array, random: np.random.Generator) -> Array:
    if shape == "threshold":
        return random.normal(x, 0.1) > 0
    if shape == "cloglog":
        return -np.expm1(-np.exp(x))
    return ndtr(x) if shape == "probit" else expit(x)
