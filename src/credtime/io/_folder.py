"""The output folder: checked before the work, and changed only once every file is complete."""

import hashlib
import os
import re
import shutil
import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import h5py

from credtime.errors import InputError, listing
from credtime.io._files import stamp
from credtime.io._hidden import HiddenFolder, hidden_folders
from credtime.runtime.progress import log

REPORT = "report.html"
CELLS = "cells.csv"
GENES = "genes.csv"
TREE = "tree.csv"
EDGES = "edges.csv"
ENDS = "ends.csv"
CANDIDATES = "candidates.csv"
DIRECTION = "direction.csv"
AGES = "ages.csv"
DRIVERS = "drivers.csv"
FEATURES = "features.csv"
GROUPS = "trend_groups.csv"
PROGRESSION = "progression.csv"
CONDITIONS = "conditions.csv"
RESPONSES = "condition_genes.csv"
ENRICHMENT = "enrichment.csv"
FOR_R = "cells.rds"
RESULT = "result.h5ad"
_OF_THE_SHAPE = (TREE, EDGES, ENDS, CANDIDATES, DIRECTION, AGES)
_OF_CONDITIONS = (PROGRESSION, CONDITIONS, RESPONSES)
OUTPUTS = (REPORT, CELLS, GENES, *_OF_THE_SHAPE, DRIVERS, FEATURES, GROUPS, *_OF_CONDITIONS, ENRICHMENT, FOR_R, RESULT)
MADE_FROM = "credtime-input"  # the attribute of RESULT that holds the input's fingerprint

_LOCKED = "It is read-only, or open in a program such as Excel: close it, or choose another folder"
_MANIFEST = re.compile(rb'<meta name="credtime-files" content="([^"]*)">')


def check_folder(folder: Path, names: Iterable[str], inputs: Iterable[Path], *, overwrite: bool) -> None:
    """Refuse a folder where writing these files would fail, or would harm anything but an earlier result."""
    _require_writable(folder)
    ours = _earlier_files(folder)
    present = [folder / name for name in sorted({*names, *ours}) if (folder / name).exists()]
    for source in (path for path in inputs if path.exists()):
        if any(source.samefile(target) for target in present):
            raise InputError(f"-o {folder} would overwrite the input {source}. Choose another folder.")
    foreign = [path.name for path in present if path.is_dir() or not (overwrite or path.name in ours)]
    if foreign:
        raise InputError(
            f"-o {folder} holds {listing(foreign)}, and no report there shows that credtime wrote it. "
            "Choose another folder, or give --overwrite to replace files."
        )
    for path in present:
        try:
            path.open("r+b").close()
        except PermissionError as error:
            raise InputError(f"-o {folder}: {path.name} cannot be replaced. {_LOCKED}.") from error


@contextmanager
def own_folder(name: str, source: Path) -> Iterator[Path]:
    """The first of ``name``, ``name-2`` and so on in which no other input has its results, or is about to."""
    for number in count(1):
        folder = Path(f"{name}-{number}" if number > 1 else name)
        _require_writable(folder)
        is_new = not folder.exists()
        if _earlier_files(folder) and _made_from(folder) != fingerprint(source):
            continue
        folder.mkdir(exist_ok=True)
        try:
            with HiddenFolder(folder):
                if len(hidden_folders(folder)) == 1:
                    if number > 1:
                        log.info(f"{name} is for another input, so these results go to {folder}.")
                    yield folder
                    return
        finally:
            if is_new:
                with suppress(OSError):  # unless the run failed, it is not empty
                    folder.rmdir()


def fingerprint(source: Path) -> str:
    """Differs for another input, or for a changed one. It goes into the result, and does not give the path away."""
    files = sorted(filter(Path.is_file, source.iterdir() if source.is_dir() else [source]))
    return hashlib.sha256(repr([source.resolve(), *map(stamp, files)]).encode()).hexdigest()[:16]


def _made_from(folder: Path) -> str | None:
    with suppress(OSError), h5py.File(folder / RESULT, "r") as result:
        return result.attrs.get(MADE_FROM)
    return None


def _require_writable(folder: Path) -> None:
    anchor = _nearest_existing(folder)
    if not anchor.is_dir() or not os.access(anchor, os.W_OK | os.X_OK):
        raise InputError(f"-o {folder}: {anchor} is not a folder that you can write to. Choose another.")


def require_disk(folder: Path, n_bytes: int) -> None:
    free = shutil.disk_usage(_nearest_existing(folder)).free
    if n_bytes > free:
        raise InputError(
            f"The results would need {n_bytes / 2**20:,.0f} MiB of disk in {folder}, and {free / 2**20:,.0f} MiB "
            "is free. Free some space, or choose another folder with -o."
        )


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """A hidden folder to write in. If the block succeeds, its files replace the earlier result."""
    folder.mkdir(parents=True, exist_ok=True)
    with HiddenFolder(folder) as stage:
        yield stage
        with _uninterrupted():
            _swap_in(stage, folder)


def _swap_in(stage: Path, folder: Path) -> None:
    """Replace every file or none: one of them may have been opened, and so locked, since the check."""
    written = {path.name for path in stage.iterdir()}
    names = sorted(written | _earlier_files(folder), key=REPORT.__eq__)  # the report last: it vouches for the others
    kept = stage / "earlier"
    kept.mkdir()
    for name in names:
        if (folder / name).exists():
            _keep(folder / name, kept / name)
    for done, name in enumerate(names):
        try:
            _put(stage / name, folder / name)
        except OSError as error:
            for changed in names[:done]:
                _put(kept / changed, folder / changed)
            raise OSError(f"{folder / name} cannot be replaced ({error.strerror}). {_LOCKED}") from error


def _keep(file: Path, copy: Path) -> None:
    try:
        copy.hardlink_to(file)
    except OSError:
        shutil.copy2(file, copy)


def _put(source: Path, target: Path) -> None:
    """Make the target what the source is, which may be absent."""
    if source.exists():
        source.replace(target)
    else:
        target.unlink(missing_ok=True)


def _earlier_files(folder: Path) -> set[str]:
    """The files that the folder's report says it came with."""
    if not (folder / REPORT).is_file():
        return set()
    with (folder / REPORT).open("rb") as report:
        found = _MANIFEST.search(report.read(2048))
    return set(OUTPUTS) & set(found[1].decode().split() if found else ())


def _nearest_existing(folder: Path) -> Path:
    return next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """A few renames take no time, and stopping between them would mix two results."""
    stops = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    handlers = {stop: signal.signal(stop, signal.SIG_IGN) for stop in stops}
    try:
        yield
    finally:
        for stop, handler in handlers.items():
            signal.signal(stop, handler)
