"""Forks from a mixture of factor analysers."""

from collections.abc import Mapping
from dataclasses import asdict
from functools import partial
from typing import Any, Literal

import numpy as np
from anndata import AnnData
from threadpoolctl import threadpool_limits

from credtime.arrays import Array, Scale
from credtime.blocks import Blocks, dense
from credtime.data.design import Formula, design
from credtime.data.expression import Expression
from credtime.data.genes import describe_expression, most_variable
from credtime.data.replay import recipe, replay_or_average
from credtime.data.sampling import Seed, as_seed, subsample
from credtime.data.standardised import Scaling
from credtime.errors import InputError
from credtime.fit import Diagnostics, Fit, Placement, affordable_draws
from credtime.inputs.cells import Cells, find_cells
from credtime.inputs.expression import read_expression
from credtime.inputs.genes import Mask, read_mask
from credtime.inputs.reference import read_new_cells
from credtime.machine import require_memory
from credtime.models.mfa import engines
from credtime.models.mfa.cells import Conditional
from credtime.models.mfa.draft import draft, widening
from credtime.models.mfa.features import features
from credtime.models.mfa.model import Loadings, Model
from credtime.models.trajectory.plan import MOST_LINEAGES
from credtime.progress import step
from credtime.results.stored import check_key, store_fit
from credtime.tl._mfa_report import findings, gene_table, lineage_names
from credtime.tl._mfa_run import by_gibbs, by_variational, placement

MOST_CELLS_IN_MEMORY = 4_000

_MOST_GENES = 2_000
_FEWEST_GENES = 3
_PUBLISHED_PRIOR = (0.01, 0.01)
_FIRST_PRIOR = (0.5, 0.05)  # a Cauchy prior on how far slopes differ, whose width is then learned
_RARE = 0.02


