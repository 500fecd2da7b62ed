"""What credtime raises and warns with."""

import warnings
from collections.abc import Iterable
from difflib import get_close_matches
from inspect import currentframe
from traceback import walk_stack


class InputError(ValueError):
    """The input cannot be used. The message says where, what was found and what to try."""


class FitWarning(UserWarning):
    """A result came back, but there is a reason to doubt it."""


def warn(message: str) -> None:
    """Raise a `FitWarning` at the line from which credtime was called."""
    inside = [frame.f_globals.get("__name__", "").startswith("credtime.") for frame, _ in walk_stack(currentframe())]
    warnings.warn(message, FitWarning, stacklevel=[*inside, False].index(False) + 1)


def listing(names: Iterable[object], most: int = 12) -> str:
    """Quote the first few names for a message."""
    quoted = [repr(str(name)) for name in names]
    more = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return (", ".join(quoted[:most]) or "none") + more


def nearest(name: object, candidates: Iterable[object]) -> str:
    """Quote the candidates most like ``name``, whatever their letter case."""
    wanted = str(name).casefold()
    by_folded = {str(candidate).casefold(): candidate for candidate in candidates}
    pool = list(by_folded)
    if len(pool) > 50_000:  # difflib would need many seconds for a million barcodes
        pool = [c for c in pool if c.startswith(wanted[:4]) or c.endswith(wanted[-6:])][:50_000]
    close = get_close_matches(wanted, pool, n=3, cutoff=0.5)
    return listing(by_folded[c] for c in close or list(by_folded)[:3])
