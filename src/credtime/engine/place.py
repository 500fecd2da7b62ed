"""Place cells on fitted curves: the one routine behind every fit and every projection."""

from collections import defaultdict
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from credtime.arrays import Array, in_parts
from credtime.engine.contract import Fitted
from credtime.engine.folds import FittedFolds
from credtime.fit import Placement, affordable_draws, central_interval
from credtime.numerics.circle import on_circle, phase, wrapped
from credtime.prepare.cells import Cells
from credtime.runtime.kernel import kernel, subroutine
from credtime.runtime.machine import one_blas_thread
from credtime.runtime.progress import step

_CELLS_AT_ONCE = 2048  # keeps cells × states in the cache
_MOST_EXACT_BYTES = 2**28
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def place(fitted: Fitted, cells: Cells) -> Placement:
    """Every cell's time, interval, draws and fates, in one pass. Each depends only on the cell's values and name."""
    repeats = affordable_draws(len(cells), fitted.n_versions, fitted.n_draws)
    found: dict[str, Array] = {}
    done = 0
    with step("Placing the cells"), one_blas_thread():
        for parts in cells.map(partial(_place_block, fitted, repeats)):
            for part in parts:
                for name, values in part.items():
                    if name not in found:  # filled in place: joining the parts would double the memory of the draws
                        found[name] = _room_for(name, values, len(cells))
                    found[name][done : done + len(values)] = values
                done += len(part["time"])
    time, lower, upper, draws, by_chain = (found.pop(name) for name in ("time", "lower", "upper", "draws", "by_chain"))
    fates_by_chain = found.pop("fates_by_chain", None)
    fates = pd.DataFrame(found.pop("fates"), None, fitted.lineages, copy=False) if fitted.lineages else None
    placed = Placement(time, lower, upper, draws, fitted.n_chains, fates, extras=found)
    if not isinstance(fitted, FittedFolds):
        return placed
    return replace(placed, by_fold=by_chain, fates_by_fold=fates_by_chain)


def _room_for(name: str, values: Array, n_cells: int) -> Array:
    """Each chain's own fates only tell the gene tests which lineages a cell is on. For that, three digits will do."""
    is_bulky = name == "fates_by_chain" and n_cells * values[0].nbytes > _MOST_EXACT_BYTES
    return np.empty((n_cells, *values.shape[1:]), np.float16 if is_bulky else values.dtype)


def _place_block(fitted: Fitted, repeats: int, cells: Cells) -> list[dict[str, Array]]:
    return [_place_few(fitted, repeats, cells.take(rows)) for rows in in_parts(len(cells), _CELLS_AT_ONCE)]


def _place_few(fitted: Fitted, repeats: int, cells: Cells) -> dict[str, Array]:
    n_cells, per_chain = len(cells), fitted.n_versions // fitted.n_chains
    draws = np.empty((n_cells, fitted.n_versions, repeats), np.float32)
    means = np.empty((n_cells, fitted.n_versions))
    fates = np.zeros((n_cells, fitted.n_chains, len(fitted.routes or fitted.lineages)), np.float32)
    extras = defaultdict(list)
    # One draw from each stratum of a cell's posterior gives a steadier interval than free draws would.
    offsets = np.empty((n_cells, fitted.n_versions))
    _set_strata(cells.keys, offsets)
    offsets /= repeats
    for version, posterior in enumerate(fitted.posterior(cells)):
        means[:, version] = posterior.mean()
        draws[:, version] = posterior.quantiles(np.arange(repeats) / repeats + offsets[:, version, None])
        if fitted.lineages:
            fates[:, version // per_chain] += np.asarray(posterior.fates) / per_chain
        for name, values in posterior.extras.items():
            extras[name].append(values)
    _shuffle(draws, cells.keys)
    found = _summarise(draws.reshape(n_cells, -1), means.reshape(n_cells, fitted.n_chains, -1), fitted.closed)
    found |= {name: np.mean(values, axis=0) for name, values in extras.items()}
    return found | {"fates": fitted.pool_fates(fates), "fates_by_chain": fates} if fitted.lineages else found


def _summarise(draws: Array, means: Array, closed: bool) -> dict[str, Array]:
    """``means`` is cells × chains × versions. On a cycle, an interval may wrap past 1."""
    if closed:
        draws %= 1
        draws[draws == 1] = 0  # a tiny negative number rounds up
        by_chain, time = phase(on_circle(means).mean(axis=2)), phase(on_circle(means).mean(axis=(1, 2)))
        lower, upper = (time + central_interval(wrapped(draws - time[:, None]))) % 1
    else:
        by_chain, time = means.mean(axis=2), means.mean(axis=(1, 2))
        lower, upper = central_interval(draws)
        lower, upper = np.minimum(lower, time), np.maximum(upper, time)
    return {"time": time, "lower": lower, "upper": upper, "draws": draws, "by_chain": by_chain.astype(np.float32)}


@subroutine()
def _uniform(key: np.uint64, count: int) -> float:
    """SplitMix64, a generator whose every number follows from a seed and a count."""
    bits = key + np.uint64(count + 1) * _GOLDEN
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(12)) + 0.5) * 2.0**-52


@kernel()
def _set_strata(keys: Array, levels: Array) -> None:
    """For each cell, one uniform number from each of as many equal parts of [0, 1] as it has levels, shuffled."""
    n_strata = levels.shape[1]
    for cell in range(len(keys)):
        within = _uniform(~keys[cell], n_strata)
        for stratum in range(n_strata):
            other = np.int64(_uniform(~keys[cell], stratum) * (stratum + 1))
            levels[cell, stratum] = levels[cell, other]
            levels[cell, other] = (stratum + within) / n_strata


@kernel()
def _shuffle(draws: Array, keys: Array) -> None:
    """Shuffle each version's draws by the cell's key, so that cells are independent within a draw."""
    n_cells, n_versions, repeats = draws.shape
    for cell in range(n_cells):
        for version in range(n_versions):
            for j in range(1, repeats):
                other = np.int64(_uniform(keys[cell], version * repeats + j) * (j + 1))
                value = draws[cell, version, j]
                draws[cell, version, j], draws[cell, version, other] = draws[cell, version, other], value
