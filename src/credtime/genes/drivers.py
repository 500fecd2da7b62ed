"""Which genes are higher on one side of a comparison than on the others.

The null is that at no stage is the gene higher on this side than on the others at about the same time.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtr

from credtime.arrays import Array
from credtime.genes.core.columns import TESTED, TOO_FEW_CELLS, Columns, only_tested, side_by_side
from credtime.genes.core.null import LEVEL, SMALLEST_P, Z_95, simes
from credtime.genes.core.pseudobulk import Pseudobulk
from credtime.genes.core.times import Times
from credtime.genes.levels import Gap, Level, Levels
from credtime.genes.parting import onsets
from credtime.genes.stages import Paths, Sides, Stages, lay_out

ONSETS = ("onset", "onset_lower", "onset_upper")

_MISPLACED = 0.05


@dataclass(frozen=True)
class Contest:
    """The tests of all sides of some comparisons, which are the columns of each result."""

    times: Times
    comparisons: list[Sides]
    lengths: list[Array]  # of each comparison's sides, beside each other
    least: float
    either_way: bool  # also give ``pval_lower``, of the gene's being lower
    _by_fold: dict[int, list[Stages | None]] = field(default_factory=dict)

    def test(self, bulk: Pseudobulk) -> Columns:
        """Effects are on the scale of the predictor, and times are the fold's."""
        levels, status = Levels(bulk), bulk.status()
        at_a_fork = [sides.until is not None for sides in self.comparisons for _ in sides.names]
        found = []
        for stages, is_near in zip(self._stages(bulk), at_a_fork, strict=True):
            if stages is None or not (status == TESTED).any():
                untested = np.full(len(status), TOO_FEW_CELLS, object)
                found.append({"status": untested if stages is None else status})
            else:
                found.append(only_tested(self._test_side(levels, stages, is_near), status))
        return side_by_side(found)

    def on_one_clock(self, found: Columns) -> Columns:
        """With the times in the user's units. Each fold's are first moved to where all folds have the same cells."""
        times = {name: found[name] for name in ("time", *ONSETS) if name in found}
        for side in range(0 if self.times.one_clock else found["status"].shape[1]):
            marks = {fold: own.landmarks for fold, sides in self._by_fold.items() if (own := sides[side])}
            for fold, own_marks in marks.items():
                shift = np.mean([marks[each] for each in sorted(marks)], axis=0) - own_marks
                genes = self.times.fold_of_gene == fold
                for values in times.values():
                    values[genes, side] += np.interp(values[genes, side], own_marks, shift)
        return found | {name: self.times.in_units(np.clip(values, 0, 1)) for name, values in times.items()}

    def _stages(self, bulk: Pseudobulk) -> list[Stages | None]:
        if bulk.fold not in self._by_fold:
            found: list[Stages | None] = []
            for sides, lengths in zip(self.comparisons, self.lengths, strict=True):
                until = np.full(len(sides.names), np.inf) if sides.until is None else np.array(sides.until)
                paths = Paths.of(self.times, bulk.bins, sides)
                stages = lay_out(paths, (until - self.times.origin) / self.times.span, lengths)
                found += map(stages.get, range(len(until)))
            self._by_fold[bulk.fold] = found
        return self._by_fold[bulk.fold]

    def _test_side(self, levels: Levels, stages: Stages, at_a_fork: bool) -> Columns:
        bulk = levels.bulk
        own, rivals = levels.over(stages.tested), levels.over(stages.beside[:, 0])
        shifted = levels.means(stages.beside[:, 1:])
        doubt = levels.doubt(stages.tested - stages.beside[:, 0].mean(axis=1))
        z = _z_scores(own, _bar(rivals, shifted, stages.running, 1), doubt, self.least, bulk.family.log_link)
        columns = {"pval": _joined(z)}
        if self.either_way:
            bar = _bar(rivals, shifted, stages.running, -1)
            columns["pval_lower"] = _joined(_z_scores(bar, own, doubt, self.least, bulk.family.log_link))

        in_stages = _effects(own, levels.over(stages.beside[:, 0].mean(axis=1)), doubt, bulk.family.log_link)
        in_stages["time"] = np.broadcast_to(bulk.bins.time @ stages.tested, z.shape)
        first_half = min(1, z.shape[1] - 1)
        usual = {name: x[:, first_half] for name, x in in_stages.items()} if at_a_fork else _at_the_end(levels, stages)
        # A driver that does not show there is measured where it is clearest.
        is_driver = columns["pval"] < LEVEL
        elsewhere = is_driver & (usual["effect_lower"] <= self.least)
        clearest = np.arange(len(z)), z.argmax(axis=1)
        columns |= {name: np.where(elsewhere, x[clearest], usual[name]) for name, x in in_stages.items()}

        found = np.full((len(ONSETS), len(z)), np.nan)
        if is_driver.any():
            blur = self.times.draw_errors(bulk.fold, stages.step_times[:1])[1][0]
            found[:, is_driver] = onsets(Levels(bulk.of_genes(is_driver)), stages, blur)
        return columns | dict(zip(ONSETS, found, strict=True))


