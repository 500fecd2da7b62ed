"""numba refuses to define a cached function where it can write no cache, as in a read-only container."""

import atexit
import os
import shutil
import sys
import tempfile
from pathlib import Path


def ensure_writable() -> None:
    """If none of the folders that numba would try can be written to, give it one that lasts for this process."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folders = (os.environ.get("NUMBA_CACHE_DIR"), Path(__file__).with_name("__pycache__"), Path(home, "numba"))
    if any(_writable(Path(folder)) for folder in folders if folder):
        return
    os.environ["NUMBA_CACHE_DIR"] = folder = tempfile.mkdtemp(prefix="credtime-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    if "numba" in sys.modules:
        sys.modules["numba"].config.reload_config()


def _writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True
