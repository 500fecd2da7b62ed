"""Passes over the matrix that several analyses of one command would each repeat.

Between two calls in a notebook the data may have changed, so nothing is kept outside a `reusing` block.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np
from isal import isal_zlib

T = TypeVar("T")

_kept: ContextVar[dict[Hashable, Any] | None] = ContextVar("kept", default=None)


@contextmanager
def reusing() -> Iterator[None]:
    """For work on one data set whose expression does not change."""
    token = _kept.set({})
    try:
        yield
    finally:
        _kept.reset(token)


def forget() -> None:
    """Free what has been kept so far."""
    (_kept.get() or {}).clear()


def reused(make: Callable[[], T], *inputs: Any) -> T:
    """What ``make`` gives, or gave before for equal ``inputs``: a name for the work, and all else that it rests on."""
    kept = _kept.get()
    if kept is None:
        return make()
    key = tuple(map(_fingerprint, inputs))
    if key not in kept:
        kept[key] = make()
    return kept[key]


def _fingerprint(value: Any) -> Hashable:
    if not isinstance(value, np.ndarray):
        return value
    if value.dtype == object:
        return tuple(value)
    by_column = value.flags.f_contiguous and not value.flags.c_contiguous
    return (
        value.shape,
        value.dtype.str,
        by_column,
        isal_zlib.crc32(np.ascontiguousarray(value.T if by_column else value)),
    )
