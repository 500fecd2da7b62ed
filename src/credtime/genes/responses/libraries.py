"""What sets samples apart that no condition did: genes that a sample's file lacks, and its own ambient RNA."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from credtime.arrays import Array
from credtime.genes.core.data import GeneData, common_genes
from credtime.genes.core.soup import Soup
from credtime.genes.responses.scores import TINY, USUAL_SCATTER, Baseline, Exposure, score
from credtime.genes.responses.sums import add_up
from credtime.genes.responses.windows import lay_out
from credtime.numerics.groups import group_sums

MOST_LIBRARIES = 100  # more samples than this were pooled, and share their files and their soup

_SURELY_SEEN = 15  # cells expected to show a gene
_FEWEST_LACKING = 5
_OFF = 1 / 3  # of its mean over all cells: below that, a gene's counts may be mostly soup
_SURE = 4.0  # standard errors
_MOST_GENES = 0.6  # of their information: so much must show at least half of the slope
_MOST_SOUP = 0.4
_BETWEEN_GENES = 0.05  # the sd of the share of soup that different genes tell of


class Libraries:
    """Each sample's mean of every gene, beside what the other cells of its bins would give it."""

    def __init__(self, data: GeneData, sample: Array) -> None:
        self.data, self.sample = data, sample
        self.windows = lay_out(data.pooled.without(sample[:, None] < 0), 0)
        self.cells = Exposure.of(self.windows, sample, data.size)
        whole = replace(self.windows, of_bin=np.zeros_like(self.windows.of_bin))
        values = data.expression.values
        self.sums = add_up(values, data.size, [whole], np.zeros(values.n_genes), sample)

    @cached_property
    def _means(self) -> tuple[Array, Array]:
        """Samples × genes: as seen, and as expected."""
        weight = self.cells.w.sum(axis=1, keepdims=True) + TINY
        of_bins = Baseline(self.sums.moments, self.cells.of_bins, are_counts=True).mean
        return self.sums.totals[0] / weight, self.cells.w @ of_bins / weight

    def lacking(self) -> Array:
        """Samples × genes. Joining files fills in zeros. Biology also leaves many genes rare, but not at zero."""
        seen, expected = self._means
        depth = self.data.expression.relative_depth
        inside = self.windows.bin_of_cell >= 0
        total, count = (group_sums(x[inside], self.sample[inside]) for x in (depth, np.ones(len(depth))))
        shallowness = np.ones(len(seen))
        shallowness[: len(total)] = np.minimum(total / (count + TINY) / depth[inside].mean(), 1)
        carriers = self.cells.n_cells @ (self.sums.moments[..., 6] / self.cells.of_bins.n_cells) * shallowness[:, None]
        carriers *= self.data.expression.survey.low >= 0
        is_sure = carriers > _SURELY_SEEN
        n_zero = (is_sure & (seen == 0)).sum(axis=1)
        n_rare = (is_sure & (seen > 0) & (seen < expected / 10)).sum(axis=1)
        was_cut = n_zero >= np.maximum(_FEWEST_LACKING, 2 * n_rare)
        return was_cut[:, None] & (seen == 0) & (carriers > 2)

    def soup(self, usable: Array) -> tuple[Soup, Array] | None:
        """The evening, and the genes that it changes most. ``usable`` is a mask of genes.

        A sample's soup is the mean of its cells. Where a gene is off, its level then follows the sample's mix of
        cells, and the sample's amount of soup.
        """
        seen, expected = self._means
        genes = common_genes(self.data.expression)
        genes = np.sort(genes[usable[genes]])
        level, departure, weight = self._by_window(genes)
        overall = np.average(expected[:, genes], axis=0, weights=self.cells.w.sum(axis=1))
        is_off = level < _OFF * overall
        by_mix, by_amount = (expected[:, genes] - overall) / level, expected[:, genes] / level - 1
        amount = np.zeros((len(seen), 1))
        for _ in range(3):
            shared = _sure_slope(by_mix, departure - amount * by_amount, weight, is_off).clip(0, _MOST_SOUP)
            rest = departure - shared * by_mix
            slopes = [_sure_slope(by_amount[:, [s]], rest[:, [s]], weight[:, [s]], is_off) for s in range(len(seen))]
            amount = np.array(slopes)[:, None].clip(-_MOST_SOUP, _MOST_SOUP)
            if not shared and not amount.any():
                return None
        share = shared + amount * (1 - shared)
        kept = (1 - share.max()) / (1 - share)
        own = kept * share * seen
        added = own[self.cells.w.any(axis=1)].max(axis=0) - own
        moved = (weight * is_off * np.square(shared * by_mix + amount * by_amount)).sum(axis=(0, 1))
        return Soup(self.sample, kept[:, 0], added.clip(0)), genes[np.argsort(-moved, kind="stable")[:5]]

    def _by_window(self, genes: Array) -> tuple[Array, Array, Array]:
        """Windows × samples × genes: the level of all cells, each sample's relative departure, and its weight."""
        values, of_bin = self.data.expression.values.columns(genes), self.windows.of_bin
        sums = add_up(values, self.data.size, [self.windows], np.zeros(len(genes)), self.sample)
        base = Baseline(sums.moments, self.cells.of_bins, are_counts=True)
        scores = score(sums, base, self.cells, self.windows, USUAL_SCATTER, None)
        level = group_sums(base.mean * base.cells.w, of_bin) / group_sums(base.cells.w, of_bin)
        return np.maximum(level, 1e-6)[:, None], scores.total / (scores.weight + TINY), scores.weight


def _sure_slope(x: Array, y: Array, weight: Array, is_off: Array) -> Array:
    """Where genes are off. It is 0 unless most genes also show it against the windows in which they are on."""
    used = is_off.any(axis=(0, 1))
    x, y, weight, is_off = (each[..., used] for each in (x, y, weight, is_off))
    products, information = _by_gene(x - (weight * x).sum(axis=0) / (weight.sum(axis=0) + TINY), y, weight)
    total = information.sum() + TINY
    slope = products.sum() / total
    # The error is that under the null, so that it takes many genes to be sure.
    is_sure = abs(products.sum()) > _SURE * np.sqrt(max(np.square(products).sum(), total))
    is_common = information[(products - slope / 2 * information) * slope > 0].sum() > _MOST_GENES * total
    products, information = _by_gene(x, y, weight * is_off)
    return np.asarray((is_sure and is_common) * products.sum() / (information.sum() + TINY))


def _by_gene(x: Array, y: Array, weight: Array) -> tuple[Array, Array]:
    """The two sums of a slope through zero. Each gene has a slope of its own, so none counts for very much."""
    products, information = (weight * x * y).sum(axis=(0, 1)), (weight * x * x).sum(axis=(0, 1))
    say = 1 / (1 + _BETWEEN_GENES**2 * information)
    return say * products, say * information
