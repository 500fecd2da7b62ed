"""Direction from unspliced counts, and ages from capture times.

python -m benchmarks.direction [starts wrong_roots shapes null stochastic dynamical ages hidden_times]
"""

import numpy as np
import pandas as pd
from anndata import AnnData

import credtime as ct
from benchmarks.common import in_new_process, real, run_parts, show, spearman, timed
from benchmarks.drawn import drawn
from credtime.runtime.blocks import dense

DYNGEN = ["linear", "bifurcating", "trifurcating", "consecutive_bifurcating", "binary_tree"]
TREES = ["pancreas_e15_unspliced", *(f"simulated/dyngen_{name}" for name in DYNGEN)]
COURSES = """hsmm2014 shalek2014_lps_delorean shalek2014_lps_counts guo2010 treutlein2014_lung hayashi2018 kouno2013
petropoulos2016_10genes enge2017_acinar_age semrau2017 packer2019_worm_neurons stategra2019_preb
argelaguet2019_accessibility dai2021_blood_flow weinreb2020_larry""".split()  # noqa: SIM905
SEEDS = range(5)


def bare(full: AnnData, **layers: np.ndarray) -> AnnData:
    """With nothing that tells the truth."""
    obs = full.obs[full.obs.columns.intersection(["batch", "plate"])].copy()
    adata = AnnData(full.X, obs, full.var[[]], layers=layers or dict(full.layers))
    if str(full.uns.get("scale")).startswith("embedding"):
        adata.obsm["given"] = dense(full.X)
    return adata


def starts() -> None:
    """No root."""
    rows = []
    for name in TREES:
        full, runs = real(name), []
        for seed in SEEDS:
            adata = bare(full)
            verdict = ct.tl.trajectory(adata, rng=seed).diagnostics.verdict
            runs.append((spearman(adata.obs["pseudotime"], full.obs["truth"]), verdict == "good"))
        rho, good = np.array(runs).T
        counts = {"over 0.8": np.sum(rho > 0.8), "good": good.sum(), "good and reversed": np.sum(good * (rho < 0))}
        rows.append({"set": name, "lowest rho": rho.min(), **counts})
    show(f"No root, {len(SEEDS)} seeds", rows)


def wrong_roots() -> None:
    """The root at a late cell of each end, and at the true start. None is refused as a stray cell."""
    rows = []
    for name in TREES:
        full = real(name)
        ends = full.obs["end"].astype(object) if full.obs["end"].notna().any() else pd.Series("end", full.obs_names)
        latest = full.obs.groupby(ends)["truth"].nlargest(len(SEEDS)).index.get_level_values(1)
        roots = {"an end": list(latest), "the start": [full.uns["root"]] * len(SEEDS)}
        for where, cells in roots.items():
            fits = (ct.tl.trajectory(bare(full), root=cell, place_all=True, rng=i) for i, cell in enumerate(cells))
            found = [fit.diagnostics for fit in fits]
            good, backwards = np.sum([(each.verdict == "good", each.has("backwards")) for each in found], axis=0)
            rows.append({"set": name, "root at": where, "runs": len(found), "good": good, "backwards": backwards})
    show("With a root", rows)


def shapes() -> None:
    """A ring, and two starts that merge, with no root."""
    ring, rows = real("simulated/dyngen_cycle"), []
    for cycle in (None, True):
        for seed in SEEDS:
            adata = bare(ring)
            shape = ct.tl.trajectory(adata, cycle=cycle, rng=seed).diagnostics.shape
            time, truth = adata.obs["pseudotime"].rank(pct=True), ring.obs["truth"].rank(pct=True)
            right, wrong = (abs(np.exp(2j * np.pi * (time + sign * truth)).mean()) for sign in (-1, 1))
            rows.append({"cycle": cycle, "seed": seed, "shape": shape, "right way": right, "wrong way": wrong})
    show("dyngen's ring: circular correlation", rows)
    merge, rows = real("simulated/dyngen_converging"), []
    for seed in SEEDS:
        ours = drawn("A>C B>C C>D", unspliced=True, rng=seed)
        ours.obs["truth"] = ours.obs["time"]
        for name, full in (("dyngen", merge), ("drawn", ours)):
            adata = bare(full)
            verdict, edges = ct.tl.trajectory(adata, rng=seed).diagnostics.verdict, adata.uns["pseudotime"]["edges"]
            found = {"starts": len(set(edges["from"]) - set(edges["to"])), "verdict": verdict}
            rows.append(
                {"set": name, "seed": seed, **found, "rho": spearman(adata.obs["pseudotime"], full.obs["truth"])}
            )
    show("Two starts that merge", sorted(rows, key=lambda row: row["set"]))


