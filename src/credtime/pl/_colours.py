"""The colours of labels: the caller's, those stored with the data, or the house's."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any, TypeAlias

import matplotlib as mpl
import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.colors import Colormap, ListedColormap, is_color_like, to_hex

from credtime.errors import InputError
from credtime.labels import OUTSIDE, UNDECIDED
from credtime.store.palette import PALETTE
from credtime.store.slots import fit_key, own_chances

Palette: TypeAlias = str | Sequence[Any] | Mapping[Any, Any] | Colormap | None

# Past the house's ten, the darkest and then the lighter shades of matplotlib's tab20b.
_MORE = [to_hex(mpl.colormaps["tab20b"](4 * hue + shade)) for shade in (3, 0, 2, 1) for hue in (4, 2, 1, 3, 0)]


def usual_colours() -> list[str]:
    """The house's, unless the user has set a cycle of their own in ``rcParams``."""
    own = mpl.rcParams["axes.prop_cycle"]
    if own == mpl.rcParamsDefault["axes.prop_cycle"] or "color" not in own.keys:
        return [*PALETTE, *_MORE]
    return list(dict.fromkeys([*map(to_hex, own.by_key()["color"]), *PALETTE, *_MORE]))


def colour(index: int) -> str:
    """The colour of the lineage, condition or chain at this position."""
    usual = usual_colours()
    return usual[index % len(usual)]


def colours(names: Sequence[Any], palette: Palette = None, stored: Mapping[str, str] | None = None) -> list[str]:
    """For each name, its colour in ``palette``, else in ``stored``, else that of its position."""
    found = dict(zip(map(str, names), cycle(usual_colours()))) | dict(stored or {})
    if isinstance(palette, Mapping):
        found |= {str(name): value for name, value in palette.items()}
    elif palette is not None:
        found |= dict(zip(map(str, names), cycle(_listed(palette, len(names)))))
    chosen = [found[str(name)] for name in names]
    if wrong := [value for value in chosen if not is_color_like(value)]:
        raise InputError(f"palette has {wrong[0]!r}, which is no colour. Give colours, or the name of a colour map.")
    return [to_hex(value) for value in chosen]


def column_colours(adata: AnnData, column: Any) -> dict[str, str]:
    """As scanpy stores them: ``uns[column + "_colors"]``, in the order of the column's categories."""
    stored = adata.uns.get(f"{column}_colors")
    if stored is None or column not in adata.obs:
        return {}
    pairs: Any = stored.items() if isinstance(stored, Mapping) else ()
    if not pairs and np.ndim(stored):
        pairs = zip(pd.Categorical(adata.obs[column]).categories, stored, strict=False)
    return {str(name): to_hex(value) for name, value in pairs if is_color_like(value)}


def lineage_colours(adata: AnnData, time_key: str, names: Sequence[Any] = ()) -> dict[str, str]:
    """A lineage has one colour in every plot, whichever others are shown. Other ``names`` go by their position."""
    key = fit_key(adata, time_key)
    lineages = list(own_chances(adata, key))
    order = lineages if set(map(str, names)) <= {*lineages, UNDECIDED, OUTSIDE} else names
    return dict(zip(map(str, order), cycle(usual_colours()))) | column_colours(adata, f"{key}_lineage")


def colour_map(palette: Palette, usual: str | None = None) -> Any:
    """For numbers: ``palette`` if it is a colour map, else ``usual``, else that of ``rcParams``."""
    if isinstance(palette, Colormap) or (isinstance(palette, str) and palette in mpl.colormaps):
        return palette
    if isinstance(palette, str):
        colours([""], palette)  # a misspelt name is refused
    return usual or mpl.rcParams["image.cmap"]


def _listed(palette: Any, count: int) -> list[Any]:
    if hasattr(palette, "by_key"):  # a cycler
        return list(palette.by_key()["color"])
    if isinstance(palette, Colormap) or (isinstance(palette, str) and palette in mpl.colormaps):
        shades = mpl.colormaps.get_cmap(palette)
        is_a_list = isinstance(shades, ListedColormap) and shades.N <= 20
        return list(map(tuple, shades(np.arange(shades.N) if is_a_list else np.linspace(0, 1, count))))
    listed = list(palette) if np.iterable(palette) and not isinstance(palette, str) else []
    return listed or [palette]
