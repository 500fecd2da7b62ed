"""`cgplvm`: the nonlinear form of PhenoPath."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from anndata import AnnData

from credtime.arrays import Array, Scale
from credtime.data.design import Formula
from credtime.data.sampling import Seed, as_seed
from credtime.data.standardised import Standardised
from credtime.engine.grid import midpoints
from credtime.errors import InputError
from credtime.fit import ARBITRARY_DIRECTION, Diagnostics, Fit, Placement, affordable_draws
from credtime.genes.null import benjamini_hochberg
from credtime.inputs.cells import Cells, runs_backwards
from credtime.inputs.expression import require_cells
from credtime.inputs.genes import Mask
from credtime.models.cgplvm.fit import apply_bases, best_fit, interaction_pvalues, learn_bases
from credtime.models.cgplvm.model import N_SPLINES, Problem, Solution, ascend, fit_curves, summaries
from credtime.models.phenopath.model import Reading
from credtime.progress import step
from credtime.results.stored import check_key, store_fit
from credtime.tl._cohort import (
    FDR,
    compared_values,
    read_cohort,
    read_covariates,
    restandardise,
    stored_covariates,
    stored_reading,
)
from credtime.tl._interaction_table import signal_findings, verdict_on_tests

_MOST_TERMS = 24


def cgplvm(
    adata: AnnData,
    *,
    covariates: Formula | None = None,
    root: Cells | None = None,
    sample_key: str | None = None,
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
        root: An early cell, ``"column=value"`` or an early gene. It only sets the direction.
        sample_key: The column that names each cell's donor. The donors are then the replicates of the tests.
        layer: The layer to read; by default ``counts`` if there is one.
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
    require_cells(adata)
    check_key(key_added)
    seed, n_draws = as_seed(rng), affordable_draws(adata.n_obs, 1)
    cohort = read_cohort(adata, read_covariates(adata, covariates), sample_key, root, layer, mask_var, adjust, scale)
    matrix, n_adjusted = cohort.covariates.matrix, len(cohort.adjust.names)
    bases = learn_bases(matrix)
    _check_size(bases, adata.n_obs - n_adjusted, cohort.covariates.formula)
    main, terms = apply_bases(matrix, bases)
    with step("Fitting the curves"):
        data, state = cohort.standardised(main)
        problem = Problem(data, terms, bases["bends"])
        few, learned = cohort.some_cells(data, seed)
        solution, n_steps = best_fit(problem._replace(data=few, terms=terms[learned]), n_adjusted, seed)
        if not learned.all():
            solution = ascend(problem, solution._replace(bound=[]), min(n_steps, 128), 2)._replace(bound=solution.bound)
        solution = solution._replace(curves=fit_curves(solution.moments, solution.kernel, problem.bends, lenient=True))
    with step("Placing the cells"):
        time = data.stack(partial(summaries, solution.reading, n_steps, np.zeros(0)), terms)[:, 0]
        if cohort.root is not None and runs_backwards(time, cohort.root):
            solution = _reversed(solution)
        cells = _placement(data, terms, solution.reading, n_steps, n_draws, seed)
    with step("Testing the interactions"):
        keep, findings = cohort.comparable(cells.time)
        n_known = 1 + n_adjusted + main.shape[1]
        pvalues = interaction_pvalues(problem, solution, n_steps, n_known, keep, cohort.donor_codes)
        genes = cohort.table(_gene_columns(solution, pvalues, data.scaling.sd), data)
    explained, doubts = signal_findings(data, solution.moments, solution.curves.coefficients, 1, terms.shape[1])
    findings += [*cohort.findings, *doubts, *verdict_on_tests(genes), *([ARBITRARY_DIRECTION] if root is None else [])]
    rows, shown = compared_values(cohort.covariates)
    shown_main, shown_terms = apply_bases(rows.reshape(-1, matrix.shape[1]), bases)
    state |= {
        "bases": bases,
        "n_steps": n_steps,
        "coefficients": solution.curves.coefficients,
        "precision": solution.curves.precision,
        "information": solution.reading.information,
        "explained": solution.moments.explained,
        "bound": solution.bound,
        "shown": shown
        | {"main": shown_main.reshape(len(rows), 2, -1), "varying": shown_terms[:, 1:].reshape(len(rows), 2, -1)},
    }
    measures = {"bound": solution.bound[-1], "variance_explained": explained, **solution.kernel._asdict()}
    return store_fit(
        adata,
        key_added,
        model="cgplvm",
        cells=cells,
        genes=genes,
        diagnostics=Diagnostics(findings, measures),
        settings=cohort.settings | {"rng": seed},
        notes=cohort.notes,
        state=state,
        obsm={"covariates": matrix},
    )


def place(adata: AnnData, record: Mapping[str, Any], *, layer: str | None, seed: int) -> Placement:
    """Each new cell's posterior under a stored fit. The cells need the fit's covariates."""
    state = record["state"]
    main, terms = apply_bases(stored_covariates(adata, record), state["bases"])
    data, present = restandardise(adata, record, layer, main)
    n_draws = affordable_draws(adata.n_obs, 1)
    return _placement(data, terms, stored_reading(state, present), int(state["n_steps"]), n_draws, seed)


def _placement(data: Standardised, terms: Array, reading: Reading, n_steps: int, n_draws: int, seed: int) -> Placement:
    """Draws are each cell's even quantiles in a random order, so they do not depend on how the data is cut up."""
    levels = np.r_[0.025, 0.975, midpoints(n_draws)]
    order = np.argsort(levels, kind="stable")
    at = 1 + np.argsort(order)
    head, draws, done = np.empty((len(terms), 3)), np.empty((len(terms), n_draws), np.float32), 0
    for part in data.map(partial(summaries, reading, n_steps, levels[order]), terms):
        head[done : done + len(part)], draws[done : done + len(part)] = part[:, [0, *at[:2]]], part[:, at[2:]]
        done += len(part)
    np.random.default_rng(seed).permuted(draws, axis=1, out=draws)
    time, lower, upper = head.T
    return Placement(time, np.minimum(lower, time), np.maximum(upper, time), draws, 1)


