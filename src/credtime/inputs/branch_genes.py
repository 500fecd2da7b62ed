"""The lineages that a user asks `mfa` for, and what they know of the genes on each, checked."""

from collections.abc import Mapping, Sequence
from typing import Literal, TypeAlias

import numpy as np
from anndata import AnnData

from credtime.arrays import Array
from credtime.errors import InputError, listing, nearest
from credtime.inputs.genes import find_genes
from credtime.labels import RESERVED, TRUNK, storable_name

Branches: TypeAlias = int | Literal["auto"] | Sequence[str]
GenesOfBranches: TypeAlias = Mapping[str, str | Sequence[str] | Mapping[str, float]]

MOST_BRANCHES = 12


def lineage_names(branches: Branches) -> list[str]:
    """The names of as many lineages as may be fitted."""
    count = MOST_BRANCHES if isinstance(branches, str) and branches == "auto" else branches
    if isinstance(count, int | np.integer) and not isinstance(count, bool) and 1 <= count <= MOST_BRANCHES:
        return [f"lineage_{i + 1}" for i in range(count)]
    names = list(branches) if isinstance(branches, list | tuple | np.ndarray) else []
    if not 1 <= len(names) <= MOST_BRANCHES or not all(isinstance(name, str) and name for name in names):
        raise InputError(
            f"branches={branches!r} is not 'auto', a whole number from 1 to {MOST_BRANCHES} or a list of names. "
            "Give the most that you expect: lineages that the data does not support are left out."
        )
    if len({*names, *RESERVED}) < len(names) + len(RESERVED) or any(storable_name(name) != name for name in names):
        raise InputError(
            f"branches={names!r} must be distinct names that a file can hold, without '/', and other than "
            f"{listing(RESERVED)}."
        )
    return [str(name) for name in names]


def read_branch_genes(
    adata: AnnData, given: GenesOfBranches | None, lineages: Sequence[str], *, named: bool, has_trunk: bool
) -> tuple[Array, Array]:
    """The positions of the genes, and their signs as genes × (trunk, then lineages), with NaN where none was given."""
    if given is not None and not isinstance(given, Mapping):
        raise InputError(
            f"branch_genes is a {type(given).__name__}. Give a dict from each branch to its genes, such as "
            f"{{{lineages[0]!r}: ['Gata1']}}."
        )
    arms = [TRUNK, *lineages]
    known = arms if has_trunk else arms[1:]
    signs: dict[int, Array] = {}
    for arm, genes in (given or {}).items():
        if arm not in known:
            raise InputError(
                f"branch_genes: {arm!r} is not a branch. Nearest: {nearest(arm, known)}. To name the lineages "
                f"yourself, set branches=[{arm!r}, ...]."
            )
        stated = _signs_of(arm, genes)
        for gene, sign in zip(find_genes(adata, list(stated), "branch_genes"), stated.values(), strict=True):
            signs.setdefault(gene, np.full(len(arms), np.nan))[arms.index(arm)] = sign
    table = np.reshape(list(signs.values()), (len(signs), len(arms)))
    blank = [name for name, column in zip(lineages, table.T[1:], strict=True) if np.isnan(column).all()]
    if named and len(blank) > 1:
        raise InputError(f"Nothing tells the lineages {listing(blank)} apart. Give their genes in branch_genes=.")
    return np.array(list(signs), np.intp), table


def _signs_of(arm: str, genes: object) -> dict[str, float]:
    genes = [genes] if isinstance(genes, str) else genes
    try:
        pairs = genes.items() if hasattr(genes, "items") else ((gene, 1) for gene in genes)  # type: ignore[attr-defined]
        signs = {str(gene): float(np.sign(float(sign))) for gene, sign in pairs}
    except (TypeError, ValueError):
        signs = {"": np.nan}
    if np.isnan(list(signs.values())).any():
        raise InputError(
            f"branch_genes[{arm!r}] is {genes!r}. Give a list of genes that rise, or a dict from gene to 1 (rises), "
            "-1 (falls) or 0 (flat)."
        )
    return signs
