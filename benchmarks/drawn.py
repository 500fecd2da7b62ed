"""Cells strewn along a graph that is written as text. Shares no code with the other generators.

>>> adata = drawn("A>B B>C B>D")  # a fork
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csgraph


def drawn(
    graph: str,
    *,
    n_cells: int = 1200,
    weights: Sequence[float] = (),
    height: float = 2.0,
    kept: float = 0.6,
    unspliced: bool = False,
    rng: int = 0,
) -> AnnData:
    """Counts in which each node has 25 genes of its own, and cells blend the two nodes of their edge.

    A node keeps the share ``kept`` of what was on before it. With none, every node is a sharp corner. ``weights``
    say how common the cells of each edge are.
    The layer ``unspliced`` is further along each edge than the counts are.

    ``obs`` has each cell's ``edge``, the ``node`` that it is close to if any, and its ``time`` in edges from a start.
    """
    random = np.random.default_rng(rng)
    edges = [edge.split(">") for edge in graph.split()]
    nodes = list(dict.fromkeys(node for edge in edges for node in edge))
    source, target = np.array([[nodes.index(node) for node in edge] for edge in edges]).T
    which, along = random.integers(len(edges), size=n_cells), random.random(n_cells)
    if weights:
        which = random.choice(len(edges), n_cells, p=np.divide(weights, sum(weights)))

    own = np.kron(np.eye(len(nodes)), np.ones(25)) * height * random.uniform(0.6, 1.4, 25 * len(nodes))
    linked = np.zeros((len(nodes),) * 2)
    linked[source, target] = 1
    level = np.linalg.solve(np.eye(len(nodes)) - kept * (linked / np.maximum(linked.sum(axis=0), 1)).T, own)
    base, log_size = random.normal(0, 0.7, own.shape[1] + 150), random.normal(0, 0.25, (n_cells, 1))

    def counts_at(along: np.ndarray, share: float = 1.0) -> np.ndarray:
        change = (1 - along[:, None]) * level[source[which]] + along[:, None] * level[target[which]]
        log_mean = np.pad(change, [(0, 0), (0, 150)]) + base
        return random.poisson(share * np.exp(log_mean + log_size)).astype(np.float32)

    counts = counts_at(along)
    layers = {"unspliced": counts_at(along + 0.8 * along * (1 - along), 0.4)} if unspliced else {}

    starts = np.setdiff1d(source, target)
    depth = csgraph.dijkstra(linked, indices=starts if len(starts) else 0, min_only=True)
    near = np.where(along < 0.1, source[which], np.where(along > 0.9, target[which], -1))
    obs = {
        "edge": np.array(graph.split())[which],
        "node": np.array([*nodes, None])[near],
        "time": depth[source[which]] + along,
    }
    return AnnData(counts, pd.DataFrame(obs, [f"cell{i}" for i in range(n_cells)]), layers=layers)
