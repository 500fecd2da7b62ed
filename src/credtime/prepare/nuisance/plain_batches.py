"""Default batches for a model that takes its design out of each gene in full.

That is sound only where the batches hold the same mix of states. Where they also differ in time, as days do, it would
take the process with it.
"""

from typing import NamedTuple

import numpy as np

from credtime.arrays import Array
from credtime.fit import Finding
from credtime.prepare.formula.design import Design
from credtime.prepare.genes import FEWEST_GENES, GeneChoice, choose_genes
from credtime.prepare.nuisance.batches import learn_effects
from credtime.prepare.sampling import cell_keys, first_by_key
from credtime.prepare.values.expression import Expression
from credtime.prepare.weighted import Weighted

_CELLS, _GENES = 2000, GeneChoice(most=1000)
_NEARLY_ALL = 0.9


class BatchChoice(NamedTuple):
    adjusts: bool
    findings: list[Finding]


def choose_batches(
    expression: Expression, batches: Design, kept: Array | None, seed: int, *, partly: bool
) -> BatchChoice:
    """Whether to adjust for these batches. ``kept`` are columns, such as covariates, that must not go with them.

    ``partly`` says that the model can take out their effect alone.
    """
    centred = (batches.matrix - batches.matrix.mean(axis=0)).astype(np.float32)
    too_little = expression.survey.varies.sum() < FEWEST_GENES or not 0 < centred.shape[1] <= len(centred) / 3
    if too_little or (kept is not None and _explains(centred, kept)):
        return BatchChoice(False, [])
    chosen = first_by_key(cell_keys(expression.cells, seed), _CELLS)
    logged = choose_genes(expression, _GENES, np.isin(np.arange(len(centred)), chosen), seed)[1]
    values = logged.load()[chosen.argsort().argsort()]
    design = centred[chosen]
    effects = learn_effects(Weighted.of(values), design - design.mean(axis=0), seed, asked=False)
    if effects.removed < 1:  # less than one component of noise
        return BatchChoice(False, [])
    if effects.removed > _NEARLY_ALL * (effects.removed + effects.kept) or (partly and effects.removed > effects.kept):
        message = f"Batches were found, so adjust={batches.formula!r} is used. Set adjust='' to turn this off."
        return BatchChoice(True, [Finding("note", "batches", message)])
    if effects.removed < 2 * effects.kept:  # they differ more in stage, and the order stands
        return BatchChoice(False, [])
    message = (
        f"The batches ({batches.formula}) have effects of their own, and also hold cells at different stages. This "
        "model cannot take out the one without the other, so they were left in. ct.tl.trajectory can."
    )
    return BatchChoice(False, [Finding("caution", "batches_left_in", message)])


def _explains(centred: Array, columns: Array) -> bool:
    """Whether the design accounts for most of any of these columns."""
    columns = columns - columns.mean(axis=0)
    left = columns - centred @ np.linalg.lstsq(centred.T @ centred, centred.T @ columns, rcond=1e-5)[0]
    return bool((left.var(axis=0) < columns.var(axis=0) / 2).any())
