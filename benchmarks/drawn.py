"""Cells strewn along a graph that is written as text. Shares no code with the other generators.

>>> adata = drawn("A>B B>C B>D")  # a fork
"""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csgraph


def drawn(graph: str, *, n_cells: int = 1200, height: float = 2.0, kept: float = 0.6, rng: int = 0) -> AnnData:
    """Counts in which each node has 25 genes of its own, and cells blend the two nodes of their edge.

    A node keeps the share ``kept`` of what was on before it. With none, every node is a sharp corner.

    ``obs`` has each cell's ``edge``, the ``node`` that it is close to if any, and its ``time`` in edges from a start.
    """
    random = np.random.default_rng(rng)
    edges = [edge.split(">") for edge in graph.split()]
    nodes = list(dict.fromkeys(node for edge in edges for node in edge))
    source, target = np.array([[nodes.index(node) for node in edge] for edge in edges]).T
    which, along = random.integers(len(edges), size=n_cells), random.random(n_cells)

    own = np.kron(np.eye(len(nodes)), np.ones(25)) * height * random.uniform(0.6, 1.4, 25 * len(nodes))
    linked = np.zeros((len(nodes),) * 2)
    linked[source, target] = 1
    level = np.linalg.solve(np.eye(len(nodes)) - kept * (linked / np.maximum(linked.sum(axis=0), 1)).T, own)
    change = (1 - along[:, None]) * level[source[which]] + along[:, None] * level[target[which]]
    log_mean = np.pad(change, [(0, 0), (0, 150)]) + random.normal(0, 0.7, own.shape[1] + 150)
    counts = random.poisson(np.exp(log_mean + random.normal(0, 0.25, (n_cells, 1))))

    starts = np.setdiff1d(source, target)
    depth = csgraph.dijkstra(linked, indices=starts if len(starts) else 0, min_only=True)
    near = np.where(along < 0.1, source[which], np.where(along > 0.9, target[which], -1))
    obs = {
        "edge": np.array(graph.split())[which],
        "node": np.array([*nodes, None])[near],
        "time": depth[source[which]] + along,
    }
    return AnnData(counts.astype(np.float32), pd.DataFrame(obs, [f"cell{i}" for i in range(n_cells)]))
