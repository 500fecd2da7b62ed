"""The decorators of the loops that every run needs. Compiling those is most of the first run's time.

Such a loop allocates nothing, and fills the caller's arrays. That spares numba its counting of references, so it
compiles sooner and runs faster. Each use of ``min``, ``max`` or an array expression would be compiled by itself.
"""

from collections.abc import Callable
from typing import Any

import numba

_LEAN: dict[str, Any] = {"_nrt": False, "no_cfunc_wrapper": True, "no_rewrites": True, "error_model": "numpy"}


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """A loop that Python calls. It is cached, and other threads run meanwhile."""
    return numba.njit(cache=True, nogil=True, **_LEAN, **options)


def subroutine(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """A function that only kernels may call: from Python, it would crash."""
    options["no_cpython_wrapper"] = True
    return numba.njit(**_LEAN, **options)
