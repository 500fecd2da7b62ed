"""Which genes differ between lineages, and from what time on."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arrays import Array, Scale
from credtime.data.design import Formula, column
from credtime.data.sampling import Seed
from credtime.errors import InputError, listing
from credtime.genes.divergence import N_KNOTS, lineage_test
from credtime.genes.families import FAMILIES
from credtime.genes.regression import Regression
from credtime.genes.sums import TESTED, bin_genes, statuses
from credtime.inputs.genes import Mask
from credtime.progress import step
from credtime.timing import Timing
from credtime.tl._gene_table import check_result_key, store_table, with_status
from credtime.tl._study import read_request

_MOST_LINEAGES = 12


def lineage_differences(
    adata: AnnData,
    *,
    time_key: str = "pseudotime",
    lineages: Sequence[str] | None = None,
    lineage_key: str | None = None,
    layer: str | None = None,
    scale: Scale | None = None,
    mask_var: Mask = None,
    adjust: Formula | None = None,
    key_added: str = "lineage_differences",
    rng: Seed = 0,
) -> pd.DataFrame:
    """Test which genes differ between lineages at the same time, and find when they part.

    After `trajectory`, each gene is tested against the times and the fates that were fitted without it.

    Args:
        adata: Data with a branched fit, or with times and lineages of your own.
        time_key: The column of ``obs`` with the times.
        lineages: The lineages to compare. By default all.
        lineage_key: A column of ``obs`` with each cell's lineage, in place of the fit's fates. A cell with no value,
            or with ``"undecided"``, is on the trunk.
        layer: Where the expression is. By default where the fit took it.
        scale: ``"counts"``, ``"linear"`` or ``"log"``. By default as in the fit, or told from the values.
        mask_var: The genes to test. By default all.
        adjust: A formula of nuisance columns. By default the fit's; ``""`` for none.
        key_added: The table goes to ``varm[key_added]``.
        rng: Seed.

    Returns:
        A table indexed by gene: ``pval``, ``qval``, ``status``, ``held_out``; the ``lineage`` that departs most from
        the rest, with ``z`` positive where the gene is higher on it; and ``onset``, the time from which it does, with
        the interval ``onset_lower`` to ``onset_upper``.

    Example:
        >>> ct.tl.trajectory(adata, root="cell1", branches=2)
        >>> first = ct.tl.lineage_differences(adata).query("qval < 0.05").sort_values("onset")
    """
    check_result_key(adata, key_added, time_key)
    request = read_request(adata, time_key, layer, scale, mask_var, adjust, rng)
    names, fates, member = _read_fates(adata, request.timing, lineage_key, lineages)
    mean_fates = fates.mean(axis=1)
    study = request.study(member, group=mean_fates.argmax(axis=1), fates=mean_fates)
    family = FAMILIES["nb" if study.scale == "counts" else "tobit"]
    with step("Comparing the lineages"):
        status = statuses(bin_genes(study, exact_up_to=0))
        n_columns = study.nuisance.shape[1] + N_KNOTS * len(names)
        parts = [
            (part.genes, lineage_test(study, part, fates[:, part.fold]))
            for part in Regression.each(study, family, status == TESTED, n_columns)
        ]
    for _, part in parts:
        part["lineage"] = np.array(names, object)[part["lineage"]]
    settings = {"lineages": names, "lineage_key": lineage_key}
    return store_table(
        adata, key_added, "lineage_differences", request, with_status(status, parts), settings, {"": study}
    )


def _read_fates(
    adata: AnnData, timing: Timing, lineage_key: str | None, wanted: Sequence[str] | None
) -> tuple[list[str], Array, Array]:
    """The names of the compared lineages, the fates among them (cells × folds × lineages) and the cells that count."""
    if timing.period:
        raise InputError("The times are a cycle, which has no lineages. Compare groups with ct.tl.trends(covariates=).")
    names, fates = list(timing.lineages), timing.fates_by_fold
    if lineage_key is not None:
        given = column(adata.obs, lineage_key, "lineage_key")
        labels = pd.Categorical(given.where(given.astype(str) != "undecided")).remove_unused_categories()
        names = [str(name) for name in labels.categories]
        if len(names) > _MOST_LINEAGES:
            raise InputError(f"lineage_key={lineage_key!r} has {len(names):,} values. Give at most {_MOST_LINEAGES}.")
        own = np.where(
            labels.codes[:, None] < 0, 1 / max(len(names), 1), labels.codes[:, None] == np.arange(len(names))
        )
        fates = np.broadcast_to(own[:, None], (*timing.by_fold.shape, len(names)))
    chosen = names if wanted is None else list(dict.fromkeys(map(str, [wanted] if isinstance(wanted, str) else wanted)))
    if fates is None or len(chosen) < 2 or not set(chosen) <= set(names):
        raise InputError(
            f"Two or more lineages are needed, out of {listing(names)}; found {listing(chosen)}. "
            "Run ct.tl.trajectory with branches=, or name a column of lineages with lineage_key=."
        )
    fates = np.nan_to_num(fates[..., [names.index(name) for name in chosen]])
    total = fates.sum(axis=2)
    return chosen, fates / np.maximum(total, 1e-9)[..., None], total >= 0.5 * len(chosen) / len(names)
