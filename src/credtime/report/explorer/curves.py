"""Every gene's fitted curves, at as many times as the page has room for."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from credtime.arrays import Array
from credtime.report._packs import Packs, deflated_codes
from credtime.report.explorer.expression import CHUNK
from credtime.runtime.machine import in_parallel

N_TIMES = 33  # for curves that are computed for the page

_MOST_TIMES, _FEWEST_TIMES = 51, 6
_FEWEST_TIMES_WITH_BANDS = 17
_TOP_CODE = 255
_BYTES_PER_CODE = 0.7  # once deflated and in base 64


@dataclass(frozen=True)
class Courses:
    """A curve for each gene in each group of cells, on the scale of the cells' logged values."""

    times: Array  # groups × times
    bands: list[Array]  # the mean, then any lower and upper limits: each genes × groups × times, NaN where unfitted
    caption: str
    in_counts: bool = False  # the values still need log(1 + x)


@dataclass(frozen=True)
class Split:
    """Groups of cells, such as lineages or conditions, that each get a curve."""

    content: dict[str, Any]  # for script/courses.js
    courses: Courses | None = None


def pack_courses(courses: Courses, packs: Packs, most_bytes: int) -> dict[str, Any]:
    """Where room is short the curves get fewer points, and then lose their bands."""
    n_genes, n_groups, n_times = courses.bands[0].shape
    room = int(most_bytes / _BYTES_PER_CODE / (n_genes * n_groups))
    bands = courses.bands if room >= len(courses.bands) * _FEWEST_TIMES_WITH_BANDS else courses.bands[:1]
    count = min(n_times, _MOST_TIMES, max(room // len(bands), _FEWEST_TIMES))
    kept = np.linspace(0, n_times - 1, count).round().astype(int)

    def chunk(start: int) -> tuple[bytes, Array, Array]:
        values = np.stack([band[start : start + CHUNK][..., kept] for band in bands], axis=1)
        return _quantised(np.log1p(values) if courses.in_counts else values)

    codes, lows, steps = zip(*in_parallel(chunk, range(0, n_genes, CHUNK)), strict=True)
    names = [packs.add(packed) for packed in codes]
    caption = courses.caption + (", with 95% bands." if len(bands) > 1 else ".")
    layout = {"packs": names, "times": courses.times[:, kept], "nBands": len(bands), "caption": caption}
    return layout | {"low": np.concatenate(lows), "step": np.concatenate(steps)}


def _quantised(values: Array) -> tuple[bytes, Array, Array]:
    """Deflated codes from 1 up, with 0 for a gap. Smooth curves deflate best as steps from one time to the next."""
    flat = values.reshape(len(values), -1)
    mean = values[:, 0].reshape(len(values), -1)
    # A band that flares where cells are few must not take the codes that the curve needs.
    reach = np.maximum(2 * (np.fmax.reduce(mean, axis=1) - np.fmin.reduce(mean, axis=1)), 1)
    low = np.maximum(np.fmin.reduce(flat, axis=1), np.fmin.reduce(mean, axis=1) - reach)
    high = np.minimum(np.fmax.reduce(flat, axis=1), np.fmax.reduce(mean, axis=1) + reach)
    step = np.maximum(high - low, 1e-9) / (_TOP_CODE - 1)
    scaled = np.clip(1 + np.rint((flat - low[:, None]) / step[:, None]), 1, _TOP_CODE)
    codes = np.nan_to_num(scaled).astype(np.uint8).reshape(values.shape)
    return deflated_codes(np.diff(codes, axis=-1, prepend=np.uint8(0)).tobytes()), low, step
