"""The probability that one thing comes before another, from joint draws of their times."""

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.runtime.machine import require_memory

MOST_BY_DEFAULT = 2_000


def precedence(draws: Array, names: pd.Index, period: float | None) -> pd.DataFrame:
    require_memory(20.0 * len(draws) ** 2, f"A table of {len(draws):,} by {len(draws):,}", "Name fewer.")
    before = np.zeros((len(draws), len(draws)))
    for row, own in enumerate(draws):
        ahead = draws - own
        if period:
            ahead -= period * np.rint(ahead / period)
        before[row] = np.sign(ahead).mean(axis=1) / 2 + 0.5  # a tie counts half
    return pd.DataFrame(before, names, names)
