"""The recommended model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from anndata import AnnData

from credtime.arrays import Scale
from credtime.data.design import Formula
from credtime.data.genes import GeneChoice
from credtime.data.ranks import ranks
from credtime.data.recipe import Preparation, Recipe
from credtime.data.sampling import Seed, as_seed
from credtime.engine.checks import judge
from credtime.engine.confounders import check_columns
from credtime.engine.folds import GeneFolds
from credtime.engine.place import place
from credtime.errors import InputError, listing
from credtime.fit import Diagnostics, Finding, Fit, affordable_draws
from credtime.inputs.cells import Cells
from credtime.inputs.expression import require_cells
from credtime.inputs.genes import Mask, read_mask
from credtime.inputs.hints import read_hints
from credtime.inputs.measurements import integrated_embeddings, read_measurements
from credtime.models.trajectory.model import FittedTrajectory, Trajectory
from credtime.progress import step
from credtime.results.stored import check_key, store_fit
from credtime.results.writing import fit_state, gene_table
from credtime.tl._branches import Ends, read_branches

FEWEST_CELLS = 20
_LINE_CELLS, _TREE_CELLS = 3000, 4000


def trajectory(
    adata: AnnData,
    *,
    root: Cells | None = None,
    branches: int | Literal["auto"] = 1,
    ends: Ends | None = None,
    cycle: bool = False,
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
    """Order cells along a line, a tree or a loop, with an interval for each.

    The genes are split into folds. A curve is fitted without each fold, and the draws are pooled. Time runs from 0
    to 1 and is the share of cells that come earlier.

    Writes the estimate and its 95% interval to ``obs[key]``, ``obs[key_lower]`` and ``obs[key_upper]``, and joint
    draws to ``obsm[key_draws]``. With branches it adds ``obsm[key_fates]`` and ``obs[key_lineage]``.

    Args:
        adata: Cells × genes, in memory, on disk or backed by Dask.
        root: Where time starts: a cell's name, ``"column=value"``, a gene that is high there, or a list of these.
        branches: The most lineages to fit, or ``"auto"``. Those that the data does not support are dropped.
        ends: Where lineages end, each given like ``root``. A mapping also names them.
        cycle: Fit a closed curve. An interval whose lower end is above its upper end wraps past 1.
        capture_time: A column of ``obs`` with the time at which each cell was collected, as a prior on its time.
        use_rep: One or several keys of ``obsm`` to fit in place of the genes' components. By default an integrated
            embedding, such as Harmony's, is used if there is one and ``adjust`` is not set. ``"X"`` prevents that.
        monotone: Let each coordinate of a line only rise or only fall.
        layer: The layer to read, ``"X"`` or ``"raw"``. By default the one from which counts can be had.
        mask_var: The genes to use: a column of ``var``, names or a mask. By default ``var["highly_variable"]``,
            or else the 2,000 most variable.
        adjust: A formula of nuisance columns of ``obs``, such as ``"donor + percent_mito"``.
        scale: ``"counts"``, ``"linear"`` or ``"log"``. By default it is told from the values.
        key_added: The key under which the result is stored.
        rng: Seed.

    Returns:
        The fit. Its gene table has each gene's ``fold``, whether it was ``used``, and the share of its variance
        ``explained`` by the time that was fitted without it.

    Example:
        >>> adata = ct.datasets.myoblasts()
        >>> fit = ct.tl.trajectory(adata, root="hours=0")
        >>> fit.diagnostics.verdict
    """
    check_key(key_added)
    require_cells(adata, FEWEST_CELLS)
    seed = as_seed(rng)
    if cycle and monotone:
        raise InputError("A cycle cannot be monotone. Set only one of cycle= and monotone=.")
    affordable_draws(adata.n_obs, 1)  # refuses now what would not fit later
    data = read_measurements(adata, layer, scale, use_rep, offer_integrated=adjust is None, named=mask_var)
    mask, mask_notes = read_mask(adata, mask_var, highly_variable=True)
    hints = read_hints(adata, data.expression, root, capture_time)
    count, end_cells = read_branches(adata, branches, ends, hints.root, data.expression, one_line=cycle or monotone)
    hints = replace(hints, ends=end_cells)

    n_sample = _TREE_CELLS if count > 1 else _LINE_CELLS
    with step("Finding components"):
        prepared = Recipe.learn(data, Preparation(seed, GeneChoice(mask), adjust, n_sample, hints.named, closed=cycle))
    known = {} if hints.capture is None else {"capture_rank": ranks(hints.capture)}
    sample = prepared.sample.knowing(**{name: values[prepared.sample.position] for name, values in known.items()})
    with step("Fitting the gene folds"):
        model = GeneFolds(Trajectory(branches, count, cycle, monotone))
        fitted = model.fit(sample, hints.take(sample.position), np.random.default_rng(seed))
    assert isinstance(fitted, FittedTrajectory)
    recipe = prepared.recipe.first([size - len(known) * (1 + cycle) for size in fitted.n_coordinates])
    placed = place(fitted, replace(prepared.cells, maps=recipe.maps, known=known))
    with step("Checking the fit"):
        explained, diagnostics = judge(fitted, placed, sample, hints)

    findings = [*prepared.findings, *diagnostics.findings, *check_columns(prepared, placed.time)]
    if any(finding.code == "no_trajectory" for finding in findings):
        findings = [finding for finding in findings if finding.code != "fork"]
    if unused := [key for key in integrated_embeddings(adata) if key not in (prepared.settings["use_rep"] or ())]:
        message = f"The integrated embedding {listing(unused)} was not used. Set use_rep= (--use-rep) to fit it."
        findings.append(Finding("note", "unused_embedding", message))
    settings = {
        "root": root, "branches": branches, "ends": ends, "cycle": cycle, "period": 1.0 if cycle else None,
        "capture_time": capture_time, "monotone": monotone, "mask_var": mask_var, "rng": seed,
    }  # fmt: skip
    return store_fit(
        adata,
        key_added,
        model="trajectory",
        cells=placed,
        genes=gene_table(adata.var_names, prepared, fitted, hints, {"explained": explained}),
        diagnostics=Diagnostics(findings, diagnostics.measures),
        settings=settings | prepared.settings,
        notes=[*prepared.notes, *mask_notes],
        state=fit_state(recipe, fitted),
        **fitted.slots(placed),
    )
