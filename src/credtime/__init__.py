"""Pseudotime with error bars that hold."""

import lazy_loader

from credtime.runtime import numba_cache

__version__ = "0.3.0"

numba_cache.writable_folder()

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
