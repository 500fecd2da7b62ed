"""What every model is to the engine."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from credtime.arrays import Array
from credtime.engine.posterior import Posterior
from credtime.fit import N_DRAWS, Diagnostics, Placement
from credtime.prepare.cells import Cells
from credtime.prepare.recipe import Preparation, Prepared
from credtime.runtime.blocks import dense

State: TypeAlias = Mapping[str, Any]  # nested mappings of arrays, tables, numbers and text, with nothing by cell


def by_number(states: Iterable[State]) -> dict[str, State]:
    """A list of states as a mapping, which h5ad can store."""
    return {str(number): state for number, state in enumerate(states)}


def in_order(stored: State) -> list[State]:
    """The inverse of `by_number`."""
    return [stored[str(number)] for number in range(len(stored))]


@dataclass(frozen=True)
class Hints:
    """What the user knows. Every array but ``genes`` and ``root_parts`` has an entry for each cell."""

    root: Array | None = None  # a mask
    starts: Mapping[str, Array] = field(default_factory=dict)  # where the user names several, the root's parts
    ends: Mapping[str, Array] = field(default_factory=dict)  # masks, by name
    capture: Array | None = None  # the times of collection; for `trajectory`, NaN where one is not known
    labels: Array | None = None  # for naming what is found, never for finding it
    genes: Array = field(default_factory=lambda: np.zeros(0, np.intp))  # among all, those that pointed at these cells
    root_parts: Mapping[str, Array] = field(default_factory=dict)  # of a short list of roots, positions among all cells

    @property
    def named(self) -> list[Array]:
        return [cells for cells in (self.root, *self.starts.values(), *self.ends.values()) if cells is not None]

    @property
    def each_start(self) -> list[Array]:
        return list(self.starts.values()) or ([] if self.root is None else [self.root])

    def without(self, cells: Array) -> Self:
        """These cells are named by no hint."""
        starts, ends = ({name: own & ~cells for name, own in each.items()} for each in (self.starts, self.ends))
        return replace(self, root=None if self.root is None else self.root & ~cells, starts=starts, ends=ends)

    def take(self, rows: Array) -> Self:
        per_cell = {name: getattr(self, name) for name in ("root", "capture", "labels")}
        taken = {name: values[rows] for name, values in per_cell.items() if values is not None}
        starts, ends = ({name: cells[rows] for name, cells in each.items()} for each in (self.starts, self.ends))
        return replace(self, starts=starts, ends=ends, **taken)


@dataclass(frozen=True)
class Summary:
    """What a fit tells the user, besides the cells' times."""

    diagnostics: Diagnostics
    genes: pd.DataFrame | None = None  # every input gene, with a boolean column ``used``
    notes: Sequence[str] = ()
    parameters: xr.Dataset | None = None  # by chain and draw, to join the posterior
    obs: Mapping[str, Array] = field(default_factory=dict)  # each stored as ``key_name``
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)  # for ``uns[key]``, and not for projected cells


