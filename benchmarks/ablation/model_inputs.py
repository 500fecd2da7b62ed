"""Inputs that score `ouija`, `pseudogp`, `mfa`, `phenopath` and `cgplvm`. A suite's name starts with its model."""

from collections.abc import Callable
from functools import partial

import numpy as np
from anndata import AnnData
from scipy import sparse, stats

import credtime as ct
from benchmarks import calibration
from benchmarks.ablation.fit_inputs import corpus, known
from benchmarks.ablation.frame import Input, Loss, Scores
from benchmarks.common import SHARED, rank_coverage, real, spearman
from benchmarks.situations import make

Build = Callable[[int], AnnData]  # with uns["root"], and obs["true_time"] or obs["end"] where they are known

SITUATIONS = {
    "cycle": ({"cycle": 1.5}, "simulated"),
    "switch": ({"switch": 2.0}, "simulated"),
    "modules": ({"modules": 0.8}, "simulated"),
    "depth": ({"depth": 4}, "simulated"),
    "uneven depth": ({"modules": 0.5, "uneven_depth": 0.7}, "shuffled"),
    "ductal": ({}, "ductal"),
    "batch": ({"batch": 0.7}, "simulated"),
    "late batch": ({"late_batch": 0.4}, "simulated"),
}
TIMED = ["hsmm2014", "shalek2014_lps_counts", "hayashi2018", "kouno2013", "petropoulos2016_10genes", "semrau2017"]
TIMED += ["schlitzer2015_dc"]
FORKED = ["paul2015", "guo2010", "treutlein2014_lung", "kameneva2021_adrenal", "tian2019_cellmix"]
TREES = ["dyngen_bifurcating", "dyngen_trifurcating", "dyntoy_bifurcating", "prosstt_tree2", "prosstt_tree3"]
TREES += ["splatter_bifurcating", "splatter_trifurcating"]
_MOST_CELLS, _MOST_GENES = 800, 1500
_ENOUGH_DRAWS = 100


def _logs(adata: AnnData) -> np.ndarray:
    values = np.asarray(adata.X.toarray() if sparse.issparse(adata.X) else adata.X, float)
    if values.min() < 0 or values.max() < 30:
        return values
    totals = np.maximum(values.sum(axis=1, keepdims=True), 1)
    return np.log1p(values / totals * np.median(totals))


def _of_corpus(name: str, seed: int) -> AnnData:
    """Other cells for each seed."""
    full = known(name)
    count = min(_MOST_CELLS, int(0.9 * full.n_obs))
    cells = np.random.default_rng(seed).permutation(full.n_obs) < count
    part = full[cells | (full.obs_names == full.uns["root"])]
    part = part[:, np.sort(np.argsort(-_logs(part).var(axis=0))[:_MOST_GENES])]
    obs = part.obs.filter(["truth", "end"]).rename(columns={"truth": "true_time"})
    return AnnData(part.X.copy(), obs, part.var[[]].copy(), {"root": full.uns["root"], "exact": "edges" in full.uns})


def _line(name: str, seed: int) -> AnnData:
    adata = calibration.OUTSIDE[name](seed)
    adata = adata[np.random.default_rng(seed).permutation(adata.n_obs)[:_MOST_CELLS]].copy()
    adata.uns |= {"root": adata.obs["true_time"].idxmin(), "exact": True}
    return adata


def _situation(name: str, lineages: int, seed: int) -> AnnData:
    situations, background = SITUATIONS[name]
    case = make(situations, lineages=lineages, n_cells=_MOST_CELLS, n_genes=500, background=background, rng=seed)
    adata = case.adata
    adata.obs["true_time"], adata.obs["end"] = case.time, np.where(case.progress > 0.5, case.fate, np.nan)
    adata.uns |= {"root": case.root, "exact": True}
    return adata


def _simulated(draw: Callable[..., AnnData], seed: int, **keywords: object) -> AnnData:
    adata = draw(rng=seed, **keywords)
    adata.uns.setdefault("root", list(adata.obs["true_time"].nsmallest(10).index))
    adata.uns["exact"] = True
    return adata


