"""Hidden working folders, which the next process removes if their owner was killed."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

_PREFIX = ".credtime-"
_LOCK = ".lock"


class HiddenFolder:
    """A new folder inside ``parent``. It holds a lock, which the system releases when the process ends."""

    def __init__(self, parent: Path) -> None:
        for folder in parent.glob(f"{_PREFIX}*/"):
            with suppress(OSError):  # in use, or another user's
                with FileLock(folder / _LOCK, timeout=0):
                    pass
                shutil.rmtree(folder)
        self.path = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
        self._lock = FileLock(self.path / _LOCK, thread_local=False)
        self._lock.acquire()

    def remove(self) -> None:
        self._lock.release()
        shutil.rmtree(self.path, ignore_errors=True)

    def __enter__(self) -> Path:
        inside = self.path / "files"
        inside.mkdir()
        return inside

    def __exit__(self, *_: object) -> None:
        self.remove()
