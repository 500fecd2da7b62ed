"""The values in an R file, as a tree to pick from. It is parsed by rdata, and nothing in it is run."""

import bz2
import io
import lzma
import struct
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from isal import igzip
from rdata.parser import DEFAULT_ALTREP_MAP, CharFlags, RObject, RObjectInfo, RObjectType, parse_data
from rdata.parser._xdr import ParserXDR

from credtime.arrays import Array
from credtime.errors import InputError
from credtime.io._files import BYTES_FOR_A_NAME, limit_expansion
from credtime.runtime.machine import require_memory

ADVICE = "In R, keep fewer cells or layers (Seurat's DietSeurat), or save it as h5ad, which can stay on disk."

_PACKINGS: dict[bytes, Any] = {b"\x1f\x8b": igzip.open, b"BZ": bz2.open, b"\xfd7": lzma.open}
_BYTES_AT_ONCE = 2**22
_LONG_STRING = 256
_INT, _TWO_INTS = struct.Struct(">i"), struct.Struct(">ii")
# R's codes for an unbound value, the base namespace and a package, which rdata does not know. Only stored functions
# hold these, so anything that is written the same way can stand in.
_STAND_INS = {252: RObjectType.NILVALUE, 250: RObjectType.BASEENV, 248: RObjectType.NAMESPACE}
_HAS_ATTRIBUTES = 1 << 9
# The links of a call in compiled code, and how many values come before each one's content: a tag, and attributes.
_LINKS = {RObjectType[name].value: n for name, n in {"LIST": 1, "LANG": 1, "ATTRLIST": 2, "ATTRLANG": 2}.items()}
_LATIN1 = CharFlags.LATIN1.value


@dataclass(frozen=True)
class RValue:
    """Any R value. A missing slot or element is a value too, and is false."""

    node: Any = None

    def __bool__(self) -> bool:
        # An S4 slot that holds NULL holds a symbol that stands for it.
        return self.node is not None and self.node.info.type not in (RObjectType.NILVALUE, RObjectType.SYM)

    def __getitem__(self, name: str) -> "RValue":
        """A slot of an S4 object, or an attribute."""
        return self._attributes.get(name, RValue())

    @cached_property
    def _attributes(self) -> dict[str, "RValue"]:
        return dict(_pairs(self.node.attributes)) if self else {}

    @property
    def classes(self) -> list[str]:
        """What R's class() would say."""
        if self["class"]:
            return list(self["class"].array())
        kinds = {"VEC": "list", "STR": "character", "REAL": "numeric", "INT": "integer", "CLO": "function"}
        kind = self.node.info.type.name if self else "NULL"
        return ["matrix" if self["dim"] else kinds.get(kind, kind)]

    def parts(self) -> list["RValue"]:
        """The elements of a list."""
        return [_value(node) for node in self.node.value] if self and self.node.info.type is RObjectType.VEC else []

    def named(self) -> dict[str, "RValue"]:
        """The elements of a list, or the variables of an environment, by name."""
        if self and self.node.info.type is RObjectType.ENV:
            chains = [self.node.value.frame, *(self.node.value.hash_table.value or ())]
            return dict(pair for chain in chains for pair in _pairs(chain))
        names = self["names"].array() if self["names"] else map(str, range(1, len(self.parts()) + 1))
        return dict(zip(names, self.parts(), strict=False))

    @property
    def is_vector(self) -> bool:
        return bool(self) and self.node.info.type.name in ("STR", "REAL", "INT", "LGL")

    @property
    def is_numeric(self) -> bool:
        return self.is_vector and self.node.info.type is not RObjectType.STR

    def array(self) -> Array:
        """A vector's plain values. Whole numbers and logicals with an NA among them are masked."""
        if not self.is_vector:
            return np.empty(0, object)
        values = self.node.value
        if isinstance(values, list):
            return np.array([_text(item.value, item.info.gp) for item in values], object)
        return values

    def take(self) -> Array:
        """`array`, for a large vector that is needed once: the tree lets go of it."""
        values = self.array()
        if self.is_vector:
            self.node.value = np.empty(0)
        return values

    def column(self, length: int = 0) -> Any:
        """A vector as pandas holds it, or None for anything else, such as runs that do not add up to ``length``."""
        if self["lengths"] and (runs := self["values"].column()) is not None:  # Bioconductor's Rle
            return runs.repeat(self["lengths"].array()) if self["lengths"].array().sum() == length else None
        if not self.is_vector:
            return None
        values = self.array()
        if self["levels"]:
            levels = pd.Categorical(self["levels"].array())  # a level may be NA
            order = [level for level in self["levels"].array() if level is not None]
            labels = levels.take(np.ma.filled(values, 0) - 1, allow_fill=True)
            return labels.set_categories(order, ordered="ordered" in self.classes)
        if values.dtype == object:
            return pd.Categorical(values)
        if np.ma.is_masked(values):
            numbers = np.ma.filled(values.astype(float), np.nan)
            values = pd.array(numbers, "boolean") if values.dtype == bool else numbers
        if "Date" in self.classes:
            return pd.Categorical(pd.to_datetime(values, unit="D").strftime("%Y-%m-%d"))
        return values


