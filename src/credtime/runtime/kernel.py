"""The decorators of all compiled loops. As in NumPy, a division by zero in them raises nothing.

Compiling is most of the first run's time, and each use of ``min``, ``max`` or an array expression is compiled by
itself. So the loops that every run needs are plain, and fill the caller's arrays.
"""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """A loop that Python calls. It is cached where the disk allows, and other threads run meanwhile."""
    options = {"nogil": True, "error_model": "numpy", **options}

    def compiled(function: Callable[..., Any]) -> Any:
        try:
            return _despite_a_full_disk(numba.njit(cache=True, **options)(function))
        except RuntimeError:  # numba found no folder that it can write to
            return numba.njit(**options)(function)

    return compiled


def subroutine(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """A function that kernels call. It is cached as a part of each."""
    return numba.njit(error_model="numpy", **options)


def _despite_a_full_disk(dispatcher: Any) -> Any:
    """numba raises if it cannot save what it has compiled. It keeps that in memory, so a second try succeeds."""

    def compile_(signature: Any) -> Any:
        try:
            return type(dispatcher).compile(dispatcher, signature)
        except OSError:
            # The index is saved first, and could now vouch for the code of an earlier version.
            for index in Path(dispatcher.stats.cache_path).glob(f"*.{dispatcher.__name__}-*.nbi"):
                with suppress(OSError):
                    index.unlink()
            return type(dispatcher).compile(dispatcher, signature)

    dispatcher.compile = compile_
    return dispatcher
