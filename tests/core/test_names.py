"""Genes are known by their symbols wherever those are kept, and no label collides with our own words."""

import numpy as np
import pandas as pd
import pytest

import credtime as ct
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
