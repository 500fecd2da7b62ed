"""Every gene's expression in as many cells as the page has room for."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from credtime.arrays import Array
from credtime.blocks import Block
from credtime.report._packs import Packs, deflated_codes

CHUNK = 64  # genes that are unpacked together

_TOP_CODE = 127  # finer steps than a figure can show would only add bytes
_TRIAL_CELLS = 256
_FEWEST_CELLS = 50


def pack_expression(logged: Block, packs: Packs, most_bytes: int) -> dict[str, Any]:
    """Quantise each gene between its lowest and highest value, in the first cells of ``logged`` that fit."""
    n_cells = logged.shape[0]
    if 1.6 * logged.size + n_cells * logged.shape[1] / 6 > most_bytes:  # what the bytes would be at worst
        trial = min(n_cells, _TRIAL_CELLS)
        in_base64 = 4 / 3 * sum(len(deflated_codes(codes)) for codes, _, _ in _chunks(logged[:trial]))
        n_cells = min(n_cells, max(int(most_bytes / in_base64 * trial), _FEWEST_CELLS))
    chunks = [(packs.add_codes(codes), low, step) for codes, low, step in _chunks(logged[:n_cells])]
    names, low, step = zip(*chunks, strict=True)
    return {"packs": names, "nCells": n_cells, "low": np.concatenate(low), "step": np.concatenate(step)}


def _chunks(logged: Block) -> Iterator[tuple[bytes, Array, Array]]:
    """For each chunk: a bit for each gene and cell, then the code of each value whose bit is set."""
    by_gene = logged.T.tocsr() if sparse.issparse(logged) else logged.T
    for start in range(0, by_gene.shape[0], CHUNK):
        part = by_gene[start : start + CHUNK]
        values = part.toarray() if sparse.issparse(part) else np.ascontiguousarray(part)
        low = values.min(axis=1)
        step = (values.max(axis=1) - low) / _TOP_CODE
        above = values > low[:, None]
        counts = np.count_nonzero(above, axis=1)
        codes = np.rint((values[above] - low.repeat(counts)) / step.repeat(counts)).astype(np.uint8)
        yield np.packbits(above, axis=1).tobytes() + codes.tobytes(), low, step