def null() -> None:
    """Unspliced counts that are a random share of the total, so that neither layer leads."""
    random, rows = np.random.default_rng(0), []
    for name in TREES:
        full = real(name)
        total = (dense(full.layers["spliced"]) + dense(full.layers["unspliced"])).astype(int)
        adata = bare(full)
        ct.tl.trajectory(adata, root=full.uns["root"])
        time = full.obs["truth"].rank(pct=True).to_numpy()[:, None]
        for share in ("one", "by gene", "by gene, cell and time"):
            for repeat in range(10):
                log_odds = -1.2 + (share != "one") * random.normal(0, 0.8, full.n_vars)
                log_odds = log_odds + ("time" in share) * (np.sin(3 * time) + random.normal(0, 0.4, time.shape))
                unspliced = random.binomial(total, 1 / (1 + np.exp(-log_odds)))
                adata.layers = {"unspliced": unspliced, "spliced": total - unspliced}
                rows += [{"share": share, "p < 0.05": pval < 0.05} for pval in ct.tl.direction(adata)["pval"]]
                if repeat < 2:
                    chose = not ct.tl.trajectory(bare(full, **adata.layers), rng=repeat).diagnostics.has("no_root")
                    rows.append({"share": share, "a start is chosen": chose})
    table = pd.DataFrame(rows).set_index("share").astype(float).groupby("share").agg(["mean", "count"])
    show("No lead", table.set_axis(map(": ".join, table.columns), axis=1).reset_index().to_dict("records"))


def by_scvelo(full: AnnData, mode: str) -> np.ndarray:
    """As in its tutorials."""
    import scanpy as sc
    import scvelo as scv

    scv.settings.verbosity = 0
    adata = bare(full).copy()
    scv.pp.filter_and_normalize(adata, min_shared_counts=20)
    sc.pp.log1p(adata)
    sc.pp.highly_variable_genes(adata, n_top_genes=min(2000, adata.n_vars), subset=True)
    sc.pp.pca(adata, 30)
    sc.pp.neighbors(adata, 30)
    scv.pp.moments(adata, n_pcs=None, n_neighbors=None)
    if mode == "dynamical":
        scv.tl.recover_dynamics(adata, n_jobs=1, show_progress_bar=False)
    scv.tl.velocity(adata, mode=mode)
    scv.tl.velocity_graph(adata, n_jobs=1, show_progress_bar=False)
    (scv.tl.latent_time if mode == "dynamical" else scv.tl.velocity_pseudotime)(adata)
    return adata.obs["latent_time" if mode == "dynamical" else "velocity_pseudotime"].to_numpy()


def by_credtime(full: AnnData) -> np.ndarray:
    adata = bare(full)
    ct.tl.trajectory(adata)
    return adata.obs["pseudotime"].to_numpy()


def against(mode: str, sets: dict[str, AnnData]) -> list[dict]:
    """From counts to an order, with no root, once both have compiled their code."""
    by_scvelo(real(TREES[1]), "stochastic")
    rows = []
    for name, full in sets.items():
        by_credtime(full)
        ours, peer = timed(by_credtime, full), timed(by_scvelo, full, mode)
        rho, of_peer = (spearman(each.result, full.obs["truth"]) for each in (ours, peer))
        rows.append({"set": name, "rho": rho, "scVelo's": of_peer, "its CPU time over ours": peer.cpu / ours.cpu})
    return rows