class Fitted(ABC):
    """Curves that can place any cell. They may come in several equally likely versions, such as a sampler's draws."""

    genes_seen: Array  # a mask of the recipe's genes; the only source of `held_out`
    closed: bool = False  # time is a phase on [0, 1)
    lineages: Sequence[str] = ()
    routes: Sequence[str] = ()  # the columns of a posterior's fates, where several may lead to one lineage
    span: tuple[float, float] = (-np.inf, np.inf)  # of its times
    calibrated: bool = True  # its intervals are to be widened to the error that `Calibration` measures
    directed: bool = False  # the direction of time is meant, even without a root
    n_versions: int = 1
    n_draws: int = N_DRAWS  # for each cell, where memory allows
    n_chains: int = 1  # each an equal run of the versions
    n_coordinates: Sequence[int] = ()  # how many of each fold's it reads, if not all
    advice: ClassVar[Mapping[str, str]] = {}  # what to try with this model, by the code of a common finding

    @abstractmethod
    def posterior(self, cells: Cells) -> Iterator[Posterior]:
        """p(time | cell) under each version, for cells in memory. No cell's may depend on its company."""

    @abstractmethod
    def reversed(self) -> Self:
        """A fresh fit with time running the other way. One whose shape settles its direction returns itself."""

    @abstractmethod
    def to_state(self) -> dict[str, Any]:
        """All that `Model.restore` needs."""

    def checks(self) -> Diagnostics:
        return Diagnostics()

    def summarise(self, prepared: Prepared, placed: Placement, hints: Hints) -> Summary:
        """Called once, on a fresh fit of all the genes. ``placed`` and ``hints`` cover every cell."""
        return Summary(self.checks())

    def conclude(self, diagnostics: Diagnostics) -> Diagnostics:
        """The model's last word on all that was found, by the common checks and by its own."""
        findings = [
            finding._replace(message=f"{finding.message} {self.advice.get(finding.code, '')}".strip())
            for finding in diagnostics.findings
        ]
        return replace(diagnostics, findings=findings)

    def read(self, obs: pd.DataFrame) -> dict[str, Array]:
        """`Cells.known` for new cells."""
        return {}

    def features_and_nuisance(self, cells: Cells, order: Array) -> tuple[Array, Array]:
        """For `Calibration`: what the fit read of cells in memory, with even noise, and the columns it allowed for."""
        return np.hstack([dense(cells.matrix), cells.embedded], dtype=np.float32), cells.design

    def widened(self, factor: float) -> Self:
        """The fit, told by how much `Calibration` widened a typical cell's interval."""
        return self

    def sized_for(self, n_cells: int) -> Self:
        """The fit with as many versions and draws as suit this many cells."""
        return self

    def sampled(self, cells: Cells, rng: np.random.Generator) -> Placement | None:
        """The fit's own cells as a sampler drew them jointly with the curves, to stand in for `place`."""
        return None

    def pool_fates(self, by_chain: Array) -> Array:
        """From cells × chains × routes to cells × lineages."""
        total = np.einsum("icl->il", by_chain, dtype=np.float64)  # quicker than a mean over a middle axis
        return np.divide(total, by_chain.shape[1], out=total)

    def slots(self, placed: Placement) -> dict[str, Any]:
        """Entries to store beside the times: ``obs`` and ``obsm`` as ``key_name``, and ``tables`` in ``uns[key]``."""
        return {"obsm": dict(placed.extras)}


class Model(ABC):
    """A frozen dataclass of a model's settings."""

    reads_all_cells: ClassVar[bool] = False  # `fit` is given every cell as lazy blocks, and not the sample
    keeps_stages: ClassVar[bool] = False  # it takes out a batch's effect and leaves the batch as late as it is
    selects_cells: ClassVar[bool] = False  # it leaves out those that do not belong, and gathers rare ones
    spare_genes: ClassVar[float] = 0  # the share of a fit's genes that new cells may lack

    @property
    def preparation(self) -> Preparation:
        """What it asks of the recipe. The seed, ``adjust``, the mask and the named cells are filled in."""
        return Preparation(components=False)

    def adapted(self, prepared: Prepared) -> "Model":
        """The model to fit, now that the recipe has looked at the data."""
        return self

    @abstractmethod
    def fit(self, cells: Cells, hints: Hints, rng: np.random.Generator) -> Fitted: ...

    @classmethod
    @abstractmethod
    def restore(cls, state: State) -> Fitted:
        """The inverse of `Fitted.to_state`."""

    @classmethod
    def for_folds(cls, settings: State, state: State) -> "Model":
        """The model of a stored fit, to be fitted without each fold of genes."""
        return cls(**{each.name: settings[each.name] for each in fields(cls) if each.name in settings})  # type: ignore[arg-type]

    def plan(self, folds: Sequence[Cells], hints: Hints, rng: np.random.Generator) -> Sequence[Hints]:
        """Under `GeneFolds`, the hints for each fold's fit, from a look at all the folds together."""
        return [hints] * len(folds)

    def reconcile(self, fits: Sequence[Any], folds: Sequence[Cells], hints: Sequence[Any]) -> Fitted:
        """Under `GeneFolds`, make one `FittedFolds` of the fits, which are in the order of ``folds`` and ``hints``."""
        from credtime.engine.folds import FittedFolds, pointed_alike

        return FittedFolds(pointed_alike(fits, folds, hints[0]))
