"""`phenopath`: how conditions, phenotypes and survival change a trajectory."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
from anndata import AnnData

from credtime.arrays import Array, Scale
from credtime.data.design import Formula
from credtime.data.sampling import Seed, as_seed
from credtime.data.standardised import Standardised
from credtime.errors import InputError
from credtime.fit import ARBITRARY_DIRECTION, Diagnostics, Finding, Fit, Placement, affordable_draws
from credtime.inputs.cells import Cells, runs_backwards
from credtime.inputs.columns import read_numbers
from credtime.inputs.expression import require_cells
from credtime.inputs.genes import Mask
from credtime.models.phenopath.draws import placement, sampled_deviations
from credtime.models.phenopath.fit import (
    Columns,
    Fitted,
    TimePrior,
    aligned_fit,
    blind_score,
    extend,
    interaction_tests,
    rough_fit,
)
from credtime.models.phenopath.model import Times
from credtime.progress import step
from credtime.results.stored import check_key, store_fit
from credtime.tl._cohort import (
    Cohort,
    compared_values,
    read_cohort,
    read_covariates,
    read_donors,
    restandardise,
    stored_covariates,
    stored_reading,
)
from credtime.tl._interaction_table import interaction_table, signal_findings, verdict_on_tests
from credtime.tl._survival import TimeUnit, read_survival

_GIBBS_CHAINS = 4


def phenopath(
    adata: AnnData,
    *,
    covariates: Formula | None = None,
    survival: Sequence[str] | None = None,
    sample_key: str | None = None,
    root: Cells | None = None,
    capture_time: str | None = None,
    age: str | None = None,
    time_unit: TimeUnit | None = None,
    dimensions: int = 1,
    rank: int | None = None,
    inference: Literal["variational", "gibbs"] = "variational",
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
        sample_key: The column that names each cell's donor. The donors are then the replicates.
        root: An early cell, ``"column=value"`` or an early gene. It only sets the direction.
        capture_time: A numeric column that starts the fit, sets its direction and informs each cell's prior.
        age: A column of ages in years at the start of follow-up. No imputed life then passes 115 years.
        time_unit: That of the survival times, needed with ``age``.
        dimensions: Latent dimensions. The first is the pseudotime.
        rank: With many covariates, let them interact through only this many learned combinations.
        inference: ``"gibbs"`` draws the times by sampling, as a slow check on the variational fit.
        layer: The layer to read; by default ``counts`` if there is one.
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
    require_cells(adata)
    check_key(key_added)
    _check_options(dimensions, rank, inference, survival, age)
    seed, terms = as_seed(rng), read_covariates(adata, covariates)
    n_chains = _GIBBS_CHAINS if inference == "gibbs" else 1
    n_draws = affordable_draws(adata.n_obs, n_chains) * n_chains
    lives = None
    if survival is not None:
        donors = read_donors(adata, sample_key)
        lives = read_survival(adata, survival, age, time_unit, None if donors is None else donors.codes, seed)
        terms = replace(terms, matrix=np.column_stack([terms.matrix, lives.values]), names=(*terms.names, lives.name))
    capture = _read_capture(adata, capture_time)
    cohort = read_cohort(adata, terms, sample_key, root, layer, mask_var, adjust, scale)
    _check_size(cohort, dimensions)
    units = {"centre": terms.matrix.mean(axis=0), "sd": terms.matrix.std(axis=0)}
    units |= {"capture_centre": capture.mean(axis=0), "capture_sd": capture.std(axis=0)}
    main = (terms.matrix - units["centre"]) / units["sd"]
    with step("Fitting PhenoPath"):
        data, state = cohort.standardised(main)
        first = 1 + len(cohort.adjust.names)
        columns = _columns(data, first, main, (capture - units["capture_centre"]) / units["capture_sd"])
        # How far log(1 + value / size) moves with the log of the size factor.
        depth = -np.expm1(-data.scaling.mean) * data.scaling.inverse_sd if cohort.expression.depth else None
        few, learned = cohort.some_cells(data, seed)
        rough = rough_fit(few, Columns(*(part[learned] for part in columns)), dimensions, rank, seed)
        rough = rough if learned.all() else extend(rough, data, columns)
        backwards = partial(_backwards, cohort.root, capture)
        problem, solution, prior, paced = fitted = aligned_fit(rough, data, columns, rank, depth, backwards)
    with step("Testing the interactions"):
        keep, findings = cohort.comparable(capture[:, 0] if paced else solution.times.mean[:, 0])
        score = blind_score(fitted, few, columns.capture)
        tests = interaction_tests(fitted, score, first + main.shape[1], keep, cohort.donor_codes, depth)
        genes = interaction_table(cohort, problem, solution, prior, tests, units["sd"])
    measures, doubts = _check_fit(fitted)
    findings += [*cohort.findings, *doubts, *verdict_on_tests(genes), *(lives.findings if lives else [])]
    findings += [ARBITRARY_DIRECTION] if root is None and capture_time is None else []
    deviations = None
    if inference == "gibbs":
        from credtime.engine.convergence import check_chains

        with step("Sampling"):
            deviations = sampled_deviations(problem, solution, n_chains, n_draws, seed)
        mixing, doubts = check_chains(deviations.reshape(adata.n_obs, n_chains, -1).transpose(1, 2, 0))
        measures, findings = measures | mixing, findings + doubts
    rows, shown = compared_values(terms)
    state["covariates"]["names"] = list(terms.names[: len(terms.names) - (lives is not None)])
    state |= {
        "units": units,
        "prior": prior._asdict(),
        "coefficients": solution.genes.coefficients,
        "precision": solution.genes.precision,
        "information": solution.genes.reading(solution.moments.explained).information,
        "explained": solution.moments.explained,
        "mixing": solution.genes.mixing[1:, 1:] / units["sd"] if rank else None,
        "bound": solution.bound,
        "shown": shown | dict.fromkeys(("main", "varying"), (rows - units["centre"]) / units["sd"]),
        "survival": lives.state if lives else None,
    }
    options: dict[str, Any] = {"survival": survival, "capture_time": capture_time, "age": age, "time_unit": time_unit}
    options |= {"dimensions": dimensions, "rank": rank, "inference": inference, "rng": seed}
    latent = {"latent": solution.times.mean, "latent_sd": np.sqrt(solution.times.variance)} if dimensions > 1 else {}
    return store_fit(
        adata,
        key_added,
        model="phenopath",
        cells=placement(solution.times, columns, prior, n_draws, seed, deviations, n_chains),
        genes=genes,
        diagnostics=Diagnostics(findings, measures),
        settings=cohort.settings | options,
        notes=cohort.notes + (lives.notes if lives else []),
        state=state,
        obs=lives.obs if lives else None,
        obsm={"covariates": terms.matrix, **latent},
    )


def place(adata: AnnData, record: Mapping[str, Any], *, layer: str | None, seed: int) -> Placement:
    """Each new cell's posterior under a stored fit. The cells need the fit's covariates."""
    state, units, capture_time = record["state"], record["state"]["units"], record["settings"].get("capture_time")
    matrix = stored_covariates(adata, record)
    main = np.nan_to_num((matrix - units["centre"]) / units["sd"])
    data, present = restandardise(adata, record, layer, main)
    capture = np.full((adata.n_obs, len(units["capture_sd"])), np.nan)
    if capture_time is not None and capture_time in adata.obs:
        capture[:, 0] = read_numbers(adata, capture_time, "capture_time")
    capture = (capture - units["capture_centre"]) / units["capture_sd"]
    columns = _columns(data, 1 + len(state["adjust"]["names"]), main, np.nan_to_num(capture))
    prior = TimePrior(**state["prior"])
    mean, variance = prior.of(columns)
    variance[np.isnan(capture).any(axis=1)] = 1
    parts = list(data.map(stored_reading(state, present).times, columns.terms, mean, variance))
    times = Times(*(np.concatenate(part) for part in zip(*parts, strict=True)))
    return placement(times, columns, prior, affordable_draws(adata.n_obs, 1), seed)


def _columns(data: Standardised, first: int, main: Array, capture: Array) -> Columns:
    return Columns(np.column_stack([np.ones(len(main)), main]), data.nuisance[:, first:], capture)


def _backwards(root: Array | None, capture: Array, time: Array) -> bool:
    if root is not None:
        return runs_backwards(time, root)
    return bool(np.sum((time - time.mean()) @ capture) < 0)


def _read_capture(adata: AnnData, name: str | None) -> Array:
    if name is None:
        return np.zeros((adata.n_obs, 0))
    times = read_numbers(adata, name, "capture_time")
    if not np.isfinite(times).all():
        raise InputError(
            f"capture_time: column {name!r} has no value for cell {adata.obs_names[~np.isfinite(times)][0]!r}. Fill "
            "it in, or leave such cells out."
        )
    if np.ptp(times) == 0:
        raise InputError(f"capture_time: column {name!r} is the same in every cell. Leave capture_time= out.")
    return times[:, None]


def _check_options(dimensions: int, rank: int | None, inference: str, survival: object, age: str | None) -> None:
    for name, value in {"dimensions": dimensions, "rank": 1 if rank is None else rank}.items():
        if not isinstance(value, int | np.integer) or value < 1:
            raise InputError(f"{name}={value!r} is not a whole number from 1 up.")
    if inference not in ("variational", "gibbs"):
        raise InputError(f"inference={inference!r} is not 'variational' or 'gibbs'.")
    if age is not None and survival is None:
        raise InputError(f"age={age!r} only limits imputed survival times. Give survival=, or use covariates={age!r}.")


def _check_size(cohort: Cohort, dimensions: int) -> None:
    n_cells, n_terms = cohort.covariates.matrix.shape
    needed = (1 + n_terms) * (1 + dimensions) + len(cohort.adjust.names) + 3
    if n_cells < needed or len(cohort.genes) <= dimensions:
        raise InputError(
            f"{n_terms} terms ({cohort.covariates.formula!r}) in {dimensions} dimensions need {needed} rows and "
            f"{dimensions + 1} genes, and there are {n_cells:,} and {len(cohort.genes):,}. Use fewer of either."
        )


def _check_fit(fitted: Fitted) -> tuple[dict[str, float], list[Finding]]:
    problem, solution = fitted.problem, fitted.solution
    width = solution.times.mean.shape[1]
    explained, findings = signal_findings(
        problem.data, solution.moments, solution.genes.coefficients, width, solution.genes.free.shape[1]
    )
    if fitted.paced:
        message = (
            "The conditions move along the trajectory at different paces, so they are compared at equal capture "
            "times, and a gene that only follows the faster one counts as interacting."
        )
        findings.append(Finding("note", "paces_differ", message))
    if not solution.converged:
        message = (
            "The times were still moving when the iterations ran out, so two trends in the data are about equally "
            "strong. Try dimensions=2, capture_time= or mask_var=."
        )
        findings.append(Finding("caution", "not_converged", message))
    return {"bound": solution.bound[-1], "iterations": len(solution.bound), "variance_explained": explained}, findings
