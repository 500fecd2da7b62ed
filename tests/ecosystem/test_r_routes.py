"""The manual's R code, run against the real packages."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import credtime as ct

PAGE = (Path(__file__).parents[2] / "docs" / "files.md").read_text("utf-8")
SAVE, INTO_SEURAT, INTO_EXPERIMENT = re.findall(r"```r\n(.*?)```", PAGE, re.DOTALL)
COMMAND = re.findall(r"^credtime (run object.rds .*)$", PAGE, re.MULTILINE)[0]
LOAD = """
values <- as.matrix(read.csv("values.csv", row.names = 1, check.names = FALSE))
about <- read.csv("about.csv", row.names = 1)
"""
OBJECTS = {
    "SeuratObject": ("object <- CreateSeuratObject(values, meta.data = about)", INTO_SEURAT),
    "SingleCellExperiment": ("object <- SingleCellExperiment(list(counts = values), colData = about)", INTO_EXPERIMENT),
}
# Seurat's own subsetting keeps the order, so both kinds are made anew: reversed, less ten cells, and with a new one.
CHANGE = """
values <- cbind(values[, ncol(values):11], extra = 1)
about <- about[match(colnames(values), rownames(about)), ]
rownames(about) <- colnames(values)
about$pseudotime_lower <- "added later"
"""
EXPORT = (
    'write.csv(if (is(object, "Seurat")) object[[]] else as.data.frame(colData(object), optional = TRUE), "back.csv")'
)


def rscript(*lines):
    Path("script.R").write_text("\n".join(lines))
    result = subprocess.run(["Rscript", "script.R"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def write_cells(package):
    if not shutil.which("Rscript") or not rscript(f'cat(system.file(package = "{package}"))'):
        pytest.skip(f"needs R with {package}")
    adata = ct.datasets.fork()
    adata.obs_names = [f"{name}-1" for name in adata.obs_names]
    adata.obs = adata.obs[["stage"]].assign(pseudotime=np.arange(adata.n_obs), pseudotime_lineage="mine")
    adata.to_df().T.to_csv("values.csv")
    adata.obs.to_csv("about.csv")
    return adata


RUN = f'stopifnot(system2({json.dumps(sys.executable)}, "-m credtime {COMMAND} --test none --quiet") == 0)'


@pytest.mark.slow
@pytest.mark.parametrize("package", OBJECTS)
def test_out_of_r_and_back_into_a_changed_object(package, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    adata, (make, bring_back) = write_cells(package), OBJECTS[package]
    rscript(f"library({package})", LOAD, make, SAVE, RUN, CHANGE, make, bring_back, bring_back, EXPORT)
    np.testing.assert_allclose(ct.read("object.rds").to_df(), adata.to_df(), rtol=1e-6)
    back, cells = pd.read_csv("back.csv", index_col=0), pd.read_csv("results/cells.csv", index_col=0)
    assert list(back.index) == [*adata.obs_names[:9:-1], "extra"]
    new = [name for name in cells if name.startswith("pseudotime") and not name.endswith("_before")]
    assert {"pseudotime", "pseudotime_upper", "pseudotime_lineage"} < set(new)
    pd.testing.assert_frame_equal(back[new], cells[new].reindex(back.index), check_names=False, atol=1e-6)
    mine = back.drop("extra")
    assert list(mine["pseudotime_before"]) == list(range(adata.n_obs - 1, 9, -1))
    assert (set(mine["pseudotime_lineage_before"]), set(mine["pseudotime_lower_before"])) == ({"mine"}, {"added later"})


@pytest.mark.slow
def test_an_experiment_whose_cells_have_no_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_cells("SingleCellExperiment")
    make = OBJECTS["SingleCellExperiment"][0]
    unname, reverse = "colnames(object) <- NULL", "object <- object[, ncol(object):1]"
    rscript("library(SingleCellExperiment)", LOAD, make, unname, SAVE, RUN, reverse, INTO_EXPERIMENT, EXPORT)
    times = pd.read_csv("back.csv").sort_values("pseudotime_before")["pseudotime"]
    np.testing.assert_allclose(times, pd.read_csv("results/cells.csv")["pseudotime"], atol=1e-6)


def test_the_tutorial_has_the_same_lines():
    assert INTO_SEURAT in (Path(__file__).parents[2] / "docs" / "tutorial-seurat.md").read_text("utf-8")
