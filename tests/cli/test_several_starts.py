"""Several starts, and the tables of a shape that is no tree."""

import pandas as pd
import pytest

from benchmarks.drawn import drawn


def test_starts_are_named_as_ends_are(cli):
    drawn("A>C B>C C>D X>Y Y>Z").write_h5ad("graph.h5ad")
    said = cli("run graph.h5ad -o out --start node=A --start node=B --start node=X").stdout
    assert "Shape: 2 separate processes, from A, B and X" in said
    assert "Merge at" in said
    cells, edges = pd.read_csv("out/cells.csv"), pd.read_csv("out/edges.csv")
    assert set(cells["pseudotime_part"]) == {"A + B", "X"}
    assert {"pseudotime_route_D via A", "pseudotime_route_D via B", "pseudotime_fate_D"} <= set(cells)
    assert list(edges["from"]) == ["A", "B", "merge 1", "X"]
    assert set(pd.read_csv("out/ends.csv")["lineage"]) == set(pd.read_csv("out/drivers.csv")["lineage"]) == {"D", "Z"}
    cli("project graph.h5ad --reference out -o placed")
    assert pd.read_csv("placed/cells.csv")["pseudotime_part"].equals(cells["pseudotime_part"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--start start=True --root cell_0", "Give every start with --start"),
        ("--start start=True --start start=True", "names a start twice"),
        ("--start start=True --model mfa", "does not apply to --model mfa"),
        ("--start start=True --start start=maybe", "--starts 'start=maybe' matches no cell"),
        ("--start start=True --start start=False --branches 1", "--branches 1 fit one path"),
    ],
)
def test_bad_starts_are_refused(cli, options, message):
    assert message in " ".join(cli(f"run cells.h5ad -o out {options}", code=2).output.split())
