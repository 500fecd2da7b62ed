"""The genes that make each fate."""

import pandas as pd
from anndata import AnnData

from credtime.arrays import Array, Scale
from credtime.genes import analyses, tables
from credtime.genes.core.columns import Columns
from credtime.genes.core.data import GeneData
from credtime.genes.stages import Sides
from credtime.inputs.gene_tests import GeneInputs, GeneOptions
from credtime.inputs.genes import Mask
from credtime.inputs.lineages import Compared, Placed, other_forks, read_sides
from credtime.inputs.numbers import Numbers
from credtime.prepare.formula.design import Formula
from credtime.prepare.sampling import Seed
from credtime.runtime.machine import one_blas_thread
from credtime.runtime.progress import step
from credtime.store.curves import curve_matrices
from credtime.store.gene_tables import result_key, start_gene_test, store_gene_test
from credtime.symbols import with_symbols


def drivers(
    adata: AnnData,
    *,
    time_key: str = "pseudotime",
    fates_key: Numbers | None = None,
    features: Numbers | None = None,
    lineages: Compared | None = None,
    fork: str | None = None,
    lineage_key: str | None = None,
    min_effect: float = 0.0,
    layer: str | None = None,
    scale: Scale | None = None,
    mask_var: Mask = None,
    adjust: Formula | None = None,
    key_added: str = "drivers",
    rng: Seed = 0,
) -> pd.DataFrame:
    """Find the genes that are higher on each lineage than on the others, and the time from which they are.

    The null is that the gene is at no stage higher than on the other lineages at about the same time. By default the
    sides of every fork are compared too. Each gene is tested against times and fates that were fitted without it.

    Args:
        adata: Data with a branched fit, or with times and lineages of your own.
        time_key: The column of ``obs`` with the times.
        fates_key: Another tool's lineages: a cells × lineages table of weights in ``obsm``, or columns of ``obs``.
        features: A table in ``obsm``, or columns of ``obs``, to test in place of the genes. The result is then stored
            in ``uns``, by default as ``"drivers_features"``.
        lineages: The lineages to compare. By default all or, where there is only one, the routes to it. A list among
            them is taken as one lineage, and a route may be named in place of a lineage.
        fork: A segment of ``uns[time_key]["edges"]``. Only the sides of the fork at its end are compared.
        lineage_key: A column of ``obs`` with each cell's lineage, in place of the fit's fates. A cell with no value,
            or with ``"undecided"``, is on the trunk.
        min_effect: Test whether the effect is larger than this, in log2 or in the units of values that are logs.
        layer: Where the expression is. By default where the fit took it.
        scale: ``"counts"``, ``"linear"`` or ``"log"``. By default as in the fit, or told from the values.
        mask_var: The genes to test. By default all.
        adjust: A formula of nuisance columns. By default the fit's, or the columns that name batches; ``""`` for none.
        key_added: The table goes to ``uns[key_added]["table"]``. `curves` reads the curves on every lineage.
        rng: Seed.

    Returns:
        A row for each ``gene`` and ``lineage``, best first within each lineage: ``effect`` (log2, against the mean of
        the other lineages) and ``onset``, each with its 95% interval; ``pval``, and ``qval`` within the lineage; the
        ``time`` at which the effect is measured, and the gene's ``expression`` there; ``score``, ``rank`` and
        ``held_out``. The drivers are the rows with ``qval < 0.05``. A fork's rows have its segment in ``fork``, which
        is otherwise empty, and those that surely differ soonest (``onset_upper``) come first.

    Example:
        >>> adata = ct.simulate.counts(1000, 300, branches=2, mean_count=2)
        >>> ct.tl.trajectory(adata, root=adata.uns["root"])
        >>> best = ct.tl.drivers(adata).groupby("lineage").head(5)
    """
    key_added = result_key(key_added, "drivers", features)
    options = GeneOptions(time_key, None, layer, scale, mask_var, adjust, rng, features, fates_key)
    inputs = start_gene_test(adata, key_added, options)
    placed, sides = read_sides(adata, inputs.timing, lineages, lineage_key, fork)
    comparisons = [sides]
    if inputs.timing.graph is not None and lineages is None and lineage_key is None and fork is None:
        comparisons += other_forks(placed, inputs.timing.graph, sides)
    inputs.settings.update(lineages=lineages, fork=fork, lineage_key=lineage_key)
    data, found, curves = compare_lineages(inputs, placed, comparisons, min_effect, either_way=False)
    gene, columns = tables.driver_rows(found, comparisons, data.scale != "log")
    at, var = inputs.genes[gene], inputs.expression.var
    table = pd.DataFrame({"gene": var.index.to_numpy(object)[at], **columns, "held_out": inputs.timing.held_out[at]})
    table = with_symbols(table, var)
    store_gene_test(adata, key_added, "drivers", inputs, data, table, curve_matrices(curves))
    return table


def compare_lineages(
    inputs: GeneInputs, placed: Placed, comparisons: list[Sides], min_effect: float, *, either_way: bool
) -> tuple[GeneData, Columns, Array]:
    """The data on the first comparison's sides, the results and the curves. The notes go to ``inputs``."""
    least = inputs.least_effect(min_effect)
    data = inputs.prepare(placed, of_lineages=True)
    with step("Comparing the lineages"), one_blas_thread():
        found, curves = analyses.drivers(data, comparisons, least, either_way)
    first = comparisons[0]
    inputs.notes.extend(tables.untested_lineages(found, first.names))
    return data.on_sides(first.names, first.parts), found, curves
