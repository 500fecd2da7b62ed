"""The one routine that places cells, on posteriors that are known."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from credtime.engine.contract import Fitted
from credtime.engine.place import place
from credtime.engine.posterior import Normal, OnGrid
from credtime.prepare.cells import Cells
from credtime.prepare.sampling import cell_keys

BETA = stats.beta(2, 5)


@dataclass(frozen=True)
class Known(Fitted):
    law: object
    n_versions: int = 1
    reversed = to_state = None

    def posterior(self, cells):
        edges, ones = np.linspace(0, 1, 129), np.ones(len(cells))
        for _ in range(self.n_versions):
            if self.law is BETA:
                yield OnGrid(np.outer(ones, np.diff(BETA.cdf(edges))).astype(np.float32), edges)
            else:
                yield Normal(self.law.mean() * ones, self.law.std() * ones)


def blank_cells(names):
    none, no_genes, keys = np.zeros((len(names), 0)), np.zeros(0, bool), cell_keys(pd.Index(names), 0)
    return Cells(none, no_genes, no_genes, np.arange(len(names)), keys, np.ones(len(names)), none, none)


@pytest.mark.parametrize("n_versions", [1, 20, 200])
@pytest.mark.parametrize("law", [BETA, stats.norm(3, 2)], ids=["grid", "normal"])
def test_cells_are_drawn_from_their_posterior_and_independently(law, n_versions):
    placed = place(Known(law, n_versions), blank_cells(["same name"] * 300))
    np.testing.assert_allclose(placed.time, law.mean(), atol=1e-3)
    np.testing.assert_allclose(law.cdf([placed.lower, placed.upper]).T, [[0.025, 0.975]] * 300, atol=0.006)
    assert stats.kstest(placed.draws[:, 7], law.cdf).pvalue > 1e-3
    assert placed.draws.mean(axis=0).std() == pytest.approx(law.std() / np.sqrt(300), rel=0.2)
    assert np.abs(np.corrcoef(placed.draws[:20]) - np.eye(20)).max() < 0.3  # 4 sd


def test_a_cells_draws_follow_from_its_name_alone():
    names = [f"cell{i}" for i in range(3000)]
    every, few = (place(Known(BETA, 5), blank_cells(some)) for some in (names, names[::-500]))
    np.testing.assert_array_equal(every.draws[::-500], few.draws)
