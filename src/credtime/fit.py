"""What every model returns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from html import escape
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from credtime.arrays import Array
from credtime.runtime.machine import in_parallel, require_memory

N_DRAWS = 200
_FEWEST_DRAWS = 40
_DRAW_BYTES = 2**29
_VERDICT_COLOURS = {"good": "#009e73", "caution": "#e69f00", "unreliable": "#d55e00"}


class Finding(NamedTuple):
    """One thing that a check saw, in plain words: what was found and what to try."""

    level: Literal["note", "caution", "unreliable"]
    code: str
    message: str


ARBITRARY_DIRECTION = Finding(
    "caution",
    "no_root",
    "No root was given, so the direction of time is arbitrary. Set root= (--root) to an early cell, "
    "to 'column=value' or to a gene that is high at the start.",
)


@dataclass(frozen=True)
class Diagnostics(Mapping[str, Any]):
    """Whether to trust a fit. As a mapping it holds ``verdict``, ``messages`` and each of the measures.

    After `trajectory` it also holds ``shape``: ``"line"``, ``"tree"``, ``"loop"``, ``"graph"``, ``"forest"`` or
    ``"none"``.
    """

    findings: Sequence[Finding] = field(default_factory=list)
    measures: Mapping[str, float] = field(default_factory=dict)
    shape: str | None = None

    @property
    def verdict(self) -> str:
        """``"good"``, ``"caution"`` or ``"unreliable"``: the worst of the findings."""
        levels = {finding.level for finding in self.findings}
        return next((level for level in ("unreliable", "caution") if level in levels), "good")

    @property
    def messages(self) -> list[str]:
        return [finding.message for finding in self.findings]

    def has(self, code: str) -> bool:
        """Whether any finding has this code."""
        return any(finding.code == code for finding in self.findings)

    def without(self, *codes: str) -> "Diagnostics":
        """The same, less the findings with these codes."""
        return replace(self, findings=[finding for finding in self.findings if finding.code not in codes])

    def __add__(self, other: "Diagnostics") -> "Diagnostics":
        findings, measures = [*self.findings, *other.findings], {**self.measures, **other.measures}
        return Diagnostics(findings, measures, self.shape or other.shape)

    @property
    def _attributes(self) -> list[str]:
        return ["verdict", "messages"] if self.shape is None else ["verdict", "messages", "shape"]

    @property
    def _headline(self) -> str:
        return f"Verdict: {self.verdict}" if self.shape is None else f"Shape: {self.shape}. Verdict: {self.verdict}"

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name) if name in self._attributes else self.measures[name]

    def __iter__(self) -> Iterator[str]:
        return iter([*self._attributes, *self.measures])

    def __len__(self) -> int:
        return len(self.measures) + len(self._attributes)

    def __repr__(self) -> str:
        measures = ", ".join(f"{name} {value:.3g}" for name, value in self.measures.items())
        return "\n".join([f"{self._headline} ({measures})", *(f"- {message}" for message in self.messages)])


@dataclass(frozen=True, repr=False)
class Fit:
    """A fitted model.

    Attributes:
        model: The name of the function that made it.
        posterior: Draws in ArviZ's layout. ``posterior["pseudotime"]`` is chain × draw × cell.
        genes: A table indexed by gene, with every input gene.
        diagnostics: The verdict, its reasons and the measures behind it.
        settings: The arguments and the seed: enough to run it again.
        notes: The choices that were made on your behalf.
        sample_stats: Where a sampler ran, its log posterior ``lp`` and its other statistics, in ArviZ's layout.
    """

    model: str
    posterior: xr.Dataset
    genes: pd.DataFrame
    diagnostics: Diagnostics
    settings: Mapping[str, Any]
    notes: Sequence[str]
    sample_stats: xr.Dataset | None = None

    def __repr__(self) -> str:
        remarks = [f"- {text}" for text in (*self.diagnostics.messages, *self.notes)]
        return "\n".join([self._heading(), f"{self.diagnostics._headline}.", *remarks])

    def _repr_html_(self) -> str:
        """The summary that Jupyter shows. It sets no colour but the border's, so it reads on a dark theme too."""
        verdict = self.diagnostics.verdict
        doubts = [finding.message for finding in self.diagnostics.findings if finding.level != "note"]
        choices = [*self.notes, *(message for message in self.diagnostics.messages if message not in doubts)]
        measures = [f"{name}: {value:.3g}" for name, value in self.diagnostics.measures.items()]
        folded = {"What was chosen for you": choices, "Measures": measures}
        return (
            f'<div class="tex2jax_ignore mathjax_ignore" style="border-left: 6px solid {_VERDICT_COLOURS[verdict]}; '
            f'padding-left: 1em"><strong>{escape(self._heading())}</strong><br>{self.diagnostics._headline}'
            + _bullets(doubts)
            + "".join(f"<details><summary>{name}</summary>{_bullets(rows)}</details>" for name, rows in folded.items())
            + "</div>"
        )

    def _heading(self) -> str:
        chains, draws, cells = self.posterior["pseudotime"].shape
        return f"Fit of {self.model}: {cells:,} cells, {chains * draws:,} draws"


