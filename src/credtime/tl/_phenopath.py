"""`phenopath`: how conditions, phenotypes and survival change a trajectory."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from anndata import AnnData

from credtime.arguments import require_choice, require_count
from credtime.arrays import Scale
from credtime.errors import InputError
from credtime.fit import Fit
from credtime.inputs.cells import CellSpec
from credtime.inputs.conditions import read_conditions
from credtime.inputs.genes import Mask
from credtime.models.interactions.phenopath.adapter import PhenoPath
from credtime.models.interactions.survival import TimeUnit
from credtime.pipeline import Job
from credtime.prepare.formula.design import Formula
from credtime.prepare.sampling import Seed


def phenopath(
    adata: AnnData,
    *,
    covariates: Formula | None = None,
    survival: Sequence[str] | None = None,
    sample_key: str | None = None,
    root: CellSpec | None = None,
    capture_time: str | None = None,
    age: str | None = None,
    time_unit: TimeUnit | None = None,
    dimensions: int = 1,
    rank: int | None = None,
    inference: Literal["variational", "gibbs"] = "variational",
    published: bool = False,
    layer: str | None = None,
    mask_var: Mask = None,
    adjust: Formula | None = None,
    scale: Scale | None = None,
    key_added: str = "pseudotime",
    rng: Seed = 0,
) -> Fit:
    """Order cells or bulk samples, and find the genes whose course depends on a covariate.

    Each gene is a straight line in pseudotime, whose height (α) and slope (λ + βx) change with the covariates x.

    Args:
        adata: Cells, or samples, by genes.
        covariates: A formula over ``obs``, such as ``"treatment + age"``.
        survival: The columns ``(time, event)``. Log survival time, imputed where censored, becomes a covariate.
        sample_key: The column that names each cell's donor. The donors are then the replicates. By default a
            column named like one, if a covariate is constant within it. ``""`` prevents that.
        root: An early cell, ``"column=value"`` or an early gene. It sets the direction, and helps to tell the
            process from other trends.
        capture_time: A numeric column that starts the fit, sets its direction and informs each cell's prior.
        age: A column of ages in years at the start of follow-up. No imputed life then passes 115 years.
        time_unit: That of the survival times, needed with ``age``.
        dimensions: Latent dimensions. The first is the pseudotime.
        rank: With many covariates, let them interact through only this many learned combinations.
        inference: ``"gibbs"`` draws the times by sampling, as a slow check on the variational fit.
        published: Follow the strongest trend, with independent genes and a normal prior on times, as in the
            thesis. Its intervals are too narrow on counts.
        layer: The layer to read, ``"X"`` or ``"raw"``. By default the one from which counts can be had.
        mask_var: The genes to use; by default the highly variable ones if they are marked, and otherwise all.
        adjust: A formula of nuisance columns, which shift genes but do not interact.
        scale: ``"counts"``, ``"linear"`` or ``"log"``; by default told from the values.
        key_added: The name of the results.
        rng: Seed.

    Returns:
        The fit. ``fit.genes`` has a row for each gene, term and dimension, with ``alpha``, ``lambda``, ``beta``,
        ``beta_sd``, ``pval``, ``qval``, ``significant`` and ``crossover`` with its interval. ``obs`` gains the
        pseudotime (mean 0, variance 1) and any imputed survival times, each with a 95% interval. Several dimensions
        go to ``obsm[key_added + "_latent"]``.

    Example:
        >>> adata = ct.simulate.phenopath()
        >>> fit = ct.tl.phenopath(adata, covariates="x", root=adata.uns["root"])
        >>> hits = fit.genes[fit.genes["significant"]]
    """
    job = Job.begin(adata, "phenopath", key_added, rng)
    _check_options(dimensions, rank, inference, survival, age)
    conditions, known = read_conditions(adata, covariates, sample_key, adjust, survival, age, time_unit, job.seed)
    job = job.read(root, layer, scale, mask_var, capture_time)
    capture = job.hints.capture
    known["capture"] = np.zeros((adata.n_obs, 0)) if capture is None else capture[:, None]
    settings: dict[str, object] = {
        "survival": survival,
        "capture_time": capture_time,
        "age": age,
        "time_unit": time_unit,
    }
    settings |= {"dimensions": dimensions, "rank": rank, "inference": inference, "published": published}
    settings |= conditions.settings
    model = PhenoPath(conditions, capture_time, dimensions, rank, inference, bool(published), job.reads_counts)
    return job.run(model, settings, mask_var=mask_var, adjust=adjust, known=known)


def _check_options(dimensions: int, rank: int | None, inference: str, survival: object, age: str | None) -> None:
    require_count("dimensions", dimensions)
    if rank is not None:
        require_count("rank", rank)
    require_choice("inference", inference, ("variational", "gibbs"))
    if age is not None and survival is None:
        raise InputError(f"age={age!r} only limits imputed survival times. Give survival=, or use covariates={age!r}.")
