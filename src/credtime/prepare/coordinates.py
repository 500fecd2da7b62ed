"""Each gene fold's coordinates of the cells, as a linear map that new cells can go through."""

from dataclasses import dataclass, replace

import numpy as np

from credtime.arrays import Array
from credtime.numerics.limits import tiles
from credtime.numerics.pca import leading_axes
from credtime.numerics.products import product
from credtime.runtime.blocks import Block, take_rows
from credtime.runtime.machine import in_parallel

N_COMPONENTS = 30


@dataclass(frozen=True)
class LinearMap:
    """points = logged genes @ from_genes + side @ from_side + offset.

    The side columns are all else that is known of a cell: depth, the nuisance design and embeddings.
    """

    from_genes: Array
    from_side: Array
    offset: Array

    def __call__(self, logged: Block, side: Array) -> Array:
        points = product(logged, self.from_genes)
        points += side @ self.from_side
        points += self.offset
        return points

    def times(self, matrix: Array) -> "LinearMap":
        return LinearMap(*((part @ matrix).astype(np.float32) for part in vars(self).values()))

    def first(self, size: int) -> "LinearMap":
        return LinearMap(*(np.ascontiguousarray(part[..., :size]) for part in vars(self).values()))

    def lacking(self, missing: Array, gene_means: Array) -> "LinearMap":
        """For cells without these genes, each of which is held at its mean."""
        if not missing.any():
            return self
        return LinearMap(
            self.from_genes[~missing], self.from_side, self.offset + (gene_means * missing) @ self.from_genes
        )

    @staticmethod
    def joined(maps: "list[LinearMap]") -> "LinearMap":
        parts = zip(*(vars(mapping).values() for mapping in maps), strict=True)
        return LinearMap(*(np.concatenate(part, axis=-1).astype(np.float32) for part in parts))


def all_points(maps: list[LinearMap], logged: Block, side: Array) -> list[Array]:
    """Each map's points, from one pass over the block."""
    joined = LinearMap.joined(maps)
    ends = np.cumsum([len(mapping.offset) for mapping in maps])
    spans = tiles(len(side), 2 * N_COMPONENTS)
    parts = in_parallel(lambda rows: joined(take_rows(logged, rows), side[rows]), spans)
    return np.split(np.concatenate(list(parts)), ends[:-1], axis=1)


def principal(mapping: LinearMap, points: Array, size: int = N_COMPONENTS) -> tuple[LinearMap, Array]:
    """Rotate a map and its points onto their principal axes, centred, with the first of unit variance."""
    mean = points.mean(axis=0, dtype=np.float64)
    centred = points - mean
    axes = leading_axes(centred.T @ centred, size)
    if axes.size:
        axes /= (centred @ axes[:, 0]).std()
    return replace(mapping, offset=mapping.offset - mean).times(axes), (centred @ axes).astype(np.float32)
