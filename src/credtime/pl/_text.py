"""Text that is printed as it was written, and made to fit a width. All lengths are in points."""

import re
from functools import lru_cache

from matplotlib import cbook
from matplotlib.font_manager import FontProperties
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

_SPACE = re.compile(r"(?<![=<]) (?![=<] )")  # at which a line may break: not within "q = 0.01"
LINE = 1.25  # the height of a line, as a share of the font's size
_SMALLEST = 5.0  # what journals allow
_HINTING = 1.05  # on a screen, letters are rounded up to whole pixels


def literal(text: object, most: int = 60) -> str:
    """A user's name as matplotlib will print it: not as mathematics, not hidden from legends, not too long."""
    name = " ".join("".join(c if c.isprintable() else " " for c in str(text)).split())
    name = without_middle(name, most)
    # A legend drops labels that start with an underscore, so a zero-width space goes first.
    return ("\u200b" if name.startswith("_") else "") + name.replace("$", r"\$")


def time_label(key: str) -> str:
    return {"pseudotime": "Pseudotime", "pseudotime_clock": "Age"}.get(key) or literal(key)


def resized(font: FontProperties, size: float) -> FontProperties:
    """The font at this size, but no larger than it was, and still large enough to read."""
    own, font = font.get_size_in_points(), font.copy()
    font.set_size(min(own, max(size, _SMALLEST, 0.6 * own)))
    return font


def width(text: str, font: FontProperties) -> float:
    font = font.copy()  # as a key of the cache, it must not change
    return _HINTING * sum(_letter_width(letter, font) for letter in text.replace(r"\$", "$"))


def shortened(text: str, font: FontProperties, most: float) -> str:
    """The middle goes, since names that start alike often differ at the end."""
    plain, short = text.replace(r"\$", "$"), text
    letters = len(plain)
    while letters > 1 and (found := width(short, font)) > most:
        letters = max(min(letters - 1, int(letters * most / found) + 1), 1)
        short = without_middle(plain, letters).replace("$", r"\$")
    return short


def fit_text(artist: Text, text: str, font: FontProperties, most: float, n_lines: int) -> None:
    """Give the artist this text, wrapped, and a little smaller where that may save a line."""
    widest = max(width(line, font) for line in text.split("\n"))
    if widest > most:
        font = resized(font, font.get_size_in_points() * max(most / widest, 0.83) - 0.05)
    artist.set(text=_wrapped(text, font, most, n_lines), fontsize=font.get_size_in_points())


def _wrapped(text: str, font: FontProperties, most: float, n_lines: int) -> str:
    """Broken between words, and shortened if that takes more than ``n_lines``."""
    if cbook.is_math_text(text):  # a formula that the user has put there
        return text
    lines: list[str] = []
    for paragraph in text.split("\n"):
        first, *words = _SPACE.split(paragraph)
        lines.append(first)
        for word in words:
            if width(f"{lines[-1]} {word}", font) <= most:
                lines[-1] += f" {word}"
            else:
                lines.append(word)
    if len(lines) > n_lines:
        lines[n_lines - 1 :] = [" ".join(lines[n_lines - 1 :])]
    return "\n".join(shortened(line, font, most) for line in lines)


def without_middle(text: str, most: int) -> str:
    if len(text) <= most:
        return text
    tail = most * 2 // 5
    return text[: most - 1 - tail] + "…" + text[len(text) - tail :]


@lru_cache(maxsize=4096)
def _letter_width(letter: str, font: FontProperties) -> float:
    """With the space that it takes between two others."""
    between, without = (text_to_path.get_text_width_height_descent(x, font, False)[0] for x in (f"|{letter}|", "||"))
    return float(between - without)
