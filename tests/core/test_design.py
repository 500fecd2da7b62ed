import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from credtime import InputError
from credtime.prepare.formula.design import design
from credtime.prepare.formula.replay import describe_design, replay, replay_or_average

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
        ("donor + mito", "'mito' has an infinite value for 1 cells, the first being '2'"),
        ("log(n - 1)", "logarithms"),
        ("log(donor)", "holds 'a', 'b', and not numbers"),
        ("C(donor, 'z')", "name one of 'a', 'b'"),
        ("I(np.savetxt('marker', n))", "'savetxt' is not evaluated"),
        ("__import__('os')", "is not evaluated"),
        ("I([x for x in n])", "not a formula"),
        ("(" * 500 + "n" + ")" * 500, "fewer brackets"),
    ],
)
def test_bad_formulas_name_the_cause(formula, message):
    obs = pd.DataFrame({"donor": list("aab"), "age": [1, np.nan, 3], "n": [1, 2, 3], "mito": [0, 1, np.inf]})
    with pytest.raises(InputError, match=message):
        design(obs, formula, "adjust")


def test_new_cells_keep_the_stored_coding():
    stored = describe_design(
        design(pd.DataFrame({"donor": list("abcc"), "age": [1, 2, 3, 5]}), "donor + age", "adjust")
    )
    new = replay_or_average(pd.DataFrame({"donor": ["c", "z"], "age": [7, 8]}), stored, "adjust")
    np.testing.assert_allclose(new, [[0, 1, 7], [0.25, 0.5, 8]])
    np.testing.assert_allclose(replay_or_average(pd.DataFrame({"age": [7]}), stored, "adjust"), [[0.25, 0.5, 7]])


RANDOM = np.random.default_rng(0)
OBS = pd.DataFrame(
    {
        "a": RANDOM.choice(list("uvw"), 90),
        "b": RANDOM.choice(["x:1", "y]"], 90),
        "x": RANDOM.random(90) + 0.1,
        "n": np.arange(90.0) % 4,
        "c d": RANDOM.random(90),
    }
)
CELL_BY_CELL = [
    "a * b", "a:b", "a:x", "x + a:x", "a / x", "(a + b + x) ** 2 - a:b", "0 + a", "C(n) + np.log(x)", "a * b:x",
    "I(x**2) + I(-x / 2 + n)", "`c d`:b + log(`c d`)", "I(x > 0.5)", "{x * n}", "C(a):x",
]  # fmt: skip
OVER_CELLS = [
    "center(x):a", "scale(x) * n", "poly(x, 3)", "bs(x, df=5)", "bs(x, degree=2, df=4):b", "cr(x, df=4)",
    "cc(x, df=4)", "C(a, contr.treatment(base='v'))",
]  # fmt: skip


def formulaic_matrix(formula):
    return pytest.importorskip("formulaic").model_matrix(f"{formula} + 1", OBS).drop(columns="Intercept")


@pytest.mark.parametrize("formula", CELL_BY_CELL + OVER_CELLS)
def test_columns_span_what_formulaic_gives_and_replay_on_a_few_cells(formula):
    found, expected = design(OBS, formula, "adjust"), formulaic_matrix(formula).to_numpy(float)
    ours, theirs, both = (
        np.linalg.matrix_rank(np.column_stack([np.ones(90), *parts]), tol=1e-8)
        for parts in ([found.matrix], [expected], [found.matrix, expected])
    )
    assert ours == theirs == both == 1 + len(found.names)
    np.testing.assert_allclose(replay(OBS[5:7], describe_design(found), "adjust"), found.matrix[5:7])


@pytest.mark.parametrize("formula", CELL_BY_CELL)
def test_designs_of_format_1_replay(formula):
    expected = formulaic_matrix(formula)
    stored = {"formula": formula, "names": expected.columns, "factors": list("aaabb"), "levels": [*"uvw", "x:1", "y]"]}
    np.testing.assert_allclose(replay(OBS[5:9], stored, "adjust"), expected[5:9].to_numpy(float))


@settings(max_examples=150)
@given(st.text("aC.`'( )+-:*~1é", min_size=1, max_size=8) | st.sampled_from(["Treatment", "center", "log(x)", "x + 1"]))
def test_any_name_is_a_column(name):
    obs = pd.DataFrame({name: FLAG, "other": np.arange(12.0)})
    for formula in ([name, "other"], design(obs, [name, "other"], "adjust").formula):
        np.testing.assert_array_equal(design(obs, formula, "adjust").matrix, obs.to_numpy(float))


def test_names_with_dots_and_spaces_need_no_quotes():
    obs = OBS.rename(columns={"a": "orig.ident", "b": "cell line", "x": "percent.mt", "n": "C", "c d": "10x-lane"})
    found = design(obs, "orig.ident + Cell Line + log(percent.mt) + C(C) + 10x-lane", "adjust")
    np.testing.assert_array_equal(found.matrix, design(OBS, "a + b + log(x) + C(n) + `c d`", "adjust").matrix)


@settings(max_examples=400)
@given(
    st.lists(st.sampled_from([*"axn12+-*/:^(),=>{}", "C(", "I(", "bs(", "scale(", "or_missing(", "'u'"]), max_size=7)
)
def test_any_text_gives_a_design_or_a_message(pieces):
    try:
        found = design(OBS, " ".join(pieces), "adjust")
    except InputError:
        return
    assert np.isfinite(found.matrix).all()
