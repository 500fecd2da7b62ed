"""Variational fits to cells in memory, which settle the lineages, the nuisance directions and the priors."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import softmax

from credtime.arrays import Array
from credtime.engine.curve import spline_basis
from credtime.engine.hint_checks import LATE_ROOT
from credtime.models.mfa.cells import moments_at
from credtime.models.mfa.damping import Damping
from credtime.models.mfa.ends import Ends, judge_ends
from credtime.models.mfa.evidence import fit_curved
from credtime.models.mfa.features import Features
from credtime.models.mfa.inference import Optimum, conditional, fit_genes, loadings_on, optimise
from credtime.models.mfa.model import Anchor, Model
from credtime.models.mfa.start import BranchGenes, Start, bent_line, positions, star
from credtime.numerics.ranks import ranks

_DAMPING_ROUNDS = 3
_PASSES_A_ROUND = 5
_MOST_PASSES = 60
_ANCHOR_WEIGHT = 0.5  # of all cells together
_SPLINES = 10
_PATIENCE = 2  # further lineages that are tried after the best number so far


@dataclass(frozen=True)
class Candidate:
    """The fit of one number of lineages. ``data`` is damped as the fit saw it."""

    optimum: Optimum
    data: Features
    moments: Array  # of the cells
    ends: Ends
    log_evidence: float

    @property
    def position(self) -> Array:
        return self.moments[:, 0, 1].sum(axis=1)


def with_most_lineages(model: Model, start: Start, known: BranchGenes, seed: int) -> Candidate:
    """As many of the model's lineages as have ends of their own."""
    while True:
        fit = candidate(model, start, known, seed)
        if fit.ends.are_distinct.all():
            return fit
        model = replace(model, branches=model.branches - 1)


def by_evidence(model: Model, start: Start, known: BranchGenes, seed: int) -> tuple[Candidate, pd.DataFrame]:
    """The number of lineages with the most support, and a table of the numbers that were tried."""
    fits, rows, best = {}, {}, 1
    for branches in range(1, model.branches + 1):
        if branches > best + _PATIENCE:
            break
        fit = fits[branches] = candidate(replace(model, branches=branches), start, known, seed)
        rows[branches] = {"log_evidence": fit.log_evidence, "distinct_ends": bool(fit.ends.are_distinct.all())}
        if rows[branches]["distinct_ends"] and fit.log_evidence > fits[best].log_evidence:
            best = branches
    table = pd.DataFrame.from_dict(rows, "index").rename_axis("branches")
    table["log_evidence"] -= table["log_evidence"].iloc[0]
    table["support"] = softmax(table["log_evidence"].where(table["distinct_ends"], -np.inf))
    return fits[best], table


def candidate(model: Model, start: Start, known: BranchGenes, seed: int) -> Candidate:
    if not model.has_trunk:
        # Any one lineage can take the early cells. The thesis starts from a PC, so keep the fit that follows one best.
        fits = [_fit(model, start, known, seed, early=lineage) for lineage in range(model.branches)]
        components = start.scores / (start.scores.std(axis=0) + 1e-12)
        return max(fits, key=lambda fit: np.abs(fit.position @ components).max() / (fit.position.std() + 1e-12))
    fit = _fit(model, start, known, seed)
    if start.root is not None and np.median(ranks(fit.position)[start.root]) > LATE_ROOT:
        # The trunk has wandered off to other cells. Holding it costs accuracy, so that is done only now.
        return _fit(model, start, known, seed, anchored=True)
    return fit


def smooth_courses(moments: Array) -> Array:
    """A basis for any smooth course along each arm."""
    splines = spline_basis(ranks(moments[:, 0, 1].sum(axis=1)), int(np.clip(len(moments) // 20, 4, _SPLINES)))
    return (moments[:, 0, 2, :, None] * splines[:, None]).reshape(len(moments), -1)


def _fit(
    model: Model, start: Start, known: BranchGenes, seed: int, *, anchored: bool = False, early: int = 0
) -> Candidate:
    random, plain, scores = np.random.default_rng(seed), start.data, start.scores
    if start.root is not None and model.branches == 1:
        ray, distance = bent_line(start.graph, start.root)
    else:
        ray, distance, _ = star(scores, model.branches, start.root_point, random)
    model, ray = known.assign(model, start.values, ray, distance, rooted=start.root is not None)
    arm, position = positions(model, ray, distance, early)
    moments = moments_at(model, arm[:, None], position[:, None])
    model, at = fit_genes(model, plain, moments, learn=True)
    rounds, data = _DAMPING_ROUNDS if model.has_trunk and not plain.masked else 0, plain
    for left in range(rounds, -1, -1):
        if rounds:  # the courses are smooth so that a bend is not taken for a nuisance
            courses = smooth_courses(moments)
            data = plain.damped(Damping.of(start.values, courses, at.precision[0], seed))
        if anchored and start.root_point is not None:
            profile = (np.linalg.pinv(scores).T @ start.root_point) @ start.values  # the PCs hold less noise
            profile = profile if data.damping is None else data.damping.applied(profile)
            model = replace(model, anchor=Anchor(profile, _ANCHOR_WEIGHT * len(scores)))
        model, at = fit_genes(model, data, moments, learn=True)
        optimum = optimise(model, data, at, _PASSES_A_ROUND if left else _MOST_PASSES, learn=True)
        model, at = optimum.model, optimum.at
        moments = conditional(model, data, loadings_on(model, data, at)).moments()
    arm, position = moments[:, 0, 2].argmax(axis=1), moments[:, 0, 1].sum(axis=1)
    curved = fit_curved(scores, arm + (not model.has_trunk), position, model.branches)
    directed = start.root is not None or known.settles_the_trunk
    ends = judge_ends(model, start, arm, position, curved.separation, directed=directed)
    return Candidate(optimum, data, moments, ends, curved.log_evidence)
