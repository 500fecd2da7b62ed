"""The cores and the memory that a job may use."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import psutil
import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS before the controller looks for it)
from threadpoolctl import ThreadpoolController

from credtime.errors import InputError
from credtime.runtime.progress import tracked

T = TypeVar("T")
R = TypeVar("R")

_WORKER = "credtime-worker"
_AHEAD = 4  # items for each thread, which bounds the results that wait to be taken
_controller = cache(ThreadpoolController)
_may_share = ContextVar("may_share", default=True)


def n_threads() -> int:
    """The usable cores, or ``NUMBA_NUM_THREADS`` where it is set."""
    import numba  # reading a file does not need it

    return int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


class _SharedBlasLimit:
    """Most builds of BLAS have one limit for the process. The first to enter sets it, and the last lifts it."""

    def __init__(self) -> None:
        self._lock, self._n_inside = threading.RLock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._n_inside:
                self._limit = _on_a_passing_thread(_limit_blas)
            self._n_inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._n_inside -= 1
            if not self._n_inside:
                _on_a_passing_thread(self._limit.restore_original_limits)


_shared_blas_limit = _SharedBlasLimit()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Between small products, BLAS's idle threads spin, and take the cores from ours."""
    with _shared_blas_limit, _limit_blas():  # the second is for the builds that have a limit for each thread
        yield


def _limit_blas() -> Any:
    return _controller().limit(limits=1, user_api="blas")


def _on_a_passing_thread(work: Callable[[], R]) -> R:
    """While the thread that set a limit lives, threadpoolctl lets no other lift it."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(work).result()


@contextmanager
def threads_if(worthwhile: bool) -> Iterator[None]:
    """Keep `in_parallel` to one thread otherwise. Kernels of a few microseconds only queue for the GIL on two."""
    before = _may_share.set(worthwhile)
    try:
        yield
    finally:
        _may_share.reset(before)


def in_parallel(work: Callable[[T], R], items: Sequence[T], *, reads: bool = False) -> Iterator[R]:
    """Map over threads, in order. BLAS is held to one thread so that the two do not compete.

    For work that ``reads`` from disk there is one more thread, which fetches the next item while the cores are busy.
    """
    is_alone = not _may_share.get() or threading.current_thread().name.startswith(_WORKER)
    if len(items) < 2 or n_threads() < 2 or is_alone:
        yield from tracked(map(work, items), len(items))
        return
    n_workers = n_threads() + reads
    with one_blas_thread(), ThreadPoolExecutor(n_workers, _WORKER) as pool:
        yield from tracked(_in_order(pool, work, items, _AHEAD * n_workers), len(items))


def _in_order(pool: ThreadPoolExecutor, work: Callable[[T], R], items: Sequence[T], ahead: int) -> Iterator[R]:
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def free_memory() -> int:
    """Bytes still available, within the limit of the container or the batch job where there is one."""
    process = psutil.Process()
    in_use = process.memory_info()
    left = [psutil.virtual_memory().available, *(limit - in_use.rss for limit in _memory_limits(Path("/")))]
    # Grid Engine and 'ulimit -v' limit the address space instead.
    if hasattr(psutil, "RLIMIT_AS") and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        left.append(limit - in_use.vms)
    return int(min(left))


def _memory_limits(root: Path) -> Iterator[int]:
    """The limits of this process's control group and of all above it. SLURM sets its own a few levels up."""
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.is_file() else ():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            limit = root / "sys/fs/cgroup" / controllers / folder / name
            if os.access(limit, os.R_OK) and (text := limit.read_text().strip()).isdigit():
                yield int(text)


def require_memory(n_bytes: float, purpose: str, advice: str) -> None:
    """Refuse a job before it starts, with the size that it would need."""
    free = free_memory()
    if n_bytes > free:
        raise InputError(
            f"{purpose} would need {n_bytes / 2**30:,.1f} GiB of memory, and {free / 2**30:,.1f} GiB is free. {advice}"
        )
