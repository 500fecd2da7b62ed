"""A fit's cells and shape on its clock: in the units of the capture times."""

from dataclasses import replace

import numpy as np
from anndata import AnnData

from credtime.arrays import Array
from credtime.errors import InputError
from credtime.labels import CLOCK
from credtime.models.trajectory.ages import age_curves
from credtime.models.trajectory.edges import TIMES
from credtime.models.trajectory.graph import Graph
from credtime.store.slots import own_entry
from credtime.timing import Timing

_DRAWS_OF_A_FOLD = 16


def graph_on_clock(graph: Graph) -> Graph:
    return replace(graph, edges=graph.edges.assign(**{name: graph.edges[f"{CLOCK}_{name}"] for name in TIMES}))


def timing_on_clock(adata: AnnData, key: str, timing: Timing) -> Timing:
    """From the ``timing`` of the fit under ``key``. Each gene has the ages that were learnt without it."""
    stored = own_entry(adata, key, "obsm", f"{CLOCK}_folds")
    if stored is None:
        raise InputError(f"obsm['{key}_{CLOCK}_folds'] is gone, and the ages need it. Fit the cells again.")
    age = np.where(timing.known, adata.obs[f"{key}_{CLOCK}"].to_numpy(float), np.nan)
    by_fold = np.where(np.isfinite(age)[:, None], stored, np.nan).astype(np.float32)
    graph = timing.graph and graph_on_clock(timing.graph)
    return replace(timing, time=age, by_fold=by_fold, draws=_draws(timing, age, by_fold), period=None, graph=graph)


def route_curves(timing: Timing, age: Array) -> list[Array]:
    """The `age_curves` of a fit's routes."""
    known = timing.known & np.isfinite(age)
    return age_curves(timing.time[known], age[known], _chances(timing)[known])


def _chances(timing: Timing) -> Array:
    if timing.fates_by_fold is None:
        return np.ones((len(timing.time), 1))
    return timing.fates_by_fold.mean(axis=1, dtype=np.float32)


def _draws(timing: Timing, age: Array, by_fold: Array) -> Array:
    """A cell's age moves as its place on its likeliest route does from draw to draw. On a loop, only folds differ."""
    assert timing.draws is not None
    places = timing.draws.reshape(*by_fold.shape, -1)[:, :, :_DRAWS_OF_A_FOLD]
    draws = np.repeat(by_fold[:, :, None], places.shape[2], axis=2)
    route = _chances(timing).argmax(axis=1)
    for number, curve in enumerate([] if timing.period else route_curves(timing, age)):
        ages = np.interp(places[route == number], *curve)
        draws[route == number] += ages - ages.mean(axis=2, keepdims=True)
    return draws.reshape(len(age), -1)
