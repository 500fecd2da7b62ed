"""Trees and cycles from `trajectory`."""

import numpy as np
import pandas as pd
from anndata import AnnData

import credtime as ct
from benchmarks import peers
from benchmarks.common import real, run_parts, show, simulated_file
from benchmarks.trajectory import race


def right_side(adata: AnnData, first: np.ndarray, judged: np.ndarray) -> np.ndarray:
    """Whether each cell's likeliest lineage is one that its own group favours."""
    fates = adata.obsm["pseudotime_fates"].to_numpy()
    of_first = fates[judged & first].mean(axis=0) > fates[judged & ~first].mean(axis=0)
    return of_first[fates.argmax(axis=1)] == first


def real_trees() -> None:
    rows = []
    for name, count, column, pair in [
        ("paul2015", 2, "branch", ("erythroid", "myeloid")),
        ("guo2010", 2, "cell_type", ("TE", "ICM")),
        ("packer2019_worm_neurons", 4, "branch", ("ADL", "ASG_AWA")),
    ]:
        for seed in range(3):
            adata = real(name)
            peers.credtime(adata, branches=count, rng=seed)
            judged = adata.obs[column].isin(pair).to_numpy()
            right = right_side(adata, (adata.obs[column] == pair[0]).to_numpy(), judged)[judged].mean()
            rows.append({"data": name, "seed": seed, "on the right lineage": right})
    show("Real forks", rows)
    rows = []
    for name in ("paul2015", "pancreas_e15"):
        for seed in range(3):
            adata = real(name)
            peers.credtime(adata, branches="auto", rng=seed)
            state = adata.uns["pseudotime"]["state"]
            first = state["splits"]["time"].min() if "splits" in state else np.nan
            rows.append({"data": name, "seed": seed, "lineages": len(state["lineages"]), "first split": first})
    show("branches='auto'", rows)


def fates() -> None:
    parts = []
    for seed in range(100, 108):
        adata = ct.simulate.counts(1500, 600, branches=2, strength=(1.5, 2.0)[seed % 2], rng=seed)
        peers.credtime(adata, branches=2)
        time, split = adata.obs["true_time"], adata.uns["pseudotime"]["state"]["splits"].iloc[0]
        right = right_side(adata, (adata.obs["true_branch"] == 0).to_numpy(), (time > 0.8).to_numpy())
        found = {"sure": adata.obsm["pseudotime_fates"].max(axis=1), "right": right, "time": time}
        parts.append(pd.DataFrame(found | {"split": split["time"], "covered": split["lower"] < 0.4 < split["upper"]}))
    cells = pd.concat(parts)
    row = {
        "above 0.95 before 0.3": (cells.query("time < 0.3")["sure"] > 0.95).mean(),
        "above 0.95 after 0.8": (cells.query("time > 0.8")["sure"] > 0.95).mean(),
        "right when 0.75 to 0.85": cells.query("0.75 < sure < 0.85")["right"].mean(),
        "split": cells["split"].mean(),
        "split covered": cells["covered"].mean(),
    }
    show("A simulated fork at 0.4, eight seeds", [row])


def counting() -> None:
    rows = []
    for count in (1, 2, 3):
        for on_off in (0, 1):
            found = []
            for seed in range(100, 106):
                adata = ct.simulate.counts(1500, 600, branches=count, on_off_modules=on_off, rng=seed)
                peers.credtime(adata, branches="auto")
                found.append(len(adata.uns["pseudotime"]["state"]["lineages"]))
            rows.append({"lineages": count, "on/off modules": on_off, "found": found})
    show("branches='auto' on simulations with three graded modules", rows)


def cycle() -> None:
    adata = real("mcdavid2014_cellcycle")
    phase = adata.obs["phase"].map({"G1": 0, "S": 1 / 3, "G2M": 2 / 3}).to_numpy(float)
    values = adata.to_df()
    residuals = values - values.groupby(adata.obs["cell_line"], observed=True).transform("mean")
    scores = np.linalg.svd(residuals, full_matrices=False)[0]
    ct.tl.trajectory(adata, cycle=True, adjust="cell_line")
    orders = {"credtime": adata.obs["pseudotime"], "angle of two PCs": np.arctan2(*scores[:, :2].T) / (2 * np.pi)}
    row = {
        name: max(abs(np.exp(2j * np.pi * (np.asarray(found) + sign * phase)).mean()) for sign in (1, -1))
        for name, found in orders.items()
    }
    show("Circular agreement with the sorted phases of mcdavid2014_cellcycle", [row])


def speed() -> None:
    rows = race(simulated_file(100_000, branches=2), ("palantir",), branches=2)
    show("A tree from counts, warm: 100,000 cells × 2,000 genes", rows)


if __name__ == "__main__":
    run_parts(real_trees, fates, counting, cycle, speed)
