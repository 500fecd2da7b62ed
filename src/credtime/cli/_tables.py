"""The stored results as the flat tables that a command writes."""

from typing import TypeAlias

import pandas as pd

from credtime.io._folder import (
    AGES,
    CANDIDATES,
    CELLS,
    CONDITIONS,
    DIRECTION,
    DRIVERS,
    EDGES,
    ENDS,
    ENRICHMENT,
    FEATURES,
    GENES,
    GROUPS,
    PROGRESSION,
    RESPONSES,
    TREE,
)
from credtime.report import Results
from credtime.store import read_genes
from credtime.store.features import FEATURE_TESTS
from credtime.store.responses import differing
from credtime.store.slots import own_entry
from credtime.symbols import SYMBOL, with_symbols

_Column: TypeAlias = tuple[str, pd.Series]

_MOST_RESPONSES = 200_000  # rows of a condition and a gene, past which only the significant ones are written
# For each file of a long table: the function that stores it, and the column that comes first.
_LONG = {
    DRIVERS: ("drivers", "gene"),
    GROUPS: ("cluster_trends", "gene"),
    PROGRESSION: ("progression", None),
    ENRICHMENT: ("enrichment", "gene_set"),
}
# The tables of a shape that are stored by their rows' names: the table, its file and its first column.
_OF_THE_SHAPE = (("tree", TREE, "segment"), ("ends", ENDS, "lineage"), ("candidates", CANDIDATES, "candidate"))


def tables(results: Results) -> dict[str, pd.DataFrame]:
    """Each table that the results hold, by its file's name."""
    found = {CELLS: _cells(results)}
    if (genes := _genes(results)) is not None:
        found[GENES] = with_symbols(genes, results.adata.var).rename_axis("gene")
    if results.graph is not None:
        found[EDGES] = results.records[results.key]["edges"].set_index("from")
    if results.graph is not None or results.table("candidates") is not None:
        for name, file, index in _OF_THE_SHAPE:
            if (table := results.table(name)) is not None and (name != "tree" or results.graph):
                found[file] = table.rename_axis(index)
    for name, file in (("direction", DIRECTION), ("clock", AGES)):
        if (table := results.table(name)) is not None:
            found[file] = table.set_index(table.columns[0])
    if keys := results.keys(*FEATURE_TESTS):
        parts = [results.following[key]["features"]["table"].assign(test=key) for key in keys]
        found[FEATURES] = pd.concat(x.set_index("gene") if "gene" in x else x for x in parts).rename_axis("feature")
    for name, (function, first) in _LONG.items():
        stored = {key: results.following[key] for key in results.keys(function)}
        if function == "enrichment":  # a fate's drivers and its changing genes are selections of the same name
            parts = [record["table"].assign(test=record["settings"].get("time_key")) for record in stored.values()]
        else:
            parts = [record["table"] for record in stored.values()]
        if parts:
            table = pd.concat(parts)
            if first == "gene":
                table = with_symbols(table, results.adata.var)
            if first or not table.index.name:
                table = table.set_index(first or table.columns[0])
            found[name] = table
    for screen in results.screens[:1]:
        found[CONDITIONS] = screen.conditions
        if keys := screen.of_genes[:1] + screen.of_features[:1]:
            table = pd.concat(screen.records[key]["table"] for key in keys).set_index("condition")
            found[RESPONSES] = table if len(table) <= _MOST_RESPONSES else table[differing(table)]
    return found


def new_cell_columns(results: Results) -> pd.DataFrame:
    """What the fit says about each cell."""
    return _side_by_side(results, [*_own_columns(results), *_fates(results)])


def _cells(results: Results) -> pd.DataFrame:
    """The fit's columns, then the user's metadata."""
    own, fates = dict(_own_columns(results)), dict(_fates(results))
    given = [
        (f"input_{name}" if name in ("cell", *fates) else name, values)
        for name, values in results.adata.obs.items()
        if name not in own and not _is_id(results, name)
    ]
    return _side_by_side(results, [*own.items(), *fates.items(), *given])


def _own_columns(results: Results) -> list[_Column]:
    obs = results.adata.obs
    own = [results.key] if results.fit is None else results.fit["slots"]["obs"]
    return [(name, obs[name]) for name in (*own, *results.keys("states")) if name in obs and not _is_id(results, name)]


def _is_id(results: Results, name: str) -> bool:
    """The id of the cells' fit means something only beside its record."""
    return results.fit is not None and name == f"{results.key}_fit"


def _fates(results: Results) -> list[_Column]:
    """The chance of each fate, and of each route where a lineage has several."""
    chances = {word: own_entry(results.adata, results.key, "obsm", f"{word}s") for word in ("fate", "route")}
    return [
        (f"{results.key}_{word}_{name}", values)
        for word, table in chances.items()
        if table is not None
        for name, values in table.items()
    ]


def _side_by_side(results: Results, columns: list[_Column]) -> pd.DataFrame:
    """Nothing is copied or aligned, which for millions of cells would cost more than the writing."""
    table = pd.DataFrame({at: values.array for at, (_, values) in enumerate(columns)}, copy=False)
    table.index, table.columns = results.adata.obs_names.rename("cell"), [name for name, _ in columns]
    return table


def _genes(results: Results) -> pd.DataFrame | None:
    """The first gene test, then the other tests and the fit's own table, with a prefix where names would clash."""
    projected = results.fit is not None and results.fit["settings"].get("projected")
    own = None if results.fit is None or projected else read_genes(results.adata, results.key)
    if own is not None and "qval" in own:  # the model tests its own genes
        return own
    tests = [results.varm[key].drop(columns=SYMBOL, errors="ignore") for key in results.tests]
    tests[1:] = [table.add_prefix(f"{key}_") for key, table in zip(results.tests[1:], tests[1:], strict=True)]
    if own is not None and len(own):
        taken = {name for table in tests for name in table}
        tests.append(own.rename(columns=lambda name: f"{results.model}_{name}" if name in taken else name))
    return pd.concat(tests, axis=1) if tests else None
