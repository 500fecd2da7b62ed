"""Whether to trust a fit with gene folds, in plain words."""

import numpy as np
from scipy import sparse

from credtime.arrays import Array
from credtime.engine.contract import Fitted, Hints
from credtime.engine.curve import spline_basis
from credtime.engine.hint_checks import check_hints
from credtime.fit import ARBITRARY_DIRECTION, Diagnostics, Finding, Placement
from credtime.numerics.pca import orthonormal
from credtime.numerics.ranks import ranks
from credtime.prepare.cells import Cells
from credtime.prepare.coordinates import depth_columns
from credtime.runtime.blocks import Block, squared

_CONFOUNDED = 0.5


def judge(fitted: Fitted, placed: Placement, sample: Cells, hints: Hints) -> tuple[Array, Diagnostics]:
    """The share of each used gene that is `explained`, and the common checks joined with the model's own.

    ``placed`` and ``hints`` cover every cell. Most checks read only the ``sample``, which is in memory.
    """
    assert placed.by_fold is not None
    by_fold, time = placed.by_fold[sample.position], placed.time[sample.position]
    width = float(np.median((placed.upper - placed.lower)[sample.position] % 1))
    results, share = [check_agreement(by_fold, width, fitted.closed)], np.zeros(0)
    if len(sample.genes):
        logged, depth = sample.matrix, depth_columns(sample.size)
        share, chance = explained(logged, sample.gene_folds, by_fold, np.hstack([depth, sample.design]), fitted.closed)
        if (told := share_told(time, sample.design)) > _CONFOUNDED:  # the batches may be the time points
            results.append(check_batches(told, _beyond_chance(share, chance)))
            share, chance = explained(logged, sample.gene_folds, by_fold, depth, fitted.closed)
        results.append(check_depth(time, sample.size))
        if not sample.embedded.size:
            results.insert(0, check_signal(share, chance))
    findings = [finding for _, found in results for finding in found]
    if hints.root is not None and not fitted.closed:
        findings += check_root(placed.time, placed.lower, hints.root)
    if not fitted.closed:
        points = sample.coordinates[0] if sample.coordinates else np.zeros((len(sample), 0))
        findings += check_hints(hints, placed.time, placed.lower, points, sample.position)
    findings += check_direction(hints, fitted.closed)
    measures = {name: value for measured, _ in results for name, value in measured.items()}
    return share, Diagnostics(findings, measures) + fitted.checks()


def check_direction(hints: Hints, closed: bool) -> list[Finding]:
    if hints.capture is not None:
        return []
    if hints.root is None and (closed or not hints.ends):
        return [ARBITRARY_DIRECTION]
    message = "The root sets phase 0, but the direction around the cycle is arbitrary. capture_time= sets it."
    return [Finding("note", "cycle_direction", message)] if closed else []


def explained(logged: Block, fold_of_gene: Array, by_fold: Array, nuisance: Array, closed: bool) -> tuple[Array, float]:
    """The share of each gene's variance that follows the time fitted without it, and the share due to chance."""
    n_cells = logged.shape[0]
    known = orthonormal(np.column_stack([np.ones(n_cells), nuisance]))
    splines = (spline_basis(ranks(time), 5, periodic=closed) for time in by_fold.T)
    bases = [orthonormal(basis - known @ (known.T @ basis)) for basis in splines]
    if not sparse.issparse(logged):  # a mean may dwarf the spread
        logged = logged - logged.mean(axis=0)
    squares = np.square(logged.T @ np.hstack([known, *bases]))
    fold_of_column = np.repeat(np.arange(-1, len(bases)), [basis.shape[1] for basis in (known, *bases)])
    total = np.ones(n_cells, np.float32) @ squared(logged) - squares[:, fold_of_column < 0].sum(axis=1)
    share = (squares * (fold_of_column == fold_of_gene[:, None])).sum(axis=1) / np.maximum(total, 1e-12)
    size = bases[-1].shape[1]
    return share.clip(0, 1).astype(float), size / max(n_cells - known.shape[1], size, 1)


