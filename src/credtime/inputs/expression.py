"""Choose the matrix to read, check its values, and turn them back into counts where that can be done."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import partial
from typing import Any, get_args

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arguments import require_choice
from credtime.arrays import Array, Scale
from credtime.errors import InputError
from credtime.inputs.columns import find_total_counts
from credtime.inputs.features import describe_features, other_features
from credtime.inputs.genes import Mask, named_genes
from credtime.inputs.lazy import make_writable
from credtime.inputs.matrices import CYTOMETRY, RAW, Matrix, candidate_layers, find_matrix, has_matrix
from credtime.prepare.values.borrowing import marks_of_borrowing
from credtime.prepare.values.expression import (
    FEWEST_GENES_FOR_DEPTH,
    Expression,
    amplified,
    typical_depth,
    typical_detection,
)
from credtime.prepare.values.kinds import Kind, tell_kind
from credtime.prepare.values.recovery import LINEAR, Recovery, recover
from credtime.prepare.values.survey import Survey, check_indices, survey, tidy
from credtime.runtime.blocks import Block, Blocks, dense, nonzeros
from credtime.runtime.progress import step
from credtime.runtime.reuse import reused

FEWEST_CELLS = 10
MOST_GENES = 500_000

_ENOUGH_TO_TELL = 100  # cells from which the kind of values shows
_MORE_GENES = 2  # a column of totals counts more genes than a panel's if it is so many times as large
_SHARES = 2  # where cells total less, their values are shares
_USUAL_TOTAL = 10_000
_TREATMENT = {"counts": "", "linear": ", and are normalised and logged", "log": ", and are fitted as given"}


class _Merit(IntEnum):
    """How well a matrix serves, from worst to best."""

    UNKNOWN = 0
    SCALED = 1
    UNSCALED = 2
    WANTED = 3  # of the scale that was asked for, or else counts


class _NegativeValues(InputError):
    """Counts or linear values were expected."""


@dataclass(frozen=True)
class _Surveyed:
    """The genes of one matrix."""

    matrix: Matrix
    others: Array  # what each column is, if it is not a gene
    values: Blocks
    seen: Survey
    kind: Kind

    @property
    def var(self) -> pd.DataFrame:
        is_gene = self.others == ""
        return self.matrix.var if is_gene.all() else self.matrix.var.loc[is_gene]

    def merit(self, scale: Scale | None) -> _Merit:
        if self.kind.scale is None:
            return _Merit.UNKNOWN
        if self.kind.scale == (scale or "counts"):
            return _Merit.WANTED
        return _Merit.SCALED if self.kind.centred else _Merit.UNSCALED


def require_cells(adata: AnnData, fewest: int = FEWEST_CELLS) -> None:
    if not isinstance(adata, AnnData):
        raise InputError(f"Expected an AnnData, and found {type(adata).__name__}. Open files with credtime.read.")
    if adata.n_obs < fewest:
        raise InputError(f"The data has {adata.n_obs} cells, and at least {fewest} are needed. Are cells in rows?")
    make_writable(adata)


def read_expression(
    adata: AnnData,
    layer: str | None,
    scale: Scale | None,
    *,
    named: Mask = None,
    fewest_cells: int = FEWEST_CELLS,
    presumed: Recovery | None = None,
) -> Expression:
    """The best matrix, or the one in ``layer``, as whole counts if it has their structure.

    Features that are not genes become zeros, but for those that the user has ``named``. The ``presumed`` way
    back to counts is taken where the cells are too few to show one.
    """
    require_cells(adata, fewest_cells)
    if not 0 < adata.n_vars <= MOST_GENES:
        raise InputError(f"The data has {adata.n_vars:,} genes; credtime takes 1 to {MOST_GENES:,}. Are cells in rows?")
    if scale is not None:
        require_choice("scale", scale, get_args(Scale))
    with step("Checking the values"):
        best = _best_matrix(adata, layer, scale, named)
        if presumed and best.kind.scale != "counts" and adata.n_obs < _ENOUGH_TO_TELL and best.seen.low.min() >= 0:
            best = replace(best, kind=Kind("counts", "counts", presumed))
        expression = _as_expression(adata, best, scale)
    is_gene = best.others == ""
    if is_gene.all() and np.array_equal(best.matrix.position, np.arange(len(is_gene))):
        return replace(expression, var=adata.var)
    notes = [] if is_gene.all() else [describe_features(best.others, best.matrix.var.index)]
    position = np.where(is_gene, np.cumsum(is_gene) - 1, -1)[best.matrix.position]
    return replace(expression.of_genes(position, adata.var), notes=(*expression.notes, *notes))


def read_as_fitted(
    adata: AnnData,
    settings: Mapping[str, Any],
    layer: str | None = None,
    scale: Scale | None = None,
    *,
    named: Mask = None,
    fewest_cells: int = FEWEST_CELLS,
) -> Expression:
    """As `read_expression`, with the layer and the scale of a stored result where none is given."""
    own_layer, own_scale = settings.get("layer"), settings.get("scale")
    is_there = own_layer is None or has_matrix(adata, own_layer)
    if is_there and layer in (None, own_layer) and scale in (None, own_scale):
        with suppress(_NegativeValues):
            found = read_expression(adata, own_layer, own_scale, named=named, fewest_cells=fewest_cells)
            logged_since = found.scale == "counts" and found.kind.scale == "log"
            if scale or not logged_since:
                return found
    # The matrix is gone, or has been transformed since.
    return read_expression(adata, layer, scale, named=named, fewest_cells=fewest_cells)


def _best_matrix(adata: AnnData, layer: str | None, scale: Scale | None, named: Mask) -> _Surveyed:
    if layer is None and scale in (None, "log") and CYTOMETRY in adata.layers:
        layer = CYTOMETRY
    if layer is not None or (scale == "log" and adata.X is not None):
        return _surveyed(adata, find_matrix(adata, layer or "X"), scale, named)
    first, *others = candidate_layers(adata) or ["X"]
    best = _surveyed(adata, find_matrix(adata, first), scale, named)
    if scale is not None and first != "X":
        return best
    for name in others:
        # Counts from z-scores have lost what was clipped, so another matrix may still be better.
        if best.merit(scale) == _Merit.WANTED and not best.kind.centred:
            break
        try:
            other = _surveyed(adata, find_matrix(adata, name), scale, named)
        except InputError:
            continue  # nobody asked for this one
        if other.merit(scale) > min(best.merit(scale), _Merit.UNSCALED):
            best = other
    return best


def _surveyed(adata: AnnData, matrix: Matrix, scale: Scale | None, named: Mask) -> _Surveyed:
    others = other_features(matrix.var)
    if matrix.name == RAW:
        own = other_features(adata.var)
        others[matrix.position[own != ""]] = own[own != ""]
    if (others != "").any():
        others[matrix.position[named_genes(adata, named, others[matrix.position] == "")]] = ""
    make = partial(_survey_genes, adata, matrix, scale, others)
    return reused(make, "survey", id(matrix.values), scale == "log", others)


def _survey_genes(adata: AnnData, matrix: Matrix, scale: Scale | None, others: Array) -> _Surveyed:
    values, genes = Blocks.of(matrix.values), np.flatnonzero(others == "")
    if len(genes) < len(others):
        values = values.then(check_indices).columns(genes)
    seen = survey(values)
    if seen.untidy:
        values = values.then(tidy)
        seen = survey(values)
    if not np.isfinite(seen.totals).all():
        blank = values.sum(_missing) == adata.n_obs
        if blank.any() and not blank.all():
            others[genes[blank]] = "with no value in any cell"  # as scaling leaves a gene that is never seen
            values, genes = values.columns(np.flatnonzero(~blank)), genes[~blank]
            seen = survey(values)
    _refuse_bad_values(values, seen, matrix.where, adata.obs_names, matrix.var.index[genes])
    told_logs = scale == "log" and not seen.whole
    if told_logs:
        kind = Kind("logs", "log", borrowed=bool(marks_of_borrowing(seen)))
    else:
        kind = tell_kind(seen, _scaling(matrix.var.iloc[genes]))
    return _Surveyed(matrix, others, values, seen, kind)


def _missing(block: Block) -> Array:
    _, indices, data = nonzeros(block)
    return np.bincount(indices[np.isnan(data)], minlength=block.shape[1])


def _scaling(var: pd.DataFrame) -> Array | None:
    """The means and sds that ``sc.pp.scale`` leaves in ``var``."""
    if not all(name in var and var[name].dtype.kind == "f" for name in ("mean", "std")):
        return None
    return np.nan_to_num(var[["mean", "std"]].to_numpy(float).T)


def _as_expression(adata: AnnData, found: _Surveyed, scale: Scale | None) -> Expression:
    values, unrounded, seen, kind = found.values, None, found.seen, found.kind
    is_panel = int(seen.varies.sum()) < FEWEST_GENES_FOR_DEPTH
    total_counts = find_total_counts(adata.obs) if is_panel else None
    wanted = _scale_by_kind(found, is_panel and total_counts is None) if scale is None else _checked_scale(found, scale)
    notes = [f"Expression is taken from {found.matrix.where}."]
    treatment = _TREATMENT[wanted]
    if wanted == "counts" and (kind.recovery or not seen.whole):
        make = partial(recover, values, seen, kind.recovery or Recovery(), adata.obs_names, found.var.index)
        values, unrounded, seen = reused(make, "counts", id(seen))
        treatment = ", and are turned back into whole counts"
    elif wanted == "linear" and (seen.low.min() < 0 or np.median(seen.totals) < _SHARES):
        # The log of 1 + a share would be no log at all.
        gain = _USUAL_TOTAL / np.median(seen.totals) if kind.one_total and np.median(seen.totals) < _SHARES else 1
        values = values.then(partial(amplified, gain))
        seen = survey(values)
    if scale is None:
        notes.append(f"The values are read as {kind.name}{treatment}. Set scale= if that is wrong.")
    if wanted != "log" and found.seen.low.min() < 0 and not kind.centred:
        notes.append(f"Values below zero, down to {found.seen.low.min():.3g}, stand for no expression.")
    depth = typical_depth(seen, wanted)
    depth_column = None
    if wanted == "counts" and total_counts is not None and total_counts.sum() > _MORE_GENES * seen.totals.sum():
        seen = replace(seen, totals=total_counts.to_numpy())
        depth_column = str(total_counts.name)
        depth = float(total_counts.median())
        notes.append(f"Sequencing depth is taken from obs[{depth_column!r}], since there are few genes.")
    if wanted != "log" and not depth:
        notes.append("There are too few genes to estimate sequencing depth, so cells are not normalised.")
    if detection := typical_detection(seen, wanted):
        notes.append("With no counts to go by, the number of genes detected stands for sequencing depth.")
    return Expression(
        values=values,
        unrounded=unrounded,
        cells=adata.obs_names,
        var=found.var,
        layer=found.matrix.name,
        scale=wanted,
        survey=seen,
        depth=depth,
        notes=tuple(notes),
        kind=kind,
        left_out=np.zeros(values.n_genes, bool),
        detection=detection,
        depth_column=depth_column,
    )


def _scale_by_kind(found: _Surveyed, has_no_depth: bool) -> Scale:
    kind = found.kind
    if kind.scale is None:
        raise InputError(
            f"The kind of values in {found.matrix.where} cannot be told: it has {kind.name}. Set layer= to counts, "
            "or set scale= to 'counts', 'linear' or 'log' (which fits them as given)."
        )
    if kind.recovery and kind.normalised and not kind.one_total and has_no_depth:
        # The cells were normalised on genes that are gone, and these few could not tell their depth again.
        return "linear" if kind.recovery == Recovery(LINEAR, kind.recovery.unit) else "log"
    return kind.scale


def _checked_scale(found: _Surveyed, scale: Scale) -> Scale:
    low = found.seen.low
    if scale != "log" and low.min() < 0 and found.kind.scale != scale:
        raise _NegativeValues(
            f"scale={scale!r}, but gene {found.var.index[low.argmin()]!r} has the value {low.min():g} in "
            f"{found.matrix.where}. Use scale='log', or a layer of counts."
        )
    return scale


def _refuse_bad_values(values: Blocks, seen: Survey, where: str, cells: pd.Index, genes: pd.Index) -> None:
    bad = np.flatnonzero(~np.isfinite(seen.totals))
    if len(bad):
        row = dense(values.rows(np.arange(len(cells)) == bad[0]).load())[0]
        gene = np.flatnonzero(~np.isfinite(row))[0]
        raise InputError(
            f"{where} has NaN or infinite values in {len(bad):,} cells: the first is {row[gene]} for cell "
            f"{cells[bad[0]]!r} and gene {genes[gene]!r}. Replace them, or leave them out."
        )
    if not seen.detected.any():
        raise InputError(f"Every value in {where} is zero. Choose another layer.")
