"""When each gene switches on or off, and how surely."""

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arrays import Scale
from credtime.genes.axis import Shape
from credtime.genes.screen import share_significant, time_pvalues
from credtime.genes.sigmoid import Form, fit_sigmoids
from credtime.genes.study import Study
from credtime.genes.sums import TESTED, bin_genes
from credtime.genes.switches import describe, gaussian_likelihood
from credtime.prepare.design import Formula
from credtime.prepare.sampling import Seed
from credtime.progress import step
from credtime.tl._gene_table import Columns, blanked, check_result_key, joined, over_lineages, store_table
from credtime.tl._read import Mask
from credtime.tl._study import read_lineages, read_request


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
    """Fit a sigmoid along time to each gene, and test whether the gene changes."""
    check_result_key(adata, key_added, time_key)
    request = read_request(adata, time_key, layer, scale, mask_var, adjust, rng)
    form = Form(baseline=not published, periodic=bool(request.timing.period))
    results = {}
    for name, member in read_lineages(adata, request.timing, lineage).items():
        study = request.study(member, plain=published)
        with step("Testing genes"):
            results[name] = _switches(study, form, request.seed)
    settings = {"lineage": lineage, "zero_inflated": zero_inflated, "published": published}
    return store_table(adata, key_added, "switchde", request, over_lineages(results), settings)


def _switches(study: Study, form: Form, seed: int) -> Columns:
    shape: Shape = "periodic" if study.periodic else "switch"
    folds, random = bin_genes(study, exact_up_to=256 if form.baseline else 1024), np.random.default_rng(seed)
    parts = []
    for binned in folds:
        fit, grid = fit_sigmoids(binned, form)
        columns = {"pval": time_pvalues(binned, shape), "status": binned.status()}
        columns |= describe(study, binned, fit, grid, form, random) | gaussian_likelihood(binned, fit)
        parts.append((binned.genes, columns))
    columns = blanked(joined(parts))
    if study.draws is not None:
        columns["share_significant"] = share_significant(study, folds, shape, columns["status"] == TESTED)
    return columns
