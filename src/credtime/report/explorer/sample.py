"""The cells that a page shows."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
from anndata import AnnData
from scipy import sparse

from credtime.arrays import Array
from credtime.errors import InputError
from credtime.inputs.expression import read_as_fitted
from credtime.inputs.features import other_features
from credtime.inputs.matrices import RAW, Matrix
from credtime.prepare.values.expression import Expression
from credtime.report._results import Results
from credtime.runtime.blocks import Blocks

MOST_CELLS = 20_000
_MOST_OUTSIDE = 0.25  # of those, unless there is room to spare
_MOST_BYTES = 200_000_000  # more would not fit in the page, so they are not read
_FIRST_ROWS = 50


@dataclass(frozen=True)
class Sample:
    """Cells with a time or outside, shuffled: no group is painted on top, and the first of them are a sample too."""

    cells: Array
    expression: Expression | None  # of the first cells, as many as could fit
    problem: str = ""  # why a matrix that is there could not be read

    @classmethod
    def of(cls, results: Results) -> "Sample":
        rng = np.random.default_rng(0)
        known, outside = np.flatnonzero(results.timing.known), np.flatnonzero(results.outside)
        # The rest of an atlas must not crowd out the cells of the fit.
        room = max(MOST_CELLS - len(known), round(MOST_CELLS * min(results.outside.mean(), _MOST_OUTSIDE)))
        outside = rng.choice(outside, min(len(outside), room), replace=False)
        cells = rng.choice(known, min(len(known), MOST_CELLS - len(outside)), replace=False)
        if len(outside):
            cells = rng.permutation(np.concatenate([cells, outside]))
        try:
            return cls(cells, results.matrix and _expression(results, results.matrix, cells))
        except InputError as error:
            return cls(cells, None, str(error))

    def size(self, fitted: Array | None) -> Array:
        """The size factors of the cells that have values. ``fitted`` has those of a gene test, for all cells."""
        own = np.ones(0) if self.expression is None else self.expression.size
        given = own if fitted is None else fitted[self.cells[: len(own)]]
        return np.where(given > 0, given, own)

    @property
    def label(self) -> str:
        if self.expression is None or self.expression.scale == "log":
            return "log expression"
        values = "counts" if self.expression.scale == "counts" else "values"
        return f"log(1 + normalised {values})" if self.expression.depth else f"log(1 + {values})"


def _expression(results: Results, matrix: Matrix, cells: Array) -> Expression:
    """Only these cells' rows are read, so a million cells on disk cost no more than a few thousand."""
    values, position = Blocks.of(matrix.values), np.arange(results.adata.n_obs)
    first = values.rows(position < _FIRST_ROWS).load()
    bytes_per_cell = (8 if sparse.issparse(first) else 4) * max(first.size, 1) / first.shape[0]
    cells = cells[: int(_MOST_BYTES / bytes_per_cell)]
    if isinstance(matrix.values, np.ndarray | sparse.csr_array | sparse.csr_matrix):
        rows = matrix.values[cells]
    else:  # a file is read in its own order
        rows = values.rows(np.isin(position, cells)).load()[cells.argsort().argsort()]
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of repeated names
        few = AnnData(rows, results.adata.obs.iloc[cells, :0], matrix.var.copy())
    settings = {"layer": "X", "scale": results.setting("scale") if matrix.name == results.setting("layer") else None}
    expression = read_as_fitted(few, settings, named=_studied(results), fewest_cells=1)
    if matrix.name != RAW:
        return expression
    own = expression.of_genes(matrix.position, results.adata.var)
    return replace(own, left_out=expression.left_out[matrix.position])


def _studied(results: Results) -> list[str] | None:
    """Features that are not genes, such as antibodies, are read only where the user asked for them by name."""
    others = other_features(results.adata.var) != ""
    tested = [results.varm[key]["pval"].notna().to_numpy() for key in results.tests]
    markers = results.adata.var_names.isin(np.ravel(results.settings.get("genes", [])))
    return list(results.adata.var_names[others & np.any([markers, *tested], axis=0)]) or None
