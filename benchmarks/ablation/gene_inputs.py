"""Inputs that score the gene tests: nulls, power and coverage, on real counts wherever the truth can be planted."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse
from scipy.special import expit

import credtime as ct
from benchmarks import values
from benchmarks.ablation.frame import CHECKSUM, Input, Loss, Scores
from benchmarks.common import real
from benchmarks.conditions import halve_late_cells
from benchmarks.gene_simulators import gaussian_switches, log_linear_counts
from benchmarks.genes import TESTS
from benchmarks.situations import make
from credtime.genes.interactions import regress, two_sided
from credtime.prepare.standardised import standardise
from credtime.runtime.blocks import Blocks, dense

MEASURED = {"time_key": "t", "measured": True}


@dataclass(frozen=True)
class Study:
    adata: AnnData
    flat: np.ndarray  # the genes of which the null is true
    options: dict[str, Any] = field(default_factory=dict)
    truth: dict[str, np.ndarray] = field(default_factory=dict)  # of columns that have an interval; NaN if unknown


def level(pvalues: Any, name: str = "p") -> dict[str, float]:
    """Of true nulls. A share under the level is no better than one at it."""
    pvalues = pd.Series(np.ravel(pvalues)).dropna() if np.isfinite(pvalues).any() else pd.Series([1.0])
    return {
        f"{name} < 0.05": Loss(max((pvalues < 0.05).mean(), 0.05)),
        f"10 × ({name} < 0.001)": Loss(10 * np.clip((pvalues < 0.001).mean(), 0.001, 0.01)),
    }


def coverage(table: pd.DataFrame, name: str, truth: np.ndarray) -> dict[str, float]:
    """The width counts from the median, so that a few genes with no limit do not decide it."""
    lower, upper = table[f"{name}_lower"].to_numpy(), table[f"{name}_upper"].to_numpy()
    known = np.isfinite(truth) & np.isfinite(lower + upper)
    covered = np.mean(((lower <= truth) & (truth <= upper))[known])
    width = np.log10(np.median((upper - lower)[known])) / 2
    return {f"{name} covered": min(covered, 0.95), f"log100 {name} width": Loss(width)}


def checksum(table: pd.DataFrame) -> float:
    return float(np.nansum(np.arctan(table.select_dtypes("number").to_numpy(float))))


def _score(test: Callable[..., pd.DataFrame], study: Study, seed: int) -> Scores:
    table = test(study.adata.copy(), **study.options)
    scores = level(table["pval"][study.flat]) | {CHECKSUM: checksum(table)}
    found = table["qval"] < 0.05
    if "pval_level" in table:
        scores |= level(table["pval_level"][study.flat], "level p")
    if not study.flat.all():
        scores["found"] = found[~study.flat].mean()
        if "qval_level" in table:
            scores["level found"] = (table["qval_level"] < 0.05)[~study.flat].mean()
    if "lambda" in table:
        scores["log likelihood"] = table["loglik"].mean()
    for name, truth in study.truth.items():
        if f"{name}_lower" in table:
            scores |= coverage(table, name, truth)
    return scores


def _inputs(name: str, build: Callable[[int], Study], *tests: str) -> list[Input]:
    return [Input(f"{name}, {test}", build, partial(_score, TESTS[test])) for test in tests or ("switchde", "trends")]


def _annotated(matrix: np.ndarray, **obs: Any) -> AnnData:
    cells, genes = (pd.RangeIndex(size).astype(str) for size in matrix.shape)
    return AnnData(matrix.astype(np.float32), pd.DataFrame(obs, "cell" + cells), pd.DataFrame(index="gene" + genes))


def some_real(name: str, n_cells: int, n_genes: int, random: np.random.Generator) -> AnnData:
    """With no annotation, and only genes that can be tested."""
    adata = real(name)
    adata = adata[random.permutation(adata.n_obs)[:n_cells]]
    seen = np.flatnonzero(np.ravel((adata.X != 0).sum(axis=0)) >= 10)
    adata = adata[:, random.permutation(seen)[:n_genes]]
    return AnnData(sparse.csr_matrix(adata.X), adata.obs[[]], adata.var[[]])


def _shuffled(name: str, n_cells: int, seed: int) -> Study:
    random = np.random.default_rng(seed)
    adata = some_real(name, n_cells, 2000, random)
    donor = random.choice(8, adata.n_obs, p=random.dirichlet(np.full(8, 6.0)))
    adata.obs = adata.obs.assign(t=random.random(adata.n_obs), who=donor, condition=donor < 4)
    return Study(adata, np.ones(adata.n_vars, bool), MEASURED)


def _by_donor(build: Callable[[int], Study], seed: int) -> Study:
    study = build(seed)
    study.adata.obs = study.adata.obs.rename(columns={"who": "donor"})
    return study


def _outliers(scale: str, seed: int) -> Study:
    """The last two cells hold a thousand times as much of a fifth of the genes."""
    random = np.random.default_rng(seed)
    counts, donor = random.poisson(0.3, (300, 200)), np.arange(300) % 8
    counts[-2:, :40] = 500
    return Study(
        _annotated(counts, t=np.arange(300), donor=donor, condition=donor < 4),
        np.ones(200, bool),
        MEASURED | {"scale": scale},
    )


def _sparse(seed: int) -> Study:
    """Rare genes with long tails, and donors of very unequal size."""
    random = np.random.default_rng(seed)
    mean = np.geomspace(0.03, 0.5, 2000) * random.lognormal(0, 0.4, (400, 1))
    counts, donor = random.poisson(mean * random.gamma(0.4, 2.5, mean.shape)), random.geometric(0.3, 400).clip(1, 8)
    adata = _annotated(counts, t=random.random(400), donor=donor, condition=donor % 2 == 0)
    return Study(adata, np.ones(2000, bool), MEASURED)


def _rough(situations: dict[str, float], error: float, seed: int) -> Study:
    """A time with much error, so that the genes which change also vary together apart from it."""
    case = make(situations, n_cells=1000, signal=0.7, rng=seed)
    case.adata.obs["pseudotime"] = np.random.default_rng(seed).normal(case.time, error)
    return Study(case.adata, ~case.changing)


def _few_genes_shifted(seed: int) -> Study:
    """A late plate, in which only one gene in twenty has an effect."""
    study, random = _situation({"late_batch": 0}, seed, n_cells=600, signal=0.5), np.random.default_rng(seed)
    effect = np.where(random.random(study.adata.n_vars) < 0.05, 0.6, 1)
    kept = np.where(study.adata.obs["plate"].cat.codes.to_numpy()[:, None], effect, 1)
    study.adata.X = random.binomial(dense(study.adata.X).astype(int), kept).astype(np.float32)
    return study


def _situation(situations: dict[str, float], seed: int, fit: bool = False, kind: Any = None, **shape: Any) -> Study:
    case = make(situations, rng=seed, **shape)
    case.adata.obs["t"] = case.time
    adata = values.prepared(case.adata, kind)
    if fit:
        ct.tl.trajectory(adata, root=case.root, branches=shape.get("lineages", 1))
    return Study(adata, ~case.changing, {} if fit else MEASURED)


def _many_plates(seed: int) -> Study:
    study, random = _situation({}, seed, n_cells=3000, n_genes=600, signal=0.4), np.random.default_rng(seed)
    plate = np.clip(100 * study.adata.obs["t"] + random.normal(0, 25, 3000), 0, 99).astype(int)
    kept = random.uniform(0.4, 1, (100, 600))[plate]
    study.adata.X = random.binomial(dense(study.adata.X).astype(int), kept).astype(np.float32)
    study.adata.obs["plate"] = plate.astype(str)
    return study


def _switches(simulate: Callable[..., AnnData], fit: bool, seed: int) -> Study:
    adata = simulate(rng=seed)
    kind, options = adata.var["kind"], {"time_key": "true_time", "measured": True}
    truth = {"t0": adata.var["true_t0"].where(kind == "switch").to_numpy()}
    if adata.X.min() < 0:  # only logs have a true slope on the scale of the fit
        truth["k"] = adata.var["true_k"].where(kind == "switch").to_numpy()
    if fit:
        ct.tl.trajectory(adata, root=adata.uns["root"], branches=1)
        truth["t0"] = np.interp(truth["t0"], np.sort(adata.obs["true_time"]), np.sort(adata.obs["pseudotime"]))
    return Study(adata, (kind == "flat").to_numpy(), {} if fit else options, truth)


def _leaked(n_cells: int, seed: int) -> Study:
    """Another tool's time, which has picked up a little of a module's activity."""
    adata = log_linear_counts(n_cells, 600, level=0, rng=seed)
    logged, flat = np.log1p(dense(adata.X)), (adata.var["kind"] == "flat").to_numpy()
    logged -= logged.mean(axis=1, keepdims=True)
    activity = np.linalg.svd((logged - logged.mean(axis=0))[:, flat], full_matrices=False)[0][:, 1:3].sum(axis=1)
    adata.obs["pseudotime"] = adata.obs["true_time"] + 0.06 * activity / activity.std()
    return Study(adata, flat)


def _steps(seed: int) -> Study:
    """Weak and sudden switches, at any time."""
    random = np.random.default_rng(seed)
    time, onset, flat = random.random(300), random.uniform(0.03, 0.97, 600), np.arange(600) >= 300
    adata = _annotated(random.normal(2 + 0.7 * ~flat * expit(500 * (time[:, None] - onset))), t=time)
    return Study(adata, flat, MEASURED, {"t0": np.where(flat, np.nan, onset), "k": np.where(flat, np.nan, 500)})


def _dropouts(seed: int) -> Study:
    adata, random = gaussian_switches(150, 400, noise=1.5, rng=seed), np.random.default_rng(seed)
    hidden = adata.X + 2
    adata.X = hidden * (random.random(adata.shape) > np.exp(-0.06 * hidden**2))
    truth = {"t0": adata.var["true_t0"].where(adata.var["kind"] == "switch").to_numpy()}
    return Study(adata, (adata.var["kind"] == "flat").to_numpy(), {"time_key": "true_time", "measured": True}, truth)


def _sizes(n_cells: int, log_mean: float, seed: int) -> Study:
    """Genes that rise by a known fold change."""
    random = np.random.default_rng(seed)
    time, change = random.random(n_cells), np.r_[random.uniform(0.3, 3, 150), np.zeros(350)]
    course = expit(20 * (time[:, None] - random.uniform(0.3, 0.7, 500))) - 0.5
    mean = np.exp(random.normal(log_mean, 1, 500) + random.normal(0, 0.3, (n_cells, 1))) * 2 ** (change * course)
    counts = random.poisson(mean * random.gamma(2, 0.5, mean.shape))
    return Study(_annotated(counts, t=time), change == 0, MEASURED, {"effect": np.where(change, change, np.nan)})


def _score_curves(study: Study, seed: int) -> Scores:
    """The curves' distance from the truth, and whether their bands hold it."""
    adata = study.adata.copy()
    ct.tl.trends(adata, **study.options)
    curves = ct.tl.curves(adata, genes=list(adata.var_names))
    truth = _course(adata.var.loc[curves["gene"]], curves["time"].to_numpy(), study.truth["warp"])
    covered = np.mean((curves["lower"] <= truth) & (truth <= curves["upper"]))
    return {"band covered": min(covered, 0.95), "curve error": Loss(np.mean(np.abs(curves["mean"] - truth)))}


