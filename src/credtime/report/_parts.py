"""What a report is made of: sections with pictures and tables, each of bounded size."""

import base64
import json
import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from io import BytesIO
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from credtime.errors import InputError
from credtime.pl._style import offscreen, panels
from credtime.progress import log

_DPI = 130
_GALLERY = 6
_WIDE_INCHES = 7
_FEWEST_ROWS_TO_SEARCH = 9


@dataclass(frozen=True)
class Picture:
    png: str  # base64
    caption: str
    wide: bool


@dataclass(frozen=True)
class Listing:
    subject: str
    content: dict[str, Any]
    note: str
    searchable: bool


@dataclass(frozen=True)
class Section:
    anchor: str
    title: str
    text: str
    pictures: Sequence[Picture | None] = ()
    tables: Sequence[Listing] = ()


def picture(caption: str, plot: Callable[..., Any], *arguments: Any, **keywords: Any) -> Picture | None:
    """Draw a plot off screen. One that this result cannot give is left out."""
    token = offscreen.set(True)
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # such as a letter that the font lacks
            figure = np.ravel(plot(*arguments, **keywords))[0].figure
            figure.set_dpi(_DPI)
            canvas = FigureCanvasAgg(figure)
            canvas.draw()
    except InputError as error:
        log.info(f"The report has no {plot.__name__} plot: {error}")
        return None
    finally:
        offscreen.reset(token)
    # 256 colours look the same, take a quarter of the space, and bound the size of the densest scatter.
    image, png = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"), BytesIO()
    image.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(png, "png")
    return Picture(base64.b64encode(png.getvalue()).decode(), caption, figure.get_figwidth() > _WIDE_INCHES)


def gallery(plot: Callable[..., Axes], adata: AnnData, genes: pd.Index, **keywords: Any) -> list[Axes]:
    """The first few genes side by side. A repeated name cannot be looked up, so it is passed over."""
    names = genes[~genes.isin(adata.var_names[adata.var_names.duplicated()])].unique()[:_GALLERY]
    if names.empty:
        raise InputError("The significant genes have repeated names.")
    grid = panels(len(names), (3.6, 2.8))
    return [plot(adata, name, ax=ax, **keywords) for name, ax in zip(names, grid, strict=True)]


def listing(table: pd.DataFrame, subject: str, note: str = "", *, most_bytes: int = 500_000) -> Listing:
    """A table with its index as the first column. Rows past ``most_bytes`` are cut, so put the best first."""
    shown = table.iloc[: most_bytes // (2 * table.shape[1] + 4)]
    columns = [[str(name) for name in shown.index], *(_values(column) for _, column in shown.items())]
    rows = list(zip(*columns, strict=True))
    texts = [json.dumps(row, separators=(",", ":")) for row in rows]
    # The page writes each of these characters as six.
    sizes = np.cumsum([len(text) + 1 + 5 * sum(map(text.count, "<>&'")) for text in texts])
    rows = rows[: np.searchsorted(sizes, most_bytes)]
    if len(rows) < len(table):
        note = f"Only the first {len(rows):,} of {len(table):,} rows are on this page. {note}"
    content = {
        "columns": [str(name) for name in (table.index.name or subject, *table.columns)],
        "numeric": [False, *(dtype.kind in "fiu" for dtype in table.dtypes)],
        "rows": rows,
    }
    return Listing(f"{subject}s", content, note, subject == "gene" or len(rows) >= _FEWEST_ROWS_TO_SEARCH)


def _values(column: pd.Series) -> list[Any]:
    if column.dtype.kind == "b":
        return ["yes" if value is True else "no" for value in column.tolist()]
    if column.dtype.kind in "fiu":
        digits = "%.3g" if column.dtype.kind == "f" else "%d"
        numbers = column.to_numpy(float, na_value=np.nan).tolist()
        return [float(digits % number) if math.isfinite(number) else None for number in numbers]
    return [None if missing else str(value) for value, missing in zip(column, column.isna(), strict=True)]
