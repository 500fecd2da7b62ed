"""Discrete states along a continuous trajectory."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arguments import require_count
from credtime.models.states import boundaries
from credtime.store.draws import consistency_matrix, read_draws, read_ranks
from credtime.store.gene_tables import check_result_key
from credtime.store.slots import own_fates
from credtime.store.stored import store


@dataclass(frozen=True)
class States:
    """Metastable states.

    Attributes:
        labels: Each cell's state, as ordered categories ``"1"``, ``"2"``, … from early to late. One outside has none.
        table: A row for each state: ``n_cells``, and the ``start``, ``median`` and ``end`` of their pseudotimes.
        consistency: The probability that the row's cell comes before the column's, for up to 300 cells spread
            along the trajectory, in order.
    """

    labels: pd.Series
    table: pd.DataFrame
    consistency: pd.DataFrame

    def __repr__(self) -> str:
        return f"States of {self.labels.count():,} cells\n{self.table}"


def states(
    adata: AnnData, *, n_states: int | None = None, time_key: str = "pseudotime", key_added: str | None = None
) -> States:
    """Group cells that the posterior orders surely against other groups, and hardly among themselves.

    Works on the draws of any fit, and writes each cell's state to ``obs``.

    Args:
        adata: Data with a fit.
        n_states: How many states to make. By default as many as the data supports, which is one where time runs evenly.
        time_key: Where the fit is.
        key_added: The column of ``obs`` to write. By default ``f"{time_key}_state"``.

    Returns:
        The labels, a table of the states and the consistency matrix.

    Example:
        >>> ct.tl.ouija(adata, genes=["CDK1", "ID1", "MYOG", "MEF2C", "MYH3"], root="hours=0")
        >>> ct.tl.states(adata).table
        >>> ct.pl.consistency(adata)
    """
    key = f"{time_key}_state" if key_added is None else key_added
    check_result_key(adata, key, time_key)
    cells, ranks = read_ranks(adata, time_key)
    if n_states is not None:
        require_count("n_states", n_states, most=len(cells) // 2)
    codes = np.full(adata.n_obs, -1)
    found, codes[cells] = np.unique(np.searchsorted(boundaries(ranks, n_states), ranks), return_inverse=True)
    labels = pd.Categorical.from_codes(codes, [str(i + 1) for i in range(len(found))], ordered=True)
    by_state = pd.Series(read_draws(adata, time_key).mean(axis=1, dtype=float)).groupby(labels, observed=True)
    table = by_state.agg(n_cells="size", start="min", median="median", end="max")
    table.index = pd.Index(list(labels.categories), name="state")
    notes = ["States follow time alone, so lineages share them."] if own_fates(adata, time_key) is not None else []
    if n_states and len(found) < n_states:
        notes.append(f"Only {len(found)} of the {n_states} states have any cells.")
    consistency = consistency_matrix(adata, time_key, cells, ranks)[1]
    result = States(pd.Series(labels, adata.obs_names, name=key), table, consistency)
    record, settings = {"model": "states", "table": table}, {"time_key": time_key, "n_states": n_states}
    store(adata, key, {"obs": {key: labels}}, record, settings=settings, notes=notes)
    return result
