"""Times as people write them: ``D-2``, ``24hpf``, ``E14.5`` and then ``P7``, ``30 min`` and then ``2 days``."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from credtime.arrays import Array

_DAYS = {"second": 1 / 86400, "minute": 1 / 1440, "hour": 1 / 24, "day": 1, "week": 7, "month": 30.4, "year": 365.25}
_AFTER = {
    "second": "s|secs?|seconds?",
    "minute": "mins?|minutes?|mpf|mpi",
    "hour": "h|hrs?|hours?|hp[a-z]|hapf",
    "day": "d|days?|dp[a-z]|div",
    "week": "w|wks?|weeks?|wp[a-z]|pcw|gw",
    "month": "mos?|mths?|months?",
    "year": "y|yo|yrs?|years?",
    "m": "m",  # minutes or months
}
_BEFORE = {
    "hour": "h|hr|hours?|hp[fi]",
    "day": "d|days?|div|dp[a-z]|e|ed|gd|p|pn|pnd",
    "week": "w|wk|weeks?|pcw|gw",
    "month": "months?",
    "year": "years?",
}
_PRENATAL, _POSTNATAL = ("e", "ed", "gd", "dpc", "pcw", "wpc", "gw"), ("p", "pn", "pnd")
_FIRST = "baseline|pre|before|start|control|ctrl|ctl|mock|naive|untreated|unstim(?:ulated)?|uninjured|uninfected"
_LATER = ("juvenile", "young", "adult", "aged", "old")
_WORDS = ("early", "mid", "middle", "intermediate", "late")

_NUMBER = r"\d+(?:\.\d+)?"
_AMOUNT = rf"(?P<low>{_NUMBER})(?: ?(?:-|to) ?(?P<high>{_NUMBER})(?![\d.]))?"
_SIGN = r"(?P<sign>[-+<>]|minus|neg)?"
_GAP = "[ _.]*"
_UNIT_AFTER = re.compile(rf"(?<![a-z\d.]){_SIGN}{_AMOUNT}[ _-]?(?P<unit>{'|'.join(_AFTER.values())})(?![a-z])")
_UNIT_BEFORE = re.compile(rf"(?<![a-z])(?P<unit>{'|'.join(_BEFORE.values())}){_GAP}{_SIGN}[ _]?{_AMOUNT}")
_NO_UNIT = re.compile(rf"(?P<before>\D*?){_SIGN} ?{_AMOUNT}(?P<after>\D*)")


class _Moment(NamedTuple):
    amount: float
    unit: str = ""  # a key of _AFTER
    word: str = ""  # the unit as written
    dash: bool = False  # a dash that follows a letter, and may be a minus or a hyphen


def times_of(labels: Sequence[str]) -> Array | None:
    """A number for each label, in the commonest unit, or None where their order is not clear."""
    texts = [_plain(label) for label in labels]
    numbers = np.asarray(pd.to_numeric(pd.Index(texts), errors="coerce"), float)
    if not np.isnan(numbers).any():
        return numbers
    if all(re.match(r"\d{4}-\d\d-\d\d", text) for text in texts):
        dates = pd.to_datetime(pd.Index(labels), errors="coerce", format="ISO8601", utc=True)
        return None if dates.hasnans else np.asarray((dates - dates.min()) / pd.Timedelta(days=1))
    if set(texts) <= set(_WORDS):
        return np.array([_WORDS.index(text) for text in texts], float)
    is_first = np.array([re.fullmatch(_FIRST, text) is not None for text in texts])
    is_later = np.isin(texts, _LATER)
    timed = [text for text, other in zip(texts, is_first | is_later, strict=True) if not other]
    found = _with_units(timed) if timed else None
    found = _with_one_pattern(timed) if found is None else found
    if found is None:
        return None
    step, times = np.ptp(found) / len(found) or 1.0, np.empty(len(texts))
    times[~is_first & ~is_later] = found
    times[is_first] = 0 if found.min() > 0 else found.min() - step
    times[is_later] = [found.max() + step * (1 + _LATER.index(text)) for text in texts if text in _LATER]
    return times


def _plain(label: str) -> str:
    text = re.sub("[\u2010-\u2015\u2212]", "-", label.strip().lower())
    text = re.sub(r"^(?:newborn|neonatal|neonate|birth)$", "p0", text)
    text = re.sub(r"(?<=\d)[,p](?=\d{1,2}(?!\d))|(?<=^e\d)_(?=[27]?5$)|(?<=^e\d\d)_(?=[27]?5$)", ".", text)
    return re.sub(r"(?<=\d[dhw])(?=\d)", " ", text)  # 1d12h


def _amount(found: re.Match[str]) -> float:
    """The middle of a range. A bound lies just beyond its number."""
    low, high = float(found["low"]), float(found["high"] or found["low"])
    if found["sign"] in ("-", "minus", "neg"):
        return -low
    return (low + max(low, high)) / 2 + {"<": -1e-3, ">": 1e-3}.get(found["sign"], 0)


def _has_dash(found: re.Match[str]) -> bool:
    at = found.start("sign")
    return found["sign"] == "-" and (found.string[at - 1 : at].isalpha() or found.string[at + 1] == " ")


def _signed(moments: list[_Moment]) -> Array:
    """``day-1, day-3`` has hyphens, since every label has one. ``D-2, D0, D2`` has a minus."""
    hyphens = all(moment.dash for moment in moments)
    unsigned = [moment.dash and (hyphens or moment.word in _PRENATAL + _POSTNATAL) for moment in moments]
    amounts = np.array([moment.amount for moment in moments])
    return np.where(unsigned, np.abs(amounts), amounts)


def _with_one_pattern(texts: list[str]) -> Array | None:
    """Labels that differ only in their number, such as ``T1`` or ``8-cell``."""
    found = [match for text in texts if (match := _NO_UNIT.fullmatch(text))]
    patterns = {tuple(re.sub(r"[\W_]|s$", "", match[part]) for part in ("before", "after")) for match in found}
    if len(found) < len(texts) or len(patterns) != 1:
        return None
    return _signed([_Moment(_amount(match), dash=_has_dash(match)) for match in found])


def _with_units(texts: list[str]) -> Array | None:
    moments = [moment for text in texts if (moment := _moment(text))]
    units = Counter(moment.unit for moment in moments if moment.unit)
    if len(moments) < len(texts) or not units or (len(units) > 1 and any(m.amount and not m.unit for m in moments)):
        return None
    days = _days_in(set(units))
    if days is None:
        return None
    usual = days[units.most_common(1)[0][0]]
    times = _signed(moments) * [days.get(moment.unit, usual) / usual for moment in moments]
    prenatal = np.array([moment.word in _PRENATAL for moment in moments])
    if prenatal.any() and not prenatal.all():
        # Beside days of gestation, a plain "day 3" may count from conception or from birth.
        if any(m.unit == "day" and m.word not in _PRENATAL + _POSTNATAL for m in moments):
            return None
        times[~prenatal] += times[prenatal].max() + 1 / usual
    return times


def _moment(text: str) -> _Moment | None:
    if found := list(_UNIT_AFTER.finditer(text)):
        units = [_unit(match["unit"], _AFTER) for match in found]
        if len(found) == 1:
            return _Moment(_amount(found[0]), units[0], found[0]["unit"])
        lengths = np.array([_DAYS.get(unit, _DAYS["minute"]) for unit in units])
        total = lengths @ [_amount(match) for match in found] / lengths[0]
        return _Moment(total, units[0]) if (np.diff(lengths) < 0).all() and units[0] != "m" else None
    found = list(_UNIT_BEFORE.finditer(text))
    found = [match for match in found if match["unit"] != "p"] or found  # P1_D7 is a patient's seventh day
    if len(found) == 1:
        return _Moment(_amount(found[0]), _unit(found[0]["unit"], _BEFORE), found[0]["unit"], _has_dash(found[0]))
    return _Moment(float(text)) if re.fullmatch(rf"-?{_NUMBER}", text) else None


def _unit(word: str, spellings: dict[str, str]) -> str:
    return next(unit for unit, pattern in spellings.items() if re.fullmatch(pattern, word))


def _days_in(units: set[str]) -> dict[str, float] | None:
    """The length of each unit. A bare ``m`` is minutes beside hours, and months beside weeks or years."""
    short, long = units & {"second", "hour", "month"}, units & {"week", "year", "minute"}
    if "m" in units and len(units) > 1 and bool(short) == bool(long):
        return None
    return _DAYS | {"m": _DAYS["minute" if short else "month"]}
