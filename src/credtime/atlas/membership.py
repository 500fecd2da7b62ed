"""Which cells are outside a fit, and what to tell the user of them."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from credtime.arrays import Array
from credtime.atlas.belonging import N_MARKERS, Belonging, strangeness
from credtime.atlas.rare import excess
from credtime.atlas.scan import Scan
from credtime.engine.columns import label_behind
from credtime.errors import listing
from credtime.fit import Diagnostics, Finding, Placement
from credtime.runtime.blocks import dense

_MANY, _MOST = 0.1, 0.5  # of new cells, outside


@dataclass(frozen=True)
class Membership:
    belonging: Belonging
    score: Array  # of every cell
    outside: Array
    scan: Scan

    @classmethod
    def of(cls, belonging: Belonging, scan: Scan, limit: float, on_islands: Array | bool = False) -> "Membership":
        values = np.where(on_islands, np.inf, strangeness(scan.measures))
        return cls(belonging, belonging.score(values), values > belonging.limit(limit), scan)

    def keeping(self, cells: Array) -> "Membership":
        return replace(self, outside=self.outside & ~cells)

    def applied(self, placed: Placement) -> Placement:
        """With NaN for all that it says of the cells that are outside, **in place**."""
        for values in (placed.time, placed.lower, placed.upper, placed.draws, placed.by_fold, placed.fates_by_fold):
            if values is not None:
                values[self.outside] = np.nan
        if placed.fates is not None and self.outside.any():
            placed.fates.loc[self.outside] = np.nan
        return replace(placed, belonging=self.score)

    def account(self, obs: pd.DataFrame, symbols: pd.Index, key: str, *, are_new: bool = False) -> Diagnostics:
        """``symbols`` are those of the recipe's genes. Many outside are a doubt only if the cells are new."""
        count, share = int(self.outside.sum()), float(self.outside.mean())
        if not count:
            return Diagnostics([], {"outside": 0.0})
        message = f"Outside the fit, with no time and no fate: {count:,} of the cells ({share:.1%})."
        if markers := self._markers(symbols):
            message += f" They are high in {listing(markers)}."
        if label := label_behind(obs, self.outside):
            message += f" Many have {label}."
        message += (
            f" To fit them on their own, take adata[adata.obs[{key!r}].isna()].copy(). "
            "place_all=True gives every cell a time."
        )
        finding = Finding("note", "outside", message)
        if are_new and share > _MANY:
            finding = finding._replace(level="unreliable" if share > _MOST else "caution")
        return Diagnostics([finding], {"outside": share})

    def _markers(self, symbols: pd.Index) -> list[str]:
        rows = np.flatnonzero(self.outside[self.scan.suspects])
        if not len(rows) or not len(self.scan.genes):
            return []
        level = self.belonging.means.mean(axis=0)
        level[self.scan.genes] = dense(self.scan.values[rows]).mean(axis=0)
        above = excess(self.belonging, level, np.ones(len(self.belonging.centres), bool))
        best = np.argsort(-above, kind="stable")[:N_MARKERS]
        return list(symbols[best[above[best] > 0.5]])
