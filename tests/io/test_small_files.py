"""Tiny files that stand for huge or empty data are refused before anything large is made."""

import gzip
import struct
import tracemalloc
import zipfile

import h5py
import openpyxl
import pytest
import zarr

import credtime as ct

pytestmark = pytest.mark.filterwarnings("ignore:Writing zarr v2")
HUGE = 500_000_000


def ints(*values):
    return struct.pack(f">{len(values)}i", *values)


def symbol(name):
    return ints(2, 1, 0x40009, len(name)) + name


def rds(body):
    return b"X\n" + ints(3, 0x40300, 0x30500, 5) + b"UTF-8" + body


def sequence(length):
    """R's 1:length."""
    about = symbol(b"compact_intseq") + symbol(b"base") + ints(2, 13, 1, 13, 254)
    return ints(238) + about + ints(14, 3) + struct.pack(">3d", length, 1, 1) + ints(254)


def loom(path, shape, dtype="f"):
    with h5py.File(path, "w") as file:
        file.create_dataset("matrix", shape, dtype, chunks=True if all(shape) else None)
        for name in ("row_attrs", "col_attrs"):
            file.create_group(name)


def h5ad(path, name, shape=(HUGE,)):
    ct.simulate.counts(4, 3).write_h5ad(path)
    with h5py.File(path, "a") as file:
        file.pop(name, None)
        file.create_dataset(name, shape, "f", chunks=True)


def store(path):
    ct.simulate.counts(4, 3).write_zarr(path)
    zarr.open_group(path, mode="r+", use_consolidated=False).create_array("uns/large", shape=(HUGE,), dtype="f")
    zarr.consolidate_metadata(path)


def tenx(path):
    with h5py.File(path, "w") as file:
        for name in ("barcodes", "data", "indices", "indptr"):
            file.create_dataset(f"matrix/{name}", (HUGE // 10,), "i", chunks=True)


def workbook(path, last_row):
    book = openpyxl.Workbook()
    for row in (["gene", "a"], ["SOX2", 1], ["SOX9", 2]):
        book.active.append(row)
    book.save(path.with_suffix(".zip"))
    with (
        zipfile.ZipFile(path.with_suffix(".zip")) as plain,
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as changed,
    ):
        for name in plain.namelist():
            changed.writestr(name, plain.read(name).replace(b"</sheetData>", last_row + b"</sheetData>"))


def market(path):
    path.write_text(f"%%MatrixMarket matrix coordinate integer general\n1 1 {HUGE}\n1 1 1\n")
    path.with_name("barcodes.tsv").write_text("a\n")
    path.with_name("genes.tsv").write_text("SOX2\n")


WRITERS = {
    "sequence.rds": lambda path: path.write_bytes(rds(sequence(HUGE))),
    "sequences.rds": lambda path: path.write_bytes(rds(ints(19, 1000) + sequence(10**6) * 1000)),
    "cut.rds": lambda path: path.write_bytes(rds(ints(14, HUGE))),
    "strings.rds": lambda path: path.write_bytes(rds(ints(16, HUGE))),
    "commas.csv.gz": lambda path: path.write_bytes(gzip.compress(b"," * 10**7)),
    "lines.csv.gz": lambda path: path.write_bytes(gzip.compress(b"gene,a\nSOX2,1\n" + b"\n" * 10**7)),
    "wide.loom": lambda path: loom(path, (3, HUGE)),
    "narrow.loom": lambda path: loom(path, (1, 10**7), "i1"),
    "no_genes.loom": lambda path: loom(path, (0, 5)),
    "column.h5ad": lambda path: h5ad(path, "obs/true_time"),
    "uns.h5ad": lambda path: h5ad(path, "uns/large"),
    "matrix.h5ad": lambda path: h5ad(path, "X", (10**4, 10**4)),
    "uns.zarr": store,
    "tenx.h5": tenx,
    "spaces.xlsx": lambda path: workbook(path, b" " * 7 * 10**7),
    "corners.xlsx": lambda path: workbook(path, b"".join(b'<row><c r="XFD%d"/></row>' % n for n in range(4, 2000))),
    "matrix.mtx": market,
}


@pytest.mark.parametrize("name", WRITERS)
def test_refused_in_little_memory(tmp_path, name):
    WRITERS[name](tmp_path / name)
    tracemalloc.start()
    try:
        with pytest.raises(ct.InputError, match=r"stands for|no genes|lacks chunks"):
            ct.read(tmp_path / name)
        assert tracemalloc.get_traced_memory()[1] < 100 * 2**20
    finally:
        tracemalloc.stop()


def test_a_line_has_a_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("credtime.io._files._LONGEST_LINE", 100)
    (tmp_path / "x.csv").write_text("gene,a\nSOX2," + "1" * 100)
    with pytest.raises(ct.InputError, match="has a line of over"):
        ct.read(tmp_path / "x.csv")
