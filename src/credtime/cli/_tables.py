"""The stored results as the flat tables that a command writes."""

import pandas as pd

from credtime.io._folder import CELLS, DRIVERS, ENRICHMENT, GENES, GROUPS, PROGRESSION, TREE
from credtime.report import Results
from credtime.results import read_genes

# For each file of a long table: the function that stores it, and the column that comes first.
_LONG = {
    DRIVERS: ("drivers", "gene"),
    GROUPS: ("cluster_trends", "gene"),
    PROGRESSION: ("progression", None),
    ENRICHMENT: ("enrichment", "gene_set"),
}


def tables(results: Results) -> dict[str, pd.DataFrame]:
    """Each table that the results hold, by its file's name."""
    found = {CELLS: _cells(results).rename_axis("cell")}
    if (genes := _genes(results)) is not None:
        found[GENES] = genes.rename_axis("gene")
    if results.tree is not None:
        found[TREE] = results.tree.rename_axis("segment")
    for name, (function, first) in _LONG.items():
        stored = {key: results.following[key] for key in results.keys(function)}
        if function == "enrichment":  # a fate's drivers and its changing genes are selections of the same name
            parts = [record["table"].assign(test=record["settings"].get("time_key")) for record in stored.values()]
        else:
            parts = [record["table"] for record in stored.values()]
        if parts:
            table = pd.concat(parts)
            found[name] = table.set_index(first or table.columns[0]) if first or not table.index.name else table
    return found


def new_cell_columns(results: Results) -> pd.DataFrame:
    """What the fit says about each cell."""
    obs, key = results.adata.obs, results.key
    own = [key] if results.fit is None else results.fit["slots"]["obs"]
    table = obs[[name for name in (*own, *results.keys("states")) if name in obs]]
    fates = results.adata.obsm.get(f"{key}_fates")
    return table if fates is None else pd.concat([table, fates.add_prefix(f"{key}_fate_")], axis=1)


def _cells(results: Results) -> pd.DataFrame:
    """The fit's columns, then the user's metadata."""
    obs, new = results.adata.obs, new_cell_columns(results)
    fates = {name for name in new if name.startswith(f"{results.key}_fate_")}
    given = obs.drop(columns=[name for name in new if name not in fates])
    return pd.concat([new, given.rename(columns={name: f"input_{name}" for name in ("cell", *fates)})], axis=1)


def _genes(results: Results) -> pd.DataFrame | None:
    """The first gene test, then the other tests and the fit's own table, with a prefix where names would clash."""
    projected = results.fit is not None and results.fit["settings"].get("projected")
    own = None if results.fit is None or projected else read_genes(results.adata, results.key)
    if own is not None and "qval" in own:  # the model tests its own genes
        return own
    tests = [results.adata.varm[key].add_prefix(f"{key}_" if at else "") for at, key in enumerate(results.tests)]
    if own is not None and len(own):
        taken = {name for table in tests for name in table}
        tests.append(own.rename(columns=lambda name: f"{results.model}_{name}" if name in taken else name))
    return pd.concat(tests, axis=1) if tests else None
