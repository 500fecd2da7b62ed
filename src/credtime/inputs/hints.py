"""What the user says of the cells' order."""

from anndata import AnnData

from credtime.data.expression import Expression
from credtime.engine.contract import Hints
from credtime.inputs.cells import Cells, as_names, find_cells
from credtime.inputs.columns import read_capture
from credtime.inputs.genes import match_genes


def read_hints(
    adata: AnnData, expression: Expression | None, root: Cells | None, capture_time: str | None = None
) -> Hints:
    pointers = match_genes(adata.var, [] if root is None else list(as_names(root)[:100]))
    return Hints(
        root=None if root is None else find_cells(adata, root, "root", expression),
        capture=None if capture_time is None else read_capture(adata, capture_time),
        genes=pointers[pointers >= 0],
    )
