"""What is stored about a screen, from its tests of cells and of genes: a row for each condition, and an overview."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.genes.core.null import LEVEL
from credtime.genes.shifts.table import findings_in_words, strongest_first
from credtime.labels import ALL, UNDECIDED
from credtime.store.migration import Record
from credtime.store.records import read_record
from credtime.store.responses import control_name, is_of_a_screen
from credtime.store.slots import is_ours

_OF_ONE_SCREEN = ("time_key", "covariates", "control")
_SIZES = ["n_cells", "n_samples", "status"]


@dataclass(frozen=True)
class StoredScreen:
    """The results that compare one column with one control, on the same times."""

    records: Mapping[str, Record]

    @classmethod
    def among(cls, records: Mapping[str, Record]) -> list["StoredScreen"]:
        found: dict[str, dict[str, Record]] = {}
        for key, record in records.items():
            if is_of_a_screen(record):
                found.setdefault(_identity(record), {})[key] = record
        return [cls(own) for own in found.values()]

    @classmethod
    def around(cls, adata: AnnData, record: Record) -> "StoredScreen":
        """``record`` is that of `progression`, and the tests of genes are looked for."""
        tests = [key for key, entry in adata.uns.items() if is_ours(entry) and "conditions" in entry]
        same = {key: read_record(adata, key) for key in tests if _identity(adata.uns[key]) == _identity(record)}
        return cls({"": record} | same)

    @property
    def first(self) -> Record:
        return next(iter(self.records.values()))

    @property
    def control(self) -> str:
        return control_name(self.first)

    @property
    def of_cells(self) -> str | None:
        """The key of the result of `progression`."""
        return next((key for key, record in self.records.items() if "conditions" not in record), None)

    @property
    def of_genes(self) -> list[str]:
        return [key for key, record in self.records.items() if "conditions" in record and "features" not in record]

    @property
    def of_features(self) -> list[str]:
        return [key for key, record in self.records.items() if "features" in record]

    @cached_property
    def conditions(self) -> pd.DataFrame:
        """Those that move cells come first, and then those that only change genes.

        ``qval`` is the least of a condition's rows in `progression`. Columns that no test gave are left out.
        """
        if self.of_cells is None:
            found = _by_condition(self.first["conditions"])[_SIZES]
        else:
            table = self.records[self.of_cells]["table"].astype({"condition": str})
            rows = table.groupby("condition")
            found = rows[_SIZES].first().reindex(strongest_first(table))
            found["finding"] = findings_in_words(table).reindex(found.index, fill_value="")
            found["qval"] = rows["qval"].min()
        for key in self.of_genes[:1]:
            counts = _by_condition(self.records[key]["conditions"])
            found["n_genes"] = (counts["n_up"] + counts["n_down"]).reindex(found.index, fill_value=0)
        known = found.reindex(columns=["qval", "n_genes"])
        precedence = np.where(known["qval"] < LEVEL, np.inf, known["n_genes"].fillna(0))
        return found.iloc[np.argsort(-precedence, kind="stable")]

    @cached_property
    def effects(self) -> pd.Series:
        """What each condition does, such as ``"fate lost (Beta); 12 genes"``, or ``""``."""
        untested = {"finding": "", "qval": np.nan, "n_genes": 0}
        table = pd.DataFrame(untested | dict(self.conditions.items()), self.conditions.index)
        moves = (name or ("cells move" if qval < LEVEL else "") for name, qval in table[["finding", "qval"]].to_numpy())
        genes = (f"{count:,.0f} gene{'s' * (count != 1)}" if count else "" for count in table["n_genes"])
        return pd.Series(["; ".join(filter(None, both)) for both in zip(moves, genes, strict=True)], table.index)


def overview(table: pd.DataFrame, names: Sequence[str]) -> Iterator[pd.DataFrame]:
    """Of a `progression` table, the effects and the q-values, each conditions × measures.

    A condition has its clearest stall, and time is a share of its range.
    """
    measure, lineage = table["measure"].astype(str), table["lineage"].astype(str)
    is_time = measure == "time"
    column = lineage.where(measure.isin(["fate", "route"]), measure.replace({"stall": "stalled", "new": "new state"}))
    rows = table.assign(
        condition=table["condition"].astype(str),
        column=column,
        place=pd.factorize(measure + column)[0],
        effect=table["effect"] / (table["end"] - table["start"]).where(is_time, 1),
        on_a_lineage=~lineage.isin([ALL, UNDECIDED]),
    )[(measure != "density") & (~is_time | (lineage == ALL))]
    rows = rows.sort_values(["qval", "on_a_lineage"], kind="stable").drop_duplicates(["condition", "place"])
    headings = rows.groupby("place")["column"].first()
    for values in ("effect", "qval"):
        yield rows.pivot(index="condition", columns="place", values=values).reindex(names).rename(columns=headings)


def _identity(record: Record) -> str:
    return repr([np.ravel(record["settings"][name]).tolist() for name in _OF_ONE_SCREEN])


def _by_condition(table: pd.DataFrame) -> pd.DataFrame:
    return table.astype({"condition": str}).set_index("condition")
