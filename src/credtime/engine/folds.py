"""Fit any model once without each fold of genes, so that every gene has a time in which it had no part."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from credtime.arrays import Array
from credtime.engine.contract import Fitted, Hints, Model, State, by_number
from credtime.engine.posterior import Posterior
from credtime.numerics.ranks import ranks
from credtime.prepare.cells import Cells
from credtime.runtime.machine import in_parallel


@dataclass(frozen=True)
class GeneFolds(Model):
    """`Model.plan` sees all the folds, `Model.fit` each one alone, and `Model.reconcile` all the fits."""

    model: Model

    def fit(self, cells: Cells, hints: Hints, rng: np.random.Generator) -> Fitted:
        folds = [cells.without(fold) for fold in range(cells.n_folds)]
        plans, streams = self.model.plan(folds, hints, rng), rng.spawn(len(folds))
        fits = in_parallel(lambda fold: self.model.fit(folds[fold], plans[fold], streams[fold]), range(len(folds)))
        return self.model.reconcile(list(fits), folds, plans)

    @classmethod
    def restore(cls, state: State) -> Fitted:
        raise TypeError("The model that was wrapped restores its own folds.")


class FittedFolds(Fitted):
    """The folds' fits as one. Each is a chain, with its own states, and all share a direction and lineages."""

    calibrated = False

    def __init__(self, fits: Sequence[Fitted]) -> None:
        self.fits = list(fits)
        self.genes_seen = np.any([fit.genes_seen for fit in fits], axis=0)
        self.closed, self.lineages = fits[0].closed, fits[0].lineages
        self.n_chains = len(fits)
        self.n_versions = sum(fit.n_versions for fit in fits)

    def held_out(self, gene_folds: Array) -> Array:
        """Whether each gene was unseen by the fit of its own fold."""
        return ~np.array([fit.genes_seen for fit in self.fits])[gene_folds, np.arange(len(gene_folds))]

    def posterior(self, cells: Cells) -> Iterator[Posterior]:
        for fold, fit in enumerate(self.fits):
            yield from fit.posterior(cells.without(fold))

    def reversed(self) -> Self:
        turned = copy(self)
        turned.fits = [fit.reversed() for fit in self.fits]
        return turned

    def to_state(self) -> dict[str, Any]:
        return {"folds": by_number(fit.to_state() for fit in self.fits)}


def rough_time(fitted: Fitted, cells: Cells) -> Array:
    """The mean time of cells in memory, under the first version of the curves."""
    return next(fitted.posterior(cells)).mean()


def oriented(fitted: Fitted, cells: Cells, hints: Hints) -> Fitted:
    """The fit, pointed away from the root, as judged on cells in memory."""
    if isinstance(fitted, FittedFolds) or (hints.root is None and hints.capture is None):
        return fitted  # `Model.reconcile` has pointed the folds
    return fitted.reversed() if runs_backwards(rough_time(fitted, cells), hints) else fitted


def runs_backwards(time: Array, hints: Hints) -> bool:
    """Whether the root lies in the later half of the order or, with no root, the capture times fall along it."""
    if hints.root is None:
        return hints.capture is not None and bool((time - time.mean()) @ hints.capture < 0)
    if hints.root.mean() < 0.5:
        return bool(np.median(time[hints.root]) > np.median(time))
    return bool(time[hints.root].mean() > time.mean())


def pointed_alike(fits: Sequence[Fitted], folds: Sequence[Cells], hints: Hints) -> list[Fitted]:
    """Point the fits the same way as the most typical of them, and then all of them away from the root."""
    orders = np.array([ranks(rough_time(fit, cells)) for fit, cells in zip(fits, folds, strict=True)]) - 0.5
    typical = orders[np.abs(orders @ orders.T).sum(axis=0).argmax()]
    sign = np.where(orders @ typical < 0, -1, 1)
    if runs_backwards(sign @ orders, hints):
        sign = -sign
    return [fit if forwards > 0 else fit.reversed() for fit, forwards in zip(fits, sign, strict=True)]
