"""Names on the data and along an axis, which keep clear of each other."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection
from matplotlib.font_manager import FontProperties
from matplotlib.text import Annotation
from matplotlib.transforms import Bbox

from credtime.arrays import Array
from credtime.pl._frame import Frame, Part, mark_fitted
from credtime.pl._text import LINE, resized, shortened, width

WIDEST = 0.42  # of the room, for a name
_TALLEST = 0.32  # the same for one that stands upright
_GAP = 0.5  # between a point and its label, as a share of the font's size
_STEP = 1.5  # points between the places that are tried
_DETOUR = 3.0  # how far a name goes to keep off a line, in its own heights


class _Label(NamedTuple):
    artist: Annotation
    text: str
    towards: Array
    in_margin: bool
    widest: float


class Labels(Part):
    """Each in turn takes the free place nearest to the one that it wants, with a line to its point if that is far.

    One that stands beside its point also keeps off the plot's lines, if it need not go far for that.
    """

    def __init__(self, frame: Frame) -> None:
        self.frame, self.labels = frame, list[_Label]()
        self.leaders = LineCollection([], colors=mpl.rcParams["text.color"], linewidths=0.4, zorder=3.9, clip_on=False)
        mark_fitted(self.leaders)

    def add(self, text: str, point: Any, towards: Any, in_margin: bool, widest: float, **look: Any) -> None:
        ax = self.frame.ax
        # An outline would turn the letters into paths, so a pale box sets them off.
        box = {"boxstyle": "round,pad=0.08", "facecolor": ax.get_facecolor(), "alpha": 0.75, "linewidth": 0}
        usual: dict[str, Any] = {"ha": "center", "va": "center", "bbox": box, "zorder": 4, "font": self.frame.font}
        artist = ax.annotate(
            text, tuple(point), (0, 0), textcoords="offset points", annotation_clip=False, **usual | look
        )
        mark_fitted(artist)
        towards = np.asarray(towards, float)
        self.labels.append(_Label(artist, text, towards / (np.abs(towards).max() or 1), in_margin, widest))

    def adapt(self, room: Bbox, renderer: Any) -> None:
        frame, data = self.frame, self.frame.ax.bbox
        font = self._font(room)
        overhang = np.zeros(2)
        for artist, text, towards, in_margin, widest in self.labels:
            artist.set(text=shortened(text, font, widest * room.width / frame.point), fontsize=font.get_size())
            if in_margin:
                x = frame.ax.transData.transform(artist.xy)[0]
                reach = (width(artist.get_text(), font) + 2 * _GAP * font.get_size_in_points()) * frame.point
                left, right = x + reach * (towards[0] + np.array([-1, 1])) / 2
                overhang = np.maximum(overhang, [data.x0 - left, right - data.x1])
        frame.overhang = np.minimum(overhang, (WIDEST + 0.1) * room.width)

    def _font(self, room: Bbox) -> FontProperties:
        """Smaller if the names would cover a quarter of the data, overfill a margin, or have to be shortened."""
        font = self.frame.font
        size = font.get_size_in_points()
        across, down = self.frame.in_points(self.frame.ax.bbox)
        whole = self.frame.in_points(room)[0]
        widths = np.array([width(label.text, font) for label in self.labels])
        area = np.minimum(widths, WIDEST * whole).sum() * LINE * size
        sides = [label.towards[0] > 0 for label in self.labels if label.in_margin]
        in_a_column = max(sides.count(True), sides.count(False))
        needed = (widths / [label.widest for label in self.labels]).max()
        by_area = size * np.sqrt(0.25 * across * down / max(area, 1))
        by_margin = down / (in_a_column + 0.5) / 1.4
        by_width = size * max(0.98 * whole / max(needed, 1), 0.8)
        return resized(font, min(by_area, by_margin, by_width))

    def place(self, room: Bbox, renderer: Any) -> None:
        frame, ax = self.frame, self.frame.ax
        data = ax.bbox
        bounds = Bbox.from_extents(data.x0 - frame.overhang[0], data.y0, data.x1 + frame.overhang[1], data.y1)
        bounds = bounds.padded(-0.5 * frame.point)
        taken = [legend.get_window_extent(renderer)] if (legend := ax.get_legend()) else []
        leaders = []
        on_lines = _points_on_lines(ax, 2 * _STEP * frame.point)
        for artist, _, towards, *_ in self.labels:
            point = ax.transData.transform(artist.xy)
            artist.set(visible=True, position=(0, 0))
            half = np.multiply(artist.get_window_extent(renderer).size, [0.52, 0.5])
            half += np.array([1.5, 0.4]) * frame.point  # for its box
            gap = _GAP * float(artist.get_fontsize()) * frame.point
            centre = None
            if bounds.padded(gap).contains(*point):
                avoided = on_lines if towards.any() else on_lines[:0]
                centre = _free_place(point + towards * (half + gap), half, bounds, taken, avoided, _STEP * frame.point)
            if centre is None:
                artist.set_visible(False)
                continue
            artist.set_position(tuple((centre - point) / frame.point))
            taken.append(Bbox([centre - half, centre + half]))
            edge = np.clip(point, centre - half, centre + half)
            if np.linalg.norm(edge - point) > 1.6 * gap:
                leaders.append(ax.transData.inverted().transform([point, edge]))
        self.leaders.set_segments(leaders)
        if leaders and self.leaders.axes is None:
            ax.add_collection(self.leaders, autolim=False)


def _points_on_lines(ax: Axes, step: float) -> Array:
    """Points × 2, in pixels, about ``step`` apart along each line that the axes show."""
    found = [np.zeros((0, 2))]
    for line in ax.lines:
        corners = line.get_transform().transform(line.get_xydata())
        corners = corners[np.isfinite(corners).all(axis=1)].clip(ax.bbox.p0, ax.bbox.p1)
        if len(corners):
            way = np.r_[0, np.linalg.norm(np.diff(corners, axis=0), axis=1).cumsum()]
            at = np.linspace(0, way[-1], int(way[-1] / step) + 2)
            found.append(np.column_stack([np.interp(at, way, along) for along in corners.T]))
    return np.vstack(found)


def _free_place(
    wanted: Array, half: Array, bounds: Bbox, taken: list[Bbox], avoided: Array, step: float
) -> Array | None:
    """The centre nearest to ``wanted`` for a box that lies in ``bounds`` and on none of those ``taken``.

    A box that would cover one of the points ``avoided`` counts as further away.
    """
    low, high = bounds.p0 + half, bounds.p1 - half
    if (low > high).any():
        return None
    x, y = (np.append(np.clip(at, a, b), np.arange(a, b, step)) for at, a, b in zip(wanted, low, high, strict=True))
    distance = np.add.outer((x - wanted[0]) ** 2, (y - wanted[1]) ** 2)
    covers_across = np.abs(x[:, None] - avoided[:, 0]) < half[0]
    covers_down = np.abs(y[:, None] - avoided[:, 1]) < half[1]
    distance[covers_across.astype(np.float32) @ covers_down.T.astype(np.float32) > 0] += (2 * _DETOUR * half[1]) ** 2
    for box in taken:
        across = (box.x0 - half[0] < x) & (x < box.x1 + half[0])
        down = (box.y0 - half[1] < y) & (y < box.y1 + half[1])
        distance[np.ix_(across, down)] = np.inf
    column, row = np.unravel_index(distance.argmin(), distance.shape)
    return np.array([x[column], y[row]]) if np.isfinite(distance[column, row]) else None


class Names(Part):
    """Names as the ticks of rows, or above columns, where they stand upright if they must."""

    def __init__(self, frame: Frame, axis: Axis, places: Any, names: Sequence[str]) -> None:
        self.frame = frame
        self.axis = axis
        self.places = np.asarray(places, float)
        self.names = names
        self.of_columns = axis is frame.ax.xaxis
        self._write(names)
        self.font = axis.get_ticklabels(self.of_columns)[0].get_fontproperties().copy()

    def adapt(self, room: Bbox, renderer: Any) -> None:
        if self._formatter() is not self._own:  # the user has set others
            return
        along, point = int(not self.of_columns), self.frame.point
        pixels = self.frame.ax.transData.transform(np.column_stack([self.places] * 2))[:, along]
        pitch = np.abs(np.diff(pixels)).min(initial=self.frame.ax.bbox.size[along]) / point
        font = resized(self.font, pitch / 1.15)
        most = WIDEST * room.width / point
        rotation = 0
        if self.of_columns:
            widest = max(width(name, font) for name in self.names)
            font = resized(font, font.get_size_in_points() * 0.85 * pitch / max(widest, 1))
            most = pitch - 0.5 * font.get_size_in_points()
            if max(width(name, font) for name in self.names) > most and most < _TALLEST * room.height / point:
                most, rotation = _TALLEST * room.height / point, 90
        self._write([shortened(name, font, most) for name in self.names], fontsize=font.get_size(), rotation=rotation)

    def _write(self, names: Sequence[str], **look: Any) -> None:
        self.axis.set_ticks(self.places, names, minor=self.of_columns, **look)
        self._own = self._formatter()

    def _formatter(self) -> Any:
        return self.axis.get_minor_formatter() if self.of_columns else self.axis.get_major_formatter()
