"""Measures the text that a figure really draws. It uses nothing of the code that lays the plots out."""

from itertools import combinations
from unittest import mock

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text


def drawn_texts(figure):
    """For each of the figure's axes, every text that was drawn with it, and that text's box."""
    found, canvas, draw = {}, FigureCanvasAgg(figure), Text.draw
    canvas.draw()

    def record(text, renderer):
        draw(text, renderer)
        if text.get_visible() and text.get_text().strip():
            found[ax].append((text, Text.get_window_extent(text, renderer)))

    with mock.patch.object(Text, "draw", record):
        for ax in figure.axes:
            found[ax] = []
            ax.draw(canvas.get_renderer())
    return found


def faults(figure):
    """Text that lies on other text, is too small to read, or leaves the rectangle of its axes."""
    found, by_axes = [], drawn_texts(figure)
    for ax, texts in by_axes.items():
        room = ax.get_position(original=True).transformed(ax.figure.transSubfigure).padded(0.5)
        boxes = [(text.get_text(), box) for text, box in texts] + [("inset", each.bbox) for each in ax.child_axes]
        boxes += [("legend", ax.get_legend().get_window_extent())] if ax.get_legend() else []
        found += [f"{name!r} is outside" for name, box in boxes if room.count_contains([box.p0, box.p1]) < 2]
        found += [f"{text.get_text()!r} is too small" for text, _ in texts if text.get_fontsize() < 5]
    every = [each for texts in by_axes.values() for each in texts]
    for (first, box), (second, other) in combinations(every, 2):
        if box.padded(-0.1).overlaps(other):
            found.append(f"{first.get_text()!r} is on {second.get_text()!r}")
    return found
