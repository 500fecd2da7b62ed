"""What `ouija` and `pseudogp` do alike: choose cells to learn from, orient the result and judge it."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from credtime.arrays import Array
from credtime.engine.convergence import check_chains
from credtime.engine.placing import cell_keys
from credtime.fit import Diagnostics, Finding, Placement

_UNINFORMED_WIDTH = 0.75


def learning_cells(names: pd.Index, most: int, seed: int) -> Array:
    """The positions of at most this many cells, in a random order that follows from their names."""
    return np.argsort(cell_keys(names, seed ^ 1), kind="stable")[:most]


def reversed_time(cells: Placement) -> Placement:
    """1 − time. The draws are turned in place."""
    np.subtract(1, cells.draws, out=cells.draws)
    return replace(cells, time=1 - cells.time, lower=1 - cells.upper, upper=1 - cells.lower)


def judge(cells: Placement, findings: list[Finding], measures: Mapping[str, float], advice: str) -> Diagnostics:
    """Add the checks of the chains, and of whether the cells were ordered at all."""
    draws = cells.draws.reshape(len(cells.time), cells.n_chains, -1).transpose(1, 2, 0)
    chains, doubts = check_chains(draws)
    width = float(np.median(cells.upper - cells.lower))
    if width > _UNINFORMED_WIDTH:
        message = f"The cells are hardly ordered: a typical interval spans {width:.0%} of the trajectory. {advice}"
        doubts.append(Finding("caution", "wide_intervals", message))
    return Diagnostics([*doubts, *findings], {**chains, **measures, "median_width": width})


def beside_cells(cells: Placement, dim: str, labels: Array, **parameters: Array) -> xr.Dataset:
    """Parameters given as curves × ``dim``, repeated so that each draw of the cells has the curve that made it."""
    variables = {}
    for name, values in parameters.items():
        repeated = np.repeat(values, cells.draws.shape[1] // len(values), axis=0)
        variables[name] = (("chain", "draw", dim), repeated.reshape(cells.n_chains, -1, len(labels)))
    return xr.Dataset(variables, {dim: np.asarray(labels, object)})
