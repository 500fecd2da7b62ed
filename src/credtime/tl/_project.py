"""Place new cells on an earlier fit."""

from os import PathLike

from anndata import AnnData

from credtime.engine.place import place
from credtime.fit import Fit
from credtime.inputs.expression import require_cells
from credtime.inputs.reference import like_layer
from credtime.models.registry import MODELS
from credtime.numerics.lookup import rows_for
from credtime.prepare.sampling import Seed, as_seed
from credtime.store.fits import read_cells, restore
from credtime.store.stored import check_key, read_diagnostics, read_genes, read_record, store_fit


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
    record, seed = read_record(reference, key, *MODELS), as_seed(rng)
    fitted = restore(record)
    cells = place(fitted, read_cells(adata, record, fitted, layer, seed)[0])
    genes = read_genes(reference, key)
    if genes.index.equals(reference.var_names) and not genes.index.equals(adata.var_names):
        genes = rows_for(genes, adata.var_names)
        genes["used"] = genes["used"].isin([True])
        if "fold" in genes:
            genes["fold"] = genes["fold"].fillna(0).astype(int)
    settings = {name: value for name, value in record["settings"].items() if name != "batch"}
    if "layer" in settings:
        settings["layer"] = layer or like_layer(adata, settings["layer"], settings["scale"])
    return store_fit(
        adata,
        key_added,
        model=record["model"],
        cells=cells,
        genes=genes.copy(),
        diagnostics=read_diagnostics(record),
        settings=settings | {"projected": True, "rng": seed},
        notes=[f"The cells were placed on an earlier {record['model']} fit, whose diagnostics are repeated here."],
        state=record["state"],
        **fitted.slots(cells),
    )
