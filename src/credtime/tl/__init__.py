"""Tools: each reads an AnnData, fits or tests, and writes its result back."""

from typing import Any

import lazy_loader

from credtime.models.registry import MODELS

_listed, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name in __all__ or name not in MODELS:
        return _listed(name)
    from credtime.tl._registered import public_function

    return public_function(name)
