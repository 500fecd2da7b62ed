"""How far a fit changes with the cells that it is given."""

import json
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime import tl
from credtime.arguments import require_count
from credtime.arrays import Array
from credtime.errors import FitWarning, InputError
from credtime.inputs.cells import find_cells
from credtime.models.registry import MODELS
from credtime.numerics.circle import on_circle, phase, wrapped
from credtime.numerics.ranks import ranks, spearman
from credtime.prepare.sampling import Seed, as_seed
from credtime.runtime.progress import quiet, step, tracked
from credtime.store.records import read_record
from credtime.store.slots import outside_cells

_MOST_CELLS = 20_000  # in one refit: no model learns its curves from many more
_NAMED_CELLS = 3  # of the root and of each end, kept in every subsample
_JSON = re.compile(r'\{"|\[["\[\d]')  # how a mapping or a list begins that a file could hold only as text


@dataclass(frozen=True, repr=False)
class Stability:
    """Refits on random subsamples of the cells, beside the stored fit.

    Attributes:
        fits: A row for each refit: its ``agreement`` with the stored order (a rank correlation), its number of
            ``lineages``, its ``verdict`` and, for `trajectory`, its ``shape``.
        times: Cells × refits: the share of cells that come earlier, or NaN where the cell was left out or outside.
        spread: The standard deviation of each cell's ``times``.
    """

    fits: pd.DataFrame
    times: pd.DataFrame
    spread: pd.Series

    def __repr__(self) -> str:
        agreement = self.fits["agreement"]
        return (
            f"{len(agreement)} refits agree with the stored order at {agreement.median():.2f} (worst "
            f"{agreement.min():.2f}). A typical cell moves by {self.spread.median():.1%} of the order.\n{self.fits}"
        )


def stability(
    adata: AnnData, *, key: str = "pseudotime", fraction: float = 0.8, n_fits: int = 10, rng: Seed = 0
) -> Stability:
    """Fit the stored model again on random subsamples of the cells, and compare the orders. Writes nothing.

    Args:
        adata: Data with a fit of any model.
        key: Where the fit is. Its settings are used again.
        fraction: The share of the cells in each subsample, which has at most 20,000.
        n_fits: How many subsamples to fit.
        rng: Seed.

    Example:
        >>> ct.tl.trajectory(adata, root="hours=0")
        >>> ct.tl.stability(adata, n_fits=5).fits
    """
    record = read_record(adata, key, *MODELS)
    random = np.random.default_rng(as_seed(rng))
    if not isinstance(fraction, float) or not 0 < fraction < 1:
        raise InputError(f"fraction={fraction!r} is not a share of the cells. Give a number between 0 and 1.")
    require_count("n_fits", n_fits, 2, 1000)
    if record["settings"].get("projected"):
        raise InputError(f"The cells under {key!r} were projected, not fitted. Give the reference.")
    function = getattr(tl, record["model"])
    closed = bool(record["settings"].get("period"))
    keywords, named = _keywords(adata, record["settings"], signature(function).parameters)
    stored = adata.obs[key].to_numpy(float)
    times = np.full((adata.n_obs, n_fits), np.nan, np.float32)
    rows = []
    is_outside = outside_cells(adata, key)
    with step("Fitting subsamples"):
        for column in tracked(range(n_fits), n_fits):
            chosen = random.choice(adata.n_obs, min(round(fraction * adata.n_obs), _MOST_CELLS), replace=False)
            chosen = np.union1d(chosen, named)
            part = adata[chosen].to_memory(copy=True)
            with warnings.catch_warnings(action="ignore", category=FitWarning), quiet():
                fit = function(part, **keywords, key_added=key, rng=random)
            time = part.obs[key].to_numpy()
            is_placed = np.isfinite(time) & ~is_outside[chosen]
            placed = chosen[is_placed]
            times[placed, column], agreement = _aligned(time[is_placed], stored[placed], closed, "root" in keywords)
            lineages = part.obsm[f"{key}_fates"].shape[1] if f"{key}_fates" in part.obsm else 1
            rows.append({"agreement": agreement, "lineages": lineages, "verdict": fit.diagnostics.verdict})
            if fit.diagnostics.shape:
                rows[-1]["shape"] = fit.diagnostics.shape
    moved = wrapped(times - stored[:, None]) if closed else times
    spread = pd.DataFrame(moved, adata.obs_names).std(axis=1)
    return Stability(pd.DataFrame(rows).rename_axis("refit"), pd.DataFrame(times, adata.obs_names), spread)


def _keywords(adata: AnnData, settings: Mapping[str, Any], accepted: Mapping[str, Any]) -> tuple[dict[str, Any], Array]:
    """The stored settings as arguments, and cells that every subsample needs for them to make sense."""
    keywords = {name: _as_given(value) for name, value in settings.items() if name in accepted and name != "rng"}
    if "genes" in keywords:
        keywords.pop("mask_var", None)
    named = [np.zeros(0, np.intp)]

    def in_any_subsample(spec: Any) -> Any:
        if isinstance(spec, Mapping):
            return {name: in_any_subsample(each) for name, each in spec.items()}
        cells = np.flatnonzero(find_cells(adata, spec))
        # Cells that are given by name must all be there.
        named.append(cells if adata.obs_names.isin(np.ravel(spec)).any() else cells[:_NAMED_CELLS])
        is_by_position = np.asarray(spec).dtype.kind in "biu"
        return list(adata.obs_names[named[-1]]) if is_by_position else spec

    for name in keywords.keys() & {"root", "ends"}:
        is_several = name == "ends" and isinstance(keywords[name], list)
        keywords[name] = [*map(in_any_subsample, keywords[name])] if is_several else in_any_subsample(keywords[name])
    return keywords, np.concatenate(named)


def _as_given(value: Any) -> Any:
    if isinstance(value, str) and _JSON.match(value):
        return json.loads(value)
    if isinstance(value, Mapping):
        return {name: _as_given(item) for name, item in value.items()}
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def _aligned(time: Array, stored: Array, closed: bool, rooted: bool) -> tuple[Array, float]:
    """A refit's order, turned the stored fit's way where nothing sets its direction, and how well the two agree."""
    if closed:
        overlaps = np.nanmean(on_circle(np.array([stored - time, stored + time])), axis=1)
        best = int(np.argmax(np.abs(overlaps)))
        return ((1 - 2 * best) * time + phase(overlaps)[best]) % 1, float(np.abs(overlaps[best]))
    known = np.isfinite(stored)
    agreement = spearman(time[known], stored[known])
    return (ranks(time), agreement) if rooted or agreement >= 0 else (ranks(-time), -agreement)
