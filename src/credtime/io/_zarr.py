"""A Zarr store as it was when it was opened, as an open file is on a POSIX system."""

import asyncio
import gc
import json
import os
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import suppress
from functools import cache, partial, wraps
from pathlib import Path
from typing import Any

from zarr.abc.store import Store
from zarr.storage import LocalStore

from credtime.errors import InputError
from credtime.io._files import stamp
from credtime.io._in_place import MATRIX_SLOTS, changed, open_stores, protect

_METADATA = ("zarr.json", ".zarray", ".zmetadata")


class Snapshot(Store):
    """The files that the folder held. A save to its path moves them aside, and sets ``root`` to their new place."""

    supports_writes = supports_deletes = supports_partial_writes = False
    supports_listing = True

    def __init__(self, path: Path) -> None:
        super().__init__(read_only=True)
        self.path = self.root = path
        self.files = {file.relative_to(path).as_posix(): stamp(file) for file in _files(path, path)}
        self.lease: object = None  # keeps the folder that the files were moved to
        for key in self.files:
            if key.rpartition("/")[2] in _METADATA:
                json.loads((path / key).read_bytes(), object_hook=partial(_refuse_pickle, path))

    def hold(self) -> None:
        """For a store whose matrices stay on disk."""
        open_stores[id(self)] = self
        protect(self.path)
        _refuse_to_clear_open_stores()

    async def get(self, key: str, prototype: Any = None, byte_range: Any = None) -> Any:
        """Zarr takes None for a chunk of zeros, so only a file that never was there may give that."""
        if key not in self.files:
            return None
        root = self.root
        with suppress(FileNotFoundError):
            value = await LocalStore(root, read_only=True).get(key, prototype, byte_range)
            if value is not None and stamp(root / key) == self.files[key]:
                return value
        raise changed(self.path)

    async def get_partial_values(self, prototype: Any, key_ranges: Iterable[tuple[str, Any]]) -> list[Any]:
        return await asyncio.gather(*(self.get(key, prototype, byte_range) for key, byte_range in key_ranges))

    async def exists(self, key: str) -> bool:
        return key in self.files

    async def list_prefix(self, prefix: str) -> AsyncIterator[str]:
        for key in self.files:
            if key.startswith(prefix):
                yield key

    async def list_dir(self, prefix: str) -> AsyncIterator[str]:
        for name in dict.fromkeys(key.partition("/")[0] for key in self.below(prefix)):
            yield name

    def list(self) -> AsyncIterator[str]:
        return self.list_prefix("")

    def below(self, folder: str) -> Iterator[str]:
        """The files in a folder of the store and in its subfolders, named from there."""
        prefix = f"{folder.strip('/')}/".lstrip("/")
        return (key.removeprefix(prefix) for key in self.files if key.startswith(prefix))

    async def set(self, key: str, value: Any) -> None:
        self._check_writable()

    async def delete(self, key: str) -> None:
        self._check_writable()

    def __eq__(self, other: object) -> bool:
        return self is other

    def __deepcopy__(self, _: Any) -> "Snapshot":
        return self

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"lease": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.hold()

    def __str__(self) -> str:
        return self.path.as_uri()


def _files(store: Path, folder: Path) -> Iterator[Path]:
    """A link could pass any local file off as a chunk. One to a folder could also lead in a circle."""
    for entry in os.scandir(folder):
        file = Path(entry)
        if entry.is_symlink() and (entry.is_dir() or not file.resolve().is_relative_to(store)):
            raise InputError(
                f"{file} is a link to {file.readlink()}, and credtime reads only the store that you name. "
                "If you trust it, make a copy without links: cp -rL."
            )
        if entry.is_dir():
            yield from _files(store, file)
        elif entry.is_file():
            yield file


def _refuse_pickle(store: Path, settings: dict[str, Any]) -> dict[str, Any]:
    """Of Zarr's codecs, this one runs what a chunk tells it to."""
    if settings.get("id") == "pickle" or settings.get("name") == "numcodecs.pickle":
        raise InputError(f"{store} holds pickled values, which could run code. Save it again with AnnData.write_zarr.")
    return settings


@cache
def _refuse_to_clear_open_stores() -> None:
    """HDF5 will not empty a file that is open. Zarr would, for any writer that goes round `protect`."""

    def refusing(remove: Any) -> Any:
        @wraps(remove)
        async def remove_unless_open(store: LocalStore, *args: str, **keywords: str) -> None:
            folder = store.root.joinpath(*args, *keywords.values()).resolve()
            if _is_in_use(folder):
                gc.collect()  # an AnnData that was let go may linger in a cycle
            if _is_in_use(folder):
                raise InputError(
                    f"{folder} cannot be cleared, since an AnnData still reads its matrices from there. "
                    "Save with adata.write_zarr(path), or load them first with adata = adata.to_memory()."
                )
            await remove(store, *args, **keywords)

        return remove_unless_open

    for name in ("clear", "delete_dir"):
        setattr(LocalStore, name, refusing(getattr(LocalStore, name)))


def _is_in_use(folder: Path) -> bool:
    """Annotations are in memory, so they may be rewritten in place."""
    for store in list(open_stores.values()):
        if store.root.is_relative_to(folder):
            return True
        if folder.is_relative_to(store.root):
            inside = folder.relative_to(store.root)
            if inside.parts[0] in MATRIX_SLOTS and any(store.below(inside.as_posix())):
                return True
    return False
