"""The names of lineages, kept apart from each other and from our own words."""

import re
from collections.abc import Collection, Sequence

ROOT = "root"  # a start that the user did not name
TRUNK = "trunk"  # the segment that all lineages share
LOOP = "loop"  # the one segment of a loop
UNDECIDED = "undecided"  # the lineage of a cell whose fate is not sure
OUTSIDE = "outside"  # the lineage of a cell that does not belong to the fit
ALL = "all"  # in a table with a row for each lineage, the row for all of them
CLOCK = "clock"  # ends the name of the column of ages
DECIDED = 0.9  # a cell is labelled with a lineage when its fate is at least this sure
MOST_LINEAGES = 64  # or routes, that are fitted or tested
RESERVED = (TRUNK, UNDECIDED, OUTSIDE, ALL)

_UNSTORABLE = ("", ".", "..", "_index", ".zattrs", ".zgroup", ".zarray", "zarr.json")  # as names in h5ad or Zarr
_OWN_ENDINGS = re.compile(r"(?:lineage_)*(?:lower|upper|start|end|(?:level|time)(?:_lower|_upper)?)")


def storable_name(label: str) -> str:
    """The label as the name of a column in a file, where a slash would make a path."""
    name = re.sub(r"[/\\\x00]", "_", label)
    return f"lineage_{name}" if name in _UNSTORABLE else name


def distinct_names(wanted: Sequence[str], markers: Sequence[str], taken: Collection[str] = ()) -> list[str]:
    """Each lineage's wanted name or, with none, its marker. The first keeps a name that several want."""
    names: list[str] = []
    for number, (label, marker) in enumerate(zip(wanted, map(str, markers), strict=True), 1):
        name = storable_name(label or marker or f"lineage_{number}")
        if name in (*names, *taken, *RESERVED) and label and marker:
            name = storable_name(f"{name}_{marker}")
        while name in (*names, *taken, *RESERVED):
            name += f"_{number}"
        names.append(name)
    return names


def segment_name(lineages: Sequence[str], taken: Collection[str]) -> str:
    """A segment is named after the lineages that share it, and not as anything that is ``taken``."""
    if len(lineages) == 1:
        return lineages[0]
    name = " + ".join(lineages) if len(lineages) <= 3 else f"{lineages[0]} + {len(lineages) - 1} more"
    while name in taken:
        name += " (shared)"
    return name


def lineage_column(stem: str, lineage: str) -> str:
    """Such as ``effect_Beta``. For a lineage called "upper" it is ``effect_lineage_upper``, to spare the interval."""
    return f"{stem}_lineage_{lineage}" if _OWN_ENDINGS.fullmatch(lineage) else f"{stem}_{lineage}"


def plain_term(term: str) -> str:
    """Such as "diet = fat" for ``diet[T.fat]``."""
    return re.sub(r"\[T\.(.*?)\](?=:|$)", r" = \1", term)


def unquoted(message: str) -> str:
    """One of our messages as prose, without Python's spelling of names and lists."""
    message = re.sub(r"obs\[(.+?)\] == ", r"\1 = ", message).replace(", ...", " and others")
    return re.sub(r"""(?<!\w)(['"])(.*?)\1(?!\w)""", r"\2", message)


def names_in(text: str, lineages: Collection[str]) -> list[str]:
    """The lineages of a list such as "Alpha, Beta". A name may itself hold a comma."""
    either = "|".join(map(re.escape, sorted(lineages, key=len, reverse=True)))
    return re.findall(rf"(?:^|(?<=, ))({either})(?=, |$)", text)
