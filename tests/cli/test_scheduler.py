import socket

import numpy as np
import pandas as pd
import pytest

distributed = pytest.importorskip("distributed")


@pytest.mark.slow
def test_workers_read_the_file_and_give_the_same_result(cli):
    cli("run cells.h5ad -o here --root start=True")
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        cli(f"run cells.h5ad -o there --root start=True --scheduler {cluster.scheduler_address}")
        assert cluster.scheduler.n_tasks > 0
    for file, column in (("cells.csv", "pseudotime"), ("genes.csv", "qval")):
        here, there = (pd.read_csv(f"{folder}/{file}")[column] for folder in ("here", "there"))
        np.testing.assert_allclose(there, here, atol=0.01)


def test_another_version_on_the_cluster_is_named(cli, monkeypatch):
    def aged(client, **keywords):
        found = get_versions(client, **keywords)
        found["scheduler"]["packages"]["distributed"] = "2023.1.0"
        return found

    get_versions = distributed.Client.get_versions
    monkeypatch.setattr(distributed.Client, "get_versions", aged)
    with distributed.LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        message = cli(f"run cells.h5ad --scheduler {cluster.scheduler_address}", 2).stderr
    assert "and 2023.1.0 on the scheduler" in message


def test_a_silent_scheduler_is_an_error(cli, monkeypatch):
    monkeypatch.setattr("credtime.cli._cluster._SECONDS_TO_ANSWER", 1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        assert "no Dask scheduler answered" in cli(f"run cells.h5ad -o out --scheduler {address}", 2).stderr
