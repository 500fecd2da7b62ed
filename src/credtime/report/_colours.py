"""Colours for lineages and labels."""

from collections.abc import Sequence

from credtime.labels import OUTSIDE, UNDECIDED
from credtime.store.palette import PALETTE


def colours_of(levels: Sequence[str], lineages: Sequence[str] = ()) -> list[str]:
    """A label that names a lineage has that lineage's colour, and the other labels have none of those."""
    own = {name: _colour(i) for i, name in enumerate(lineages) if name in levels}
    own |= {UNDECIDED: "#a6a6a6", OUTSIDE: "#dddddd"}  # the page gives the latter to any cell with no value
    taken = set(own.values())
    if len({*levels, *lineages}) <= len(PALETTE):  # so that no condition looks like a lineage
        taken |= set(map(_colour, range(len(lineages))))
    free = (colour for i in range(len(levels) + len(taken)) if (colour := _colour(i)) not in taken)
    return [own.get(name) or next(free) for name in levels]


def _colour(index: int) -> str:
    """The palette, then the palette lighter, darker and so on: lightness reads under any colour blindness."""
    turn, base = divmod(index, len(PALETTE))
    target, share = (255 if turn % 2 else 0), (0, 0.5, 0.45, 0.25, 0.22, 0.7, 0.7)[turn % 7]
    channels = bytes.fromhex(PALETTE[base][1:])
    return "#" + bytes(round(channel + share * (target - channel)) for channel in channels).hex()
