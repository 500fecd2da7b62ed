"""How data travels in the page: in deflated packs, which script/packs.js opens only when they are needed."""

import base64
import json
import zlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from isal import isal_zlib
from numpy.typing import ArrayLike


@dataclass
class Packs:
    texts: dict[str, str] = field(default_factory=dict)  # base 64, by the id of the element that holds it

    @property
    def n_bytes(self) -> int:
        return sum(map(len, self.texts.values()))

    def add_json(self, content: Any, name: str | None = None) -> str:
        text = json.dumps(content, separators=(",", ":"), allow_nan=False, default=_jsonable)
        return self.add(deflated(text.encode()), name)

    def add(self, packed: bytes, name: str | None = None) -> str:
        key = f"pack-{name or len(self.texts)}"
        self.texts[key] = base64.b64encode(packed).decode()
        return key


def deflated(content: bytes) -> bytes:
    return isal_zlib.compress(content, 2)


def deflated_codes(codes: bytes) -> bytes:
    """Quantised values hold no phrases to find, so looking only for runs packs them tighter than `deflated`."""
    packer = zlib.compressobj(strategy=zlib.Z_RLE)
    return packer.compress(codes) + packer.flush()


def numbers(values: ArrayLike, digits: int = 4) -> dict[str, str]:
    """Rounded numbers as one text, which unlike JSON can hold NaN and infinities. Whole numbers stay exact."""
    if (given := np.asarray(values)).dtype.kind in "iu":
        return {"numbers": json.dumps(given.tolist(), separators=(",", ":"))[1:-1]}
    array = np.asarray(values, float)
    whole = np.array_equal(array, np.rint(array), equal_nan=True)
    return {"numbers": (f"%.{15 if whole else digits}g," * len(array) % tuple(array.tolist()))[:-1]}


def packed_column(values: pd.Series) -> dict[str, Any]:
    """Numbers as they are. Anything else as its distinct texts in order, and a code for each row: -1 for none."""
    if values.dtype.kind in "fiu":
        return {"values": numbers(values.to_numpy(float, na_value=np.nan))}
    labels = as_labels(values.map({True: "yes", False: "no"}) if values.dtype.kind == "b" else values)
    return {"levels": list(labels.categories), "values": numbers(labels.codes)}


def as_labels(values: pd.Series) -> pd.Categorical:
    codes, distinct = pd.factorize(values.astype(str) if values.dtype == object else values)  # 1 is not True
    texts = pd.Series(distinct).astype(str)
    codes[values.isna().to_numpy()] = -1
    present = set(texts.iloc[np.flatnonzero(np.bincount(codes + 1)[1:])]) - {""}
    if isinstance(values.dtype, pd.CategoricalDtype):
        order = [name for name in dict.fromkeys(values.cat.categories.astype(str)) if name in present]
    elif values.dtype.kind in "fiu":
        order = sorted(present, key=float)
    else:
        order = sorted(sorted(present), key=str.casefold)
    levels = pd.Index(order, object)
    return pd.Categorical.from_codes(np.append(levels.get_indexer(texts), -1)[codes], levels)


def _jsonable(value: np.ndarray | np.generic) -> Any:
    if isinstance(value, np.generic) or value.dtype.kind not in "fiu":
        return value.tolist()
    return numbers(value) if value.ndim == 1 else list(value)
