"""Settings that a library must leave alone, and a command may change. Starting is half of a small job's time."""

import gc
import os
import sys

from credtime.runtime.numba_cache import compile_ahead


def own_the_process() -> None:
    # Imports and numba make a million lasting objects, which need not be searched for cycles over and over.
    gc.set_threshold(1_000_000)
    # BLAS's idle threads would spin for 2²⁶ cycles after each product, and take the cores from ours.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    options = {word.partition("=")[0] for word in sys.argv}
    if sys.argv[1:2] in (["demo"], ["run"]) and options.isdisjoint({"-h", "--help", "--model"}):
        compile_ahead()
