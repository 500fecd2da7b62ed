"""Keeps a whole plot, with its labels and keys, inside the rectangle of the axes that it was given.

The size of that rectangle, the room, is known only once the figure is laid out. So `Frame` is the axes' locator:
matplotlib asks it where the data go before each drawing, and it then fits the text and leaves them what remains.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg, RendererAgg
from matplotlib.font_manager import FontProperties
from matplotlib.text import Text
from matplotlib.transforms import Bbox

from credtime.arrays import Array
from credtime.pl._text import LINE, fit_text

_PAD = 1.5  # points, since text is a little wider in one format than in another
_LEAST = 0.15  # of the room's width and height, that the data keep whatever is around them
_ROUNDS = 5


class _Written(NamedTuple):
    full: str
    font: FontProperties
    fitted: str
    fitted_size: float | str


class Part:
    """Something that is fitted to the room. Boxes are in pixels."""

    def reserve(self, room: Bbox, renderer: Any) -> Bbox:
        """Take a strip of the room, and return the rest."""
        return room

    def adapt(self, room: Bbox, renderer: Any) -> None:
        """Suit the size that the data now have, before the margins are measured."""

    def place(self, room: Bbox, renderer: Any) -> None:
        """Take a place, once the data have theirs."""


class Frame(Artist):
    """The locator of one axes. It is also one of their artists, so that a layout engine sees the whole room."""

    def __init__(self, ax: Axes) -> None:
        super().__init__()
        self.ax = ax
        self.parts = list[Part]()
        self.font = FontProperties(size=mpl.rcParams["legend.fontsize"])
        # What the caller asked for.
        self.legend_loc = "auto"
        self.dot_size: float | None = None
        self.has_title = False
        # In pixels.
        self.inner = Bbox.unit()  # what the data may fill, before any fixed aspect
        self.overhang = np.zeros(2)  # left and right of the data, for names
        # As shares of the figure.
        self._rest = Bbox.unit()  # the room, less the keys
        self._wanted = Bbox.unit()  # where this plot alone would put its data
        self._placed: Array | None = None  # where they were put
        outer = ax.get_axes_locator()  # of an inset, whose room it gives
        self._outer: Any = outer._outer if isinstance(outer, Frame) else outer
        self._margins = np.zeros(4)  # points: left, below, right, above
        self._fitted_to: Any = None
        self._is_fitting = False
        self._written: dict[Text, _Written] = {}
        self._hidden: list[Text] = []
        self._has_ticks = True  # their labels go if there is no room for them at all
        ax.add_artist(self)
        self.set_clip_on(False)
        ax.set_axes_locator(self)

    @property
    def point(self) -> float:
        """In pixels."""
        return float(self.ax.figure.dpi) / 72

    def in_points(self, box: Bbox) -> Array:
        """Its width and height."""
        return np.asarray(box.size) / self.point

    def room(self, renderer: Any = None) -> Bbox:
        box = self.ax.get_position(original=True) if self._outer is None else self._outer(self.ax, renderer)
        return box.transformed(self.ax.figure.transSubfigure)

    def get_subplotspec(self) -> Any:
        """For tight layout."""
        return self.ax.get_subplotspec()

    def get_tightbbox(self, renderer: Any = None) -> Bbox | None:
        """A layout engine sees the room as just filled, and so leaves it be."""
        return None if self._is_fitting else self.room(renderer).padded(-0.01)

    def __call__(self, _: Any, renderer: Any) -> Bbox:
        if self._is_fitting:
            return self.in_figure(self.inner)
        room = self.room(renderer)
        if self.axes is None:  # the axes have been cleared
            return self.in_figure(room)
        inner = self._alone(renderer).get_points().copy()
        for along in (0, 1):  # plots that share an axis line up along it
            for other in self._in_line(along):
                low, high = frame_of(other)._alone(renderer).get_points()[:, along]
                inner[:, along] = np.clip(inner[:, along], low, high)
        if self._placed is None or not np.array_equal(self._placed, inner):
            with self._fitting(renderer) as drawing:
                self.inner = Bbox(inner).transformed(self.ax.figure.transSubfigure)
                self.ax.apply_aspect(Bbox(inner))
                rest = self._rest.transformed(self.ax.figure.transSubfigure)
                self._fit_text(rest, drawing)
                for part in self.parts:
                    part.place(rest, drawing)
            self._placed = inner
            self._fitted_to = self._state(room)
        return Bbox(inner)

    def _alone(self, renderer: Any) -> Bbox:
        """Where the data would go if no other plot had a say."""
        room = self.room(renderer)
        if not self._is_fitting and self._fitted_to != self._state(room):
            with self._fitting(renderer) as drawing:
                self._rest = self.in_figure(self._fit(room, drawing))
            self._wanted = self.in_figure(self.inner)
            self._placed = None
            self._fitted_to = self._state(room)
        return self._wanted

    @contextmanager
    def _fitting(self, renderer: Any) -> Iterator[Any]:
        """Measuring the axes asks the locator again, which must then answer at once."""
        self._is_fitting = True
        try:
            yield renderer or RendererAgg(1, 1, self.ax.figure.dpi)
        finally:
            self._is_fitting = False

    def write(self, text: Text, most: float, n_lines: int, renderer: Any) -> None:
        """Wrap a text to ``most`` pixels. It starts from its full wording and size, or those set since."""
        full, font = text.get_text(), text.get_fontproperties().copy()
        if last := self._written.get(text):
            full = last.full if full == last.fitted else full
            font = last.font if text.get_fontsize() == last.fitted_size else font
        fit_text(text, full, font, most / self.point, n_lines)
        along = int(text.get_rotation() % 180 == 90)
        if (
            full and (excess := text.get_window_extent(renderer).size[along] / max(most, 1)) > 1
        ):  # coarse pixels widen letters
            fit_text(text, full, font, 0.97 * most / excess / self.point, n_lines)
        self._written[text] = _Written(full, font, text.get_text(), text.get_fontsize())

    def _state(self, room: Bbox) -> Any:
        """All that a fit depends on."""
        ax = self.ax
        # A vector file's resolution changes while its dots are drawn, and they must not move then.
        resolution = ax.figure.dpi if isinstance(ax.figure.canvas, FigureCanvasAgg) else None
        texts = [*self._titles(), ax.xaxis.label, ax.yaxis.label]
        texts += [axis.majorTicks[0].label1 for axis in (ax.xaxis, ax.yaxis)]
        return (
            np.round([*self.in_figure(room).extents, *self.in_points(room)], 4).tolist(),
            [(text.get_fontsize(), text.get_rotation()) for text in texts],
            [text.get_text() for text in texts[:-2]],
            [(*axis.get_view_interval(), axis.major.locator, axis.major.formatter) for axis in (ax.xaxis, ax.yaxis)],
            (len(ax.get_children()), len(ax.figure.axes), ax.get_legend(), ax.axison, resolution),
        )

    def _fit(self, room: Bbox, renderer: Any) -> Bbox:
        """Settle the margins, and return the room that the keys leave."""
        room = room.padded(-_PAD * self.point)
        self.inner = room
        self.overhang = np.zeros(2)
        for part in self.parts:
            room = part.reserve(room, renderer)
        self._has_ticks = True
        self._settle(room, renderer)
        if (self._margins.reshape(2, 2).sum(axis=0) > (1 - _LEAST) * self.in_points(room)).any():
            self._has_ticks = False
            self._settle(room, renderer)
        return room

    def _settle(self, room: Bbox, renderer: Any) -> None:
        # From the second round on margins only grow, or ticks that come and go would never let them settle.
        for round_ in range(_ROUNDS):
            self._move(room)
            for part in self.parts:
                part.adapt(room, renderer)
            self._fit_text(room, renderer)
            needed = self._measure(renderer)
            spare = self._margins - needed
            if spare.min() > -0.3 and (round_ or spare.max() < 1):
                break
            self._margins = np.maximum(needed, self._margins) if round_ > 1 else needed
        else:
            self._move(room)

    def _move(self, room: Bbox) -> None:
        margins = self._margins.reshape(2, 2) * self.point
        margins = margins * np.minimum((1 - _LEAST) * np.abs(room.size) / np.maximum(margins.sum(axis=0), 1e-9), 1)
        self.inner = Bbox([room.p0 + margins[0], room.p1 - margins[1]])
        self.ax.apply_aspect(self.in_figure(self.inner))

    def _measure(self, renderer: Any) -> Any:
        ax = self.ax
        others = [each for each in ax.get_default_bbox_extra_artists() if not is_fitted(each)]
        boxes = [ax.get_tightbbox(renderer, bbox_extra_artists=others, for_layout_only=True)]
        for twin in [*self._in_line(0, twins=True), *self._in_line(1, twins=True)]:
            twin.set_axes_locator(self)
            boxes.append(twin.get_tightbbox(renderer, for_layout_only=True))
        whole = Bbox.union([ax.bbox, *filter(None, boxes)])
        margins = np.r_[ax.bbox.p0 - whole.p0, whole.p1 - ax.bbox.p1]
        return np.maximum(margins, [self.overhang[0], 0, self.overhang[1], 0]) / self.point

    def _in_line(self, along: int, twins: bool = False) -> list[Axes]:
        """The others that share the x (0) or y (1) axis and span the same stretch of it: elsewhere, or as twins."""
        ax, own = self.ax, self.ax.get_position(original=True).get_points()
        shared = (ax.get_shared_y_axes() if along else ax.get_shared_x_axes()).get_siblings(ax)
        found = []
        for other in shared:
            is_same = np.isclose(other.get_position(original=True).get_points(), own).all(axis=0)
            if other is not ax and other in ax.figure.axes and is_same[along] and is_same.all() == twins:
                found.append(other)
        return found

    def _titles(self) -> list[Text]:
        """Centre, left and right."""
        return [self.ax.title, self.ax._left_title, self.ax._right_title]  # type: ignore[attr-defined]

    def _fit_text(self, room: Bbox, renderer: Any) -> None:
        ax, (title, left, right) = self.ax, self._titles()
        n_lines = int(np.clip(0.36 * room.height / (LINE * self.font.get_size_in_points() * self.point), 1, 4))
        start = room.x0
        for side in (left, right):
            self.write(side, ax.bbox.width, n_lines, renderer)
        if left.get_text():  # a panel's letter
            start = ax.bbox.x0 + left.get_window_extent(renderer).width + 4 * self.point
        self.centre(title, ax.bbox, 0, start, room.x1, n_lines, renderer)
        self.centre(ax.xaxis.label, ax.bbox, 0, room.x0, room.x1, min(n_lines, 2), renderer)
        # Past the data's ends, the y label must keep clear of the title and of what lies along the x axis.
        below = ax.xaxis.label.get_window_extent(renderer).height + 2 * self.point if ax.get_xlabel() else 0
        bottom = min(room.y0 + below, ax.bbox.y0) if len(ax.get_yticks()) else ax.bbox.y0
        self.centre(ax.yaxis.label, ax.bbox, 1, bottom, ax.bbox.y1 if title.get_text() else room.y1, 2, renderer)
        for label in self._hidden:
            label.set_visible(True)
        taken = [text.get_window_extent(renderer) for text in (title, left, right) if text.get_text()]
        self._hidden = []
        for axis in (ax.xaxis, ax.yaxis):
            self._hidden += (
                crowded_ticks(axis, renderer, taken) if self._has_ticks else axis.get_ticklabels(which="both")
            )
        for label in self._hidden:
            label.set_visible(False)

    def centre(self, text: Text, on: Bbox, along: int, start: float, end: float, n_lines: int, renderer: Any) -> None:
        """Fit a text between two places ``along`` x (0) or y (1), as near to the middle of its axes as they allow."""
        self.write(text, end - start, n_lines, renderer)
        if text.get_text() and text.get_horizontalalignment() == "center":
            half = text.get_window_extent(renderer).size[along] / 2
            middle = min(max(on.p0[along] + on.size[along] / 2, start + half), end - half)
            (text.set_y if along else text.set_x)((middle - on.p0[along]) / on.size[along])

    def in_figure(self, box: Bbox) -> Bbox:
        """From pixels to shares of the figure."""
        return box.transformed(self.ax.figure.transSubfigure.inverted())


def frame_of(ax: Axes) -> Frame:
    found = ax.get_axes_locator()
    return found if isinstance(found, Frame) and found.axes is not None else Frame(ax)  # a twin has its partner's


def mark_fitted(artist: Artist) -> None:
    """Mark an artist that a `Part` finds a place for, so that no margin is made for it."""
    artist.is_fitted = True  # type: ignore[attr-defined]


def is_fitted(artist: Artist) -> bool:
    return getattr(artist, "is_fitted", False)


def crowded_ticks(axis: Axis, renderer: Any, taken: list[Bbox]) -> list[Text]:
    """The labels that would touch the one before or, at an end of the y axis, a box that is ``taken``.

    The boxes of the x axis' labels are added to ``taken``.
    """
    is_y = axis is axis.axes.yaxis
    low, high = sorted(axis.get_view_interval())
    slack = 1e-9 * (high - low)
    crowded = []
    for minor in (False, True):
        last = None
        for label in axis.get_ticklabels(minor):
            if not label.get_text() or not low - slack <= label.get_position()[is_y] <= high + slack:
                continue
            is_stacked = is_y or label.get_rotation() == 90
            gap = (0.03 if is_stacked else 0.35) * renderer.points_to_pixels(label.get_fontsize())
            box = label.get_window_extent(renderer)
            if (last is not None and box.padded(gap).overlaps(last)) or (is_y and box.count_overlaps(taken)):
                crowded.append(label)
                continue
            last = box
            if not is_y:
                taken.append(box)
    return crowded