def _bar(rivals: Level, shifted: Array, running: Array, sign: int) -> Level:
    """What a side must pass: the mean of the higher half of its rivals, each at the highest that it is around then.

    So a gene that one lineage loses does not drive all the rest. ``rivals`` is genes × rivals × stages.
    """
    height = np.maximum(sign * rivals.mean, np.maximum(sign * shifted[:, 0], sign * shifted[:, 1]))
    if len(running) == 1:
        return rivals._replace(mean=sign * height).at(0)
    middle = np.sort(height, axis=1)[:, [len(running) // 2]]
    higher = (height >= middle) / (height >= middle).sum(axis=1, keepdims=True)
    # A rival that has ended stays at its last level, and cannot show a rise that all would share.
    still = running / running.sum(axis=0)
    weights = np.where((height * (still - higher)).sum(axis=1, keepdims=True) > 0, still, higher)
    variance, half_count = ((weights**2 * x).sum(axis=1) for x in (rivals.variance, rivals.half_count))
    return Level(sign * (weights * height).sum(axis=1), variance, half_count)


def _z_scores(higher: Level, lower: Level, doubt: Array, least: float, log_link: bool) -> Array:
    gap = Gap.between(higher, lower, doubt, log_link)
    z = (gap.value - least) / gap.down
    if not log_link:
        return z
    # If m cells carry a gene, however much of it, their all being on one side has a chance of its shareᵐ.
    carriers = (higher.mean + higher.half_count) ** 2 / higher.variance
    return np.minimum(z, np.sqrt(2 * carriers * np.log1p(higher.half_count / lower.half_count)))


def _joined(z: Array) -> Array:
    """One p-value for all stages. Each is twice a one-sided one, since either side could have been the higher."""
    return np.clip(simes(2 * ndtr(-z)), SMALLEST_P, 1)


def _effects(own: Level, others: Level, doubt: Array, log_link: bool) -> Columns:
    gap = Gap.between(own, others, doubt, log_link)
    return {
        "effect": gap.value,
        "effect_lower": gap.value - Z_95 * gap.down,
        "effect_upper": gap.value + Z_95 * gap.up,
        "top": np.log(own.mean + own.half_count + 1e-30) if log_link else own.mean,
        "z": gap.value / gap.down,
    }


def _at_the_end(levels: Levels, stages: Stages) -> Columns:
    """The side's end against the mean of the others' ends, whenever those come."""
    both, doubt = levels.over(stages.ends), levels.doubt(stages.ends[:, 0] - stages.ends[:, 1])
    found = _effects(both.at(0), both.at(1), doubt, levels.bulk.family.log_link)
    end = {name: values[:, 0] for name, values in found.items()}
    # The gap may go on changing to the very last cell, and cells on the wrong lineage have narrowed it a little.
    limit = 0.25 * np.abs(end["effect"]) + (end["effect_upper"] - end["effect"]) / Z_95
    growth = np.clip(end["effect"] - found["effect"][:, 1], 0, limit)
    end["effect_upper"] = end["effect_upper"] + growth + _MISPLACED * np.maximum(end["effect"], 0)
    return end | {"time": np.full(len(doubt), stages.step_times[-1])}
