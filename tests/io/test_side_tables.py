import anndata
import numpy as np
import pandas as pd
import pytest

import credtime as ct

CELLS = ["AAACCTGAGC-1", "AAACCTGAGG-1", "007"]


@pytest.fixture
def metadata(tmp_path):
    anndata.AnnData(np.eye(3), pd.DataFrame(index=CELLS)).write_h5ad(tmp_path / "cells.h5ad")

    def read(text):
        (tmp_path / "obs.csv").write_text(text.format(*CELLS))
        return ct.read(tmp_path / "cells.h5ad", obs=tmp_path / "obs.csv").obs

    return read


def saved(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    return tmp_path / name


@pytest.mark.parametrize(
    "text",
    [
        "cell,dose,donor\n{2},NA,02\n{0},0.5,01\n{1},2,01\nother,high,x\n",
        "Who,,What\ncell,donor,dose,day\n{0},01,0.5,1\n{1},01,2,1\n{2},02,,1\n",
        "Samples\n\ndonor;cell;dose\n01;{0};0,5\n01;{1};2\n;;\n02;{2};\n",
        '"dose" "donor"\n"AAACCTGAGC.1" 0.5 "01"\n"AAACCTGAGG.1" 2 "01"\n"X007" NA "02"\n',
        ",dose,donor\nAAACCTGAGC,0.5,01\nAAACCTGAGG,2,01\n{2},#N/A,02\n{2},#N/A,02\n",
    ],
)
def test_metadata_is_matched_by_name(metadata, text):
    obs = metadata(text)
    np.testing.assert_array_equal(obs["dose"], [0.5, 2, np.nan])
    assert list(obs["donor"]) == ["01", "01", "02"]


def test_cells_without_a_row_are_counted(metadata, caplog):
    assert metadata("cell,day\n{0},1\n{2},3\n")["day"].isna().tolist() == [False, True, False]
    assert "1 of the 3 cells" in caplog.text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("cell,day\nx,1\ny,2\n", "no column names the cells"),
        ("cell,day\n{0},1\n{0},2\n{1},1\n{2},1\n", "rows that differ"),
        ("cell,day,day\n{0},1,2\n", "several columns named 'day'"),
        ('cell,umis\n{0},"1,200"\n{1},30\n{2},4\n', "thousands"),
    ],
)
def test_doubtful_metadata_is_refused(metadata, text, cause):
    with pytest.raises(ct.InputError, match=cause):
        metadata(text)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("sets.gmt", "cell cycle\tna\tCDK1\tNA\tCDK1\nmuscle\t\tMYOG\tSEPT2\t\t\n"),
        ("sets.gmt", "\ufeffMy sets\r\n\r\ncell cycle\tone; two, three\tCDK1\tNA\r\nmuscle\tfour\tMYOG\tSEPT2\r\n"),
        ("sets.csv", "cell cycle;http://x;CDK1;NA\nmuscle;;MYOG;SEPT2\n"),
        ("sets.csv", "Gene,Set\nCDK1,cell cycle\nNA,Cell Cycle\nMYOG,muscle\nSEPT2,muscle\n"),
    ],
)
def test_gene_sets(tmp_path, name, text):
    assert ct.io.read_gene_sets(saved(tmp_path, name, text)) == {
        "cell cycle": ["CDK1", "NA"],
        "muscle": ["MYOG", "SEPT2"],
    }


def test_gene_sets_in_columns_are_not_taken_for_rows(tmp_path):
    with pytest.raises(ct.InputError, match="layout"):
        ct.io.read_gene_sets(saved(tmp_path, "sets.csv", "cycle,muscle,fat\nCDK1,MYOG,LEP\nID1,MYH3,LPL\n"))


@pytest.mark.parametrize(
    "text",
    [
        "gene,strength,switch_time,switch_time_sd,transient\nCDK1,-10,0.25,0.1,no\nNA,,,,yes\n",
        "Markers\n\nDirection;Gene;Switch time;Switch time SD\nDown;CDK1;0,25;0,1\ntransient;NA\n",
        '"gene" "strength" "switch.time" "switch.time.sd" "transient"\n"1" "CDK1" -10 0.25 0.1 FALSE\n'
        '"2" "NA" NA NA NA TRUE\n',
    ],
)
def test_marker_tables(tmp_path, text):
    assert ct.io.read_markers(saved(tmp_path, "markers.csv", text)) == {
        "genes": ["CDK1", "NA"],
        "strength": {"CDK1": -10},
        "switch_time": {"CDK1": (0.25, 0.1)},
        "transient": ["NA"],
    }


@pytest.mark.parametrize("text", ["CDK1\nMYOG\n", "Gene\nCDK1\n\nMYOG", "CDK1, MYOG\n"])
def test_marker_lists(tmp_path, text):
    assert ct.io.read_markers(saved(tmp_path, "markers.txt", text)) == {"genes": ["CDK1", "MYOG"]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("CDK1,-10\nMYOG,10\n", "headed 'gene'"),
        ("gene,strength\nCDK1,strong\n", "line 2, column 'strength'"),
        ("gene,direction\nCDK1,sideways\n", "'sideways'"),
        ("gene,direction,strength\nCDK1,down,10\n", "other sign"),
        ("gene\nCDK1\nCDK1\n", "line 3"),
    ],
)
def test_doubtful_markers_are_refused(tmp_path, text, cause):
    with pytest.raises(ct.InputError, match=cause):
        ct.io.read_markers(saved(tmp_path, "markers.csv", text))
