"""Other tools' formats and layouts, against those tools' own readers and writers where they exist."""

import anndata
import flowio
import h5py
import loompy
import mudata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import io, sparse

import credtime as ct

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore:Writing zarr v2")

LAYOUTS = {  # the matrix, whether it has cells in rows, and the lists with their headers and their lines
    "parse": (
        "count_matrix.mtx",
        True,
        {
            "cell_metadata.csv": "bc_wells,day|{cell},3",
            "all_genes.csv": "gene_id,gene_name,genome|id{gene},{gene},hg38",
        },
    ),
    "kallisto": (
        "cells_x_genes.mtx",
        True,
        {
            "cells_x_genes.barcodes.txt": "{cell}",
            "cells_x_genes.genes.txt": "id{gene}",
            "cells_x_genes.genes.names.txt": "{gene}",
        },
    ),
    "alevin": ("quants_mat.mtx", True, {"quants_mat_rows.txt": "{cell}", "quants_mat_cols.txt": "{gene}"}),
    "atlas": ("E-1.counts.mtx", False, {"E-1.counts.mtx_cols": "{cell}", "E-1.counts.mtx_rows": "{gene}\t{gene}"}),
    "geo": (
        "GSM1_matrix.mtx",
        False,
        {"GSM1_barcodes.tsv": "{cell}", "GSM12_barcodes.tsv": "other{cell}", "genes.tsv": "id{gene}\t{gene}"},
    ),
    "write.csv": ("counts.mtx", False, {"cells.csv": '"","x"|"{i}","{cell}"', "genes.csv": '"","x"|"{i}","{gene}"'}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@given(n_cells=st.integers(2, 4), n_genes=st.integers(2, 4), turned=st.booleans())
def test_matrix_market_folders_whichever_way_round(tmp_path_factory, layout, n_cells, n_genes, turned):
    folder, (matrix, cells_in_rows, lists) = tmp_path_factory.mktemp("market"), LAYOUTS[layout]
    counts = np.arange(n_cells * n_genes).reshape(n_cells, n_genes)
    cells, genes = [f"01_{i}" for i in range(n_cells)], [f"SOX{i}" for i in range(n_genes)]
    cells_in_rows ^= turned and n_cells != n_genes
    io.mmwrite(folder / matrix, sparse.coo_matrix(counts if cells_in_rows else counts.T))
    for name, pattern in lists.items():
        *header, line = pattern.split("|")
        lines = [line.format(i=i + 1, cell=n, gene=n) for i, n in enumerate(cells if "{cell}" in line else genes)]
        (folder / name).write_text("\n".join(header + lines))
    adata = ct.read(folder)
    assert (list(adata.obs_names), list(adata.var_names)) == (cells, genes)
    np.testing.assert_array_equal(adata.X.toarray(), counts)
    assert layout != "parse" or list(adata.obs["day"]) == [3] * n_cells


SERIES = """!Series_title\t"A, b; c"

!Sample_title\t"one"\t"two"
!Sample_characteristics_ch1\t"sex: F"\t"hours: 1.5"
!Sample_characteristics_ch1\t"hours: 0"\t""
!series_matrix_table_begin
"ID_REF"\t"GSM1"\t"GSM2"
"1_at"\t1.5\t2
"2_at"\tnull\t
"3"\t-3\t4
!series_matrix_table_end
"""


def test_series_matrix(tmp_path):
    (tmp_path / "series.txt").write_text(SERIES)
    adata = ct.read(tmp_path / "series.txt")
    assert adata.to_df().to_dict("index") == {"GSM1": {"1_at": 1.5, "3": -3}, "GSM2": {"1_at": 2, "3": 4}}
    assert (list(adata.obs["hours"]), list(adata.obs["title"])) == ([0, 1.5], ["one", "two"])
    (tmp_path / "series.txt").write_text(SERIES[: SERIES.index('"1_at')] + "!series_matrix_table_end")
    with pytest.raises(ct.InputError, match="supplementary"):
        ct.read(tmp_path / "series.txt")


@given(st.integers(10, len(SERIES) - 2))
def test_a_cut_series_matrix_is_refused(tmp_path_factory, length):
    path = tmp_path_factory.mktemp("series") / "series.txt"
    path.write_text(SERIES[:length])
    with pytest.raises(ct.InputError, match=r"series\.txt"):
        ct.read(path)


def test_loom(tmp_path):
    values = np.arange(6, dtype=np.float32).reshape(2, 3)
    about = {"CellID": np.array(["a", "é", "c"]), "day": np.arange(3), "umap": values.T}
    loompy.create(str(tmp_path / "x.loom"), {"": values, "spliced": values * 2}, {"Gene": np.array(["A", "B"])}, about)
    adata = ct.read(tmp_path / "x.loom")
    assert adata.to_df("spliced").to_dict("index")["é"] == {"A": 2, "B": 8}
    assert list(adata.obs["day"]) == [0, 1, 2]
    np.testing.assert_array_equal(adata.obsm["umap"], adata.X.toarray())


@pytest.mark.parametrize("matrices", ["memory", "dask"])
def test_mudata_gives_the_rna_and_the_other_views(tmp_path, matrices):
    rna = ct.simulate.counts(20, 5)
    atac = anndata.AnnData(np.ones((19, 2)), pd.DataFrame({"peaks": range(19)}, rna.obs_names[:0:-1]))
    atac.obsm["X_lsi"] = np.arange(38.0).reshape(19, 2)
    both = mudata.MuData({"atac": atac, "RNA": rna})
    both.obs["label"] = [f"of {cell}" for cell in both.obs_names]
    both.write(tmp_path / "x.h5mu")
    adata = ct.read(tmp_path / "x.h5mu", matrices=matrices).to_memory()
    assert (adata.X != rna.X).nnz == 0
    assert list(adata.obs["label"]) == [f"of {cell}" for cell in rna.obs_names]
    np.testing.assert_array_equal(adata.obsm["atac:X_lsi"], [[np.nan] * 2, *atac.obsm["X_lsi"][::-1]])
    assert ct.read(tmp_path / "x.h5mu", assay="atac").shape == (19, 2)


def test_fcs_sets_time_and_scatter_apart_and_compensates(tmp_path):
    dyes = np.array([[300.0, 0], [0, 150], [-20, 600]])
    events = np.column_stack([[1, 2, 3], [9, 8, 7], dyes @ [[1, 0.25], [0, 1]]])
    with (tmp_path / "x.fcs").open("wb") as file:
        spill = {"spillover": "2,FITC-A,PE-A,1,0.25,0,1"}
        flowio.create_fcs(file, events.ravel(), ["Time", "FSC-A", "FITC-A", "PE-A"], ["", "", "CD3", ""], spill)
    adata = ct.read(tmp_path / "x.fcs")
    assert (list(adata.obs), list(adata.var_names)) == (["Time", "FSC-A"], ["CD3", "PE-A"])
    np.testing.assert_array_equal(adata.X, events[:, 2:])
    np.testing.assert_allclose(adata.layers["arcsinh"], np.arcsinh(dyes / 150), atol=1e-6)
    (tmp_path / "x.fcs").write_bytes((tmp_path / "x.fcs").read_bytes()[:-9])
    with pytest.raises(ct.InputError, match="truncated"):
        ct.read(tmp_path / "x.fcs")


def test_two_genomes_of_cell_ranger_2(tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        for genome, value in (("hg19", 1), ("mm10", 2)):
            names = [f"{genome}_A".encode()]
            parts = {"data": np.int32([value, 5]), "indices": [0, 0], "indptr": [0, 1, 2], "shape": [1, 2]}
            for name, values in {**parts, "barcodes": [b"b", b"a"], "genes": names, "gene_names": names}.items():
                file[f"{genome}/{name}"] = np.array(values)
    found = ct.read(tmp_path / "x.h5").to_df().to_dict("index")
    assert found == {"b": {"hg19_A": 1, "mm10_A": 2}, "a": {"hg19_A": 5, "mm10_A": 5}}


def test_a_zarr_layer_of_zeros_is_whole(tmp_path):
    adata = ct.simulate.counts(20, 5)
    adata.layers["ambiguous"] = adata.X * 0
    adata.write_zarr(tmp_path / "x.zarr")
    assert ct.read(tmp_path / "x.zarr").layers["ambiguous"].sum() == 0


def test_h5ad_of_seuratdisk_and_of_pandas_3_can_be_saved_again(tmp_path):
    adata = ct.simulate.counts(20, 5)
    adata.raw = adata.copy()
    adata.obs_names = adata.obs_names.astype("string")
    adata.obs["name"] = adata.obs_names.array
    adata.obs["kind"] = pd.Categorical(pd.array(["a", "b"] * 10, "string"))
    with anndata.settings.override(allow_write_nullable_strings=True):
        adata.write_h5ad(tmp_path / "x.h5ad")
    with h5py.File(tmp_path / "x.h5ad", "a") as file:
        del file["raw/var"]
        file["raw/var/_index"] = np.array(list(adata.var_names), h5py.string_dtype())
    ct.read(tmp_path / "x.h5ad").write_h5ad(tmp_path / "again.h5ad")
    again = anndata.read_h5ad(tmp_path / "again.h5ad")
    assert (list(again.raw.var_names), list(again.obs["name"])) == (list(adata.var_names), list(adata.obs_names))


def test_real_files_equal_what_their_own_readers_give(shared):
    loom, h5mu = (shared / "data" / "raw" / name for name in ("mouse_brain.loom", "rna_atac.h5mu"))
    for path, theirs in ((loom, anndata.io.read_loom(loom, validate=False)), (h5mu, mudata.read_h5mu(h5mu)["rna"])):
        ours = ct.read(path)
        pd.testing.assert_frame_equal(ours.to_df(), theirs.to_df(), check_names=False)
        pd.testing.assert_frame_equal(
            ours.obs[theirs.obs.columns], theirs.obs, check_names=False, check_column_type=False
        )


@pytest.mark.parametrize("opened", ["backed", "lazy"])
def test_views_of_files_that_anndata_left_on_disk_are_fitted_and_saved(tmp_path, opened):
    adata = ct.simulate.counts(120, 60, dynamic=0.5, mean_count=2)
    adata.raw = adata.copy()
    adata.write_h5ad(path := tmp_path / "x.h5ad")
    part = (anndata.read_h5ad(path, backed="r") if opened == "backed" else anndata.experimental.read_lazy(path))[20:]
    ct.tl.trajectory(part, root=adata.obs["true_time"][20:].idxmin())
    part.write_h5ad(tmp_path / "fitted.h5ad")
    fitted = anndata.read_h5ad(tmp_path / "fitted.h5ad")
    assert (adata.X[20:] != fitted.X).nnz == 0
    assert fitted.obs["pseudotime"].corr(fitted.obs["true_time"]) > 0.8


def test_a_csv_with_a_column_for_each_of_many_cells_is_read(tmp_path):
    cells = [f"AAACCTGAGAAGGCCT-{number}" for number in range(8000)]
    rows = [["", *cells], *([gene, *["1"] * len(cells)] for gene in ("Ins1", "Gcg", "Sst"))]
    (tmp_path / "wide.csv").write_text("".join(",".join(row) + "\n" for row in rows))
    assert ct.read(tmp_path / "wide.csv").shape == (8000, 3)
