"""Pseudotime from a panel of marker genes."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.special import expit

from credtime.arrays import Array, Scale
from credtime.blocks import Block, Blocks, dense
from credtime.data.design import Formula, design
from credtime.data.expression import Expression
from credtime.data.genes import describe_expression
from credtime.data.replay import recipe, replay_or_average
from credtime.data.sampling import Seed, as_seed
from credtime.engine.convergence import check_chains
from credtime.engine.placing import Placed, cell_keys, draws_per_curve, gather, place_cells, thinned
from credtime.fit import ARBITRARY_DIRECTION, Finding, Fit, Placement, central_interval
from credtime.inputs.cells import Cells, find_cells, runs_backwards
from credtime.inputs.expression import read_expression, require_cells
from credtime.inputs.genes import Mask
from credtime.inputs.reference import read_new_cells
from credtime.models.ouija.curves import BASELINE, HEIGHT, ONSET, RATE, RATE_UNIT, mean_curves, mirrored
from credtime.models.ouija.fit import N_CHAINS, Curves, cells_to_learn_from, fit_curves
from credtime.models.ouija.model import Family, Markers, Modality, observe
from credtime.models.ouija.panel import Panel
from credtime.models.ouija.prior import Beliefs
from credtime.progress import step
from credtime.results.stored import check_key, store_fit
from credtime.tl._markers import Priors, as_names, choose_panel, read_beliefs, refuse_negative, usable_markers
from credtime.tl._sampled import beside_cells, judge, learning_cells, reversed_time

_ADVICE = "Add markers, or state their directions with strength=."
_ROOT_AGAINST_PRIORS = Finding(
    "caution",
    "root_against_priors",
    "The root lies late in the direction that strength= and switch_time= imply. Time was reversed to start at the "
    "root, so the genes now run against their priors. Check the root and the signs.",
)


def ouija(
    adata: AnnData,
    *,
    genes: Sequence[str] | None = None,
    strength: Priors | None = None,
    switch_time: Priors | None = None,
    transient: Sequence[str] | None = None,
    root: Cells | None = None,
    published: bool = False,
    layer: str | None = None,
    mask_var: Mask = None,
    adjust: Formula | None = None,
    scale: Scale | None = None,
    key_added: str = "pseudotime",
    rng: Seed = 0,
) -> Fit:
    """Order cells by a panel of marker genes, each of which switches or peaks once.

    Writes the estimate and its 95% interval to ``obs``, the draws to ``obsm`` and the gene table to ``varm``.

    Args:
        adata: Counts, linear values or logs that have not been scaled.
        genes: The markers, by name or id. By default those of ``mask_var``, or else all genes.
        strength: Priors on how steeply genes switch, as gene → mean or (mean, sd). 10 is a clear rise, −10 a fall.
        switch_time: Priors on when genes switch or peak, from 0 to 1, as gene → mean or (mean, sd).
        transient: The markers that peak.
        root: A cell, ``"column=value"`` or a gene that is high at the start. It only sets the direction.
        published: Fit the R package's model, faults included, to reproduce a paper.
        layer: The layer to read. By default ``"counts"`` if there is one, or else X.
        mask_var: The markers as a mask or a column of ``var``, in place of ``genes``.
        adjust: A formula of nuisance columns of ``obs``, such as ``"batch"``.
        scale: ``"counts"``, ``"linear"`` or ``"log"``. By default told from the values.
        key_added: The key under which the result is stored.
        rng: Seed.

    Returns:
        The fit. Its gene table has the switch or peak time ``t0`` and the strength ``k``, each with ``_lower`` and
        ``_upper``, a peak's ``width``, ``mu0`` (half the rise) and ``baseline``.

    Example:
        >>> adata = ct.datasets.myoblasts()
        >>> strength = {"CDK1": -10, "ID1": -10, "MYOG": 10, "MEF2C": 10, "MYH3": 10}
        >>> fit = ct.tl.ouija(adata, genes=list(strength), strength=strength)
    """
    check_key(key_added)
    require_cells(adata)
    seed = as_seed(rng)
    used, notes = choose_panel(adata, genes, mask_var)
    beliefs, peaks = read_beliefs(adata, used, strength, switch_time, transient)
    nuisance = design(adata.obs, adjust, "adjust")
    expression = read_expression(adata, layer, scale, named=mask_var if genes is None else list(np.ravel(genes)))
    named = (genes is not None) | peaks | ~np.isnan(beliefs.strength[:, 0]) | ~np.isnan(beliefs.switch_time[:, 0])
    varies, findings = usable_markers(expression, used, named)
    constant, used, peaks = used[~varies], used[varies], peaks[varies]
    beliefs = Beliefs(beliefs.strength[varies], beliefs.switch_time[varies])
    start = None if root is None else find_cells(adata, root, expression=expression)
    draws_per_curve(adata.n_obs, 1)  # refuses now what would not fit later

    family: Family = "published" if published else "counts" if expression.scale == "counts" else "hurdle"
    values, columns = _values(expression, used, family), nuisance.matrix - nuisance.matrix.mean(axis=0)
    chosen = learning_cells(adata.obs_names, cells_to_learn_from(len(used)), seed)
    sample = dense(values.rows(np.isin(np.arange(adata.n_obs), chosen)).load())[np.argsort(np.argsort(chosen))]
    sample_cells = (sample, expression.size[chosen], columns[chosen])
    panel = Panel.learn(*sample_cells, counts=family == "counts")
    markers = Markers((Modality(family, np.arange(len(used))),), peaks, *panel(*sample_cells))
    curves = fit_curves(markers, beliefs, np.random.default_rng(seed))
    state: dict[str, Any] = {"family": family, "transient": peaks, "panel": asdict(panel), "n_states": curves.n_states}
    cells = _place(state, thinned(curves.values, adata.n_obs), values, expression, columns, seed)
    if start is None:
        findings += [] if beliefs.set_direction else [ARBITRARY_DIRECTION]
    elif runs_backwards(cells.time, start):
        cells, curves = reversed_time(cells), replace(curves, values=mirrored(curves.values, peaks))
        findings += [_ROOT_AGAINST_PRIORS] if beliefs.set_direction else []

    names = adata.var_names[used].to_numpy(object)
    parameters = _named(curves.values.reshape(-1, *curves.values.shape[2:]), peaks, panel.unit)
    state |= {
        "values": curves.values.astype(np.float32),
        "genes": names,
        "switch_draws": parameters["t0"].astype(np.float32),
        "expression": describe_expression(expression, used),
        "adjust": recipe(nuisance),
    }
    measures, doubts = _check_curves(curves)
    settings = {
        "genes": names,
        "strength": None if strength is None else dict(strength.items()),
        "switch_time": None if switch_time is None else dict(switch_time.items()),
        "transient": as_names(transient) or None,
        "root": root,
        "published": published,
        "layer": expression.layer,
        "scale": expression.scale,
        "adjust": nuisance.formula or None,
        "rng": seed,
    }
    return store_fit(
        adata,
        key_added,
        model="ouija",
        cells=cells,
        genes=_gene_table(adata.var_names, used, constant, peaks, parameters),
        diagnostics=judge(cells, [*findings, *doubts], measures, _ADVICE),
        settings=settings,
        notes=[*expression.notes, *notes, *nuisance.notes, *_describe(family, len(chosen), adata.n_obs)],
        state=state,
        parameters=beside_cells(cells, "gene", names, **_named(thinned(curves.values, adata.n_obs), peaks, panel.unit)),
    )


def place(adata: AnnData, record: Mapping[str, Any], *, layer: str | None, seed: int) -> Placement:
    """New cells on the curves of a stored fit."""
    state = record["state"]
    expression, values, columns = _read_like(adata, state, layer)
    return _place(state, thinned(state["values"]), values, expression, columns, seed)


def observed(adata: AnnData, state: Mapping[str, Any], cells: Array) -> Array:
    """The markers' values for a mask of cells, on the scale of `predict`."""
    expression, values, columns = _read_like(adata, state, None)
    panel = Panel(**state["panel"])
    y, exposure = panel(dense(values.rows(cells).load()), expression.size[cells], columns[cells])
    return panel.unit * y / exposure


