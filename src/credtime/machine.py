"""The cores and the memory that a job may use."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import TypeVar

import numba
import psutil
import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS before the controller looks for it)
from threadpoolctl import ThreadpoolController

from credtime.errors import InputError
from credtime.progress import tracked

T = TypeVar("T")
R = TypeVar("R")

_WORKER = "credtime-worker"
_controller = cache(ThreadpoolController)


def n_threads() -> int:
    """The usable cores, or ``NUMBA_NUM_THREADS`` where it is set."""
    return int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


def in_parallel(work: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """Map over threads, in order. BLAS is held to one thread so that the two do not compete."""
    if len(items) < 2 or n_threads() < 2 or threading.current_thread().name.startswith(_WORKER):
        yield from tracked(map(work, items), len(items))
        return
    with _controller().limit(limits=1, user_api="blas"), ThreadPoolExecutor(n_threads(), _WORKER) as pool:
        yield from tracked(pool.map(work, items), len(items))


def free_memory() -> int:
    """Bytes still available, within the container's limit where there is one."""
    free = psutil.virtual_memory().available
    limit = Path("/sys/fs/cgroup/memory.max")
    if limit.is_file() and (text := limit.read_text().strip()).isdigit():
        free = min(free, int(text) - psutil.Process().memory_info().rss)
    return int(free)


def require_memory(n_bytes: float, purpose: str, advice: str) -> None:
    """Refuse a job before it starts, with the size that it would need."""
    free = free_memory()
    if n_bytes > free:
        raise InputError(
            f"{purpose} would need {n_bytes / 2**30:,.1f} GiB of memory, and {free / 2**30:,.1f} GiB is free. {advice}"
        )
