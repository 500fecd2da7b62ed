"""Limits that all iterations and all passes over a matrix share."""

from credtime.arrays import in_parts

MOST_ROUNDS = 30  # of an iteration

_VALUES_IN_A_TILE = 2**17  # which stay in the processor's cache


def tiles(n_rows: int, width: int) -> list[slice]:
    """Runs of rows, where the work holds ``width`` values for each. There is always one, even with no rows."""
    return in_parts(max(n_rows, 1), max(_VALUES_IN_A_TILE // max(width, 1), 64))
