"""The implicit products against the explicit matrix."""

import dask.array as da
import numpy as np
import pytest
from scipy import sparse

from credtime.prepare.standardised import Slab, standardise
from credtime.runtime.blocks import Blocks

LAYOUTS = {
    "dense": np.asarray,
    "csr": sparse.csr_array,
    "csc": sparse.csc_matrix,
    "dask": lambda values: da.from_array(values, chunks=(50, 11)),
}


@pytest.fixture(scope="module")
def case():
    random = np.random.default_rng(0)
    adjust = random.normal(3, 1, (120, 2))
    values = random.poisson(np.exp(random.normal(size=(120, 1)) * random.normal(size=30) / 2)).astype(np.float32)
    values[:, 0] = 4
    columns = np.column_stack([np.ones(120), adjust])
    residuals = (values - columns @ np.linalg.lstsq(columns, values)[0])[:, 1:]
    return values, adjust, np.column_stack([np.zeros(120), residuals / residuals.std(axis=0)])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_products_equal_those_of_the_explicit_matrix(case, layout):
    values, adjust, explicit = case
    data = standardise(Blocks.of(LAYOUTS[layout](values)), adjust)
    random = np.random.default_rng(1)
    weights, design = random.normal(size=(30, 3)), random.normal(size=(120, 2))
    np.testing.assert_allclose(data.times(weights), explicit @ weights, atol=1e-4)
    np.testing.assert_allclose(data.transposed_times(design), explicit.T @ design, atol=1e-4)
    np.testing.assert_allclose(data.stack(Slab.dense), explicit, atol=1e-5)
    keep = np.arange(120) % 3 == 0
    np.testing.assert_allclose(data.rows(keep).times(weights), explicit[keep] @ weights, atol=1e-4)
    again = standardise(Blocks.of(LAYOUTS[layout](values[:60])), adjust[:60], data.scaling)
    np.testing.assert_allclose(again.times(weights), explicit[:60] @ weights, atol=1e-4)


def test_leading_scores_match_the_singular_vectors(case):
    values, adjust, explicit = case
    other = np.random.default_rng(2).normal(size=120) + explicit[:, 3]
    columns = np.column_stack([np.ones(120), other])
    expected = np.linalg.svd(explicit - columns @ np.linalg.lstsq(columns, explicit)[0])[0][:, 0]
    scores = standardise(Blocks.of(sparse.csr_array(values)), adjust).leading(1, 0, other)[:, 0]
    assert abs(scores @ expected) / np.sqrt(120) > 0.9999
