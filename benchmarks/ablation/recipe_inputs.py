"""Inputs for the recipe that the corpus lacks: nuisance planted in its sets, embeddings, and kinds of values."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse, stats

import credtime as ct
from benchmarks import values
from benchmarks.ablation.fit_inputs import components_of_known, known, score_known
from benchmarks.ablation.frame import Input, Loss, Scores
from benchmarks.ablation.gene_inputs import level, some_real
from benchmarks.common import real, spearman
from benchmarks.situations import make
from credtime.inputs.expression import read_expression
from credtime.numerics.pca import principal_scores
from credtime.runtime.blocks import dense

_COUNTS = ("pancreas_e15", "semrau2017", "splatter_bifurcating", "dyngen_linear", "prosstt_tree3")
_CLEAN = ("splatter_linear", "splatter_bifurcating", "prosstt_tree3")
_TIME_COURSES = ("guo2010", "hayashi2018", "kouno2013", "schlitzer2015_dc", "hsmm2014", "shalek2014_lps_counts")


def _smaller(name: str, random: np.random.Generator) -> AnnData:
    full = known(name)
    kept = (random.random(full.n_obs) < 1200 / full.n_obs) | (full.obs_names == full.uns["root"])
    full = full[kept, np.sort(random.permutation(full.n_vars)[:1500])].copy()
    full.obs = full.obs.drop(columns=["batch", "plate"], errors="ignore")
    return full


def _planted(name: str, plant: Callable[..., np.ndarray], seed: int) -> AnnData:
    """Counts are thinned by the log changes that ``plant`` makes from the cells' true ranks."""
    random = np.random.default_rng(seed)
    full = _smaller(name, random)
    change = plant(full, full.obs["truth"].rank(pct=True).fillna(0.5).to_numpy(), random)
    kept = np.exp(change - np.quantile(change, 0.95, axis=0)).clip(0, 1)
    full.X = sparse.csr_matrix(random.binomial(dense(full.X).astype(int), kept).astype(np.float32))
    return full


def _shifted(full: AnnData, batch: np.ndarray, sd: float, random: np.random.Generator) -> np.ndarray:
    full.obs["batch"] = pd.Categorical(batch.astype(str))
    return random.normal(0, sd, (batch.max() + 1, full.n_vars))[batch]


