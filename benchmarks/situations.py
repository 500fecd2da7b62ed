"""Lines and trees of cells in the situations that real experiments bring. Shares no code with `credtime.simulate`.

>>> case = make({"batch": 0.6, "cycle": 1.0}, lineages=4, rarest=0.02, rng=1)
>>> ct.tl.trajectory(case.adata, root=case.root)

The truth is kept beside the AnnData and never in it, so that nothing can read it by accident.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from benchmarks.common import real

Background = Literal["simulated", "shuffled", "ductal"]

# A mild, a plain and a harsh strength of each situation. Its function below says what the number means.
STRENGTHS: dict[str, tuple[float, float, float]] = {
    "depth": (2, 4, 8),
    "uneven_depth": (0.5, 0.7, 0.9),
    "cycle": (0.6, 1.2, 1.8),
    "batch": (0.2, 0.4, 0.7),
    "late_batch": (0.1, 0.2, 0.4),
    "days": (3, 5, 8),
    "donors": (0.1, 0.2, 0.3),
    "modules": (0.3, 0.5, 0.8),
    "switch": (1.0, 1.5, 2.5),
    "ambient": (0.03, 0.1, 0.2),
    "normalised": (1e3, 1e4, 1e6),
    "logged": (1e3, 1e4, 1e6),
    "scaled": (1e3, 1e4, 1e6),
    "antibodies": (10, 30, 100),
    "spike_ins": (20, 50, 92),
}


@dataclass(frozen=True)
class Case:
    """Cells as a user would bring them, and the truth about them."""

    adata: AnnData
    root: str  # an early cell
    time: np.ndarray
    fate: np.ndarray  # the lineage that each cell is bound for
    decided_at: np.ndarray  # for each lineage, the time of its last fork
    changing: np.ndarray  # for each feature, whether it follows time on any lineage
    drives: np.ndarray  # features × lineages: the log change by the end, on the lineage's own last segment
    at_ends: np.ndarray  # features × lineages: the whole log change in the lineage's last cell

    @property
    def progress(self) -> np.ndarray:
        """How far each cell is along its lineage's last segment, from 0 to 1. Negative before the last fork."""
        start = self.decided_at[self.fate]
        return (self.time - start) / (1 - start)


@dataclass
class Experiment:
    """What a situation acts on, before the cells are sequenced."""

    time: np.ndarray
    log_change: np.ndarray  # cells × genes
    random: np.random.Generator
    obs: dict[str, pd.Categorical] = field(default_factory=dict)

    def shift_groups(self, column: str, group: np.ndarray, sd: float) -> None:
        """Give each group its own level of every gene, and its own depth."""
        shift = self.random.normal(0, sd, (group.max() + 1, self.log_change.shape[1]))
        self.log_change += (shift + self.random.normal(0, sd / 2, (len(shift), 1)))[group]
        self.obs[column] = pd.Categorical([f"{column}{i}" for i in group])

    def some_genes(self, share: float) -> np.ndarray:
        n_genes = self.log_change.shape[1]
        return self.random.choice(n_genes, int(share * n_genes), replace=False)


