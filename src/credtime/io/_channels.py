"""Which channels of a cytometer measure a marker, and which describe the event or the run."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from credtime.arrays import Array

_SCATTER = r"[vb]?[fs]sc\d*([\W_].*)?|(fs|ss|bsc)([\W_].*)?|light[\W_]?loss.*|(forward|side)[\W_]scatter.*"
_EVENT_LENGTH = r"(event|cell)[\W_]?length"
_INSTRUMENT = re.compile(
    rf"""{_SCATTER}|{_EVENT_LENGTH}|time([\W_].*|stamp)?|clock|t[lm]sw|hdr-\w+|(event|cell)[\W_]?(\#|num\w*|count|id)
    |(trigger[\W_])?pulse[\W_]?width|center|offset|width|residual|amplitude|file[\W_]?num\w*|sample[\W_]?id
    |bead[\W_]?dist|bc[\W_]separation\w*|mahalanobis\w*|af-?[ahw]?""",
    re.IGNORECASE | re.VERBOSE,
)
# Whole words of a label, so that DNAM-1, BCL2 and PI3K stay markers.
_STAIN = re.compile(
    r"""(?<![a-z0-9])(dna[\W_]?\d?(?![\W_]?pk)|intercalator|hoechst\d*|dapi|draq\d|7[\W_]?aad|pi(?![\W_]?3)|propidium
    |sytox|to-?pro|cis[\W_]?(platin|pt)|viab\w*|live|dead|livedead|l[/_-]?d|zombie\w*|ghost|fv[sd]\d*|aqua
    |bc[\W_]?\d*|barcod\w*|mcb\d*|beads?\d*|eq\d?|bckg\d*|background|blank|empty|autofluor\w*)(?![a-z0-9])""",
    re.IGNORECASE | re.VERBOSE,
)
_METAL = re.compile(r"\(?([A-Z][a-z]?|BCKG)(\d{2,3})\)?D[id]")
# Palladium barcodes, the iridium that stains DNA, and what the gas and the water bring.
_NEVER_AN_ANTIBODY = {"Pd", "Ir", "Ar", "Xe", "Cs", "Ba", "Pb", "BCKG"}
_FEWEST_BARCODES = 3


def are_markers(channels: Sequence[str], labels: Sequence[str]) -> Array:
    """``channels`` are the machine's names, and ``labels`` the experimenter's, which may be empty."""
    targets = [_target(channel, label) for channel, label in zip(channels, labels, strict=True)]
    metals = [found[1] if (found := _METAL.match(channel)) else None for channel in channels]
    on_metals = Counter(target for target, metal in zip(targets, metals, strict=True) if metal and target)
    is_labelled = any(not _STAIN.search(target) for target in on_metals)

    def is_marker(channel: str, target: str, metal: str | None) -> bool:
        if _INSTRUMENT.fullmatch(channel) or _STAIN.search(target or channel) or metal in _NEVER_AN_ANTIBODY:
            return False
        if metal:  # one antibody on several metals, such as CD45, is a barcode
            return on_metals[target] < _FEWEST_BARCODES if target else not is_labelled
        # A pulse's area stands for the dye. Its height says the same again, and its width tells doublets.
        return not channel.endswith("-W") and not (channel.endswith("-H") and f"{channel[:-1]}A" in channels)

    return np.array(list(map(is_marker, channels, targets, metals)), bool)


def is_mass_cytometry(channels: Sequence[str]) -> bool:
    return any(map(_METAL.match, channels))


def is_cytometry(headings: Sequence[str]) -> bool:
    """Whether a table was exported from a cytometer's file."""
    return any(re.fullmatch(rf"[fs]sc-[ahw]|{_EVENT_LENGTH}", heading, re.IGNORECASE) for heading in headings)


def _target(channel: str, label: str) -> str:
    """The label without the channel's own isotope: 'CD3' of '170Er_CD3', and nothing of '138Ba'."""
    if metal := _METAL.match(channel):
        label = re.sub(rf"{metal[2]}{metal[1]}|\(?{metal[1]}{metal[2]}\)?(D[id])?", "", label)
    return label.strip(" _-")
