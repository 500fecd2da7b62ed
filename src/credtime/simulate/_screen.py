"""A pooled screen on a tree, with planted effects."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData

from credtime.arguments import require_count
from credtime.arrays import Array
from credtime.errors import InputError
from credtime.prepare.sampling import Seed
from credtime.simulate._assemble import assemble, check_counts
from credtime.simulate._counts import Rates, draw_counts, draw_genes

_CONTROL = "NT"
_SPLIT, _ARREST, _DEPARTURE = 0.4, 0.3, 0.55  # the times of the first fork, of an arrest and of a new state
_DYNAMIC, _STRENGTH, _MODULES, _DEPTH_SD, _DISPERSION = 0.5, 1.5, 3, 0.4, 0.2
_NEW_STATE_FOLD = 20


def screen(
    n_cells: int = 6000,
    n_genes: int = 500,
    *,
    targets: int = 12,
    guides: int = 3,
    replicates: int = 3,
    branches: int = 3,
    lost: int = 1,
    delayed: int = 1,
    arrested: int = 1,
    new: int = 1,
    changed: int = 1,
    n_changed: int = 20,
    fold: float = 2.0,
    control_share: float = 0.2,
    unassigned: float = 0.02,
    size_sd: float = 0.5,
    depth_sd: float = 0.2,
    guide_sd: float = 0.0,
    replicate_sd: float = 0.1,
    mean_count: float = 1.0,
    rng: Seed = 0,
) -> AnnData:
    """Simulate a screen in which a few targets change where cells go, or what they express.

    Args:
        n_cells: Number of cells.
        n_genes: Number of genes.
        targets: Targets besides the control, ``"NT"``. Those without one of the five effects below do nothing.
        guides: Guides for each target. The control has twice as many, or one for every ten targets if that is more.
        replicates: Cultures, each of which has every guide and shifts every gene.
        branches: Lineages, the first of which part at time 0.4.
        lost: Targets whose cells never take one of the lineages.
        delayed: Targets whose cells are at time t², where others are at t.
        arrested: Targets whose cells stop at time 0.3.
        new: Targets whose cells leave the tree at time 0.55, and turn on ``n_changed`` genes.
        changed: Targets that multiply ``n_changed`` genes by ``fold`` on one lineage.
        n_changed: See above.
        fold: See above.
        control_share: The share of cells that have a control guide.
        unassigned: The share of cells with no guide.
        size_sd: The spread of the log of the targets' numbers of cells. That of a target's guides is half as wide.
        depth_sd: The spread of the targets' log sequencing depths.
        guide_sd: Each guide's own effect, the control's too: the spread of the log of the power to which it raises
            time, and a third of that in every gene's log.
        replicate_sd: The size of a culture's shifts, in log units.
        mean_count: The median gene's count in a typical cell.
        rng: Seed.

    Returns:
        Sparse counts. ``obs`` has ``target``, ``guide``, ``replicate``, ``true_time``, ``true_branch`` and
        ``true_new``. ``uns["truth"]`` has each planted ``target``, its ``effect`` and its ``branch`` (-1 for none).
        ``varm["true_changed"]`` marks the genes of each target that has some. ``var`` and ``uns["root"]`` are as in
        [`counts`][credtime.simulate.counts].

    Example:
        >>> adata = ct.simulate.screen(targets=20)
    """
    check_counts(n_cells=n_cells, n_genes=n_genes, targets=targets, guides=guides, replicates=replicates)
    require_count("branches", branches, 2 if lost else 1)
    require_count("n_changed", n_changed, 1, n_genes)
    if not (0 < control_share < 1 and 0 <= unassigned < 1 and fold > 0):
        raise InputError("control_share and unassigned must lie between 0 and 1, and fold above 0.")
    random = np.random.default_rng(rng)
    effects = {"fate lost": lost, "delayed": delayed, "arrest": arrested, "new state": new, "genes": changed}
    truth = _plant(effects, targets, branches, random)
    library = _Library.draw(targets, guides, control_share, size_sd, random)
    guide = random.choice(len(library.share), n_cells, p=library.share)
    target, replicate = library.target[guide], random.integers(replicates, size=n_cells)
    planted = truth.reindex(range(targets + 1)).fillna({"effect": "", "branch": -1})
    effect, its_branch = planted["effect"].to_numpy()[target], planted["branch"].to_numpy(int)[target]

    time = random.random(n_cells) ** np.exp(random.normal(0, guide_sd, len(library.share)))[guide]
    time, branch, departed = _perturbed(time, effect, its_branch, branches, random)
    var = draw_genes(n_genes, _DYNAMIC, 0.2, branches, False, _MODULES, random)
    level = random.normal(np.log(mean_count), 1.0, n_genes) + random.normal(0, replicate_sd, (replicates, n_genes))
    rates = Rates(var, level, _STRENGTH * random.uniform(0.6, 1.4, n_genes), _SPLIT, branches)
    with_genes = truth.index[truth["effect"].isin(["new state", "genes"])]
    is_changed = np.zeros((targets + 1, n_genes), bool)
    for number in with_genes:
        is_changed[number, _well_measured(level[0], n_changed, random)] = True
    is_on_it = (effect == "genes") & (branch == its_branch) & (time > rates.leaves(its_branch))
    log_fold = np.log(fold) * is_on_it + np.log(_NEW_STATE_FOLD) * departed
    off_target = random.normal(0, guide_sd / 3, (len(library.share), n_genes))
    usual = partial(rates.log_rate, time, branch, replicate, random.normal(0, 0.6, (n_cells, _MODULES)))

    def log_rate(cells: Array) -> Array:
        return usual(cells) + log_fold[cells, None] * is_changed[target[cells]] + off_target[guide[cells]]

    size = np.exp(random.normal(0, _DEPTH_SD, n_cells) + random.normal(0, depth_sd, targets + 1)[target])
    has_guide = random.random(n_cells) >= unassigned
    obs = {
        "target": pd.Categorical.from_codes(np.where(has_guide, target, -1), library.targets),
        "guide": pd.Categorical.from_codes(np.where(has_guide, guide, -1), library.guides),
        "replicate": pd.Categorical.from_codes(replicate, [f"replicate{i + 1}" for i in range(replicates)]),
        "true_time": time,
        "true_branch": branch,
        "true_new": departed > 0,
    }
    adata = assemble(draw_counts(log_rate, size, n_genes, _DISPERSION, random), obs, var)
    names = np.array(library.targets, object)
    adata.uns["truth"] = truth.assign(target=names[truth.index])[["target", "effect", "branch"]].reset_index(drop=True)
    adata.varm["true_changed"] = pd.DataFrame(is_changed[with_genes].T, adata.var_names, names[with_genes])
    return adata


@dataclass(frozen=True)
class _Library:
    """Target 0 is the control."""

    targets: list[str]
    guides: list[str]
    target: Array  # of each guide
    share: Array  # of the cells, for each guide

    @classmethod
    def draw(
        cls, targets: int, guides: int, control_share: float, size_sd: float, random: np.random.Generator
    ) -> "_Library":
        names = [_CONTROL, *(f"KO{number:0{len(str(targets))}d}" for number in range(1, targets + 1))]
        counts = [max(2 * guides, targets // 10), *[guides] * targets]
        target = np.repeat(np.arange(targets + 1), counts)
        share = np.exp(random.normal(0, size_sd, targets + 1)[target] + random.normal(0, size_sd / 2, len(target)))
        share[target == 0] *= control_share / share[target == 0].sum()
        share[target > 0] *= (1 - control_share) / share[target > 0].sum()
        labels = [f"{name}_{i + 1}" for name, count in zip(names, counts, strict=True) for i in range(count)]
        return cls(names, labels, target, share)


def _plant(effects: dict[str, int], targets: int, branches: int, random: np.random.Generator) -> pd.DataFrame:
    """A row for each target that has an effect, under its number."""
    for name, count in effects.items():
        require_count(f"The number of targets with {name!r}", count, 0)
    effect = np.repeat(list(effects), list(effects.values())).astype(object)
    if len(effect) > targets:
        raise InputError(
            f"targets={targets} is fewer than the {len(effect)} effects to plant. Raise it, or lower those."
        )
    branch = np.where(np.isin(effect, ["fate lost", "genes"]), random.integers(branches, size=len(effect)), -1)
    return pd.DataFrame({"effect": effect, "branch": branch}, np.arange(1, len(effect) + 1))


def _perturbed(
    time: Array, effect: Array, its_branch: Array, branches: int, random: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Each cell's time, its branch, and how far it has gone towards a new state, from 0 to 1."""
    n_cells = len(time)
    another = (its_branch + random.integers(1, max(branches, 2), n_cells)) % branches
    branch = np.where(effect == "fate lost", another, random.integers(branches, size=n_cells))
    time = np.where(effect == "delayed", time**2, time)
    time = np.where(effect == "arrest", np.minimum(time, _ARREST - np.abs(random.normal(0, 0.04, n_cells))), time)
    departed = (effect == "new state") * np.sqrt(np.maximum(time - _DEPARTURE, 0) / (1 - _DEPARTURE))
    return np.where(departed > 0, _DEPARTURE, time), np.where(departed > 0, 0, branch), departed


def _well_measured(level: Array, count: int, random: np.random.Generator) -> Array:
    """Genes from the middle of the range, which neither go unseen nor take over a cell's total."""
    central = np.argsort(np.abs(level - np.quantile(level, 0.6)), kind="stable")
    return random.choice(central[: max(len(level) // 2, count)], count, replace=False)
