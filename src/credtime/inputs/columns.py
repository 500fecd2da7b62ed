"""Numbers and times in the cells' metadata."""

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arrays import Array
from credtime.errors import InputError, listing
from credtime.inputs.time_labels import times_of
from credtime.prepare.formula.design import column, numbers

_MOST_LABELS = 10_000
_TOTAL_COUNTS = ("total_counts", "n_counts", "nCount_RNA", "nUMI", "n_umi", "total_umis", "sum")


def find_total_counts(obs: pd.DataFrame) -> pd.Series | None:
    """Each cell's counts over all genes, as scanpy, Seurat or scater store them."""
    for name in _TOTAL_COUNTS:
        if list(obs).count(name) == 1 and obs[name].dtype.kind in "fiu":
            totals = obs[name].astype(float)
            if np.isfinite(totals).all() and totals.min() > 0:
                return totals
    return None


def read_times(adata: AnnData, name: str, argument: str) -> Array:
    """Numbers, dates, ordered categories, or labels such as ``"24h"`` and ``"E12.5"``, with NaN for no time."""
    values = column(adata.obs, name, argument)
    if values.dtype.kind in "fiub":
        return values.to_numpy(float, na_value=np.nan)
    if values.dtype.kind in "mM":
        return ((values - values.min()) / pd.Timedelta(days=1)).to_numpy(float, na_value=np.nan)
    found = pd.Categorical(values).remove_unused_categories()
    labels = [str(label) for label in found.categories]
    times = times_of(labels) if 0 < len(labels) <= _MOST_LABELS else None
    # An order that is merely alphabetical, D0 < D10 < D2, was not chosen by anyone.
    if found.ordered and (times is None or (labels != sorted(labels) and not (np.diff(times) > 0).all())):
        times = np.arange(len(labels), dtype=float)
    if times is None and len(labels) > _MOST_LABELS:
        return numbers(adata.obs, name, argument)
    if times is None:
        raise InputError(
            f"{argument}: the order of {listing(labels, 6)} in column {name!r} is not clear. "
            "Give numbers, labels with units such as '12h' and '2d', or an ordered categorical."
        )
    return np.append(times, np.nan)[found.codes]


def read_capture(adata: AnnData, name: str) -> Array:
    """Capture times, which every cell must have."""
    times = read_times(adata, name, "capture_time")
    if not np.isfinite(times).all():
        raise InputError(
            f"capture_time: column {name!r} has no time for {np.sum(~np.isfinite(times)):,} cells, the first being "
            f"{adata.obs_names[~np.isfinite(times)][0]!r}. Fill them in, or leave those cells out."
        )
    if np.ptp(times) == 0:
        raise InputError(f"capture_time: column {name!r} is the same for every cell. Leave capture_time out.")
    return times
