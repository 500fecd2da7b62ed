import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from hypothesis import given, settings
from hypothesis import strategies as st

from credtime import InputError
from credtime.inputs.columns import read_capture
from credtime.inputs.time_labels import times_of

IN_ORDER = """
D-4, D-2, D0, D2
Day -7, day 0, DAY +7, Day_14
d\u22122, d0, d1
dminus2, d0, d3
day-1, day-3, day-10
T-2, T0, T1, T12
-24h, -30 min, 0, 1h
E9.5, e14.5, E18.5, P0, P7, 8w, adult, aged
E12_5, E14, newborn, P21
E-9.5, E-12.5, P0
0h, 12h, 2d, 2w
30m, 2h, 2h30m, 1d, 1d12h, 2 days
3d, 2w, 1m, 6m, 2y
1 day, 2 days, 10 days
0,5h, 1h, 1p5h, 2hr
10hpf, 24hpf, 2dpf
unstimulated, LPS-1h, LPS_2h, PAM-4h
baseline, week 1, week 12, month 6
P2_D0, P1_D3, P1_D14
D0_rep2, D2_rep1, D10_rep1
2-cell, 4-cell, 16-cell
< 100, 100-130, 130-170, > 650
0-2h, 2-4h, 10-12h
GW8, GW12, 1y
stage 2, Stage 10
2023-12-30, 2024-01-02
early, mid, late
-1, 0.5, 2, 1e1
"""


def captured(values):
    return read_capture(AnnData(obs=pd.DataFrame({"t": values}).rename(index=str)), "t")


@pytest.mark.parametrize("line", IN_ORDER.strip().splitlines())
def test_labels_are_read_in_their_order(line):
    assert (np.diff(captured(line.split(", "))) > 0).all()


def test_times_are_in_the_commonest_unit():
    np.testing.assert_allclose(captured(["30min", "1h", "6H", "2d"]), [0.5, 1, 6, 48])


@pytest.mark.parametrize(
    "line", ["A, B", "1d, 30m", "5, 2h, 3d", "E14, day 3", "T1, S2", "2h, treated", "donor1_2, donor2_1"]
)
def test_unclear_orders_are_refused(line):
    with pytest.raises(InputError, match="not clear"):
        captured(line.split(", "))


def test_a_chosen_order_counts_and_an_alphabetical_one_does_not():
    assert list(captured(pd.Categorical(["D10", "D0", "D2"], ordered=True))) == [10, 0, 2]
    assert list(captured(pd.Categorical(["D10", "D0", "D2"], ["D10", "D2", "D0"], ordered=True))) == [0, 2, 1]
    assert list(captured(pd.Categorical(["b", "a"], ordered=True))) == [1, 0]


@settings(max_examples=300)
@given(st.lists(st.text("dhmep-+ _.,<012", max_size=6) | st.sampled_from(["adult", "ctrl"]), min_size=1, max_size=3))
def test_any_text_is_read_or_refused(labels):
    times = times_of(labels)
    assert times is None or (len(times) == len(labels) and not np.isnan(times).any())
