"""Every gene under every condition, a batch of genes at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from credtime.arrays import Array
from credtime.genes.core.columns import Columns
from credtime.genes.core.data import GeneData
from credtime.genes.core.families import Family
from credtime.genes.core.screen import Screen
from credtime.genes.responses.batches import Batches
from credtime.genes.responses.contrasts import compare
from credtime.genes.responses.misplacement import misplacement
from credtime.genes.responses.scores import USUAL_SCATTER, Baseline, Exposure, score
from credtime.genes.responses.sizes import steady_sizes
from credtime.genes.responses.sums import Sums, add_up
from credtime.genes.responses.windows import Windows, lay_out
from credtime.numerics.groups import group_sums
from credtime.runtime.machine import in_parallel

_SLOTS_IN_A_PASS = 2**27  # windows × samples × genes, at 4 bytes each
_SLOTS_IN_A_BATCH = 2**22


@dataclass(frozen=True)
class _Fold:
    """What its genes share."""

    windows: Windows
    cells: Exposure
    mixes: tuple[Array, Array] | None


def responses(data: GeneData, screen: Screen, family: Family) -> Iterator[tuple[Array, Columns]]:
    """Positions of some genes, and their columns as genes × conditions, without the control.

    ``where`` names the surest look's place, or is None where a condition shares no window with the control. Effects
    and errors are multiples of ``unit``.
    """
    times = data.times.without(screen.sample[:, None] < 0)
    values = data.comparable_values(family)
    if family.log_link:
        values = values._replace(size=steady_sizes(data, screen.condition))
    batches = Batches.fit(values, times, data.nuisance, screen)

    def prepare(fold: int) -> _Fold:
        windows = lay_out(times, fold)
        mixes = batches.mixes(windows, screen, values.size) if batches else None
        return _Fold(windows, Exposure.of(windows, screen.sample, values.size), mixes)

    used, fold_of_gene = np.unique(times.fold_of_gene, return_inverse=True)
    folds = list(in_parallel(prepare, used.tolist()))
    by_fold = [fold.windows for fold in folds]
    doubt = misplacement(values, times, screen)
    n_slots = max(map(len, by_fold)) * len(screen.condition_of_sample)
    parts = [
        part
        for genes in (values.order[fold_of_gene[values.order] == fold] for fold in range(len(folds)))
        for part in np.array_split(genes, min(len(genes) * n_slots // _SLOTS_IN_A_BATCH + 1, len(genes)))
    ]
    n_passes = min(len(fold_of_gene) * n_slots // _SLOTS_IN_A_PASS + 1, len(parts))
    for numbers in np.array_split(np.arange(len(parts)), n_passes):
        own = [parts[number] for number in numbers]
        genes = np.sort(np.concatenate(own))
        matrix = values.matrix.columns(genes)
        sums = add_up(matrix, values.size, by_fold, fold_of_gene[genes], screen.sample)
        work = partial(_of_batch, screen, family.log_link, batches, doubt[1:], sums)
        yield from in_parallel(work, [(folds[fold_of_gene[part[0]]], part, genes.searchsorted(part)) for part in own])
        del sums, work  # before the next pass's are made


def _of_batch(
    screen: Screen, counts: bool, batches: Batches | None, doubt: Array, sums: Sums, batch: tuple[_Fold, Array, Array]
) -> tuple[Array, Columns]:
    fold, genes, among_sums = batch
    windows = fold.windows
    sums = sums.of(among_sums, windows)
    base = Baseline(sums.moments, fold.cells.of_bins, counts)
    shift, known = None, (doubt[:, genes] / base.unit**2).astype(np.float32)
    if batches and fold.mixes:
        shift = fold.mixes[0] @ batches.coefficients[genes].T
        known += batches.doubt(fold.mixes[1], genes) / base.unit**2
    scores = score(sums, base, fold.cells, windows, USUAL_SCATTER * screen.has_replicates, shift)
    n_cells = group_sums(group_sums(fold.cells.n_cells, screen.condition_of_sample).T, windows.of_bin)
    found = {name: x.T for name, x in compare(scores, screen, windows, n_cells, known, counts).items()}
    for name in ("effect", "error", "effect_level", "error_level"):
        found[name] = found[name].astype(np.float32)
    look = found.pop("look")
    found["unit"] = np.broadcast_to(base.unit[:, None].astype(np.float32), look.shape)
    found["where"] = np.where(look < 0, np.array(None), windows.lineage[look])
    found["effect_start"], found["effect_end"] = np.moveaxis(windows.span.astype(np.float32)[look], 2, 0)
    return genes, found