def _course(var: pd.DataFrame, time: np.ndarray, warp: np.ndarray) -> np.ndarray:
    onset, height = var["onset"].to_numpy(), var["height"].to_numpy()
    return 3 + height * expit(25 * (np.interp(time, *warp) - onset))


def _curves(n_cells: int, noise: float, fit: bool, seed: int) -> Study:
    """Logs, whose noise is larger where they are higher."""
    random = np.random.default_rng(seed)
    time, onset, height = random.random(n_cells), random.uniform(0.1, 0.9, 100), random.normal(0, 1.5, 100)
    mean = 3 + height * expit(25 * (time[:, None] - onset))
    adata = _annotated(mean + noise * np.abs(mean) / 3 * random.standard_t(5, mean.shape), t=time)
    adata.var = adata.var.assign(onset=onset, height=height)
    if fit:
        ct.tl.trajectory(adata, root=adata.obs["t"].idxmin(), branches=1, scale="log")
    warp = np.sort([adata.obs["pseudotime" if fit else "t"], time])
    return Study(adata, height == 0, {} if fit else MEASURED | {"scale": "log"}, {"warp": warp})


def _own_time(source: str, key: str, seed: int, **settings: Any) -> Study:
    """A time of unknown origin: the truth, a shuffle of it, or principal components of these very genes."""
    adata = ct.simulate.counts(**{"n_cells": 500, "n_genes": 800, "modules": 0, "rng": seed} | settings)
    counts, time, flat = dense(adata.X), adata.obs["true_time"].to_numpy(), (adata.var["kind"] == "flat").to_numpy()
    logged = np.log1p(counts / counts.sum(axis=1, keepdims=True) * np.median(counts.sum(axis=1)))
    if source == "shuffled":
        time, flat = np.random.default_rng(seed).permutation(time), np.ones_like(flat)
    elif source == "components":
        components = np.linalg.svd(logged - logged.mean(axis=0), full_matrices=False)[0][:, :3]
        time = components @ (components.T @ (time - time.mean()))
    adata.obs[key] = time
    return Study(adata, flat, {"time_key": key})


