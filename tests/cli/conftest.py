import shlex

import pytest
from typer.testing import CliRunner

import credtime as ct
from credtime.cli import app


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Run a command in an empty folder that holds only cells.h5ad, and check its exit code."""
    monkeypatch.chdir(tmp_path)
    adata = ct.simulate.counts(200, 120, dynamic=0.5, mean_count=2, donors=6)
    adata.obs["treated"] = adata.obs["donor"].cat.codes < 3
    adata.obs["start"] = adata.obs["true_time"] < 0.05
    adata.write_h5ad("cells.h5ad")

    def run(command, code=0):
        result = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return run
