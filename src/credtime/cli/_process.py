"""Settings that a library must leave alone, and a command may change. Starting is half of a small job's time."""

import ctypes
import gc
import os
import platform
import sys
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

from credtime.runtime.numba_cache import compile_ahead

# The numbers of M_TRIM_THRESHOLD, M_MMAP_THRESHOLD and M_ARENA_MAX in glibc's malloc.h, and their values.
_MALLOC = {-1: 2**28, -3: 2**25, -8: 1}


class _WithoutDask(PathFinder):
    """AnnData and xarray import Dask wherever they find it. A None in ``sys.modules`` would pass for an import."""

    @classmethod
    def find_spec(cls, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return None if fullname == "dask" else super().find_spec(fullname, path, target)


def own_the_process() -> None:
    options = {word.partition("=")[0] for word in sys.argv}
    # Imports and numba make a million lasting objects, which need not be searched for cycles over and over.
    gc.set_threshold(1_000_000)
    if "--scheduler" not in options:
        sys.meta_path[:] = [_WithoutDask if finder is PathFinder else finder for finder in sys.meta_path]
    # BLAS's idle threads would spin for 2²⁶ cycles after each product, and take the cores from ours.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    if platform.libc_ver()[0] == "glibc":
        # Any thread may reuse the blocks that another has freed. Fresh pages cost more than reading a block does.
        for setting, value in _MALLOC.items():
            ctypes.CDLL(None).mallopt(setting, value)
    if sys.argv[1:2] in (["demo"], ["run"]) and options.isdisjoint({"-h", "--help", "--model"}):
        compile_ahead()
