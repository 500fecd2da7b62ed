"""The command line. Nothing slow is imported until a command runs, so that ``--help`` is quick."""

import gc

from credtime.cli._commands import app


def main() -> None:
    """Run one command in a process of its own, where starting and stopping are half of a small job."""
    # Imports and numba make a million lasting objects, which need not be searched for cycles over and over.
    gc.set_threshold(200_000)
    try:
        app(prog_name="credtime")
    finally:
        gc.freeze()  # skips the last search, just before the memory is given back anyway
