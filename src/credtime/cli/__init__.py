"""The command line. Nothing slow is imported until a command runs, so that ``--help`` is quick."""

import gc
import sys

from credtime.cli._commands import app


def main() -> None:
    """Run one command in a process of its own, where starting and stopping are half of a small job."""
    # Imports and numba make a million lasting objects, which need not be searched for cycles over and over.
    gc.set_threshold(1_000_000)
    if not any(word.startswith("--scheduler") for word in sys.argv):
        # AnnData and xarray import Dask wherever they find it. None is Python's way to say that a module is absent.
        sys.modules.setdefault("dask", None)  # type: ignore[arg-type]
    try:
        app(prog_name="credtime")
    finally:
        gc.freeze()  # skips the last search, just before the memory is given back anyway
