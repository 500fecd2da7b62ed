"""The rules of `trajectory`: its search and its fit."""

from benchmarks.ablation.frame import Rule, together
from benchmarks.ablation.switches import Edit, Returns, Set, Switch

_CORPUS = "real|simulated"
_PACKAGE = "models.trajectory."


def _rule(name: str, *switches: Switch, on: str = _CORPUS) -> Rule:
    return Rule(name, [switch._replace(target=_PACKAGE + switch.target) for switch in switches], on)


_HOODS = "engine.neighbourhoods"
_END = "pruning._Pruning.end"
_SEARCH = [
    Rule("search: components shrink by their noise", [Returns(f"{_HOODS}._signal_scale", "1 + 0 * variance")], _CORPUS),
    Rule("search: small samples have fewer neighbours", [Set(f"{_HOODS}._CELLS_PER_NEIGHBOUR", 1)], _CORPUS),
    _rule("search: ways keep to where cells are common", Set("geodesics._NARROW", 0.0)),
    _rule("search: faint peaks are not tried", Set("geodesics._PERSISTENCE", 0.0)),
    _rule(
        "search: unusual cells are tried as ends",
        Edit("search._search_once", "max(_OUTLIERS, len(tips) // 2)", "0"),
    ),
    _rule("search: repeats on part of the cells", Set("search._REPEATS", (1, 1)), Set("search._KEPT", 1.0)),
    _rule("search: the better half of the repeats count", Edit("search.search", "[count // 2 :]", "")),
    _rule("search: loops are sought", Returns("search._agreed_loops", "[]")),
    _rule("end: markers add to the evidence", Set("pruning._MARKER_WEIGHT", 0.0)),
    _rule("end: variety raises the bar", Edit(_END, "self.needed", "_CLEAR * 2.5")),
    _rule("end: a short path counts for less", Edit(_END, "min(length, 1)", "1")),
    _rule("end: a hairpin turn is no end", Set("pruning._CORNER", 0.0)),
    _rule("end: the noise has a least size", Set("pruning._FINEST", 0.0)),
]
_FIT = [
    _rule("curves: the noise has a floor", Set("curves._NOISE_FLOOR", 0.001)),
    _rule("curves: forks are hinges", Set("curves._HINGE", 1.0)),
    _rule("curves: a cell has its own noise scale", Set("states._TAIL", 1e4)),
    _rule("clock: times by the cells passed", Set("clock._PACE_WEIGHT", 1.0)),
    _rule("clock: the pace chooses between them", Set("clock._PACE_SD", 1e3)),
    _rule("clock: lineages may drift", Set("clock._DRIFT", 0.0)),
    _rule("clock: a line guides a wandering tree", Returns("guide.Guide.pull", "0.0")),
    _rule("clock: but not a line that snakes", Returns("clock._runs_backwards", "False")),
    _rule("fates: young cells lean", Set("fates._LEAN", 0.0)),
    _rule("fates: cells far from the start are bound", Set("fates._BOUND_BEYOND", (1e6, 2e6))),
    _rule("line: a faint one gets a second start", Set("line._FAINT", -1e9), on=f"{_CORPUS}|faint lines"),
]
RULES = [*_SEARCH, *_FIT, together("end: by its distance alone", _SEARCH, "end: (mark|a short|a hair)")]