def _even(full: AnnData, rank: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return _shifted(full, random.integers(3, size=len(rank)), 0.7, random)


def _late(full: AnnData, rank: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return _shifted(full, (rank + random.normal(0, 0.25, len(rank)) > 0.5).astype(int), 0.5, random)


def _more_of_a_fate(full: AnnData, rank: np.ndarray, random: np.random.Generator) -> np.ndarray:
    is_rich = (full.obs["end"] == full.obs["end"].mode()[0]).to_numpy()
    return _shifted(full, (random.random(len(rank)) < 0.4 + 0.25 * is_rich).astype(int), 0.3, random)


def _score_alignment(full: AnnData, seed: int) -> Scores:
    """How much later one batch's cells are placed than the other's, for the same true time and fate."""
    adata = AnnData(full.X, full.obs[["batch"]], full.var[[]])
    ct.tl.trajectory(adata, root=full.uns["root"], rng=seed)
    alike = [pd.qcut(full.obs["truth"].rank(method="first"), 10), full.obs["end"].astype(str)]
    time = adata.obs["pseudotime"]
    error = time - time.groupby(alike, observed=True).transform("mean")
    return {"shift": Loss(np.ptp(error.groupby(full.obs["batch"], observed=True).mean()))}


def _days(full: AnnData, rank: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return _shifted(full, (4 * rank + random.normal(0, 0.4, len(rank))).clip(0, 3.5).astype(int), 0, random)


def _module(on_or_off: bool, full: AnnData, rank: np.ndarray, random: np.random.Generator) -> np.ndarray:
    activity = 2.5 * (random.random(len(rank)) < 0.4) if on_or_off else random.gamma(6, 0.35, len(rank))
    return np.outer(activity, (random.random(full.n_vars) < 0.08) * random.uniform(0.5, 1.5, full.n_vars))


def _cycle(is_filled: bool, full: AnnData, rank: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """An eighth of the genes each peak at a phase of their own. Cells cycle alike, or more and less strongly."""
    amplitude = random.gamma(4, 0.3, (len(rank), 1)) if is_filled else 1.2
    wave = np.cos(2 * np.pi * (random.random((len(rank), 1)) - random.random(full.n_vars)))
    return amplitude * wave * (random.random(full.n_vars) < 1 / 8)


def _two_cycles(full: AnnData, rank: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return _cycle(False, full, rank, random) + _cycle(False, full, rank, random)


def _strong_modules(full: AnnData, rank: np.ndarray, random: np.random.Generator) -> np.ndarray:
    activity = random.gamma(6, 0.45, (len(rank), 3))
    return activity @ ((random.random((3, full.n_vars)) < 0.07) * random.uniform(0.5, 1.5, full.n_vars))


def _doubled_line(seed: int) -> AnnData:
    full = ct.simulate.counts(1200, 500, strength=2, on_off_modules=1, rng=2 * seed + 1)
    full.obs["truth"] = full.obs["true_time"]
    full.uns.update(shape="line", edges=None)
    full.obs["end"] = "end"
    return full


def _uneven(full: AnnData, rank: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return random.normal(0, 0.8, (len(rank), 1))


def _without_counts(name: str, kind: Callable[[AnnData], None], seed: int) -> AnnData:
    full = _planted(name, _uneven, seed)
    kind(full)
    return full


def _all_genes_scaled(name: str, seed: int) -> AnnData:
    full = known(name)[:, np.ravel((known(name).X > 0).sum(axis=0)) >= 3]
    full = full[(np.arange(full.n_obs) % 3 == seed % 3) | (full.obs_names == full.uns["root"])].copy()
    values.log_tpm(full)
    full.X = stats.zscore(dense(full.X) + np.random.default_rng(seed).normal(0, 1e-6, full.shape)).astype(np.float32)
    return full


def _a_batch_for_each_time(name: str, seed: int) -> AnnData:
    full = known(name).copy()
    full.obs["batch"] = full.obs["truth"].astype(str)
    return full


def _two_stages(name: str, seed: int) -> AnnData:
    full = _a_batch_for_each_time(name, seed)
    return full[full.obs["truth"].isin([full.obs["truth"][full.uns["root"]], full.obs["truth"].max()])].copy()


def _far_apart(name: str, seed: int) -> AnnData:
    """Only the first and the last cells, each as a batch."""
    full = _smaller(name, np.random.default_rng(seed))
    rank = full.obs["truth"].rank(pct=True)
    full.obs["batch"] = (rank > 0.5).astype(str)
    return full[(rank < 0.1) | (rank > 0.9) | (full.obs_names == full.uns["root"])].copy()


def _sharp_stages(name: str, cell_type: str, n_stages: int, own_modules: bool, seed: int) -> AnnData:
    """Real cells of one type, dealt to stages that are also the batches."""
    random, adata = np.random.default_rng(seed), real(name)
    counts = dense(adata[adata.obs["cell_type"] == cell_type].X).astype(int)[:, :2000]
    if not own_modules:
        counts = random.permuted(counts, axis=0)
    stage = random.integers(n_stages, size=len(counts))
    steps = random.normal(0, 1, (n_stages, counts.shape[1])) * (random.random(counts.shape[1]) < 0.2)
    change = np.cumsum(steps, axis=0)
    counts = random.binomial(counts, np.exp(change - change.max(axis=0))[stage])
    obs = pd.DataFrame({"truth": stage, "batch": stage.astype(str)}).rename("cell{}".format)
    return AnnData(counts.astype(np.float32), obs, adata.var[[]][:2000], uns={"root": obs["truth"].idxmin()})


def _rare_type(name: str, seed: int) -> AnnData:
    """Three cells in a hundred, of any time, have a programme of their own."""

    def plant(full: AnnData, rank: np.ndarray, random: np.random.Generator) -> np.ndarray:
        is_rare = random.random(len(rank)) < 0.03
        full.obs["end"] = is_rare.astype(str)
        return -3.0 * np.outer(is_rare, random.random(full.n_vars) < 0.1)

    return _planted(name, plant, seed)


def _scored_module(full: AnnData, rank: np.ndarray, random: np.random.Generator) -> np.ndarray:
    activity = random.normal(0, 1, len(rank))
    full.obs["score"] = random.normal(activity, 0.5)
    return np.outer(activity, (random.random(full.n_vars) < 0.25) * random.normal(0, 0.7, full.n_vars))


def _score_asked(adjust: str, full: AnnData, seed: int) -> Scores:
    adata = AnnData(
        full.X, full.obs.filter(["batch", "score"]).assign(total=np.ravel(full.X.sum(axis=1)) + 1), full.var[[]]
    )
    ct.tl.trajectory(adata, root=full.uns["root"], adjust=adjust, rng=seed)
    return {"rho": adata.obs["pseudotime"].corr(full.obs["truth"].astype(float), method="spearman")}


def _growing(full: AnnData, rank: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return np.log(8) * rank[:, None]


def _nuisance() -> list[Input]:
    plants = {"batches/even": _even, "batches/late": _late, "batches/days": _days, "uneven/counts": _uneven}
    plants |= {"module/on or off": partial(_module, True), "module/graded": partial(_module, False)}
    builds = {f"{kind}, {name}": partial(_planted, name, plant) for kind, plant in plants.items() for name in _COUNTS}
    plants = {"cycle/ring": partial(_cycle, False), "cycle/disc": partial(_cycle, True), "cycle/two": _two_cycles}
    plants |= {"module/three strong": _strong_modules}
    builds |= {f"{kind}, {name}": partial(_planted, name, plant) for kind, plant in plants.items() for name in _CLEAN}
    builds["cycle/none, in a line that a module doubles"] = _doubled_line
    builds |= {f"batches/times, {name}": partial(_a_batch_for_each_time, name) for name in _TIME_COURSES}
    builds |= {f"batches/two stages, {name}": partial(_two_stages, name) for name in _TIME_COURSES[:4]}
    builds |= {f"batches/far apart, {name}": partial(_far_apart, name) for name in _COUNTS[2:]}
    builds |= {f"module/rare cells, {name}": partial(_rare_type, name) for name in ("splatter_linear", "dyngen_linear")}
    for stages in [("Ductal", 2, True), ("Beta", 3, True), ("Alpha", 2, False)]:
        builds[f"batches/sharp stages, {stages[0]}"] = partial(_sharp_stages, "pancreas_e15", *stages)
    for kind in (values.log_tpm, values.scaled_log_tpm, values.residuals):
        builds |= {f"uneven/{kind.__name__}, {name}": partial(_without_counts, name, kind) for name in _COUNTS[::2]}
    for name in ("packer2019_worm_neurons", "joost2016_epidermis", "pancreas_e15_unspliced"):
        builds[f"scaled/{name}"] = partial(_all_genes_scaled, name)
    inputs = [Input(name, build, score_known, components_of_known) for name, build in builds.items()]
    for name in _COUNTS[::2]:
        inputs.append(Input(f"fates/{name}", partial(_planted, name, _more_of_a_fate), _score_alignment))
        for kind in ("late", "days"):
            inputs.append(
                Input(f"asked/{kind}, {name}", builds[f"batches/{kind}, {name}"], partial(_score_asked, "batch"))
            )
        scored = partial(_planted, name, _scored_module)
        inputs.append(Input(f"asked/score, {name}", scored, partial(_score_asked, "score")))
        growing = partial(_planted, name, _growing)
        inputs.append(Input(f"asked/growth, {name}", growing, partial(_score_asked, "log(total)")))
    return inputs


def _embedded(kind: str, seed: int) -> AnnData:
    """``uns["use_rep"]`` has the embedding to ask for, if any."""
    situations = {"donors": 0.5} if "donors" in kind else {}
    case = make(
        situations, n_cells=150 if "few" in kind else 600, n_genes=500, signal=0 if "noise" in kind else 0.6, rng=seed
    )
    adata, random = case.adata, np.random.default_rng(seed)
    counts = dense(adata.X)
    scores = principal_scores(np.log1p(counts / counts.mean(axis=1, keepdims=True)), 20)
    key = kind.partition(" ")[0]
    if "measured" in kind:
        scores = random.normal(case.time[:, None], 0.02)
    elif "unrelated" in kind:
        scores = random.normal(size=scores.shape)
    elif "inexact" in kind:
        scores = random.normal(stats.zscore(scores[:, :3]), 0.6)
    elif "harmony" in kind:
        scores = scores - pd.DataFrame(scores).groupby(adata.obs["donor"].to_numpy()).transform("mean").to_numpy()
        adata.obs = adata.obs.rename(columns={"donor": "who"})
    adata.obsm[key], adata.obs["true_time"] = scores, case.time
    adata.var["flat"] = ~case.changing | ("noise" in kind)
    adata.uns.update(root=case.root, use_rep=None if "harmony" in kind else key)
    if "alone" in kind:
        return AnnData(obs=adata.obs, obsm=adata.obsm, uns=adata.uns)
    return adata


def _score_embedded(adata: AnnData, seed: int) -> Scores:
    adata = adata.copy()
    ct.tl.trajectory(adata, root=adata.uns["root"], use_rep=adata.uns["use_rep"], branches=1)
    if not adata.n_vars:
        return {"rho": spearman(adata.obs["pseudotime"], adata.obs["true_time"])}
    scores = level(ct.tl.switchde(adata)["pval"][adata.var["flat"]])
    return (
        scores
        if adata.var["flat"].all()
        else scores | {"rho": spearman(adata.obs["pseudotime"], adata.obs["true_time"])}
    )


_EMBEDDINGS = (
    *(
        "X_pca of noise",
        "protein of noise, inexact",
        "X_pca of a path",
        "X_pca of a few cells",
        "X_umap of a path, inexact",
    ),
    *(
        "imaging measured",
        "X_pca with donors",
        "X_pca alone, with donors",
        "X_pca_harmony with donors",
        "X_pca_harmony unrelated",
    ),
)


def _normalised(counts: np.ndarray, total: float = 1e4) -> np.ndarray:
    return total * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-9)


def _corrected(counts: np.ndarray, share: float = 0.08) -> np.ndarray:
    return np.maximum(counts - share * np.outer(counts.sum(axis=1), counts.sum(axis=0) / counts.sum()), 0)


def _tpm(counts: np.ndarray) -> np.ndarray:
    return _normalised(counts / np.random.default_rng(0).lognormal(0, 0.8, counts.shape[1]), 1e6)


def _alternating(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.where(np.arange(len(first))[:, None] % 2, first, second)


def _estimated(counts: np.ndarray, share: float) -> np.ndarray:
    """A quantifier shares out the reads of some genes."""
    random = np.random.default_rng(0)
    return counts * np.where(random.random(counts.shape[1]) < share, random.uniform(0.3, 1.3, counts.shape), 1)


# Each form that counts are given, and the scale on which it should be read. None is to be refused.
_FORMS: dict[str, tuple[Callable[[np.ndarray], np.ndarray], str | None]] = {
    "whole": (np.asarray, "counts"),
    "normalised": (_normalised, "counts"),
    "logged": (lambda x: np.log1p(_normalised(x)), "counts"),
    "logged twice": (lambda x: np.log1p(np.log1p(_normalised(x))), "counts"),
    "three decimals": (lambda x: np.log2(1 + _normalised(x)).round(3), "counts"),
    "half precision": (lambda x: np.log1p(_normalised(x)).astype(np.float16), "counts"),
    "another pseudocount": (lambda x: np.log2(0.1 + _normalised(x)), "counts"),
    "rounded CPM": (lambda x: _normalised(x, 1e6).round(), "counts"),
    "half logged": (lambda x: _alternating(x, np.log1p(_normalised(x))), "counts"),
    "one negative": (lambda x: np.where(x == x.max(), -1, x), "counts"),
    "corrected": (_corrected, "counts"),
    "much corrected": (partial(_corrected, share=0.3), "counts"),
    "corrected and logged": (lambda x: np.log1p(_normalised(_corrected(x))), "counts"),
    "partly estimated": (partial(_estimated, share=0.3), "counts"),
    "halves": (lambda x: x - (x == 1) * (np.random.default_rng(0).random(x.shape) < 0.2) / 2, "counts"),
    "estimated": (partial(_estimated, share=1), "counts"),
    "TPM": (_tpm, "linear"),
    "shares": (lambda x: _tpm(x) / 1e6, "linear"),
    "some shares": (lambda x: _tpm(x)[:, ::2] / 1e6, "linear"),
    "log TPM": (lambda x: np.log2(1 + _tpm(x)), "log"),
    "log TP10K": (lambda x: np.log1p(_tpm(x) / 100), "log"),
    "log TP1K": (lambda x: np.log1p(_tpm(x) / 1000), "log"),
    "log TP1K, some genes": (lambda x: np.log1p(_tpm(x) / 1000)[:, ::2], "log"),
    "per kilobase": (lambda x: x / np.random.default_rng(0).lognormal(3, 0.8, x.shape[1]), "linear"),
    "log TPM, one decimal": (lambda x: np.log2(1 + _tpm(x)).round(1), "log"),
    "microarray": (lambda x: np.random.default_rng(0).normal(np.linspace(5, 12, x.shape[1]), 1, x.shape), "log"),
    "scaled": (lambda x: np.nan_to_num(stats.zscore(np.log1p(_normalised(x)))), "log"),
    "two bases": (lambda x: _alternating(np.log1p(_normalised(x)), np.log2(1 + _normalised(x))), None),
    "counts and log TPM": (lambda x: _alternating(x, np.log2(1 + _tpm(x))), None),
    "background subtracted": (lambda x: _tpm(x) + np.random.default_rng(0).normal(0, 20, x.shape), None),
}
_AS_STORED = {
    **dict.fromkeys(("hsmm2014", "guo2010", "kouno2013", "hayashi2018"), "log"),
    **dict.fromkeys(("shalek2014_lps_delorean", "scanb_gse96058_breast", "gse7390_breast"), "log"),
    "hca_marrow_imputed": "log",
    "treutlein2014_lung": "linear",
    "shalek2014_lps_counts": "counts",
}


def _counts(name: str, n_genes: int, seed: int) -> np.ndarray:
    counts = dense(some_real(name, 200, n_genes, np.random.default_rng(seed)).X).astype(float)
    return counts[counts.sum(axis=1) > 0]


def _score_form(form: str, counts: np.ndarray, seed: int) -> Scores:
    prepare, scale = _FORMS[form]
    try:
        expression = read_expression(AnnData(prepare(counts).astype(np.float32)), None, None)
    except ct.InputError:
        return {"scale right": float(scale is None)}
    scores = {"scale right": float(expression.scale == scale)}
    if scale == "counts":
        error = np.abs(dense(expression.values.load()) - counts).sum() / counts.sum()
        scores["count error"] = Loss(min(error, 1))
    return scores


def _score_clipped(counts: np.ndarray, seed: int) -> Scores:
    adata = values.prepared(AnnData(counts.astype(np.float32)), values.scaled)
    error = np.abs(dense(read_expression(adata, None, None).values.load()) - counts).sum() / counts.sum()
    return {"count error": Loss(min(error, 1))}


def _score_stored(name: str, adata: AnnData, seed: int) -> Scores:
    return {"scale right": float(read_expression(adata, None, None).scale == _AS_STORED[name])}


def _kinds() -> list[Input]:
    sources = {"pancreas_e15": 2000, "paul2015": 300, "enge2017_acinar_age": 800, "kameneva2021_adrenal": 90}
    return [
        *(
            Input(f"values/{form}, {name}", partial(_counts, name, n_genes), partial(_score_form, form))
            for name, n_genes in sources.items()
            for form in _FORMS
        ),
        *(Input(f"values/clipped, {name}", partial(_counts, name, n), _score_clipped) for name, n in sources.items()),
        *(
            Input(f"values/{name}", lambda _, name=name: real(name), partial(_score_stored, name))
            for name in _AS_STORED
        ),
    ]


INPUTS = [
    *_nuisance(),
    *(Input(f"embeddings/{kind}", partial(_embedded, kind), _score_embedded) for kind in _EMBEDDINGS),
    *_kinds(),
]