def _halved(background: str, n_donors: int, mean: float, seed: int, **changed: Any) -> Study:
    case = make({"donors": 0.2}, n_cells=2000, n_genes=600, background=background, rng=seed)
    case.adata.obs["t"] = case.time
    halved = halve_late_cells(case.adata, case.time > 0.5, seed, mean)
    treated = case.adata.obs["condition"] == "treated"
    kept = (case.adata.obs["donor"].cat.codes < n_donors) & ~(treated & (case.time > changed.get("until", 1)))
    truth = {"effect": np.where(halved, np.nan, 0.0)}
    return Study(case.adata[kept].copy(), ~halved, MEASURED | {"covariates": "condition"}, truth)


def _shallow_condition(name: str, kind: Any, seed: int) -> Study:
    """One of two conditions keeps 40% of its counts, and of thirty genes half of that."""
    random = np.random.default_rng(seed)
    adata = some_real(name, 1000, 1500, random)
    shallow, halved = random.random(adata.n_obs) < 0.5, np.zeros(adata.n_vars, bool)
    halved[np.argsort(-np.ravel(adata.X.sum(axis=0)))[100:400:10]] = True
    adata.X = random.binomial(dense(adata.X).astype(int), np.where(shallow[:, None], 0.4 - 0.2 * halved, 1)).astype("f")
    adata.obs = adata.obs.assign(t=random.random(adata.n_obs), shallow=shallow)
    return Study(values.prepared(adata, kind), ~halved, MEASURED | {"covariates": "shallow"})


