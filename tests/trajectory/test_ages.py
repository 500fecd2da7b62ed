"""Ages from capture times, and what is read on that clock."""

import anndata
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import credtime as ct
from benchmarks.drawn import drawn
from credtime.cli._commands import app
from credtime.models.trajectory.ages import _ridge

CLOCK = "pseudotime_clock"


def is_inside(obs, times):
    return (obs[f"{CLOCK}_lower"] <= times) & (times <= obs[f"{CLOCK}_upper"])


@pytest.fixture(scope="module")
def course_once():
    adata = ct.datasets.time_course()
    adata.obs["known"] = adata.obs["hours"].where(np.arange(adata.n_obs) % 2 == 0)
    return adata, ct.tl.trajectory(adata, capture_time="known", labels="cell_type")


@pytest.fixture
def course(course_once):
    return course_once[0].copy()


def test_left_out_predictions_are_those_of_refitting():
    random = np.random.default_rng(0)
    features = random.normal(size=(30, 4))
    target = features @ [1, 2, 0, 0] + random.normal(size=30)
    features, target = features - features.mean(axis=0), target - target.mean()
    weights, left_out = _ridge(features, target)
    penalty = (features.T @ (target - features @ weights))[0] / weights[0]
    design = np.column_stack([features, np.ones(30)])
    for cell in range(30):
        others, values = np.delete(design, cell, axis=0), np.delete(target, cell)
        refit = np.linalg.solve(others.T @ others + np.diag([penalty] * 4 + [0]), others.T @ values)
        assert left_out[cell] == pytest.approx(design[cell] @ refit)


def test_cells_with_no_capture_time_get_an_age_and_an_interval_that_holds_it(course_once):
    adata, fit = course_once
    hidden = adata.obs[adata.obs["known"].isna()]
    assert (fit.diagnostics.shape, fit.diagnostics.verdict) == ("tree", "good")
    assert hidden["pseudotime"].corr(hidden["true_age"]) > 0.97
    assert (hidden[CLOCK] - hidden["true_age"]).abs().median() < 4
    assert 0.9 < is_inside(hidden, hidden["hours"]).mean() < 0.99
    true_spread = np.sqrt(adata.obs.groupby("hours")["true_age"].transform("var").mean())
    assert fit.diagnostics.has("ages")
    assert fit.diagnostics["out_of_step"] == pytest.approx(true_spread, rel=0.25)
    table = adata.uns["pseudotime"]["clock"]
    assert table["age"].to_numpy() == pytest.approx(table["capture_time"].to_numpy(), abs=3)


def test_a_time_point_that_is_hidden_whole_falls_between_its_neighbours(course):
    course.obs["known"] = course.obs["hours"].mask(course.obs["hours"] == 24)
    ct.tl.trajectory(course, capture_time="known", unspliced=False)
    assert 12 < course.obs[CLOCK][course.obs["hours"] == 24].median() < 36


def test_each_lineage_has_its_own_pace():
    adata = drawn("A>B B>C B>D", n_cells=800)
    past_the_fork = (adata.obs["time"] - 1).clip(0)
    adata.obs["day"] = (2 * adata.obs["time"] + 6 * past_the_fork * (adata.obs["edge"] == "B>D")).round()
    ct.tl.trajectory(adata, root="node=A", capture_time="day", labels="node")
    edges = adata.uns["pseudotime"]["edges"].set_index("segment")
    assert edges.loc[["trunk", "C", "D"], "clock_end"].to_numpy() == pytest.approx([2, 4, 10], abs=0.8)
    assert edges.at["trunk", "clock_end"] == edges.at["C", "clock_start"] == edges.at["D", "clock_start"]


def test_projected_cells_get_the_same_ages_from_a_file(course, tmp_path):
    course.write_h5ad(tmp_path / "course.h5ad")
    hidden = course[course.obs["known"].isna()]
    new = anndata.AnnData(hidden.X.copy(), hidden.obs[[]].copy(), hidden.var[[]].copy())
    ct.tl.project(new, reference=tmp_path / "course.h5ad")
    for name in (CLOCK, f"{CLOCK}_lower", f"{CLOCK}_upper", "pseudotime"):
        assert new.obs[name].to_numpy() == pytest.approx(hidden.obs[name].to_numpy(), abs=0.01, nan_ok=True)
    assert ct.pl.clock(new).get_ylabel() == "Age (known)"


def test_gene_tests_on_the_clock_keep_the_lineages_and_go_with_the_fit(course):
    course = course[:, :200].copy()
    trends = ct.tl.trends(course, time_key=CLOCK)
    assert trends["held_out"].all()
    assert {"pval_Neuron", "pval_Astrocyte"} <= set(trends)
    assert (trends["pval"][(course.var["kind"] == "flat") & (course.var["module"] < 0)] < 0.05).mean() < 0.15
    switches = ct.tl.switchde(course, time_key=CLOCK)
    clear = (course.var["kind"] == "switch") & (switches["qval"] < 1e-6)
    assert (switches["t0"] - 72 * course.var["true_t0"])[clear].abs().median() < 5
    onsets = ct.tl.drivers(course, time_key=CLOCK).query("qval < 1e-6")["onset"]
    assert 25 < onsets.median() < 65
    ct.pl.gene(course, trends["pval"].idxmin(), key="trends")
    assert ct.pl.tree(course, key=CLOCK).get_xlim()[1] > 72
    ct.tl.rename(course, {"Neuron": "Nerve"})
    assert "pval_Nerve" in course.varm["trends"]
    ct.tl.trajectory(course, root="cell_type=Stem", unspliced=False)
    assert not {"trends", "drivers", CLOCK} & {*course.uns, *course.obs}


def test_ages_that_were_written_over_are_the_users_own(course):
    course.obs[CLOCK] = course.obs["true_age"] + 100
    assert "pval_Neuron" not in ct.tl.trends(course, time_key=CLOCK, mask_var=list(course.var_names[:20]))


@pytest.mark.parametrize(("times", "message"), [(3.0, "the single time 3"), (np.nan, "a time for 0 cells")])
def test_capture_times_that_cannot_serve_are_named_and_the_fit_goes_on(times, message):
    adata = drawn("A>B", n_cells=150)
    adata.obs["day"] = times
    with pytest.warns(ct.FitWarning, match=f"column 'day' has {message}.* goes on without"):
        ct.tl.trajectory(adata, root="node=A", capture_time="day")
    with pytest.raises(ct.InputError, match="has no ages"):
        ct.pl.clock(adata)


def test_the_commands_write_directions_and_ages_and_test_on_the_clock(tmp_path):
    ct.datasets.time_course()[:600, :250].copy().write_h5ad(tmp_path / "in.h5ad")
    fit, genes = tmp_path / "fit", tmp_path / "genes"
    commands = [
        ["run", tmp_path / "in.h5ad", "-o", fit, "--capture-time", "hours", "--test", "none"],
        ["genes", fit / "result.h5ad", "-o", genes, "--time-key", CLOCK],
    ]
    for words in commands:
        result = CliRunner().invoke(app, list(map(str, words)))
        assert result.exit_code == 0, result.output
    assert list(pd.read_csv(fit / "ages.csv")["capture_time"]) == [0, 24, 48, 72]
    assert pd.read_csv(fit / "direction.csv")["forward"].mean() > 0.5
    assert CLOCK in pd.read_csv(fit / "cells.csv")
    assert pd.read_csv(genes / "genes.csv")["t0"].median() > 10
    page = (fit / "report.html").read_text("utf-8")
    assert "clearly run forwards" in page
    assert "differ in age" in page
