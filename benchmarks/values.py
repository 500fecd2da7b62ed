"""The same real counts as users bring them: do the order and the tests stay the same?"""

from collections.abc import Callable

import numpy as np
import scanpy as sc
from anndata import AnnData
from scipy import sparse
from scipy.special import expit
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors, kneighbors_graph

import credtime as ct
from benchmarks.common import real, run_parts, show, spearman

COUNTS = ("pancreas_e15", "paul2015", "packer2019_worm_neurons", "kameneva2021_adrenal", "semrau2017")


def corrected(adata: AnnData) -> None:
    """5% of each cell's counts are taken for ambient RNA, and subtracted."""
    counts = adata.X.toarray()
    soup = 0.05 * np.outer(counts.sum(axis=1), counts.sum(axis=0) / counts.sum())
    adata.X = sparse.csr_matrix((counts - soup).clip(0))


def normalised(adata: AnnData) -> None:
    sc.pp.normalize_total(adata, target_sum=1e4)


def logged(adata: AnnData) -> None:
    normalised(adata)
    sc.pp.log1p(adata)


def scaled(adata: AnnData) -> None:
    logged(adata)
    sc.pp.scale(adata, max_value=10)


def scaled_with_raw(adata: AnnData) -> None:
    logged(adata)
    adata.raw = adata.copy()
    sc.pp.scale(adata, max_value=10)


def tpm(adata: AnnData) -> None:
    """Dividing by made-up gene lengths leaves no way back to the counts."""
    lengths = np.random.default_rng(0).lognormal(0, 0.8, adata.n_vars)
    adata.X = sparse.csr_matrix(adata.X.multiply(1 / lengths), dtype=np.float32)
    sc.pp.normalize_total(adata, target_sum=1e6)


def log_tpm(adata: AnnData) -> None:
    tpm(adata)
    sc.pp.log1p(adata, base=2)


def scaled_log_tpm(adata: AnnData) -> None:
    log_tpm(adata)
    sc.pp.scale(adata, max_value=10)


def residuals(adata: AnnData) -> None:
    sc.experimental.pp.normalize_pearson_residuals(adata)


def regularised_residuals(adata: AnnData) -> None:
    """As SCTransform's, in which each gene has its own dispersion, so that no counts can be recovered."""
    counts = adata.X.toarray()
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0) / counts.sum()) + 1e-9
    theta = 1 + 4 * np.sqrt(counts.mean(axis=0))
    adata.X = ((counts - expected) / np.sqrt(expected + expected**2 / theta)).clip(max=np.sqrt(adata.n_obs / 30))


def with_a_hormone(adata: AnnData) -> None:
    """The first gene rises late to three times all the others together, and varies much from cell to cell."""
    counts, random = adata.X.toarray(), np.random.default_rng(0)
    course = expit(15 * (adata.obs["true_time"] - 0.6)) * random.exponential(size=adata.n_obs)
    counts[:, 0] = random.poisson(3 * counts.sum(axis=1) * course)
    adata.X = sparse.csr_matrix(counts)


def scored(n_sets: int, seed: int) -> AnnData:
    """A fitted line, with scanpy's scores of sets of flat genes and of rising ones in ``obsm["scores"]``."""
    adata, random = ct.simulate.counts(1500, 2000, rng=seed), np.random.default_rng(seed)
    ct.tl.trajectory(adata, root=adata.uns["root"])
    copy, var = prepared(adata, logged), adata.var
    pools = {"flat": var["kind"] == "flat", "rising": (var["kind"] == "switch") & (var["true_k"] > 0)}
    names = [f"{'flat' if number % 5 else 'rising'} {number}" for number in range(n_sets)]
    for name in names:
        genes = random.choice(var.index[pools[name.split()[0]]], random.choice([10, 30, 100]), replace=False)
        sc.tl.score_genes(copy, genes, score_name=name)
    adata.obsm["scores"] = copy.obs[names]
    return adata


def _averaging(adata: AnnData, n_neighbours: int) -> sparse.csr_matrix:
    copy = prepared(adata, logged)
    scores = PCA(20, random_state=0).fit_transform(copy.X.toarray())
    return kneighbors_graph(scores, n_neighbours, include_self=True) / n_neighbours


def smoothed(adata: AnnData, n_neighbours: int = 15, steps: int = 1) -> None:
    """Each cell's logs are averaged over its neighbours. MAGIC takes several such steps."""
    averaging = _averaging(adata, n_neighbours)
    logged(adata)
    for _ in range(steps):
        adata.X = averaging @ adata.X


def pooled(adata: AnnData) -> None:
    """Each cell's counts are summed with its neighbours', and stay whole."""
    adata.X = sparse.csr_matrix(np.rint((10 * _averaging(adata, 10) @ adata.X).toarray()))


