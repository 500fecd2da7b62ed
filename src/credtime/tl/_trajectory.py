"""The recommended model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arrays import Array, Scale
from credtime.blocks import Blocks
from credtime.data.design import Formula, design
from credtime.data.expression import Expression
from credtime.data.replay import recipe, replay_or_average
from credtime.data.sampling import Seed, as_seed, name_hash
from credtime.errors import InputError, listing
from credtime.fit import ARBITRARY_DIRECTION, Diagnostics, Finding, Fit, Placement, affordable_draws
from credtime.inputs.cells import Cells, as_names, find_cells
from credtime.inputs.columns import read_capture
from credtime.inputs.embeddings import read_embeddings
from credtime.inputs.expression import read_expression, require_cells
from credtime.inputs.genes import Mask, match_genes, read_mask
from credtime.inputs.reference import describe_expression, read_new_cells
from credtime.models.trajectory import checks
from credtime.models.trajectory.atlas import Atlas
from credtime.models.trajectory.folds import Fold, Shape, capture_columns, fit_folds
from credtime.models.trajectory.pooling import pooled_fates
from credtime.progress import step
from credtime.results.stored import check_key, store_fit
from credtime.tl._branches import Ends, describe_lineages, read_branches
from credtime.tl._views import Views, integrated_embeddings, make_views, side_columns

FEWEST_CELLS = 20
_SPARE_GENES = 0.1  # the share of a fit's genes that new cells may lack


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
        layer: The layer to read, or ``"X"``. By default ``layers["counts"]`` if it exists.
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
    nuisance = design(adata.obs, adjust, "adjust")
    if len(nuisance.names) > adata.n_obs / 3:
        raise InputError(
            f"adjust={adjust!r} makes {len(nuisance.names):,} columns for {adata.n_obs:,} cells, which leaves too "
            "little to fit. Use a coarser grouping, and store numbers as numbers."
        )
    capture = None if capture_time is None else read_capture(adata, capture_time)
    embeddings = {} if use_rep is None or use_rep == "X" else read_embeddings(adata, use_rep)
    has_genes = adata.n_vars > 0 and (adata.X is not None or layer is not None or "counts" in adata.layers)
    affordable_draws(adata.n_obs, 1)
    expression = read_expression(adata, layer, scale) if has_genes or not embeddings else None
    mask, mask_notes = read_mask(adata, mask_var, highly_variable=True)
    root_cells = None if root is None else find_cells(adata, root, "root", expression)
    count, end_cells = read_branches(adata, branches, ends, root_cells, expression, one_line=cycle or monotone)
    if cycle and monotone:
        raise InputError("A cycle cannot be monotone. Set only one of cycle= and monotone=.")

    keys = name_hash(adata.obs_names, seed)
    centred = (nuisance.matrix - nuisance.matrix.mean(axis=0)).astype(np.float32)
    integrated = integrated_embeddings(adata)
    candidates = integrated if use_rep is None and adjust is None else []
    named = [cells for cells in (root_cells, *end_cells.values()) if cells is not None]
    with step("Finding components"):
        seen = make_views(
            adata,
            expression,
            mask,
            centred,
            embeddings,
            candidates,
            named,
            keys.argsort(),
            seed,
            closed=cycle,
            tree=count > 1,
        )
    shape = Shape(
        root=None if root_cells is None else np.flatnonzero(root_cells[seen.sample]),
        lineages=count,
        ends=[np.flatnonzero(cells[seen.sample]) for cells in end_cells.values()],
        closed=cycle,
        monotone=monotone,
    )
    measured = np.zeros((adata.n_obs, 0), np.float32) if capture is None else capture_columns(capture, cycle)
    if capture is not None:
        shape = replace(shape, capture=capture[seen.sample], measured=measured[seen.sample])
    with step("Fitting the gene folds"):
        folds = fit_folds(seen.points, seen.genes_of, centred[seen.sample], shape)
    sizes = [fold.cloud.points.shape[1] - measured.shape[1] for fold in folds]
    atlas = Atlas([v.first(n) for v, n in zip(seen.views, sizes, strict=True)], [f.track for f in folds], cycle)
    names, lineage_state, lineage_findings = describe_lineages(folds, branches, count, list(end_cells))
    logged = _logged(adata, expression, seen.used)
    cells, plane = _place(atlas, logged, seen.side, centred, measured, keys, names, blanks=not seen.given)

    with step("Checking the fit"):
        genes, diagnostics = _judge(adata, expression, seen, folds, cells, shape, centred, root_cells, branches)
    findings = [*diagnostics.findings, *lineage_findings]
    if unused := [key for key in integrated if key not in seen.embeddings]:
        message = f"The integrated embedding {listing(unused)} was not used. Set use_rep= (--use-rep) to fit it."
        findings.append(Finding("note", "unused_embedding", message))
    pointers = match_genes(adata.var, [] if root is None else list(as_names(root)[:100]))
    genes.iloc[pointers[pointers >= 0], genes.columns.get_loc("fold")] = -1  # every fold saw the root's gene
    settings = {
        "root": root, "branches": branches, "ends": ends, "cycle": cycle, "period": 1.0 if cycle else None,
        "capture_time": capture_time, "use_rep": seen.embeddings or None, "monotone": monotone, "batch": seen.batch,
        "layer": expression and expression.layer, "scale": expression and expression.scale,
        "mask_var": mask_var if isinstance(mask_var, str) else None, "adjust": nuisance.formula or None, "rng": seed,
    }  # fmt: skip
    state = atlas.to_state() | lineage_state | {"adjust": recipe(nuisance), "given": seen.given}
    if expression is not None:
        state |= {"expression": describe_expression(expression, seen.used), "gene_means": seen.logged.mean(axis=0)}
    return store_fit(
        adata,
        key_added,
        model="trajectory",
        cells=cells,
        genes=genes,
        diagnostics=Diagnostics(findings, diagnostics.measures),
        settings=settings,
        notes=[*(expression.notes if expression else ()), *mask_notes, *seen.notes, *nuisance.notes],
        state=state,
        obsm={"pca": plane},
    )


def place(adata: AnnData, record: Mapping[str, Any], *, layer: str | None, seed: int) -> Placement:
    """Place new cells on a stored fit, by their expression alone."""
    state = record["state"]
    atlas = Atlas.from_state(state)
    expression, position = None, np.zeros(0, np.intp)
    if "expression" in state:
        new = read_new_cells(adata, state["expression"], layer, spare=_SPARE_GENES)
        expression, position, missing = new.expression, new.position[new.position >= 0], new.position < 0
        # A missing gene is held at its mean in the reference.
        views = [
            replace(
                v, from_genes=v.from_genes[~missing], offset=v.offset + (state["gene_means"] * missing) @ v.from_genes
            )
            for v in atlas.views
        ]
        atlas = replace(atlas, views=views)
    centred = (replay_or_average(adata.obs, state["adjust"], "adjust") - state["adjust"]["centre"]).astype(np.float32)
    given = list(read_embeddings(adata, list(state["given"])).values()) if len(state["given"]) else []
    side = side_columns(np.ones(adata.n_obs) if expression is None else expression.size, centred, given)
    if side.shape[1] != len(atlas.views[0].from_side):
        raise InputError(f"obsm[{listing(state['given'])}] has another number of columns than in the reference.")
    measured, keys = np.zeros((adata.n_obs, 0), np.float32), name_hash(adata.obs_names, seed)
    logged = _logged(adata, expression, position)
    return _place(atlas, logged, side, centred, measured, keys, list(state["lineages"]), blanks=not given)[0]


def _logged(adata: AnnData, expression: Expression | None, genes: Array) -> Blocks:
    return Blocks.of(np.zeros((adata.n_obs, 0), np.float32)) if expression is None else expression.logged(genes)


def _place(
    atlas: Atlas,
    logged: Blocks,
    side: Array,
    design: Array,
    measured: Array,
    keys: Array,
    names: list[str],
    blanks: bool,
) -> tuple[Placement, Array]:
    n_folds = len(atlas.tracks)
    with step("Placing the cells"):
        found = atlas.place(logged, side, design, measured, keys, affordable_draws(len(keys), n_folds), blanks)
    plane, fates = found.pop("plane"), found.pop("fates_by_fold")
    cells = Placement(n_chains=n_folds, **found)
    if names:
        cells = replace(cells, fates=pd.DataFrame(pooled_fates(fates), columns=names), fates_by_fold=fates)
    return cells, plane


def _judge(
    adata: AnnData,
    expression: Expression | None,
    seen: Views,
    folds: list[Fold],
    cells: Placement,
    shape: Shape,
    design: Array,
    root: Array | None,
    branches: int | str,
) -> tuple[pd.DataFrame, Diagnostics]:
    """The gene table and the diagnostics, both from the sample of cells."""
    assert cells.by_fold is not None
    by_fold, time = cells.by_fold[seen.sample], cells.time[seen.sample]
    width = float(np.median((cells.upper - cells.lower)[seen.sample] % 1))
    results = [checks.check_agreement(by_fold, width, shape.closed), checks.check_gap(folds)]
    genes = pd.DataFrame({"used": False, "fold": seen.fold, "explained": np.nan}, index=adata.var_names)
    if expression is not None:
        nuisance = seen.side[seen.sample, : 2 + design.shape[1]]
        share, chance = checks.explained(seen.logged, seen.fold[seen.used], by_fold, nuisance, shape.closed)
        genes.iloc[seen.used, 0], genes.iloc[seen.used, 2] = True, share
        results.append(checks.check_depth(time, expression.size[seen.sample]))
        if not seen.given:
            results.insert(0, checks.check_signal(share, chance))
    findings = [finding for _, found in results for finding in found]
    if not shape.closed:
        if root is not None:
            findings += checks.check_root(cells.time, cells.lower, root)
        if branches == 1 and shape.lineages == 1 and "no_trajectory" not in [f.code for f in findings]:
            findings += checks.check_fork(folds)
    if root is None and shape.capture is None and (shape.closed or not shape.ends):
        findings.append(ARBITRARY_DIRECTION)
    elif shape.closed and shape.capture is None:
        message = "The root sets phase 0, but the direction around the cycle is arbitrary. capture_time= sets it."
        findings.append(Finding("note", "cycle_direction", message))
    return genes, Diagnostics(findings, {name: value for measures, _ in results for name, value in measures.items()})