def mfa(
    adata: AnnData,
    *,
    branches: int = 2,
    root: Cells | None = None,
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
        branches: The most lineages to fit.
        root: An early cell, a list of them, ``"column=value"``, or a gene that is high at the start.
        zero_inflated: Model whether a gene is seen apart from its value where it is.
        published: Fit the R package's model, which has no trunk and keeps every lineage.
        branch_prior: Shape and rate of the Gamma prior on χ, the precision that ties a gene's slopes together. A
            larger shape ÷ rate makes the lineages more alike. By default the rate is learned.
        inference: ``"auto"`` samples by Gibbs up to 4,000 cells, and is variational beyond.
        layer: The layer to read. By default ``"counts"`` where there is one, and else ``X``.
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
    check_key(key_added)
    seed, model = as_seed(rng), _model(branches, published, branch_prior)
    if inference not in ("auto", "gibbs", "variational"):
        raise InputError(f"inference={inference!r} is not 'auto', 'gibbs' or 'variational'.")
    expression = read_expression(adata, layer, scale, named=mask_var)
    start = None if root is None else find_cells(adata, root, "root", expression)
    nuisance = design(adata.obs, adjust, "adjust")
    _check_data(expression, nuisance.matrix, zero_inflated)
    if inference == "auto":
        inference = "gibbs" if adata.n_obs <= MOST_CELLS_IN_MEMORY else "variational"
    affordable_draws(adata.n_obs, 1)  # refuses now what could not be stored
    few = subsample(adata.obs_names, adata.n_obs if inference == "gibbs" else MOST_CELLS_IN_MEMORY, seed)
    if start is not None and not start[few].any():
        few[np.flatnonzero(start)[:10]] = True
    with step("Choosing genes"):
        used, notes = _choose_genes(adata, expression, mask_var, few, seed)
    require_memory(
        40.0 * (1 + zero_inflated) * few.sum() * len(used),
        f"Holding {few.sum():,} cells × {len(used):,} genes",
        "Use inference='variational', or fewer genes.",
    )
    logged = expression.logged(used)
    if few.all():  # one layout, so that the chains do not depend on how the matrix was stored
        logged = Blocks.of(dense(logged.load()))
    prepare = partial(features, adjust=nuisance.matrix, zero_inflated=bool(zero_inflated), detections=not published)
    # BLAS rounds differently on more threads, and chains would grow that into different draws.
    with threadpool_limits(1 if inference == "gibbs" else None, "blas"):
        with step("Finding the lineages"):
            data = prepare(logged)
            fit = draft(model, data.in_memory(few), None if start is None else start[few], seed)
        model, wider = fit.optimum.model, widening(fit)
        with step("Fitting all cells"):
            result = by_gibbs(fit, wider, seed) if inference == "gibbs" else by_variational(fit, data, wider, seed)
    with step("Ranking the genes"):
        varying = np.flatnonzero(expression.survey.varies)
        everything = data if len(used) == len(varying) else prepare(expression.logged(varying))
        moments = Conditional.of(model, result.terms, result.loadings.log_shares).moments()
        genes = gene_table(model, everything, moments, adata.var_names, varying, used)
    if fit.data.damping is not None:
        notes.append(f"{fit.data.damping.read.shape[1]} direction(s) of variation apart from the fork were damped.")
    measures = {"lineages": model.branches, "widening": wider} | result.measures
    if model.branches > 1:
        measures["separation"] = float(fit.support.separation.min())
    state = {
        "lineages": lineage_names(model.branches),
        "split": -float(result.loadings.offset[0]) if model.has_trunk else None,
        "widening": wider,
        "loadings": result.loadings._asdict(),
        "scaling": asdict(data.values.scaling),
        "positive": data.positive and asdict(data.positive),
        "expression": describe_expression(expression, used),
        "adjust": recipe(nuisance),
    }
    settings: dict[str, Any] = {
        "branches": branches,
        "root": root,
        "zero_inflated": zero_inflated,
        "published": published,
    }
    settings |= {"branch_prior": branch_prior, "inference": inference, "rng": seed}
    return store_fit(
        adata,
        key_added,
        model="mfa",
        cells=result.cells,
        genes=genes,
        diagnostics=Diagnostics(findings(fit, branches, result.cells.time, start) + result.findings, measures),
        settings=settings | {"layer": expression.layer, "scale": expression.scale, "adjust": nuisance.formula or None},
        notes=[*expression.notes, *nuisance.notes, *notes],
        state=state,
        parameters=result.parameters,
    )


def place(adata: AnnData, record: Mapping[str, Any], *, layer: str | None, seed: int) -> Placement:
    """Each new cell's posterior under a stored fit."""
    state = record["state"]
    new = read_new_cells(adata, state["expression"], layer)
    positive = Scaling(**state["positive"]) if "positive" in state else None
    data = features(
        new.expression.logged(new.position),
        replay_or_average(adata.obs, state["adjust"], "adjust"),
        zero_inflated=positive is not None,
        scaling=Scaling(**state["scaling"]),
        positive=positive,
    )
    model = _model(len(state["lineages"]), bool(record["settings"]["published"]), None)
    loadings = Loadings(**state["loadings"])
    return placement(model, engines.read_cells(data, loadings), loadings, float(state["widening"]), seed)


def _model(branches: int, published: bool, prior: tuple[float, float] | None) -> Model:
    if isinstance(branches, bool) or not isinstance(branches, int | np.integer) or not 1 <= branches <= MOST_LINEAGES:
        raise InputError(
            f"branches={branches!r} is not a whole number from 1 to {MOST_LINEAGES}. "
            "Give the most that you expect: lineages that the data does not support are left out."
        )
    if prior is None:
        shape, rate = _PUBLISHED_PRIOR if published else _FIRST_PRIOR
        return Model(int(branches), not published, shape, rate, learns_rate=not published)
    numbers = np.asarray(prior)
    if numbers.shape != (2,) or numbers.dtype.kind not in "fiu" or not (np.isfinite(numbers) & (numbers > 0)).all():
        raise InputError(f"branch_prior={prior!r} is not a positive (shape, rate). Try (0.01, 0.01), or leave it out.")
    return Model(int(branches), not published, float(numbers[0]), float(numbers[1]))


def _check_data(expression: Expression, nuisance: Array, zero_inflated: bool) -> None:
    if zero_inflated and expression.survey.low.min() < 0:
        raise InputError(
            f"zero_inflated=True, but gene {expression.genes[expression.survey.low.argmin()]!r} has negative values, "
            "so a zero does not mean that it was missed. Use a layer of counts or unscaled logs."
        )
    if nuisance.shape[1] > len(nuisance) / 2:
        raise InputError(
            f"adjust has {nuisance.shape[1]:,} columns for {len(nuisance):,} cells. Use a coarser grouping."
        )


def _choose_genes(
    adata: AnnData, expression: Expression, mask_var: Mask, few: Array, seed: int
) -> tuple[Array, list[str]]:
    mask, notes = read_mask(adata, mask_var, highly_variable=True)
    used = np.flatnonzero(expression.survey.varies & (True if mask is None else mask))
    if len(used) < _FEWEST_GENES:
        raise InputError(
            f"Only {len(used)} of the chosen genes vary, and a fork needs at least {_FEWEST_GENES}. "
            "Check layer= and mask_var=."
        )
    if mask is not None:
        return used, notes
    # At unit variance, the few cells that have a rare gene would be far outliers.
    common, n_varying = used[expression.survey.detected[used] >= _RARE * adata.n_obs], len(used)
    used = common if len(common) >= _FEWEST_GENES else used
    if len(used) > _MOST_GENES:
        used = used[most_variable(expression.logged(used).rows(few), expression.genes[used], _MOST_GENES, seed)]
    if len(used) < n_varying:
        notes.append(f"The {len(used):,} most variable genes that are not rare are fitted; mask_var= changes that.")
    return used, notes
