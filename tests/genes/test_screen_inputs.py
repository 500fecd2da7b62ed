"""How ``control=`` is read, and how donors and guides are found."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

from credtime import InputError
from credtime.inputs.comparison import read_comparison
from credtime.inputs.screens import read_screen

TIME = np.random.default_rng(0).random(600)
TARGET = np.repeat(["NT", "Sox9", "Pdx1"], 200)
THIRDS = np.tile(["1", "2", "3"], 200)


def cells(**columns):
    return AnnData(obs=pd.DataFrame(columns, index=np.arange(600).astype(str)))


def test_the_control_comes_first_and_cells_without_a_label_are_counted():
    target = pd.Series(TARGET, dtype=object).mask(np.arange(600) % 10 == 0).mask(np.arange(600) == 1, "None")
    read = read_screen(cells(**{"my target (1)": target.to_numpy()}), "my target (1)", "nt", None, TIME)
    assert read.screen.names == ("NT", "Pdx1", "Sox9")
    assert (read.screen.sample < 0).sum() == 61
    assert np.bincount(read.screen.condition + 1).tolist() == [61, 179, 180, 180]
    assert not read.screen.has_replicates
    assert "sampling of cells" in read.notes[-1]


@pytest.mark.parametrize("control", [["NT1", "NT2", "NT3"], "NT*"])
def test_several_controls_are_one_condition_of_several_samples(control):
    screen = read_screen(cells(guide=np.char.add(TARGET, THIRDS)), "guide", control, None, TIME).screen
    assert screen.condition_of_sample.tolist() == [0, 0, 0, 1, 2, 3, 4, 5, 6]
    assert screen.label_of_sample.tolist() == list(range(9))


@pytest.mark.parametrize("control", [0, 0.0, "0", "0.0"])
def test_a_number_can_be_the_control(control):
    assert read_screen(cells(dose=np.repeat([2.5, 0, 1], 200)), "dose", control, None, TIME).screen.names[0] == "0"


def test_guides_are_found_by_their_layout_before_shared_replicates():
    data = cells(target=TARGET, sg=np.char.add(TARGET, THIRDS), replicate=np.tile(["a", "b"], 300))
    guides, shared = (read_screen(data, "target", "NT", key, TIME) for key in (None, "replicate"))
    assert guides.settings["sample_key"] == "sg"
    assert not guides.screen.is_paired
    assert shared.screen.is_paired


@pytest.mark.parametrize(
    ("covariates", "control", "sample_key", "message"),
    [
        ("target", "Sox", None, "Nearest: 'Sox9'"),
        ("target + dish", "NT", None, "the one column"),
        (None, "NT", None, "the one column"),
        ("target", "*", None, "only the control"),
        ("target", "NT", "dish", "one replicate"),
    ],
)
def test_bad_input_says_what_to_do(covariates, control, sample_key, message):
    with pytest.raises(InputError, match=message):
        read_screen(cells(target=TARGET, dish=TARGET), covariates, control, sample_key, TIME)


def test_donors_are_found_under_any_name_but_states_and_doses_are_not_donors():
    stage = np.char.add(TARGET, (3 * TIME).astype(int).astype(str))
    dose = np.where(TARGET == "NT", "none", np.char.add(TARGET, THIRDS))
    data = cells(target=TARGET, stage=stage, dose=dose)
    assert read_comparison(data, "target", None, TIME).sample_key is None
    data.obs["Pt"] = np.char.add(TARGET, THIRDS)
    assert read_comparison(data, "target", None, TIME).sample_key == "Pt"
