"""The rules that choose the cells of a fit."""

from benchmarks.ablation.frame import Rule
from benchmarks.ablation.switches import Returns, Set, Switch


def _rule(name: str, switch: Switch, on: str = "atlas") -> Rule:
    return Rule(f"atlas: {name}", [switch._replace(target=f"atlas.{switch.target}")], on)


RULES = [
    _rule("foreign islands are left out", Returns("islands.foreign_islands", "np.zeros(island.max() + 1, bool)")),
    _rule("empty droplets are left out", Returns("droplets.empty_groups", "np.zeros(group.max() + 1, bool)")),
    _rule("remote batches are judged unadjusted", Returns("selection._has_a_remote_batch", "False")),
    _rule("a narrow gap parts nothing", Set("islands._FAR", 0.0)),
    _rule("few cells may leave a gap", Set("islands._THIN", 0)),
    _rule("an island that goes on stays", Returns("islands._Coast._goes_on", "False")),
    _rule("a shifted copy stays", Returns("islands._Coast._is_copy", "False")),
    _rule("an island that is led up to stays", Returns("islands._Coast._lead", "0.0")),
    _rule("rare states are gathered", Returns("rare.rare_states", "[]"), "rare"),
    _rule("a gathered offshoot stays", Returns("islands._Coast._is_offshoot", "False"), "rare"),
]
