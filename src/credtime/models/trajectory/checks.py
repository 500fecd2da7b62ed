"""Whether to trust a trajectory, in plain words."""

import numpy as np

from credtime.arrays import Array
from credtime.data.ranks import ranks
from credtime.engine.curve import spline_basis
from credtime.engine.graph import WIDE_GAP
from credtime.fit import Finding
from credtime.machine import in_parallel
from credtime.models.trajectory.folds import Fold
from credtime.models.trajectory.lineages import find_tree

_FORK_CELLS = 1000
_PLAIN_FORK = 5.5  # noise sd: a warning that nobody asked for needs more than a lineage that somebody did


def explained(logged: Array, fold_of_gene: Array, by_fold: Array, nuisance: Array, closed: bool) -> tuple[Array, float]:
    """The share of each gene's variance that follows the time fitted without it, and the share due to chance."""
    n_cells = len(logged)
    known = _span(np.column_stack([np.ones(n_cells), nuisance]))
    share, size = np.zeros(logged.shape[1]), 0
    for fold, time in enumerate(by_fold.T):
        basis = spline_basis(ranks(time), 5, periodic=closed)
        basis = _span(basis - known @ (known.T @ basis))
        genes = logged.compress(fold_of_gene == fold, axis=1)
        genes -= genes.mean(axis=0)
        total = np.einsum("ij,ij->j", genes, genes) - np.square(known.T @ genes).sum(axis=0)
        share[fold_of_gene == fold] = np.square(basis.T @ genes).sum(axis=0) / np.maximum(total, 1e-12)
        size = basis.shape[1]
    return share.clip(0, 1), size / max(n_cells - known.shape[1], size, 1)


def check_signal(share: Array, chance: float) -> tuple[dict[str, float], list[Finding]]:
    """Do genes change along an order that they had no part in?"""
    excess = float(share.mean() - chance)
    score = excess / (chance * np.sqrt(0.5 / len(share)) + 1e-12)  # a share is about chance·χ²(4)/4
    findings = []
    if score < 5 or excess < 0.002:
        message = (
            "No trajectory was found: genes left out of the fit do not change along it by more than chance. "
            "The order is probably noise. Check that the cells span a process, and that its genes are in the data."
        )
        findings.append(Finding("unreliable", "no_trajectory", message))
    return {"held_out_variance": excess}, findings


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
            f"{worst:.2f} for the worst fold. The intervals include this. Try adjust= for batches, branches='auto', "
            "or a subset of the cells that follows one process."
        )
        findings.append(Finding("unreliable" if agreement < 0.6 else "caution", "folds_disagree", message))
    elif width > 0.5:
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
        "in several directions, set branches='auto'."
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
    return {"depth_correlation": correlation}, [Finding("caution", "depth", message)] * (abs(correlation) > 0.8)


def check_gap(folds: list[Fold]) -> tuple[dict[str, float], list[Finding]]:
    gap = float(np.median([fold.gap for fold in folds]))
    message = (
        f"The cells form separate islands, with a gap of {gap:.1f} times the usual distance between neighbours. "
        "The order across the gap is a guess. Remove unrelated cell types, or set adjust= if the islands are batches."
    )
    return {"gap": gap}, [Finding("caution", "gap", message)] * (gap > WIDE_GAP)


def check_fork(folds: list[Fold]) -> list[Finding]:
    """Was one lineage fitted to a fork? Looks for a second, on fewer cells and folds."""

    def forks(fold: Fold) -> bool:
        keep = np.union1d(np.arange(min(len(fold.start), _FORK_CELLS)), fold.cloud.anchors[:20])
        return find_tree(fold.cloud.take(keep), fold.start[keep], 2, [], support=_PLAIN_FORK)[0].lineages.shape[1] > 1

    votes = list(in_parallel(forks, folds[:2]))
    if votes[0] != votes[1]:
        votes = [forks(folds[2])]
    message = (
        "One lineage was fitted, but the cells seem to fork. Times on different branches may not be comparable. "
        "Set branches='auto' (--branches auto)."
    )
    return [Finding("caution", "fork", message)] * votes[0]


def _span(columns: Array) -> Array:
    vectors, values, _ = np.linalg.svd(columns, full_matrices=False)
    return vectors[:, values > 1e-6 * values[0]].astype(np.float32)
