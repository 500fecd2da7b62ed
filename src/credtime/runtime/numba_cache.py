"""The folder in which numba keeps the compiled kernels, and filling it on a second core in the first run."""

import atexit
import gc
import os
import shutil
import sys
import tempfile
import zlib
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

# The kernels of a default run, in the order of their first calls. `python -m scripts.kernels` writes it.
KERNELS = Path(__file__).with_name("kernels.txt")


@cache
def writable_folder() -> Path:
    """numba refuses to define a cached function where it can write no cache, as in a read-only container.

    If none of the folders that it would try can be written to, it is given one that lasts for this process.
    """
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    for folder in (os.environ.get("NUMBA_CACHE_DIR"), Path(__file__).with_name("__pycache__"), Path(home, "numba")):
        if folder and _writable(Path(folder)):
            return Path(folder)
    try:
        os.environ["NUMBA_CACHE_DIR"] = folder = tempfile.mkdtemp(prefix="credtime-")
    except OSError:  # every disk is full, and our kernels do without a cache
        return Path(home, "numba")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    if "numba" in sys.modules:
        sys.modules["numba"].config.reload_config()
    return Path(folder)


def compile_ahead() -> None:
    """Unless that was done before, compile the kernels in another process. A process can compile only one at a time."""
    import subprocess

    n_cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    if n_cores == 1 or os.environ.get("NUMBA_NUM_THREADS") == "1" or _receipt().exists():
        return
    code = f"import {__name__} as cache; cache.compile_all()"
    unseen: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    with suppress(OSError):  # whatever stops this process, the command compiles for itself
        helper = subprocess.Popen([sys.executable, "-P", "-c", code], **unseen)  # -P: never a module of the user's
        atexit.register(helper.wait)
        atexit.register(helper.kill)


def compile_all() -> None:
    """From the last to the first, so as to meet the command half way. Each then loads what the other has cached."""
    gc.disable()
    from numba.core.sigutils import normalize_signature

    for line in reversed(KERNELS.read_text().splitlines()):
        module, name, signature = line.split(" ", 2)
        kernel = getattr(import_module(module), name)
        kernel.compile(normalize_signature(signature)[0])
        if kernel.stats.cache_hits:
            break
    _receipt().touch()


def _receipt() -> Path:
    installation = f"{KERNELS} {KERNELS.stat().st_mtime} {sys.version}"
    return writable_folder() / f"credtime-{zlib.crc32(installation.encode()):08x}.compiled"


def _writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True
