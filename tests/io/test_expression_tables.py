import csv
import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import credtime as ct
from credtime.io._expression import _are_features
from credtime.io._names import describes_cells
from credtime.io._orientation import Clues, genes_are_in_rows

CLEAN = "cell,A,B,C\nc1,1.5,2,0\nc2,0,1200.25,24\nc3,3,4,48\n"
VALUES = [[1.5, 2, 0], [0, 1200.25, 24], [3, 4, 48]]
HOSTILE = ["SEPT2", "NA", "1e3", "a/b", "<b>", "=1+1", "twice", "twice", "007", "a,b", 'q"q', "#1", "-x"]


def read(tmp_path, text, **keywords):
    path = tmp_path / "table.csv"
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return ct.read(path, **keywords)


def assert_clean(adata):
    assert (list(adata.obs_names), list(adata.var_names)) == (["c1", "c2", "c3"], ["A", "B", "C"])
    np.testing.assert_array_equal(adata.X, VALUES)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", ",\n") + ",,,,\n",
        CLEAN.replace("c2", "\nc2"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Counts, by cell\n\n" + CLEAN,
        "Counts,,,\n" + CLEAN,
        "Exported by,Lab,2024\n\n" + CLEAN,
        "# made by a pipeline\n" + CLEAN,
        '"A" "B" "C"\n"c1" 1.5 2 0\n"c2" 0 1200.25 24\n"c3" 3 4 48\n',
        "A\tB\tC\nc1\t1.5\t2\t0\nc2\t0\t1200.25\t24\nc3\t3\t4\t48\n",
        '"","c1","c2","c3"\n"A",1.5,0,3\n"B",2,1200.25,4\n"C",0,24,48\n',
        "id,symbol,c1,c2,c3\nA,a,1.5,0,3\nB,b,2,1200.25,4\nC,c,0,24,48\n",
        "A,B,C,cell\n1.5,2,0,c1\n0,1200.25,24,c2\n3,4,48,c3\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    assert_clean(read(tmp_path, text, root="c2"))


def test_gzip_and_workbooks(tmp_path):
    (tmp_path / "t.CSV.gz").write_bytes(gzip.compress(CLEAN.encode()))
    assert_clean(ct.read(tmp_path / "t.CSV.gz"))
    table = ct.read(tmp_path / "t.CSV.gz").to_df().rename_axis("cell")
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.Series(["Exported today", "by the lab"]).to_excel(book, sheet_name="notes", index=False)
        table.to_excel(book, startrow=2, startcol=1)
    assert_clean(ct.read(tmp_path / "t.xlsx"))
    with pd.ExcelWriter(tmp_path / "two.xlsx") as book:
        table.to_excel(book, sheet_name="raw")
        table.to_excel(book, sheet_name="scaled")
    with pytest.raises(ct.InputError, match="'raw', 'scaled'"):
        ct.read(tmp_path / "two.xlsx")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("1.5", "NaN"), "line 2, column 'A': 'NaN'"),
        (CLEAN.replace("48", "inf"), "line 4, column 'C': 'inf' is not a finite"),
        (CLEAN.replace("48", "about 48"), "line 4, column 'C'"),
        (CLEAN.replace("1200.25", '"1,200.25"'), "thousands"),
        ("cell\tA\tB\nc1\t1,200\t3\nc2\t4\t5\n", "'1,200'.*thousands"),
        ("cell;A;B\nc1;1.200;3\nc2;4;5\n", "'1.200'.*thousands"),
        ("cell;A;B\nc1;1.200;3,5\nc2;4;5\n", "both"),
        (CLEAN[:-6], "truncated"),
        (CLEAN + "Total,4.5,1206.25,72\n", "summary"),
        (CLEAN + "c4,1,2,3,4\n", "line 5"),
        ("1.5,2,0\n0,1.25,24\n0,4,48\n", "Add a header"),
        ("cell,A,B\n", "no rows"),
        ("", "empty"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (CLEAN.replace("cell", ""), "genes_in="),
    ],
)
def test_doubtful_tables_are_refused_with_the_cause(tmp_path, text, cause):
    with pytest.raises(ct.InputError, match=cause):
        read(tmp_path, text)


