"""From a draft of an `mfa` fit to every cell's posterior, by either engine."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import xarray as xr

from credtime.arrays import Array
from credtime.fit import Finding, Placement, affordable_draws
from credtime.models.mfa import engines
from credtime.models.mfa.draft import Draft
from credtime.models.mfa.features import Features
from credtime.models.mfa.model import Loadings, Model
from credtime.models.mfa.placing import place_cells
from credtime.tl._mfa_report import lineage_names

_CHAINS = 4
_STILL_MOVING = 0.1  # of the last pass, which leaves about a fifth of its own change to go
_CELL_VISITS = 400_000  # enough to settle the lines, however many cells there are


@dataclass(frozen=True)
class Result:
    """What either engine gives."""

    cells: Placement
    loadings: Loadings
    terms: Array  # what the loadings read in each cell
    measures: dict[str, float]
    findings: list[Finding]
    parameters: xr.Dataset | None = None


def by_gibbs(fit: Draft, wider: float, seed: int) -> Result:
    from credtime.engine.convergence import check_chains

    model, (n_cells, n_genes) = fit.optimum.model, fit.data.values.shape
    # Small data costs little a sweep, and its genes are less sure and so slower to mix.
    keep = affordable_draws(n_cells, _CHAINS, int(np.clip(4e7 / (n_cells * n_genes), 300, 1000)))
    chains = engines.sample(model, fit.data, fit.optimum.at, np.random.default_rng(seed), _CHAINS, keep // 4, keep)
    measures, doubts = check_chains(chains.time.transpose(1, 2, 0))
    draws = chains.time.reshape(n_cells, -1)
    mean = draws.mean(axis=1, keepdims=True)
    names = lineage_names(model.branches)
    cells = Placement.from_draws(
        mean + wider * (draws - mean), _CHAINS, fates=pd.DataFrame(chains.fates, columns=names)
    )
    parameters = xr.Dataset({"share": (("chain", "draw", "lineage"), chains.shares)}, {"lineage": names})
    if model.has_trunk:
        parameters["split"] = (("chain", "draw"), chains.split)
    loadings = engines.loadings_on(model, fit.data, chains.mean)
    return Result(cells, loadings, engines.read_cells(fit.data, loadings), measures, doubts, parameters)


def by_variational(fit: Draft, data: Features, wider: float, seed: int) -> Result:
    optimum = fit.optimum
    if data.values.shape == fit.data.values.shape:
        data = fit.data
    else:
        data = data.damped(fit.data.damping)
        passes = int(np.clip(_CELL_VISITS / data.values.shape[0], 2, 10))
        optimum = engines.optimise(_grown(optimum.model, data, fit), data, optimum.at, passes, learn=False)
    loadings = engines.loadings_on(optimum.model, data, optimum.at)
    terms = engines.read_cells(data, loadings)
    doubts = []
    if optimum.change > _STILL_MOVING:
        message = "The lineages were still moving when the passes ran out. Compare runs with other seeds."
        doubts.append(Finding("caution", "not_converged", message))
    cells = placement(optimum.model, terms, loadings, wider, seed)
    return Result(cells, loadings, terms, {"passes": optimum.passes, "last_change": optimum.change}, doubts)


def _grown(model: Model, data: Features, fit: Draft) -> Model:
    """The root must weigh as much against all cells as it did against the few."""
    if model.anchor is None:
        return model
    return replace(
        model, anchor=model.anchor._replace(weight=model.anchor.weight * data.values.shape[0] / len(fit.moments))
    )


def placement(model: Model, terms: Array, loadings: Loadings, wider: float, seed: int) -> Placement:
    summary, draws, fates = place_cells(model, terms, loadings, wider, affordable_draws(len(terms), 1), seed)
    time, lower, upper = summary.T.copy()
    return Placement(time, lower, upper, draws, 1, pd.DataFrame(fates, columns=lineage_names(model.branches)))
