"""A backend for matplotlib that turns figures into results."""

from __future__ import annotations

import importlib
import io
from typing import Any

import hutch_charts
import hutch_display

FigureCanvas = importlib.import_module("matplotlib.backends.backend_agg").FigureCanvasAgg
figures = importlib.import_module("matplotlib._pylab_helpers").Gcf

shown: list[Any] = []  # in this call


def describe(figure: Any) -> dict[str, Any]:
    image = io.BytesIO()
    figure.savefig(image, format="png", bbox_inches="tight")
    shown.append(figure)
    result = {"png": hutch_display.encode(image.getvalue())}
    if any(axes.has_data() for axes in figure.axes):
        result["chart"] = hutch_display.plain(hutch_charts.describe_figure(figure), str)
    return result


def show(*ignored: object, **also_ignored: object) -> None:
    """What pyplot.show() calls."""
    shown.clear()
    show_figures()


def show_figures() -> None:
    """At the end of a call, the open figures are shown, as in a notebook."""
    try:
        for manager in figures.get_all_fig_managers():
            figure = manager.canvas.figure
            if figure not in shown and len(figure.get_children()) > 1:
                hutch_display.show(figure)
    finally:
        close_figures()


def close_figures() -> None:
    shown.clear()
    figures.destroy_all()
