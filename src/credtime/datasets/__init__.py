"""Small examples that need no download."""

from importlib.resources import as_file, files

import numpy as np
import pandas as pd
from anndata import AnnData, concat, read_h5ad
from scipy import sparse
from scipy.special import expit

from credtime import simulate

__all__ = ["atlas", "fork", "myoblasts", "time_course", "tissue", "treated"]

_FATES = ["Neuron", "Astrocyte", "Oligodendrocyte"]


def myoblasts() -> AnnData:
    """Human myoblasts at four times after a switch to differentiation medium.

    The data is from Trapnell et al. (2014), Nature Biotechnology 32:381, through Bioconductor's HSMMSingleCell
    (copyright Cole Trapnell, Artistic-2.0). It is cut to the genes that vary most and the known markers, among them
    CDK1, ID1, NDC80, MYOG, MEF2C and MYH3.

    Returns:
        271 cells × 2,000 genes, as log2(FPKM + 1). ``obs`` has ``hours`` (0, 24, 48 or 72), ``medium``, and the
        authors' ``monocle_pseudotime`` and ``monocle_state``. ``var`` has ``ensembl``. ``uns["root"]`` names the
        cell nearest to the mean of hour 0.

    Example:
        >>> adata = ct.datasets.myoblasts()
        >>> fit = ct.tl.trajectory(adata, root="hours=0")
    """
    with as_file(files(__name__) / "myoblasts.h5ad") as path:
        return read_h5ad(path)


def fork() -> AnnData:
    """Simulated counts of cells that share a trunk until time 0.4 and then take one of two lineages.

    Returns:
        1,200 cells × 600 genes, with the truth as in [`counts`][credtime.simulate.counts]. ``obs["stage"]`` is
        ``start``, ``between``, ``end_a`` or ``end_b``. ``uns["root"]`` names an early cell.

    Example:
        >>> adata = ct.datasets.fork()
        >>> fit = ct.tl.trajectory(adata, root="stage=start", ends=["stage=end_a", "stage=end_b"], branches=2)
    """
    adata = simulate.counts(1200, 600, branches=2, split=0.4, dynamic=0.4, mean_count=1.0, rng=0)
    time = adata.obs["true_time"]
    ends = adata.obs["true_branch"].map({0: "end_a", 1: "end_b"})
    adata.obs["stage"] = ends.where(time > 0.9, "between").where(time > 0.05, "start").astype("category")
    return adata


def tissue() -> AnnData:
    """Simulated counts of stem cells that take one of three fates. No cell or gene in it is real.

    Returns:
        1,500 cells × 600 genes, with the truth as in [`counts`][credtime.simulate.counts]. ``obs["cell_type"]`` is
        ``Stem``, ``Progenitor``, ``Neuron``, ``Astrocyte`` or ``Oligodendrocyte``.

    Example:
        >>> adata = ct.datasets.tissue()
        >>> fit = ct.tl.trajectory(adata, root="cell_type=Stem")
    """
    adata = simulate.counts(1500, 600, branches=3, split=0.3, dynamic=0.5, mean_count=2.0, rng=0)
    del adata.obs["donor"]
    _name_cell_types(adata)
    return adata


def atlas() -> AnnData:
    """Simulated counts of a whole tissue: stem cells with three fates, a second process, and a type that stands alone.

    Returns:
        4,200 cells × 600 genes. ``obs["cell_type"]`` has the five types of [`tissue`][credtime.datasets.tissue],
        ``Monocyte`` and the ``Macrophage`` that it becomes, and ``Endothelial``.

    Example:
        >>> adata = ct.datasets.atlas()
        >>> fit = ct.tl.trajectory(adata, root="cell_type=Stem")
    """
    neural = simulate.counts(3000, 600, branches=3, split=0.3, dynamic=0.5, mean_count=2.0)
    _name_cell_types(neural)
    immune = simulate.counts(800, 600, dynamic=0.4, mean_count=2.0, rng=1)
    immune.obs["cell_type"] = np.where(immune.obs["true_time"] < 0.2, "Monocyte", "Macrophage")
    vessels = simulate.counts(400, 600, dynamic=0, mean_count=2.0, rng=2)
    vessels.obs["cell_type"] = "Endothelial"
    adata = concat([neural, immune, vessels], index_unique="-")
    types = adata.obs["cell_type"].to_numpy(str)
    names = [f"cell{number}" for number in range(adata.n_obs)]
    adata.obs = pd.DataFrame({"cell_type": pd.Categorical(types, pd.unique(types))}, names)
    return adata


