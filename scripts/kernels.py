"""List the kernels that `credtime demo` calls, for the first run to compile ahead: ``python -m scripts.kernels``."""

import tempfile
from typing import Any

import numba
from numba.core.dispatcher import Dispatcher

from credtime.cli._commands import app
from credtime.runtime.numba_cache import KERNELS


def called_kernels() -> str:
    """A line for each: its module, its name and its argument types. Call this in a new process."""
    lines, plain_compile, depth = [], Dispatcher.compile, 0

    def listing_compile(kernel: Any, types: Any) -> Any:
        nonlocal depth
        if not depth:  # the kernels that it calls come with it
            lines.append(f"{kernel.__module__} {kernel.__name__} {tuple(types)!r}\n")
        depth += 1
        try:
            return plain_compile(kernel, types)
        finally:
            depth -= 1

    numba.config.NUMBA_NUM_THREADS = 1  # type: ignore[attr-defined]  # so that the order is always the same
    Dispatcher.compile = listing_compile  # type: ignore[method-assign, assignment]
    with tempfile.TemporaryDirectory() as out:
        app(["demo", "-o", out, "--quiet"], standalone_mode=False)
    return "".join(lines)


if __name__ == "__main__":
    KERNELS.write_text(called_kernels())
