"""Genes are known by their symbols wherever those are kept, and no label collides with our own words."""

import re

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from matplotlib.text import Text
from typer.testing import CliRunner

import credtime as ct
from credtime.cli._commands import app
from credtime.labels import RESERVED, distinct_names, lineage_column, names_in
from credtime.symbols import gene_symbols

pytestmark = pytest.mark.filterwarnings("ignore::credtime.errors.FitWarning")
SYMBOLS = ["Gcg", "Ins1", "Sox9", "Neurog3", "Mki67", "Gm10076"]
IDS = [f"ENSMUSG{number:011d}" for number in range(6)]


@pytest.mark.parametrize(
    ("index", "columns", "expected"),
    [
        (IDS, {"feature_type": ["protein_coding"] * 6, "feature_name": pd.Categorical(SYMBOLS)}, SYMBOLS),
        ([f"{name}.12" for name in IDS], {"SYMBOL": SYMBOLS}, SYMBOLS),
        (list("012345"), {"gene_ids": IDS, "description": [f"a b {n}" for n in range(6)], "alias": SYMBOLS}, SYMBOLS),
        ([f"probe{n}" for n in range(6)], {"gene_short_name": SYMBOLS}, SYMBOLS),
        (IDS, {"gene_name": [None, "", *SYMBOLS[2:]]}, [*IDS[:2], *SYMBOLS[2:]]),
        (SYMBOLS, {"gene_ids": IDS}, SYMBOLS),
        (SYMBOLS, {"feature_name": IDS}, SYMBOLS),
        (SYMBOLS, {"hgnc_symbol": [name.upper() for name in SYMBOLS]}, SYMBOLS),
        (IDS, {}, IDS),
    ],
)
def test_symbols_are_found_in_the_usual_layouts(index, columns, expected):
    assert list(gene_symbols(pd.DataFrame(columns, index))) == expected


def test_lineages_get_names_of_their_own():
    names = distinct_names(["a/b", "a_b", "", *RESERVED], ["G1", "G2", "G3", "G4", "", "G6", "G7"])
    assert names == ["a_b", "a_b_G2", "G3", "trunk_G4", "undecided_5", "outside_G6", "all_G7"]
    assert lineage_column("effect", "upper") != lineage_column("effect", "lineage_upper")
    assert names_in("CD4, alpha, B, CD4", ["CD4", "B", "CD4, alpha"]) == ["CD4, alpha", "B", "CD4"]


def tissue(**labels):
    adata = ct.datasets.tissue()
    adata.obs["cell_type"] = adata.obs["cell_type"].cat.rename_categories(labels)
    return adata


@pytest.mark.parametrize("label", ["A + B", "_index", "."])
def test_awkward_labels_are_fitted_and_saved(label, tmp_path):
    adata = tissue(Neuron="A", Oligodendrocyte="B", Astrocyte=label)
    ct.tl.trajectory(adata, root="cell_type=Stem")
    adata.write_h5ad(tmp_path / "saved.h5ad")
    saved = ct.read(tmp_path / "saved.h5ad")
    assert saved.uns["pseudotime"]["tree"].index.is_unique
    pd.testing.assert_frame_equal(saved.obsm["pseudotime_fates"], adata.obsm["pseudotime_fates"])


def test_lineages_named_like_our_columns_change_no_number():
    plain, awkward = tissue(), tissue(Neuron="upper", Oligodendrocyte="time", Astrocyte="start")
    for adata in (plain, awkward):
        ct.tl.trajectory(adata, root="cell_type=Stem")
        ct.tl.trends(adata)
        ct.tl.cluster_trends(adata)
    assert set(awkward.obsm["pseudotime_fates"]) == {"upper", "time", "start"}
    np.testing.assert_array_equal(*(adata.varm["trends"].select_dtypes("number") for adata in (plain, awkward)))
    assert list(plain.uns["cluster_trends"]["table"]["gene"]) == list(awkward.uns["cluster_trends"]["table"]["gene"])


@pytest.mark.parametrize("arguments", [{"root": "CELL_TYPE=Stem"}, {"root": "cell_type=Stem", "labels": "Cell_type"}])
def test_a_column_in_another_case_names_the_lineages(arguments):
    adata = tissue()
    ct.tl.trajectory(adata, **arguments)
    assert set(adata.obsm["pseudotime_fates"]) == {"Astrocyte", "Neuron", "Oligodendrocyte"}