def test_each_clue_tells_that_genes_are_in_rows(tmp_path):
    text = ",p,q,r\nu,1,2,3\nv,4,5,6\n"
    (tmp_path / "obs.csv").write_text("name,day\nr,2\nq,1\np,0\n")
    for clue in ({"obs": tmp_path / "obs.csv", "root": "u"}, {"root": "q"}, {"genes": ["u"]}, {"genes_in": "rows"}):
        assert list(read(tmp_path, text, **clue).var_names) == ["u", "v"]
    assert list(read(tmp_path, text.replace("u", "Cdk1"), root="Cdk1").var_names) == ["Cdk1", "v"]


@pytest.mark.parametrize("separator", ",;")
@pytest.mark.parametrize(
    "text",
    [
        "Geneid,Length,GC,control,treatment\nCDK1,123456789,0.5,1,2\nGC,NA,0.25,3,4\n__no_feature,0,0,9,9\nday,0,0,0.1,2\n",
        "gene,Length,control,treatment\nbatch,,a,b\nday,,0.1,2\nCDK1,123456789,1,2\nGC,,3,4\n",
        "sample,day,CDK1,GC,percent.mt\ncontrol,0.1,1,3,NA\nLength,0,123456789,0,0\ntreatment,2,2,4,5\n",
    ],
)
def test_annotations_in_rows_or_columns_are_not_expression(tmp_path, text, separator):
    adata = read(tmp_path, text.replace(",", separator))
    assert adata.to_df().to_dict("index") == {"control": {"CDK1": 1, "GC": 3}, "treatment": {"CDK1": 2, "GC": 4}}
    assert list(adata.obs["day"]) == [0.1, 2]
    assert adata.var["Length"]["CDK1"] == pytest.approx(123456789)


def test_real_gene_lists_look_more_like_genes_than_their_cells_do(shared):
    for path in (shared / "data").glob("*.h5ad"):
        adata = ct.read(path, matrices="disk")
        if adata.var_names.str.isdigit().mean() > 0.9:  # cells are numbered as often as genes are
            with pytest.raises(ct.InputError, match="genes_in"):
                genes_are_in_rows(path, adata.var_names, adata.obs_names, "", Clues())
        else:
            assert genes_are_in_rows(path, adata.var_names, adata.obs_names, "", Clues())
        assert not any(map(describes_cells, adata.var_names))


@pytest.mark.parametrize("gene", ["Actb__chr5", "ACTB|60", "60|ACTB"])
def test_a_symbol_that_is_joined_to_more_still_looks_like_a_gene(tmp_path, gene):
    assert list(read(tmp_path, f",a,b\n{gene},1,2\nother,3,4\n").obs_names) == ["a", "b"]


def test_the_limits_refuse_at_once(tmp_path, monkeypatch):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(3 * 2**30)
    with pytest.raises(ct.InputError, match="limit"):
        ct.read(tmp_path / "huge.csv")
    monkeypatch.setattr("credtime.io._expression.MOST_VALUES", 5)
    with pytest.raises(ct.InputError, match="over 5 values"):
        read(tmp_path, CLEAN)


@given(
    names=st.lists(st.sampled_from(HOSTILE), min_size=2, max_size=6).filter(lambda n: set(n) - {"1e3", "007"}),
    n_cells=st.integers(2, 50),
    separator=st.sampled_from(",;\t "),
    comma=st.booleans(),
    corner=st.booleans(),
    in_rows=st.booleans(),
)
def test_any_dialect_gives_the_same_cells_and_genes(
    tmp_path_factory, names, n_cells, separator, comma, corner, in_rows
):
    values = np.random.default_rng(n_cells).normal(size=(n_cells, len(names))).astype(np.float32)
    cells = [f"well{i}" for i in range(n_cells)]
    rows, columns, body = (names, cells, values.T) if in_rows else (cells, names, values)
    path = tmp_path_factory.mktemp("dialect") / "table.txt"
    with path.open("w", newline="") as file:
        writer = csv.writer(file, delimiter=separator, quoting=csv.QUOTE_ALL if separator == " " else csv.QUOTE_MINIMAL)
        writer.writerow([""] * corner + columns)
        for name, row in zip(rows, body, strict=True):
            writer.writerow([name, *(str(value).replace(".", ".,"[comma]) for value in row)])
    adata = ct.read(path, root="well1")
    assert (list(adata.obs_names), list(adata.var_names)) == (cells, names)
    np.testing.assert_array_equal(adata.X, values)