def predict(state: Mapping[str, Any], time: Array, n_draws: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Mean curves and noisy values, each draws × times × genes, for a cell of typical depth."""
    values, unit = np.concatenate(state["values"]), state["panel"]["unit"]
    values = values[np.resize(rng.permutation(len(values)), n_draws)]
    means = np.array([mean_curves(draw, state["transient"], time) for draw in values])
    before, after = (unit, 1) if state["family"] == "counts" else (1, unit)
    noisy = [observe(_modalities(state), draw, before * mean, rng) for draw, mean in zip(values, means, strict=True)]
    return unit * means, after * np.array(noisy)


def _modalities(state: Mapping[str, Any]) -> tuple[Modality, ...]:
    return (Modality(state["family"], np.arange(len(state["transient"]))),)


def _read_like(adata: AnnData, state: Mapping[str, Any], layer: str | None) -> tuple[Expression, Blocks, Array]:
    new = read_new_cells(adata, state["expression"], layer)
    refuse_negative(new.expression, new.position)
    columns = replay_or_average(adata.obs, state["adjust"], "adjust") - state["adjust"]["centre"]
    return new.expression, _values(new.expression, new.position, state["family"]), columns


def _values(expression: Expression, genes: Array, family: Family) -> Blocks:
    return expression.values.columns(genes) if family == "counts" else expression.logged(genes)


def _place(
    state: Mapping[str, Any], curves: Array, values: Blocks, expression: Expression, columns: Array, seed: int
) -> Placement:
    n_cells = len(expression.cells)
    repeats = draws_per_curve(n_cells, len(curves))
    blank = Markers(_modalities(state), state["transient"], np.zeros(0), np.zeros(0), int(state["n_states"]))
    work = partial(_place_block, blank, Panel(**state["panel"]), curves.astype(float), repeats)
    with step("Placing the cells"):
        parts = values.map(work, expression.size, columns, cell_keys(expression.cells, seed))
        return gather(parts, n_cells, repeats * len(curves), N_CHAINS)


def _place_block(
    blank: Markers, panel: Panel, curves: Array, repeats: int, block: Block, size: Array, columns: Array, keys: Array
) -> Placed:
    y, exposure = panel(dense(block), size, columns)
    markers = replace(blank, y=y, exposure=exposure)
    return place_cells(lambda cells: markers.take(cells).weights, curves, repeats, keys)


def _named(values: Array, peaks: Array, unit: Array) -> dict[str, Array]:
    """Draws × genes of the parameters that users read."""
    rate = values[:, RATE]
    return {
        "t0": expit(values[:, ONSET]),
        "k": np.where(peaks, np.nan, RATE_UNIT * rate),
        "width": np.where(peaks, np.exp(-rate / 2) / np.sqrt(2 * RATE_UNIT), np.nan),
        "mu0": unit * np.exp(values[:, HEIGHT]) / 2,
        "baseline": unit * np.exp(values[:, BASELINE]).round(12),
    }


def _gene_table(
    names: pd.Index, used: Array, constant: Array, peaks: Array, parameters: Mapping[str, Array]
) -> pd.DataFrame:
    columns = {}
    for name, draws in parameters.items():
        columns[name] = draws.mean(axis=0)
        if name in ("t0", "k"):
            columns[f"{name}_lower"], columns[f"{name}_upper"] = central_interval(draws.T)
    status, kind = np.zeros(len(names), int), np.full(len(names), -1)
    status[used], status[constant], kind[used] = 1, 2, peaks
    table = pd.DataFrame(columns, used).reindex(range(len(names))).set_axis(names)
    table.insert(0, "used", status == 1)
    table.insert(1, "status", pd.Categorical.from_codes(status, ["not in the panel", "ok", "constant"]))
    table.insert(2, "kind", pd.Categorical.from_codes(kind, ["switch", "transient"]))
    return table


def _check_curves(curves: Curves) -> tuple[dict[str, float], list[Finding]]:
    """The cells' own noise can hide chains that disagree about the curves, so those are checked too."""
    onsets = curves.values[:, :, ONSET]
    chains, doubts = check_chains(onsets)
    measures = {"rhat_max_switch_times": chains["rhat_max"], "ess_min_switch_times": chains["ess_min"]}
    measures |= curves.search.measures
    if "diverging" in curves.statistics:
        measures["divergences"] = int(curves.statistics["diverging"].sum())
    findings = []
    if curves.search.is_rivalled:
        message = (
            f"A different order fits almost as well: it is {curves.search.gap:.1f} log units below the best, and "
            f"correlates with it at {curves.search.correlation:.2f}. The intervals may not include it. {_ADVICE}"
        )
        findings.append(Finding("caution", "rival_order", message))
    share = measures.get("divergences", 0) / np.prod(curves.values.shape[:2])
    if share > 0.05:
        message = f"{share:.0%} of the sampler's paths diverged, so the intervals may be too narrow. {_ADVICE}"
        findings.append(Finding("caution", "divergences", message))
    if _failed(doubts):
        # A gene that hardly changes has no switch time to agree on, and a large panel always has some.
        surest = onsets[:, :, np.argsort(onsets.var(axis=(0, 1)))[:20]]
        message = f"The chains disagree about some switch times (R-hat up to {chains['rhat_max']:.2f})"
        if _failed(check_chains(surest)[1]):
            findings.append(Finding("caution", "switch_times_disagree", f"{message}. {_ADVICE}"))
        else:
            findings.append(Finding("note", "switch_times_disagree", f"{message}, but not about the surest ones."))
    return measures, findings


def _failed(doubts: list[Finding]) -> bool:
    return any(doubt.level == "unreliable" for doubt in doubts)


def _describe(family: Family, n_learnt: int, n_cells: int) -> list[str]:
    noise = {"counts": "negative binomial", "hurdle": "Student's t with dropout", "published": "as published"}[family]
    notes = [f"The noise is {noise}."]
    if n_learnt < n_cells:
        notes.append(f"The curves were learnt from {n_learnt:,} cells, and every cell was then placed on them.")
    return notes
