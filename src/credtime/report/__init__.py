"""One page, which opens offline, about a fit and the tests that follow it."""

from pathlib import Path

from anndata import AnnData

from credtime.io._files import Location
from credtime.report._page import render
from credtime.report._results import Results
from credtime.report.explorer.sample import Sample

__all__ = ["Results", "Sample", "render", "write"]


def write(
    adata: AnnData,
    path: Location,
    *,
    key: str = "pseudotime",
    title: str = "Pseudotime",
    basis: str | None = None,
    color: str | None = None,
    unit: str | None = None,
) -> None:
    """Write one HTML file in which every gene, lineage and cell can be looked at. It opens offline.

    Args:
        adata: Cells with a fit or a column of times, and any gene tests on it.
        path: The HTML file to write.
        key: The key of the fit, or the column.
        title: The page's heading.
        basis: A key of ``obsm`` to draw the cells on, such as ``"umap"``.
        color: A column of ``obs`` that colours the cells when the page opens.
        unit: What to call a row, such as ``"tumour"``. By default ``"cell"``, or ``"sample"`` for bulk data.

    Example:
        >>> ct.report.write(adata, "report.html", basis="umap")
    """
    page = render(Results.of(adata, key, unit=unit), title, basis=basis, color=color)
    Path(path).write_bytes(page)
