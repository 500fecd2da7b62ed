"""Whether to trust a fit, in plain words: the checks that every model gets."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from credtime.arrays import Array
from credtime.engine.confounders import check_columns, check_depth
from credtime.engine.contract import Fitted, Hints
from credtime.engine.curve import spline_basis
from credtime.engine.hint_checks import check_direction, check_hints
from credtime.fit import Diagnostics, Finding, Placement
from credtime.numerics.circle import on_circle
from credtime.numerics.ranks import ranks
from credtime.numerics.whitening import orthonormal
from credtime.prepare.cells import Cells
from credtime.prepare.nuisance.depth import depth_columns
from credtime.prepare.recipe import Prepared
from credtime.runtime.blocks import Block, squared

_WIDE = 0.5  # of the order: in simulations, the width at which ρ falls to about 0.9
_CONFOUNDED = 0.5


def check_fit(
    fitted: Fitted, placed: Placement, prepared: Prepared, hints: Hints, settings: Mapping[str, Any]
) -> tuple[dict[str, Array], Diagnostics]:
    """Columns for the used genes, and the common checks.

    ``placed`` and ``hints`` cover every cell. Most checks read only the sample, which is in memory.
    """
    sample = prepared.sample
    time = placed.time[sample.position]
    pooled = placed.pooled_times(sample.position)

    def as_share(times: Array) -> Array:
        """Of the cells that come earlier, so that one limit serves every model's scale."""
        return np.searchsorted(pooled, times.astype(pooled.dtype)) / len(pooled)

    by_gene: dict[str, Array] = {}
    found = Diagnostics()
    if placed.by_fold is not None:
        by_fold = placed.by_fold[sample.position]
        by_gene["explained"], found = check_held_out_genes(sample, time, by_fold, fitted.closed)
        found += check_agreement(by_fold, fitted.closed)
    widths = as_share(placed.upper[sample.position]) - as_share(placed.lower[sample.position])
    found += check_width(widths, fitted.closed, is_explained=found.has("folds_disagree"))
    found += check_depth(time, sample.size)
    earliest = np.zeros(0) if hints.root is None else as_share(placed.lower[hints.root])
    findings = [] if fitted.closed else check_hints(hints, placed.time, earliest, prepared)
    findings += check_direction(hints, fitted)
    findings += check_columns(prepared, placed, settings, has_gap=fitted.checks().has("gap"))
    return by_gene, found + Diagnostics(findings)


def check_width(widths: Array, closed: bool, *, is_explained: bool) -> Diagnostics:
    width = float(np.median(widths % 1 if closed else widths))
    message = f"The signal is weak: a typical interval spans {width:.0%} of the trajectory. Read the order coarsely."
    findings = [Finding("caution", "wide", message)] if width > _WIDE and not is_explained else []
    return Diagnostics(findings, {"median_width": width})


def check_held_out_genes(sample: Cells, time: Array, by_fold: Array, closed: bool) -> tuple[Array, Diagnostics]:
    """The share of each used gene that is `explained`, and what that says of the order."""
    found = Diagnostics()
    if not len(sample.genes):
        return np.zeros(0), found
    depth = depth_columns(sample.size)
    share, chance = explained(sample.matrix, sample.gene_folds, by_fold, np.hstack([depth, sample.design]), closed)
    if (batch_share := _r_squared(time, sample.design)) > _CONFOUNDED:  # the batches may be the time points
        found = check_batches(batch_share, _beyond_chance(share, chance))
        share, chance = explained(sample.matrix, sample.gene_folds, by_fold, depth, closed)
    return share, found if sample.embedded.size else check_signal(share, chance) + found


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


def check_signal(share: Array, chance: float) -> Diagnostics:
    """Do genes change along an order that they had no part in?"""
    excess = float(share.mean() - chance)
    findings = []
    if not _beyond_chance(share, chance) or excess < 0.002:
        message = (
            "No trajectory was found: genes left out of the fit do not change along it by more than chance. "
            "The order is probably noise. Check that the cells span a process, and that its genes are in the data."
        )
        findings.append(Finding("unreliable", "no_trajectory", message))
    return Diagnostics(findings, {"held_out_variance": excess})


def check_batches(share: float, holds_within: bool) -> Diagnostics:
    """Where the order follows the batches, do genes also change along it within a batch?"""
    message = (
        f"The order only tells the batches apart: they explain {share:.0%} of it, and within a batch no genes follow "
        "it. If the batches are stages, read it as their order. If not, it is a batch effect."
    )
    return Diagnostics([] if holds_within else [Finding("caution", "only_batches", message)], {"batch_share": share})


def _beyond_chance(share: Array, chance: float) -> bool:
    return bool(share.mean() - chance > 5 * chance * np.sqrt(0.5 / len(share)))  # a share is about chance·χ²(4)/4


def check_agreement(by_fold: Array, closed: bool) -> Diagnostics:
    """Do the gene folds order the cells alike?"""
    if closed:
        phase = on_circle(by_fold)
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
    return Diagnostics(findings, {"fold_agreement": agreement, "worst_fold_agreement": worst})


def _r_squared(time: Array, columns: Array) -> float:
    centred = time - time.mean()
    return float(np.square(orthonormal(columns - columns.mean(axis=0)).T @ centred).sum() / (centred @ centred + 1e-30))
