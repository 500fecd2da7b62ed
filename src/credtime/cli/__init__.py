"""The command line. Nothing slow is imported until a command runs, so that ``--help`` is quick."""

import gc

from credtime.cli._commands import app
from credtime.cli._process import own_the_process


def main() -> None:
    """Run one command in a process of its own."""
    own_the_process()
    try:
        app(prog_name="credtime")
    finally:
        gc.freeze()  # skips the last search for cycles, just before the memory is given back anyway
