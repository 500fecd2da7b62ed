"""Log expression along a fork, as in section 4.4.1 of Campbell (2017)."""

import numpy as np
from anndata import AnnData
from scipy.special import expit

from credtime.errors import InputError
from credtime.prepare.sampling import Seed
from credtime.simulate._assemble import assemble, check_counts, check_shares


def mfa(
    n_cells: int = 300,
    n_genes: int = 60,
    *,
    branches: int = 2,
    branching: float = 0.5,
    transient: float = 0.0,
    dropout: float | None = None,
    noise: float = 1.2,
    rng: Seed = 0,
) -> AnnData:
    """Simulate genes that switch or peak along a fork. None is linear in time, so `ct.tl.mfa` is misspecified here.

    Args:
        n_cells: Number of cells.
        n_genes: Number of genes.
        branches: Lineages. With one, every gene is shared.
        branching: The share of genes that change on one lineage only, in the second half of time. The others change
            on all lineages alike, in the first half.
        transient: The share of genes that rise and fall again. The others follow a sigmoid.
        dropout: λ, such that a value x is lost with probability exp(−λx). A smaller λ loses more.
        noise: The typical sd of the Gaussian noise. Values that fall below zero are set to zero.
        rng: Seed.

    Returns:
        Log expression. ``obs`` has ``true_time`` and ``true_branch``. ``var`` has ``branching``, ``transient`` and
        ``true_branch`` (-1 for a shared gene). ``uns["root"]`` names an early cell.

    Example:
        >>> ct.simulate.mfa(transient=0.2, dropout=0.5).shape
        (300, 60)
    """
    check_counts(n_cells=n_cells, n_genes=n_genes, branches=branches)
    check_shares(branching=branching, transient=transient)
    if not noise >= 0 or not (dropout is None or dropout > 0):
        raise InputError(f"noise={noise!r} and dropout={dropout!r} must be positive. For no dropout, give None.")
    random = np.random.default_rng(rng)
    time, branch = random.random(n_cells), random.integers(branches, size=n_cells)
    forks = np.arange(n_genes) >= n_genes - round(branching * n_genes) * (branches > 1)
    peaks = random.permutation(n_genes) < round(transient * n_genes)
    own = np.where(forks, np.arange(n_genes) % branches, -1)
    slope = random.choice([-1, 1], n_genes) * random.uniform(5, 10, n_genes)
    onset = random.uniform(0, 0.5, n_genes) + 0.5 * forks
    summit = np.where(forks, random.uniform(0.65, 0.85, n_genes), random.uniform(0.3, 0.7, n_genes))
    width = np.where(forks, 0.1, 0.17) * random.uniform(0.8, 1.2, n_genes)
    since = time[:, None] - np.where(peaks, summit, onset)
    course = np.where(peaks, np.exp(-0.5 * (since / width) ** 2), expit(slope * since))
    course = np.where(forks & (branch[:, None] != own), (slope < 0) & ~peaks, course)
    values = random.uniform(10, 20, n_genes) * course
    values += noise * random.uniform(0.6, 1.4, n_genes) * random.standard_normal(values.shape)
    np.maximum(values, 0, out=values)
    if dropout is not None:
        values[random.random(values.shape) < np.exp(-dropout * values)] = 0
    var = {"branching": forks, "transient": peaks, "true_branch": own}
    return assemble(values.astype(np.float32), {"true_time": time, "true_branch": branch}, var)
