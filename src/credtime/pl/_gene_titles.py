"""Which of a gene's tests a picture of it shows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from credtime.labels import lineage_column
from credtime.pl._text import literal
from credtime.store.gene_tables import main_drivers
from credtime.store.responses import is_of_a_screen

COMPARING = ("drivers", "lineage_differences")  # the tests that set lineages against each other


def rows_of_gene(table: pd.DataFrame, record: Mapping[str, Any], name: str, position: int) -> pd.DataFrame:
    """Its row or, after `drivers`, one for each lineage on which it was tested."""
    if record["model"] != "drivers":
        return table.iloc[[position]]
    table = main_drivers(record)
    return table[table["gene"] == name]


def shown_test(rows: pd.DataFrame, record: Mapping[str, Any], shown: list[str], by: str | None) -> list[str]:
    """A phrase for each stored test of the curves on the ``shown`` lineages, which are split ``by`` a column."""
    model, covariates = record["model"], str(record["settings"].get("covariates", "")).strip("`")
    if by is not None and (by != covariates or is_of_a_screen(record)):
        return []
    if model == "drivers":
        rows = rows[rows["lineage"].isin(shown)].sort_values(["qval", "rank"])
        return [phrase(f"higher on {literal(row['lineage'])}", row, "qval") for _, row in rows[:1].iterrows()]
    row, lineages = rows.iloc[0], [str(name) for name in record["state"]["lineages"]]
    if model == "lineage_differences":
        return [phrase("lineages differ", row, "qval")]
    verb, anywhere = "switches" if model == "switchde" else "changes", " on any lineage" * (len(lineages) > 1)
    if covariates and by is None:  # the conditions' shared curve, which has no test for each lineage
        return [phrase(verb + anywhere, row, "qval_time")] if shown == lineages and "qval_time" in row else []
    where, column = anywhere, "qval"
    if shown != lineages:
        columns = {name: lineage_column("qval", name).replace("/", "_") for name in shown}
        surest = min(shown, key=lambda name: np.nan_to_num(row.get(columns[name], np.nan), nan=2))
        where, column = f" on {literal(surest)}", columns[surest]
    if column not in row:  # format 1 has none for each lineage
        return []
    if by is None:
        return [phrase(verb + where, row, column)]
    level = [phrase("level" + anywhere, row, "qval_level")] if np.isfinite(row.get("qval_level", np.nan)) else []
    return [phrase("shape differs" + where * (len(shown) > 1), row, column), *level]


def phrase(claim: str, row: pd.Series, column: str) -> str:
    if np.isnan(row[column]):
        return "not tested" if row["status"] == "tested" else str(row["status"]).partition(":")[0]
    value = "< 1e-99" if row[column] < 1e-99 else f"= {row[column]:.2g}"
    return f"{claim}: q {value}"