def stochastic() -> None:
    """scVelo 0.3.4's stochastic model needs a NumPy before 2.4."""
    large = ct.simulate.counts(4000, 1000, branches=2, lead=0.1)
    large.layers["spliced"], large.obs["truth"] = large.X, large.obs["true_time"]
    sets = {name: real(name) for name in TREES} | {"4,000 simulated cells": large}
    show("Against scVelo's stochastic model", against("stochastic", sets))
    full = real(TREES[0])
    ours, peer = in_new_process(timed, by_credtime, full)[0], in_new_process(timed, by_scvelo, full, "stochastic")[0]
    print(f"As the first call of a process, on the pancreas: {peer.cpu / ours.cpu:.3g} times our CPU time")


def dynamical() -> None:
    show("Against scVelo's dynamical model", against("dynamical", {name: real(name) for name in TREES[:3]}))


def aged(full: AnnData, hidden: np.ndarray) -> AnnData:
    adata = bare(full)
    adata.obs["time"] = full.obs["truth"].mask(hidden)
    ct.tl.trajectory(adata, root=full.uns["root"], capture_time="time", use_rep=list(adata.obsm) or None)
    return adata


def by_ridge(full: AnnData, hidden: np.ndarray) -> list[np.ndarray]:
    """On 30 components of the 2,000 most variable genes, as they are and scaled."""
    from sklearn.decomposition import PCA
    from sklearn.linear_model import RidgeCV

    values = dense(full.X).astype(np.float32)
    if values.min() >= 0 and values.max() > 60:  # not yet logs
        totals = values.sum(axis=1, keepdims=True).clip(1) if full.n_vars > 40 else 1
        values = np.log1p(values / totals * np.median(totals))
    values, truth = values[:, np.argsort(-values.var(axis=0))[:2000]], full.obs["truth"].to_numpy()
    found = []
    for scale in (1, values.std(axis=0) + 1e-9):
        points = PCA(min(30, values.shape[1]), random_state=0).fit_transform(values / scale)
        found.append(RidgeCV(np.logspace(-2, 4, 13)).fit(points[~hidden], truth[~hidden]).predict(points[hidden]))
    return found


def ages() -> None:
    """Half of the cells have no capture time, or are projected. Errors are over those of the better ridge."""
    rows = []
    for name in COURSES:
        full = real(name)
        hidden = (np.random.default_rng(0).random(full.n_obs) < 0.5) & (full.obs_names != full.uns["root"])
        truth, row = full.obs["truth"].to_numpy()[hidden], {"set": name}
        ridge = np.abs(np.array(by_ridge(full, hidden)) - truth)
        new = bare(full[hidden].copy())
        ct.tl.project(new, reference=aged(full[~hidden].copy(), np.zeros((~hidden).sum(), bool)))
        for kind, obs in (("", aged(full, hidden).obs[hidden]), ("projected ", new.obs)):
            age, lower, upper = (obs[f"pseudotime_clock{end}"].to_numpy() for end in ("", "_lower", "_upper"))
            row[f"{kind}MAE"] = np.nanmean(np.abs(age - truth)) / ridge.mean(axis=1).min()
            row[f"{kind}RMSE"] = np.sqrt(np.nanmean((age - truth) ** 2) / np.square(ridge).mean(axis=1).min())
            row[f"{kind}inside"] = np.mean((lower <= truth) & (truth <= upper))
        rows.append(row | {"width": np.nanmean(upper - lower) / np.ptp(truth)})
    show("Ages", [*rows, {"set": "mean", **pd.DataFrame(rows).mean(numeric_only=True)}])


def hidden_times() -> None:
    """Each inner time point in turn has no capture time."""
    rows = []
    for name in COURSES:
        full = real(name)
        truth = full.obs["truth"].to_numpy()
        if len(times := np.unique(truth)) > 12:
            continue
        medians = [aged(full, truth == time).obs["pseudotime_clock"][truth == time].median() for time in times[1:-1]]
        between = (times[:-2] < medians) & (medians < times[2:])
        rows.append({"set": name, "cases": len(between), "between": between.sum(), "missed": times[1:-1][~between]})
    show("One time point hidden", [*rows, {"set": "all", **pd.DataFrame(rows).sum(numeric_only=True)}])


if __name__ == "__main__":
    run_parts(starts, wrong_roots, shapes, null, stochastic, dynamical, ages, hidden_times)
