"""One page, which opens offline, about a fit and the tests that follow it."""

from collections.abc import Sequence
from pathlib import Path

from anndata import AnnData

from credtime.arguments import as_names
from credtime.io._files import Location
from credtime.report._held import named_columns
from credtime.report._page import render
from credtime.report._results import Results
from credtime.report._shared import Shared
from credtime.report.explorer.sample import Sample
from credtime.runtime.progress import log

__all__ = ["Results", "Sample", "Shared", "named_columns", "render", "write"]


def write(
    adata: AnnData,
    path: Location,
    *,
    key: str = "pseudotime",
    title: str = "Pseudotime",
    basis: str | None = None,
    color: str | None = None,
    columns: str | Sequence[str] | None = None,
    unit: str | None = None,
) -> None:
    """Write one HTML file in which every gene, lineage and cell can be looked at. It opens offline.

    Of ``obs``, it holds only the columns that the analysis used, with donors and samples as "donor 1" and so on.

    Args:
        adata: Cells with a fit or a column of times, and any gene tests on it.
        path: The HTML file to write.
        key: The key of the fit, or the column.
        title: The page's heading.
        basis: A key of ``obsm`` to draw the cells on, such as ``"umap"``.
        color: A column of ``obs`` that colours the cells when the page opens.
        columns: More columns of ``obs`` to hold, or columns of donors to show by name. ``"obs_names"`` keeps the
            cells' names, whatever they are.
        unit: What to call a row, such as ``"tumour"``. By default ``"cell"``, or ``"sample"`` for bulk data.

    Example:
        >>> ct.report.write(adata, "report.html", basis="umap")
    """
    results = Results.of(adata, key, unit=unit)
    colours = named_columns(adata.obs, as_names(color), "color")
    shared = Shared.of(results, [*as_names(columns), *colours])
    Path(path).write_bytes(render(shared, title, basis=basis, color=color))
    log.info(f"The report is written. {shared.held.in_words(results.units, 'columns=')}")
