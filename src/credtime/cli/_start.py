"""Starting quickly: for a few thousand cells, that is half of a command's time."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_dask() -> Iterator[None]:
    """AnnData imports Dask wherever it is installed, which takes a fifth of all imports. Only a cluster needs it."""
    if "dask" in sys.modules:
        yield
        return
    sys.modules["dask"] = None  # type: ignore[assignment]  # Python's way to say that a module is absent
    try:
        yield
    finally:
        del sys.modules["dask"]
