"""Curves and new data drawn from a posterior."""

import numpy as np
import xarray as xr
from anndata import AnnData
from numpy.typing import ArrayLike

from credtime.arguments import require_count
from credtime.arrays import Array
from credtime.errors import InputError
from credtime.prepare.sampling import Seed, as_seed
from credtime.runtime.machine import require_memory
from credtime.store.fits import read_curves_drawn


def predictive(
    adata: AnnData, *, time: ArrayLike | None = None, n_draws: int = 200, key: str = "pseudotime", rng: Seed = 0
) -> xr.Dataset:
    """Draw mean curves, and new cells about them, from a fit of `pseudogp` or `ouija`. Writes nothing.

    Args:
        adata: Data with such a fit.
        time: A time or several, from 0 to 1. By default 101 even ones, whose draws together are the whole
            predictive distribution.
        n_draws: How many draws to make at each time.
        key: Where the fit is.
        rng: Seed.

    Returns:
        ``curve`` and ``predicted``, each draw × time × feature. The features are the embeddings' columns in their own
        units, or the markers as they were modelled: logs, or counts in a cell of typical depth.

    Example:
        >>> ct.tl.pseudogp(adata, use_rep="X_pca")
        >>> ct.tl.predictive(adata, time=[0.5, 0.7])["predicted"].std("draw")
    """
    fitted = read_curves_drawn(adata, key)
    times, names = _check_times(time), np.asarray(fitted.features, object)
    require_count("n_draws", n_draws)
    require_memory(40.0 * n_draws * len(times) * len(names), "The predictive draws", "Ask for fewer draws or times.")
    random = np.random.default_rng(as_seed(rng))
    curves = np.concatenate(fitted.draws)
    curve, predicted = fitted.predict(curves[np.resize(random.permutation(len(curves)), n_draws)], times, random)
    dims = ("draw", "time", "feature")
    return xr.Dataset({"curve": (dims, curve), "predicted": (dims, predicted)}, {"time": times, "feature": names})


def _check_times(time: ArrayLike | None) -> Array:
    try:
        times = np.linspace(0, 1, 101) if time is None else np.ravel(np.asarray(time, float))
    except (TypeError, ValueError):
        times = np.zeros(0)
    if not len(times) or not ((times >= 0) & (times <= 1)).all():
        raise InputError(f"time={time!r} is not on the trajectory. Give one or more numbers from 0 to 1.")
    return times
