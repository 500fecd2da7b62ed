"""Ouija and pseudogp against Stan's answers, NumPyro's speed and the thesis's figures.

Run ``python -m benchmarks.samplers``, or name parts: stan, counts, simulations, thesis, scale, numpyro.
Where R has the two packages, ``stan`` takes about five minutes.
"""

import multiprocessing
import resource
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

import credtime as ct
from benchmarks import r_peers
from benchmarks.common import SHARED, Timed, effective_draws, rank_coverage, real, run_parts, show, spearman, timed
from credtime.runtime.blocks import dense

STRENGTH = {"CDK1": -10, "ID1": -10, "MYOG": 10, "MEF2C": 10, "MYH3": 10}
STAN_JOINT_SD = {"ouija": 0.014, "pseudogp": 0.020}  # of the mean time of all cells


@cache
def reference(model: str) -> tuple[AnnData, pd.DataFrame, Callable[..., Any]]:
    """The data that Stan was given, its answer for each cell, and our call."""
    data = real("hsmm2014")[:, list(STRENGTH)].copy()
    stan = pd.read_csv(SHARED / "reference" / f"{model}_hsmm.csv", index_col=0)
    if model == "ouija":
        return data, stan.loc[data.obs_names], partial(ct.tl.ouija, strength=STRENGTH, published=True)
    data = AnnData(obs=stan[[]], obsm={"X_le": stan[["le1", "le2"]].to_numpy()})
    return data, stan, partial(ct.tl.pseudogp, use_rep="X_le", root=stan["mean"].idxmin())


@cache
def against_stan(model: str) -> pd.DataFrame:
    data, stan, fit = reference(model)
    fit(data.copy())  # compiles and imports
    rows = []
    for seed in range(5):
        run = timed(fit, adata := data.copy(), rng=seed)
        draws = adata.obsm["pseudotime_draws"]
        rows.append(
            {
                "mean error": np.abs(adata.obs["pseudotime"] - stan["mean"]).mean(),
                "sd ratio": np.median(draws.std(axis=1) / stan["sd"]),
                "joint sd ratio": draws.mean(axis=0).std() / STAN_JOINT_SD[model],
                "CPU s": run.cpu,
                "ESS/s": effective_draws(run.result.posterior["pseudotime"]) / run.cpu,
                "width": run.result.diagnostics["median_width"],
            }
        )
    return pd.DataFrame(rows)


def stan() -> None:
    in_r = {
        "ouija": r_peers.ouija(dense(reference("ouija")[0].X), list(STRENGTH.values())),
        "pseudogp": r_peers.pseudogp(reference("pseudogp")[0].obsm["X_le"]),
    }
    rows = []
    for model, theirs in in_r.items():
        runs = against_stan(model).assign(**{"Stan's": theirs.rate})
        runs["ratio"] = runs["ESS/s"] / theirs.rate
        for how in ("min", "median", "max"):
            rows.append({"model": model, "of 5 seeds": how, **runs.agg(how), "Stan's speed": theirs.source})
    show("Against Stan: the whole call, warm", rows)


def numpyro_nuts(model: Callable[[], None], start: dict[str, Any], n_draws: int) -> Timed:
    """One chain with as much warm-up as draws, timed without its compilation."""
    import jax
    from numpyro.infer import NUTS, init_to_value

    # Short paths during the warm-up, where the first ones would otherwise take most of its time.
    kernel = NUTS(model, max_tree_depth=(6, 10), init_strategy=init_to_value(values=start))
    state = kernel.init(jax.random.key(0), n_draws, model_args=(), model_kwargs={})
    step = jax.jit(lambda state: kernel.sample(state, (), {}))
    jax.block_until_ready(step(step(state)))

    def run(state: Any) -> np.ndarray:
        return np.array([np.asarray((state := step(state)).z["t"]) for _ in range(2 * n_draws)])[None, n_draws:]

    return timed(run, state)


def numpyro() -> None:
    import jax.numpy as jnp
    import numpyro
    from jax import nn
    from numpyro import distributions as dist
    from numpyro import factor, sample

    numpyro.enable_x64()
    y, x = dense(reference("ouija")[0].X), reference("pseudogp")[0].obsm["X_le"]
    y = y * (y > 0).sum(axis=0) / y.sum(axis=0)
    unit = dist.TruncatedNormal(0.5, 1, low=0, high=1)

    def ouija() -> None:
        t, t0 = sample("t", unit.expand([len(y)])), sample("t0", unit.expand([5]))
        k = sample("k", dist.Normal(jnp.array(list(STRENGTH.values()), float), 5))
        hyper = sample("hyper", dist.HalfNormal(1000))
        mean = 2 * sample("mu0", dist.Gamma(hyper / 2, 0.5).expand([5])) * nn.sigmoid(k * (t[:, None] - t0))
        beta = sample("beta", dist.Normal(0, 0.1).expand([2]))
        logit, sd = beta[0] + beta[1] * mean, jnp.sqrt((1 + sample("phi", dist.Gamma(12, 4))) * mean + 0.01)
        seen = nn.log_sigmoid(-logit) + dist.StudentT(10, mean, sd).log_prob(y)
        factor("y", jnp.where(y == 0, jnp.logaddexp(nn.log_sigmoid(logit), seen), seen).sum())

    def pseudogp() -> None:
        t = sample("t", unit.expand([len(x)]))
        roughness = sample("lambda", dist.Exponential(sample("gamma", dist.Gamma(30, 5))).expand([2]))
        variance = sample("variance", dist.InverseGamma(1, 1).expand([2])) + 0.01
        process = jnp.exp(-roughness[:, None, None] * (t[:, None] - t) ** 2)
        sample("x", dist.MultivariateNormal(0, process + variance[:, None, None] * jnp.eye(len(x))), obs=x.T)

    rows = []
    for model, n_draws, start in (
        (ouija, 300, {"hyper": 1.5, "k": jnp.array(list(STRENGTH.values()), float)}),
        (pseudogp, 80, {}),
    ):
        name = model.__name__
        peer = numpyro_nuts(model, start | {"t": reference(name)[1]["mean"].to_numpy()}, n_draws)
        ours, theirs = against_stan(name)["ESS/s"].median(), effective_draws(peer.result) / peer.cpu
        rows.append({"model": name, "ESS/s": ours, "NumPyro's": theirs, "its CPU s": peer.cpu, "ratio": ours / theirs})
    show("Against NumPyro's NUTS with every cell's time as a parameter, started at Stan's means", rows)


