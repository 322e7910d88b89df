"""Reads a matplotlib figure's data back, as E2B's charts. What is in doubt is "unknown"."""

from __future__ import annotations

import importlib
import re
from typing import Any

POINTS_MAX = 100_000


class Unknown(Exception):
    pass


def require(condition: object) -> None:
    if not condition:
        raise Unknown


def label_of(artist: Any, otherwise: str) -> str:
    label = str(artist.get_label() or "_")
    return otherwise if label.startswith("_") else label


def ticks_of(axis: Any) -> dict[float, str]:
    places = axis.get_majorticklocs()
    labels = axis.get_major_formatter().format_ticks(places)
    return {float(place): str(labels[i]) for i, place in enumerate(places)}


def scale_of(axis: Any) -> str:
    converter = axis.get_converter() if hasattr(axis, "get_converter") else axis.converter
    name = type(converter).__name__
    if "Date" in name or "Period" in name:
        return "datetime"
    return "categorical" if name == "StrCategoryConverter" else str(axis.get_scale())


def values_on(axis: Any, numbers: Any) -> list[Any]:
    """What the numbers stand for."""
    if scale_of(axis) == "categorical":
        return list(axis.get_major_formatter().format_ticks(numbers))
    if scale_of(axis) != "datetime":
        return [float(number) for number in numbers]
    if hasattr(axis.axes, "freq"):  # pandas counts periods, and not days
        require(axis is axis.axes.xaxis)
        period = importlib.import_module("pandas").Period
        return [period(ordinal=int(one), freq=axis.axes.freq).start_time for one in numbers]
    return list(importlib.import_module("matplotlib.dates").num2date(numbers))


def describe_labels(x_axis: Any, y_axis: Any) -> dict[str, Any]:
    chart = {}
    for name, axis in ("x", x_axis), ("y", y_axis):
        label = axis.get_label_text()
        unit = re.search(r"(?:\s\(|\[)([^()\[\]]+)[)\]]", label)
        chart.update({f"{name}_label": label or None, f"{name}_unit": unit and unit[1]})
    return chart


def describe_points(axes: Any, kind: str, series: list[tuple[str, Any]]) -> dict[str, Any]:
    require(sum(len(points) for _, points in series) <= POINTS_MAX)
    chart = {"type": kind, **describe_labels(axes.xaxis, axes.yaxis), "elements": []}
    for name, axis in ("x", axes.xaxis), ("y", axes.yaxis):
        ticks = ticks_of(axis)
        chart[f"{name}_ticks"] = values_on(axis, list(ticks))
        chart[f"{name}_tick_labels"] = list(ticks.values())
        chart[f"{name}_scale"] = scale_of(axis)
    for label, points in series:
        xs, ys = values_on(axes.xaxis, points[:, 0]), values_on(axes.yaxis, points[:, 1])
        chart["elements"].append({"label": label, "points": [[x, ys[i]] for i, x in enumerate(xs)]})
    return chart


def lines_of(axes: Any) -> list[Any]:
    """axhline() and its like draw guides, whose numbers are not data."""
    return [line for line in axes.lines if line.get_transform() is axes.transData]


def describe_lines(axes: Any) -> dict[str, Any]:
    lines = lines_of(axes)
    require(not axes.containers)
    series = [(label_of(one, f"Line {i}"), one.get_xydata()) for i, one in enumerate(lines)]
    return describe_points(axes, "line", series)


def describe_scatter(axes: Any) -> dict[str, Any]:
    require(all(one.get_offset_transform() is axes.transData for one in axes.collections))
    numpy = importlib.import_module("numpy")
    series = [
        (label_of(one, f"Group {i}"), numpy.ma.compress_rows(numpy.ma.array(one.get_offsets())))
        for i, one in enumerate(axes.collections)
    ]
    return describe_points(axes, "scatter", series)


