"""Which genes differ between lineages, and from what time on."""

import pandas as pd
from anndata import AnnData

from credtime.arrays import Scale
from credtime.genes import tables
from credtime.inputs.gene_tests import GeneOptions
from credtime.inputs.genes import Mask
from credtime.inputs.lineages import Compared, read_sides
from credtime.inputs.numbers import Numbers
from credtime.prepare.formula.design import Formula
from credtime.prepare.sampling import Seed
from credtime.store.curves import curve_matrices
from credtime.store.gene_tables import gene_table, start_gene_test, store_gene_test
from credtime.tl._drivers import compare_lineages


def lineage_differences(
    adata: AnnData,
    *,
    time_key: str = "pseudotime",
    fates_key: Numbers | None = None,
    lineages: Compared | None = None,
    lineage_key: str | None = None,
    min_effect: float = 0.0,
    layer: str | None = None,
    scale: Scale | None = None,
    mask_var: Mask = None,
    adjust: Formula | None = None,
    key_added: str = "lineage_differences",
    rng: Seed = 0,
) -> pd.DataFrame:
    """Test whether each gene differs between the lineages at all, and name the one on which it is highest.

    This is the comparison of `drivers`, with one row for each gene.

    Args:
        adata: Data with a branched fit, or with times and lineages of your own.
        time_key: The column of ``obs`` with the times.
        fates_key: Another tool's lineages: a cells × lineages table of weights in ``obsm``, or columns of ``obs``.
        lineages: The lineages to compare. By default all. A list among them is taken as one lineage.
        lineage_key: A column of ``obs`` with each cell's lineage, in place of the fit's fates. A cell with no value,
            or with ``"undecided"``, is on the trunk.
        min_effect: Test whether the effect is larger than this, in log2 or in the units of values that are logs.
        layer: Where the expression is. By default where the fit took it.
        scale: ``"counts"``, ``"linear"`` or ``"log"``. By default as in the fit, or told from the values.
        mask_var: The genes to test. By default all.
        adjust: A formula of nuisance columns. By default the fit's, or the columns that name batches; ``""`` for none.
        key_added: The table goes to ``varm[key_added]``. `curves` reads the curves on every lineage.
        rng: Seed.

    Returns:
        A table indexed by gene: ``pval``, ``qval``, ``status``, ``rank``, ``held_out``; the ``lineage`` on which the
        gene is highest, with ``effect`` (log2, against the others) and ``z``; and ``onset``, the time from which it
        is. ``effect`` and ``onset`` have 95% intervals.

    Example:
        >>> ct.tl.trajectory(adata, root="cell1", branches=2)
        >>> first = ct.tl.lineage_differences(adata).query("qval < 0.05").sort_values("onset")
    """
    options = GeneOptions(time_key, None, layer, scale, mask_var, adjust, rng, None, fates_key)
    inputs = start_gene_test(adata, key_added, options)
    placed, sides = read_sides(adata, inputs.timing, lineages, lineage_key, None)
    inputs.settings.update(lineages=lineages, lineage_key=lineage_key)
    data, found, curves = compare_lineages(inputs, placed, [sides], min_effect, either_way=True)
    table = gene_table(inputs, tables.highest_lineage(found, sides.names, data.scale != "log"))
    store_gene_test(adata, key_added, "lineage_differences", inputs, data, table, curve_matrices(curves))
    return table
