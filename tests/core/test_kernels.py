"""Kernels on a full disk, and the plain twin of the one that is written in LLVM."""

import os
import subprocess
import sys
from functools import cache

import numba
import numpy as np
import pytest
from numba.extending import intrinsic
from scipy import sparse

from credtime.genes.core import passes
from credtime.runtime.blocks import Blocks

SOURCE = """
from credtime.runtime.kernel import kernel

@kernel()
def scaled(x):
    return {} * x
"""
CALL = """
import resource, sys
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[1]), resource.RLIM_INFINITY))
from loops import scaled
print(scaled(1), sum(scaled.stats.cache_hits.values()))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_full_disk_neither_stops_a_kernel_nor_brings_back_its_earlier_version(tmp_path):
    def call(limit=2**30):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        words = [sys.executable, "-Bc", CALL, str(limit)]
        return subprocess.check_output(words, cwd=tmp_path, env=environment, text=True).split()

    (tmp_path / "loops.py").write_text(SOURCE.format(2))
    assert [call(), call(limit=0)] == [["2", "0"], ["2", "1"]]
    (tmp_path / "loops.py").write_text(SOURCE.format(30))
    assert [call(limit=3000), call()] == [["30", "0"], ["30", "0"]]  # room for the index, and not for the code


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix])
def test_the_plain_twin_takes_over_when_the_vector_code_cannot_compile(monkeypatch, layout):
    rng = np.random.default_rng(0)
    values = rng.poisson(1, (30, 5)).astype(np.float32)
    slot, weights, columns = rng.integers(-1, 3, (30, 1)), rng.random((30, 1, 4)), rng.normal(size=(30, 6))
    genes = passes.Genes(np.zeros(5, int), np.zeros(5, int))

    def summed():
        blocks = Blocks.of(layout(values))
        return passes.slot_sums(blocks, genes, 3, passes.Slots, slot, weights, columns, counting=True).of(np.arange(5))

    with_vectors = summed()
    assert not passes._plain_twin.cache_info().currsize

    @intrinsic
    def broken(_, totals, at, weights, row, values):
        return numba.void(totals, at, weights, row, values), lambda *_: _.no_such_function()

    monkeypatch.setattr(passes, "_add_four", broken)
    monkeypatch.setattr(passes, "_plain_twin", cache(passes._plain_twin.__wrapped__))
    monkeypatch.setattr(passes, "_add_values", numba.njit(passes._add_values.py_func))  # anew, past the cache
    without = summed()
    assert passes._plain_twin().signatures

    terms = np.stack([values, values, values**2, values != 0]) * weights[:, 0].T[:, :, None]
    for sums, products in (with_vectors, without):
        np.testing.assert_allclose(sums, (slot == np.arange(3)).T @ terms)
        np.testing.assert_allclose(products, values.T @ (columns * (slot >= 0)))
