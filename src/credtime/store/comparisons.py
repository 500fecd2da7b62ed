"""The start of a comparison of genes between conditions: all that must be made alike before they are compared."""

from dataclasses import replace

import numpy as np
from anndata import AnnData

from credtime.errors import listing, warn
from credtime.genes.core.data import GeneData
from credtime.genes.responses.libraries import MOST_LIBRARIES, Libraries
from credtime.inputs.comparison import Comparison, against_control, read_comparison
from credtime.inputs.gene_tests import GeneInputs
from credtime.inputs.lineages import read_lineage
from credtime.inputs.screens import Control, read_screen
from credtime.prepare.formula.design import Formula
from credtime.runtime.machine import one_blas_thread
from credtime.store.departures import read_departures
from credtime.symbols import gene_symbols


def start_comparison(
    adata: AnnData, inputs: GeneInputs, covariates: Formula | None, control: Control | None, sample_key: str | None
) -> tuple[GeneInputs, Comparison]:
    """What is compared, and the inputs with each cell of a new state at the place that it left from."""
    time, read = inputs.timing.time, None
    if control is None:
        comparison = read_comparison(adata, covariates, sample_key, time)
    else:
        read = read_screen(adata, covariates, control, sample_key, time)
        comparison = against_control(read, adata.obs, time)
    screen = comparison.screen(adata.obs)
    if screen is not None and not inputs.settings["fates_key"]:
        found = read_departures(adata, inputs.settings["time_key"], inputs.timing, screen)
        inputs.notes.extend(found.notes)
        if found.is_new.any():
            inputs, time = inputs.along(found.timing, found.source != np.arange(adata.n_obs)), found.timing.time
            screen = replace(screen, is_moved=found.is_new)
            if read is None:
                comparison = replace(read_comparison(adata, covariates, sample_key, time), with_new_states=screen)
            else:
                comparison = against_control(replace(read, screen=screen), adata.obs, time)
    inputs.notes.extend(comparison.notes)
    inputs.settings.update(comparison.settings)
    return inputs, comparison


def prepare_comparison(
    adata: AnnData, inputs: GeneInputs, comparison: Comparison, lineage: str | int | None, *, published: bool = False
) -> GeneData:
    """The genes, with the samples' ambient RNA evened and the genes that their files lack marked."""
    placed, groups = read_lineage(adata, inputs.timing, lineage), comparison.depth_groups(inputs.measured_values)
    data = inputs.prepare(placed, covariates=comparison.matrix, condition=groups, published=published)
    sample = comparison.libraries
    if sample is None or data.sources is not None or sample.max() >= MOST_LIBRARIES:
        return data
    if not (data.pooled.inside & (sample >= 0)).any():
        return data
    with one_blas_thread():
        libraries = Libraries(data, sample)
        lacking = libraries.lacking()
        in_all = lacking.sum(axis=0) == 0
        soup = libraries.soup(in_all) if data.scale == "counts" and data.expression.depth else None
    names, said = gene_symbols(data.expression.var), []
    if (missing := np.flatnonzero(~in_all)).size:
        said.append(
            f"{len(missing):,} genes have no counts at all in a sample, as when files with different genes are joined: "
            f"{listing(names[missing], 4)}. They are not compared. Join the samples on the genes that all have."
        )
        data = replace(data, lacking=lacking[:, data.genes])
    if soup is not None:
        said.append(
            f"The samples differ in their ambient RNA, which shows in genes such as {listing(names[soup[1]])} where "
            "those are off. It is evened out before they are compared. Removing it, as with CellBender, is better."
        )
        data = replace(data, soup=soup[0])
    for message in said:
        warn(message)
    inputs.notes.extend(said)
    return data
