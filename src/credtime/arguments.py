"""Checks of plain arguments, which every public function words alike."""

from collections.abc import Collection, Iterable, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from credtime.errors import InputError, listing


def as_names(given: object) -> list[str]:
    """One name, several or None, as a list of text."""
    if given is None:
        return []
    if isinstance(given, str) or not isinstance(given, Iterable):
        return [str(given)]
    return [str(name) for name in (given.ravel() if isinstance(given, np.ndarray) else given)]


def require_count(argument: str, value: object, fewest: int = 1, most: int | None = None) -> None:
    if not isinstance(value, Integral) or int(value) < fewest or (most is not None and int(value) > most):
        limit = "up" if most is None else f"to {most:,}"
        raise InputError(f"{argument}={value!r} is not a whole number from {fewest} {limit}.")


def require_choice(argument: str, value: object, choices: Collection[object]) -> None:
    if value not in list(choices):
        raise InputError(f"{argument}={value!r} is not one of {listing(choices)}.")


def chosen_names(names: list[str], wanted: str | Sequence[str] | None, argument: str) -> list[str]:
    chosen = names if wanted is None else as_names(wanted)
    if not chosen or not set(chosen) <= set(names):
        raise InputError(f"{argument}={wanted!r} is not among {listing(names)}.")
    return chosen


def as_gamma_prior(argument: str, value: Any, example: str) -> tuple[float, float]:
    try:
        shape, rate = map(float, value)
    except (TypeError, ValueError):
        shape = rate = np.nan
    if not (0 < shape < np.inf and 0 < rate < np.inf):
        raise InputError(f"{argument}={value!r} is not a shape and a rate, both positive. Give a pair like {example}.")
    return shape, rate
