"""The published results that our data allows, each beside ours."""

import numpy as np
import pandas as pd

import credtime as ct
from benchmarks import genes, interactions, mfa, samplers
from benchmarks.common import real, run_parts, show

SUBSAMPLES = 30


def beside(title: str, *rows: tuple[str, object, object]) -> None:
    show(title, [dict(zip(("figure", "published", "ours"), row, strict=True)) for row in rows])


def ndc80() -> None:
    adata, reference = genes.myoblasts()
    ours = ct.tl.switchde(adata, time_key="monocle_pseudotime", published=True).loc["NDC80"]
    beside("The NDC80 switch", *((name, reference.loc["NDC80", name], ours[name]) for name in ("mu0", "k", "t0")))


def stability() -> None:
    """Sections 2.4.2 and 2.4.5, on the myoblasts that become muscle."""
    adata = real("hsmm2014")
    adata = adata[adata.obs["monocle_state"] < 3].copy()
    ct.tl.trajectory(adata, root="time=0")
    ct.tl.pseudogp(adata, use_rep="pseudotime_pca", root="time=0", key_added="gp")
    unstable = {}
    for key in ("gp", "pseudotime"):
        found = ct.tl.switchde(adata, time_key=key).query("qval < 0.05")
        unstable[key] = np.mean(found["stability"] == "unstable")
    random, times = np.random.default_rng(0), []
    for _ in range(SUBSAMPLES):
        part = adata[np.sort(random.permutation(adata.n_obs)[: int(0.8 * adata.n_obs)])].copy()
        ct.tl.trajectory(part, root="time=0")
        times.append(part.obs["pseudotime"])
    spread = 2 * pd.concat(times, axis=1).std(axis=1)
    beside(
        "Stability",
        ("significant genes that are unstable, pseudogp", "about 0.5", unstable["gp"]),
        ("significant genes that are unstable, trajectory", "", unstable["pseudotime"]),
        ("largest 2 sd of a cell over 80% subsamples", "0.5 (Monocle)", spread.max()),
        ("median of the same", "", spread.median()),
    )


def markers() -> None:
    samplers.thesis()


def simulations() -> None:
    samplers.simulations()
    show("MFA: Pearson's r with the true time, mean of 12", mfa.thesis_simulations())
    interactions.linear_simulations()
    interactions.curved_simulations()


if __name__ == "__main__":
    run_parts(ndc80, stability, markers, simulations)