def _one_course(gap: bool, kind: Any, seed: int) -> Study:
    """Conditions that share every gene's course. They hold other times, or else one has a third of the depth."""
    case, random = make(n_cells=1000, n_genes=600, rng=seed), np.random.default_rng(seed)
    late = random.normal(case.time, 0.02) > 0.5 if gap else random.random(1000) < 0.5
    case.adata.X = random.binomial(dense(case.adata.X).astype(int), np.where(late[:, None] | gap, 1, 0.33)).astype("f")
    case.adata.obs = case.adata.obs.assign(t=case.time, late=late)
    return Study(values.prepared(case.adata, kind), np.ones(600, bool), MEASURED | {"covariates": "late"})


def _lonely(seed: int) -> Study:
    """A third condition has one cell."""
    study = _halved("simulated", 8, 5.0, seed)
    study.adata.obs = study.adata.obs[["t"]].assign(condition=["lonely", *study.adata.obs["condition"][1:]])
    return study


def _donors_as_times(covariates: str | None, seed: int) -> Study:
    random = np.random.default_rng(seed)
    donor, changing = random.choice(12, 900, p=random.dirichlet(np.full(12, 2.0))), np.arange(800) < 60
    slope = 0.2 * changing * (np.arange(12)[:, None] % 2 if covariates else 1)
    level = random.normal(0, random.lognormal(-1, 0.5, 800), (12, 800)) + slope * (np.arange(12)[:, None] - 5.5)
    adata = _annotated(random.normal(level[donor]), t=donor, donor=donor, sex=donor % 2)
    return Study(adata, ~changing, MEASURED | {"sample_key": "donor", "covariates": covariates})


