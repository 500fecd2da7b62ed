"""Inputs that score `drivers`."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.special import expit

import credtime as ct
from benchmarks import drivers, values
from benchmarks.ablation.frame import CHECKSUM, Input, Loss, Scores
from benchmarks.ablation.gene_inputs import checksum, coverage, level, some_real
from benchmarks.common import real
from benchmarks.situations import Case, make
from credtime.runtime.blocks import dense

GIVEN = {"time_key": "t", "lineage_key": "fate"}
_DRIVES = {"a": ["a"], "b": ["b"], "rare": ["rare"], "a and b": ["a", "b"], "pulse on a": ["a"]}
_OF_RED_CELLS = ["Car1", "Car2", "Ermap", "Klf1", "Hba-a2", "Hbb-b1", "Rhd", "Cpox", "Hmbs", "Alad", "Epor", "Blvrb"]
_DECOYS = ["lost on b", "rises", "rises late", "falls late"]


def _planted(n_cells: int, logged: bool, seed: int) -> AnnData:
    """Real counts, thinned along four lineages that part at 0.4. One is rare, and one stops at 0.7."""
    random = np.random.default_rng(seed)
    counts = dense(some_real("pancreas_e15", n_cells, 900, random).X).astype(int)
    counts = counts[:, np.argsort(-np.count_nonzero(counts, axis=0))[:600]]
    for alike in np.array_split(np.argsort(counts.sum(axis=1)), n_cells // 50):  # leaves only each gene's own noise
        counts[alike] = random.permuted(counts[alike], axis=0)
    fate = random.choice(["a", "b", "rare", "short"], n_cells, p=[0.38, 0.32, 0.1, 0.2])
    time = random.random(n_cells) * np.where(fate == "short", 0.7, 1)
    courses = {name: np.clip((time - 0.45) / 0.2, 0, 1) * (fate == name) for name in ("a", "b", "rare")}
    courses |= {"a and b": courses["a"] + courses["b"], "lost on b": -courses["b"], "flat": 0 * time}
    courses |= {"pulse on a": (fate == "a") * np.exp(-(((time - 0.6) / 0.08) ** 2)), "rises": expit(20 * (time - 0.3))}
    courses |= {"rises late": 2 * time, "falls late": -expit(30 * (time - 0.85))}
    kind = random.permutation(np.resize([*_DRIVES, *_DECOYS, *["flat"] * 11], counts.shape[1]))
    change = np.log(4) * np.column_stack([courses[name] for name in kind])
    counts = random.binomial(counts, np.exp(change - change.max(axis=0)))
    obs = pd.DataFrame({"t": time, "fate": np.where(time > 0.4, fate, "undecided")}).rename("cell{}".format)
    adata = AnnData(counts.astype(np.float32), obs, pd.DataFrame(index=[f"gene{i}" for i in range(len(kind))]))
    adata = values.prepared(adata, values.log_tpm if logged else None)
    adata.var["kind"] = kind
    return adata


def _score_planted(adata: AnnData, seed: int) -> Scores:
    table = ct.tl.drivers(adata.copy(), **GIVEN)
    kind, found = adata.var["kind"][table["gene"]].to_numpy(), table["qval"] < 0.05
    true = np.array([lineage in _DRIVES.get(name, []) for name, lineage in zip(kind, table["lineage"], strict=True)])
    scores = level(table["pval"][kind == "flat"]) | {"found": found[true].mean(), CHECKSUM: checksum(table)}
    scores |= {"pulses found": found[true & (kind == "pulse on a")].mean()}
    scores |= {f"'{name}' called": Loss(found[kind == name].mean()) for name in _DECOYS}
    own = (kind == table["lineage"]).to_numpy()
    if adata.X.data.min() >= 1 and adata.X.data.max() > 30:  # only counts have a true fold change
        scores |= coverage(table, "effect", np.where(own, 2, np.nan))
    return scores | coverage(table, "onset", np.where(own & found, 0.45, np.nan))


def _dealt(name: str, seed: int) -> AnnData:
    random = np.random.default_rng(seed)
    adata = some_real(name, 600, 1500, random)
    time, fate = random.random(adata.n_obs), random.choice(list("abc"), adata.n_obs, p=[0.6, 0.3, 0.1])
    adata.obs = adata.obs.assign(t=time, fate=np.where(time > 0.3, fate, "undecided"))
    return adata


def _clusters_of_noise(seed: int) -> AnnData:
    adata = ct.simulate.counts(600, 1000, dynamic=0, modules=0, depth_sd=0, rng=seed)
    logged = np.log1p(dense(adata.X))
    side = np.linalg.svd(logged - logged.mean(axis=0), full_matrices=False)[0][:, 0] > 0
    adata.obs = adata.obs.assign(t=adata.obs["true_time"], fate=side.astype(str))
    return adata


def _one_ends_sooner(seed: int) -> AnnData:
    """Both sides of a fork follow one course, and one is sampled only to 0.9."""
    case, random = make(n_cells=4000, n_genes=500, rng=seed), np.random.default_rng(seed)
    short = (random.random(4000) < 0.5) & (case.time < 0.9)
    case.adata.obs = case.adata.obs.assign(t=case.time, fate=np.where(case.time > 0.4, short.astype(str), "undecided"))
    return case.adata


def _two_end_sooner(seed: int) -> AnnData:
    """Four sides follow one course, and two are sampled only to 0.7."""
    case, random = make(n_cells=4000, n_genes=500, rng=seed), np.random.default_rng(seed)
    side = random.integers(np.where(case.time < 0.7, 4, 2)).astype(str)
    case.adata.obs = case.adata.obs.assign(t=case.time, fate=np.where(case.time > 0.4, side, "undecided"))
    return case.adata


def _cut_short(seed: int) -> AnnData:
    """The fit stretches the clock of a lineage that is sampled only to 0.7."""
    adata = ct.simulate.counts(5000, 500, branches=2, mean_count=2, rng=seed)
    adata = adata[(adata.obs["true_branch"] == 0) | (adata.obs["true_time"] < 0.7)].copy()
    ct.tl.trajectory(adata, root=adata.uns["root"], branches=2)
    return adata


def _score_cut(adata: AnnData, seed: int) -> Scores:
    found = ct.tl.drivers(adata.copy()).query("qval < 0.05")
    is_true = adata.var["kind"] == "branch"
    false = 1 - is_true[found["gene"]].mean()
    scores = {"false hits": Loss(max(false, 0.05)), "found": adata.var_names[is_true].isin(found["gene"]).mean()}
    adata, time = adata.copy(), adata.obs["true_time"]
    adata.obs = adata.obs.assign(t=time, fate=adata.obs["true_branch"].astype(str).where(time > 0.4))
    table = ct.tl.drivers(adata, **GIVEN)
    return scores | coverage(table, "onset", np.where(is_true[table["gene"]], 0.4, np.nan))


def _marrow(seed: int) -> AnnData:
    adata = real("paul2015")
    ends = {end: f"cell_type={end}" for end in ("Erythrocyte", "Megakaryocytes", "Neutrophils")}
    ct.tl.trajectory(adata, root=adata.uns["root"], ends=ends, rng=seed)
    return adata


def _score_marrow(adata: AnnData, seed: int) -> Scores:
    found = ct.tl.drivers(adata.copy()).query("qval < 0.05 and lineage == 'Erythrocyte'")["gene"]
    table = ct.tl.drivers(adata.copy(), lineages=["Erythrocyte", "Megakaryocytes"]).query("qval < 0.05")
    time, counts = adata.obs["pseudotime"].to_numpy(), adata.to_df()
    is_seen = [counts[row.gene][time < row.onset + 0.02].any() for row in table.itertuples()]
    return {"markers found": np.isin(_OF_RED_CELLS, found).mean(), "seen by the onset": np.mean(is_seen)}


def _score_null(adata: AnnData, seed: int) -> Scores:
    table = ct.tl.drivers(adata.copy(), **GIVEN)
    return level(table.groupby("gene")["pval"].min()) | {CHECKSUM: checksum(table)}


def _fitted(seed: int, **shape: Any) -> Case:
    case = make(drivers.NUISANCE, rng=seed, n_genes=600, **shape)
    late = case.progress > 0.8
    ends = {str(i): list(case.adata.obs_names[late & (case.fate == i)]) for i in range(shape["lineages"])}
    ct.tl.trajectory(case.adata, root=case.root, ends=ends)
    return case


def _score_fitted(case: Case, seed: int) -> Scores:
    row = drivers.judge(case)
    covered = {name: min(row[name], 0.95) for name in ("covered, drivers", "covered, all")}
    return {"false hits": Loss(max(row["false"], 0.05)), "found": row["found"], **covered}


INPUTS = [
    Input("drivers/planted", partial(_planted, 3600, False), _score_planted),
    Input("drivers/planted, few cells", partial(_planted, 800, False), _score_planted),
    Input("drivers/planted, log TPM", partial(_planted, 2000, True), _score_planted),
    Input("drivers/dealt worm", partial(_dealt, "packer2019_worm_neurons"), _score_null),
    Input("drivers/dealt myoblasts", partial(_dealt, "hsmm2014"), _score_null),
    Input("drivers/dealt dendritic cells", partial(_dealt, "shalek2014_lps_counts"), _score_null),
    Input("drivers/one ends sooner", _one_ends_sooner, _score_null),
    Input("drivers/two end sooner", _two_end_sooner, _score_null),
    Input("drivers/cut short", _cut_short, _score_cut),
    Input("drivers/marrow", _marrow, _score_marrow),
    Input("drivers/clusters of noise", _clusters_of_noise, _score_null),
    Input("drivers/fitted fork", partial(_fitted, lineages=2, n_cells=3000), _score_fitted),
    Input("drivers/fitted tree", partial(_fitted, lineages=4, n_cells=3000), _score_fitted),
]