def parse_r_file(path: Path) -> dict[str, RValue]:
    """The objects of a workspace by name, or the one object of an .rds file under the name ''."""
    room = _Room(path)
    with ExitStack() as opened:
        stream = opened.enter_context(path.open("rb"))
        for _ in range(2):  # GEO gzips files that R has packed already
            if unpack := _PACKINGS.get(stream.peek(2)[:2]):
                stream = io.BufferedReader(opened.enter_context(unpack(stream, "rb")), 2**16)
        is_workspace = stream.peek(2).startswith(b"RD")
        if is_workspace:
            stream.readline()  # such as RDX3
        layout = stream.peek(2)[:2]
        if layout == b"X\n":
            stream.read(2)
            root = _StreamParser(stream, room).parse_all().object
            stream.read(1)  # reaching the end verifies the checksum
        elif layout in (b"A\n", b"A\r", b"B\n"):
            data = b"".join(map(room.counted, iter(partial(stream.read, _BYTES_AT_ONCE), b"")))
            root = parse_data(data, altrep_constructor_dict=room.compact_forms(), extension=".rds").object
        else:
            raise InputError(
                f"{path} starts with {stream.read(12)!r}, and is no R file in a packing that credtime reads. "
                "Save it with saveRDS(object, file), leaving compress as it is."
            )
    return dict(_pairs(root)) if is_workspace else {"": _value(root)}


class _Room:
    """Counts what a file unpacks to. Beside its packing, R stores 1:n as three numbers."""

    def __init__(self, path: Path) -> None:
        self.path, self._stored, self._used = path, path.stat().st_size, 0.0

    def take(self, n_bytes: float) -> None:
        self._used += max(n_bytes, 0)
        limit_expansion(self.path, self._used, self._stored)

    def counted(self, data: bytes) -> bytes:
        self.take(len(data))
        return data

    def compact_forms(self) -> dict[bytes, Any]:
        """For each of R's compact forms of a vector, what expands it."""
        return {
            **DEFAULT_ALTREP_MAP,
            b"compact_intseq": partial(self._sequence, RObjectType.INT, np.int32),
            b"compact_realseq": partial(self._sequence, RObjectType.REAL, np.float64),
            b"wrap_list": DEFAULT_ALTREP_MAP[b"wrap_real"],
            b"deferred_string": self._as_character,
        }

    def _sequence(self, kind: RObjectType, dtype: Any, state: Any) -> tuple[RObjectInfo, Array]:
        length, start, step = state.value
        self.take(8 * length)
        return _info(kind), (start + step * np.arange(int(length))).astype(dtype)

    def _as_character(self, state: Any) -> tuple[RObjectInfo, Array]:
        """R stores as.character(numbers) as the numbers. rdata would turn an NA among them into text."""
        self.take(BYTES_FOR_A_NAME * len(state.value[0].value))
        numbers = np.ma.filled(state.value[0].value.astype(float), np.nan).tolist()
        text = [None if np.isnan(number) else f"{number:.15g}" for number in numbers]
        return _info(RObjectType.STR), np.array(text, object)


