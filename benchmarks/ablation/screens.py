"""The rules of ``control=``, on real cells that are dealt to conditions and on simulated screens."""

from functools import partial

import numpy as np
from anndata import AnnData

import credtime as ct
from benchmarks.ablation.frame import Input, Loss, Rule, Scores
from benchmarks.ablation.switches import Edit, Returns, Set, Switch
from benchmarks.screen_inputs import CONTROL, PLANTED, dealt, planted


def _null(name: str, n_conditions: int, wobble: float, seed: int) -> AnnData:
    return dealt(name, n_conditions, seed, wobble=wobble)


def _pancreas(seed: int) -> AnnData:
    adata = planted(seed, times_larger=4)
    adata.uns["planted"] = PLANTED
    return adata


def _simulated(seed: int) -> AnnData:
    adata = ct.simulate.screen(4000, 200, targets=6, branches=2, size_sd=0.2, mean_count=2, rng=seed)
    adata.uns["planted"] = adata.uns["truth"].set_index("target")["effect"].to_dict()
    return adata


def _score(adata: AnnData, seed: int) -> Scores:
    adata, against = adata.copy(), {"covariates": "target", "control": CONTROL}
    ct.tl.trajectory(adata, root=adata.uns["root"], rng=seed)
    cells, genes = ct.tl.progression(adata, **against), ct.tl.trends(adata, **against)
    effects, changed = adata.uns.get("planted", {}), adata.varm.get("true_changed", {})
    idle, hits = cells[~cells["condition"].isin(effects)], genes[genes["qval"] < 0.05]
    n_true = sum(changed[name][hits["gene"][hits["condition"] == name]].sum() for name in changed)
    scores = {
        "idle rows with p < 0.05": Loss(idle["pval"].dropna().lt(0.05).mean()),
        "an idle condition is called": Loss(idle["qval"].lt(0.05).any()),
        "false genes": Loss((len(hits) - n_true) / max(len(hits), 20)),
    }
    if not effects:
        return scores
    moves = {name: effect for name, effect in effects.items() if effect != "genes"}
    named = np.mean([effect in set(cells["finding"][cells["condition"] == name]) for name, effect in moves.items()])
    return scores | {"effects named": named, "genes found": n_true / changed.to_numpy().sum()}


def _rule(name: str, switch: Switch) -> Rule:
    return Rule(f"screens: {name}", [switch._replace(target=f"genes.{switch.target}")], "screens")


INPUTS = [
    Input("screens/two of Paul", partial(_null, "paul2015", 2, 0), _score),
    Input("screens/300 of the pancreas", partial(_null, "pancreas_e15", 300, 0), _score),
    Input("screens/guides that differ", partial(_null, "pancreas_e15", 25, 0.3), _score),
    Input("screens/planted in the pancreas", _pancreas, _score),
    Input("screens/simulated", _simulated, _score),
]
RULES = [
    _rule("cells are compared at their own depth", Edit("shifts.depth.sample_depths", "< _CHANCE", "< 0")),
    _rule("new states are looked for", Set("shifts.departures._SURE", np.inf)),
    _rule("a deep sample has more odd cells", Edit("shifts.departures.find_new_states", "_ODD * np", "0 * np")),
    _rule("the place that a new state left is a guess", Edit("responses.misplacement.misplacement", "share**2", "0")),
    _rule("steady genes set a condition's sizes", Returns("responses.sizes.steady_sizes", "data.size")),
    _rule("tails allow for few counts", Edit("responses.tails.normal_scores", "exact_from, scores", "1e9, scores")),
    _rule("other genes of a place lend weight", Returns("responses.discovery.place_weights", "np.ones(len(pvalues))")),
]
