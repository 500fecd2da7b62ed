import numpy as np
import pandas as pd
from jinja2.utils import htmlsafe_json_dumps

import credtime as ct
from credtime.report._parts import listing


def test_a_long_table_is_cut_to_its_budget_and_says_so():
    table = pd.DataFrame(np.random.default_rng(0).random((20_000, 8)), [f"<gene {i}>" for i in range(20_000)])
    shown = listing(table, "gene", most_bytes=100_000)
    assert 90_000 < len(htmlsafe_json_dumps(shown.content, separators=(",", ":"))) < 101_000
    assert "of 20,000 rows" in shown.note


def test_plots_of_many_cells_read_a_sample_of_a_matrix_on_disk(tmp_path, monkeypatch):
    monkeypatch.setattr("credtime.report._page.MOST_POINTS", 100)
    ct.simulate.counts(400, 80, branches=2, dynamic=0.6, mean_count=3).write_h5ad(tmp_path / "cells.h5ad")
    adata = ct.read(tmp_path / "cells.h5ad", matrices="disk")
    ct.tl.trajectory(adata, root=adata.uns["root"], branches=2)
    ct.tl.switchde(adata)
    ct.report.write(adata, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "400 cells" in page
    assert "The surest genes" in page
