"""The layers that tell young RNA from old, as the quantifiers name them."""

import re
from typing import Any

import numpy as np
from anndata import AnnData

from credtime.errors import InputError, listing
from credtime.genes.leads import Layers
from credtime.inputs.matrices import candidate_layers, find_matrix
from credtime.prepare.values.survey import check_indices
from credtime.runtime.blocks import Block, Blocks, nonzeros

# Each is the young RNA, and then what it may be set against. Where none of those is there, the counts in X serve.
_NAMES = (
    ("unspliced|nascent|introns?|intronic|u", "spliced|mature|exons?|exonic|s", "total"),
    ("labell?ed(_tc)?|new", "unlabell?ed(_tc)?|old", "total"),
)
_PADDING = r"(?:x_|counts?_)?(?:{})(?:[_.]?(?:counts?|rna|umis?))?"


class UnusableLayer(InputError):
    """A layer is there, and does not hold counts."""


def has_young_rna(adata: AnnData) -> bool:
    return any(_called(adata, names[0]) for names in _NAMES)


def read_layers(adata: AnnData, unspliced: str | None = None, spliced: str | None = None) -> Layers:
    """A layer that is not named is looked for."""
    unspliced = unspliced or next((name for names in _NAMES if (name := _called(adata, names[0]))), None)
    if unspliced is None:
        raise InputError(
            "No layer is called 'unspliced', 'nascent', 'labelled' or 'new'. Name yours with unspliced=, or count the "
            f"reads with velocyto, STARsolo, kallisto or alevin-fry. Layers: {listing(filter(None, adata.layers))}."
        )
    spliced = spliced or _partner(adata, unspliced)
    if spliced == unspliced:
        raise InputError(f"The layer {spliced!r} is given as both unspliced and spliced. Name two layers.")
    return Layers((unspliced, spliced), _checked(adata, unspliced, "unspliced"), _checked(adata, spliced, "spliced"))


def _called(adata: AnnData, pattern: str) -> str | None:
    """The shortest name, since a longer one is more likely to have been derived."""
    found = (name for name in adata.layers if name and re.fullmatch(_PADDING.format(pattern), name, re.IGNORECASE))
    return min(found, key=lambda name: (len(name) == 1, len(name)), default=None)


def _partner(adata: AnnData, unspliced: str) -> str:
    own = [names for names in _NAMES if re.fullmatch(_PADDING.format(names[0]), unspliced, re.IGNORECASE)]
    found = (_called(adata, pattern) for pattern in (own or _NAMES)[0][1:])
    return next(filter(None, found), None) or (candidate_layers(adata) or ["X"])[0]


def _checked(adata: AnnData, layer: str, argument: str) -> Blocks:
    if layer not in (*adata.layers, "X", "raw", ".raw"):
        raise InputError(f"{argument}={layer!r} is not a layer. Layers: {listing(filter(None, adata.layers))}.")
    try:
        matrix = find_matrix(adata, layer)
    except InputError as error:
        raise UnusableLayer(str(error)) from None
    if tuple(matrix.values.shape) != (adata.n_obs, len(matrix.var)):
        raise UnusableLayer(
            f"{matrix.where} has the shape {tuple(matrix.values.shape)}, and there are {adata.n_obs:,} cells and "
            f"{adata.n_vars:,} genes. Store one count for each cell and gene."
        )
    values = Blocks.of(matrix.values).then(check_indices).columns(matrix.position)
    n_positive, n_bad = values.sum(_count_values)
    if n_bad:
        raise UnusableLayer(f"{matrix.where} has {n_bad:,} values that are negative or missing. Store counts in it.")
    if not n_positive:
        raise UnusableLayer(f"{matrix.where} is empty: every value is zero. Count the reads in introns too.")
    return values


def _count_values(block: Block) -> tuple[Any, Any]:
    data = nonzeros(block)[2]
    return np.sum(data > 0), np.sum(~np.isfinite(data) | (data < 0))
