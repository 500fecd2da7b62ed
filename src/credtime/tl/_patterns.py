"""`patterns`: group the interacting genes by the shape of their courses."""

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arguments import require_count
from credtime.arrays import Array
from credtime.store.courses import courses, fitted_positions, read_term
from credtime.store.gene_tables import check_result_key
from credtime.store.stored import store
from credtime.symbols import with_symbols

_MOST_PATTERNS = 8
_MOST_IN_TREE = 3_000
_N_TIMES = 12


def patterns(
    adata: AnnData,
    *,
    key: str = "pseudotime",
    term: str | None = None,
    n_patterns: int | None = None,
    key_added: str = "patterns",
) -> pd.DataFrame:
    """Group the genes with a significant interaction by their fitted courses under the two ends of a covariate.

    The courses are scaled alike and joined by Ward's method. The groups are model-labelled.

    Args:
        adata: Data with a `phenopath` or `cgplvm` fit.
        key: The name of that fit.
        term: The covariate's term; by default the one with the most significant genes.
        n_patterns: The number of groups; by default the one, up to 8, at which the tree has its widest gap.
        key_added: The name of the result in ``varm``.

    Returns:
        A row for each significant gene: its ``pattern`` (0 is the largest), a ``description`` of the pattern, and the
        ``similarity`` of the gene's courses to the pattern's mean. ``varm[key_added]`` has -1 for all other genes.

    Example:
        >>> adata = ct.simulate.phenopath()
        >>> fit = ct.tl.phenopath(adata, covariates="condition", root=adata.uns["root"])
        >>> sizes = ct.tl.patterns(adata)["description"].value_counts()
    """
    check_result_key(adata, key_added, key)
    if n_patterns is not None:
        require_count("n_patterns", n_patterns)
    record, at, genes = read_term(adata, key, term)
    hits = genes[genes["significant"].to_numpy() & genes.index.isin(adata.var_names) & ~genes.index.duplicated()]
    hits = hits.sort_values("pval", kind="stable")
    first, last = np.nanquantile(adata.obs[key], [0.05, 0.95])
    time = np.linspace(first, last, _N_TIMES)
    shapes = courses(record, at, fitted_positions(record, hits.index), time).reshape(2 * _N_TIMES, -1).T
    shapes -= shapes.mean(axis=1, keepdims=True)
    shapes /= np.linalg.norm(shapes, axis=1, keepdims=True) + 1e-300
    pattern = _cut(shapes, n_patterns)
    means = np.array([shapes[pattern == i].mean(axis=0) for i in np.unique(pattern)]).reshape(-1, 2 * _N_TIMES)
    shown = record["state"]["shown"]
    names = np.array([_describe(mean.reshape(2, -1), shown["labels"][at]) for mean in means], object)
    similarity = np.sum(shapes * means[pattern], axis=1) / np.linalg.norm(means, axis=1)[pattern]
    table = pd.DataFrame({"pattern": pattern, "description": names[pattern], "similarity": similarity}, hits.index)
    full = table.reindex(adata.var_names).fillna({"pattern": -1, "description": ""})
    full = full.astype({"pattern": int, "description": object})
    state = {"time": time, "means": means.reshape(-1, 2, _N_TIMES), "descriptions": names}
    settings = {"time_key": key, "term": shown["terms"][at], "n_patterns": n_patterns}
    none_found = f"No gene has a significant interaction with {settings['term']}, so there are no patterns."
    slots, record = {"varm": {key_added: with_symbols(full, adata.var)}}, {"model": "patterns", "state": state}
    store(adata, key_added, slots, record, settings=settings, notes=[] if len(table) else [none_found])
    return with_symbols(table.sort_values("pattern", kind="stable"), adata.var)


def _cut(shapes: Array, count: int | None) -> Array:
    """Groups by falling size. The tree is built on the first genes, and the rest join the nearest group."""
    from scipy.cluster import hierarchy, vq

    if len(shapes) < 3:
        return np.arange(len(shapes)) % (count or 1)
    tree = hierarchy.ward(shapes[:_MOST_IN_TREE])
    if count is None:
        heights = tree[::-1, 2][:_MOST_PATTERNS] + 0.1  # shapes have length 1, so a lower join is no real difference
        count = 2 + int(np.argmax(heights[:-1] / heights[1:]))
    labels = hierarchy.fcluster(tree, count, "maxclust") - 1
    if len(shapes) > len(labels):
        centres = np.array([shapes[: len(labels)][labels == i].mean(axis=0) for i in range(labels.max() + 1)])
        labels = np.r_[labels, vq.vq(shapes[len(labels) :], centres)[0]]
    return np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]


def _describe(mean: Array, labels: Array) -> str:
    changes, extent = mean[:, -1] - mean[:, 0], np.ptp(mean, axis=1)
    verbs = []
    for course, change, own in zip(mean, changes, extent, strict=True):
        if own < 0.25 * extent.max():
            verbs.append("flat")
        elif abs(change) < own / 2:
            verbs.append("peaks" if course.mean() > course[[0, -1]].mean() else "dips")
        else:
            verbs.append("rises" if change > 0 else "falls")
    if verbs[0] == verbs[1]:
        verbs[int(extent.argmax())] += " more"
    gap = np.mean(mean[1] - mean[0])
    height = f"; higher in {labels[int(gap > 0)]}" if abs(gap) > 0.15 * extent.max() else ""
    return f"{verbs[0]} in {labels[0]}, {verbs[1]} in {labels[1]}{height}"
