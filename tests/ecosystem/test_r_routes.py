"""The manual's R code, run against the real packages."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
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


def rscript(*lines):
    Path("script.R").write_text("\n".join(lines))
    result = subprocess.run(["Rscript", "script.R"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.slow
@pytest.mark.parametrize("package", OBJECTS)
def test_out_of_r_and_back(package, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if not shutil.which("Rscript") or not rscript(f'cat(system.file(package = "{package}"))'):
        pytest.skip(f"needs R with {package}")
    adata = ct.simulate.counts(150, 100, dynamic=0.5, mean_count=2)
    adata.obs_names = [f"{name}-1" for name in adata.obs_names]
    adata.obs["stage"] = np.where(adata.obs["true_time"] < 0.1, "start", "later")
    adata.to_df().T.to_csv("values.csv")
    adata.obs.to_csv("about.csv")
    make, bring_back = OBJECTS[package]
    run = f'stopifnot(system2({json.dumps(sys.executable)}, "-m credtime {COMMAND} --test none --quiet") == 0)'
    agreement = "cat(cor(object$pseudotime, object$true_time), all(object$pseudotime_lower <= object$pseudotime))"
    printed = rscript(f"library({package})", LOAD, make, SAVE, run, bring_back, agreement)
    correlation, ordered = printed.split()[-2:]
    assert ct.read("object.rds").to_df().equals(adata.to_df())
    assert float(correlation) > 0.9
    assert ordered == "TRUE"
