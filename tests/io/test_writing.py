import anndata
import numpy as np
import pandas as pd
import pytest

import credtime as ct
from credtime.io._folder import check_folder, require_disk, staging
from credtime.io._write import write_result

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
