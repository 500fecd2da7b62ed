"""Trajectories that a covariate changes: linear, by survival time, and curved."""

from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from credtime.arguments import require_choice
from credtime.arrays import Array
from credtime.errors import InputError
from credtime.prepare.sampling import Seed
from credtime.simulate._assemble import assemble, check_counts

_CLASSES = ("covariate", "time", "interaction", "all")
_GRID_POINTS = 300


def phenopath(
    n_cells: int = 200,
    n_genes: int = 400,
    *,
    noise: float = 2.0,
    interaction: float = 1.0,
    donors: int = 0,
    donor_sd: float = 0.3,
    counts: bool = False,
    rng: Seed = 0,
) -> AnnData:
    """Simulate αx + (λ + βx)·time under two conditions, x = ±1, as in section 5.2.5 of Campbell (2017).

    A quarter of the genes each have only α, only λ, λ and β, or all three, of either sign.

    Args:
        n_cells: Number of cells.
        n_genes: Number of genes.
        noise: The sd of the Gaussian noise.
        interaction: The size of β. That of α and λ is 1.
        donors: If above 0, the condition belongs to the donor, and each donor has its own heights and slopes.
        donor_sd: The sd of those.
        counts: Draw negative binomial counts of mean 2 to that power and size a third of the mean, in place of noise.
        rng: Seed.

    Returns:
        ``obs`` has ``x``, ``condition``, ``true_time`` and any ``donor``. ``var`` has ``kind``, ``true_alpha``,
        ``true_lambda`` and ``true_beta``. ``uns["root"]`` names an early cell.

    Example:
        >>> adata = ct.simulate.phenopath(1200, 200, donors=12)
    """
    check_counts(n_cells=n_cells, n_genes=n_genes)
    random = np.random.default_rng(rng)
    time, unit = random.normal(size=n_cells), np.arange(n_cells) % (donors or 2)
    x = np.where(unit % 2, 1.0, -1.0)
    var = _linear_genes(n_genes, 1.0, interaction, random)
    values = _linear_means(var, x, time)
    obs = {"x": x, "condition": pd.Categorical.from_codes(unit % 2, ["control", "treated"])}
    if donors:
        height, slope = random.normal(0, donor_sd, (2, donors, n_genes)).astype(np.float32)
        values += height[unit] + slope[unit] * time[:, None]
        obs["donor"] = pd.Categorical.from_codes(unit, [f"donor{i}" for i in range(donors)])
    if counts:
        values = sparse.csr_matrix(random.negative_binomial(2.0**values / 3, 0.25), dtype=np.float32)
    else:
        values += noise * random.standard_normal(values.shape, np.float32)
    return assemble(values, obs | {"true_time": time}, var)


def survival(
    n_cells: int = 500,
    n_genes: int = 400,
    *,
    censored: float = 2 / 3,
    interaction: float = 0.3,
    shape: float = 1.5,
    rng: Seed = 0,
) -> AnnData:
    """Simulate patients whose log survival time is the covariate of `phenopath`'s four kinds of gene.

    Args:
        n_cells: Number of patients.
        n_genes: Number of genes. Their noise has sd 1, as has their slope.
        censored: The expected share of patients whose follow-up ends first.
        interaction: The size of α and β, for each sd of log time.
        shape: That of the Weibull times, whose scale is 2,000 days.
        rng: Seed.

    Returns:
        ``obs`` has ``survival_time``, ``event``, ``true_survival`` and ``true_time``; ``var`` is as in `phenopath`.

    Example:
        >>> adata = ct.simulate.survival(censored=0.5)
    """
    if not 0 <= censored < 1:
        raise InputError(f"censored={censored!r} is not a share from 0 to below 1.")
    check_counts(n_cells=n_cells, n_genes=n_genes)
    random = np.random.default_rng(rng)
    time, life = random.normal(size=n_cells), 2000 * random.weibull(shape, n_cells)
    follow_up = 2000 * random.weibull(shape, n_cells) * (1 / max(censored, 1e-12) - 1) ** (1 / shape)
    var = _linear_genes(n_genes, interaction, interaction, random)
    values = _linear_means(var, (np.log(life) - np.log(life).mean()) / np.log(life).std(), time)
    values += random.standard_normal(values.shape, np.float32)
    obs = {"survival_time": np.minimum(life, follow_up), "event": life <= follow_up, "true_survival": life}
    return assemble(values, obs | {"true_time": time}, var)


