"""The genes that tell the lineages of an `mfa` fit apart."""

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from credtime.arguments import require_count
from credtime.errors import InputError
from credtime.models.registry import Trait, models_with
from credtime.pl import _style as style
from credtime.store.records import read_genes, read_record
from credtime.symbols import symbols_of


def branch_genes(adata: AnnData, *, key: str = "pseudotime", n_genes: int = 20, ax: Axes | None = None) -> Axes:
    """Plot the genes with the highest branch scores, each coloured by the lineage on which it ends up highest.

    Args:
        adata: Holds a fit of `ct.tl.mfa`.
        key: The fit's key.
        n_genes: How many genes to show.
        ax: The axes to draw on. By default a new figure.

    Example:
        >>> adata = ct.simulate.mfa()
        >>> fit = ct.tl.mfa(adata, root=adata.uns["root"])
        >>> ax = ct.pl.branch_genes(adata)
    """
    record = read_record(adata, key, *models_with(Trait.BRANCH_SCORES))
    lineages = [str(name) for name in record["state"]["lineages"]]
    if len(lineages) < 2:
        raise InputError(f"The fit under {key!r} has one lineage, so no gene branches. Plot it with ct.pl.trajectory.")
    require_count("n_genes", n_genes)
    genes = read_genes(adata, key)
    top = genes.nlargest(n_genes, "branch_score")
    highest = top[[f"slope_{name}" for name in lineages]].to_numpy().argmax(axis=1)
    ax = style.axes(ax, (5.5, 1.4 + 0.2 * len(top)))
    ax.barh(range(len(top)), top["branch_score"], color=[style.colour(i) for i in highest], height=0.7)
    typical = ax.axvline(
        genes["branch_score"].median(), color=style.INK, linewidth=1, linestyle=":", label="median gene"
    )
    ax.set_yticks(range(len(top)), [style.literal(name) for name in symbols_of(adata.var, top.index)])
    ax.set(ylim=(len(top) - 0.4, -0.6), xlabel="Branch score (variance of the slope between lineages)")
    keys = [Patch(color=style.colour(i), label=f"highest on {style.literal(lineages[i])}") for i in np.unique(highest)]
    style.legend(ax, [*keys, typical], loc="lower left", bbox_to_anchor=(0, 1), ncols=3, columnspacing=1)
    return ax