def _score_coefficient(by_donor: bool, study: Study, seed: int) -> Scores:
    """The test that `phenopath` and `cgplvm` share. A tenth of the genes are given an interaction."""
    obs, logged = study.adata.obs, np.log1p(dense(study.adata.X))
    rare = (obs["who"] < 4).to_numpy(float) if by_donor else (np.arange(len(obs)) < 20).astype(float)
    design, changing = (rare * obs["t"].to_numpy())[:, None], np.arange(logged.shape[1]) % 10 == 0
    logged += (design * changing * 1.5 * logged.std(axis=0)).astype(np.float32)
    if by_donor:  # each has a course of its own
        own = np.random.default_rng(seed).normal(0, 0.5 * logged.std(axis=0), (8, logged.shape[1]))
        logged += own[obs["who"]] * obs[["t"]].to_numpy()
    others, donors = np.column_stack([np.ones(len(obs)), rare, obs["t"]]), obs["who"].to_numpy() if by_donor else None
    fit = regress(standardise(Blocks.of(logged)), design, others, np.ones(len(obs), bool), donors)
    pvalues = two_sided(fit.coefficients, *fit.errors(np.eye(1)))[:, 0]
    return level(pvalues[~changing]) | {"found": np.mean(pvalues[changing] < 0.005)}


def _myoblasts(seed: int) -> Study:
    adata = ct.datasets.myoblasts()
    ct.tl.trajectory(adata, root="hours=0", branches=1, rng=seed)
    return Study(adata, np.zeros(adata.n_vars, bool))


def _score_groups(study: Study, seed: int) -> Scores:
    """How well the genes' courses are described, and with how many groups."""
    adata = study.adata.copy()
    ct.tl.trends(adata, **study.options)
    groups = ct.tl.cluster_trends(adata)
    return {"correlation": min(groups["correlation"].quantile(0.2), 0.85), "groups": Loss(groups["group"].max() / 10)}


def _score_no_modules(study: Study, seed: int) -> Scores:
    adata = study.adata.copy()
    ct.tl.trends(adata, **study.options)
    return {"none claimed": float(not any("module" in note for note in adata.uns["trends"]["notes"]))}


