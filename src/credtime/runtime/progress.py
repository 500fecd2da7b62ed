"""Named steps of a long job, shown as progress bars."""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

T = TypeVar("T")
Move: TypeAlias = Callable[[int, int], None]  # takes the parts done, and all parts
Display: TypeAlias = Callable[[str], AbstractContextManager[Move]]  # shows a bar with this description

_LONG = 2.0  # seconds

log = logging.getLogger("credtime")


@contextmanager
def _bar_if_long(description: str) -> Iterator[Move]:
    """For a person at a terminal or in a notebook. The command line has bars of its own."""
    if not ("ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty())):
        yield lambda done, total: None
        return
    from tqdm import tqdm

    layout = "{desc} {bar:30} {elapsed}"
    with tqdm(desc=description, total=1, delay=_LONG, leave=False, miniters=0, bar_format=layout) as bar:
        yield lambda done, total: bar.update(done / total - bar.n)


@dataclass
class _Bar:
    move: Move
    is_tracking: bool = False


display: ContextVar[Display | None] = ContextVar("display", default=_bar_if_long)
_bar: ContextVar[_Bar | None] = ContextVar("bar", default=None)


@contextmanager
def step(description: str) -> Iterator[None]:
    """Show a bar for the enclosed work."""
    if (show := display.get()) is None:
        yield
        return
    with show(description) as move:
        token = _bar.set(_Bar(move))
        try:
            yield
        finally:
            _bar.reset(token)


@contextmanager
def quiet() -> Iterator[None]:
    """Hide the bars and the notes of the enclosed work."""
    token, level = display.set(None), log.level
    log.setLevel(logging.WARNING)
    try:
        yield
    finally:
        log.setLevel(level)
        display.reset(token)


@contextmanager
def tracking() -> Iterator[Move]:
    """What moves the current step's bar. Of loops within loops, only the outermost does."""
    bar = _bar.get()
    if bar is None or bar.is_tracking:
        yield lambda done, total: None
        return
    bar.is_tracking = True
    try:
        yield lambda done, total: bar.move(done, total + 1)  # full only when the step ends
    finally:
        bar.is_tracking = False


def tracked(items: Iterable[T], total: int) -> Iterator[T]:
    """Move the current step's bar as the items are consumed."""
    with tracking() as move:
        for done, item in enumerate(items, 1):
            move(done, total)
            yield item
