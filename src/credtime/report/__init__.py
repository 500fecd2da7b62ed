"""One page, which opens offline, about a fit and the tests that follow it."""

from pathlib import Path

from anndata import AnnData

from credtime.io._files import Location
from credtime.report._page import render
from credtime.report._results import Results

__all__ = ["write"]


def write(
    adata: AnnData,
    path: Location,
    *,
    key: str = "pseudotime",
    title: str = "Pseudotime",
    basis: str | None = None,
    color: str | None = None,
) -> None:
    """Write the report that the command line makes, for results that you made in Python.

    Args:
        adata: Cells with a fit or a column of times, and any gene tests on it.
        path: The HTML file to write.
        key: The key of the fit, or the column.
        title: The page's heading.
        basis: A key of ``obsm`` to draw the cells on, such as ``"umap"``.
        color: A column of ``obs`` for a second picture of the cells.

    Example:
        >>> ct.report.write(adata, "report.html", basis="umap")
    """
    Path(path).write_text(render(Results.of(adata, key), title, basis=basis, color=color), encoding="utf-8")
