"""`cgplvm`: the nonlinear form of PhenoPath."""

from anndata import AnnData

from credtime.arrays import Scale
from credtime.fit import Fit
from credtime.inputs.cells import CellSpec
from credtime.inputs.conditions import read_conditions
from credtime.inputs.genes import Mask
from credtime.models.interactions.cgplvm.adapter import CGPLVM
from credtime.pipeline import Job
from credtime.prepare.formula.design import Formula
from credtime.prepare.sampling import Seed


def cgplvm(
    adata: AnnData,
    *,
    covariates: Formula | None = None,
    root: CellSpec | None = None,
    sample_key: str | None = None,
    published: bool = False,
    layer: str | None = None,
    mask_var: Mask = None,
    adjust: Formula | None = None,
    scale: Scale | None = None,
    key_added: str = "pseudotime",
    rng: Seed = 0,
) -> Fit:
    """Order cells along curves that covariates bend, and weigh each gene's evidence of an interaction.

    Each gene is a smooth function of time, plus one of the covariates, plus possibly one of both.

    Args:
        adata: Cells, or samples, by genes.
        covariates: A formula over ``obs``, such as ``"dose + genotype"``.
        root: An early cell, ``"column=value"`` or an early gene. It sets the direction, and helps to tell the
            process from other trends.
        sample_key: The column that names each cell's donor. The donors are then the replicates of the tests. By
            default a column named like one, if a covariate is constant within it. ``""`` prevents that.
        published: Keep the posterior of the thesis, which takes genes as independent. Its intervals are too narrow
            on counts.
        layer: The layer to read, ``"X"`` or ``"raw"``. By default the one from which counts can be had.
        mask_var: The genes to use; by default the highly variable ones if they are marked, and otherwise all.
        adjust: A formula of nuisance columns, which shift genes but do not interact.
        scale: ``"counts"``, ``"linear"`` or ``"log"``; by default told from the values.
        key_added: The name of the results.
        rng: Seed.

    Returns:
        The fit. ``fit.genes`` has a row for each gene: ``log_bayes_factor`` (higher means more evidence of an
        interaction), the sds of its ``trajectory``, ``interaction`` and ``noise``, ``pval``, ``qval`` and
        ``significant``. ``obs`` gains the pseudotime, from 0 to 1, and its 95% interval.

    Example:
        >>> adata = ct.simulate.cgplvm()
        >>> fit = ct.tl.cgplvm(adata, covariates="x", root=adata.uns["root"])
        >>> ranked = fit.genes.sort_values("log_bayes_factor", ascending=False)
    """
    job = Job.begin(adata, "cgplvm", key_added, rng)
    conditions, known = read_conditions(adata, covariates, sample_key, adjust)
    job = job.read(root, layer, scale, mask_var)
    settings = {**conditions.settings, "published": published}
    model = CGPLVM(conditions, bool(published), job.reads_counts)
    return job.run(model, settings, mask_var=mask_var, adjust=adjust, known=known)
