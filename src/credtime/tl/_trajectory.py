"""The recommended model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from anndata import AnnData

from credtime.arrays import Scale
from credtime.engine.checks import judge
from credtime.engine.confounders import check_columns
from credtime.engine.folds import GeneFolds
from credtime.engine.place import place
from credtime.errors import listing
from credtime.fit import ARBITRARY_DIRECTION, Diagnostics, Finding, Fit, affordable_draws
from credtime.inputs.cells import CellSpec
from credtime.inputs.ends import Ends, check_branches, label_column, with_ends
from credtime.inputs.expression import require_cells
from credtime.inputs.genes import Mask, read_mask
from credtime.inputs.hints import read_hints
from credtime.inputs.measurements import integrated_embeddings, read_measurements
from credtime.models.trajectory.capture import CAPTURE
from credtime.models.trajectory.fitted import FittedTrajectory
from credtime.models.trajectory.model import Trajectory
from credtime.models.trajectory.names import Names
from credtime.models.trajectory.shape import check_ring
from credtime.numerics.ranks import ranks
from credtime.prepare.formula.design import Formula
from credtime.prepare.genes import GeneChoice
from credtime.prepare.recipe import Preparation, Recipe
from credtime.prepare.sampling import Seed, as_seed
from credtime.runtime.machine import one_blas_thread
from credtime.runtime.progress import step
from credtime.store.stored import check_key, store_fit
from credtime.store.writing import fit_state, gene_table

FEWEST_CELLS = 20
_SAMPLE = 4000  # cells that the curves learn from


def trajectory(
    adata: AnnData,
    *,
    root: CellSpec | None = None,
    branches: int | Literal["auto"] = "auto",
    ends: Ends | None = None,
    labels: str | None = None,
    cycle: bool | None = None,
    capture_time: str | None = None,
    use_rep: str | Sequence[str] | None = None,
    monotone: bool = False,
    layer: str | None = None,
    mask_var: Mask = None,
    adjust: Formula | None = None,
    scale: Scale | None = None,
    key_added: str = "pseudotime",
    rng: Seed = 0,
) -> Fit:
    """Find the shape that the cells follow, and order them along it, with an interval for each.

    The shape is a line, a tree, a loop or none, and is in ``fit.diagnostics.shape``. The genes are split into folds.
    Each fold of genes is left out of one fit, and the fits are pooled. Time runs from 0 to 1 and is the share of cells
    that come earlier.

    Writes the estimate and its 95% interval to ``obs[key]``, ``obs[key_lower]`` and ``obs[key_upper]``, and joint
    draws to ``obsm[key_draws]``. Unless it fits a loop or ``branches=1``, it adds ``obsm[key_fates]``,
    ``obs[key_lineage]``, ``obs[key_segment]`` and the tables ``uns[key]["tree"]`` and ``uns[key]["ends"]``.

    Args:
        adata: Cells × genes, in memory, on disk or backed by Dask.
        root: Where time starts: a cell's name, ``"column=value"``, a gene that is high there, or a list of these.
        branches: ``"auto"`` finds the number of lineages, 1 gives a line, and a larger number is the most to fit.
        ends: Where lineages end, each given like ``root``. A mapping also names them. Each gets its own lineage, and
            no others are fitted unless ``branches`` is a larger number.
        labels: A column of ``obs``. Each lineage is named after the label of its last cells, which never changes the
            fit. By default the column in ``root`` or ``ends``; with none, each lineage's best marker gene.
        cycle: Whether to fit a loop. By default one is fitted if the cells lie on a ring and follow nothing else. An
            interval whose lower end is above its upper end wraps past 1.
        capture_time: A column of ``obs`` with the time at which each cell was collected, as a prior on its time.
        use_rep: One or several keys of ``obsm`` to fit in place of the genes' components. By default an integrated
            embedding, such as Harmony's, is used if there is one and ``adjust`` is not set. ``"X"`` prevents that.
        monotone: Let each coordinate of a line only rise or only fall.
        layer: The layer to read, ``"X"`` or ``"raw"``. By default the one from which counts can be had.
        mask_var: The genes to use: a column of ``var``, names or a mask. By default ``var["highly_variable"]``,
            or else the 2,000 most variable.
        adjust: A formula of nuisance columns of ``obs``, such as ``"donor + percent_mito"``. By default, the
            columns whose names say that they are batches, samples or donors. ``""`` turns that off.
        scale: ``"counts"``, ``"linear"`` or ``"log"``. By default it is told from the values.
        key_added: The key under which the result is stored.
        rng: Seed.

    Returns:
        The fit. Its gene table has each gene's ``fold``, whether it was ``used``, and the share of its variance
        ``explained`` by the time that was fitted without it.

    Example:
        >>> fit = ct.tl.trajectory(adata, root="cell_type=Ductal")
        >>> fit.diagnostics.shape, fit.diagnostics.verdict
    """
    check_key(key_added)
    require_cells(adata, FEWEST_CELLS)
    seed = as_seed(rng)
    affordable_draws(adata.n_obs, 1)  # refuses now what would not fit later
    data = read_measurements(adata, layer, scale, use_rep, offer_integrated=adjust is None, named=mask_var)
    mask, mask_notes = read_mask(adata, mask_var, highly_variable=True)
    hints = read_hints(adata, data.expression, root, capture_time)
    hints = with_ends(adata, hints, ends, data.expression)
    check_branches(branches, len(hints.ends), cycle=cycle, monotone=monotone)
    if labels := label_column(adata, labels, root, ends):
        hints = replace(hints, labels=adata.obs[labels].array)

    with step("Finding components"), one_blas_thread():
        wanted = Preparation(seed, GeneChoice(mask), adjust, _SAMPLE, hints.named, closed=bool(cycle))
        prepared = Recipe.learn(data, wanted)
    may_loop = cycle is None and branches == "auto" and not (hints.ends or monotone)
    closed, of_ring = check_ring(prepared.ring, cycle, may_loop)
    known = {} if hints.capture is None else {CAPTURE: ranks(hints.capture)}
    sample = prepared.sample.knowing(**{name: values[prepared.sample.position] for name, values in known.items()})
    with step("Fitting the gene folds"), one_blas_thread():
        names = Names(adata.obs_names[sample.position], data.gene_names[prepared.used])
        model = GeneFolds(Trajectory(branches, closed, monotone, names))
        fitted = model.fit(sample, hints.take(sample.position), np.random.default_rng(seed))
    assert isinstance(fitted, FittedTrajectory)
    recipe = prepared.recipe.first(fitted.sizes)
    placed = place(fitted, replace(prepared.cells, maps=recipe.maps, known=known))
    with step("Checking the fit"), one_blas_thread():
        explained, diagnostics = judge(fitted, placed, sample, hints)

    findings = [*prepared.findings, *of_ring, *diagnostics.findings, *check_columns(prepared, placed.time)]
    findings, shape = _weighed(findings, diagnostics.shape)
    if unused := [key for key in integrated_embeddings(adata) if key not in (prepared.settings["use_rep"] or ())]:
        message = f"The integrated embedding {listing(unused)} was not used. Set use_rep= (--use-rep) to fit it."
        findings.append(Finding("note", "unused_embedding", message))
    settings = {
        "root": root, "branches": branches, "ends": ends, "labels": labels, "cycle": cycle,
        "period": 1.0 if fitted.closed else None,
        "capture_time": capture_time, "monotone": monotone, "mask_var": mask_var, "rng": seed,
    }  # fmt: skip
    return store_fit(
        adata,
        key_added,
        model="trajectory",
        cells=placed,
        genes=gene_table(adata.var_names, prepared, fitted, hints, {"explained": explained}),
        diagnostics=Diagnostics(findings, diagnostics.measures, shape),
        settings=settings | prepared.settings,
        notes=[*prepared.notes, *mask_notes],
        state=fit_state(recipe, fitted),
        **fitted.slots(placed),
    )


def _weighed(findings: list[Finding], shape: str | None) -> tuple[list[Finding], str | None]:
    """Where there is no trajectory, its shape needs no comment."""
    codes = [finding.code for finding in findings]
    if codes.count(ARBITRARY_DIRECTION.code) > 1:  # the other one names candidates for a root
        findings = [finding for finding in findings if finding != ARBITRARY_DIRECTION]
    if "no_trajectory" not in codes:
        return findings, shape
    return [finding for finding in findings if finding.code not in ("fork", "uncertain_shape", "lineages")], "none"
