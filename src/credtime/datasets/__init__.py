"""Small examples that need no download."""

from importlib.resources import as_file, files

from anndata import AnnData, read_h5ad

from credtime import simulate

__all__ = ["fork", "myoblasts"]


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
