"""When each gene switches on or off, and how surely."""

import pandas as pd
from anndata import AnnData

from credtime.arrays import Scale
from credtime.errors import InputError
from credtime.genes import analyses
from credtime.genes.switches.sigmoid import Form
from credtime.inputs.gene_tests import GeneOptions
from credtime.inputs.genes import Mask
from credtime.inputs.numbers import Numbers
from credtime.inputs.screens import Control
from credtime.prepare.formula.design import Formula
from credtime.prepare.sampling import Seed
from credtime.runtime.machine import one_blas_thread
from credtime.runtime.progress import step
from credtime.store.comparisons import prepare_comparison, start_comparison
from credtime.store.gene_tables import gene_table, result_key, start_gene_test, store_gene_test
from credtime.store.responses import compare_with_control


def switchde(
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

    The mean of the log expression is ``baseline + 2·mu0 / (1 + exp(−k·(t − t0)))``. Each gene is tested against a time
    that was fitted without it.

    Args:
        adata: Cells × genes.
        time_key: The column of ``obs`` with the times: a fit's, another tool's or measured ones.
        fates_key: Another tool's lineages: a cells × lineages table of weights in ``obsm``, or columns of ``obs``.
        features: A table in ``obsm``, or columns of ``obs``, to test in place of the genes. The result is then stored
            in ``uns``, by default as ``"switchde_features"``.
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
        zero_inflated: Let low values drop out to zero, with probability ``exp(−lambda·x²)``.
        published: Fit the sigmoid of the R package, which has no baseline. The p-values stay calibrated.
        layer: Where the expression is. By default where the fit took it.
        scale: ``"counts"``, ``"linear"`` or ``"log"``. By default as in the fit, or told from the values.
        mask_var: The genes to test. By default all.
        adjust: A formula of nuisance columns. By default the fit's, or the columns that name batches; ``""`` for none.
        key_added: The table goes to ``varm[key_added]``, and draws of ``t0`` to ``varm[key_added + "_draws"]``.
        rng: Seed.

    Returns:
        A table indexed by gene, in the units of the time: ``pval``, ``qval``, ``status``, ``rank``, ``held_out``, the
        parameters, ``loglik``, and ``effect``, the log2 fold change from the first cells to the last. ``effect``,
        ``t0`` and ``k`` have 95% intervals. A fit's draws add ``share_significant`` and ``stability``. On a cycle the
        gene comes on at ``t0`` and stays ``on_for`` so long, and ``effect`` is the change from off to on.

        With ``control``, that table goes to ``varm[key_added]``. The one that is returned, and kept in
        ``uns[key_added]["table"]``, has a row for each ``condition`` and ``gene``: ``pval`` and ``qval`` for a
        difference anywhere, its shrunk ``effect`` with an interval, on which ``lineage``, from ``effect_start`` to
        ``effect_end``, and ``pval_level``, ``qval_level`` and ``effect_level`` for all the cells together.

    Example:
        >>> adata = ct.simulate.counts(500, 200)
        >>> genes = ct.tl.switchde(adata, time_key="true_time")
        >>> early = genes.query("qval < 0.05 and t0_upper < 0.5")
    """
    key_added = result_key(key_added, "switchde", features)
    options = GeneOptions(time_key, measured, layer, scale, mask_var, adjust, rng, features, fates_key)
    inputs = start_gene_test(adata, key_added, options)
    timing = inputs.timing
    if published and timing.period:
        raise InputError(f"{time_key!r} is a cycle, and the published sigmoid does not close. Set published=False.")
    if zero_inflated and features is not None:
        raise InputError("Dropouts are a model of genes, and features= was given. Set zero_inflated=False.")
    inputs, comparison = start_comparison(adata, inputs, covariates, control, sample_key)
    least = inputs.least_effect(min_effect)
    question = comparison.question(least if control is None else 0)
    inputs.settings.update(lineage=lineage, zero_inflated=zero_inflated, published=published)
    data = prepare_comparison(adata, inputs, comparison, lineage, published=published)
    with step("Testing genes"), one_blas_thread():
        columns = analyses.switches(
            data, question, Form(not published, bool(timing.period)), zero_inflated, inputs.seed
        )
    matrices = {"draws": columns.pop("draws")} if "draws" in columns else {}
    table = gene_table(inputs, columns)
    responses = compare_with_control(inputs, data, comparison, data.family_of_samples, least, table)
    store_gene_test(adata, key_added, "switchde", inputs, data, table, matrices, responses)
    return responses.get("table", table)