def with_ids(adata):
    adata.var["feature_name"] = pd.Categorical(adata.var_names)
    adata.var_names = [f"ENSG{number:011d}" for number in range(adata.n_vars)]
    return adata


@pytest.fixture(scope="module")
def by_id():
    adata = with_ids(ct.datasets.tissue())
    ct.tl.trajectory(adata, root=list(adata.obs_names[adata.obs["cell_type"] == "Stem"]))
    for follow_up in (ct.tl.switchde, ct.tl.trends, ct.tl.drivers, ct.tl.cluster_trends):
        follow_up(adata)
    return adata


def test_tables_have_symbols_beside_ids(by_id):
    symbols = by_id.var["feature_name"].astype(object)
    assert set(by_id.obsm["pseudotime_fates"]) <= set(symbols)
    for name in ("pseudotime_genes", "switchde", "trends"):
        assert list(by_id.varm[name]["symbol"]) == list(symbols)
    for table in (by_id.uns["drivers"]["table"], by_id.uns["cluster_trends"]["table"], ct.tl.curves(by_id)):
        assert list(table["symbol"]) == list(symbols[table["gene"]])
    found = ct.tl.enrichment(by_id, gene_sets={"set": list(symbols[:100])}, key="trends")
    assert set(found["genes"].iloc[0].split(", ")) <= set(symbols[:100])


@pytest.mark.parametrize("plot", ["drivers", "trend_groups", "cascade", "switch_times", "strength", "gene"])
def test_plots_show_symbols(by_id, plot):
    axes = getattr(ct.pl, plot)(by_id, *[by_id.var_names[7]] * (plot == "gene"))
    figure = np.ravel(axes)[0].figure
    shown = " ".join(text.get_text() for text in figure.findobj(Text))
    plt.close(figure)
    assert "ENSG" not in shown
    assert re.search(r"gene\d", shown)


def test_cells_are_placed_whichever_kind_of_name_they_have(by_id):
    by_symbol = ct.datasets.tissue()[:50].copy()
    ct.tl.project(by_symbol, reference=by_id)
    np.testing.assert_allclose(by_symbol.obs["pseudotime"], by_id.obs["pseudotime"][:50], atol=1e-4)
    assert list(by_symbol.varm["pseudotime_genes"]["fold"]) == list(by_id.varm["pseudotime_genes"]["fold"])


def test_a_command_shows_symbols(tmp_path):
    with_ids(ct.datasets.fork()).write_h5ad(tmp_path / "in.h5ad")
    done = CliRunner().invoke(app, ["run", str(tmp_path / "in.h5ad"), "-o", str(tmp_path), "--root", "stage=start"])
    assert re.search(r"gene\d+, gene\d+", done.stdout)
    assert "ENSG" not in done.output
    for name in ("genes.csv", "drivers.csv", "trend_groups.csv"):
        assert list(pd.read_csv(tmp_path / name))[:2] == ["gene", "symbol"]
    assert "pseudotime_fit" not in pd.read_csv(tmp_path / "cells.csv")


def test_the_cell_cycle_is_known_by_symbols_in_a_column():
    rng = np.random.default_rng(0)
    adata = ct.simulate.counts(1500, 500, modules=0, rng=0)
    dividing = rng.random(1500) < np.where(adata.obs["true_time"] < 0.45, 0.5, 0)
    wave = np.exp(-(((rng.random((1500, 1)) - rng.uniform(0.2, 0.9, 40)) / 0.35) ** 2))
    cycle = rng.poisson(np.exp(3 * dividing[:, None] * wave - 1.5))
    known = [f"MCM{n}" for n in range(2, 8)] + "MKI67 TOP2A PCNA TYMS RRM2 CDK1 CCNB1 CCNB2 CCNA2 UBE2C".split()  # noqa: SIM905
    names = [*adata.var_names, *known, *(f"other{n}" for n in range(40 - len(known)))]
    joined = AnnData(np.hstack([adata.X.toarray(), cycle]).astype(np.float32), adata.obs[[]], pd.DataFrame(index=names))
    fit = ct.tl.trajectory(with_ids(joined), root=adata.uns["root"])
    assert fit.diagnostics.shape == "line"
    assert re.search(r"cycle.*'(MCM|other|[A-Z]+\d)", " ".join(fit.notes))
    assert "ENSG" not in " ".join(fit.notes)
