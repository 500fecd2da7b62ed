"""The id of a result."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from credtime.arrays import Array

FINGERPRINT = re.compile(r"id-[0-9a-f]{12}")


def fingerprint(value: Any) -> str:
    """It follows from the numbers in a value alone, so the same analysis gets the same one, under any names."""
    digest = hashlib.sha256()
    for numbers in _numbers(value):
        digest.update(numbers.tobytes())
    return f"id-{digest.hexdigest()[:12]}"


def _numbers(value: Any) -> Iterator[Array]:
    if isinstance(value, Mapping):
        for name in sorted(value):
            yield from _numbers(value[name])
    elif isinstance(value, pd.DataFrame):
        yield value.select_dtypes("number").to_numpy(float)
    elif np.asarray(value).dtype.kind in "fiub":
        yield np.asarray(value)
