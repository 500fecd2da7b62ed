"""The genes that tell the lineages of an `mfa` fit apart."""

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from credtime.arguments import require_count
from credtime.errors import InputError
from credtime.models.registry import Trait, models_with
from credtime.pl import _style as style
from credtime.pl._gene_rows import rows_that_fit
from credtime.store.records import read_genes, read_record
from credtime.symbols import symbols_of


def branch_genes(
    adata: AnnData,
    *,
    key: str = "pseudotime",
    n_genes: int | None = None,
    palette: style.Palette = None,
    legend_loc: str | None = "auto",
    title: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the genes with the highest branch scores, each coloured by the lineage on which it ends up highest.

    Args:
        adata: Holds a fit of `ct.tl.mfa`.
        key: The fit's key.
        n_genes: How many genes to show: by default 20, or as many as can be named on ``ax``.
        palette: Colours as a list or by name, or a colour map.
        legend_loc: Where the key goes, as in [Plots](plots.md). ``None`` leaves it out.
        title: The plot's title.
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
    n_genes = rows_that_fit(ax, n_genes, 20)
    require_count("n_genes", n_genes)
    genes = read_genes(adata, key)
    top = genes.nlargest(n_genes, "branch_score")
    highest = top[[f"slope_{name}" for name in lineages]].to_numpy().argmax(axis=1)
    ax = style.axes(ax, (5.5, 1.4 + 0.2 * len(top)), title=title, legend_loc=legend_loc)
    shades = style.colours(lineages, palette, style.lineage_colours(adata, key, lineages))
    ax.barh(range(len(top)), top["branch_score"], color=[shades[i] for i in highest], height=0.7)
    typical = ax.axvline(
        genes["branch_score"].median(), color=style.ink(), linewidth=style.line(0.7), linestyle=":", label="median gene"
    )
    style.name_ticks(ax, symbols_of(adata.var, top.index))
    ax.set(ylim=(len(top) - 0.4, -0.6), xlabel="Branch score (variance of the slopes)")
    keys = [Patch(color=shades[i], label=style.literal(lineages[i])) for i in np.unique(highest)]
    style.legend(ax, [*keys, typical], "Highest on")
    return ax
