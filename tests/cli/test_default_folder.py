import shutil
from pathlib import Path

import pandas as pd

import credtime as ct
from credtime.io._folder import own_folder


def test_inputs_of_one_name_keep_their_own_results(cli):
    Path("later").mkdir()
    ct.read("cells.h5ad")[:150].write_h5ad("later/cells.h5ad")
    for source in ("cells.h5ad", "later/cells.h5ad", "later/cells.h5ad", "cells.h5ad"):
        cli(f"genes {source} --time-key true_time")
    shutil.copy("later/cells.h5ad", "cells.h5ad")
    assert "cells-genes-3" in cli("genes cells.h5ad --time-key true_time").stdout
    n_cells = {table.parent.name: len(pd.read_csv(table)) for table in Path().glob("*/cells.csv")}
    assert n_cells == {"cells-genes": 200, "cells-genes-2": 150, "cells-genes-3": 150}


def test_runs_at_the_same_time_get_a_folder_each_and_a_failed_one_leaves_none(cli):
    with own_folder("out", Path("d0/cells.h5ad")) as first, own_folder("out", Path("d7/cells.h5ad")) as second:
        assert (first, second) == (Path("out"), Path("out-2"))
    cli("run absent.h5ad", code=2)
    assert list(Path().iterdir()) == [Path("cells.h5ad")]
