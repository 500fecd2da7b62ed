"""AnnData objects that cannot hold results as they come."""

import warnings
from typing import Any

from anndata import AnnData

from credtime.runtime.progress import log


def make_writable(adata: AnnData) -> None:
    """Load, in place, the annotations of a ``read_lazy`` object, or the cells of a view of a backed one."""
    if adata.isbacked and adata.is_view:
        log.info("A view of a backed AnnData cannot hold results, so its cells are loaded.")
        AnnData.__init__(adata, adata.to_memory())
    if not hasattr(adata.obs, "to_memory") and not hasattr(adata.var, "to_memory"):
        return
    with warnings.catch_warnings(action="ignore"):  # a view becomes an object of its own
        adata.obs, adata.var = _loaded(adata.obs), _loaded(adata.var)
    if adata.raw is not None:
        varm = {name: _loaded(value) for name, value in adata.raw.varm.items()}
        adata.raw = AnnData(adata.raw.X, var=_loaded(adata.raw.var), varm=varm)
    for entries in (adata.obsm, adata.varm):
        entries.update({name: _loaded(value) for name, value in entries.items()})


def _loaded(value: Any) -> Any:
    load = getattr(value, "to_memory", None) or getattr(value, "compute", None)
    return load() if load else value
