"""Place new cells on an earlier fit."""

from os import PathLike

import pandas as pd
from anndata import AnnData

from credtime.engine.calibration import Calibration
from credtime.engine.place import place
from credtime.fit import Fit
from credtime.inputs.expression import require_cells
from credtime.inputs.genes import paired_genes
from credtime.inputs.reference import like_layer
from credtime.models.registry import MODELS
from credtime.prepare.genes import numbered
from credtime.prepare.sampling import Seed, as_seed
from credtime.store.fits import read_cells, restore
from credtime.store.identity import names_when_stored, with_genes
from credtime.store.migration import Record
from credtime.store.records import read_diagnostics, read_genes, read_model, rows_at
from credtime.store.stored import check_key, store_fit


def project(
    adata: AnnData,
    *,
    reference: AnnData | str | PathLike[str],
    key: str = "pseudotime",
    layer: str | None = None,
    key_added: str = "pseudotime",
    rng: Seed = 0,
) -> Fit:
    """Place new cells on the curves of an earlier fit, which stay as they are.

    Each cell gets the time that it would get in any other company. Writes the same slots as the model did.

    Args:
        adata: The new cells. Genes are matched by name, in any order.
        reference: The AnnData that holds the fit, or its file.
        key: The fit's key in the reference.
        layer: The layer of the new cells. By default the one that the fit read.
        key_added: The key under which the result is stored.
        rng: Seed.

    Example:
        >>> ct.tl.project(new_cells, reference="run/result.h5ad")
    """
    check_key(key_added)
    require_cells(adata, 1)
    if not isinstance(reference, AnnData):
        from credtime.io import read

        reference = read(reference)
    seed = as_seed(rng)
    record, genes = _in_the_new_names(adata, reference, key)
    fitted = restore(record)
    cells = read_cells(adata, record, fitted, layer, seed)[0]
    placed = place(fitted, cells)
    if calibration := record["state"].get("calibration"):
        placed = Calibration(**calibration).widen(placed, cells.size, fitted.span)[0]
    settings = {name: value for name, value in record["settings"].items() if name != "batch"}
    if "layer" in settings:
        settings["layer"] = layer or like_layer(adata, settings["layer"], settings["scale"])
    return store_fit(
        adata,
        key_added,
        model=record["model"],
        cells=placed,
        genes=genes,
        diagnostics=read_diagnostics(record),
        settings=settings | {"projected": True, "rng": seed},
        notes=[f"The cells were placed on an earlier {record['model']} fit, whose diagnostics are repeated here."],
        state=record["state"],
        reference=record,
        **fitted.slots(placed),
    )


def _in_the_new_names(adata: AnnData, reference: AnnData, key: str) -> tuple[Record, pd.DataFrame]:
    """The fit and its gene table, with each gene called as the new cells call it: by its symbol, say, or by its id."""
    record, genes = read_model(reference, key, *MODELS), read_genes(reference, key)
    fitted_as = names_when_stored(reference, key, record)
    known = reference.var
    if fitted_as is not None and not fitted_as.equals(known.index):
        known = known.assign(**{"name since the fit": known.index}).set_axis(fitted_as)
    position = paired_genes(adata.var, known)
    shared = position >= 0
    record = with_genes(record, numbered(known.index)[shared], numbered(adata.var_names)[position[shared]])
    if not genes.index.equals(reference.var_names):  # it has several rows to a gene
        return record, record["genes"]
    return record, rows_at(genes, position, adata.var_names)