def make(
    situations: Mapping[str, float] | None = None,
    *,
    lineages: int = 1,
    rarest: float | None = None,
    n_cells: int = 1500,
    n_genes: int = 1000,
    signal: float = 1.0,
    background: Background = "simulated",
    rng: int = 0,
) -> Case:
    """Cells on a random tree.

    Args:
        situations: Names from `STRENGTHS`, each with a strength.
        lineages: The number of ends.
        rarest: The share of all cells that lie on the last lineage after its last fork.
        n_cells: With the ``"ductal"`` background there are at most 916, and with ``"shuffled"`` 2,660.
        n_genes: Give a large tree about 60 for each lineage, or its segments share most of their genes.
        signal: Multiplies every change along the tree.
        background: ``"simulated"`` is negative binomial. The others thin real counts: ``"ductal"`` keeps the real
            cell cycle and modules of one cell type, and ``"shuffled"`` only each gene's real noise.
        rng: Seed. The same seed gives the same tree and genes in every situation.
    """
    situations = dict(situations or {})
    if unknown := set(situations) - set(STRENGTHS):
        raise ValueError(f"No such situation: {sorted(unknown)}. There are {list(STRENGTHS)}.")
    for_tree, for_situations, for_counts = np.random.default_rng(rng).spawn(3)
    base, names = None, pd.Index([f"gene{i}" for i in range(n_genes)])
    if background != "simulated":
        base, names = _real_counts(background, n_cells, n_genes, for_counts)
        n_cells, n_genes = base.shape

    segments = _grow(np.arange(lineages), 0.0, for_tree)
    decided_at = np.array([max(s.start for s in segments if i in s.lineages) for i in range(lineages)])
    time, fate = for_tree.random(n_cells), _fates(n_cells, decided_at, rarest, for_tree)
    log_change, changing, drives = _programmes(segments, time, fate, n_genes, signal, for_tree)
    at_ends = log_change[[np.where(fate == i, time, -1).argmax() for i in range(lineages)]].T

    experiment = Experiment(time, log_change, for_situations)
    for name in (name for name in _IN_THE_CELLS if name in situations):
        _IN_THE_CELLS[name](experiment, situations[name])
    counts = _sequence(experiment.log_change, for_counts) if base is None else _thin(base, experiment, for_counts)
    adata = AnnData(
        sparse.csr_matrix(counts.astype(np.float32)),
        pd.DataFrame(experiment.obs, [f"cell{i}" for i in range(n_cells)]),
        pd.DataFrame(index=names),
    )
    for name in (name for name in _IN_THE_FILE if name in situations):
        adata = _IN_THE_FILE[name](adata, situations[name], for_situations)
    extra = adata.n_vars - n_genes
    root = adata.obs_names[np.argsort(time)[n_cells // 100]]
    by_lineage = (np.pad(changes, [(0, extra), (0, 0)]) for changes in (drives, at_ends))
    return Case(adata, root, time, fate, decided_at, np.pad(changing, (0, extra)), *by_lineage)


@dataclass(frozen=True)
class _Segment:
    lineages: np.ndarray
    start: float
    end: float


def _grow(lineages: np.ndarray, start: float, random: np.random.Generator) -> list[_Segment]:
    """A segment and all below it. Forks are uneven, and the last is over by time 0.7."""
    if len(lineages) == 1:
        return [_Segment(lineages, start, 1.0)]
    forks_left = np.log2(len(lineages))
    end = start + (0.7 - start) * random.uniform(0.8, 1.2) / (forks_left + 0.7)
    cut = int(np.clip(round(len(lineages) * random.uniform(0.35, 0.65)), 1, len(lineages) - 1))
    return [_Segment(lineages, start, end), *_grow(lineages[:cut], end, random), *_grow(lineages[cut:], end, random)]


def _fates(n_cells: int, decided_at: np.ndarray, rarest: float | None, random: np.random.Generator) -> np.ndarray:
    share = random.dirichlet(np.full(len(decided_at), 12.0))
    if rarest is not None and len(share) > 1:
        bound_for_it = min(rarest / (1 - decided_at[-1]), 1 / len(share))
        share = np.r_[share[:-1] / share[:-1].sum() * (1 - bound_for_it), bound_for_it]
    return random.choice(len(share), n_cells, p=share)


def _programmes(
    segments: list[_Segment],
    time: np.ndarray,
    fate: np.ndarray,
    n_genes: int,
    signal: float,
    random: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A programme that all cells share, and one for each segment after a fork. Segments may share genes."""
    log_change, changing = np.zeros((len(time), n_genes)), np.zeros(n_genes, bool)
    drives = np.zeros((n_genes, len(segments[0].lineages)))
    order = random.permutation(n_genes)
    shared, pool = order[: n_genes // 5], order[n_genes // 5 : 3 * n_genes // 4]
    height = signal * random.uniform(0.7, 2.2, len(shared)) * random.choice([-1, 1], len(shared))
    log_change[:, shared] = height * (_courses(time, len(shared), 0.25, random) - 0.5)
    changing[shared] = True
    for segment in segments[1:]:
        genes = random.choice(pool, min(random.integers(25, 50), len(pool)), replace=False)
        height = signal * random.uniform(1, 3, len(genes)) * np.where(random.random(len(genes)) < 0.8, 1, -1)
        cells = np.flatnonzero(np.isin(fate, segment.lineages) & (time > segment.start))
        # A programme goes on ripening for a while after the next fork.
        progress = (time[cells] - segment.start) / (min(segment.end + 0.25, 1) - segment.start)
        log_change[np.ix_(cells, genes)] += height * _courses(progress.clip(0, 1), len(genes), 0, random)
        changing[genes] = True
        if len(segment.lineages) == 1:
            drives[genes, segment.lineages[0]] = height
    return log_change, changing, drives


def _courses(progress: np.ndarray, n_genes: int, pulses: float, random: np.random.Generator) -> np.ndarray:
    """Cells × genes from 0 to 1: an eased ramp over a random stretch, or for a share of the genes a pulse."""
    length = random.uniform(0.3, 1, n_genes)
    start = random.beta(0.7, 0.7, n_genes) * (1 - length)
    ramp = ((progress[:, None] - start) / length).clip(0, 1)
    return np.where(random.random(n_genes) < pulses, np.sin(np.pi * ramp) ** 2, ramp + ramp * (1 - ramp) * (ramp - 0.5))


def _sequence(log_change: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Poisson counts, with log-normal noise that is larger in the rarer genes."""
    level = random.normal(-0.5, 1.2, log_change.shape[1])
    noise = np.interp(level, [-3, 3], [0.6, 0.25]) * random.standard_normal(log_change.shape, np.float32)
    return random.poisson(np.exp(level + log_change + noise + random.normal(0, 0.3, (len(log_change), 1))))


def _thin(counts: np.ndarray, experiment: Experiment, random: np.random.Generator) -> np.ndarray:
    """Keep each molecule with a chance that carries the changes."""
    log_change = experiment.log_change
    return random.binomial(counts, np.exp(log_change - log_change.max(axis=0)))


@cache
def _source(background: Background) -> tuple[np.ndarray, pd.Index]:
    adata = real("pancreas_e15" if background == "ductal" else "paul2015")
    cells = adata[adata.obs["cell_type"] == "Ductal"] if background == "ductal" else adata
    return sparse.csr_array(cells.X).toarray().astype(np.int64), cells.var_names


def _real_counts(
    background: Background, n_cells: int, n_genes: int, random: np.random.Generator
) -> tuple[np.ndarray, pd.Index]:
    counts, names = _source(background)
    genes = np.argsort(-(counts > 0).sum(axis=0))[:n_genes]
    counts = counts[random.permutation(len(counts))[:n_cells]][:, genes]
    if background == "shuffled":  # each gene by itself, among cells of like depth
        for alike in np.array_split(np.argsort(counts.sum(axis=1)), max(len(counts) // 50, 1)):
            counts[alike] = random.permuted(counts[alike], axis=0)
    order = random.permutation(len(genes))
    return counts[:, order], names[genes[order]]


def _depth(experiment: Experiment, fold: float) -> None:
    """Cells grow, so that depth rises this many times from start to end."""
    experiment.log_change += np.log(fold) * (experiment.time[:, None] - 0.5)


def _uneven_depth(experiment: Experiment, sd: float) -> None:
    """Shallow cells, whose log depth has this sd whatever the time."""
    experiment.log_change += experiment.random.normal(-0.7, sd, (len(experiment.time), 1))


def _cycle(experiment: Experiment, amplitude: float) -> None:
    """An eighth of the genes peak once in each division, most of them in one of two waves. Cells linger in G1."""
    random, genes = experiment.random, experiment.some_genes(1 / 8)
    phase = 2 * np.pi * random.beta(1, 1.3, (len(experiment.time), 1))
    peak = random.vonmises(random.choice([2.5, 4.5], len(genes)), 1.5)
    height = amplitude * random.uniform(0.5, 1.5, len(genes))
    experiment.log_change[:, genes] += height * (2 * ((1 + np.cos(phase - peak)) / 2) ** 1.5 - 1)


def _batch(experiment: Experiment, sd: float) -> None:
    """Two to four batches of unequal size, each with cells of all times."""
    share = experiment.random.dirichlet(np.full(experiment.random.integers(2, 5), 8.0))
    experiment.shift_groups("batch", experiment.random.choice(len(share), len(experiment.time), p=share), sd)


def _late_batch(experiment: Experiment, sd: float) -> None:
    """Two plates, of which the second is far richer in late cells."""
    late = experiment.time + experiment.random.normal(0, 0.22, len(experiment.time)) > 0.5
    experiment.shift_groups("plate", late.astype(int), sd)


def _days(experiment: Experiment, n_days: float) -> None:
    """A sample for each of this many days, with no effect of its own. With five days, the days do not overlap."""
    blur = experiment.random.normal(0, 0 if n_days == 5 else 0.5, len(experiment.time))
    experiment.shift_groups("sample", (n_days * experiment.time + blur).clip(0, n_days - 0.5).astype(int), 0)


def _donors(experiment: Experiment, sd: float) -> None:
    """Eight donors, each leaning to early or late cells, in two conditions that make no difference."""
    random = experiment.random
    log_odds = random.normal(0, 1.5, 8) * (experiment.time[:, None] - 0.5) + random.normal(0, 0.3, 8)
    donor = (log_odds + random.gumbel(size=log_odds.shape)).argmax(axis=1)
    experiment.shift_groups("donor", donor, sd)
    experiment.obs["condition"] = pd.Categorical(np.where(donor % 2, "treated", "control"))


def _modules(experiment: Experiment, sd: float) -> None:
    """Three programmes, such as stress, whose activity is skewed and has nothing to do with time."""
    for _ in range(3):
        genes = experiment.some_genes(0.04)
        activity = (experiment.random.gamma(6, 1, (len(experiment.time), 1)) - 6) / np.sqrt(6)
        experiment.log_change[:, genes] += sd * activity * experiment.random.uniform(0.5, 1.5, len(genes))


def _switch(experiment: Experiment, height: float) -> None:
    """A module that is on in four cells of ten, whatever the time, and that no column of obs records."""
    genes, on = experiment.some_genes(0.03), experiment.random.random((len(experiment.time), 1)) < 0.4
    experiment.log_change[:, genes] += height * (on - 0.5) * experiment.random.uniform(0.5, 1.5, len(genes))


def _ambient(adata: AnnData, share: float, random: np.random.Generator) -> AnnData:
    """This share of ambient molecules is added, and its expectation taken off again, as SoupX does."""
    counts = adata.X.toarray()
    soup = share * np.outer(counts.sum(axis=1), counts.sum(axis=0) / counts.sum())
    adata.X = sparse.csr_matrix((counts + random.poisson(soup) - soup).clip(0).astype(np.float32))
    return adata


def _normalised(adata: AnnData, total: float, random: np.random.Generator) -> AnnData:
    """Every cell is scaled to this total."""
    adata.X = sparse.csr_matrix(adata.X.multiply(total / np.maximum(adata.X.sum(axis=1), 1)), dtype=np.float32)
    return adata


def _logged(adata: AnnData, total: float, random: np.random.Generator) -> AnnData:
    adata.X = _normalised(adata, total, random).X.log1p()
    return adata


def _scaled(adata: AnnData, total: float, random: np.random.Generator) -> AnnData:
    """Scanpy's tutorial: the logged values are kept in ``raw``, and X is scaled."""
    adata.raw = _logged(adata, total, random).copy()
    values = adata.X.toarray()
    adata.X = ((values - values.mean(axis=0)) / (values.std(axis=0) + 1e-9)).clip(max=10)
    return adata


def _antibodies(adata: AnnData, count: float, random: np.random.Generator) -> AnnData:
    """This many antibodies with large counts, which all follow how well the cell was stained."""
    rate = np.exp(random.normal(4.5, 1, int(count)) + random.normal(0, 0.9, (adata.n_obs, 1)))
    adata = _with_features(adata, random.poisson(rate), [f"CD{i}_TotalSeqB" for i in range(int(count))])
    is_gene = np.arange(adata.n_vars) < adata.n_vars - count
    adata.var["feature_types"] = np.where(is_gene, "Gene Expression", "Antibody Capture")
    return adata


def _spike_ins(adata: AnnData, count: float, random: np.random.Generator) -> AnnData:
    """This many ERCC spike-ins, whose share differs from well to well."""
    rate = np.exp(random.normal(2, 1.8, int(count)) + random.normal(0, 0.8, (adata.n_obs, 1)))
    return _with_features(adata, random.poisson(rate), [f"ERCC-{i:05}" for i in range(int(count))])


def _with_features(adata: AnnData, counts: np.ndarray, names: list[str]) -> AnnData:
    values = sparse.hstack([adata.X, sparse.csr_matrix(counts)], format="csr", dtype=np.float32)
    return AnnData(values, adata.obs, pd.DataFrame(index=[*adata.var_names, *names]))


_IN_THE_CELLS: dict[str, Callable[[Experiment, float], None]] = {
    "depth": _depth,
    "uneven_depth": _uneven_depth,
    "cycle": _cycle,
    "batch": _batch,
    "late_batch": _late_batch,
    "days": _days,
    "donors": _donors,
    "modules": _modules,
    "switch": _switch,
}
# In the order in which they befall a file. Use at most one of the last three.
_IN_THE_FILE: dict[str, Callable[[AnnData, float, np.random.Generator], AnnData]] = {
    "ambient": _ambient,
    "spike_ins": _spike_ins,
    "antibodies": _antibodies,
    "normalised": _normalised,
    "logged": _logged,
    "scaled": _scaled,
}
