"""The names by which people know genes: ``var_names``, or where those are ids, the symbols in a column of ``var``."""

import re

import numpy as np
import pandas as pd

SYMBOL = "symbol"  # the column that a table gets where its genes are ids

# Ensembl, FlyBase, WormBase and Entrez ids, row numbers, and microarray probes.
_ID = r"[A-Za-z_:]*\d{7,}|\d+$|AT[1-5CM]G\d{5}|.*_at$"
_SYMBOL_COLUMN = re.compile(r"(?:gene|feature|external.gene|hgnc|mgi)?.?(?:short.)?(?:symbol|name)s?", re.IGNORECASE)
_NO_SYMBOL = ("", "nan", "NaN", "NA", "None", "<NA>", "-", "---")
_TRIAL_GENES = 1000
_FEWEST_NAMED = 0.2  # the share of genes with a symbol of their own; in a poorly annotated genome, most have none


def gene_symbols(var: pd.DataFrame) -> pd.Index:
    """The name to show for each gene, and to know it by. A gene with no symbol keeps its id."""
    column = _symbol_column(var)
    if column is None:
        return var.index
    symbols = _as_text(column)
    return pd.Index(np.where(symbols.isin(_NO_SYMBOL), var.index.astype(str), symbols), dtype=object)


def symbols_of(var: pd.DataFrame, names: pd.Index | pd.Series) -> pd.Index:
    """The same for some genes. A name that ``var`` lacks stays as it is."""
    names, symbols = pd.Index(names, dtype=object), gene_symbols(var)
    if symbols is var.index:
        return names
    if names.equals(var.index):
        return symbols
    found = pd.Series(symbols, var.index)[~var.index.duplicated()].reindex(names)
    return pd.Index(np.where(found.isna(), names, found), dtype=object)


def with_symbols(table: pd.DataFrame, var: pd.DataFrame) -> pd.DataFrame:
    """A table whose genes are its column ``gene``, or else its index, with their symbols beside them if they differ."""
    table = table.drop(columns=SYMBOL) if SYMBOL in table else table
    if _symbol_column(var) is None:
        return table
    table = table.copy(deep=False)
    if "gene" in table:
        table.insert(list(table).index("gene") + 1, SYMBOL, symbols_of(var, table["gene"]).to_numpy())
    else:
        table.insert(0, SYMBOL, symbols_of(var, table.index).to_numpy())
    return table


def _symbol_column(var: pd.DataFrame) -> pd.Series | None:
    """A column that is named for symbols; or, beside ``var_names`` that are plainly ids, any that looks like them."""
    step = len(var) // _TRIAL_GENES + 1
    names = _as_text(var.index[::step].to_series())
    columns = [values for _, values in var.items() if values.dtype.kind == "O"]
    candidates = [values for values in columns if _SYMBOL_COLUMN.fullmatch(str(values.name))]
    if columns and names.str.match(_ID).mean() > 0.5:
        candidates += columns
    for values in candidates:
        text = _as_text(values.iloc[::step])
        is_symbol = ~(text.isin(_NO_SYMBOL) | text.str.match(_ID) | text.str.contains(r"\s"))
        if text[is_symbol].nunique() > max(_FEWEST_NAMED * len(text), 1):
            repeats_the_names = (text.str.casefold() == names.str.casefold())[is_symbol].mean() > 0.5
            return None if repeats_the_names else values
    return None


def _as_text(values: pd.Series) -> pd.Series:
    return pd.Series(values.to_numpy(object)).astype(str).fillna("").str.strip()
