"""Which way the cells go."""

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.inputs.splicing import read_layers
from credtime.labels import LOOP, TRUNK
from credtime.models.trajectory.arrows import Arrows
from credtime.prepare.sampling import cell_keys
from credtime.runtime.machine import one_blas_thread
from credtime.runtime.progress import step
from credtime.store.gene_tables import check_result_key
from credtime.store.records import read_settings
from credtime.store.slots import fit_key, own_entry
from credtime.store.stored import store
from credtime.store.timing import held_out_timing
from credtime.symbols import gene_symbols
from credtime.timing import Timing


def direction(
    adata: AnnData,
    *,
    time_key: str = "pseudotime",
    unspliced: str | None = None,
    spliced: str | None = None,
    key_added: str = "direction",
) -> pd.DataFrame:
    """Test, for each segment of a fit, whether unspliced counts lead spliced ones, as they do if time runs that way.

    Each gene whose two courses are alike has a vote, along a time that was fitted without it. Genes that move together
    count together. Nothing is smoothed, and no rates are fitted.

    Args:
        adata: Cells with a fit, or with any column of times, and a layer of unspliced or labelled counts.
        time_key: The column of ``obs`` with the times.
        unspliced: That layer. By default it is told by its name, such as ``unspliced``, ``nascent`` or ``new``.
        spliced: The layer of spliced, unlabelled or total counts. By default the one that goes with it, or else ``X``.
        key_added: The table goes to ``uns[key_added]["table"]``. Beside it, ``"votes"`` has every gene that voted on
            each segment, with its ``lead``: positive if it says forwards, and larger the more plainly it does.

    Returns:
        A row for each ``segment``: the number of ``genes`` that voted, the share of them that say ``forward``, the
        two-sided ``pval`` for that share against a half, and the ``top_genes`` of a majority with p < 0.05.

    Example:
        >>> ct.tl.trajectory(adata, root="cell_type=Ductal")
        >>> ct.tl.direction(adata).query("forward < 0.5 and pval < 0.05")
    """
    check_result_key(adata, key_added, time_key)
    fitted = read_settings(adata, fit_key(adata, time_key))
    if unspliced is None and fitted.get("unspliced") in list(filter(None, adata.layers)):
        unspliced = fitted["unspliced"]
    layers = read_layers(adata, unspliced, spliced)
    timing = held_out_timing(adata, time_key)
    keys = cell_keys(adata.obs_names, int(fitted.get("rng", 0)))
    segment = _segments(adata, time_key, timing)
    with step("Testing the direction"), one_blas_thread():
        arrows = Arrows.of(layers, segment, timing.by_fold, timing.fold_of_gene, keys, bool(timing.period))
        leads = arrows.by_segment()
        table = arrows.table(leads, gene_symbols(adata.var))
    genes = adata.var_names[arrows.splicing.genes].to_numpy(object)
    votes = pd.concat(
        pd.DataFrame({"segment": name, "gene": genes, "lead": lead.clarity})[lead.area != 0].sort_values("lead")[::-1]
        for name, lead in leads.items()
    )
    record = {"model": "direction", "table": table.copy(), "votes": votes.set_axis(np.arange(len(votes)).astype(str))}
    settings = {"time_key": time_key, "unspliced": layers.names[0], "spliced": layers.names[1]}
    store(adata, key_added, {"varm": {}}, record, settings=settings, notes=[])
    return table


def _segments(adata: AnnData, time_key: str, timing: Timing) -> pd.Categorical:
    """Those of `trajectory`. Another model's lineages each stand for one."""
    stored = own_entry(adata, fit_key(adata, time_key), "obs", "segment")
    if timing.graph is not None and stored is not None:
        return pd.Categorical(stored.astype(object), timing.graph.segments)
    if timing.fates_by_fold is not None and len(timing.lineages) > 1:
        return pd.Categorical.from_codes(timing.fates_by_fold.mean(axis=1).argmax(axis=1), timing.lineages)
    return pd.Categorical.from_codes(np.zeros(adata.n_obs, int), [LOOP if timing.period else TRUNK])
