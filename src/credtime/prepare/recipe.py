"""All that is done to the data before a model sees it: learnt from some cells, and then applied to any."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.errors import InputError, listing
from credtime.fit import Finding
from credtime.numerics.limits import tiles
from credtime.prepare.cells import Cells
from credtime.prepare.components import learn_components
from credtime.prepare.coordinates import N_COMPONENTS, LinearMap
from credtime.prepare.formula.design import Formula
from credtime.prepare.gene_maps import Ring
from credtime.prepare.genes import GeneChoice, assign_folds, choose_genes, describe_expression
from credtime.prepare.nuisance.batches import describe_effects
from credtime.prepare.nuisance.columns import Rows, learn_nuisance, replay_nuisance
from credtime.prepare.sampling import LARGE_SAMPLE_CELLS, SAMPLE_CELLS, cell_keys, first_by_key, interspersed
from credtime.prepare.values.expression import Expression
from credtime.runtime.blocks import Block, Blocks, nonzeros
from credtime.symbols import gene_symbols

_PCA_VALUES = 5_000_000  # that are not zero. A deeper cell says more, so fewer are needed


@dataclass(frozen=True)
class Measurements:
    """What an AnnData holds of its cells, checked."""

    obs: pd.DataFrame
    gene_names: pd.Index
    expression: Expression | None  # None where there are only embeddings
    embeddings: Mapping[str, Array] = field(default_factory=dict)  # those that the user named
    candidates: Mapping[str, Array] = field(default_factory=dict)  # integrated ones, used if the genes bear them out
    position: Array | None = None  # in new cells, of each of a recipe's genes, or -1
    batches: str = ""  # a formula of the columns that name batches, to adjust for unless the user says otherwise

    @cached_property
    def symbols(self) -> pd.Index:
        """The genes as people know them: for messages, for names of lineages, and to recognise well-known genes."""
        return self.gene_names if self.expression is None else gene_symbols(self.expression.var)


@dataclass(frozen=True)
class Preparation:
    """What a model, and the user, ask of a recipe."""

    seed: int = 0
    genes: GeneChoice = field(default_factory=GeneChoice)
    adjust: Formula | None = None
    n_sample: int = SAMPLE_CELLS  # cells that the model learns from
    named: Sequence[Array] = ()  # masks of cells, some of each of which must be in the sample
    among: Array | None = None  # a mask of the cells to learn from, if not all
    gathered: Array = field(default_factory=lambda: np.zeros(0, np.intp))  # cells of rare states, to learn from too
    components: bool = True  # give each gene fold its coordinates
    closed: bool = False  # the process is a cycle
    columns: Mapping[str, Array] = field(default_factory=dict)  # without components, those to take of each embedding
    keep_counts: bool = False  # show the model counts as they are, not their logs


class Prepared(NamedTuple):
    data: Measurements
    choice: GeneChoice
    recipe: "Recipe"
    cells: Cells  # all of them, as lazy blocks
    sample: Cells  # in memory, in random order
    used: Array  # the positions of the recipe's genes among all
    fold: Array  # of every gene, used or not
    settings: dict[str, Any]  # the choices that the gene tests inherit
    notes: list[str]
    findings: list[Finding]
    ring: Ring | None = None

    def knowing(self, columns: Mapping[str, Array]) -> "Prepared":
        """With these further columns, given for every cell, in `Cells.known`."""
        of_sample = {name: values[self.sample.position] for name, values in columns.items()}
        return self._replace(cells=self.cells.knowing(**columns), sample=self.sample.knowing(**of_sample))

    @property
    def status(self) -> Array:
        """For every gene, ``"ok"`` if it is used, or why it is not."""
        assert self.data.expression is not None
        status = self.choice.status(self.data.expression)
        status[status == "ok"] = "less variable"
        status[self.used] = "ok"
        return status


@dataclass(frozen=True)
class Recipe:
    """Scale, depth, genes, nuisance and components. It holds nothing by cell, so it can be stored and replayed."""

    adjust: Mapping[str, Any]  # the nuisance design
    gene_folds: Array
    gene_means: Array  # at which a gene that new cells lack is held
    expression: Mapping[str, Any] | None = None  # the layer, scale, depth and genes
    maps: tuple[LinearMap, ...] = ()  # to each fold's coordinates
    given: Sequence[str] = ()  # embeddings that are used as they are
    columns: Mapping[str, Array] = field(default_factory=dict)  # of those embeddings, where not all are taken
    keep_counts: bool = False

    @classmethod
    def learn(cls, data: Measurements, wanted: Preparation) -> Prepared:
        asked = wanted.adjust is not None
        expression = data.expression
        nuisance, stored, rows = learn_nuisance(data.obs, wanted.adjust if asked else data.batches)
        keys = cell_keys(data.obs.index, wanted.seed)
        among = np.arange(len(keys)) if wanted.among is None else np.flatnonzero(wanted.among)
        chosen = among[first_by_key(keys[among], wanted.n_sample, [cells[among] for cells in wanted.named])]
        # Components are learned from the other end of the order. Cells that shaped them score too high on them, so
        # where most cells did not, neither should those that shape the curves.
        for_pca = among[keys[among].argsort()[-LARGE_SAMPLE_CELLS:]] if wanted.components else among[:0]
        read = np.isin(np.arange(len(keys)), np.r_[chosen, for_pca, wanted.gathered])
        used, block, notes = _read_genes(expression, wanted, read)
        n_values = max(np.count_nonzero(nonzeros(block)[2]), 1)
        for_pca = for_pca[-max(_PCA_VALUES * block.shape[0] // n_values, wanted.n_sample) :]
        chosen, for_pca = (interspersed(rows, wanted.gathered) for rows in (chosen, for_pca))
        fold = assign_folds(data.gene_names, used, wanted.seed) if len(used) else np.zeros(len(data.gene_names), int)
        recipe = cls(
            adjust=stored,
            gene_folds=fold[used],
            gene_means=np.full(block.shape[0], 1 / block.shape[0], np.float32) @ block,
            expression=None if expression is None else describe_expression(expression, used),
            given=list(wanted.columns),
            columns=wanted.columns,
            keep_counts=wanted.keep_counts and expression is not None and expression.scale == "counts",
        )
        cells = recipe._cells(data, used, rows, keys)
        in_memory = cells.take(read, loaded=None if recipe.keep_counts else block)
        row = np.cumsum(read) - 1
        settings: dict[str, Any] = {"adjust": nuisance.formula or ("" if asked else None)}
        if expression is not None:
            settings |= {"layer": expression.layer, "scale": expression.scale}
            notes = [*expression.notes, *notes]
        notes += nuisance.notes if asked else []
        sample = in_memory.take(row[chosen])
        prepared = Prepared(data, wanted.genes, recipe, cells, sample, used, fold, settings, notes, [])
        if not wanted.components:
            return prepared
        others = None if np.array_equal(for_pca, chosen) else in_memory.take(row[for_pca])
        return _with_components(prepared, others, wanted)

    def apply(self, data: Measurements, seed: int) -> Cells:
        """New cells, treated as those of the fit were. A batch that the fit never saw counts as the average one."""
        position = np.zeros(0, np.intp) if data.position is None else data.position
        cells = self._cells(data, position, replay_nuisance(data.obs, self.adjust), cell_keys(data.obs.index, seed))
        if self.maps and 2 + len(self.adjust["centre"]) + cells.embedded.shape[1] != len(self.maps[0].from_side):
            raise InputError(f"obsm[{listing(self.given)}] has another number of columns than in the reference.")
        return cells

    def first(self, sizes: Sequence[int]) -> "Recipe":
        """Keep only so many of each fold's coordinates."""
        return replace(self, maps=tuple(each.first(size) for each, size in zip(self.maps, sizes, strict=True)))

    def to_state(self) -> dict[str, Any]:
        return vars(self) | {"maps": {str(fold): vars(each) for fold, each in enumerate(self.maps)}}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Recipe":
        maps = tuple(LinearMap(**state["maps"][str(fold)]) for fold in range(len(state["maps"])))
        return cls(**{**state, "maps": maps, "given": list(state["given"])})

    def embedded(self, data: Measurements) -> Array:
        """The columns of the embeddings that are used as they are."""
        return np.hstack(
            [np.zeros((len(data.obs), 0), np.float32), *(self._embedding(data, key) for key in self.given)]
        )

    def _cells(self, data: Measurements, position: Array, nuisance: Rows, keys: Array) -> Cells:
        n_cells = len(data.obs)
        present = position >= 0
        expression = data.expression
        if expression is None:
            values = _no_genes(n_cells)
            size = np.ones(n_cells)
        else:
            genes = position[present]
            size = expression.relative_depth
            values = expression.values.columns(genes) if self.keep_counts else expression.logged(genes)
        return Cells(
            values=values,
            present=present,
            gene_folds=self.gene_folds,
            position=np.arange(n_cells),
            keys=keys,
            size=size,
            nuisance=nuisance.of_cell,
            distinct=(nuisance.distinct - self.adjust["centre"]).astype(np.float32),
            embedded=self.embedded(data),
            maps=tuple(each.lacking(~present, self.gene_means) for each in self.maps),
        )

    def _embedding(self, data: Measurements, key: str) -> Array:
        values = {**data.candidates, **data.embeddings}[key]
        if key not in self.columns:
            return values
        if (needed := self.columns[key].max() + 1) > values.shape[1]:
            raise InputError(
                f"obsm[{key!r}] has {values.shape[1]} columns, and the fit used {needed}. "
                "Map the new cells into the reference's embedding."
            )
        return values[:, self.columns[key]]


