"""A smooth curve for each gene, and a test of any change along time."""

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arrays import Scale
from credtime.data.design import Formula
from credtime.data.sampling import Seed
from credtime.errors import InputError, listing
from credtime.genes.axis import Shape
from credtime.genes.compare import time_test
from credtime.genes.curves import GRID, fit_curves
from credtime.genes.families import FAMILIES, FamilyName
from credtime.genes.regression import Regression
from credtime.genes.screen import share_significant
from credtime.genes.study import Columns, Study, with_intercept
from credtime.genes.sums import TESTED, bin_genes, statuses
from credtime.inputs.genes import Mask
from credtime.progress import step
from credtime.tl._comparison import Comparison, read_comparison
from credtime.tl._gene_table import check_result_key, over_lineages, store_table, with_status
from credtime.tl._study import Request, read_lineages, read_request


def trends(
    adata: AnnData,
    *,
    time_key: str = "pseudotime",
    lineage: str | int | None = None,
    covariates: Formula | None = None,
    sample_key: str | None = None,
    family: FamilyName | None = None,
    layer: str | None = None,
    scale: Scale | None = None,
    mask_var: Mask = None,
    adjust: Formula | None = None,
    key_added: str = "trends",
    rng: Seed = 0,
) -> pd.DataFrame:
    """Fit a smooth curve along time to each gene, and test for a change of any shape.

    After `trajectory`, each gene is tested against the time that was fitted without it. On a cycle the curves and the
    test are periodic.

    Args:
        adata: Cells × genes.
        time_key: The column of ``obs`` with the times: a fit's, another tool's or measured ones.
        lineage: A lineage of the fit, or ``"column=value"``. By default every lineage of a tree is tested.
        covariates: A formula over ``obs``. ``pval`` then tests whether the gene's course depends on it.
        sample_key: The column of donors, which become the replicates in place of the cells.
        family: ``"nb"`` (negative binomial, the default for counts), ``"gaussian"`` (the default for other
            values) or ``"tobit"`` (Gaussian, censored at the gene's lowest value).
        layer: Where the expression is. By default where the fit took it.
        scale: ``"counts"``, ``"linear"`` or ``"log"``. By default as in the fit, or told from the values.
        mask_var: The genes to test. By default all.
        adjust: A formula of nuisance columns. By default the fit's; ``""`` for none.
        key_added: The table goes to ``varm[key_added]``. The curves and their 95% bands go to ``varm`` under this
            name with ``_curve``, ``_lower`` and ``_upper``, at the times in ``uns[key_added]["times"]``.
        rng: Seed.

    Returns:
        A table indexed by gene: ``pval``, ``qval``, ``status``, ``held_out``, ``effect`` (the curve's range; for
        counts a log2 fold change), ``direction`` (up, down, peak or dip) and ``peak_time``.

    Example:
        >>> adata = ct.simulate.counts(500, 200)
        >>> genes = ct.tl.trends(adata, time_key="true_time")
        >>> transient = genes.query("qval < 0.05 and direction == 'peak'")
    """
    check_result_key(adata, key_added, time_key)
    if family is not None and family not in FAMILIES:
        raise InputError(f"family={family!r} is not one of {listing(FAMILIES)}.")
    request = read_request(adata, time_key, layer, scale, mask_var, adjust, rng)
    if family == "nb" and request.expression.scale == "log":
        raise InputError(
            "family='nb' needs counts, and the values are logs. Set layer= to the counts, or drop family=."
        )
    comparison, members = (
        read_comparison(adata, request, covariates, sample_key),
        read_lineages(adata, request.timing, lineage),
    )
    counts = request.expression.scale == "counts"
    # Zeros make the noise of log values depend on their mean, which matters once curves are compared.
    families = family or ("nb" if counts else "gaussian"), family or ("nb" if counts else "tobit")
    studies = {name: request.study(cells, group=comparison.group) for name, cells in members.items()}
    with step("Testing genes"):
        results = {name: _trends(study, request, comparison, *families) for name, study in studies.items()}
    settings = {"lineage": lineage, "family": families[0]} | comparison.settings
    times = np.squeeze([study.in_units(GRID) for study in studies.values()])
    return store_table(adata, key_added, "trends", request, over_lineages(results), settings, studies, times=times)


def _trends(whole: Study, request: Request, comparison: Comparison, family: str, compared_by: str) -> Columns:
    study = comparison.with_levels(whole)
    shape: Shape = "periodic" if study.periodic else "smooth"
    folds, parts = bin_genes(study, exact_up_to=0), []
    status = statuses(folds)
    for part in Regression.each(study, FAMILIES[family], status == TESTED, study.nuisance.shape[1] + 12):
        null = with_intercept(study.nuisance[part.cells])
        fitted = part.fit(null, close=4.0)
        pvalues = time_test(study, part, null, fitted, shape, comparison.samples)
        parts.append((part.genes, {"pval": pvalues} | fit_curves(study, part, null, fitted)))
    if study.draws is not None and comparison.samples is None:
        share = share_significant(study, folds, shape, status == TESTED)
        parts.append((np.arange(len(status)), {"share_significant": share}))
    return comparison.finish(with_status(status, parts), whole, FAMILIES[compared_by], shape, request.notes)
