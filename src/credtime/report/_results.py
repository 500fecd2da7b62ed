"""Everything that is stored about one time axis. The rest of the report reads an AnnData's results through this."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arrays import Array
from credtime.errors import InputError
from credtime.fit import Diagnostics
from credtime.genes.core.null import LEVEL
from credtime.inputs.matrices import Matrix, candidate_layers, find_matrix, has_matrix
from credtime.labels import CLOCK
from credtime.models.registry import Trait, has_trait
from credtime.models.trajectory.graph import Graph
from credtime.numerics.lookup import first_positions
from credtime.prepare.formula.design import column
from credtime.runtime.blocks import Blocks, dense
from credtime.store import read_diagnostics, read_genes
from credtime.store.records import fit_behind, read_record
from credtime.store.screens import StoredScreen
from credtime.store.slots import entries_of, fit_key, outside_cells, own_choices, resting_on
from credtime.store.timing import timing_to_show
from credtime.symbols import gene_symbols, symbols_of
from credtime.timing import Timing

GENE_TESTS = ("switchde", "trends", "lineage_differences")

_WHOLE_TRANSCRIPTOME = 5_000
_BULK_DETECTION = 0.6  # no single cell shows this share of a transcriptome


@dataclass(frozen=True)
class Results:
    adata: AnnData
    key: str
    timing: Timing
    fit: Mapping[str, Any] | None  # None where the times are the user's own
    following: Mapping[str, Mapping[str, Any]]  # the records that rest on these times, by key
    outdated: Mapping[str, str]  # why each other result on these times cannot be used
    leading: str | None  # the gene test that was just asked for, where earlier ones are stored too
    named_unit: str | None
    source: AnnData  # which has the matrices
    time_key: str  # the fit's key, or its column of ages
    metadata: tuple[str, ...] = ()  # the user's columns that a page may hold

    @classmethod
    def of(cls, adata: AnnData, key: str, leading: str | None = None, unit: str | None = None) -> "Results":
        time_key = str(column(adata.obs, key, "key").name)
        timing, key = timing_to_show(adata, time_key), fit_key(adata, time_key)
        key = time_key if timing.draws is None else key
        keys, clock = set(resting_on(adata, time_key)), f"{time_key}_{CLOCK}"
        following, outdated = {}, {}
        for name in filter(keys.__contains__, resting_on(adata, clock)):
            keys.remove(name)
            outdated[name] = f"It is on the cells' ages, which have a report of their own: key={clock!r}."
        for name in filter(keys.__contains__, adata.uns):
            try:
                following[name] = read_record(adata, name)
            except InputError as error:
                outdated[name] = str(error)
        return cls(adata, key, timing, fit_behind(adata, key), following, outdated, leading, unit, adata, time_key)

    @property
    def records(self) -> dict[str, Mapping[str, Any]]:
        """The fit's, then those that follow it."""
        return ({} if self.fit is None else {self.key: self.fit}) | dict(self.following)

    @property
    def model(self) -> str | None:
        return None if self.fit is None else str(self.fit["model"])

    def has(self, trait: Trait) -> bool:
        return has_trait(self.model, trait)

    @property
    def settings(self) -> Mapping[str, Any]:
        return {} if self.fit is None else self.fit["settings"]

    @property
    def is_projected(self) -> bool:
        return bool(self.settings.get("projected"))

    @property
    def diagnostics(self) -> Diagnostics | None:
        return None if self.fit is None else read_diagnostics(self.fit)

    @property
    def verdict(self) -> str:
        return "unchecked" if self.fit is None else str(self.fit["diagnostics"]["verdict"])

    @property
    def shape(self) -> str:
        if self.diagnostics is not None and self.diagnostics.shape:
            return self.diagnostics.shape
        return "loop" if self.timing.period else "tree" if self.lineages else "line"

    @cached_property
    def outside(self) -> Array:
        return outside_cells(self.adata, self.key)

    @property
    def has_order(self) -> bool:
        """Not where all the cells, or all but one, are outside."""
        return bool(self.timing.known.sum() > 1)

    @property
    def age_label(self) -> str:
        return f"Age ({self.settings.get('capture_time')})"

    @property
    def time_label(self) -> str:
        if self.time_key != self.key:
            return self.age_label
        return "Pseudotime" if self.fit is not None or self.key == "pseudotime" else self.key

    @cached_property
    def lineages(self) -> tuple[str, ...]:
        """Empty unless there are several. Where all cells end alike, these are the routes."""
        return tuple(map(str, own_choices(self.adata, self.key))) if self.routes else ()

    @property
    def routes(self) -> tuple[str, ...]:
        """Empty unless there are several. Where nothing merges, these are the lineages."""
        return self.timing.lineages if len(self.timing.lineages) > 1 else ()

    @property
    def lineage_word(self) -> str:
        return "route" if self.timing.graph and len(self.timing.graph.lineages) < len(self.lineages) else "lineage"

    @cached_property
    def fates(self) -> Array:
        """Cells × `lineages`."""
        return own_choices(self.adata, self.key).to_numpy()

    @property
    def graph(self) -> Graph | None:
        """The shape, if one was found and it is more than a path."""
        return self.timing.graph if self.lineages and self.shape != "none" else None

    def table(self, name: str) -> pd.DataFrame | None:
        """One of the tables of a shape, if a shape was found and the table has rows."""
        found = None if self.fit is None or self.shape == "none" else self.fit.get(name)
        return found if found is not None and len(found) else None

    def own(self, name: str) -> pd.Series | None:
        """A column that was written beside the fit's times, such as ``"lower"`` or ``"state"``."""
        column = f"{self.time_key if name in ('lower', 'upper') else self.key}_{name}"
        is_written = any(("obs", column) in entries_of(record) for record in self.records.values())
        return self.adata.obs.get(column) if self.fit is not None and is_written else None

    def fitted_genes(self) -> pd.DataFrame:
        return read_genes(self.adata, self.key)

    @cached_property
    def varm(self) -> Mapping[str, Any]:
        """AnnData checks every entry whenever one is asked for."""
        return dict(self.adata.varm)

    @cached_property
    def tests(self) -> list[str]:
        """The keys of the gene tests, the leading one first."""
        stored = [key for key in self.keys(*GENE_TESTS) if key in self.varm]
        return sorted(stored, key=lambda key: key != self.leading)

    @property
    def condition_tests(self) -> list[str]:
        return [key for key in self.tests if "pval_time" in self.varm[key]]

    @cached_property
    def screens(self) -> list[StoredScreen]:
        return StoredScreen.among({key: self.following[key] for key in (*self.tests, *self.following)})

    def keys(self, *models: str) -> list[str]:
        """The keys of the following results from these functions, in that order."""
        return [key for model in models for key, record in self.following.items() if record["model"] == model]

    def setting(self, name: str) -> Any:
        """As the first result that has it gives it."""
        return next((r["settings"][name] for r in self.records.values() if name in r["settings"]), None)

    @cached_property
    def matrix(self) -> Matrix | None:
        """The values that were fitted, or else the best that the data has."""
        layers = [name for name in (self.setting("layer"), *candidate_layers(self.source)) if name]
        layer = next((name for name in layers if has_matrix(self.source, name)), None)
        return find_matrix(self.source, layer) if layer and self.adata.n_vars else None

    def spread(self, most: int) -> Array:
        """The positions of cells that are spread evenly along the order, earliest first."""
        known = np.flatnonzero(self.timing.known)
        order = known[np.argsort(self.timing.time[known])]
        return order[np.unique(np.linspace(0, len(order) - 1, most).round().astype(int))]

    @cached_property
    def symbols(self) -> pd.Index:
        return gene_symbols(self.adata.var)

    def symbols_of(self, genes: pd.Index | pd.Series) -> pd.Index:
        return symbols_of(self.adata.var, genes)

    def positions(self, genes: Any) -> Array:
        """Where these names are in ``var``, or -1. A name that repeats is its first gene."""
        names = self.adata.var_names
        if names.equals(pd.Index(genes)):
            return np.arange(len(names))
        return first_positions(names, genes)

    @cached_property
    def unit(self) -> str:
        """What a row is. Tumours and other bulk samples are told from cells by how many genes they show."""
        if self.named_unit or "survival" in self.settings:
            return self.named_unit or "sample"
        is_array_panel = self.has(Trait.INTERACTIONS) and self.setting("scale") == "log"
        if self.matrix is None or not (self.adata.n_vars >= _WHOLE_TRANSCRIPTOME or is_array_panel):
            return "cell"
        values = dense(Blocks.of(self.matrix.values[:50]).load())
        return "sample" if np.mean(values > values.min(axis=0)) > _BULK_DETECTION else "cell"

    @property
    def units(self) -> str:
        return f"{self.unit}s"

    def reworded(self, text: str) -> str:
        """Our own sentence, for rows that may not be cells. What it quotes is the user's, and stays."""
        return re.sub(r"""(?<!\w)(['"`]).*?\1|(?<![\w-])(cell)(?=s?\b)""", lambda m: self.unit if m[2] else m[0], text)

    def summary(self) -> str:
        parts = [f"{self.adata.n_obs:,} {self.units}"]
        if n_outside := self.outside.sum():
            parts[0] = f"{self.adata.n_obs - n_outside:,} of {parts[0]}"
        if not self.has_order:
            parts[0] += " belong"
        elif self.lineages:
            parts[0] += f" on {len(self.lineages)} {self.lineage_word}s"
        tables = [self.varm[key] for key in self.tests]
        if self.has(Trait.INTERACTIONS) and not self.is_projected:
            tables.insert(0, self.fitted_genes())
        if tables and "qval" in (table := tables[0]) and table["qval"].notna().any():
            chosen = table["significant"].isin([True]) if "significant" in table else table["qval"] < LEVEL
            count = pd.Index.nunique if "term" in table else len  # there, a gene has a row for each term
            tested, found = (count(table.index[rows]) for rows in (table["qval"].notna(), chosen))
            parts.append(f"{found:,} of {tested:,} tested genes are significant")
        return "; ".join(parts) + "."
