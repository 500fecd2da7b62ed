"""When each gene switches on or off, and how surely."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arrays import Scale
from credtime.data.design import Formula
from credtime.data.sampling import Seed
from credtime.errors import InputError
from credtime.genes.axis import Shape
from credtime.genes.compare import time_test
from credtime.genes.dropout import dropout_switches
from credtime.genes.families import FAMILIES
from credtime.genes.regression import Regression
from credtime.genes.screen import share_significant, time_pvalues
from credtime.genes.sigmoid import Form
from credtime.genes.study import Columns, Study, with_intercept
from credtime.genes.sums import TESTED, bin_genes, statuses
from credtime.genes.switches import fit_gaussian, fit_switches, switch_curves
from credtime.inputs.columns import read_numbers
from credtime.inputs.genes import Mask, find_genes
from credtime.progress import step
from credtime.tl._comparison import Comparison, read_comparison
from credtime.tl._gene_table import check_result_key, over_lineages, read_logged, read_table, store_table, with_status
from credtime.tl._study import Request, read_lineages, read_request


def switchde(
    adata: AnnData,
    *,
    time_key: str = "pseudotime",
    lineage: str | int | None = None,
    covariates: Formula | None = None,
    sample_key: str | None = None,
    zero_inflated: bool = False,
    published: bool = False,
    layer: str | None = None,
    scale: Scale | None = None,
    mask_var: Mask = None,
    adjust: Formula | None = None,
    key_added: str = "switchde",
    rng: Seed = 0,
) -> pd.DataFrame:
    """Fit a sigmoid along time to each gene, and test whether the gene changes.

    The mean of the log expression is ``baseline + 2·mu0 / (1 + exp(−k·(t − t0)))``. After `trajectory`, each gene
    is tested against the time that was fitted without it.

    Args:
        adata: Cells × genes.
        time_key: The column of ``obs`` with the times: a fit's, another tool's or measured ones.
        lineage: A lineage of the fit, or ``"column=value"``. By default every lineage of a tree is tested.
        covariates: A formula over ``obs``. ``pval`` then tests whether the gene's course depends on it.
        sample_key: The column of donors, which become the replicates in place of the cells.
        zero_inflated: Let low values drop out to zero, with probability ``exp(−lambda·x²)``.
        published: Fit the sigmoid of the R package, which has no baseline. The p-values stay calibrated.
        layer: Where the expression is. By default where the fit took it.
        scale: ``"counts"``, ``"linear"`` or ``"log"``. By default as in the fit, or told from the values.
        mask_var: The genes to test. By default all.
        adjust: A formula of nuisance columns. By default the fit's; ``""`` for none.
        key_added: The table goes to ``varm[key_added]``, and draws of ``t0`` to ``varm[key_added + "_draws"]``.
        rng: Seed.

    Returns:
        A table indexed by gene, in the units of the time: ``pval``, ``qval``, ``status``, ``held_out``, the
        parameters, 95% intervals for ``t0`` and ``k``, and ``loglik``. A fit's draws add ``share_significant`` and
        ``stability``.

    Example:
        >>> adata = ct.simulate.counts(500, 200)
        >>> genes = ct.tl.switchde(adata, time_key="true_time")
        >>> early = genes.query("qval < 0.05 and t0_upper < 0.5")
    """
    check_result_key(adata, key_added, time_key)
    request = read_request(adata, time_key, layer, scale, mask_var, adjust, rng)
    comparison, members = (
        read_comparison(adata, request, covariates, sample_key),
        read_lineages(adata, request.timing, lineage),
    )
    if published and request.timing.period:
        raise InputError(f"{time_key!r} is a cycle, and the published sigmoid does not close. Set published=False.")
    form = Form(baseline=not published, periodic=bool(request.timing.period))
    studies = {
        name: request.study(cells, group=comparison.group, published=published) for name, cells in members.items()
    }
    with step("Testing genes"):
        results = {name: _switches(study, request, comparison, form, zero_inflated) for name, study in studies.items()}
    settings = {"lineage": lineage, "zero_inflated": zero_inflated, "published": published} | comparison.settings
    return store_table(adata, key_added, "switchde", request, over_lineages(results), settings, studies)


def impute(adata: AnnData, *, genes: str | Sequence[str] | None = None, key: str = "switchde") -> pd.DataFrame:
    """Log expression in which each zero is replaced by the value that it is expected to hide.

    That value is ``mean(t) / (1 + 2·lambda·sigma2)``. Imputed values are for pictures: do not test them.

    Args:
        adata: Data on which ``switchde(zero_inflated=True)`` has run. It is not changed.
        genes: The genes to return. By default all that were tested.
        key: Where that result is stored.

    Returns:
        Cells × genes. Zeros stay in a gene that was not tested, and in a cell that was left out of its test.

    Example:
        >>> genes = ct.tl.switchde(adata, zero_inflated=True)
        >>> filled = ct.tl.impute(adata, genes=["MYOG", "CDK1"])
    """
    table, record = read_table(adata, key, "switchde")
    settings = record["settings"]
    if "lambda" not in table:
        raise InputError(f"{key!r} has no model of the zeros. Run ct.tl.switchde(zero_inflated=True) first.")
    if genes is None:
        chosen = np.flatnonzero(table["lambda"].notna())
    else:
        chosen = find_genes(adata, [genes] if isinstance(genes, str) else genes, "genes")
    table, time = table.iloc[chosen], read_numbers(adata, settings["time_key"], "time_key")
    values, sizes = read_logged(adata, key, chosen), np.asarray(adata.obsm[f"{key}_size"])
    lineage = pd.Index(record["state"]["lineages"]).get_indexer(table["lineage"]) if "lineage" in table else 0 * chosen
    for at, (_, row) in enumerate(table.iterrows()):
        if np.isfinite(row["lambda"]):
            zeros = np.flatnonzero((values[:, at] == 0) & np.isfinite(sizes[:, lineage[at]]))
            fit = {name: np.array([row[name]]) for name in ("t0", "k", "mu0", "baseline")}
            mean = switch_curves(fit, time[zeros], settings.get("period"))[0]
            values[zeros, at] = mean / (1 + 2 * row["lambda"] * row["sigma2"])
    return pd.DataFrame(values, adata.obs_names, table.index)


def _switches(whole: Study, request: Request, comparison: Comparison, form: Form, zero_inflated: bool) -> Columns:
    study = comparison.with_levels(whole)
    shape: Shape = "periodic" if study.periodic else "switch"
    exact_up_to, random = 256 if form.baseline else 1024, np.random.default_rng(request.seed)
    folds = bin_genes(study, exact_up_to=exact_up_to)
    status = statuses(folds)
    if zero_inflated:
        parts = [(np.arange(len(status)), dropout_switches(study, folds, form, shape, exact_up_to, random))]
    else:
        parts = [
            (b.genes, {"pval": time_pvalues(b, shape)} | fit_switches(study, b, form, fit_gaussian, random))
            for b in folds
        ]
    family = FAMILIES["nb" if study.scale == "counts" else "tobit"]
    if comparison.samples is not None:
        for part in Regression.each(study, family, status == TESTED, study.nuisance.shape[1]):
            null = with_intercept(study.nuisance[part.cells])
            parts.append(
                (part.genes, {"pval": time_test(study, part, null, part.fit(null), shape, comparison.samples)})
            )
    elif study.draws is not None:
        share = share_significant(study, folds, shape, status == TESTED)
        parts.append((np.arange(len(status)), {"share_significant": share}))
    return comparison.finish(with_status(status, parts), whole, family, shape, request.notes)