def _markers(adata: AnnData, count: int) -> list[str]:
    """Every third of the genes that follow time best."""
    timed = adata[adata.obs["true_time"].notna()]
    logs, time = stats.zscore(stats.rankdata(_logs(timed), axis=0)), stats.zscore(timed.obs["true_time"].rank())
    stride = min(3, adata.n_vars // count) or 1
    return list(adata.var_names[np.argsort(-np.nan_to_num(np.abs(time @ logs)))[::stride][:count]])


def _ouija(adata: AnnData, **given: object) -> ct.Fit:
    known = adata.var.get("true_t0")
    genes = _markers(adata, adata.uns.get("n_markers", 12)) if known is None else list(known.dropna().index)
    return ct.tl.ouija(adata, genes=genes, **given)


def _pseudogp(adata: AnnData, **given: object) -> ct.Fit:
    logs = _logs(adata)
    left, strength, _ = np.linalg.svd(logs - logs.mean(axis=0), full_matrices=False)
    adata.obsm["X_pca"] = (left * strength)[:, :2]
    return ct.tl.pseudogp(adata, **given)


def _mfa(adata: AnnData, **given: object) -> ct.Fit:
    return ct.tl.mfa(adata, **{"branches": "auto", "inference": "variational"} | given)


def _with_covariate(model: Callable[..., ct.Fit], adata: AnnData, **given: object) -> ct.Fit:
    if "x" not in adata.obs:  # at random, so that every hit is false
        adata.obs["x"], adata.var["interacts"] = np.random.default_rng(0).integers(2, size=adata.n_obs), False
    return model(adata, covariates="x", **given)


def _score(fit: Callable[..., ct.Fit], original: AnnData, seed: int) -> Scores:
    adata = original.copy()
    result = fit(adata, **{"root": adata.uns["root"], "rng": seed} | adata.uns.get("options", {}))
    obs, scores = adata.obs, {}
    if "true_time" in obs and obs["true_time"].notna().any():
        timed = obs[obs["true_time"].notna()]
        rho = spearman(timed["pseudotime"], timed["true_time"].astype(float))
        scores["rho"] = abs(rho) if adata.uns["root"] is None else rho
    if adata.uns.get("exact"):
        covered, width = rank_coverage(adata.obsm["pseudotime_draws"], np.sign(rho) * obs["true_time"])
        scores |= {"covered": min(covered, 0.95), "width": Loss(width)}
    if result.model == "mfa":
        n_ends, fates = max(obs["end"].nunique() if "end" in obs else 1, 1), corpus().fates_of(adata)
        scores["count right"] = float(fates.shape[1] == n_ends)
        scores |= {"f1": corpus().f1(fates, obs["end"])} if n_ends > 1 else {}
    if "significant" in result.genes:
        interacts = adata.var["interacts"] if "interacts" in adata.var else adata.var["true_beta"] != 0
        if not interacts.all():
            scores["false hits"] = Loss(max((result.genes["pval"][~interacts] < 0.05).mean(), 0.05))
        scores |= {"found": result.genes["significant"][interacts].mean()} if interacts.any() else {}
    if "ess_min" in result.diagnostics:
        scores["mixed"] = float(result.diagnostics["rhat_max"] < 1.15)
        scores["effective draws"] = min(result.diagnostics["ess_min"] / _ENOUGH_DRAWS, 1)
    if result.model == "ouija":
        scores["effective switch times"] = min(result.diagnostics["ess_min_switch_times"] / _ENOUGH_DRAWS, 1)
        if "true_t0" in adata.var:
            scores |= {f"{x} covered": min(y, 0.95) for x, y in calibration.switch_coverage(adata, result).items()}
    return scores


def _changed(build: Build, seed: int, **uns: object) -> AnnData:
    adata = build(seed)
    adata.uns |= uns
    return adata


def _without_depth(build: Build, seed: int) -> AnnData:
    adata = build(seed)
    return _changed(lambda _: adata[:, _markers(adata, 15)].copy(), seed, n_markers=15)


def _failed_cells(seed: int) -> AnnData:
    """Some cells are zero in every marker, whatever their time."""
    adata = _simulated(ct.simulate.markers, seed, n_cells=300, n_genes=8)
    adata.X[np.random.default_rng(seed).random(adata.n_obs) < 0.04] = 0
    return _changed(lambda _: adata, seed, root=list(adata.obs["true_time"].nsmallest(10).index))


def _switches(name: str, seed: int) -> AnnData:
    adata = _line(name, seed)
    return calibration.with_best_sigmoids(adata, calibration.markers(adata, 12))


def _with_priors(seed: int, **keywords: object) -> AnnData:
    """Few cells, and the directions and rough times of half of the markers in place of a root."""
    adata = _simulated(ct.simulate.markers, seed, n_cells=60, n_genes=6, **keywords)
    told = adata.var.iloc[:3]
    priors = {"strength": dict(10 * np.sign(told["true_k"])), "switch_time": dict(told["true_t0"].round(1))}
    return _changed(lambda _: adata, seed, options={"root": None, **priors})


def _with_peaks(seed: int, **options: object) -> AnnData:
    adata = _simulated(ct.simulate.markers, seed, n_genes=8, transient=0.5)
    return _changed(lambda _: adata, seed, options={"transient": list(adata.var_names[4:]), **options})


def _faint(seed: int) -> AnnData:
    return _simulated(calibration.sigmoids, seed, n_cells=60, n_markers=4, level=1)


def _spiral(turns: float, growth: float, noise: float, seed: int) -> AnnData:
    """Two columns that wind, or with enough noise show nothing."""
    random = np.random.default_rng(seed)
    time = random.random(200)
    path = (1 + growth * time) * np.exp(2j * np.pi * turns * time)
    adata = AnnData(random.normal(np.column_stack([path.real, path.imag]), noise), {"true_time": time})
    adata.uns |= {"root": list(adata.obs_names[time < 0.05]), "exact": True, "options": {"smoothing": (3, 1)}}
    return adata


def _unequal(build: Build, difference: str, seed: int) -> AnnData:
    """Two conditions with the same genes, of which one is later, stops short or is sequenced less deeply."""
    adata, random = build(seed), np.random.default_rng(seed)
    rank = adata.obs["true_time"].rank(pct=True).to_numpy()
    chance = {"later": 0.15 + 0.7 * rank, "short": 0.6 * (rank < 0.6), "shallow": 0.5}[difference]
    adata.obs["x"], adata.var["interacts"] = (random.random(adata.n_obs) < chance).astype(int), False
    if difference == "shallow":
        kept = np.where(adata.obs[["x"]] == 1, 0.4, 1)
        adata.X = random.binomial(sparse.csr_array(adata.X).toarray().astype(int), kept).astype(np.float32)
    return adata


def _paced(seed: int) -> AnnData:
    """A real time course, in which the treated leaves move and the others hardly do."""
    adata = real("windram2012_botrytis_mock")
    adata.obs["x"], adata.obs["true_time"] = adata.obs["condition"], adata.obs["time"].astype(float)
    adata.var["interacts"] = True  # the genes were chosen for their response
    return _changed(lambda _: adata, seed, root=None, options={"capture_time": "time"})


def _rival(situations: dict[str, float], background: str, seed: int) -> AnnData:
    """A trend that is stronger than the process, and ten root cells."""
    case = make(situations, n_cells=_MOST_CELLS, n_genes=500, background=background, rng=seed)
    case.adata.obs["true_time"] = case.time
    case.adata.uns |= {"root": list(case.adata.obs["true_time"].nsmallest(10).index), "exact": True}
    return case.adata


def _two_processes(seed: int) -> AnnData:
    """The root cells start the weaker one."""
    random = np.random.default_rng(seed)
    other, time = random.random((2, 400))
    mean = np.hstack([np.outer(other, random.normal(0, 3, 100)), np.outer(time, random.normal(0, 3, 20))])
    adata = AnnData(random.normal(mean), {"true_time": time})
    adata.uns |= {"root": list(adata.obs_names[time < 0.05]), "exact": True}
    return adata


def _outlying_sample(seed: int) -> AnnData:
    """Heavy tails, one sample far out, and a rare condition that does nothing."""
    random = np.random.default_rng(seed)
    values = random.standard_t(4, (60, 3)) @ random.normal(size=(3, 500)) + random.standard_t(3, (60, 500))
    values[0] *= 6
    return AnnData(values, {"x": np.arange(60) < 12}, {"interacts": np.zeros(500, bool)}, {"root": None})


def _inputs() -> list[Input]:
    lines = {name: partial(_line, name) for name in [*calibration.LINES, *calibration.TREES[1::2]]}
    nuisance = {name: partial(_situation, name, 1) for name in SITUATIONS}
    plain = {"lines": lines, "nuisance": nuisance, "real": {name: partial(_of_corpus, name) for name in TIMED}}
    some = {name: build for name, build in (lines | nuisance).items() if name in (*calibration.LINES, "ductal")}
    unequal = {
        f"{name}, {how}": partial(_unequal, build, how)
        for name, build in some.items()
        for how in ("later", "short", "shallow")
    }
    linear, curved = partial(_simulated, ct.simulate.phenopath), partial(_simulated, ct.simulate.cgplvm)
    interacting = {
        "linear": linear,
        "linear, counts": partial(linear, counts=True),
        "donors": partial(linear, n_cells=600, donors=12, noise=1, interaction=0.4),
        "curved": curved,
        "curved, large": partial(curved, n_cells=500, n_genes=20, covariate="continuous", effect=3, curvature=4),
    }
    rivals = {
        "cycle": partial(_rival, {"cycle": 2.0}, "simulated"),
        "modules": partial(_rival, {"modules": 1.2}, "simulated"),
        "depth": partial(_rival, {"modules": 0.5, "uneven_depth": 0.9}, "simulated"),
        "real noise": partial(_rival, {"modules": 0.5}, "shuffled"),
        "two processes": _two_processes,
    }
    trees = {name: partial(_of_corpus, name) for name in TREES}
    forks = {name: partial(_situation, name, 2) for name in SITUATIONS}
    sampled = {"options": {"inference": "gibbs", "branches": 2}}
    panels = {f"{name}, no depth": partial(_without_depth, build) for name, build in some.items()}
    panels |= {"failed cells": _failed_cells}
    panels |= {f"{name}, 60": partial(_changed, lines[name], n_markers=60) for name in calibration.LINES[::2]}
    switches = {name: partial(_switches, name) for name in calibration.LINES}
    switches |= {"sigmoids": partial(_simulated, calibration.sigmoids)}
    switches |= {"a module": partial(_simulated, calibration.sigmoids, module=0.4)}
    small = {"priors": _with_priors, "peaks": _with_peaks, "faint": _faint}
    small |= {"published peaks": partial(_with_peaks, published=True)}
    small |= {"steep": partial(_simulated, ct.simulate.markers, n_genes=24, shape="threshold")}
    gibbs = {name: partial(_changed, partial(_of_corpus, name), **sampled) for name in FORKED[:3]}
    one_lineage = {"options": {"inference": "gibbs", "branches": 1}}
    gibbs |= {name: partial(_changed, lines[name], **one_lineage) for name in calibration.LINES[:2]}
    shapes = {"spiral": partial(_spiral, 1.5, 2, 0.1), "horseshoe": partial(_spiral, 0.85, 0, 0.15)}
    shapes |= {"faint": partial(_spiral, 0.3, 0, 2)}
    toy = partial(_simulated, ct.simulate.mfa)
    published = {"toy": partial(_changed, toy, options={"published": True, "branches": 2})}
    suites = {
        ("ouija", _ouija): plain | {"panels": panels, "switches": switches, "small": small},
        ("pseudogp", _pseudogp): {"lines": lines, "real": plain["real"], "shapes": shapes},
        ("mfa", _mfa): plain
        | {
            "trees": trees,
            "forks": forks,
            "real forks": {name: partial(_of_corpus, name) for name in FORKED},
            "no root": {name: partial(_changed, build, root=None) for name, build in (some | trees).items()},
            "gibbs": gibbs,
            "published": published,
        },
        ("phenopath", partial(_with_covariate, ct.tl.phenopath)): plain
        | {
            "unequal": unequal,
            "interacting": interacting | {"paced": _paced, "outlier": _outlying_sample},
            "rivals": rivals,
        },
        ("cgplvm", partial(_with_covariate, ct.tl.cgplvm)): plain | {"unequal": unequal, "interacting": interacting},
    }
    return [
        Input(f"{model} {suite}/{name}", build, partial(_score, fit))
        for (model, fit), own in suites.items()
        for suite, builds in own.items()
        for name, build in builds.items()
    ]


INPUTS = _inputs() if (SHARED / "corpus.py").exists() else []
