"""The ablation's switches still fit the code, and it tells a loss from noise."""

import re

import numpy as np
import pytest

from benchmarks.ablation.frame import Input, Loss, Rule, listed, measure, verdicts
from benchmarks.ablation.switches import Edit, Returns, switched
from credtime.numerics.ranks import ranks


def test_every_rule_can_be_switched_off_and_has_inputs(shared):
    rules, names = listed("RULES"), [each.name for each in listed("INPUTS")]
    assert len({rule.name for rule in rules}) == len(rules)
    assert len(set(names)) == len(names)
    for rule in rules:
        with switched(rule.switches):
            assert any(re.match(rule.on, name) for name in names), rule.name


def test_a_switch_reaches_imported_names_and_is_undone():
    with switched([Returns("numerics.ranks.ranks", "-values")]):
        assert ranks(np.ones(1)) == -1
    assert ranks(np.ones(1)) == 0.5
    with pytest.raises(LookupError, match="0 times"), switched([Edit("numerics.ranks.ranks", "absent", "")]):
        pass


def _error(data, seed):
    error = ranks(np.ones(1))[0]
    return {"error": Loss(error + np.sin(100 * error * (seed + 1)) / 10)}


def test_a_loss_is_told_from_noise(tmp_path, monkeypatch):
    monkeypatch.setattr("benchmarks.ablation.frame._cache_folder", lambda: tmp_path)
    errors = Input("toy/one", int, _error)
    rules = [Rule(str(value), [Returns("numerics.ranks.ranks", f"[{value}]")], "toy") for value in (0.5, 0.52, 0.9, 0)]
    found = list(verdicts(measure(rules, [errors], 3)))
    assert [row["verdict"] for row in found] == ["idle", "noise", "needed", "noise"]
    assert found[3]["better without"]
