"""Stop 20 saves in place at random lines, and print what each left: ``stopped_saves.py PATH fails|killed``.

Each save runs in a fork, which costs no imports. That is why this is a script, in a process without pytest's threads.
"""

import os
import shutil
import signal
import sys
import threading
import warnings
from functools import cache
from pathlib import Path

import anndata
import numpy as np

import credtime as ct

warnings.simplefilter("ignore")
PATH, ENDING = Path(sys.argv[1]), sys.argv[2]
KIND = PATH.suffix[1:]
# Any line of the libraries that write may be the last. So may any line of ours.
WRITERS = tuple(os.path.join(*parts) for parts in (("anndata", "_io"), ("h5py", "_hl", "group"), ("_local.py",)))
OURS = os.path.join("credtime", "io", "_in_place")


def save(matrices, files, stop_at=None):
    """Save in place, and return how many lines of these files ran."""
    n_lines, is_saving = 0, False
    is_traced = cache(lambda source: any(file in source for file in files))

    def trace(frame, event, _):
        nonlocal n_lines
        if not is_saving or not is_traced(frame.f_code.co_filename):
            return None
        n_lines += event == "line"
        if event == "line" and n_lines == stop_at:
            if ENDING == "killed":
                os.kill(os.getpid(), signal.SIGKILL)
            raise OSError("No space left on device")
        return trace

    threading.settrace(trace)  # Zarr writes on threads of its own
    adata = ct.read(PATH, matrices=matrices)
    adata.obs["time"] = np.arange(adata.n_obs)
    is_saving = True
    sys.settrace(trace)
    getattr(adata, f"write_{KIND}")(PATH)
    sys.settrace(None)
    return n_lines


def in_fork(*arguments):
    """On a fresh copy of the data."""
    shutil.rmtree(PATH) if PATH.is_dir() else PATH.unlink(missing_ok=True)
    (shutil.copytree if first.is_dir() else shutil.copy)(first, PATH)
    receive, send = os.pipe()
    if not (child := os.fork()):
        signal.alarm(60)
        try:
            os.write(send, str(save(*arguments)).encode())
        finally:
            os._exit(0)
    os.close(send)
    os.waitpid(child, 0)
    return os.read(receive, 20)


def found():
    adata = getattr(anndata, f"read_{KIND}")(PATH)
    for matrix in (adata.X.toarray(), adata.layers["dense"], adata.raw.X.toarray()):
        np.testing.assert_array_equal(matrix, data.layers["dense"])
    assert adata.uns == data.uns
    return "new" if "time" in adata.obs else "old"


data = anndata.AnnData(ct.simulate.counts(40, 12).X, uns={"root": "0"})
data.layers["dense"], data.raw = data.X.toarray(), data
first = PATH.with_stem("first")
getattr(data, f"write_{KIND}")(first)
ct.read(first, matrices="dask")  # so that no fork has to import
rng = np.random.default_rng(int(sys.argv[3]) if sys.argv[3:] else 0)
for matrices, files in (("disk", WRITERS), ("dask", WRITERS), ("disk", [OURS])):
    n_lines = int(in_fork(matrices, files))
    assert found() == "new"
    # The swap is in the last few of our lines.
    points = rng.integers(1, n_lines, 5) if files is WRITERS else n_lines - rng.permutation(16)[:10]
    for stop_at in points:
        in_fork(matrices, files, stop_at)
        print(found(), flush=True)
