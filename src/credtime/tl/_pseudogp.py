"""Pseudotime along a smooth curve through an embedding."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arrays import Array
from credtime.data.sampling import Seed, as_seed
from credtime.engine.placing import Placed, cell_keys, draws_per_curve, gather, place_cells, thinned
from credtime.errors import InputError, listing
from credtime.fit import ARBITRARY_DIRECTION, Finding, Fit, Placement
from credtime.inputs.cells import Cells, find_cells, runs_backwards
from credtime.inputs.embeddings import read_embeddings
from credtime.inputs.expression import require_cells
from credtime.machine import in_parallel
from credtime.models.pseudogp.model import N_CHAINS, Model, first_axis, fit_curves, mean_curves, mirrored, weights
from credtime.progress import step
from credtime.results.stored import check_key, store_fit
from credtime.tl._sampled import beside_cells, judge, learning_cells, reversed_time

_MOST_CELLS = 4_000
_MOST_DIMS = 10
_ADVICE = "Look at ct.pl.predictive, and try another embedding or smoothing=."


def pseudogp(
    adata: AnnData,
    *,
    use_rep: str | Sequence[str] = "X_pca",
    n_dims: int | None = None,
    smoothing: tuple[float, float] = (30, 5),
    monotone: bool = False,
    root: Cells | None = None,
    key_added: str = "pseudotime",
    rng: Seed = 0,
) -> Fit:
    """Order cells along a Gaussian process through one embedding or several. Needs no expression values.

    Writes the estimate and its 95% interval to ``obs``, and the draws to ``obsm``.

    Args:
        adata: Cells with an embedding in ``obsm``.
        use_rep: One key of ``obsm``, or several that share one time.
        n_dims: How many leading columns of each embedding to use. By default all of an embedding with up to ten,
            and the first two of a wider one. Each is scaled to unit variance.
        smoothing: The shape and rate of the Gamma prior on γ. A higher mean, shape / rate, gives straighter curves.
        monotone: Let each coordinate only rise or only fall.
        root: A cell, ``"column=value"`` or a gene that is high at the start. It only sets the direction.
        key_added: The key under which the result is stored.
        rng: Seed.

    Returns:
        The fit. Its posterior also has each dimension's ``lambda`` and noise ``variance``.

    Example:
        >>> sc.pp.pca(adata)
        >>> fit = ct.tl.pseudogp(adata, use_rep="X_pca", root="hours=0")
        >>> ct.pl.predictive(adata)
    """
    check_key(key_added)
    require_cells(adata)
    seed, smoothing = as_seed(rng), _check_smoothing(smoothing)
    embeddings = read_embeddings(adata, use_rep)
    state, notes = _choose_columns(embeddings, n_dims)
    start = None if root is None else find_cells(adata, root)
    draws_per_curve(adata.n_obs, 1)  # refuses now what would not fit later

    raw = _columns(embeddings, state)
    state |= {"centre": raw.mean(axis=0), "spread": raw.std(axis=0, ddof=1)}
    points = (raw - state["centre"]) / state["spread"]
    chosen = learning_cells(adata.obs_names, _MOST_CELLS, seed)
    model = Model(points[chosen], state["source"], smoothing, bool(monotone))
    curves = fit_curves(model, first_axis(raw[chosen][:, state["source"] == 0]), np.random.default_rng(seed))
    cells = _place(points, thinned(curves.draws, adata.n_obs), curves.n_states, adata.obs_names, seed)
    if start is not None and runs_backwards(cells.time, start):
        cells, curves = reversed_time(cells), replace(curves, draws=mirrored(curves.draws))

    if len(chosen) < adata.n_obs:
        notes.append(f"The curves were learnt from {len(chosen):,} cells, and every cell was then placed on them.")
    findings = [ARBITRARY_DIRECTION] if root is None else []
    if curves.search.is_rivalled:
        message = (
            f"A curve by another route fits about as well or better ({-curves.search.gap:+.1f} log units), but not "
            "decisively, so the plainer one is kept. If the cells branch, use ct.tl.trajectory."
        )
        findings.append(Finding("note", "winding_rival", message))
    settings = {"use_rep": list(embeddings), "n_dims": n_dims, "smoothing": smoothing, "monotone": monotone}
    used = thinned(curves.draws, adata.n_obs)
    parameters = {"lambda": used[..., -1], "variance": used[..., -2] * state["spread"] ** 2}
    return store_fit(
        adata,
        key_added,
        model="pseudogp",
        cells=cells,
        # An embedding does not say which genes it was made from, so none counts as held out.
        genes=pd.DataFrame({"used": np.ones(adata.n_vars, bool)}, adata.var_names),
        diagnostics=judge(cells, findings, curves.search.measures, _ADVICE),
        settings=settings | {"root": root, "rng": seed},
        notes=notes,
        state=state | {"curves": curves.draws.astype(np.float32), "n_states": curves.n_states},
        parameters=beside_cells(cells, "dimension", state["dimensions"], **parameters),
    )


def place(adata: AnnData, record: Mapping[str, Any], *, layer: str | None, seed: int) -> Placement:
    """New cells on the curves of a stored fit. They need the same embeddings, in the reference's coordinates."""
    state = record["state"]
    if layer is not None:
        raise InputError(f"layer={layer!r} was given, but pseudogp reads only {listing(state['embeddings'])}. Drop it.")
    points = (observed(adata, state, slice(None)) - state["centre"]) / state["spread"]
    return _place(points, thinned(state["curves"]).astype(float), int(state["n_states"]), adata.obs_names, seed)


