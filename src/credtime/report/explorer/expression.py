"""Every gene's expression in as many cells as the page has room for."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from credtime.arrays import Array
from credtime.prepare.values.expression import Expression
from credtime.report._packs import Packs, deflated, deflated_codes
from credtime.runtime.blocks import Block, Blocks, dense
from credtime.runtime.machine import in_parallel

CHUNK = 64  # genes that are unpacked together

_TOP_CODE = 127  # finer steps than a figure can show would only add bytes
_CODES_PER_LOG = 16  # of a count: 1 to 21 come back exactly, and up to 7 million within 5%
_TRIAL_CELLS = 400
_FEWEST_CELLS = 50
_MOST_DENSE = 50_000_000  # bytes of codes
_QUICK_EXCESS = 1.3  # deflating four times as fast takes up to this much more room


class _Chunk(NamedTuple):
    codes: bytes  # a bit for each gene and cell, then a code for each bit that is set
    low: Array  # of each gene: the value where the bit is not set
    step: Array


def pack_expression(expression: Expression, size: Array, packs: Packs, most_bytes: int) -> dict[str, Any]:
    """Counts travel as they are, with the size factors: that takes half the room of their normalised logs."""
    counts = expression.scale == "counts"
    values = _count_codes(expression.values) if counts else expression.logged(size=size).load()
    code, n_cells, is_tight = _of_counts if counts else _even_codes, values.shape[0], False
    n_values = expression.values.n_values if counts else values.size
    if 1.6 * n_values + n_cells * values.shape[1] / 6 > most_bytes:  # what the bytes would be at worst
        trial = min(n_cells, _TRIAL_CELLS)
        in_base64 = 4 / 3 * sum(len(chunk.codes) for chunk in _chunks(values[:trial], code, is_tight=True))
        room = max(int(most_bytes / in_base64 * trial), _FEWEST_CELLS)
        n_cells, is_tight = min(n_cells, room), room < _QUICK_EXCESS * n_cells
    chunks = _chunks(values if n_cells == values.shape[0] else values[:n_cells], code, is_tight)
    return {
        "packs": [packs.add(chunk.codes) for chunk in chunks],
        "nCells": n_cells,
        "low": np.where(expression.left_out, np.nan, np.concatenate([chunk.low for chunk in chunks])),
        "step": np.concatenate([chunk.step for chunk in chunks]),
        "size": size[:n_cells] if counts else None,
    }


def _chunks(values: Block, code: Callable[[Block], _Chunk], is_tight: bool) -> list[_Chunk]:
    by_gene = values.T.tocsr() if sparse.issparse(values) else values.T

    def chunk(start: int) -> _Chunk:
        coded = code(by_gene[start : start + CHUNK])
        return coded._replace(codes=deflated_codes(coded.codes) if is_tight else deflated(coded.codes))

    return list(in_parallel(chunk, range(0, by_gene.shape[0], CHUNK)))


def _count_codes(counts: Blocks) -> Block:
    """Bytes are joined, and regrouped by gene, several times faster than the counts would be."""
    coded = counts.then(_coded_block)
    if counts.shape[0] * counts.shape[1] <= max(_MOST_DENSE, counts.n_values):
        return coded.stack(dense)
    return sparse.vstack(list(coded.map(sparse.csr_array)), "csr")


def _coded_block(block: Block) -> Block:
    """One more than each count's code, and 0 for no count."""
    counts = block.data if sparse.issparse(block) else block
    codes = np.minimum(np.rint(_CODES_PER_LOG * np.log(np.maximum(counts, 1))), 254).astype(np.uint8) + (counts >= 1)
    return sparse.csr_array((codes, block.indices, block.indptr), block.shape) if sparse.issparse(block) else codes


def _of_counts(block: Block) -> _Chunk:
    codes = np.ascontiguousarray(dense(block))
    seen, n_genes = codes > 0, len(codes)
    joined = _joined(seen, codes.compress(seen.ravel()) - 1)
    return _Chunk(joined, np.zeros(n_genes), np.full(n_genes, 1 / _CODES_PER_LOG))


def _even_codes(block: Block) -> _Chunk:
    values = np.ascontiguousarray(dense(block))
    low = values.min(axis=1)
    step = (values.max(axis=1) - low) / _TOP_CODE
    above = values > low[:, None]
    per_gene = np.count_nonzero(above, axis=1)
    return _Chunk(_joined(above, np.rint((values[above] - low.repeat(per_gene)) / step.repeat(per_gene))), low, step)


def _joined(mask: Array, codes: Array) -> bytes:
    return np.packbits(mask, axis=1).tobytes() + codes.astype(np.uint8, copy=False).tobytes()
