"""The recommended model."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

import pandas as pd
from anndata import AnnData

from credtime.arrays import Scale
from credtime.fit import Fit
from credtime.inputs.ends import (
    Ends,
    Kinship,
    Root,
    as_ends,
    check_branches,
    label_column,
    read_clades,
    with_ends,
    with_starts,
)
from credtime.inputs.genes import Mask
from credtime.inputs.hints import read_clues
from credtime.inputs.measurements import read_measurements
from credtime.models.trajectory.capture import CAPTURE, capture_ranks
from credtime.models.trajectory.directed import Directed
from credtime.models.trajectory.model import Trajectory
from credtime.pipeline import Job
from credtime.prepare.formula.design import Formula
from credtime.prepare.sampling import Seed

_FEWEST_CELLS = 20


def trajectory(
    adata: AnnData,
    *,
    root: Root | None = None,
    branches: int | Literal["auto"] = "auto",
    ends: Ends | pd.Series | pd.DataFrame | None = None,
    tree: Kinship | None = None,
    labels: str | None = None,
    cycle: bool | None = None,
    capture_time: str | None = None,
    unspliced: str | bool = True,
    use_rep: str | Sequence[str] | None = None,
    monotone: bool = False,
    place_all: bool = False,
    layer: str | None = None,
    mask_var: Mask = None,
    adjust: Formula | None = None,
    scale: Scale | None = None,
    key_added: str = "pseudotime",
    rng: Seed = 0,
) -> Fit:
    """Find the shape that the cells follow, and order them along it, with an interval for each.

    ``fit.diagnostics.shape`` is a line, a tree, a loop, a graph (routes that merge, or a ring with a way out), a forest
    (unconnected processes) or none. The genes are split into folds. Each fold of genes is left out of one fit, and the
    fits are pooled. Time runs from 0 to 1 and is the share of cells that come earlier.

    Writes the estimate and its 95% interval to ``obs[key]``, ``obs[key_lower]`` and ``obs[key_upper]``, and joint
    draws to ``obsm[key_draws]``, and the shape to the table ``uns[key]["edges"]``. Unless it fits a loop or
    ``branches=1``, it adds ``obsm[key_fates]``, ``obs[key_lineage]``, ``obs[key_segment]`` and the tables ``"ends"``
    and ``"candidates"``. A line or a tree also has the table ``"tree"``, a graph ``obsm[key_routes]``, and a forest
    ``obs[key_part]``.

    ``obs[key_belonging]`` says how well the fit explains each cell. One that does not belong to the root's process is
    ``"outside"``: its time and its fates are NaN.

    Args:
        adata: Cells × genes, in memory, on disk or backed by Dask.
        root: Where time starts: a cell's name, ``"column=value"``, a gene that is high there, or a list of these.
            A mapping from names to these gives several starts.
        branches: ``"auto"`` finds the number of lineages, 1 gives a line, and a larger number is the most to fit.
        ends: Where lineages end, each given like ``root``. A mapping also names them, as do rows of an earlier fit's
            tables ``"ends"`` and ``"candidates"``. Each gets its own lineage, and no others are
            fitted unless ``branches`` is a larger number.
        tree: Which of the named ``ends`` are sisters, as nested lists such as ``[["Beta", "Delta"], "Alpha"]``. The
            data settles what it leaves open.
        labels: A column of ``obs``. Each lineage is named after the label of its last cells, which never changes the
            fit. By default the column in ``root`` or ``ends``; with none, each lineage's best marker gene.
        cycle: Whether to fit a loop. By default one is fitted if the cells lie on a ring and follow nothing else.
            ``False`` also keeps routes from merging. An interval whose lower end is above its upper end wraps past 1.
        capture_time: A column of ``obs`` with the time at which each cell was collected, as a prior on its time.
            Some may be missing. Every cell then gets an age in those units: ``obs[key_clock]``, with an interval.
        unspliced: The layer of unspliced or labelled counts, or ``False`` to read none. By default it is told by its
            name. With no ``root`` those counts find the starts, and with one they check it.
        use_rep: One or several keys of ``obsm`` to fit in place of the genes' components. By default an integrated
            embedding, such as Harmony's, is used if there is one and ``adjust`` is not set. ``"X"`` prevents that.
        monotone: Let each coordinate of a line only rise or only fall.
        place_all: Give every cell a time, and learn from all, even those that do not belong.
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
    job = Job.begin(adata, "trajectory", key_added, rng, _FEWEST_CELLS)
    ends = as_ends(ends)
    data = read_measurements(adata, layer, scale, use_rep, offer_integrated=adjust is None, named=mask_var)
    job = job.given(None if isinstance(root, Mapping) else root, data)
    hints = with_starts(adata, job.hints, root, data.expression) if isinstance(root, Mapping) else job.hints
    hints = with_ends(adata, hints, ends, data.expression)
    check_branches(branches, len(hints.ends), len(hints.starts), cycle=cycle, monotone=monotone)
    if labels := label_column(adata, labels, root, ends):
        hints = replace(hints, labels=adata.obs[labels].array)
    capture, layers, unused = read_clues(adata, capture_time, unspliced)
    hints = replace(hints, capture=capture)
    known = {} if capture is None else {CAPTURE: capture_ranks(capture, among=capture)}
    settings = {
        "root": root,
        "branches": branches,
        "ends": ends,
        "tree": None if tree is None else json.dumps(tree, default=str),
        "place_all": place_all,
        "labels": labels,
        "cycle": cycle,
        "capture_time": capture_time,
        "unspliced": layers.names[0] if layers else None if unspliced is True else False,
        "monotone": monotone,
    }
    may_loop = cycle is None and branches == "auto" and not (hints.ends or monotone)
    model = Trajectory(branches, cycle, monotone, may_loop, read_clades(tree, hints))
    if layers or capture is not None:
        model = Directed(**vars(model), layers=layers, capture=capture)
    return replace(job, hints=hints).run(
        model, settings, mask_var=mask_var, adjust=adjust, known=known, notes=unused, place_all=place_all
    )
