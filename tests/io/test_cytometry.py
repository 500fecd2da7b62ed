import flowio
import numpy as np
import pytest

import credtime as ct

# For each machine, the markers and then the other channels, as 'channel=label'.
PANELS = {
    "mass": (
        "Y89Di=89Y_CD45 Cd110Di=110Cd_CD19 I127Di=127I_IdU Nd142Di=142Nd_DNAM-1 Nd143Di=BCL2 Pt196Di=196Pt_CD8 "
        "Nd144Di=p-PI3K Nd145Di=DNA-PKcs Gd158Di=CD158",
        "Time= Event_length= Pd102Di=102Pd Pd104Di=104Pd_CD45 Rh103Di=103Rh Ir191Di=191Ir_DNA1 Ir193Di= "
        "Pt195Di=195Pt_Cisplatin Pt198Di=198Pt_Live_Dead Ce140Di=140Ce_EQ_Beads Xe131Di=131Xe BCKG190Di=190BCKG "
        "Sn120Di=120Sn In113Di=BC7 Center= Residual= Cd111Di=111Cd_B2M Cd112Di=112Cd_B2M Cd114Di=114Cd_B2M",
    ),
    "mass, unlabelled": ("Nd142Di= Nd143Di=Nd143Di", "Pd102Di= Ir191Di=DNA1 Ba138Di="),
    "flow": (
        "FITC-A=CD3 DAPI-A=Sca-1 PE-A= APC-H=SSEA-4 BV421-A=TIM-3",
        "TIME= FSC-H= SSC-B-A= VSSC-A= FITC-H=CD3 FITC-W=CD3 BV510-A=Zombie_Aqua PerCP-A=7-AAD UV-A=L/D PI-A= AF-A=",
    ),
    "MACSQuant": ("FL2-A=CD34 B1-A=GFP", "HDR-CE=HDR-CE HDR-SE= HDR-V= HDR-T=HDR-T FSC-A= FL2-W=CD34 B3-A=Viability"),
}


def write_fcs(path, channels):
    names, labels = zip(*(channel.split("=") for channel in channels), strict=True)
    events = np.arange(3.0 * len(names)).reshape(3, -1)
    with path.open("wb") as file:
        flowio.create_fcs(file, events.ravel(), list(names), list(labels))
    return events


@pytest.mark.parametrize("panel", PANELS)
def test_only_markers_are_features(tmp_path, panel):
    markers, others = (channels.split() for channels in PANELS[panel])
    events = write_fcs(tmp_path / "x.fcs", others + markers)
    adata = ct.read(tmp_path / "x.fcs")
    assert list(adata.var["channel"]) == [channel.partition("=")[0] for channel in markers]
    np.testing.assert_array_equal(np.column_stack([adata.obs, adata.X]), events)


def test_a_file_that_counts_one_byte_past_its_data(tmp_path):
    events = write_fcs(tmp_path / "x.fcs", ["FL1-A=CD3", "FL2-A=CD4"])
    whole = (tmp_path / "x.fcs").read_bytes()
    stop = int(whole[34:42])
    (tmp_path / "x.fcs").write_bytes(whole.replace(b"%d" % stop, b"%d" % (stop + 1), 2))
    with pytest.raises(flowio.exceptions.FCSParsingError, match="off by 1"):
        flowio.FlowData(tmp_path / "x.fcs")
    np.testing.assert_array_equal(ct.read(tmp_path / "x.fcs").X, events)


def test_a_file_without_markers_is_refused(tmp_path):
    write_fcs(tmp_path / "x.fcs", ["FSC-A=", "Time="])
    with pytest.raises(ct.InputError, match="no marker"):
        ct.read(tmp_path / "x.fcs")
