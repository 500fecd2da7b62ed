import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import credtime
from credtime.machine import _memory_limits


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
    code = "import numba, credtime.blocks; print(credtime.__file__)"
    result = subprocess.run([sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True)
    assert result.stdout.startswith(str(package)), result.stderr