def treated() -> AnnData:
    """Simulated counts of a tissue with two fates, from four control donors and four who had a drug.

    The drug does two things. It removes 60% of the cells that have set out to become astrocytes, and it lowers ten
    genes to a quarter in the second half of the process.

    Returns:
        About 2,100 cells × 400 genes. ``obs`` has ``cell_type``, ``donor`` and ``condition`` (``control`` or
        ``drug``). ``var["lowered"]`` marks the ten genes.

    Example:
        >>> adata = ct.datasets.treated()
        >>> fit = ct.tl.trajectory(adata, root="cell_type=Stem")
        >>> genes = ct.tl.trends(adata, covariates="condition", sample_key="donor")
    """
    adata = simulate.counts(2400, 400, branches=2, split=0.3, dynamic=0.5, mean_count=2.0, donors=8, donor_sd=0.15)
    _name_cell_types(adata)
    random = np.random.default_rng(0)
    time, drug = adata.obs["true_time"].to_numpy(), adata.obs["donor"].cat.codes.to_numpy() >= 4
    adata.obs["condition"] = pd.Categorical(np.where(drug, "drug", "control"))

    counts = adata.X.toarray()
    steady = (adata.var["kind"] == "flat") & (adata.var["module"] < 0) & (counts.mean(axis=0) > 3)
    lowered = adata.var_names.isin(adata.var_names[steady][:10])
    share_kept = 1 - 0.75 * drug * expit(20 * (time - 0.5))
    counts[:, lowered] = random.binomial(counts[:, lowered].astype(int), share_kept[:, None])
    adata.X, adata.var["lowered"] = sparse.csr_matrix(counts), lowered

    at_risk = drug & (adata.obs["true_branch"] == _FATES.index("Astrocyte")) & (time > 0.3)
    return adata[~(at_risk & (random.random(adata.n_obs) < 0.6))].copy()


def time_course() -> AnnData:
    """Simulated counts of a tissue with two fates, collected once a day, with unspliced counts.

    The process takes three days. Cells of one day are out of step by about 8 hours.

    Returns:
        1,200 cells × 1,000 genes, with ``layers["unspliced"]``. ``obs`` has ``cell_type``, ``hours`` (0, 24, 48 or 72)
        and ``true_age``, in hours.

    Example:
        >>> adata = ct.datasets.time_course()
        >>> fit = ct.tl.trajectory(adata, capture_time="hours")
    """
    adata = simulate.counts(1200, 1000, branches=2, dynamic=0.6, mean_count=3.0, lead=0.1)
    del adata.obs["donor"]
    _name_cell_types(adata)
    adata.obs["true_age"] = 72 * adata.obs["true_time"]
    collected = adata.obs["true_age"] + np.random.default_rng(0).normal(0, 4, adata.n_obs)
    adata.obs["hours"] = 24 * np.digitize(collected, [12, 36, 60])
    return adata


def _name_cell_types(adata: AnnData) -> None:
    time, fate = adata.obs["true_time"], np.take(_FATES, adata.obs["true_branch"])
    names = np.select([time < 0.1, time < 0.65], ["Stem", "Progenitor"], fate)
    adata.obs["cell_type"] = pd.Categorical(names, ["Stem", "Progenitor", *_FATES]).remove_unused_categories()