@given(st.text('ab1.,;\t "\n-', max_size=40))
def test_no_text_gives_a_traceback(tmp_path_factory, text):
    path = tmp_path_factory.mktemp("noise") / "table.csv"
    path.write_text(text)
    try:
        assert np.isfinite(ct.read(path, genes_in="rows").X).all()
    except ct.InputError as error:
        message = str(error)
        assert "table.csv" in message


def test_real_files(shared):
    raw = shared / "data" / "raw"
    table = pd.read_csv(raw / "ShalekTrainingData.csv", index_col=0)
    pd.testing.assert_frame_equal(
        ct.read(raw / "ShalekTrainingData.csv").to_df(),
        table.T,
        check_dtype=False,
        check_index_type=False,
        check_column_type=False,
    )
    folder, single = ct.read(raw / "10x_mtx_v3"), ct.read(raw / "10x_v3_filtered_feature_bc_matrix.h5")
    assert list(folder.var_names) == list(single.var_names)
    assert (folder.X != single.X).nnz == 0


@pytest.mark.parametrize("in_rows", [False, True])
@pytest.mark.parametrize(
    ("heading", "logged", "measured"),
    [
        ("viability", False, [90, 80, 70, 85]),
        ("Viability (%)", True, [90.5, 80, 70, 85]),
        ("doubletScore", True, [0, 0.1, 0.2, 0]),
        ("ischemia_minutes", True, [10, 20, 30, 40]),
        ("FACS2", False, [0.5, -1.5, 2.25, 3]),
    ],
)
def test_a_measurement_of_the_cells_is_no_gene_whatever_its_heading(tmp_path, heading, logged, measured, in_rows):
    counts = np.random.default_rng(0).poisson(2, (4, 14))
    genes = [*(f"SOX{i}" for i in range(10)), "Hnrnpab", "RIN1", "luciferase", "WELL2"]
    counts[0, -2] = 0
    table = pd.DataFrame(np.log1p(counts) if logged else counts, list("abcd"), genes).assign(**{heading: measured})
    adata = read(tmp_path, (table.T if in_rows else table).to_csv())
    assert (list(adata.var_names), list(adata.obs[heading])) == (genes, measured)


def test_features_that_are_all_named_for_a_measure_stay(tmp_path):
    adata = read(tmp_path, "cell,Abc_score,Def_score,Ghi\na,1,2,3\nb,4,5,6\n")
    assert list(adata.var_names) == ["Abc_score", "Def_score", "Ghi"]


def test_no_real_gene_is_set_apart(shared):
    for path in (shared / "data").glob("*.h5ad"):
        adata = ct.read(path)[:500]
        assert list(adata.var_names[~_are_features(adata.var_names, adata.to_df().to_numpy())]) == []


def test_a_cytometers_table_is_sorted_as_its_file_would_be(tmp_path):
    adata = read(tmp_path, "cell,FSC-A,CD3,DNA1,CD4,Live/Dead,CD4-W\na,1,2,3,4,5,6\nb,1,2,3,4,5,6\n")
    assert list(adata.var_names) == ["CD3", "CD4"]


def test_viability_may_have_gaps(tmp_path):
    adata = read(tmp_path, "cell,CDK1,MYOG,viability\na,1,2,NA\nb,3,4,90.5\n")
    assert (list(adata.var_names), adata.obs["viability"]["b"]) == (["CDK1", "MYOG"], 90.5)
