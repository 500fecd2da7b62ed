"""Cells that belong nowhere, stages that lie apart, and lineages that are too rare for the sample."""

import anndata
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

import credtime as ct
from benchmarks.common import real, run_parts, show
from benchmarks.drawn import drawn

FATES = ["Alpha", "Beta", "Delta", "Epsilon"]
TISSUES = ["paul2015", "joost2016_epidermis", "baccin2020_marrow"]
SEEDS = range(5)


def _beside(own: AnnData, counts: np.ndarray) -> AnnData:
    others = AnnData(sparse.csr_matrix(counts, dtype=np.float32), var=own.var[[]])
    others.obs_names = [f"added{number}" for number in range(others.n_obs)]
    both = anndata.concat([own, others], join="outer")
    both.obs = both.obs.filter(["cell_type"]).assign(foreign=both.obs_names.isin(others.obs_names))
    both.uns["root"] = own.uns["root"]
    return both


def with_tissues(share: float, seed: int) -> AnnData:
    """The pancreas, with this share of cells from marrow and skin. A cell that is drawn twice is thinned."""
    own, rng, parts = real("pancreas_e15"), np.random.default_rng(seed), []
    count = round(own.n_obs * share / (1 - share) / len(TISSUES))
    for name in TISSUES:
        counts = real(name).to_df().reindex(columns=own.var_names, fill_value=0).to_numpy(int)
        rows = rng.choice(len(counts), count, replace=count > len(counts))
        parts.append(rng.binomial(counts[rows], 0.8 if count > len(counts) else 1))
    return _beside(own, np.vstack(parts))


def with_droplets(share: float, seed: int) -> AnnData:
    own, rng = real("pancreas_e15"), np.random.default_rng(seed)
    pooled = own.to_df().sum().to_numpy()
    totals = rng.lognormal(np.log(400), 0.3, (round(own.n_obs * share / (1 - share)), 1))
    return _beside(own, rng.poisson(totals * pooled / pooled.sum()))


def with_a_hole(name: str, seed: int = 0) -> AnnData:
    """A set without the middle three tenths of its cells. None of the rest is foreign."""
    adata = real(name)
    is_middle = adata.obs["truth"].astype(float).rank(pct=True).between(0.35, 0.65)
    adata = adata[~is_middle | (adata.obs_names == adata.uns["root"])].copy()
    adata.obs = pd.DataFrame({"foreign": False}, adata.obs_names)
    return adata


def judged(adata: AnnData, seed: int) -> dict[str, float]:
    adata = adata.copy()
    is_foreign = adata.obs.pop("foreign")
    ct.tl.trajectory(adata, root=adata.uns["root"], labels="cell_type" if "cell_type" in adata.obs else None, rng=seed)
    is_outside = adata.obs["pseudotime"].isna()
    scores = {"own inside": 1 - is_outside[~is_foreign].mean()}
    if is_foreign.any():
        scores["foreign outside"] = is_outside[is_foreign].mean()
        scores["four fates"] = float(sorted(adata.obsm.get("pseudotime_fates", [])) == FATES)
    return scores


def foreign() -> None:
    rows = []
    for build, share in [(with_tissues, 0.02), (with_tissues, 0.1), (with_tissues, 0.5), (with_droplets, 0.1)]:
        found = pd.DataFrame(judged(build(share, seed), seed) for seed in SEEDS)
        worst = found[["own inside", "foreign outside"]].min()
        rows.append({"added": build.__name__, "share": share, **worst, "four fates": found["four fates"].sum()})
    show(f"The pancreas among other cells: the worst of {len(SEEDS)} seeds, and how many find the fates", rows)


HOLED = ["pancreas_e15", "packer2019_worm_neurons", "hayashi2018"]
HOLED += [f"simulated/{name}" for name in ("dyngen_linear", "dyntoy_linear", "prosstt_tree3", "splatter_tree4")]


def holes() -> None:
    show("Without their middle", [{"data": name, **judged(with_a_hole(name), 0)} for name in HOLED])


def projected() -> None:
    pancreas, rows = real("pancreas_e15"), []
    marrow = AnnData(real("paul2015")[:300].to_df().reindex(columns=pancreas.var_names, fill_value=0).astype("f"))
    is_delta = (pancreas.obs["cell_type"] == "Delta").to_numpy()
    for seed in SEEDS:
        is_reference = ~is_delta & (np.random.default_rng(seed).random(pancreas.n_obs) < 0.5)
        reference = pancreas[is_reference].copy()
        ct.tl.trajectory(reference, root="cell_type=Ductal", rng=seed)
        new = {"own": pancreas[~is_delta & ~is_reference].copy(), "Delta": pancreas[is_delta].copy(), "marrow": marrow}
        row = {name: ct.tl.project(cells, reference=reference).diagnostics["outside"] for name, cells in new.items()}
        rows.append(row | {"own, belonging < 0.05": (new["own"].obs["pseudotime_belonging"] < 0.05).mean()})
    show("The share outside, on half of the pancreas without its Delta cells", rows)


def with_a_rare_lineage(n_cells: int, seed: int) -> AnnData:
    """A fork, and a third lineage of 400 cells with 25 genes of its own."""
    adata = drawn("A>B B>C B>D B>E", n_cells=n_cells, weights=[1, 1, 1, 3 * 400 / n_cells], rng=seed)
    adata.X = sparse.csr_matrix(adata.X)
    return adata


def found_rare(adata: AnnData, seed: int) -> dict[str, float]:
    adata = adata.copy()
    ct.tl.trajectory(adata, root="node=A", labels="edge", rng=seed)
    late = adata.obs.query("edge == 'B>E' and time > 1.7")
    count = adata.obsm["pseudotime_fates"].shape[1]
    return {"count right": float(count == 3), "late cells on it": (late["pseudotime_lineage"] == "B>E").mean()}


def rare() -> None:
    rows = [{"seed": seed, **found_rare(with_a_rare_lineage(1_000_000, seed), seed)} for seed in SEEDS]
    show("A lineage of 400 cells in a million", rows)


if __name__ == "__main__":
    run_parts(foreign, holes, projected, rare)
