"""Hidden working folders, which the next process removes if their owner was killed."""

import shutil
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock

_PREFIX = ".credtime-"
_LOCK = ".lock"


class HiddenFolder:
    """A new folder inside ``parent``. It holds a lock, which the system releases when the process ends.

    It lasts until ``remove`` is called, or nothing refers to it any more.
    """

    def __init__(self, parent: Path) -> None:
        for folder in hidden_folders(parent):
            with suppress(OSError):  # in use, or another user's
                with FileLock(folder / _LOCK, timeout=0):
                    pass
                shutil.rmtree(folder)
        self.path = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
        self._lock = FileLock(self.path / _LOCK, thread_local=False)
        self._lock.acquire()
        self.remove = weakref.finalize(self, _remove, self.path, self._lock)

    def __enter__(self) -> Path:
        inside = self.path / "files"
        inside.mkdir()
        return inside

    def __exit__(self, *_: object) -> None:
        self.remove()


def hidden_folders(parent: Path) -> list[Path]:
    return list(parent.glob(f"{_PREFIX}*/"))


def _remove(folder: Path, lock: BaseFileLock) -> None:
    lock.release()
    shutil.rmtree(folder, ignore_errors=True)
