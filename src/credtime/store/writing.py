"""From a fitted model to what is stored of it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.engine.contract import Fitted, Hints
from credtime.engine.folds import FittedFolds
from credtime.prepare.recipe import Prepared, Recipe


def fit_state(recipe: Recipe, fitted: Fitted) -> dict[str, Any]:
    return fitted.to_state() | {"recipe": recipe.to_state()}


def gene_table(
    names: pd.Index, prepared: Prepared, fitted: Fitted, hints: Hints, columns: Mapping[str, Array]
) -> pd.DataFrame:
    """Whether the fit saw each gene, its fold (-1 if every fold saw it), and the used genes' ``columns``."""
    used, fold = np.zeros(len(names), bool), prepared.fold.copy()
    used[prepared.used] = fitted.genes_seen
    table = {"used": used}
    if isinstance(fitted, FittedFolds):
        fold[prepared.used[~fitted.held_out(prepared.recipe.gene_folds)]] = -1
        fold[hints.genes] = -1
        table["fold"] = fold
    own = pd.DataFrame(columns, prepared.used).reindex(range(len(names)))
    return pd.concat([pd.DataFrame(table), own], axis=1).set_axis(names)
