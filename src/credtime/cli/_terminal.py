"""What a command shows while it works, and how it ends."""

import logging
import re
import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import NoReturn

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from credtime.cli._wording import as_options
from credtime.errors import FitWarning, InputError
from credtime.runtime.progress import Move, display, log

FAILED, BAD_INPUT, UNRELIABLE, INTERRUPTED = 1, 2, 3, 130

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@contextmanager
def terminal(*, quiet: bool) -> Iterator[None]:
    """Show bars, notes and warnings on standard error, and end a failure with one message and an exit code."""
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    bars = Progress(*columns, console=console, transient=True, disable=quiet or not console.is_terminal)
    printer = _Printer(console, logging.WARNING if quiet else logging.INFO)
    level, token = log.level, display.set(partial(_bar, bars))
    log.setLevel(logging.INFO)
    log.addHandler(printer)
    try:
        with warnings.catch_warnings(action="ignore"), _stoppable(), bars:
            # Libraries' warnings are for programmers. Ours are for the user.
            warnings.simplefilter("always", FitWarning)
            warnings.showwarning = lambda message, *_, **__: log.warning(str(message))
            yield
    except InputError as error:
        _stop(f"Error: {as_options(str(error))}", BAD_INPUT)
    except MemoryError:
        _stop("Error: out of memory. Use fewer cells, or an h5ad file, which can stay on disk.", FAILED)
    except OSError as error:
        _stop(f"Error: reading or writing failed: {error}. Any earlier result is unchanged.", FAILED)
    except KeyboardInterrupt:
        _stop("Interrupted.", INTERRUPTED)
    finally:
        display.reset(token)
        log.removeHandler(printer)
        log.setLevel(level)


def printable(text: str) -> str:
    """Names from a file must not steer the terminal."""
    return _CONTROL.sub("?", text)


def said() -> list[str]:
    """The notes and warnings of this command so far, shown or not."""
    return [text for handler in log.handlers if isinstance(handler, _Printer) for text in handler.seen]


class _Printer(logging.Handler):
    """Prints each message once: the fit and the gene tests note many of the same choices."""

    def __init__(self, console: Console, level: int) -> None:
        super().__init__()
        self.console = console
        self.seen: list[str] = []
        self.shown_from = level

    def emit(self, record: logging.LogRecord) -> None:
        warns = record.levelno >= logging.WARNING
        message = record.getMessage()  # kept as the result stores it, so that the report can tell which it has
        text = f"Warning: {message}" if warns else message
        if text in self.seen or f"Warning: {message}" in self.seen:
            return
        self.seen.append(text)
        if record.levelno >= self.shown_from:
            self.console.print(printable(as_options(text)), style="yellow" if warns else None)


@contextmanager
def _bar(bars: Progress, description: str) -> Iterator[Move]:
    task = bars.add_task(description, total=None)
    try:
        yield lambda done, total: bars.update(task, completed=done, total=total)
    finally:
        bars.remove_task(task)


@contextmanager
def _stoppable() -> Iterator[None]:
    """Treat a job scheduler's SIGTERM as Ctrl-C, so that partial files are removed."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, handler)


def _stop(message: str, code: int) -> NoReturn:
    typer.echo(printable(message), err=True)
    raise typer.Exit(code)
