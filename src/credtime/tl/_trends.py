"""A smooth curve for each gene, and a test of any change along time."""

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arguments import require_choice
from credtime.arrays import Scale
from credtime.errors import InputError
from credtime.genes import analyses
from credtime.genes.core.families import FAMILIES, FamilyName
from credtime.genes.curves import GRID
from credtime.inputs.gene_tests import GeneOptions
from credtime.inputs.genes import Mask
from credtime.inputs.numbers import Numbers
from credtime.inputs.screens import Control
from credtime.prepare.formula.design import Formula
from credtime.prepare.sampling import Seed
from credtime.runtime.machine import one_blas_thread
from credtime.runtime.progress import step
from credtime.store.comparisons import prepare_comparison, start_comparison
from credtime.store.curves import curve_matrices
from credtime.store.gene_tables import gene_table, result_key, start_gene_test, store_gene_test
from credtime.store.responses import compare_with_control


def trends(
    adata: AnnData,
    *,
    time_key: str = "pseudotime",
    fates_key: Numbers | None = None,
    features: Numbers | None = None,
    measured: bool | None = None,
    lineage: str | int | None = None,
    covariates: Formula | None = None,
    control: Control | None = None,
    sample_key: str | None = None,
    min_effect: float = 0.0,
    family: FamilyName | None = None,
    layer: str | None = None,
    scale: Scale | None = None,
    mask_var: Mask = None,
    adjust: Formula | None = None,
    key_added: str = "trends",
    rng: Seed = 0,
) -> pd.DataFrame:
    """Fit a smooth curve along each lineage to each gene, and test for a change of any shape.

    Each gene is tested against a time that was fitted without it. On a cycle the curves and the test are periodic.

    Args:
        adata: Cells × genes.
        time_key: The column of ``obs`` with the times: a fit's, another tool's or measured ones.
        fates_key: Another tool's lineages: a cells × lineages table of weights in ``obsm``, or columns of ``obs``.
        features: A table in ``obsm``, or columns of ``obs``, to test in place of the genes. The result is then stored
            in ``uns``, by default as ``"trends_features"``.
        measured: Whether times of your own were measured, or were fitted to these genes. By default it is told from
            the column.
        lineage: A lineage of the fit, or ``"column=value"``. By default every lineage of a tree is tested.
        covariates: A formula over ``obs``. ``pval`` then tests whether the gene's course depends on it, and ``effect``
            is the largest difference that it makes.
        control: A value of the one column in ``covariates``, a list of them or a pattern such as ``"NT*"``. Each other
            value is compared with it. Guides of one target are replicates, like donors.
        sample_key: The column of donors, which become the replicates in place of the cells. With ``covariates`` it is
            looked for by default; ``""`` for none.
        min_effect: Test whether the effect is larger than this, in log2 or in the units of values that are logs.
        family: ``"nb"`` (negative binomial, the default for counts), ``"gaussian"`` (the default for other
            values) or ``"tobit"`` (Gaussian, censored at the gene's lowest value).
        layer: Where the expression is. By default where the fit took it.
        scale: ``"counts"``, ``"linear"`` or ``"log"``. By default as in the fit, or told from the values.
        mask_var: The genes to test. By default all.
        adjust: A formula of nuisance columns. By default the fit's, or the columns that name batches; ``""`` for none.
        key_added: The table goes to ``varm[key_added]``. `curves` reads the curves and their 95% bands.
        rng: Seed.

    Returns:
        A table indexed by gene: ``pval``, ``qval``, ``status``, ``rank``, ``held_out``, ``effect`` (the curve's range;
        for counts a log2 fold change) with its 95% interval, ``direction`` (up, down, peak or dip) and ``peak_time``.
        On a tree these describe the ``lineage`` on which the gene changes most, and ``summary`` all of them.

        With ``control``, that table goes to ``varm[key_added]``. The one that is returned, and kept in
        ``uns[key_added]["table"]``, has a row for each ``condition`` and ``gene``: ``pval`` and ``qval`` for a
        difference anywhere, its shrunk ``effect`` with an interval, on which ``lineage``, from ``effect_start`` to
        ``effect_end``, and ``pval_level``, ``qval_level`` and ``effect_level`` for all the cells together.

    Example:
        >>> adata = ct.simulate.counts(500, 200)
        >>> genes = ct.tl.trends(adata, time_key="true_time")
        >>> transient = genes.query("qval < 0.05 and direction == 'peak'")
    """
    if family is not None:
        require_choice("family", family, FAMILIES)
    key_added = result_key(key_added, "trends", features)
    options = GeneOptions(time_key, measured, layer, scale, mask_var, adjust, rng, features, fates_key)
    inputs = start_gene_test(adata, key_added, options)
    scale = inputs.expression.scale
    if family == "nb" and scale == "log":
        raise InputError(
            "family='nb' needs counts, and the values are logs. Set layer= to the counts, or drop family=."
        )
    asked, family = family, family or ("nb" if scale == "counts" else "gaussian")
    inputs, comparison = start_comparison(adata, inputs, covariates, control, sample_key)
    least = inputs.least_effect(min_effect)
    question = comparison.question(least if control is None else 0)
    inputs.settings.update(lineage=lineage, family=family)
    data = prepare_comparison(adata, inputs, comparison, lineage)
    compared_by = FAMILIES[asked] if asked else data.family_of_samples
    with step("Testing genes"), one_blas_thread():
        columns, curves, chosen = analyses.trends(data, question, FAMILIES[family], compared_by)
    table, ranges = gene_table(inputs, columns), data.times.in_units(data.times.ranges)
    times = np.squeeze(ranges[:, :1] + GRID * np.diff(ranges))
    responses = compare_with_control(inputs, data, comparison, compared_by, least, table)
    matrices = curve_matrices(curves, chosen)
    store_gene_test(adata, key_added, "trends", inputs, data, table, matrices, responses, times=times)
    return responses.get("table", table)