def low_rank(adata: AnnData) -> None:
    """As an autoencoder, or ALRA, leaves them."""
    logged(adata)
    pca = PCA(15, random_state=0)
    adata.X = pca.inverse_transform(pca.fit_transform(adata.X.toarray())).clip(0)


def integrated(adata: AnnData) -> None:
    """Every second cell is moved by the mean difference across its 50 nearest anchors."""
    logged(adata)
    values = adata.X.toarray()
    scores = PCA(20, random_state=0).fit_transform(values)
    partner = NearestNeighbors(n_neighbors=1).fit(scores[::2]).kneighbors(scores[1::2])[1][:, 0]
    values[1::2] -= kneighbors_graph(scores[1::2], 50, include_self=True) @ (values[1::2] - values[::2][partner]) / 50
    adata.X = values


def prepared(adata: AnnData, prepare: Callable[[AnnData], None] | None) -> AnnData:
    copy = AnnData(sparse.csr_matrix(adata.X, copy=True), adata.obs.copy(), adata.var[[]])
    if prepare is not None:
        prepare(copy)
    return copy


def orders(names: tuple[str, ...] = COUNTS) -> None:
    rows = []
    for name in names:
        adata = real(name)

        def order(cells: AnnData, rng: int = 0, root: str = adata.uns["root"]) -> np.ndarray:
            ct.tl.trajectory(cells, root=root, rng=rng)
            return cells.obs["pseudotime"].to_numpy()

        whole = order(prepared(adata, None))
        row = {"data": name, "another seed": spearman(whole, order(prepared(adata, None), rng=1))}
        for prepare in (corrected, normalised, logged, scaled_with_raw, scaled):
            row[prepare.__name__] = spearman(whole, order(prepared(adata, prepare)))
        rows.append(row)
    show("Spearman's ρ with the order from whole counts", rows)


def depth() -> None:
    """Cells are dealt into two conditions at random, and one keeps 40% of its counts."""
    pancreas, rows = real("pancreas_e15"), []
    cases = {"ductal cells": pancreas[pancreas.obs["cell_type"] == "Ductal"], "pancreas, by stage": pancreas}
    for name, cells in (cases | {"Paul": real("paul2015"), "worm": real("packer2019_worm_neurons")}).items():
        random = np.random.default_rng(0)
        shallow = random.random(cells.n_obs) < 0.5
        time = cells.obs["truth"].astype(float) if cells is pancreas else random.random(cells.n_obs)
        counts = random.binomial(cells.X.toarray().astype(int), np.where(shallow, 0.4, 1)[:, None])
        adata = AnnData(counts.astype(np.float32), cells.obs[[]].assign(shallow=shallow, time=time), cells.var[[]])
        level, course = ({"data": name, "test": test} for test in ("pval_level", "pval"))
        for prepare in (None, corrected, logged, scaled, tpm, log_tpm, scaled_log_tpm, residuals):
            table = ct.tl.trends(prepared(adata, prepare), time_key="time", covariates="shallow")
            for row in (level, course):
                row[prepare.__name__ if prepare else "whole"] = np.mean(table[row["test"]].dropna() < 0.05)
        rows += [level, course]
    show("Genes with p < 0.05 between conditions that differ only in depth", rows)


def flat_genes(n_seeds: int = 5) -> None:
    rows = []
    kinds = (None, with_a_hormone, log_tpm, residuals, regularised_residuals, smoothed, pooled, low_rank, integrated)
    for prepare in kinds:
        shares = []
        for seed in range(n_seeds):
            counts = ct.simulate.counts(1000, 600, rng=seed)
            adata, is_flat = prepared(counts, prepare), (counts.var["kind"] == "flat")[1:]
            ct.tl.trajectory(adata, root=counts.uns["root"])
            shares.append((ct.tl.trends(adata)["pval"][1:][is_flat].dropna() < 0.05).mean())
        rows.append(
            {"values": prepare.__name__ if prepare else "counts", "mean": np.mean(shares), "worst": np.max(shares)}
        )
    show("Flat genes with p < 0.05 along a fit; nan where no p-value is given (target 0.07)", rows)


def scores(n_seeds: int = 3) -> None:
    rows = []
    for seed in range(n_seeds):
        adata = scored(100, seed)
        called, table = ct.tl.trends(adata, features="scores")["pval"] < 0.05, adata.obsm["scores"]
        plain = table.corrwith(adata.obs["pseudotime"]).abs() * np.sqrt(adata.n_obs) > 1.96
        is_flat = table.columns.str.startswith("flat")
        row = {"seed": seed, "flat, by correlation": plain[is_flat].mean(), "flat": called[is_flat].mean()}
        rows.append(row | {"rising": called[~is_flat].mean()})
    show("Scores of scanpy.tl.score_genes with p < 0.05 (target for flat sets 0.07)", rows)


def quick() -> None:
    orders(COUNTS[3:])


if __name__ == "__main__":
    run_parts(orders, depth, flat_genes, scores, quick)
