"""Survival columns as people write them, and the covariate that they make."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.errors import InputError, listing
from credtime.fit import Finding
from credtime.models.interactions.weibull import Imputed, Weibull, fit_weibull, impute
from credtime.prepare.formula.design import column, numbers

TimeUnit: TypeAlias = Literal["days", "weeks", "months", "years"]

_IN_A_YEAR = {"days": 365.25, "weeks": 52.18, "months": 12.0, "years": 1.0}
_LONGEST_LIFE = 115
_FEW_EVENTS = 20
_EVENT = {"true", "yes", "y", "dead", "died", "death", "deceased", "event", "relapse", "relapsed", "progression"}
_CENSORED = {"false", "no", "n", "alive", "living", "censored", "censor", "no event", "censored/alive"}


class Survival(NamedTuple):
    name: str  # of the covariate
    values: Array  # E[log time] for each cell
    obs: dict[str, Array]
    state: dict[str, Any]
    notes: list[str]
    findings: list[Finding]


def read_survival(
    obs: pd.DataFrame, columns: Sequence[str], age: str | None, unit: TimeUnit | None, donors: Array | None, seed: int
) -> Survival:
    """Fit the Weibull, counting each donor once, and impute the censored times."""
    state: dict[str, Any] = {"time": columns[0], "event": columns[1], "age": age, "unit": unit}
    event, state["from_one"], note = _read_events(column(obs, columns[1], "survival"))
    time, limit = _read_times(obs, state)
    if not event.any():
        raise InputError(
            f"survival: column {columns[1]!r} has no event in any of its {len(event):,} rows, so no time can be "
            "imputed. Check its coding."
        )
    _refuse(obs, np.full(len(time), not time.any()), columns[0], "is zero", "Give the times of follow-up.")
    notes = [note]
    state["shortest"] = time[time > 0].min() / 2
    if (at_once := event & (time == 0)).any():
        notes.append(
            f"survival: {columns[0]!r} is zero for the events of {listing(obs.index[at_once], 5)}, and is taken "
            f"as {state['shortest']:g}."
        )
        time = np.where(at_once, state["shortest"], time)
    patients = np.arange(len(time))
    if donors is not None:
        patients = np.unique(donors, return_index=True)[1]
        differs = (time != time[patients][donors]) | (event != event[patients][donors])
        _refuse(obs, differs, columns[0], "or its event differs from the rest of the sample", "Give each sample one.")
    weibull = fit_weibull(time[patients], event[patients], np.random.default_rng(seed))
    imputed = impute(weibull, time, event, limit)
    state |= weibull._asdict() | {"seen": time[patients], "happened": event[patients]}
    findings = []
    if (n_events := event[patients].sum()) < _FEW_EVENTS:
        message = (
            f"Only {n_events} of the {len(patients):,} survival times end in an event, so the imputed ones rest on "
            "the Weibull's shape. Check it with ct.pl.weibull."
        )
        findings.append(Finding("caution", "few_events", message))
    return Survival(f"log({columns[0]})", imputed.log_mean, _as_obs(imputed), state, notes, findings)


def stored_survival(obs: pd.DataFrame, state: Mapping[str, Any]) -> Array:
    """E[log time] of new cells under a stored Weibull, or NaN where they have no survival columns."""
    if state["time"] not in obs or state["event"] not in obs:
        return np.full(len(obs), np.nan)
    event = _read_events(obs[state["event"]], bool(state["from_one"]))[0]
    time, limit = _read_times(obs, state)
    time = np.where(event & (time == 0), state["shortest"], time)
    return impute(Weibull(state["shape"], state["scale"]), time, event, limit).log_mean


def _as_obs(imputed: Imputed) -> dict[str, Array]:
    return {"survival": imputed.median, "survival_lower": imputed.lower, "survival_upper": imputed.upper}


def _read_times(obs: pd.DataFrame, state: Mapping[str, Any]) -> tuple[Array, Array]:
    """The times, and the longest that each could have become."""
    time = numbers(obs, state["time"], "survival")
    _refuse(obs, ~np.isfinite(time), state["time"], "is missing or infinite", "Fill it in, or leave those rows out.")
    _refuse(obs, time < 0, state["time"], "is negative", "Correct it, or leave those rows out.")
    if state.get("age") is None:
        return time, np.full(len(time), np.inf)
    if state.get("unit") not in _IN_A_YEAR:
        raise InputError(f"age= needs the unit of {state['time']!r}. Set time_unit= to one of {listing(_IN_A_YEAR)}.")
    age = numbers(obs, state["age"], "age")
    limit = (_LONGEST_LIFE - np.nan_to_num(age)) * _IN_A_YEAR[state["unit"]]
    advice = "Give ages in years at the start of follow-up, and check time_unit=."
    _refuse(
        obs,
        (age < 0) | (limit <= time),
        state["age"],
        f"is negative, or passes {_LONGEST_LIFE} years during follow-up,",
        advice,
    )
    return time, limit


def _read_events(values: pd.Series, from_one: bool | None = None) -> tuple[Array, bool, str]:
    codes, labels = pd.factorize(values, use_na_sentinel=False)
    words = pd.Index(labels.astype(object)).map(str).str.strip().str.casefold().str.replace(r"^\d:", "", regex=True)
    codings = np.asarray(pd.to_numeric(words, errors="coerce"), float)
    if from_one is None:  # R's convention
        from_one = 2 in codings and 0 not in codings
    happened = words.isin(_EVENT) | (codings == 1 + from_one)
    unknown = ~(happened | words.isin(_CENSORED) | (codings == from_one))
    if unknown.any():
        raise InputError(
            f"survival: column {values.name!r} holds {listing(labels[unknown], 4)} in rows "
            f"{listing(values.index[unknown[codes]], 5)}. Code it as 1 for an event and 0 for a censored time."
        )
    return (
        happened[codes],
        from_one,
        f"survival: in {values.name!r}, an event is read from {listing(labels[happened])}.",
    )


def _refuse(obs: pd.DataFrame, bad: Array, name: str, fault: str, advice: str) -> None:
    if bad.any():
        raise InputError(f"survival: column {name!r} {fault} in rows {listing(obs.index[bad], 5)}. {advice}")
