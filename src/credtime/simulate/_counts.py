"""UMI counts along a line, a tree or a loop."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse
from scipy.special import expit

from credtime.arguments import require_choice
from credtime.arrays import Array
from credtime.errors import InputError
from credtime.prepare.sampling import Seed
from credtime.runtime.machine import in_parallel
from credtime.simulate._assemble import assemble, check_counts, check_shares

_VALUES_AT_ONCE = 4_000_000


def counts(
    n_cells: int = 1000,
    n_genes: int = 500,
    *,
    dynamic: float = 0.3,
    strength: float = 1.5,
    transient: float = 0.2,
    times: Literal["even", "clumped"] = "even",
    branches: int = 1,
    split: float = 0.4,
    cycle: bool = False,
    modules: int = 3,
    on_off_modules: int = 0,
    donors: int = 1,
    donor_sd: float = 0.3,
    mean_count: float = 0.5,
    depth_sd: float = 0.4,
    dispersion: float = 0.2,
    lead: float | None = None,
    rng: Seed = 0,
) -> AnnData:
    """Simulate negative binomial counts with a known time.

    Args:
        n_cells: Number of cells.
        n_genes: Number of genes.
        dynamic: The share of genes that change with time.
        strength: Their typical change, as a natural log of the fold change.
        transient: The share of them that peak. The others switch between two levels, along a sigmoid.
        times: Spread evenly over [0, 1], or in four clumps.
        branches: Lineages. The second leaves the first at ``split``, and each further one a little later.
        split: The time of the first fork.
        cycle: Make every changing gene periodic.
        modules: Groups of 4% of the genes that vary together, apart from time.
        on_off_modules: Further such groups that are either on or off in a cell.
        donors: Donors, each of which shifts every gene.
        donor_sd: The size of that shift, in log units.
        mean_count: The median gene's count in a typical cell.
        depth_sd: The spread of log sequencing depth.
        dispersion: The variance is mean + dispersion × mean².
        lead: Add the layer ``unspliced``, whose counts are a third as many and run this far ahead in time.
            On a line or a tree that holds halfway, and cells are at rest at either end.
        rng: Seed.

    Returns:
        Sparse counts. ``obs`` has ``true_time``, ``true_branch``, ``true_size`` and ``donor``. ``var`` has ``kind``
        (flat, switch, transient, periodic or branch), ``true_t0``, ``true_k``, ``true_branch`` and ``module``
        (-1 for none). ``uns["root"]`` names an early cell.
    """
    check_counts(n_cells=n_cells, n_genes=n_genes, branches=branches, donors=donors)
    check_shares(dynamic=dynamic, transient=transient)
    require_choice("times", times, ("even", "clumped"))
    if cycle and branches > 1:
        raise InputError("A simulated cycle has no branches. Set cycle=False or branches=1.")
    random = np.random.default_rng(rng)
    time = random.random(n_cells)
    if times == "clumped":
        clumps = random.choice([0.1, 0.35, 0.6, 0.9], n_cells) + random.normal(0, 0.05, n_cells)
        clumps = 1 - np.abs(1 - np.abs(clumps))  # reflected into [0, 1]
        time = np.where(random.random(n_cells) < 0.9, clumps, time)
    branch, donor = random.integers(branches, size=n_cells), random.integers(donors, size=n_cells)
    size = np.exp(random.normal(0, depth_sd, n_cells))
    var = draw_genes(n_genes, dynamic, transient, branches, cycle, modules + on_off_modules, random)
    graded = random.normal(0, 0.6, (n_cells, modules))
    is_on = random.random((n_cells, on_off_modules)) < 0.4
    activity = np.hstack([graded, 1.5 * is_on - 0.6])
    level = random.normal(np.log(mean_count), 1.0, (1, n_genes))
    shifts = random.normal(0, donor_sd if donors > 1 else 0, (donors, n_genes))
    rates = Rates(var, level + shifts, strength * random.uniform(0.6, 1.4, n_genes), split, branches)

    def measured(time: Array, size: Array) -> sparse.csr_matrix:
        log_rate = partial(rates.log_rate, time, branch, donor, activity)
        return draw_counts(log_rate, size, n_genes, dispersion, random)

    names = pd.Categorical.from_codes(donor, [f"donor{i}" for i in range(donors)])
    truth = {"true_time": time, "true_branch": branch, "true_size": size, "donor": names}
    adata = assemble(measured(time, size), truth, var)
    if lead is not None:
        adata.layers["unspliced"] = measured(time + lead * (1 if cycle else 4 * time * (1 - time)), size / 3)
    return adata


def draw_genes(
    n_genes: int,
    dynamic: float,
    transient: float,
    branches: int,
    cycle: bool,
    modules: int,
    random: np.random.Generator,
) -> pd.DataFrame:
    kind = np.where(random.random(n_genes) < transient, "transient", "switch").astype(object)
    kind[(random.random(n_genes) < 0.5) & (branches > 1)] = "branch"
    if cycle:
        kind[:] = "periodic"
    kind[random.permutation(n_genes) >= round(dynamic * n_genes)] = "flat"
    module = random.permutation(n_genes) // max(n_genes // 25, 1)
    timed = np.isin(kind, ["switch", "transient", "periodic"])
    onset = random.random(n_genes) if cycle else random.uniform(0.1, 0.9, n_genes)
    return pd.DataFrame(
        {
            "kind": pd.Categorical(kind),
            "true_t0": np.where(timed, onset, np.nan),
            "true_k": np.where(kind == "flat", 0, random.choice([-1, 1], n_genes) * random.uniform(6, 20, n_genes)),
            "true_branch": np.where(kind == "branch", random.integers(branches, size=n_genes), -1),
            "module": np.where(module < modules, module, -1),
        }
    )


@dataclass(frozen=True)
class Rates:
    """Each gene's mean in a cell of typical depth."""

    var: pd.DataFrame
    level: Array  # donors × genes, in logs
    change: Array
    split: float
    branches: int

    def leaves(self, branch: Array) -> Array:
        """When each lineage leaves the first. The last fork comes at most halfway from the first to the end."""
        return self.split + (1 - self.split) * np.maximum(branch - 1, 0) * 0.5 / max(self.branches - 2, 2)

    def log_rate(self, time: Array, branch: Array, donor: Array, activity: Array, cells: Array) -> Array:
        """Of the cells at these positions. ``activity`` is cells × modules."""
        result = self.log_change(time[cells], branch[cells]) + self.level[donor[cells]]
        module = self.var["module"].to_numpy()
        result[:, module >= 0] += activity[cells][:, module[module >= 0]]
        return result

    def log_change(self, time: Array, branch: Array) -> Array:
        """Each gene's course, in log units, for cells × genes."""
        result = np.zeros((len(time), len(self.var)))
        for kind, at in self.var.groupby("kind", observed=True).indices.items():
            onset, slope, own = (self.var[name].to_numpy()[at] for name in ("true_t0", "true_k", "true_branch"))
            since, change = time[:, None] - onset, self.change[at]
            if kind == "switch":  # a sigmoid in the mean itself, so that true_t0 is its midpoint
                result[:, at] = np.log1p(np.expm1(change) * expit(slope * since)) - change / 2
            elif kind == "transient":
                result[:, at] = change * (np.exp(-0.5 * (since / 0.12) ** 2) - 0.3)
            elif kind == "periodic":
                result[:, at] = change * np.cos(2 * np.pi * since) / 2
            elif kind == "branch":
                ramp = np.maximum(time[:, None] - self.leaves(own), 0) / (1 - self.leaves(own))
                # A lineage follows the first until it leaves.
                shared = np.maximum(np.minimum(time, self.leaves(branch)) - self.split, 0)[:, None] / (1 - self.split)
                reach = np.where(branch[:, None] == own, ramp, shared * (own == 0))
                result[:, at] = 1.5 * change * np.sign(slope) * reach
        return result


def draw_counts(
    log_rate: Callable[[Array], Array], size: Array, n_genes: int, dispersion: float, random: np.random.Generator
) -> sparse.csr_matrix:
    """Negative binomial counts, a block of cells at a time, so that only the sparse result is ever held whole."""

    def draw(job: tuple[Array, np.random.Generator]) -> sparse.csr_matrix:
        cells, random = job
        rate = np.exp(log_rate(cells)) * size[cells, None]
        if dispersion > 0:
            rate *= random.gamma(1 / dispersion, dispersion, rate.shape)
        return sparse.csr_matrix(random.poisson(rate).astype(np.float32))

    chunks = np.array_split(np.arange(len(size)), len(size) * n_genes // _VALUES_AT_ONCE + 1)
    jobs = list(zip(chunks, random.spawn(len(chunks)), strict=True))
    return sparse.vstack(list(in_parallel(draw, jobs)), format="csr")
