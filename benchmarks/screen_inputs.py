"""Screens made of real cells, which are dealt to conditions. The fit sees only the result."""

from functools import cache

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse, stats

from benchmarks.common import real

CONTROL = "NT"
PLANTED = {"ko1": "fate lost", "ko2": "arrest", "ko3": "new state", "ko4": "delayed", "ko5": "genes"}


@cache
def _source(name: str) -> AnnData:
    adata = real(name)
    adata.X = sparse.csr_matrix(adata.X)
    return adata


def dealt(name: str, n_conditions: int, seed: int, replicates: str = "guide", wobble: float = 0) -> AnnData:
    """No condition does anything. They differ in size, and are read to between 30% and all of their depth.

    ``replicates`` is ``"guide"`` (three for each), ``"donor"`` (three that all share) or ``""``. With ``wobble``, each
    guide, the control's too, favours early or late cells by that much in log odds.
    """
    random, source = np.random.default_rng(seed), _source(name)
    size = random.lognormal(0, 0.7, n_conditions)
    size[0] = max(size[0], size.sum() * random.uniform(0.04, 0.25))
    chances = np.repeat(size, 3) * np.resize([0.5, 0.3, 0.2], 3 * n_conditions) * np.ones((source.n_obs, 1))
    if wobble:
        chances *= np.exp(np.outer(stats.zscore(source.obs["stage"]), random.normal(0, wobble, 3 * n_conditions)))
    return _labelled(source, chances, replicates, random)


def planted(seed: int, penetrance: float = 1, control_share: float = 0.2, times_larger: float = 1) -> AnnData:
    """The pancreas in 25 conditions, with the effects of `PLANTED` in this share of each one's cells.

    Beta cells are lost; cells stop before they turn endocrine; endocrine cells turn on 40 rare genes; later stages
    are ever rarer; and 20 genes double in alpha cells, in a condition that is ``times_larger`` than usual.
    """
    random, source = np.random.default_rng(seed), _source("pancreas_e15").copy()
    kind, stage = source.obs["cell_type"].to_numpy(), source.obs["stage"].to_numpy(float)
    size = random.lognormal(0, 0.3, 25)
    size[5] *= times_larger
    size[0] = size[1:].sum() * control_share / (1 - control_share)
    chances = size * np.ones((source.n_obs, 1))
    chances[:, [1, 2, 4]] *= 1 - penetrance * np.column_stack([kind == "Beta", stage > 2, 1 - 0.65**stage])
    chances[:, [1, 2, 4]] *= size[[1, 2, 4]] / chances[:, [1, 2, 4]].mean(axis=0)
    guide = _draw(np.repeat(chances, 3, axis=1), random)
    is_hit = random.random(source.n_obs) < penetrance
    counts, means = source.X.toarray(), np.ravel(source.X.mean(axis=0))
    rare = random.choice(np.flatnonzero((means > 0.02) & (means < 0.2)), 40, replace=False)
    new = np.flatnonzero((guide // 3 == 3) & (stage > 2) & is_hit)
    counts[np.ix_(new, rare)] += random.poisson(random.uniform(2, 6, (len(new), 1)), (len(new), 40))
    alpha = kind == "Alpha"
    doubled = random.choice(np.flatnonzero(np.median(counts[alpha], axis=0) >= 1), 20, replace=False)
    counts[np.ix_((guide // 3 == 5) & alpha, doubled)] *= 2
    source.X = sparse.csr_matrix(counts)
    adata = _labelled(source, np.eye(75)[guide], "guide", random)
    changed = {name: np.isin(np.arange(adata.n_vars), genes) for name, genes in (("ko3", rare), ("ko5", doubled))}
    adata.varm["true_changed"] = pd.DataFrame(changed, adata.var_names)
    return adata


def _draw(chances: np.ndarray, random: np.random.Generator) -> np.ndarray:
    totals = chances.cumsum(axis=1)
    return (totals < random.random((len(totals), 1)) * totals[:, -1:]).sum(axis=1)


def _labelled(source: AnnData, chances: np.ndarray, replicates: str, random: np.random.Generator) -> AnnData:
    """``chances`` is cells × guides, three for each condition."""
    condition, third = np.divmod(_draw(chances, random), 3)
    obs = pd.DataFrame({"target": np.where(condition, np.char.add("ko", condition.astype(str)), CONTROL)})
    if replicates:
        obs[replicates] = (obs["target"] + "_" if replicates == "guide" else "donor") + third.astype(str)
    obs = obs.set_axis(source.obs_names).join(source.obs.filter(["cell_type"]))
    kept = random.permutation(np.linspace(0.3, 1, chances.shape[1] // 3))[condition]
    counts = source.X.copy()
    counts.data = random.binomial(counts.data.astype(int), np.repeat(kept, np.diff(counts.indptr))).astype(np.float32)
    counts.eliminate_zeros()
    return AnnData(counts, obs, source.var[[]], uns={"root": source.uns["root"]})