def _bullets(texts: Sequence[str]) -> str:
    return "<ul>" + "".join(f"<li>{escape(text)}</li>" for text in texts) + "</ul>"


@dataclass(frozen=True)
class Placement:
    """Where a model puts each cell. Every array has a row for each cell."""

    time: Array
    lower: Array
    upper: Array
    draws: Array  # cells × draws, float32, the draws of each chain together
    n_chains: int
    fates: pd.DataFrame | None = None  # cells × lineages; its index is ignored
    by_fold: Array | None = None  # cells × folds: the time when that fold of genes is left out
    fates_by_fold: Array | None = None  # cells × folds × routes, which are the lineages where nothing merges
    extras: Mapping[str, Array] = field(default_factory=dict)  # see `Posterior.extras`
    belonging: Array | None = None  # where it is judged, a cell that is outside has NaN in all the rest

    def pooled_times(self, rows: Array) -> Array:
        """A few draws of each of these cells, sorted: how the model spreads its times."""
        stride = -(-self.draws.shape[1] // 8)
        return np.sort(self.draws[rows, ::stride], axis=None)

    @classmethod
    def from_draws(cls, draws: Array, n_chains: int, **others: Any) -> "Placement":
        """The mean and the central 95% interval of cells × draws."""
        draws = np.ascontiguousarray(draws, np.float32)
        chunks = np.array_split(draws, len(draws) // 8192 + 1)
        lower, upper = np.concatenate(list(in_parallel(central_interval, chunks)), axis=1)
        time = draws.mean(axis=1, dtype=np.float64)
        return cls(time, np.minimum(lower, time), np.maximum(upper, time), draws, n_chains, **others)


def central_interval(draws: Array) -> Array:
    """The 2.5% and 97.5% points of each row, as 2 × rows. Sorting is several times faster than `np.quantile`."""
    ordered = np.sort(draws, axis=1)
    # These plotting positions give a new draw a 95% chance of falling inside, however few the draws.
    position = np.clip(np.array([0.025, 0.975]) * (draws.shape[1] + 1) - 1, 0, draws.shape[1] - 1)
    below, above = np.floor(position).astype(int), np.ceil(position).astype(int)
    return (ordered[:, below] + (position - below) * (ordered[:, above] - ordered[:, below])).T


def affordable_draws(n_cells: int, n_chains: int, wanted: int = N_DRAWS) -> int:
    """Draws for each chain: ``wanted`` in all, or fewer where they would pass 512 MiB. Refuses what cannot fit."""
    total = max(min(wanted, _DRAW_BYTES // (4 * n_cells)), _FEWEST_DRAWS)
    require_memory(
        n_cells * (4.0 * total + 400),
        f"The result for {n_cells:,} cells",
        "Fit a part of the cells, and place the others in batches with ct.tl.project.",
    )
    return -(-total // n_chains)
