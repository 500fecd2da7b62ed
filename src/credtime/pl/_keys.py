"""Legends and colour bars, which take a strip of a plot's room."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import matplotlib as mpl
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PathCollection
from matplotlib.font_manager import FontProperties
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.transforms import Bbox

from credtime.pl._frame import Frame, Part, crowded_ticks, mark_fitted
from credtime.pl._text import LINE, resized, shortened, width

RIGHT, BELOW = "right margin", "bottom margin"
LOCATIONS = ("auto", RIGHT, BELOW, "on data", "none", *Legend.codes)

# The share of the room's width and height that a legend may take.
_SHARES = {RIGHT: (0.42, 1.0), BELOW: (1.0, 0.36)}
_SLIM = 0.22  # of the width: a legend that takes no more stands on the right, where it is looked for
_ON_THE_DATA = (0.6, 0.55)
# As shares of the font's size.
_HANDLE, _AFTER_HANDLE, _BETWEEN_COLUMNS, _BETWEEN_ROWS, _GAP = 1.1, 0.4, 0.9, 0.25, 0.5


class _Plan(NamedTuple):
    where: str
    font: FontProperties
    labels: list[str]  # of the first entries, and then one for any that are left out
    n_shown: int
    n_columns: int
    title: str


class Key(Part):
    """A legend beside or below the data, wherever it loses least: first in size, then in letters, last in entries."""

    def __init__(self, frame: Frame, handles: Sequence[Any], title: str, where: str) -> None:
        self.frame = frame
        self.handles = list(handles)
        self.title = title
        self.where = where
        self.labels = [str(handle.get_label()) for handle in handles]
        self.legend: Any = None
        self._build(self._plan(frame.room()))

    def reserve(self, room: Bbox, renderer: Any) -> Bbox:
        if id(self.frame.ax.get_legend()) != id(self.legend) or not self.legend.get_visible():  # the user's doing
            return room
        # A legend that the user has edited is not made anew.
        if self._wording() == self._as_built and (plan := self._plan(room)) != self.plan:
            self._build(plan)
        if self.plan.where not in _SHARES:
            return room
        self.legend.set_bbox_to_anchor(self.frame.in_figure(room), self.frame.ax.figure.transSubfigure)
        box, gap = self.legend.get_window_extent(renderer), _GAP * self.plan.font.get_size_in_points()
        if self.plan.where == RIGHT:
            return Bbox([room.p0, [box.x0 - gap * self.frame.point, room.y1]])
        return Bbox([[room.x0, box.y1 + gap * self.frame.point], room.p1])

    def _plan(self, room: Bbox) -> _Plan:
        sides = [self.where] if self.where != "auto" else [RIGHT, BELOW]
        size = self.frame.in_points(room)
        plans = [plan for side in sides for plan in self._plans(side, *size * _SHARES.get(side, _ON_THE_DATA))]

        def merit(plan: _Plan) -> tuple[float, ...]:
            # Past a dozen letters a name can be told, and it is better to show more names.
            shown = list(zip(plan.labels[: plan.n_shown], self.labels, strict=False))
            told = sum(min(len(label) / max(min(len(full), 12), 1), 1) ** 2 for label, full in shown)
            letters = sum(len(label) for label, _ in shown)
            across, down = self._extent(plan)
            taken = max(across / size[0] - _SLIM, 0) * 2.5 if plan.where == RIGHT else down / size[1]
            return told, letters, plan.font.get_size_in_points(), plan.title == self.title, -taken

        return max(plans, key=merit)

    def _plans(self, where: str, across: float, down: float) -> Iterator[_Plan]:
        for scale in (1, 0.85, 0.7):
            font = resized(self.frame.font, scale * self.frame.font.get_size_in_points())
            em = font.get_size_in_points()
            n_rows = max(int(down / em / (LINE + _BETWEEN_ROWS) + 0.2) - bool(self.title), 1)
            for n_columns in range(1, min(len(self.labels), 6) + 1):
                most = (across + _BETWEEN_COLUMNS * em) / n_columns - (_HANDLE + _AFTER_HANDLE + _BETWEEN_COLUMNS) * em
                if n_columns > 1 and most < 1.5 * em:
                    break
                n_places = n_rows * n_columns
                n_shown = len(self.labels) if len(self.labels) <= n_places else n_places - 1
                labels = self.labels[:n_shown] + [f"+{len(self.labels) - n_shown} more"] * (n_shown < len(self.labels))
                labels = [shortened(label, font, most) for label in labels]
                yield _Plan(where, font, labels, n_shown, n_columns, shortened(self.title, font, across))

    def _extent(self, plan: _Plan) -> tuple[float, float]:
        em = plan.font.get_size_in_points()
        n_rows = math.ceil(len(plan.labels) / plan.n_columns) + bool(plan.title)
        column = max(width(label, plan.font) for label in plan.labels) + (_HANDLE + _AFTER_HANDLE + _GAP) * em
        return max(plan.n_columns * column, width(plan.title, plan.font)), n_rows * (LINE + _BETWEEN_ROWS) * em

    def _build(self, plan: _Plan) -> None:
        in_margin = plan.where in _SHARES
        self.plan = plan
        corner: Any = {RIGHT: "center right", BELOW: "lower center"}.get(plan.where, plan.where)
        self.legend = self.frame.ax.legend(
            [*self.handles[: plan.n_shown], Line2D([], [], linestyle="")][: len(plan.labels)],
            plan.labels,
            loc=corner,
            ncols=plan.n_columns,
            prop=plan.font,
            title=plan.title,
            title_fontproperties=plan.font,
            alignment="center" if plan.where == BELOW else "left",
            frameon=not in_margin and mpl.rcParams["legend.frameon"],
            borderpad=0 if in_margin else 0.3,
            borderaxespad=0 if in_margin else 0.3,
            handlelength=_HANDLE,
            handletextpad=_AFTER_HANDLE,
            columnspacing=_BETWEEN_COLUMNS,
            labelspacing=_BETWEEN_ROWS,
        )
        mark_fitted(self.legend)
        dot = 0.6 * plan.font.get_size_in_points()  # which can be read, however tiny the plotted ones are
        for handle in self.legend.legend_handles:
            if isinstance(handle, PathCollection):
                handle.set(sizes=[dot**2], alpha=1)
            elif isinstance(handle, Line2D):
                handle.set_markersize(dot)
        self._as_built = self._wording()

    def _wording(self) -> Any:
        texts = [self.legend.get_title(), *self.legend.texts]
        return [(text.get_text(), hash(text.get_fontproperties()), text.get_color()) for text in texts]


class Scale(Part):
    """A slim colour bar, right of the data."""

    def __init__(self, frame: Frame, drawn: ScalarMappable, label: str) -> None:
        self.frame, self._box = frame, Bbox.from_bounds(0.9, 0.1, 0.02, 0.8)
        self.ax = frame.ax.inset_axes((1.02, 0.1, 0.03, 0.8))
        self.bar = frame.ax.figure.colorbar(drawn, cax=self.ax, label=label)
        self.ax.set_axes_locator(self)
        self.ax.grid(False)
        self.ax.spines[:].set_visible(False)
        self.ax.tick_params(length=2, pad=1.5)
        self.ax.yaxis.labelpad = 2
        mark_fitted(self.ax)

    def __call__(self, _: Any, renderer: Any) -> Bbox:
        return self._box

    def reserve(self, room: Bbox, renderer: Any) -> Bbox:
        if self.ax not in self.frame.ax.child_axes:
            return room
        self._stand(room.x0, room.y0, 0.6 * room.height, room.height, renderer)
        whole = self.ax.get_tightbbox(renderer) or self.ax.bbox
        return Bbox([room.p0, [room.x1 - (whole.x1 - room.x0), room.y1]])

    def place(self, room: Bbox, renderer: Any) -> None:
        if self.ax not in self.frame.ax.child_axes:
            return
        data = self.frame.ax.bbox if self.frame.ax.axison else self.frame.inner
        middle, height = (data.y0 + data.y1) / 2, min(0.6 * room.height, data.height)
        self._stand(data.x1 + room.x1 - self.frame.inner.x1, middle - height / 2, height, room.height, renderer)
        self.frame.centre(self.ax.yaxis.label, self.ax.bbox, 1, room.y0, room.y1, 2, renderer)

    def _stand(self, left: float, bottom: float, height: float, label_height: float, renderer: Any) -> None:
        em = self.frame.font.get_size_in_points() * self.frame.point
        box = Bbox.from_bounds(left + _GAP * em, bottom, 0.7 * em, height)
        self._box = self.frame.in_figure(box)
        self.ax.apply_aspect(self._box)
        self.frame.write(self.ax.yaxis.label, label_height, 2, renderer)
        self.ax.tick_params(labelright=True)
        for label in crowded_ticks(self.ax.yaxis, renderer, []):
            label.set_visible(False)
