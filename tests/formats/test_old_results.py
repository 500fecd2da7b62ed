"""Results stored by every earlier release still open and work."""

from pathlib import Path

import numpy as np
import pytest

import credtime as ct
from credtime.store.migration import FORMAT_VERSION

FILES = sorted(Path(__file__).parent.glob("format_*.h5ad"))
pytestmark = pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
every_fit = pytest.mark.parametrize("key", ["pseudotime", "cycle", "ouija", "pseudogp", "mfa", "phenopath", "cgplvm"])


@every_fit
def test_fits_place_their_own_cells_again(path, key):
    adata = ct.read(path)
    ct.tl.project(adata, reference=path, key=key, key_added="again")
    assert np.median(np.abs(adata.obs["again"] - adata.obs[key])) < 0.1 * adata.obs[key].std()


@every_fit
def test_fits_are_tested_and_reported(path, key, tmp_path):
    if path.stem == f"format_{FORMAT_VERSION}" and key not in ("pseudotime", "mfa"):
        pytest.skip("each model's own tests cover today's format")
    adata = ct.read(path)
    table = ct.tl.trends(adata, time_key=key, key_added="new")
    assert table["pval"].notna().mean() > 0.9
    assert table["held_out"].all() or adata.uns["new"]["settings"]["time_source"] == "inferred"
    ct.report.write(adata, tmp_path / "report.html", key=key)
    assert table["pval"].idxmin() in (tmp_path / "report.html").read_text("utf-8")


def test_gene_results_are_read_and_reported(path, tmp_path):
    adata = ct.read(path)
    found = adata.varm["switchde"].query("qval < 0.05").index[:4]
    assert ct.tl.gene_order(adata, genes=list(found)).shape == (4, 4)
    ct.report.write(adata, tmp_path / "report.html")
    assert found[0] in (tmp_path / "report.html").read_text("utf-8")


def test_shapes_are_drawn_and_compared(path):
    adata = ct.read(path)
    for key in {"pseudotime", "graph"} & set(adata.uns):  # graphs came with format 3
        lineages = list(adata.obsm[f"{key}_fates"])
        assert [text.get_text() for text in ct.pl.tree(adata, key=key).texts][: len(lineages)] == lineages
        assert ct.tl.drivers(adata, time_key=key, key_added="new")["lineage"].nunique() == 2
        ct.tl.project(adata, reference=path, key=key, key_added="again")
        assert (adata.obs["again_lineage"].astype(str) == adata.obs[f"{key}_lineage"].astype(str)).mean() > 0.8


def test_screens_are_drawn_and_reported(path, tmp_path):
    adata = ct.read(path)
    if "screen_trends" not in adata.uns:
        pytest.skip("screens came with format 3")
    assert ct.pl.screen(adata, key="screen_progression").get_yticklabels()[0].get_text().startswith("donor1")
    assert len(ct.pl.gene(adata, adata.var_names[0], key="screen_trends", condition="donor1").lines) >= 2
    ct.report.write(adata, tmp_path / "report.html")
    assert "Each condition" in (tmp_path / "report.html").read_text("utf-8")
