"""Place new cells on an earlier fit."""

from os import PathLike

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arrays import Array
from credtime.atlas.belonging import STRANGE, Belonging
from credtime.atlas.membership import Membership
from credtime.atlas.scan import Scan
from credtime.engine.calibration import Calibration
from credtime.engine.checks import check_width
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
from credtime.symbols import gene_symbols


def project(
    adata: AnnData,
    *,
    reference: AnnData | str | PathLike[str],
    key: str = "pseudotime",
    place_all: bool = False,
    layer: str | None = None,
    key_added: str = "pseudotime",
    rng: Seed = 0,
) -> Fit:
    """Place new cells on the curves of an earlier fit, which stay as they are.

    Each cell gets the time that it would get in any other company. Writes the same slots as the model did.
    On a fit of `trajectory`, a cell unlike any of the reference's is ``"outside"``, and many such lower the verdict.

    Args:
        adata: The new cells. Genes are matched by name, in any order.
        reference: The AnnData that holds the fit, or its file.
        key: The fit's key in the reference.
        place_all: Give every cell a time, even one that does not belong.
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
    diagnostics = read_diagnostics(record).without("outside")  # that is of the reference's cells, not its curves
    settings = {name: value for name, value in record["settings"].items() if name != "batch"}
    if "belonging" in record["state"]:
        belonging = Belonging(**record["state"]["belonging"])
        membership = Membership.of(belonging, Scan.of(cells, belonging), STRANGE)
        membership = membership.keeping(place_all | _were_inside(adata, membership.score, reference, key))
        placed = membership.applied(placed)
        diagnostics += membership.account(adata.obs, _symbols(adata, record), key_added, are_new=True)
        settings["place_all"] = place_all
    if fitted.span == (0, 1) and (widths := (placed.upper - placed.lower)[np.isfinite(placed.time)]).size:
        diagnostics += check_width(widths, fitted.closed, is_explained=diagnostics.verdict != "good")
    if "layer" in settings:
        settings["layer"] = layer or like_layer(adata, settings["layer"], settings["scale"])
    return store_fit(
        adata,
        key_added,
        model=record["model"],
        cells=placed,
        genes=genes,
        diagnostics=diagnostics,
        settings=settings | {"projected": True, "rng": seed},
        notes=[f"The cells were placed on an earlier {record['model']} fit, whose doubts are repeated here."],
        state=record["state"],
        reference=record,
        **fitted.slots(placed),
    )


def _were_inside(adata: AnnData, score: Array, reference: AnnData, key: str) -> Array:
    """The reference's own cells, known by their names and scores, keep the benefit of the doubt that its fit gave."""
    if not {key, f"{key}_belonging"} <= set(reference.obs):
        return np.zeros(adata.n_obs, bool)
    inside = reference.obs[f"{key}_belonging"][reference.obs[key].notna() & ~reference.obs_names.duplicated()]
    return np.isclose(inside.reindex(adata.obs_names), score, rtol=0, atol=1e-5)


def _symbols(adata: AnnData, record: Record) -> pd.Index:
    """Of the fit's genes."""
    names = pd.Index(record["state"]["recipe"].get("expression", {}).get("genes", []))
    symbols = pd.Series(gene_symbols(adata.var), numbered(adata.var_names))
    return pd.Index(symbols.reindex(names).fillna(names.to_series()))


def _in_the_new_names(adata: AnnData, reference: AnnData, key: str) -> tuple[Record, pd.DataFrame]:
    """The fit and its gene table, with each gene called as the new cells call it: by its symbol, say, or by its id."""
    record = read_model(reference, key, *MODELS)
    genes = read_genes(reference, key)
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
