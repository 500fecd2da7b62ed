"""Single-precision exp and log1p for kernels. The C library's cannot be vectorised, and take ten times as long."""

from collections.abc import Callable
from typing import Any

import numpy as np

from credtime.runtime.kernel import kernel as _kernel
from credtime.runtime.kernel import subroutine

f32 = np.float32
FAST = {"contract", "reassoc", "nsz", "arcp"}
kernel: Callable[..., Callable[..., Any]] = _kernel(fastmath=FAST)
_inlined = subroutine(fastmath={"contract"}, forceinline=True)


@_inlined
def exp(x: np.float32) -> np.float32:
    """eˣ for x ≤ 0, held above e⁻⁴⁰ because subnormal numbers would slow every product that follows."""
    x = x if x > f32(-40) else f32(-40)
    power = np.int32(x * f32(1.442695041) - f32(0.5))
    r = x - f32(power) * f32(0.693147181)
    series = f32(1 / 6) + r * (f32(1 / 24) + r * (f32(1 / 120) + r * f32(1 / 720)))
    return (f32(1) + r * (f32(1) + r * (f32(0.5) + r * series))) * np.int32((power + 127) << 23).view(f32)


@_inlined
def log1p(x: np.float32) -> np.float32:
    """log(1 + x) for x ≥ 0, from 1 + x = 2ᵖ·m with m near 1, and the series of 2·atanh((m − 1)/(m + 1))."""
    bits = f32(f32(1) + x).view(np.int32)
    power = np.int32(np.int32(bits - 0x3F3504F3) >> 23)
    rest = x if power == 0 else np.int32(bits - (power << 23)).view(f32) - f32(1)
    s = rest / (f32(2) + rest)
    q = s * s
    return f32(power) * f32(0.693147181) + s * (f32(2) + q * (f32(2 / 3) + q * (f32(2 / 5) + q * f32(2 / 7))))
