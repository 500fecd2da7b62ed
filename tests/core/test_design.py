import numpy as np
import pandas as pd
import pytest

from credtime import InputError
from credtime.data.design import design
from credtime.data.replay import recipe, replay_or_average

FLAG = np.arange(12) % 3 == 0


@pytest.mark.parametrize(
    "values",
    [FLAG, FLAG.astype(int), np.where(FLAG, "yes", "no"), pd.Categorical(np.where(FLAG, "b", "a"), ["_", "a", "b"])],
)
@pytest.mark.parametrize("formula", ["my batch", "~ `my batch`", ["my batch"], "`My Batch`"])
def test_every_kind_of_column_gives_one_design(values, formula):
    found = design(pd.DataFrame({"my batch": values}), formula, "adjust")
    np.testing.assert_array_equal(found.matrix, FLAG[:, None])


def test_reference_level_and_dropped_columns_are_reported():
    obs = pd.DataFrame({"donor": list("aabbcc"), "sex": list("ffmmmm"), "lab": "one"})
    found = design(obs, "donor + sex + lab", "adjust")
    assert found.names == ("donor[T.b]", "donor[T.c]")
    assert "reference level of donor is 'a'" in found.notes[0]
    assert "sex[T.m]" in found.notes[-1]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("dnor", "Nearest: 'donor'"),
        ("age", "no value for 1 cells"),
        ("donor + (n", "not a formula"),
        ("n ~ donor", "two sides"),
    ],
)
def test_bad_formulas_name_the_cause(formula, message):
    with pytest.raises(InputError, match=message):
        design(pd.DataFrame({"donor": list("aab"), "age": [1, np.nan, 3], "n": [1, 2, 3]}), formula, "adjust")


def test_new_cells_keep_the_stored_coding():
    stored = recipe(design(pd.DataFrame({"donor": list("abcc"), "age": [1, 2, 3, 5]}), "donor + age", "adjust"))
    new = replay_or_average(pd.DataFrame({"donor": ["c", "z"], "age": [7, 8]}), stored, "adjust")
    np.testing.assert_allclose(new, [[0, 1, 7], [0.25, 0.5, 2.75]])
