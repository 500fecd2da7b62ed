"""Matrix Market files of several samples in one folder, and genes that are listed once for each state of splicing."""

import numpy as np
import pytest
from scipy import io, sparse

import credtime as ct

GENES = ["SOX2", "HLA", "Tcea-U"]


def write_sample(folder, names, sample):
    matrix, cells, genes = (folder / name.format(sample) for name in names)
    io.mmwrite(matrix, sparse.coo_matrix(np.ones((3, 2))))
    cells.write_text(f"{sample}:a\n{sample}:b\n")
    genes.write_text("".join(f"{sample}:{gene}\n" for gene in GENES))
    return matrix


@pytest.mark.parametrize(
    "samples",
    [("d0", "d7"), ("1", "10", "11"), ("ctrl", "geneKO"), ("a", "a_rep2"), ("1_2", "2_1"), ("sample1", "sample2")],
)
@pytest.mark.parametrize(
    "names",
    [
        ("matrix_{}.mtx", "barcodes_{}.tsv", "features_{}.tsv"),
        ("{}_matrix.mtx", "{}_barcodes.tsv", "{}_genes.tsv"),
        ("matrix{}.mtx", "barcodes{}.tsv", "features{}.tsv"),
        ("GSE1_counts.{}.mtx", "GSE1_cells.{}.txt", "GSE1_genes.{}.txt"),
        ("{}.mtx", "barcodes-{}.tsv", "genes-{}.tsv"),
    ],
)
def test_each_matrix_takes_the_lists_of_its_own_sample(tmp_path, names, samples):
    matrices = {sample: write_sample(tmp_path, names, sample) for sample in samples}
    for sample, matrix in matrices.items():
        adata = ct.read(matrix)
        assert (adata.obs_names[0], adata.var_names[0]) == (f"{sample}:a", f"{sample}:SOX2")


@pytest.mark.parametrize("samples", [("d0", "d7"), ("ctrl", "treated")])
def test_a_missing_list_is_not_taken_from_another_sample(tmp_path, samples):
    _, matrix = (write_sample(tmp_path, ("matrix_{}.mtx", "barcodes_{}.tsv", "genes.tsv"), name) for name in samples)
    (tmp_path / f"barcodes_{samples[1]}.tsv").unlink()
    with pytest.raises(ct.InputError, match="no list of its own cells"):
        ct.read(matrix)


def test_lists_that_fit_equally_well_are_refused(tmp_path):
    for sample in ("d0", "d7"):
        matrix = write_sample(tmp_path, ("matrix.mtx", "barcodes_{}.tsv", "genes.tsv"), sample)
    with pytest.raises(ct.InputError, match="nothing tells which of 'barcodes_d0"):
        ct.read(matrix)


def test_a_series_may_share_its_list_of_genes(tmp_path):
    for sample in ("GSM1_d0", "GSM2_d7"):
        matrix = write_sample(tmp_path, ("{}_matrix.mtx", "{}_barcodes.tsv", "GSE9_features.tsv"), sample)
    assert ct.read(matrix).obs_names[0] == "GSM2_d7:a"


def read_alevin(folder, names, counts):
    io.mmwrite(folder / "quants_mat.mtx", sparse.coo_matrix(counts))
    (folder / "quants_mat_rows.txt").write_text("a\nb\n")
    (folder / "quants_mat_cols.txt").write_text("\n".join(names))
    return ct.read(folder)


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("suffixes", [("", "-U", "-A"), ("-S", "-U", "-A"), ("", "-I")])
def test_states_of_splicing_become_layers(tmp_path, suffixes, interleaved):
    parts = np.arange(6 * len(suffixes)).reshape(-1, 2, 3)
    names = np.array([gene + suffix for suffix in suffixes for gene in GENES])
    order = np.arange(len(names)).reshape(-1, 3).ravel("F" if interleaved else "C")
    adata = read_alevin(tmp_path, names[order], np.hstack(parts)[:, order])
    assert list(adata.var_names) == GENES
    np.testing.assert_array_equal(adata.to_df(), parts.sum(axis=0))
    for layer, part in zip(("spliced", "unspliced", "ambiguous"), parts, strict=False):
        np.testing.assert_array_equal(adata.to_df(layer), part)


def test_genes_that_merely_end_so_stay_genes(tmp_path):
    names = ["HLA", "HLA-A", "HLA-U", "SOX2", "IGF-I"]
    assert list(read_alevin(tmp_path, names, np.ones((2, 5))).var_names) == names
