"""A report is sent to others, so it holds no text of the user's but what the analysis used or they named."""

import base64
import re
import zlib

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import credtime as ct
from credtime.cli._commands import app

pytestmark = pytest.mark.filterwarnings("ignore::credtime.errors.FitWarning")
PEOPLE = ["Secret Smith", "Secret O'Brien", "Secret_Wu", "Secret-4"]


def clinical():
    """Everything private has the word "Secret" in it, or the number 48151623."""
    adata = ct.simulate.counts(300, 80, branches=2, dynamic=0.8, strength=3, mean_count=3, modules=0, donors=4)
    donor, time = adata.obs["donor"].cat.codes.to_numpy(int), adata.obs["true_time"].to_numpy()
    columns = {
        "patient": pd.Categorical.from_codes(donor, PEOPLE),
        "record": 481516230 + donor,
        "source_file": [f"/clinic/Secret/{number}.h5" for number in donor],
        "site": np.where(donor % 2, "Secret north", "Secret south"),
        "arm": np.where(donor < 2, "placebo", "drug"),
        "stage": np.where(time < 0.05, "start", "later"),
        "true_branch": adata.obs["true_branch"].astype(str).to_numpy(),
        "true_time": time,
    }
    adata.obs = pd.DataFrame(columns, [f"Secret{number}_AAACCTGAGAAG-{row}" for row, number in enumerate(donor)])
    adata.uns["source"] = "/clinic/Secret"
    return adata


def all_text(path):
    page = path.read_text("utf-8")
    packs = re.findall(r'id="pack-[^"]+">([A-Za-z0-9+/=]+)<', page)
    own = page[: page.index('<script type="application/octet-stream"')]  # without the libraries
    return own + "".join(zlib.decompress(base64.b64decode(pack)).decode("latin-1") for pack in packs)


def leaks(text):
    return set(re.findall(r".{0,30}(?:Secret|48151623).{0,20}", text, re.IGNORECASE))


def last_cells(adata):
    return list(adata.obs.query("true_time > 0.8").groupby("true_branch")["true_time"].idxmax())


def with_conditions(adata):
    ct.tl.trajectory(adata, root="stage=start")
    ct.tl.trends(adata, covariates="arm")
    ct.tl.progression(adata, covariates="arm", sample_key="record")


def from_named_cells(adata):
    ct.tl.trajectory(adata, root=adata.obs["true_time"].idxmin(), ends=last_cells(adata), adjust="site")
    ct.tl.drivers(adata)


def labelled_by_donor(adata):
    ct.tl.trajectory(adata, root="stage=start", labels="patient", adjust='C(patient, "Secret_Wu")')
    ct.tl.trends(adata, covariates="patient", sample_key="")
    ct.tl.progression(adata, covariates="patient", sample_key="")
    ct.tl.drivers(adata, lineage_key="patient")
    ct.tl.switchde(adata, lineage="patient=Secret Smith")


def donors_as_covariate(adata):
    values = adata.X.toarray()
    values[(adata.obs["patient"] == PEOPLE[1]) & (adata.obs["true_time"] > 0.5), :8] *= 8
    adata.X = values
    ct.tl.phenopath(adata, covariates="patient", root="stage=start")
    assert len(ct.tl.patterns(adata))


ANALYSES = {
    "with conditions": with_conditions,
    "from named cells": from_named_cells,
    "with no root": ct.tl.trajectory,
    "rooted in a donor": lambda adata: ct.tl.trajectory(adata, root="Patient=secret smith"),
    "labelled by donor": labelled_by_donor,
    "donors as a covariate": donors_as_covariate,
}


@pytest.mark.parametrize("analysis", ANALYSES)
def test_nothing_private_reaches_the_page(analysis, tmp_path):
    adata, path = clinical(), tmp_path / "report.html"
    ANALYSES[analysis](adata)
    before = adata.copy()
    without_first_donor = adata[adata.obs["patient"] != PEOPLE[0]].copy()
    without_columns = adata.copy()
    without_columns.obs = adata.obs.drop(columns=["patient", "site"])
    for version in (adata, without_first_donor, without_columns):
        ct.report.write(version, path)
        assert leaks(all_text(path)) == set()
    pd.testing.assert_frame_equal(adata.obs, before.obs)
    assert repr(adata.uns) == repr(before.uns)


def test_the_page_shows_what_was_used_or_named_and_says_so(tmp_path):
    adata, path = clinical(), tmp_path / "report.html"
    with_conditions(adata)
    ct.report.write(adata, path)
    text = all_text(path)
    assert all(shown in text for shown in ("placebo", "later", '"donor 4"', '"row 300"'))
    assert "holds arm, stage, patient and record. The values of patient and record are replaced" in text
    assert "leaves out 4 more columns" in text
    ct.report.write(adata, path, columns=["Patient", "obs_names"], color="site")
    text = all_text(path)
    assert all(shown in text for shown in (PEOPLE[2], "Secret north", adata.obs_names[5]))
    assert "/clinic" not in text
    with pytest.raises(ct.InputError, match="columns: 'patent' is not a column"):
        ct.report.write(adata, path, columns="patent")


def test_a_command_keeps_its_own_notes_private(tmp_path):
    adata, folder = clinical(), tmp_path / "Secret"
    folder.mkdir()
    adata.obs[["arm"]][5:].to_csv(folder / "cells.csv")  # so that a warning names the cells that it lacks
    adata.write_h5ad(folder / "in.h5ad")
    command = ["run", folder / "in.h5ad", "--obs", folder / "cells.csv", "-o", folder / "out", "--test", "none"]
    command += ["--root", adata.obs["true_time"].idxmin(), "--report-columns", "stage,true_branch"]
    done = CliRunner().invoke(app, list(map(str, command)))
    assert adata.obs_names[0] in done.output
    assert "it holds stage, true_branch and patient" in done.stdout
    text = all_text(folder / "out" / "report.html")
    assert "has no row for 5" in text
    assert leaks(text) == set()
