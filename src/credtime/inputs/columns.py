"""Numbers and times in the cells' metadata."""

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arrays import Array
from credtime.data.design import column, numbers
from credtime.errors import InputError, listing


def read_numbers(adata: AnnData, name: str, argument: str) -> Array:
    """A column of ``obs`` as floats, with NaN where a value is missing."""
    return numbers(adata.obs, name, argument)


def read_capture(adata: AnnData, name: str) -> Array:
    """Capture times: numbers, ordered categories, or labels such as ``"24h"`` and ``"E12.5"`` in one unit."""
    values = column(adata.obs, name, "capture_time")
    if isinstance(values.dtype, pd.CategoricalDtype) and values.cat.ordered:
        times = np.where(values.isna(), np.nan, values.cat.codes)
    elif values.dtype.kind in "fiub":
        times = values.to_numpy(float, na_value=np.nan)
    else:
        codes, labels = pd.factorize(values)
        parts = pd.Series(labels.astype(str)).str.extract(r"^(\D*?)(-?\d+(?:\.\d+)?)(\D*)$")
        if parts[1].isna().any() or len(parts[[0, 2]].drop_duplicates()) > 1:
            raise InputError(
                f"capture_time: the order of {listing(labels, 6)} in column {name!r} is not clear. "
                "Give numbers in one unit, or an ordered categorical."
            )
        sign = np.where(parts[0] == "", 1, np.sign(parts[1].astype(float)))  # "day-3" is a hyphen, "-3" a minus
        times = np.r_[sign * parts[1].astype(float), np.nan][codes]
    if not np.isfinite(times).all():
        raise InputError(
            f"capture_time: column {name!r} has no time for {np.sum(~np.isfinite(times)):,} cells, the first being "
            f"{adata.obs_names[~np.isfinite(times)][0]!r}. Fill them in, or leave those cells out."
        )
    if np.ptp(times) == 0:
        raise InputError(f"capture_time: column {name!r} is the same for every cell. Leave capture_time out.")
    return times