def _with_components(prepared: Prepared, for_pca: Cells | None, wanted: Preparation) -> Prepared:
    data = prepared.data
    asked = wanted.adjust is not None
    formula = prepared.settings["adjust"]
    names = data.symbols[prepared.used]
    found = learn_components(prepared.sample, for_pca, data, names, wanted.seed, asked=asked, closed=wanted.closed)
    recipe = replace(prepared.recipe, maps=found.maps, given=found.given)
    notes = prepared.notes + found.notes
    if formula and found.effects:
        notes.append(describe_effects(found.effects, formula, asked=asked))
    return prepared._replace(
        recipe=recipe,
        cells=replace(prepared.cells, maps=found.maps, embedded=recipe.embedded(data)),
        sample=replace(found.sample, maps=found.maps),
        settings=prepared.settings | {"use_rep": found.embeddings or None, "batch": found.batch},
        notes=notes,
        ring=found.ring,
    )


def _no_genes(n_cells: int) -> Blocks:
    """Empty blocks, which still share the cells out among the threads."""
    edges = np.array([*(rows.start for rows in tiles(n_cells, N_COMPONENTS)), n_cells])
    return Blocks([partial(np.zeros, (size, 0), np.float32) for size in np.diff(edges)], edges, 0, 0)


def _read_genes(expression: Expression | None, wanted: Preparation, read: Array) -> tuple[Array, Block, list[str]]:
    if expression is None:
        return np.zeros(0, np.intp), np.zeros((read.sum(), 0), np.float32), []
    used, logged, notes = choose_genes(expression, wanted.genes, read, wanted.seed)
    return used, logged.load(), notes
