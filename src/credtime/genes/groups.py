"""Groups of genes with a like course."""

from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import fcluster, ward

from credtime.arrays import Array
from credtime.numerics.groups import group_means
from credtime.numerics.limits import MOST_ROUNDS
from credtime.prepare.genes import FEWEST_GENES

_MOST_FOR_A_START = 1000
_MOST_GROUPS = 10
_ALIKE = 0.85  # the correlation from which a group's course describes a gene's


class Groups(NamedTuple):
    of_gene: Array  # numbers from 0, in the order in which the groups are at their highest
    correlation: Array  # of each gene's course with its group's
    courses: Array  # groups × times: the mean of the genes' courses, each of mean 0 and sd 1


def group_courses(curves: Array, n_groups: int | None) -> Groups:
    """k-means on the shapes of genes × times, started from Ward's tree. The surest genes come first."""
    shapes = _standardised(curves.astype(float))
    first = shapes[:_MOST_FOR_A_START]
    most = min(n_groups or min(_MOST_GROUPS, len(first) // FEWEST_GENES), len(first))
    groups = _settled(shapes, shapes.mean(axis=0, keepdims=True))
    tree = ward(first) if most > 1 else None
    for count in range(most if n_groups else 2, most + 1) if most > 1 else ():
        groups = _settled(shapes, group_means(first, fcluster(tree, count, "maxclust") - 1))
        if _all_alike(groups):
            break
    weight = np.maximum(groups.courses, 0) ** 2 + 1e-12
    order = np.argsort(weight @ np.arange(weight.shape[1]) / weight.sum(axis=1))
    return Groups(np.argsort(order)[groups.of_gene], groups.correlation, groups.courses[order])


def _standardised(curves: Array) -> Array:
    centred = curves - curves.mean(axis=1, keepdims=True)
    return centred / np.maximum(centred.std(axis=1, keepdims=True), 1e-12)


def _settled(shapes: Array, courses: Array) -> Groups:
    of_gene = np.full(len(shapes), -1)
    for _ in range(MOST_ROUNDS):
        nearest = np.unique((shapes @ _standardised(courses).T).argmax(axis=1), return_inverse=True)[1]
        if np.array_equal(nearest, of_gene):
            break
        of_gene = nearest
        courses = group_means(shapes, nearest)
    return Groups(of_gene, (shapes * _standardised(courses)[of_gene]).mean(axis=1), courses)


def _all_alike(groups: Groups) -> bool:
    """Whether most genes have a group that describes them."""
    return bool(np.quantile(groups.correlation, 0.2) >= _ALIKE)
