"""Which gene sets are over-represented among the genes that a test found."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from typing import TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arrays import Array, Scale
from credtime.blocks import Block
from credtime.data.ranks import ranks
from credtime.errors import InputError, listing
from credtime.genes.null import LEVEL, benjamini_hochberg
from credtime.genes.sets import overlap_test
from credtime.inputs.expression import read_as_fitted, require_cells
from credtime.inputs.genes import Mask, find_genes, match_genes, read_mask
from credtime.results.stored import find_record, read_genes, store
from credtime.tl._gene_table import check_result_key, read_table

GeneSets: TypeAlias = str | PathLike[str] | Mapping[str, Iterable[str]]

_GENES_PER_STRATUM, _MOST_STRATA = 50, 20
_WHOLE_COLLECTION = 100  # with this many sets, being in none of them says something about a gene


def enrichment(
    adata: AnnData,
    *,
    gene_sets: GeneSets,
    genes: str | Sequence[str] | Mapping[str, Sequence[str]] | None = None,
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
        genes: Gene names; a mapping from labels to lists of them; a boolean column of ``var``; or one of
            ``"significant"``, ``"robust"``, ``"unstable"``, ``"up"`` and ``"down"`` from the result under ``key``.
            By default the first three, as far as that result has them.
        key: A gene test, or a fit whose gene table has a ``significant`` column. The genes that it tested are the
            background. By default ``"switchde"``, or else ``"trends"``, unless ``genes`` lists the genes.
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
    require_cells(adata)
    check_result_key(adata, key_added, key or "")
    named = genes is None or (isinstance(genes, str) and genes not in adata.var)
    if key is None and named:
        key = "trends" if "switchde" not in adata.uns and "trends" in adata.uns else "switchde"
    background, offered = (np.ones(adata.n_vars, bool), {}) if key is None else _from_result(adata, key)
    selections = _selections(adata, genes, offered)
    fitted = (find_record(adata, key or "") or {}).get("settings", {})
    expression, (mask, _) = (
        read_as_fitted(adata, fitted, layer, scale),
        read_mask(adata, mask_var, highly_variable=False),
    )
    background &= expression.survey.varies & (True if mask is None else mask)
    sets, annotated = _match(adata, gene_sets, background, sizes)
    level = ranks(expression.logged().sum(_totals)[background])
    stratum = np.zeros(adata.n_vars, int)
    stratum[background] = 1 + level * np.clip(len(level) // _GENES_PER_STRATUM, 1, _MOST_STRATA)
    stratum[~annotated] = 0
    tables = [_test(adata.var_names, name, chosen & background, sets, stratum) for name, chosen in selections.items()]
    table = pd.concat(tables, ignore_index=True)
    settings = {"time_key": key, "layer": expression.layer, "scale": expression.scale, "sizes": sizes}
    notes = [f"{len(sets):,} gene sets are tested, on a background of {background.sum():,} genes."]
    store(adata, key_added, {}, {"model": "enrichment", "table": table.copy()}, settings=settings, notes=notes)
    return table


def _from_result(adata: AnnData, key: str) -> tuple[Array, dict[str, Array]]:
    """The genes that a result tested, and the selections that it offers."""
    record = find_record(adata, key)
    if record is not None and "n_chains" in record:
        table = read_genes(adata, key)
        used = adata.var_names.isin(table.index[table["used"].to_numpy(bool)])
        if "significant" not in table:
            return used, {}
        return used, {"significant": adata.var_names.isin(table.index[table["significant"].isin([True])])}
    table, _ = read_table(adata, key, "switchde", "trends", "lineage_differences")
    significant = (table["qval"] < LEVEL).to_numpy()
    offered = {"significant": significant}
    if "stability" in table and "pval_time" not in table:
        offered |= {name: (table["stability"] == name).to_numpy() for name in ("robust", "unstable")}
    if "k" in table:
        rise = (table["k"] * table["mu0"]).to_numpy()
        offered |= {"up": significant & (rise > 0), "down": significant & (rise < 0)}
    elif "direction" in table:
        offered |= {name: significant & (table["direction"] == name).to_numpy() for name in ("up", "down")}
    return table["pval"].notna().to_numpy(copy=True), offered


def _selections(
    adata: AnnData, genes: str | Sequence[str] | Mapping[str, Sequence[str]] | None, offered: Mapping[str, Array]
) -> dict[str, Array]:
    if isinstance(genes, str) and genes in adata.var and adata.var[genes].dtype == bool:
        return {genes: adata.var[genes].to_numpy()}
    if genes is None or isinstance(genes, str):
        wanted = [name for name in ([genes] if genes else ["significant", "robust", "unstable"]) if name in offered]
        if not wanted:
            raise InputError(
                f"genes={genes!r} is neither a boolean column of var nor a selection of that result, which has "
                f"{listing(offered)}. Give a list of genes."
            )
        return {name: offered[name] for name in wanted}
    lists = genes if isinstance(genes, Mapping) and genes else {"given": genes}
    everything = np.arange(adata.n_vars)
    return {str(name): np.isin(everything, find_genes(adata, list(names), "genes")) for name, names in lists.items()}


def _match(
    adata: AnnData, gene_sets: GeneSets, background: Array, sizes: tuple[int, int]
) -> tuple[dict[str, Array], Array]:
    """The sets of a usable size as positions of genes, and the genes that a set could have held."""
    if not isinstance(gene_sets, Mapping):
        from credtime.io import read_gene_sets

        gene_sets = read_gene_sets(gene_sets)
    lists = {str(name): [members] if isinstance(members, str) else list(members) for name, members in gene_sets.items()}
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
            f"{listing(adata.var_names[:3])}. Check the species and the kind of identifier, or change sizes=."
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