def _nulls() -> list[Input]:
    tests = "switchde", "trends", "covariates", "covariates and sample_key"
    inputs = _inputs("nulls/sparse", _sparse, *tests, "sample_key")
    for scale in ("counts", "log"):
        inputs += _inputs(f"nulls/outliers in {scale}", partial(_outliers, scale), *tests)
    for name, n_cells in [("hsmm2014", 270), ("packer2019_worm_neurons", 600), ("shalek2014_lps_counts", 60)]:
        build = partial(_shuffled, name, n_cells)
        by_cell = ("switchde", "switchde, zero-inflated", "trends", "trends, Tobit", "covariates")
        inputs += _inputs(f"nulls/{name}", build, *by_cell)
        inputs += _inputs(f"nulls/{name}", partial(_by_donor, build), "sample_key", "covariates and sample_key")
        for kind in ("cells", "donors"):
            inputs.append(Input(f"coefficients/{name}, {kind}", build, partial(_score_coefficient, kind == "donors")))
    return inputs


def _along_time() -> list[Input]:
    real_noise = {"background": "shuffled", "n_cells": 1000, "signal": 0.6}
    studies = {
        "power/real noise": partial(_situation, {}, **real_noise),
        "power/few cells": partial(_situation, {}, n_cells=80),
        "power/twenty cells": partial(_situation, {}, n_cells=20, signal=2),
        "power/uneven depth": partial(_situation, {"uneven_depth": 0.9}, signal=0.3),
        "power/rare lineage": partial(_situation, {}, fit=True, lineages=3, rarest=0.03, n_genes=600),
        "depth/rising": partial(_situation, {"depth": 8}, **real_noise),
        "depth/all up": partial(_switches, partial(log_linear_counts, 4000, 600, up=1, deepening=1.5), False),
        "depth/most change": partial(_switches, partial(ct.simulate.counts, 8000, 400, dynamic=0.85), False),
        "depth/log TPM": partial(_situation, {"depth": 4}, kind=values.log_tpm),
        "depth/scaled TPM": partial(_situation, {"depth": 4}, kind=values.scaled_log_tpm, **real_noise),
        "depth/residuals": partial(_situation, {"depth": 2}, kind=values.residuals),
        "plates/late": partial(_situation, {"late_batch": 0.2}, **real_noise),
        "plates/late, fitted": partial(_situation, {"late_batch": 0.1}, fit=True, signal=0.7),
        "plates/late, shallow": partial(_situation, {"late_batch": 0.2, "uneven_depth": 0.5}, fit=True, n_cells=400),
        "plates/days": partial(_situation, {"days": 5}, **real_noise),
        "plates/days, fitted": partial(_situation, {"days": 3}, fit=True, signal=0.5),
        "plates/strong": partial(_situation, {"batch": 1.2}, n_cells=300),
        "plates/donors": partial(_situation, {"donors": 0.3}, signal=0.4),
        "plates/days, rough time": partial(_rough, {"days": 3}, 0.3),
        "plates/few genes": _few_genes_shifted,
        "plates/a hundred": _many_plates,
        "modules/none, rough time": partial(_rough, {}, 0.3),
        "modules/rough time": partial(_rough, {"modules": 0.5}, 0.15),
        "modules/leaked": partial(_leaked, 3000),
        "modules/leaked, few cells": partial(_leaked, 500),
        "modules/fitted": partial(_switches, partial(log_linear_counts, 4000, 800), True),
        "modules/on and off": partial(_switches, partial(ct.simulate.counts, 4000, 600, on_off_modules=2), True),
        "modules/ductal": partial(_situation, {}, fit=True, background="ductal"),
        "modules/fork": partial(_situation, {"modules": 0.8}, fit=True, lineages=2, n_cells=3000),
        "modules/none, weak": partial(_situation, {}, fit=True, signal=0.45),
        "sizes/very sparse": partial(_sizes, 3000, -4),
        "sizes/sparse": partial(_sizes, 400, -1.5),
        "sizes/deep": partial(_sizes, 2000, 1),
    }
    switches = {
        "switches/logs": partial(_switches, gaussian_switches, False),
        "switches/logs, fitted": partial(_switches, partial(gaussian_switches, 1500, 60), True),
        "switches/counts": partial(_switches, partial(log_linear_counts, 2000, 400), False),
        "switches/counts, fitted": partial(_switches, partial(ct.simulate.counts, 2000, 300, mean_count=2), True),
        "switches/steps": _steps,
        "switches/dropouts": _dropouts,
    }
    inputs = [each for name, build in studies.items() for each in _inputs(name, build)]
    inputs += [each for name, build in switches.items() for each in _inputs(name, build, "switchde")]
    for name in ("switches/dropouts", "depth/rising"):
        inputs += _inputs(name, (studies | switches)[name], "switchde, zero-inflated")
    for name, settings in {"few": (100, 0.5, False), "many": (20_000, 0.5, False), "fitted": (1000, 1.2, True)}.items():
        inputs.append(Input(f"curves/{name}", partial(_curves, *settings), _score_curves))
    inputs.append(Input("modules/none, shallow", studies["plates/late, shallow"], _score_no_modules))
    inputs.append(Input("groups/myoblasts", _myoblasts, _score_groups))
    for name in ("power/real noise", "sizes/deep", "depth/all up"):
        inputs.append(Input(f"groups/{name.partition('/')[2]}", studies[name], _score_groups))
    return inputs