def cgplvm(
    n_cells: int = 50,
    n_genes: int = 10,
    *,
    covariate: Literal["levels", "continuous"] = "levels",
    effect: float = 1.0,
    curvature: float = 0.2,
    interaction: float = 0.2,
    noise: float = 0.1,
    rng: Seed = 0,
) -> AnnData:
    """Draw genes from the covariate-adjusted Gaussian process, eq. 95 of Campbell (2017), whose case is the default.

    The kernel is effect²·exp(−curvature·Δx²) + exp(−Δtime²) + exp(−interaction·Δ(x·time)²), the last term in the first
    half of the genes only. Time is even on [−1, 1].

    Args:
        n_cells: Number of cells.
        n_genes: Number of genes.
        covariate: x takes five even levels on [−1, 1], or any value there.
        effect: The sd of the covariate's own effect.
        curvature: How fast that effect bends.
        interaction: How fast the interaction changes.
        noise: The sd of the Gaussian noise.
        rng: Seed.

    Returns:
        ``obs`` has ``x`` and ``true_time``, ``var`` has ``interacts``, and ``uns["root"]`` names an early cell.

    Example:
        >>> adata = ct.simulate.cgplvm(2000, 40, covariate="continuous", effect=3, curvature=4)
    """
    check_counts(n_cells=n_cells, n_genes=n_genes)
    require_choice("covariate", covariate, ("levels", "continuous"))
    random = np.random.default_rng(rng)
    time = random.uniform(-1, 1, n_cells)
    x = random.choice(np.linspace(-1, 1, 5), n_cells) if covariate == "levels" else random.uniform(-1, 1, n_cells)
    interacts = np.arange(n_genes) < n_genes // 2
    values = effect * _smooth(x, curvature, n_genes, random) + _smooth(time, 1.0, n_genes, random)
    values += _smooth(x * time, interaction, n_genes, random) * interacts
    values += noise * random.standard_normal(values.shape, np.float32)
    return assemble(values, {"x": x, "true_time": time}, {"interacts": interacts})


def _smooth(points: Array, rate: float, n_genes: int, random: np.random.Generator) -> Array:
    """Draws from the process with kernel exp(−rate·Δ²) on [−1, 1], made on a fine grid."""
    grid = np.linspace(-1, 1, _GRID_POINTS)
    values, vectors = np.linalg.eigh(np.exp(-rate * (grid[:, None] - grid) ** 2))
    root = (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T  # symmetric, so free of the eigenvectors' signs
    curves = root @ random.normal(size=(_GRID_POINTS, n_genes))
    return np.column_stack([np.interp(points, grid, curve).astype(np.float32) for curve in curves.T])


def _linear_genes(n_genes: int, main: float, interaction: float, random: np.random.Generator) -> pd.DataFrame:
    kind, signs = np.arange(n_genes) * 4 // n_genes, random.choice([-1.0, 1.0], (3, n_genes))
    return pd.DataFrame(
        {
            "kind": pd.Categorical.from_codes(kind, _CLASSES),
            "true_alpha": main * signs[0] * (kind % 3 == 0),
            "true_lambda": signs[1] * (kind > 0),
            "true_beta": interaction * signs[2] * (kind > 1),
        }
    )


def _linear_means(var: pd.DataFrame, x: Array, time: Array) -> Array:
    coefficients = var[["true_alpha", "true_lambda", "true_beta"]].to_numpy(np.float32)
    return np.column_stack([x, time, x * time]).astype(np.float32) @ coefficients.T