def observed(adata: AnnData, state: Mapping[str, Any], cells: Array | slice) -> Array:
    """The modelled columns of the embeddings for a mask of cells, on the scale of `predict`."""
    return _columns(read_embeddings(adata, list(state["embeddings"])), state)[cells]


def predict(state: Mapping[str, Any], time: Array, n_draws: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Mean curves and noisy points, each draws × times × dimensions, in the embeddings' own units."""
    draws = np.concatenate(state["curves"])
    draws = draws[np.resize(rng.permutation(len(draws)), n_draws)]
    means = mean_curves(draws, time)
    noisy = rng.normal(means, np.sqrt(draws[:, None, :, -2]))
    return state["centre"] + state["spread"] * means, state["centre"] + state["spread"] * noisy


def _check_smoothing(smoothing: Any) -> tuple[float, float]:
    try:
        shape, rate = map(float, smoothing)
    except (TypeError, ValueError):
        shape = rate = np.nan
    if not (0 < shape < np.inf and 0 < rate < np.inf):
        raise InputError(f"smoothing={smoothing!r} is not a shape and a rate above 0. Give a pair such as (30, 5).")
    return shape, rate


def _choose_columns(embeddings: Mapping[str, Array], n_dims: int | None) -> tuple[dict[str, Any], list[str]]:
    if n_dims is not None and (not isinstance(n_dims, int | np.integer) or n_dims < 1):
        raise InputError(f"n_dims={n_dims!r} is not a number of columns. Give a whole number from 1 up.")
    chosen, notes = [], []
    for source, (key, values) in enumerate(embeddings.items()):
        varies = np.flatnonzero(np.ptp(values, axis=0) > 1e-6 * np.abs(values).max(axis=0))
        if not len(varies):
            raise InputError(f"use_rep: obsm[{key!r}] is constant over the cells. Name another embedding.")
        columns = varies[: n_dims or (2 if len(varies) > _MOST_DIMS else None)]
        if len(columns) < values.shape[1]:
            notes.append(
                f"The first {len(columns)} columns that vary, of the {values.shape[1]} in obsm[{key!r}], are used. "
                "n_dims= changes that."
            )
        chosen += [(source, column, f"{key} {column + 1}") for column in columns]
    parts = dict(zip(("source", "column", "dimensions"), map(np.array, zip(*chosen, strict=True)), strict=True))
    return {"embeddings": list(embeddings), **parts}, notes


def _columns(embeddings: Mapping[str, Array], state: Mapping[str, Any]) -> Array:
    parts = []
    for source, (key, values) in enumerate(embeddings.items()):
        columns = state["column"][state["source"] == source]
        if columns.max() >= values.shape[1]:
            raise InputError(
                f"obsm[{key!r}] has {values.shape[1]} columns, and the fit used {columns.max() + 1}. "
                "Map the new cells into the reference's embedding."
            )
        parts.append(values[:, columns])
    return np.hstack(parts, dtype=float)


def _place(points: Array, curves: Array, n_states: int, names: pd.Index, seed: int) -> Placement:
    repeats, keys, points = draws_per_curve(len(names), len(curves)), cell_keys(names, seed), points.astype(np.float32)

    def place_part(part: Array) -> Placed:
        return place_cells(lambda cells: partial(weights, points[part[cells]], n_states), curves, repeats, keys[part])

    with step("Placing the cells"):
        parts = np.array_split(np.arange(len(names)), len(names) // 4096 + 1)
        return gather(in_parallel(place_part, parts), len(names), repeats * len(curves), N_CHAINS)
