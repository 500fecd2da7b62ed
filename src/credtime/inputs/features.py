"""Features that are not genes, by their type in ``var`` or by their conventional names."""

import re
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow.compute import match_substring_regex

from credtime.arrays import Array

_TYPE_COLUMNS = re.compile(r"(?:feature|gene)?.?(?:bio)?types?|modality|assay|library.?type", re.IGNORECASE)
_SPIKE_COLUMNS = re.compile(r"(?:is.?)?(?:ercc|spike(?:.?in)?s?)", re.IGNORECASE)
_GENE_TYPE = "gene.expression|gex"
_OTHER_TYPES = (
    r"antibody.*|adt|hto|prot|protein(?:.expression)?|.*capture|peaks?|atac|spike.?ins?|ercc|negative control.*"
)
_NAMES = {
    "spike-ins": r"(?:^|_)(?:g?ercc[-_.]?\d\d|sirv\d|(?:rna[-_ ]?)?spike(?:[-_. ]?in|[-_. ]\d))",
    "antibodies": r"total[-_ ]?seq|^(?:adt|prot|cite|anti|ab)[-_:](?:$|.*\D)"
    r"|[-_.](?:adt|prot|protein)$|[|.-]pabo$|isotype",
    "guides": r"(?:^|[-_])s?grna(?:[-_\d]|$)|^non[-_]?targeting",
    "hashtags": r"^(?:hto|hashtag|sample[-_ ]?tag)[-_ ]?(?:\d|[a-z]$)|^cmo\d{3}$",
    "peaks": r"^chr\w+[:_-]\d+[-_]\d+$",
    "control probes": r"^(?:neg(?:control|prb)|blank[-_]\d|(?:unassigned|deprecated)codeword|systemcontrol|falsecode)",
    "summary rows": r"^_*(?:no_feature|ambiguous|too_low_aqual|not_aligned|alignment_not_unique)$"
    r"|^n_(?:unmapped|multimapping|nofeature|ambiguous)$",
}
_ANY_NAME = "|".join(f"(?:{pattern})" for pattern in _NAMES.values())
_FEWEST_GENES = 3


def other_features(var: pd.DataFrame) -> Array:
    """For each feature, what it is if it is not a gene, and otherwise ``""``.

    Data that has nothing else, such as a panel of antibodies, is taken as it is.
    """
    what = np.full(len(var), "", object)
    symbols = [var[name] for name in var if re.search("symbol|name", str(name), re.IGNORECASE)]
    for names in (var.index, *symbols):
        for at, kind in _named_as_others(tuple(names.tolist())):
            what[at] = kind
    for name, values in var.items():
        if _SPIKE_COLUMNS.fullmatch(str(name)) and values.dtype.kind == "b":
            what[values.isin([True])] = "spike-ins"
        elif _TYPE_COLUMNS.fullmatch(str(name)):
            codes, types = pd.factorize(values)
            text = pd.Index(types).astype(str)
            genes = text.str.fullmatch(_GENE_TYPE, case=False)
            others = ~genes if genes.any() else text.str.fullmatch(_OTHER_TYPES, case=False)
            for code in np.flatnonzero(others & ~text.isin(["", "nan", "NA"])):
                what[codes == code] = f"of type {text[code]!r}"
    return what if np.sum(what == "") >= _FEWEST_GENES else np.full(len(var), "", object)


@lru_cache(maxsize=4)  # every step of an analysis asks about the same names
def _named_as_others(names: tuple[object, ...]) -> list[tuple[int, str]]:
    """The position and the kind of each name that is not a gene's."""
    lower = [str(name).lower() for name in names]
    # Arrow tries all patterns in one sweep, where `re` would try each at every letter.
    found = np.flatnonzero(match_substring_regex(pa.array(lower, pa.string()), _ANY_NAME)).tolist()
    return [(at, kind) for at in found for kind, pattern in reversed(_NAMES.items()) if re.search(pattern, lower[at])]


def describe_features(what: Array, names: pd.Index) -> str:
    counts = pd.Series(what[what != ""]).value_counts(sort=False)
    found = ", ".join(f"{n:,} {kind} (such as {names[what == kind][0]!r})" for kind, n in counts.items())
    return f"These features are left out of the fit and the depth: {found}."
