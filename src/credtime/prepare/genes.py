"""Which genes a fit uses, and which fold each belongs to."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import ndimage

from credtime.arrays import Array
from credtime.errors import InputError
from credtime.prepare.coordinates import N_COMPONENTS
from credtime.prepare.sampling import name_hash
from credtime.prepare.values.expression import Expression
from credtime.runtime.blocks import Block, Blocks, nonzeros

N_FOLDS = 5
FEWEST_GENES, MOST_GENES = 3, 2000


@dataclass(frozen=True)
class GeneChoice:
    """The genes that vary, within ``mask``; of too many, the most variable."""

    mask: Array | None = None
    most: int | None = MOST_GENES
    most_of_mask: int | None = 5000
    fewest_cells: float = 0  # in which a gene must be seen
    panel: Array | None = None  # the positions of the very genes to use, in their order
    required: Array | None = None  # the positions of genes that are used in any case, and come first
    by_name: bool = False  # the others are in an order that follows from their names, and not from the matrix

    def status(self, expression: Expression) -> Array:
        """For every gene, ``"ok"`` or why it cannot be used."""
        survey = expression.survey
        status = np.full(len(expression.genes), "ok", object)
        status[survey.detected < self.fewest_cells] = "too few cells"
        status[~survey.varies] = "constant"
        status[survey.detected == 0] = "all zero"
        status[expression.left_out] = "not a gene"
        if self.mask is not None:
            status[~self.mask] = "not in mask_var"
        return status


def choose_genes(expression: Expression, choice: GeneChoice, read: Array, seed: int) -> tuple[Array, Blocks, list[str]]:
    """The genes to use, and their logged values in the cells that are ``read``."""
    if choice.required is not None and len(choice.required):
        used, _, notes = choose_genes(expression, replace(choice, required=None), read, seed)
        panel = np.r_[choice.required, used[~np.isin(used, choice.required)]]
        return panel, choose_genes(expression, GeneChoice(most=None, panel=panel), read, seed)[1], notes
    used = np.flatnonzero(choice.status(expression) == "ok") if choice.panel is None else choice.panel
    if len(used) < FEWEST_GENES and choice.panel is None:
        raise InputError(
            f"Only {len(used)} of the chosen genes vary between cells, and at least {FEWEST_GENES} are needed. "
            "Check layer=, mask_var= and var['highly_variable'], and that genes are in columns."
        )
    if choice.by_name and choice.panel is None:
        used = used[np.argsort(name_hash(expression.genes[used], 0), kind="stable")]
    values = expression.logged(used, cells=read)
    count = choice.most if choice.mask is None else choice.most_of_mask
    if count is None or len(used) <= count:
        return used, values, []
    values = values.cached()
    best = most_variable(values, expression.genes[used], count, seed)
    return used[best], values.columns(best), [f"The {count:,} most variable of {len(used):,} genes are used."]


def most_variable(logged: Blocks, names: pd.Index, count: int, seed: int) -> Array:
    """Positions of the ``count`` genes whose variance most exceeds that of genes with a like mean."""
    total, squares = logged.sum(_power_sums)
    mean = total / logged.shape[0]
    variance = squares / logged.shape[0] - mean**2
    tie_break = name_hash(names, seed)
    order = np.lexsort((tie_break, mean))
    if np.ptp(mean) < 0.25 * np.median(variance) ** 0.5 and mean.min() < 0:
        score = _shared_variance(logged, tie_break, seed)  # scaling has wiped out means and variances
    else:
        score = variance.copy()
        score[order] -= ndimage.median_filter(variance[order], max(len(order) // 20, 11), mode="nearest")
    return np.sort(np.lexsort((tie_break, -score))[:count])


def assign_folds(names: pd.Index, used: Array, seed: int) -> Array:
    """A fold for every gene, from its name. The used genes are dealt evenly; a small panel gets a fold for each."""
    n_folds = len(used) if len(used) <= 2 * N_FOLDS else N_FOLDS
    hashes = name_hash(names, seed)
    fold = (hashes % np.uint64(n_folds)).astype(np.int64)
    fold[used[np.argsort(hashes[used], kind="stable")]] = np.arange(len(used)) % n_folds
    return fold


def describe_expression(expression: Expression, used: Array) -> dict[str, Any]:
    """What `read_new_cells` needs, for a model's stored state."""
    library = expression.library or expression
    by_depth: dict[str, Any] = {"sums": library.survey.sums} if expression.depth else {}
    if expression.detection:
        by_depth |= {"detection": expression.detection, "detected": library.survey.detected}
    if expression.depth_column:
        by_depth = {"depth_column": expression.depth_column}
    elif by_depth:
        by_depth["depth_genes"] = library.genes
    names = {"genes": numbered(expression.genes)[used]} | by_depth
    if (way := expression.kind.recovery) and way.scaling is None and way.expected is None:
        names["recovery"] = {"transform": way.transform, "unit": way.unit}
    return {"layer": expression.layer, "scale": expression.scale, "depth": expression.depth, **names}


def numbered(names: pd.Index) -> pd.Index:
    """Tell repeats of a name apart."""
    names = names.astype(str)
    if names.is_unique:
        return names
    repeat = names.to_series().groupby(level=0).cumcount().to_numpy()
    return pd.Index([f"{name} ({n + 1})" if n else name for name, n in zip(names, repeat, strict=True)])


def _power_sums(block: Block) -> tuple[Array, Array]:
    _, indices, data = nonzeros(block)
    values = data.astype(np.float64)
    return np.bincount(indices, values, block.shape[1]), np.bincount(indices, values**2, block.shape[1])


def _shared_variance(logged: Blocks, tie_break: Array, seed: int) -> Array:
    """How strongly each centred gene loads on the leading components, from two rounds of power iteration."""
    sketch = np.random.default_rng(seed).standard_normal((len(tie_break), N_COMPONENTS))[tie_break.argsort().argsort()]
    for _ in range(2):
        sketch = logged.sum(partial(_gram_product, (sketch / np.abs(sketch).max()).astype(np.float32)))
    return np.square(sketch, dtype=np.float64).sum(axis=1)


def _gram_product(columns: Array, block: Block) -> Array:
    return block.T @ (block @ columns)
