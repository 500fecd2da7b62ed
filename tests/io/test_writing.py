import csv
import os
import subprocess
import sys
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import credtime as ct
from credtime.io._folder import check_folder, require_disk, staging
from credtime.io._write import drop_unwritable, write_result

MANIFEST = '<meta name="credtime-files" content="report.html cells.csv enrichment.csv notes.txt">'


def test_text_is_verbatim_but_never_a_formula(tmp_path):
    table = pd.DataFrame(
        {"=x": [-1.5, np.nan, 1e-300], "label": pd.Categorical(["@a", None, "b,c"]), "n": [-1, 2, 3]},
        index=["=1+1", "NA", "SEPT2"],
    )
    ct.io.write_table(table, tmp_path / "t.csv", "gene")
    assert (tmp_path / "t.csv").read_text().splitlines() == [
        "gene,'=x,label,n",
        "'=1+1,-1.5,'@a,-1",
        "NA,,,2",
        'SEPT2,1e-300,"b,c",3',
    ]


@pytest.mark.parametrize("limit", [100, 2**20])
def test_only_small_matrices_are_copied(tmp_path, monkeypatch, limit):
    monkeypatch.setattr("credtime.io._write.MOST_COPIED_BYTES", limit)
    ct.simulate.counts(30, 10).write_h5ad(tmp_path / "in.h5ad")
    adata = ct.read(tmp_path / "in.h5ad", matrices="disk")
    adata.obs["mg/ml"] = 1.0
    write_result(adata, tmp_path / "out.h5ad")
    result = anndata.read_h5ad(tmp_path / "out.h5ad")
    assert (result.shape, result.X is None, result.obs["mg_ml"].sum()) == ((30, 10), limit == 100, 30)


def test_a_failure_leaves_the_earlier_result(tmp_path):
    def interrupted():
        with staging(tmp_path) as stage:
            (stage / "cells.csv").write_text("half")
            raise KeyboardInterrupt

    (tmp_path / "cells.csv").write_text("earlier")
    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"cells.csv": "earlier"}


def test_a_new_result_replaces_the_old_one_and_nothing_else(tmp_path):
    for name in ("report.html", "cells.csv", "enrichment.csv", "notes.txt"):
        (tmp_path / name).write_text(MANIFEST)
    check_folder(tmp_path, ["report.html", "cells.csv"], [], overwrite=False)
    with staging(tmp_path) as stage:
        for name in ("report.html", "cells.csv"):
            (stage / name).write_text("new")
    found = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert found == {"report.html": "new", "cells.csv": "new", "notes.txt": MANIFEST}


@pytest.mark.parametrize("locked", ["cells.csv", "enrichment.csv", "report.html"])
def test_a_locked_file_leaves_the_earlier_result_whole(tmp_path, monkeypatch, locked):
    def as_on_windows(call):
        def refusing(*paths):
            if tmp_path / locked in paths:
                raise PermissionError(13, "used by another process")
            call(*paths)

        return refusing

    def write():
        with staging(tmp_path) as stage:
            for name in ("report.html", "cells.csv", "genes.csv"):
                (stage / name).write_text("new")

    earlier = dict.fromkeys(("report.html", "cells.csv", "enrichment.csv"), MANIFEST)
    for name, text in earlier.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(Path, "replace", as_on_windows(Path.replace))
    monkeypatch.setattr(Path, "unlink", lambda path, missing_ok=False: as_on_windows(os.unlink)(path))
    with pytest.raises(OSError, match=f"{locked} cannot be replaced.*Excel"):
        write()
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == earlier


@given(st.lists(st.text('=+-@ \t\r\n",;a1', min_size=1, max_size=5), min_size=1, max_size=5))
def test_any_text_comes_back_and_starts_no_formula(tmp_path_factory, names):
    path = tmp_path_factory.mktemp("text") / "t.csv"
    ct.io.write_table(pd.DataFrame({"label": pd.Categorical(names)}, names), path)
    with path.open(newline="") as file:
        rows = list(csv.reader(file))[1:]
    assert [[field.removeprefix("'") for field in row] for row in rows] == [[name, name] for name in names]
    assert not any(field[0] in "\t\r" or field.lstrip().startswith(tuple("=+-@")) for row in rows for field in row)


def test_awkward_annotations_are_written_or_dropped_before_the_fit(tmp_path, caplog):
    adata = anndata.AnnData(np.eye(2), {"text": pd.array(["a", None], "string"), "mixed": [1, "b"]})
    adata.obs_names = pd.Index(["x", "y"], dtype="string")
    adata.obsm["a/b"], adata.uns["odd"], adata.uns["fine"] = np.eye(2), [{"a": 1}, 2], {"n": 1}
    adata.var["_index"] = [3, 4]
    adata.raw = adata
    drop_unwritable(adata)
    write_result(adata, tmp_path / "out.h5ad")
    result = anndata.read_h5ad(tmp_path / "out.h5ad")
    assert (list(result.obs), list(result.obsm), list(result.uns)) == (["text"], ["a_b"], ["fine"])
    assert list(result.raw.var["_index_"]) == [3, 4]
    assert "obs['mixed'] is left out" in caplog.text


def test_unsafe_folders_are_refused(tmp_path):
    mine = tmp_path / "cells.csv"
    mine.write_text("mine")
    with pytest.raises(ct.InputError, match="--overwrite"):
        check_folder(tmp_path, ["cells.csv"], [], overwrite=False)
    with pytest.raises(ct.InputError, match="overwrite the input"):
        check_folder(tmp_path, ["cells.csv"], [mine], overwrite=True)
    with pytest.raises(ct.InputError, match="not a folder"):
        check_folder(mine / "out", [], [], overwrite=False)
    with pytest.raises(ct.InputError, match="MiB of disk"):
        require_disk(tmp_path / "new", 2**70)


FILLING_DISK = """
import resource, sys
from pathlib import Path
import credtime as ct
from credtime.io._write import write_result

adata, path = ct.simulate.counts(300, 20), Path(sys.argv[1])
adata.uns["many"] = {f"entry{i}": [i, "text"][i % 2] for i in range(50)}
write_result(adata, path)
for limit in range(0, path.stat().st_size, 3000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
    try:
        write_result(adata, path)
        print("written")
    except OSError as error:
        print(error.strerror)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_disk_that_fills_at_any_point_of_the_result_gives_one_plain_error(tmp_path):
    done = subprocess.run([sys.executable, "-Bc", FILLING_DISK, tmp_path / "x.h5ad"], capture_output=True, text=True)
    assert (done.returncode, set(done.stdout.splitlines())) == (0, {"File too large"})
    assert "Traceback" not in done.stderr
