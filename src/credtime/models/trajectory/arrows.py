"""Which way each segment of a fit runs, by its unspliced counts."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.errors import listing
from credtime.fit import Finding
from credtime.genes.core.null import LEVEL
from credtime.genes.leads import Layers, Lead, Splicing
from credtime.prepare.sampling import first_by_key

_CELLS_TO_HALVE = 100
_CELLS_IN_ALL, _CELLS_OF_A_SEGMENT = 20_000, 500  # the most in all, unless a segment would get fewer than so many
_NAMED_GENES = 5


@dataclass(frozen=True)
class Arrows:
    """Some cells of each segment, with their layers in memory."""

    splicing: Splicing
    segment: pd.Categorical
    by_fold: Array  # cells × folds
    fold_of_gene: Array
    closed: bool

    @classmethod
    def of(
        cls, layers: Layers, segment: pd.Categorical, by_fold: Array, fold_of_gene: Array, keys: Array, closed: bool
    ) -> Self:
        """Cells with no segment or no time are left out. The others are chosen by their random ``keys``."""
        codes = np.where(np.isfinite(by_fold).all(axis=1), segment.codes, -1)
        groups = [np.flatnonzero(codes == code) for code in range(len(segment.categories))]
        count = max(_CELLS_IN_ALL // len(groups), _CELLS_OF_A_SEGMENT)
        rows = np.concatenate([cells[first_by_key(keys[cells], count)] for cells in groups])
        return cls(layers.load(rows), segment[rows], by_fold[rows], fold_of_gene, closed)

    def cells_of(self, segments: Array) -> Array:
        """``segments`` is a mask."""
        return np.flatnonzero(segments[self.segment.codes])

    def along(self, rows: Array, *, closed: bool = False) -> Lead:
        return self.splicing.held_out_lead(rows, self.by_fold[rows], self.fold_of_gene, closed=closed)

    def by_segment(self) -> dict[str, Lead]:
        names = self.segment.categories
        return {str(name): self.along(self.cells_of(names == name), closed=self.closed) for name in names}

    def table(self, leads: Mapping[str, Lead], symbols: pd.Index) -> pd.DataFrame:
        rows = [
            (name, lead.forward, lead.n_genes, lead.pval, ", ".join(symbols[self.splicing.genes[_clearest(lead)]]))
            for name, lead in leads.items()
        ]
        return pd.DataFrame(rows, columns=["segment", "forward", "genes", "pval", "top_genes"]).rename(index=str)

    def check(self, leads: Mapping[str, Lead], routes: Mapping[str, Array]) -> list[Finding]:
        """A whole route may show what none of its segments does, and so may half of a segment in which time turns."""
        share = self.segment.value_counts() / len(self.segment)
        whole = {name: self.along(self.cells_of(on)) for name, on in routes.items() if on.sum() > 1}
        # Each kind of stretch has the whole level, which its members share by their sizes.
        tests = [("the segment", name, lead, share[name]) for name, lead in leads.items()]
        tests += [("the way to", name, lead, 1 / len(whole)) for name, lead in whole.items()]
        tests += [("half of the segment", name, lead, share[name] / 2) for name in leads for lead in self._halves(name)]
        clear = [(what, name, lead.forward > 0.5) for what, name, lead, part in tests if lead.pval < LEVEL * part]
        if backwards := [(what, name) for what, name, is_forward in clear if not is_forward]:
            kind = backwards[0][0]
            names = listing(dict.fromkeys(name for what, name in backwards if what == kind))
            message = (
                f"The unspliced counts say that {kind} {names} runs backwards. Check the root, or leave it out for "
                "them to choose one. If you are sure of it, set unspliced=False."
            )
            return [Finding("caution", "backwards", message)]
        if clear:
            return [Finding("note", "forwards", "The unspliced counts run the same way as the fitted time.")]
        return [Finding("note", "direction_unclear", "The unspliced counts do not tell which way the cells go.")]

    def _halves(self, segment: str) -> list[Lead]:
        rows = self.cells_of(self.segment.categories == segment)
        if len(rows) < _CELLS_TO_HALVE:
            return []
        return [self.along(half) for half in np.array_split(rows[self.by_fold[rows, 0].argsort(kind="stable")], 2)]


def _clearest(lead: Lead) -> Array:
    """The plainest genes on the side of the majority, if that is more than chance."""
    clarity = (-lead.clarity if lead.forward < 0.5 else lead.clarity) * (lead.pval < LEVEL)
    return np.argsort(-clarity, kind="stable")[: min(_NAMED_GENES, np.sum(clarity > 0))]
