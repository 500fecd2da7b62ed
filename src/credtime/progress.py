"""Named steps of a long job, which the command line shows as progress bars."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

T = TypeVar("T")

log = logging.getLogger("credtime")
display: ContextVar["Progress | None"] = ContextVar("display", default=None)
_task: ContextVar["TaskID | None"] = ContextVar("task", default=None)


@contextmanager
def step(description: str) -> Iterator[None]:
    """Show a bar for the enclosed work, if a display is set."""
    bars = display.get()
    if bars is None:
        yield
        return
    task = bars.add_task(description, total=None)
    token = _task.set(task)
    try:
        yield
    finally:
        bars.remove_task(task)
        _task.reset(token)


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


def tracked(items: Iterable[T], total: int) -> Iterator[T]:
    """Move the current step's bar as the items are consumed."""
    bars, task = display.get(), _task.get()
    for done, item in enumerate(items, 1):
        if bars is not None and task is not None:
            bars.update(task, total=total + 1, completed=done)  # full only when the step ends
        yield item