def check_signal(share: Array, chance: float) -> tuple[dict[str, float], list[Finding]]:
    """Do genes change along an order that they had no part in?"""
    excess = float(share.mean() - chance)
    findings = []
    if not _beyond_chance(share, chance) or excess < 0.002:
        message = (
            "No trajectory was found: genes left out of the fit do not change along it by more than chance. "
            "The order is probably noise. Check that the cells span a process, and that its genes are in the data."
        )
        findings.append(Finding("unreliable", "no_trajectory", message))
    return {"held_out_variance": excess}, findings


def check_batches(told: float, holds_within: bool) -> tuple[dict[str, float], list[Finding]]:
    """Where the order follows the batches, do genes also change along it within a batch?"""
    message = (
        f"The order only tells the batches apart: they explain {told:.0%} of it, and within a batch no genes follow "
        "it. If the batches are stages, read it as their order. If not, it is a batch effect."
    )
    return {"batch_share": told}, [] if holds_within else [Finding("caution", "only_batches", message)]


def _beyond_chance(share: Array, chance: float) -> bool:
    return bool(share.mean() - chance > 5 * chance * np.sqrt(0.5 / len(share)))  # a share is about chance·χ²(4)/4


def check_agreement(by_fold: Array, width: float, closed: bool) -> tuple[dict[str, float], list[Finding]]:
    """Do the gene folds order the cells alike?"""
    if closed:
        phase = np.exp(2j * np.pi * by_fold)
        pairs = (phase.conj().T @ phase).real / len(phase)
    else:
        pairs = np.nan_to_num(np.corrcoef([ranks(time) for time in by_fold.T]))
    to_others = (pairs.sum(axis=0) - np.diag(pairs)) / (len(pairs) - 1)
    agreement, worst = float(to_others.mean()), float(to_others.min())
    findings = []
    if agreement < 0.85 or worst < 0.6:
        message = (
            f"The gene folds disagree about the order: their times correlate at {agreement:.2f} on average, and "
            f"{worst:.2f} for the worst fold. The intervals include this. Name any batches in adjust=, "
            "or fit a subset of the cells that follows one process."
        )
        findings.append(Finding("unreliable" if agreement < 0.6 else "caution", "folds_disagree", message))
    elif width > 0.5:  # in the gauntlet's generator, the width at which ρ falls to about 0.9
        message = (
            f"The signal is weak: a typical interval spans {width:.0%} of the trajectory. Read the order coarsely."
        )
        findings.append(Finding("caution", "wide", message))
    return {"fold_agreement": agreement, "worst_fold_agreement": worst, "median_width": width}, findings


def check_root(time: Array, lower: Array, root: Array) -> list[Finding]:
    before = float(np.mean(time < np.median(time[root])))
    if before < 0.3 + root.mean() / 2 or np.median(lower[root]) < 0.15:
        return []
    message = (
        f"The root is not at an end: {before:.0%} of the cells come before it. Check the root; if lineages leave it "
        "in several directions, leave out branches=1."
    )
    return [Finding("caution", "root_inside", message)]


def check_depth(time: Array, size: Array) -> tuple[dict[str, float], list[Finding]]:
    if np.ptp(size) == 0 or np.ptp(time) == 0:
        return {}, []
    correlation = float(np.corrcoef(ranks(time), ranks(size))[0, 1])
    message = (
        f"The order follows sequencing depth (correlation {correlation:.2f}). If that is not biology, add the cells' "
        "log total counts to adjust=."
    )
    return {"depth_correlation": correlation}, [Finding("caution", "depth", message)] if abs(correlation) > 0.8 else []


def share_told(time: Array, columns: Array) -> float:
    """The share of the variance of time that these columns explain."""
    centred = time - time.mean()
    return float(np.square(orthonormal(columns - columns.mean(axis=0)).T @ centred).sum() / (centred @ centred + 1e-30))