def simulations() -> None:
    cases = [("probit", False, 12, 0.91), ("probit", True, 12, 0.97)]
    cases += [(shape, False, 5, np.nan) for shape in ("sigmoid", "cloglog", "threshold")]
    rows = []
    for shape, informed, n_runs, thesis_figure in cases:
        runs = []
        for seed in range(n_runs):
            adata = ct.simulate.markers(100, 12, shape=shape, rng=seed)
            priors = {
                "strength": {gene: (50 * np.sign(k), 0.1) for gene, k in adata.var["true_k"].items()},
                "switch_time": {gene: (t0, 0.1) for gene, t0 in adata.var["true_t0"].items()},
            }
            ct.tl.ouija(adata, **(priors if informed else {"root": adata.uns["root"]}))
            time, truth = adata.obs["pseudotime"], adata.obs["true_time"]
            runs.append(
                [time.corr(truth), spearman(time, truth), *rank_coverage(adata.obsm["pseudotime_draws"], truth)]
            )
        means = dict(zip(("Pearson", "Spearman", "rank coverage", "width"), np.mean(runs, axis=0), strict=True))
        rows.append({"shape": shape, "priors": informed, "runs": n_runs, "thesis (Pearson)": thesis_figure, **means})
    show("The thesis's simulations: 100 cells, 12 genes", rows)


def thesis() -> None:
    adata = real("hsmm2014")
    ct.tl.trajectory(adata, root=adata.uns["root"], key_added="all")
    ct.tl.ouija(adata, genes=list(STRENGTH), strength=STRENGTH)
    markers, whole, hours = (adata.obs[name] for name in ("pseudotime", "all", "truth"))
    rows = [
        ("pseudogp's median interval width", "about 0.25", against_stan("pseudogp")["width"].median()),
        ("Pearson, five markers with all genes", "varies by method (fig. 26)", markers.corr(whole)),
        ("Spearman with hours, five markers", "none given", spearman(markers, hours)),
        ("Spearman with hours, all genes", "none given", spearman(whole, hours)),
    ]
    show("The myoblasts", [dict(zip(("figure", "thesis", "ours"), row, strict=True)) for row in rows])


def counts() -> None:
    """Ouija on counts, warm."""
    rows = []
    for n_cells, n_markers in ((300, 12), (300, 12), (10_000, 12), (100_000, 12), (1_000, 1_000)):
        adata = ct.simulate.counts(n_cells, max(n_markers, 100), dynamic=0.5, mean_count=1)
        genes = adata.var_names[np.argsort(adata.var["kind"] != "switch", kind="stable")[:n_markers]]
        run = timed(ct.tl.ouija, adata, genes=list(genes), root=adata.uns["root"])
        rho = spearman(adata.obs["pseudotime"], adata.obs["true_time"])
        rows.append({"cells": n_cells, "markers": n_markers, "s": run.wall, "CPU s": run.cpu, "Spearman": rho})
    show("Ouija on counts", rows[1:])


def at_scale(model: str, values: str, n_cells: int, n_genes: int) -> dict[str, Any]:
    if values == "counts":
        adata = ct.simulate.counts(n_cells, n_genes, dynamic=0.5, mean_count=2)
    else:
        adata = ct.simulate.markers(n_cells, n_genes)
    truth = adata.obs["true_time"].to_numpy()
    arch = np.column_stack([3 * truth, np.sin(np.pi * truth)])
    adata.obsm["X_pca"] = np.random.default_rng(0).normal(arch, 0.2)
    run = timed(getattr(ct.tl, model), adata, root=adata.uns["root"])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    cover = rank_coverage(adata.obsm["pseudotime_draws"], truth)[0]
    quality = {"Spearman": spearman(adata.obs["pseudotime"], truth), "rank coverage": cover}
    size = {"model": model, "input": f"{n_cells:,} × {n_genes} {values}"}
    return size | {"s": run.wall, "CPU s": run.cpu, "GiB": peak, **quality, "verdict": run.result.diagnostics.verdict}


def scale() -> None:
    cases = [("ouija", "logs", 1008, 374), ("ouija", "counts", 1008, 374)]
    cases += [("ouija", "logs", n, 20) for n in (10_000, 100_000)]
    cases += [("pseudogp", "coordinates", n, 2) for n in (10_000, 100_000)]
    # A process forked from a fresh server for each, so that the peak memory is its own.
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver"), max_tasks_per_child=1) as pool:
        show("Scale: the first call of a new process", pool.map(at_scale, *zip(*cases, strict=True)))


if __name__ == "__main__":
    run_parts(scale, stan, counts, simulations, thesis, numpyro)
