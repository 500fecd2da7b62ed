"""Which gene sets are over-represented among the genes that a test found."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arguments import as_names
from credtime.arrays import Array, Scale
from credtime.errors import InputError, listing
from credtime.genes.core.null import benjamini_hochberg
from credtime.genes.sets import overlap_test
from credtime.inputs.expression import read_as_fitted
from credtime.inputs.genes import Mask, match_genes, read_mask
from credtime.numerics.ranks import ranks
from credtime.runtime.blocks import Block
from credtime.store.gene_tables import check_result_key
from credtime.store.records import find_record
from credtime.store.selections import GENE_RESULTS, Selected, offered_by, selections
from credtime.store.stored import store
from credtime.symbols import gene_symbols

GeneSets: TypeAlias = str | PathLike[str] | Mapping[str, Iterable[str]]

_GENES_PER_STRATUM, _MOST_STRATA = 50, 20
_WHOLE_COLLECTION = 100  # with this many sets, being in none of them says something about a gene


def enrichment(
    adata: AnnData,
    *,
    gene_sets: GeneSets,
    genes: Selected = None,
    key: str | None = None,
    sizes: tuple[int, int] = (5, 500),
    layer: str | None = None,
    scale: Scale | None = None,
    mask_var: Mask = None,
    key_added: str = "enrichment",
) -> pd.DataFrame:
    """Test gene sets for over-representation, against a background matched for expression.

    Abundant genes pass any test more easily, and many sets consist of them. So each chosen gene is compared only
    with genes of like mean expression.

    Args:
        adata: Cells × genes.
        gene_sets: A GMT file, or a mapping from each set's name to its genes.
        genes: Gene names; a mapping from labels to lists of them; a boolean column of ``var``; a table of `drivers`,
            `cluster_trends` or a screen; or one selection of the result under ``key``: ``"significant"``, ``"robust"``,
            ``"unstable"``, ``"up"``, ``"down"``, a lineage, a group, or a condition as in ``"Sox9"`` and ``"Sox9 up"``.
            By default all of those but up and down.
        key: A gene test, `drivers`, `cluster_trends`, or a fit whose gene table has a ``significant`` column. The genes
            that it tested are the background. By default the first that is stored of ``"switchde"``, ``"trends"`` and
            ``"drivers"``, unless ``genes`` lists the genes.
        sizes: The fewest and the most background genes that a set may have.
        layer: Where the expression is. By default where the result under ``key`` took it.
        scale: ``"counts"``, ``"linear"`` or ``"log"``.
        mask_var: Narrows the background.
        key_added: The table goes to ``uns[key_added]["table"]``.

    Returns:
        A row for each selection and set, the surest first: ``selection``, ``gene_set``, ``size``, ``overlap``,
        ``expected``, ``fold``, ``pval``, ``qval`` (within the selection) and ``genes``.

    Example:
        >>> ct.tl.switchde(adata)
        >>> table = ct.tl.enrichment(adata, gene_sets="go_bp.gmt")
    """
    check_result_key(adata, key_added, key or "")
    if key is None and (genes is None or (isinstance(genes, str) and genes not in adata.var)):
        key = next((name for name in GENE_RESULTS if find_record(adata, name)), "switchde")
    background, offered, fitted = (np.ones(adata.n_vars, bool), {}, {}) if key is None else offered_by(adata, key)
    if not (lists := selections(adata, genes, offered)):
        raise InputError("genes is an empty table. Give some genes.")
    expression = read_as_fitted(adata, fitted, layer, scale)
    mask, _ = read_mask(adata, mask_var, highly_variable=False)
    background &= expression.survey.varies & (True if mask is None else mask)
    sets, annotated = _match(adata, gene_sets, background, sizes)
    level = ranks(expression.logged().sum(_totals)[background])
    stratum = np.zeros(adata.n_vars, int)
    stratum[background] = 1 + level * np.clip(len(level) // _GENES_PER_STRATUM, 1, _MOST_STRATA)
    stratum[~annotated] = 0
    symbols = gene_symbols(adata.var)
    tables = [_test(symbols, name, chosen & background, sets, stratum) for name, chosen in lists.items()]
    table = pd.concat(tables, ignore_index=True)
    settings: dict[str, object] = {"time_key": key, "layer": expression.layer, "scale": expression.scale}
    settings["sizes"] = sizes
    settings["gene_sets"] = None if isinstance(gene_sets, Mapping) else Path(gene_sets).name
    settings["genes"] = genes if isinstance(genes, str) else None
    settings["own_lists"] = bool(lists.keys() - offered.keys()) or None
    notes = [f"{len(sets):,} gene sets are tested, on a background of {background.sum():,} genes."]
    record = {"model": "enrichment", "table": table.copy(), "n_background": int(background.sum())}
    store(adata, key_added, {}, record, settings=settings, notes=notes)
    return table


def _match(
    adata: AnnData, gene_sets: GeneSets, background: Array, sizes: tuple[int, int]
) -> tuple[dict[str, Array], Array]:
    """The sets of a usable size as positions of genes, and the genes that a set could have held."""
    if not isinstance(gene_sets, Mapping):
        from credtime.io import read_gene_sets

        gene_sets = read_gene_sets(gene_sets)
    lists = {str(name): as_names(members) for name, members in gene_sets.items()}
    names = list({gene: None for members in lists.values() for gene in members})
    position = dict(zip(names, match_genes(adata.var, names).tolist(), strict=True))
    sets, annotated = {}, np.full(adata.n_vars, len(lists) < _WHOLE_COLLECTION)
    for name, members in lists.items():
        at = np.array(sorted({position[gene] for gene in members} - {-1}), np.intp)
        annotated[at] = True
        if sizes[0] <= np.count_nonzero(background[at]) <= sizes[1]:
            sets[name] = at[background[at]]
    if not sets:
        raise InputError(
            f"gene_sets: none of the {len(lists):,} sets has {sizes[0]} to {sizes[1]} of the {background.sum():,} "
            f"background genes. The sets name genes like {listing(names[:3])}, and the data like "
            f"{listing(gene_symbols(adata.var)[:3])}. Check the species and the kind of identifier, or change sizes=."
        )
    return sets, annotated


def _test(names: pd.Index, selection: str, chosen: Array, sets: Mapping[str, Array], stratum: Array) -> pd.DataFrame:
    expected, pvalues = overlap_test(list(sets.values()), chosen, stratum)
    labels = names.to_numpy(object)
    hits = [labels[genes[chosen[genes]]] for genes in sets.values()]
    overlap = np.array([len(hit) for hit in hits])
    columns = {
        "selection": selection,
        "gene_set": list(sets),
        "size": [len(genes) for genes in sets.values()],
        "overlap": overlap,
        "expected": expected,
        "fold": overlap / np.where(expected > 0, expected, np.nan),
        "pval": pvalues,
        "qval": benjamini_hochberg(pvalues),
        "genes": [", ".join(map(str, hit)) for hit in hits],
    }
    return pd.DataFrame(columns).sort_values("pval", kind="stable")


def _totals(block: Block) -> Array:
    return np.asarray(block.sum(axis=0, dtype=float)).ravel()