class _StreamParser(ParserXDR):
    """rdata's parser, fed from a stream. On its own it holds the file three times, and each string as a tree."""

    def __init__(self, stream: io.BufferedReader, room: _Room) -> None:
        super().__init__(memoryview(b""), expand_altrep=True, altrep_constructor_dict=room.compact_forms())
        self._stream, self._path, self._room = stream, room.path, room
        self._put_back: list[int] = []

    def parse_int(self) -> int:
        return self._put_back.pop() if self._put_back else _INT.unpack(self.parse_string(4))[0]

    def parse_string(self, length: int) -> bytes:
        if len(data := self._stream.read(length)) < length:
            raise EOFError("it ends in the middle of a value")
        return data

    def _parse_array_values(self, dtype: Any, length: int) -> Array:
        n_bytes = length * np.dtype(dtype).itemsize
        if length == -1:
            raise InputError(f"{self._path} holds a vector of over 2 billion values, which is the limit. {ADVICE}")
        self._room.take(n_bytes)
        if n_bytes > _BYTES_AT_ONCE:
            require_memory(1.5 * n_bytes, f"Reading the rest of {self._path}", ADVICE)
        values = np.empty(length, dtype)
        for part in np.array_split(values, n_bytes // _BYTES_AT_ONCE + 1):
            part[:] = np.frombuffer(self.parse_string(part.nbytes), values.dtype.newbyteorder(">"))
        return values

    def parse_R_object(self, reference_list: Any = None, *_: Any, **__: Any) -> Any:
        references = [] if reference_list is None else reference_list
        flags = self.parse_int()
        self._room.take(BYTES_FOR_A_NAME)
        code = flags & 0xFF
        if code in (RObjectType.STR.value, RObjectType.RAW.value):
            length = self.parse_int()
            values = self._strings(length) if code == RObjectType.STR.value else self._parse_array_values("u1", length)
            attributes = self.parse_R_object(references) if flags & _HAS_ATTRIBUTES else None
            return RObject(_info(RObjectType(code), has_attributes=attributes is not None), values, attributes)
        if code == RObjectType.WEAKREF.value:
            empty = RObject(_info(RObjectType.NILVALUE), None, None)
            references.append(empty)
            empty.attributes = self.parse_R_object(references) if flags & _HAS_ATTRIBUTES else None
            return empty
        self._put_back.append(_STAND_INS[code].value if code in _STAND_INS else flags)
        return super().parse_R_object(references)

    def _parse_bytecode(self, reference_list: Any, *_: Any, **__: Any) -> Any:
        """Step over a compiled function, as R's serialize.c lays it out. rdata loses its place in most real ones."""
        self.parse_int()  # how many calls are shared
        self._skip_code(reference_list)

    def _skip_code(self, references: list[Any]) -> None:
        self.parse_R_object(references)
        for _ in range(self.parse_int()):
            if (kind := self.parse_int()) == RObjectType.BCODE.value:
                self._skip_code(references)
            else:
                self._skip_constant(kind, references)

    def _skip_constant(self, kind: int, references: list[Any]) -> None:
        while kind in _LINKS or kind == RObjectType.BCREPDEF.value:
            if kind == RObjectType.BCREPDEF.value:
                _position, kind = self.parse_int(), self.parse_int()
            for _ in range(_LINKS[kind]):
                self.parse_R_object(references)
            self._skip_constant(self.parse_int(), references)
            kind = self.parse_int()
        if kind == RObjectType.BCREPREF.value:
            self.parse_int()
        else:
            self.parse_R_object(references)

    def _strings(self, n_strings: int) -> Array:
        self._room.take(8 * n_strings)
        read, strings = self._stream.read, []
        for _ in range(n_strings):
            flags, length = _TWO_INTS.unpack(read(8))
            if length > _LONG_STRING:
                self._room.take(length)
            strings.append(_text(None if length < 0 else read(length), flags >> 12))
        return np.array(strings, object)


def _info(kind: RObjectType, *, has_attributes: bool = False) -> RObjectInfo:
    return RObjectInfo(kind, object=False, attributes=has_attributes, tag=False, gp=0, reference=0)


def _text(data: bytes | None, flags: int) -> str | None:
    return None if data is None else data.decode("latin-1" if flags & _LATIN1 else "utf-8", "replace")


def _value(node: Any) -> RValue:
    return RValue(node.referenced_object or node)


def _pairs(node: Any) -> Iterator[tuple[str, RValue]]:
    """The names and values of a linked list."""
    while node is not None and node.info.type is RObjectType.LIST:
        name = _value(node.tag).node.value
        yield str(_text(name.value, name.info.gp)), _value(node.value[0])
        node = node.value[1]