def name_place(axis: Any, ticks: dict[float, str], place: float) -> str:
    """A group of bars stands around the tick that names it. Other bars have only their place."""
    is_named = type(axis.get_major_locator()).__name__ in ("FixedLocator", "StrCategoryLocator")
    nearest = min(ticks, key=lambda tick: abs(tick - place), default=place + 1)
    if is_named and abs(nearest - place) < 0.5:
        return ticks[nearest]
    value = values_on(axis, [place])[0]
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def describe_bars(axes: Any) -> dict[str, Any]:
    """As on E2B, x is the axis of the names, even if the bars lie."""
    (orientation,) = {group.orientation for group in axes.containers}
    require(sum(map(len, axes.containers)) == len(axes.patches))
    stands = orientation == "vertical"
    names, values = (axes.xaxis, axes.yaxis) if stands else (axes.yaxis, axes.xaxis)
    require(scale_of(values) not in ("datetime", "categorical"))
    ticks, elements = ticks_of(names), []
    for i, group in enumerate(axes.containers):
        for bar in group:
            x, y, width, height = bar.get_x(), bar.get_y(), bar.get_width(), bar.get_height()
            label = name_place(names, ticks, x + width / 2 if stands else y + height / 2)
            value = float(height if stands else width)
            group_label = label_of(group, f"Group {i}")
            elements.append({"label": label, "group": group_label, "value": value})
    return {"type": "bar", **describe_labels(names, values), "elements": elements}


def describe_pie(axes: Any) -> dict[str, Any]:
    elements = [
        {
            "label": label_of(wedge, ""),
            "angle": round(abs(float(wedge.theta2) - float(wedge.theta1)), 4),
            "radius": float(wedge.r),
        }
        for wedge in axes.patches
    ]
    return {"type": "pie", "elements": elements}


def describe_boxes(axes: Any) -> dict[str, Any]:
    """The numbers are those that Axes.bxp() was given, which hutch_display has kept."""
    statistics, parts = axes.hutch_boxes
    drawn = {artist for artists in parts.values() for artist in artists}
    require(drawn == {*axes.lines, *axes.patches, *axes.collections})
    start, end = parts["medians"][0].get_xydata()
    require((start != end).any())
    stands = start[1] == end[1]
    names, values = (axes.xaxis, axes.yaxis) if stands else (axes.yaxis, axes.xaxis)
    members = dict(min="whislo", first_quartile="q1", median="med", third_quartile="q3", max="whishi")
    elements = []
    for i, box in enumerate(statistics):
        place = parts["medians"][i].get_xydata()[:, 0 if stands else 1].mean()
        numbers = {member: float(box[name]) for member, name in members.items()}
        label = name_place(names, ticks_of(names), place)
        elements.append({"label": label, **numbers, "outliers": box.get("fliers", [])})
    return {"type": "box_and_whisker", **describe_labels(names, values), "elements": elements}


def describe_axes(axes: Any) -> dict[str, Any]:
    title = axes.get_title() or axes.get_title("left") or axes.get_title("right") or None
    artists = [*lines_of(axes), *axes.patches, *axes.collections, *axes.images]
    kinds = {type(one).__name__ for one in artists}
    readers = {
        "Line2D": describe_lines,
        "PathCollection": describe_scatter,
        "Rectangle": describe_bars,
        "Wedge": describe_pie,
    }
    try:
        require(axes.name == "rectilinear")
        if hasattr(axes, "hutch_boxes"):
            return {**describe_boxes(axes), "title": title}
        (kind,) = kinds
        return {**readers[kind](axes), "title": title}
    except Exception:  # any artist can be in a figure, and the picture is still good
        return {"type": "unknown", "title": title, "elements": []}


def describe_figure(figure: Any) -> dict[str, Any]:
    charts = [describe_axes(axes) for axes in figure.axes if axes.get_label() != "<colorbar>"]
    heading = getattr(figure, "_suptitle", None)
    title = heading.get_text() if heading else None
    if len(charts) == 1:
        return {**charts[0], "title": charts[0]["title"] or title}
    return {"type": "superchart", "title": title, "elements": charts}
