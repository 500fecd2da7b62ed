"""Forks from a mixture of factor analysers."""

from dataclasses import replace
from typing import Literal

import numpy as np
from anndata import AnnData

from credtime.arguments import as_gamma_prior, require_choice
from credtime.arrays import Scale
from credtime.errors import InputError, listing
from credtime.fit import Fit
from credtime.inputs.branch_genes import Branches, GenesOfBranches, lineage_names, read_branch_genes
from credtime.inputs.cells import CellSpec
from credtime.inputs.genes import Mask
from credtime.models.mfa import adapter
from credtime.pipeline import Job
from credtime.prepare.formula.design import Formula
from credtime.prepare.genes import FEWEST_GENES, GeneChoice
from credtime.prepare.sampling import Seed
from credtime.prepare.values.expression import Expression

_RARE = 0.02  # at unit variance, the few cells that have a rarer gene would be far outliers


def mfa(
    adata: AnnData,
    *,
    branches: Branches = 2,
    root: CellSpec | None = None,
    branch_genes: GenesOfBranches | None = None,
    zero_inflated: bool = False,
    published: bool = False,
    branch_prior: tuple[float, float] | None = None,
    inference: Literal["auto", "gibbs", "variational"] = "auto",
    layer: str | None = None,
    mask_var: Mask = None,
    adjust: Formula | None = None,
    scale: Scale | None = None,
    key_added: str = "pseudotime",
    rng: Seed = 0,
) -> Fit:
    """Fit a trunk that forks into straight lineages, and rank the genes that tell the lineages apart.

    Writes each cell's time and 95% interval to ``obs``, its draws and fates to ``obsm``, and the gene table to
    ``varm``. A lineage that the data does not support is reported and left out.

    Args:
        adata: Cells × genes.
        branches: The most lineages to fit, or their names. ``"auto"`` chooses the number by evidence, and writes the
            support for each number to ``uns[key_added]["branches"]``.
        root: An early cell, a list of them, ``"column=value"``, or a gene that is high at the start.
        branch_genes: What you know of genes on ``"trunk"`` and on each lineage: a list of those that rise, or a dict
            from gene to 1 (rises), -1 (falls) or 0 (flat). It decides which arm is which, and can stand in for a root.
        zero_inflated: Model whether a gene is seen apart from its value where it is, and fit the rate of dropout.
        published: Fit the R package's model, which has no trunk and keeps every lineage.
        branch_prior: Shape and rate of the Gamma prior on χ, the precision that ties a gene's slopes together. A
            larger shape ÷ rate makes the lineages more alike. By default the rate is learned.
        inference: ``"auto"`` samples by Gibbs up to 4,000 cells, and is variational beyond.
        layer: The layer to read, ``"X"`` or ``"raw"``. By default the one from which counts can be had.
        mask_var: The genes to fit. By default ``var["highly_variable"]``, or else the 2,000 most variable.
        adjust: A formula of nuisance columns of ``obs``, such as ``"batch"``.
        scale: ``"counts"``, ``"linear"`` or ``"log"``. By default it is told from the values.
        key_added: The key under which the result is stored.
        rng: Seed.

    Returns:
        The fit. In ``fit.genes``, a higher ``branch_score`` means that the lineages differ more in that gene.

    Example:
        >>> import credtime as ct
        >>> adata = ct.simulate.mfa()
        >>> fit = ct.tl.mfa(adata, root=adata.uns["root"])
        >>> list(adata.obsm["pseudotime_fates"])
        ['lineage_1', 'lineage_2']
    """
    job = Job.begin(adata, "mfa", key_added, rng)
    lineages = lineage_names(branches)
    require_choice("inference", inference, ("auto", "gibbs", "variational"))
    if branch_prior is not None:
        branch_prior = as_gamma_prior("branch_prior", branch_prior, "(0.01, 0.01)")
    named = not isinstance(branches, str | int | np.integer)
    stated, signs = read_branch_genes(adata, branch_genes, lineages, named=named, has_trunk=not published)
    job = job.read(root, layer, scale, mask_var)
    expression = job.data.expression
    assert expression is not None
    _check_values(expression, stated, zero_inflated)
    if inference == "auto":
        inference = "gibbs" if adata.n_obs <= adapter.MOST_CELLS_IN_MEMORY else "variational"
    genes = GeneChoice(most_of_mask=None, required=stated, by_name=True)
    if mask_var is None and np.sum(expression.survey.detected >= _RARE * adata.n_obs) >= FEWEST_GENES:
        genes = replace(genes, fewest_cells=_RARE * adata.n_obs)
    model = adapter.MFA(
        lineages,
        signs,
        automatic=isinstance(branches, str),
        published=bool(published),
        zero_inflated=bool(zero_inflated),
        branch_prior=branch_prior,
        gibbs=inference == "gibbs",
        counts=job.reads_counts,
        genes=genes,
    )
    settings = {
        "branches": branches,
        "branch_genes": branch_genes,
        "zero_inflated": zero_inflated,
        "published": published,
        "branch_prior": branch_prior,
        "inference": inference,
    }
    return job.run(model, settings, mask_var=mask_var, adjust=adjust)


def _check_values(expression: Expression, stated: np.ndarray, zero_inflated: bool) -> None:
    if len(constant := stated[~expression.survey.varies[stated]]):
        raise InputError(f"branch_genes: {listing(expression.genes[constant])} do not vary in these cells. Drop them.")
    if zero_inflated and expression.survey.low.min() < 0:
        raise InputError(
            f"zero_inflated=True, but gene {expression.genes[expression.survey.low.argmin()]!r} has negative values, "
            "so a zero does not mean that it was missed. Use a layer of counts or unscaled logs."
        )
