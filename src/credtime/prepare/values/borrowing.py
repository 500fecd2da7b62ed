"""Values in which cells have borrowed from one another. Such cells are not independent, so no p-value holds."""

from functools import partial

import numpy as np

from credtime.arrays import Array
from credtime.prepare.sampling import FEWEST_CELLS, as_mask
from credtime.prepare.values.survey import MANY, Survey, spaced_cells
from credtime.runtime.blocks import Block, Blocks, dense

_FEWEST_GENES, _MOST_GENES = 50, 400
_FAINT = 0.25  # far less than one count, as a count or as its log
_NEIGHBOURS = 40
_SHARED_NOISE = 0.26  # of a gene's variance among neighbours


def marks_of_borrowing(seen: Survey) -> str:
    """What has been done to the zeros: ``"imputed"``, ``"integrated"`` or nothing."""
    genes = np.flatnonzero(seen.varies)
    if seen.whole or len(seen.totals) < FEWEST_CELLS or len(genes) < _FEWEST_GENES:
        return ""
    if seen.low.min() < 0:
        return "integrated" if _some_cells_were_moved(seen.sample[:, _spaced(genes)].toarray()) else ""
    if seen.detected[genes].mean() < 0.98 * len(seen.totals):
        return ""
    # No instrument reports many values far below one count, and yet no zero or floor.
    values = seen.sample[:, _spaced(genes)].toarray()
    has_floor = np.mean(values == values.min(axis=1, keepdims=True)) > 0.1
    return "imputed" if not has_floor and np.quantile(values, 0.25) < _FAINT and values.max() > 1 else ""


def _some_cells_were_moved(values: Array) -> bool:
    """Integration by anchors leaves the reference's zeros tied, and scatters those of other cells to both sides."""
    ordered = np.sort(values, axis=0)
    starts_a_tie = ordered[MANY - 1 :] == ordered[: 1 - MANY]
    is_tied = values == ordered[starts_a_tie.argmax(axis=0), np.arange(values.shape[1])]
    genes = starts_a_tie.any(axis=0) & ~starts_a_tie[0] & (is_tied.mean(axis=0) < 0.9)
    if genes.mean() < 0.25:
        return False
    fewest, most = np.quantile(is_tied[:, genes].mean(axis=1), [0.15, 0.97])
    return bool(most > 0.2 and fewest < most / 4)


def is_smoothed(values: Blocks, seen: Survey) -> bool:
    """Whether a cell shares noise with its nearest neighbour, and so is much more like it than like one further off.

    Half of the genes find the neighbours, and the other half are compared.
    """
    n_cells = len(seen.totals)
    genes = np.flatnonzero(seen.varies & (seen.detected > 0.05 * n_cells))
    if n_cells < FEWEST_CELLS or len(genes) < _FEWEST_GENES:
        return False
    values = values.columns(_spaced(genes))
    sample = dense(values.rows(spaced_cells(n_cells)).load())
    centre, weight = sample.mean(axis=0), (np.ptp(sample, axis=0) > 0) / np.maximum(sample.std(axis=0), 1e-12)
    probes = (sample - centre) * weight
    find = partial(_nearest_in_block, centre[::2], weight[::2], _unit(probes[:, ::2]))
    found = zip(*values.columns(np.arange(0, len(centre), 2)).map(find, np.arange(n_cells)), strict=True)
    likeness, cells = map(np.hstack, found)
    cells = np.take_along_axis(
        cells, np.argsort(-likeness, axis=1)[:, [0, min(_NEIGHBOURS, n_cells // 20) - 1]], axis=1
    )
    distinct, row = np.unique(cells, return_inverse=True)
    around = (dense(values.rows(as_mask(distinct, n_cells)).load()) - centre) * weight
    own, *others = (_unit(_unit(x[:, 1::2]).T) for x in (probes, *around[row.reshape(cells.shape).T]))
    near, far = (1 - (own * theirs).sum(axis=1) for theirs in others)
    return bool(1 - np.median(near / (far + 1e-9)) > _SHARED_NOISE)


def _nearest_in_block(centre: Array, weight: Array, probes: Array, block: Block, cells: Array) -> tuple[Array, Array]:
    likeness = probes @ _unit((dense(block) - centre) * weight).T
    likeness[likeness > 0.9999] = -1  # the probe itself, or a copy
    best = np.argpartition(-likeness, min(_NEIGHBOURS, len(cells) - 1), axis=1)[:, :_NEIGHBOURS]
    return np.take_along_axis(likeness, best, axis=1), cells[best]


def _unit(rows: Array) -> Array:
    """Products of such rows are correlations."""
    rows = rows - rows.mean(axis=1, keepdims=True)
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + np.float32(1e-30))


def _spaced(genes: Array) -> Array:
    return genes[:: -(-len(genes) // _MOST_GENES)]