def _own_times() -> list[Input]:
    weak, faint = {"dynamic": 0.1, "strength": 0.8}, {"dynamic": 0.3, "strength": 0.5}
    studies = {
        "noise": partial(_own_time, "components", "t", dynamic=0),
        "noise, named": partial(_own_time, "components", "dpt", dynamic=0),
        "noise, few cells": partial(_own_time, "components", "t", n_cells=120, dynamic=0),
        "noise, deep": partial(_own_time, "components", "t", n_genes=2000, mean_count=3, dynamic=0),
        "weak": partial(_own_time, "components", "t", **weak),
        "weak, named": partial(_own_time, "components", "dpt", **weak),
        "faint, named": partial(_own_time, "components", "dpt", **faint),
        "plain": partial(_own_time, "components", "t", n_cells=1000, n_genes=300, strength=0.7),
        "strong, named": partial(_own_time, "components", "dpt", n_cells=200, strength=2, modules=3),
        "measured, weak": partial(_own_time, "true", "t", **weak),
        "measured, very few": partial(_own_time, "true", "t", dynamic=0.02, strength=1.2),
        "measured, faint": partial(_own_time, "true", "t", **faint),
        "measured, modules": partial(_own_time, "true", "t", modules=3, **weak),
        "shuffled": partial(_own_time, "shuffled", "t", modules=3),
        "shuffled, named": partial(_own_time, "shuffled", "dpt", modules=3),
    }
    return [each for name, build in studies.items() for each in _inputs(f"own times/{name}", build, "trends")]


def _conditions() -> list[Input]:
    studies = {
        "conditions/eight donors": partial(_halved, "simulated", 8, 0.8),
        "conditions/eight donors, real noise": partial(_halved, "shuffled", 8, 0.8),
        "conditions/four donors": partial(_halved, "simulated", 4, 3.0),
        "conditions/one stops early": partial(_halved, "simulated", 8, 2.0, until=0.75),
        "conditions/one cell": _lonely,
        "conditions/other times": partial(_one_course, True, None),
        "shallow/one course, log_tpm": partial(_one_course, False, values.log_tpm),
        "conditions/donors as times": partial(_donors_as_times, None),
        "conditions/donors as times, by sex": partial(_donors_as_times, "sex"),
    }
    for name in ("pancreas_e15", "paul2015"):
        for kind in (None, values.tpm, values.log_tpm, values.scaled_log_tpm, values.residuals):
            studies[f"shallow/{name}, {kind.__name__ if kind else 'counts'}"] = partial(_shallow_condition, name, kind)
    return [each for name, build in studies.items() for each in _inputs(name, build, "trends")]


INPUTS = [*_nulls(), *_along_time(), *_own_times(), *_conditions()]
