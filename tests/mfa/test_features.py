"""Implicit masking and damping against the same arithmetic on dense arrays."""

import numpy as np
import pytest
from scipy import sparse

from credtime.models.mfa import features
from credtime.models.mfa.damping import Damping
from credtime.prepare.standardised import Slab
from credtime.runtime.blocks import Blocks


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("in_memory", [False, True])
@pytest.mark.parametrize("n_columns", [0, 2])
def test_zero_inflated_products_skip_the_zeros(layout, in_memory, n_columns):
    rng = np.random.default_rng(0)
    seen = rng.random((400, 5)) < [0.3, 0.5, 0.7, 0.9, 1.0]
    logged = seen * rng.uniform(1, 3, seen.shape)
    design, shift = rng.normal(size=(400, n_columns)), rng.normal(0, 0.3, (n_columns, 10))
    data = features.learn_features(Blocks.of(layout(logged)), design, lambda _: shift.copy(), zero_inflated=True)
    data = data.in_memory(np.arange(400)) if in_memory else data
    y, mask = data.values.stack(Slab.dense), np.hstack([seen, np.ones_like(seen)])
    assert not y[:, :5][~seen].any()
    np.testing.assert_array_equal(data.dense()[1], mask)
    np.testing.assert_allclose(np.sum(y[:, :9] ** 2, axis=0), data.squares[:9], rtol=1e-4)
    by_gene, by_cell = rng.normal(size=(2, 10, 3)), rng.normal(size=(2, 400, 3))
    forward = data.values.sum(lambda slab: features.times(slab, *by_gene, True))
    backward = data.values.sum(lambda slab: features.transposed_times(slab, *by_cell, True))
    np.testing.assert_allclose(forward, [y @ by_gene[0], mask @ by_gene[1]], atol=1e-3)
    np.testing.assert_allclose(backward, [y.T @ by_cell[0], mask.T @ by_cell[1]], atol=1e-3)


def test_damping_removes_a_module_and_spares_a_bend():
    rng = np.random.default_rng(1)
    time, activity = rng.uniform(-1, 1, (2000, 1)), rng.normal(size=(2000, 1))
    in_module, bends = np.arange(60) < 15, np.arange(60) >= 45
    y = (rng.normal(size=(2000, 60)) + activity * in_module + 4 * time**2 * bends).astype(np.float32)
    data = features.learn_features(Blocks.of(y), np.zeros((2000, 0)), None, zero_inflated=False)
    y, precision = data.values.stack(Slab.dense), data.values.scaling.sd**2
    damping = Damping.of(y, time ** np.arange(3), precision, 0)
    damped = damping.applied(y)
    assert damping.read.shape[1] == 1
    assert abs(np.corrcoef(damped[:, in_module].T)[np.triu_indices(15, 1)].mean()) < 0.02  # from 0.5
    np.testing.assert_allclose(damped[:, bends].T @ time**2, y[:, bends].T @ time**2, rtol=0.02)
    weights, design = rng.normal(size=(60, 2)), rng.normal(size=(2000, 2))
    np.testing.assert_allclose(y @ damping.weights(weights[None])[0], damped @ weights, atol=1e-3)
    np.testing.assert_allclose(damping.products((y.T @ design)[None])[0], damped.T @ design, atol=1e-3)
    np.testing.assert_allclose(data.damped(damping).squares, np.sum(damped**2, axis=0), rtol=1e-4)
