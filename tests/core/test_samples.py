import numpy as np
import pandas as pd
import pytest

from credtime.inputs.samples import batch_columns, replicate_columns
from credtime.prepare.formula.design import design

CELL = np.arange(120)


def names(groupings):
    return [grouping.name for grouping in groupings]


@pytest.mark.parametrize(
    "name",
    ["batch", "Batch", "orig.ident", "orig_ident", "donor_id", "DonorID", "SAMPLE", "sampleid", "Sample Name",
     "plate.number", "10x_lane", "sequencing-batch", "patient", "_scvi_batch", "hash.ID", "replicate", "batch2"],
)  # fmt: skip
def test_conventional_names_are_found(name):
    assert names(batch_columns(pd.DataFrame({name: CELL % 3}))) == [name]


@pytest.mark.parametrize(
    "name",
    ["sample_type", "donor_age", "patient_group", "template", "cluster_sample", "cells_per_batch", "condition",
     "embryo_time", "library_size", "cell_type", "active.ident", "batch_score", "kind", "n_samples"],
)  # fmt: skip
def test_other_names_are_not(name):
    assert batch_columns(pd.DataFrame({name: CELL % 3})) == []


def test_only_the_finest_usable_groupings_are_adjusted_for():
    obs = pd.DataFrame(
        {
            "donor": CELL // 40,
            "sample": np.char.add("s", (CELL // 20).astype(str)),
            "orig.ident": CELL // 20 + 7,  # the samples again
            "lane": np.where(CELL % 5, CELL % 2, np.nan),
            "plate": "one",
            "sample_id": CELL,
            "batch": CELL / 7,
        }
    )
    found = batch_columns(obs)
    assert names(found) == ["sample", "lane"]
    assert design(obs, [grouping.formula for grouping in found], "adjust").matrix.shape == (120, 5 + 2)


def test_donors_are_the_first_choice_of_replicates():
    condition = CELL // 60
    obs = pd.DataFrame(
        {"plate": CELL // 10, "lane": CELL % 2, "orig.ident": condition, "sample": CELL // 15, "mouse": CELL // 30}
    )
    assert names(replicate_columns(obs, condition[:, None])) == ["mouse", "sample", "plate"]
    age = CELL // 30 * 1.5  # each mouse has its own
    assert names(replicate_columns(obs, age[:, None]))[0] == "mouse"
