"""What all readers share: finding a file, its limits, and one message when it cannot be read."""

import csv
import os
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias
from zipfile import BadZipFile

from isal import igzip
from isal.igzip_lib import IsalError

from credtime.errors import InputError, listing, nearest
from credtime.runtime.machine import require_memory
from credtime.runtime.progress import log

Location: TypeAlias = str | os.PathLike[str]

MOST_TEXT_BYTES = 2 * 2**30
MOST_XLSX_BYTES = 100 * 2**20
# Gzip packs sparse counts up to about 150 times, and mere repetition 1,000 times.
MOST_EXPANSION = 500
BYTES_FOR_A_NAME = 100  # as a Python string in an index
_FREE_BYTES = 2**26  # that any file may unpack to
_FREE_TEXT_BYTES = 2**22  # fewer, since text is slower to go through
_LONGEST_LINE = 2**26

# SyntaxError is the base of XML's ParseError.
_DAMAGE = (
    OSError,
    EOFError,
    KeyError,
    ValueError,
    RuntimeError,
    SyntaxError,
    BadZipFile,
    csv.Error,
    zlib.error,
    IsalError,
)


def existing(location: Location) -> Path:
    if not isinstance(location, str | os.PathLike):
        raise InputError(f"Expected the path of a file, and found {type(location).__name__}.")
    path = Path(location).expanduser()
    if not path.exists():
        if not path.parent.is_dir():
            raise InputError(f"{path} does not exist, and nor does the folder {path.parent}.")
        raise InputError(
            f"{path} does not exist. Nearest in that folder: {nearest(path.name, os.listdir(path.parent))}."
        )
    if path.is_file() and not path.stat().st_size:
        raise InputError(f"{path} is empty. Export or copy it again.")
    return path


def stamp(file: Path) -> tuple[int, int]:
    """What tells a file from a later one at its path, on any machine that sees it."""
    status = file.stat()
    return status.st_size, status.st_mtime_ns


def extension(path: Path) -> str:
    """The lower-case extension, looking past ``.gz``."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def text_lines(path: Path) -> Iterator[str]:
    opened: Any = igzip.open if path.suffix.lower() == ".gz" else open
    with opened(path, "rt", encoding="utf-8-sig") as text:
        for line in iter(partial(text.readline, _LONGEST_LINE), ""):
            if len(line) == _LONGEST_LINE:
                raise InputError(f"{path} has a line of over {_LONGEST_LINE // 2**20} MiB, the limit. Save it as h5ad.")
            yield line


def limit_unpacked_text(path: Path) -> None:
    """A small gzipped file is unpacked once just to be measured, which takes a moment. Its own count may be false."""
    most = max(_FREE_TEXT_BYTES, MOST_EXPANSION * path.stat().st_size)
    if path.suffix.lower() == ".gz" and most < MOST_TEXT_BYTES:
        with reading(path, "a table"), igzip.open(path) as file:
            limit_expansion(path, file.seek(most + 1), free=_FREE_TEXT_BYTES)


def limit_expansion(path: Path, n_bytes: float, stored: int | None = None, free: int = _FREE_BYTES) -> None:
    """Refuse a file that stands for far more than it holds, before the time and the memory are spent."""
    stored = path.stat().st_size if stored is None else stored
    if n_bytes > max(free, MOST_EXPANSION * stored):
        raise InputError(
            f"{path} has {stored:,} bytes and stands for {n_bytes / 2**20:,.0f} MiB or more, over {MOST_EXPANSION} "
            "times as much. It is nearly empty, or damaged. Export the counts again."
        )


def limit_size(path: Path, most: int) -> None:
    if (size := path.stat().st_size) > most:
        raise InputError(
            f"{path} has {size / 2**20:,.0f} MiB, and the limit for this kind of file is {most / 2**20:,.0f} MiB. "
            "Save it as h5ad or as a 10x folder."
        )


def require_room(path: Path, n_bytes: float) -> None:
    """For a format that can only be read into memory."""
    require_memory(n_bytes, f"Reading {path}", "Convert it to h5ad, which can stay on disk.")


def choose_assay(path: Path, assays: Collection[str], wanted: str | None, *usual: str) -> str:
    """The assay that was asked for, or else the first of the usual ones that the file has, or its only one."""
    by_folded = {name.casefold(): name for name in assays}
    choices = [wanted] if wanted else [*usual, *(assays if len(assays) == 1 else ())]
    found = next((by_folded[name.casefold()] for name in choices if name.casefold() in by_folded), None)
    if found is None:
        raise InputError(f"{path} has the assays {listing(assays)}. Set assay= to the one with the genes.")
    if len(assays) > 1 and not wanted:
        log.info(f"{path.name}: of {listing(assays)}, {found!r} is read. Set assay= for another.")
    return found


@contextmanager
def reading(path: Path, kind: str, *other_complaints: type[Exception]) -> Iterator[None]:
    """Turn a library's complaint about a file into a message for its owner."""
    try:
        yield
    except InputError:
        raise
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it with the encoding UTF-8 (Excel: 'CSV UTF-8').") from error
    except (PermissionError, BlockingIOError, IsADirectoryError) as error:
        raise InputError(f"{path} cannot be opened: {error.strerror}.") from error
    except _DAMAGE + other_complaints as error:  # type: ignore[misc]
        reason = str(error).strip().partition("\n")[0][:200]
        raise InputError(
            f"{path} cannot be read as {kind} ({reason}). It may be truncated or damaged: copy or export it again."
        ) from error
