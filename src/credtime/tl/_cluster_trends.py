"""Groups of genes that move together."""

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arguments import require_count
from credtime.arrays import Array
from credtime.errors import InputError, listing
from credtime.genes.core.null import LEVEL
from credtime.genes.groups import Groups, group_courses
from credtime.inputs.genes import Mask, read_mask
from credtime.labels import lineage_column
from credtime.runtime.machine import in_parallel
from credtime.store.curves import read_curves
from credtime.store.gene_tables import check_result_key, read_table
from credtime.store.records import find_record
from credtime.store.stored import store
from credtime.symbols import with_symbols
from credtime.tl._trends import trends

_TABLE = {"gene": object, "lineage": object, "group": int, "correlation": float}
_CURVES = {"lineage": object, "group": int, "n_genes": int, "time": float, "mean": float}


def cluster_trends(
    adata: AnnData,
    *,
    n_groups: int | None = None,
    lineage: str | None = None,
    mask_var: Mask = None,
    key: str = "trends",
    key_added: str = "cluster_trends",
) -> pd.DataFrame:
    """Group the genes that change along each lineage by the shape of their curves.

    Args:
        adata: Data with a result of `trends`, which is run if it is missing.
        n_groups: The groups on each lineage. By default the fewest that describe four genes in five, up to 10.
        lineage: The one lineage to group the genes on. By default each.
        mask_var: The genes to group. By default, on each lineage, those with q < 0.05 there.
        key: Where the result of `trends` is.
        key_added: The table goes to ``uns[key_added]["table"]``, and each group's mean curve to
            ``uns[key_added]["curves"]``, in which every gene counts with mean 0 and standard deviation 1.

    Returns:
        A row for each ``gene`` and ``lineage``, with its ``group`` and the ``correlation`` of its curve with the
        group's. Groups are numbered from 1 in the order in which they peak, and their best genes come first.

    Example:
        >>> groups = ct.tl.cluster_trends(adata)
        >>> groups.groupby(["lineage", "group"]).head(3)
    """
    check_result_key(adata, key_added, key)
    if n_groups is not None:
        require_count("n_groups", n_groups, most=100)
    mask, _ = read_mask(adata, mask_var, highly_variable=False)
    if key == "trends" and find_record(adata, key) is None:
        trends(adata)
    (genes, _), curves = read_table(adata, key, "trends"), read_curves(adata, key)
    if lineage is not None and lineage not in curves.lineages:
        raise InputError(f"lineage={lineage!r} is not one of {listing(filter(None, curves.lineages))}.")

    def grouped(at: int) -> tuple[Array, Groups | None]:
        shapes = np.log1p(curves.mean[:, at]) if curves.unit == "counts" else curves.mean[:, at]
        wanted = _changing(genes, curves.lineages[at]) if mask is None else mask
        chosen = np.flatnonzero(wanted & (np.ptp(shapes, axis=1) > 0))
        chosen = chosen[np.argsort(-np.ptp(shapes[chosen], axis=1), kind="stable")]
        return chosen, group_courses(shapes[chosen], n_groups) if len(chosen) else None

    rows, means = [_empty(_TABLE)], [_empty(_CURVES)]
    asked = [at for at, name in enumerate(curves.lineages) if lineage in (None, name)]
    for at, (chosen, groups) in zip(asked, in_parallel(grouped, asked), strict=True):
        if groups is None:
            continue
        name = curves.lineages[at]
        found = {"gene": adata.var_names[chosen], "lineage": name, "group": groups.of_gene + 1}
        rows.append(pd.DataFrame(found | {"correlation": groups.correlation}).sort_values("group", kind="stable"))
        for number, (size, course) in enumerate(zip(np.bincount(groups.of_gene), groups.courses, strict=True), 1):
            group = {"lineage": name, "group": number, "n_genes": size}
            means.append(pd.DataFrame(group | {"time": curves.times[at], "mean": course}))
    table = with_symbols(pd.concat(rows, ignore_index=True), adata.var)
    record = {"model": "cluster_trends", "table": table.copy(), "curves": pd.concat(means, ignore_index=True)}
    notes = [] if len(table) else ["No gene changes significantly, so there are no groups."]
    settings = {"time_key": key, "n_groups": n_groups, "lineage": lineage}
    store(adata, key_added, {"varm": {}}, record, settings=settings, notes=notes)
    return table


def _changing(genes: pd.DataFrame, lineage: str) -> Array:
    """After a test of conditions, the curves are the shared ones, and so is the test that they change."""
    names = ("qval_time", lineage_column("qval", lineage), "qval")
    return (genes[next(name for name in names if name in genes)] < LEVEL).to_numpy()


def _empty(types: dict[str, type]) -> pd.DataFrame:
    return pd.DataFrame({name: pd.Series(dtype=kind) for name, kind in types.items()})