def _reversed(solution: Solution) -> Solution:
    """The same fit with time running the other way. The splines are each other's mirror images."""
    moments, curves = solution.moments, solution.curves
    flip = np.arange(len(moments.gram)).reshape(-1, N_SPLINES)[:, ::-1].ravel()
    return solution._replace(
        moments=moments._replace(
            cross=moments.cross[:, flip], gram=moments.gram[flip][:, flip], explained=moments.explained[:, flip]
        ),
        curves=curves._replace(coefficients=curves.coefficients[:, flip], spread=curves.spread[flip][:, flip]),
    )


def _gene_columns(solution: Solution, pvalues: Array, sd: Array) -> dict[str, Array]:
    curves, gram = solution.curves, solution.moments.gram / solution.moments.n_cells
    columns = {"log_bayes_factor": curves.log_bayes_factor}
    for name, part in {"trajectory": slice(N_SPLINES), "interaction": slice(N_SPLINES, None)}.items():
        own = curves.coefficients[:, part]
        columns[name] = sd * np.sqrt(np.maximum(np.sum(own @ gram[part, part] * own, axis=1), 0))
    pvalues = np.where(sd > 0, pvalues, np.nan)
    qvalues = benjamini_hochberg(pvalues)
    significant = (qvalues <= FDR) & (curves.log_bayes_factor > 0)
    return columns | {
        "noise": sd / np.sqrt(curves.precision),
        "pval": pvalues,
        "qval": qvalues,
        "significant": significant,
    }


def _check_size(bases: Mapping[str, Any], n_cells: int, formula: str) -> None:
    n_terms, n_main = len(bases["bends"]), bases["main"].shape[1]
    if n_terms > _MOST_TERMS or n_cells < n_main + 8:
        raise InputError(
            f"covariates={formula!r} needs {n_terms} curves for each gene and {n_main + 8} rows; the limit is "
            f"{_MOST_TERMS} curves. Use fewer covariates, or ct.tl.phenopath with rank=."
        )
