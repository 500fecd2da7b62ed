import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

import credtime
from credtime.runtime import numba_cache
from credtime.runtime.machine import _memory_limits, in_parallel


@pytest.mark.parametrize(
    ("membership", "file"),
    [
        ("0::/slurm/job/step", "slurm/job/memory.max"),
        ("3:cpu:/\n2:memory:/slurm/job/step", "memory/slurm/job/memory.limit_in_bytes"),
    ],
)
def test_a_batch_jobs_limit_is_found_above_its_own_group(tmp_path, membership, file):
    files = {
        "proc/self/cgroup": membership,
        f"sys/fs/cgroup/{file}": "4096\n",
        "sys/fs/cgroup/slurm/memory.max": "max\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(_memory_limits(tmp_path)) == [4096]


def test_kernels_load_where_no_cache_can_be_written(tmp_path):
    package = tmp_path / "credtime"
    shutil.copytree(Path(credtime.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__", "*.h5ad"))
    blocked = package / "__pycache__"
    blocked.touch()  # no one can make a folder here, whatever their rights
    environment = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocked)) | {
        "PYTHONPATH": str(tmp_path)
    }
    code = "import numba, credtime.runtime.blocks; print(credtime.__file__)"
    result = subprocess.run([sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True)
    assert result.stdout.startswith(str(package)), result.stderr


def test_the_kernels_that_are_compiled_ahead_are_those_that_the_demo_calls():
    code = "from scripts.kernels import called_kernels; print(called_kernels(), end='')"
    called = subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parents[2], text=True)
    assert called == numba_cache.KERNELS.read_text(), "Run python -m scripts.kernels"


def test_a_kernel_that_was_compiled_ahead_is_loaded_when_called(tmp_path):
    listed = tmp_path / "kernels.txt"
    listed.write_text(next(line for line in numba_cache.KERNELS.read_text().splitlines() if " _renumber " in line))
    ahead = (
        f"import pathlib, credtime.runtime.numba_cache as c; c.KERNELS = pathlib.Path({str(listed)!r}); c.compile_all()"
    )
    call = (
        "import numpy, scipy.sparse, credtime.runtime.blocks as b;"
        "b.Blocks.of(scipy.sparse.eye_array(3, format='csr')).columns(numpy.array([1])).load();"
        "assert b._renumber.stats.cache_hits and not b._renumber.stats.cache_misses"
    )
    for code in (ahead, call):
        subprocess.run([sys.executable, "-c", code], env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, check=True)
    assert list(tmp_path.glob("*.compiled"))


@pytest.mark.parametrize("fault", ["sys.executable = 'absent'", "os.environ['PYTHONHOME'] = 'absent'"])
def test_a_command_compiles_for_itself_if_the_second_process_cannot_start_or_dies(tmp_path, fault):
    code = (
        f"import os, sys, credtime.runtime.numba_cache as c; {fault}; c.compile_ahead();"
        "import numpy, scipy.sparse, credtime.runtime.blocks as b;"
        "print(b.Blocks.of(scipy.sparse.eye_array(3, format='csr')).columns(numpy.array([1])).load().sum())"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_NUM_THREADS": "2"}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert (done.stdout, done.stderr, list(tmp_path.glob("*.compiled"))) == ("1.0\n", "", [])


def test_results_do_not_pile_up_ahead_of_a_slow_taker(monkeypatch):
    monkeypatch.setattr("credtime.runtime.machine.n_threads", lambda: 2)
    started = []
    for taken, item in enumerate(in_parallel(lambda item: started.append(item) or item, range(100))):
        time.sleep(0.001)
        assert item == taken
        assert len(started) < taken + 20


OVERLAPPING_JOBS = """
from concurrent.futures import ThreadPoolExecutor
from threadpoolctl import threadpool_info
from credtime.runtime.machine import one_blas_thread

blas = lambda: {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}
before = blas()
(one, first), (other, second) = [(ThreadPoolExecutor(1), one_blas_thread()) for _ in range(2)]
one.submit(first.__enter__).result()
other.submit(second.__enter__).result()
one.submit(first.__exit__, None, None, None).result()
assert other.submit(blas).result() <= {1}
other.submit(second.__exit__, None, None, None).result()
assert blas() == before
"""


def test_blas_keeps_its_limit_until_the_last_of_two_overlapping_jobs_ends():
    subprocess.run([sys.executable, "-c", OVERLAPPING_JOBS], env=os.environ | {"OPENBLAS_NUM_THREADS": "2"}, check=True)
