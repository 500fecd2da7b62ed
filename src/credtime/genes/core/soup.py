"""Ambient RNA, made the same in every sample."""

from functools import partial
from typing import NamedTuple

import numpy as np

from credtime.arrays import Array
from credtime.runtime.blocks import Block, Blocks, dense


class Soup(NamedTuple):
    """Each sample is topped up to the soup of the richest. Taking it out would leave counts below zero."""

    sample: Array  # cells
    kept: Array  # samples: the share of a cell's counts that stays
    added: Array  # samples × all genes, for a cell of size 1

    def evened(self, counts: Blocks, genes: Array, size: Array) -> Blocks:
        """``counts`` has the genes at these positions."""
        return counts.then(partial(_topped_up, self.kept, self.added[:, genes]), self.sample, size)


def _topped_up(kept: Array, added: Array, block: Block, sample: Array, size: Array) -> Block:
    return (dense(block) * kept[sample, None] + size[:, None] * added[sample]).astype(np.float32)
