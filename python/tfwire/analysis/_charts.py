"""The report's charts, drawn with Bokeh.

Users' text appears only in text glyphs and tooltips, which show it as it is. Bokeh's titles,
legends and axis labels would take `$$...$$` for mathematics.
"""

from __future__ import annotations

import heapq
from itertools import pairwise
from typing import Any, NamedTuple

from bokeh.embed import json_item
from bokeh.models import ColumnDataSource, HoverTool
from bokeh.plotting import figure
from bokeh.resources import Resources

from tfwire._display import duration, inert, size
from tfwire.analysis._graph import Rows
from tfwire.analysis._lanes import Lanes

MOST_BARS = 5000
CURVE_COLORS = ("#2f6db3", "#d9822b", "#3d9970", "#8e5ba6")
_PATH_COLOR = "#d1342f"
_KIND_COLORS = {"op": "#7fa8d6", "kernel": "#3d9970", "copy": "#d9822b", "transfer": "#8e5ba6"}
_MS, _MIB = 1e6, 1 << 20
_NAME_LENGTH = 160


def _figure(x_label: str, y_label: str, height: int) -> Any:
    chart: Any = figure
    chart = chart(
        height=height,
        sizing_mode="stretch_width",
        x_axis_label=x_label,
        y_axis_label=y_label,
        tools="xpan,xwheel_zoom,xbox_zoom,reset",
        active_drag="xbox_zoom",
        toolbar_location="above",
    )
    chart.toolbar.logo = chart.outline_line_color = None
    chart.axis.axis_label_text_font_style = "normal"
    return chart


def step_times(points: list[tuple[int, int, float, int]]) -> Any:
    """The longest step of each run of steps as a dot, and their median as a line."""
    # Several runs or workers repeat their step numbers.
    is_one_run = all(first[1] < second[1] for first, second in pairwise(points))
    chart = _figure("step" if is_one_run else "steps, in file order", "wall time (ms)", 240)
    data = ColumnDataSource(
        {
            "x": [point[1] if is_one_run else point[0] for point in points],
            "step": [str(point[1]) for point in points],
            "median": [point[2] / _MS for point in points],
            "longest": [point[3] / _MS for point in points],
        }
    )
    chart.line("x", "median", source=data, color=CURVE_COLORS[0], line_width=2)
    dots = chart.scatter(
        "x", "longest", source=data, color=CURVE_COLORS[0], size=6 if len(points) < 100 else 3
    )
    chart.add_tools(
        HoverTool(renderers=[dots], tooltips=[("step", "@step"), ("time", "@longest{0.000} ms")])
    )
    chart.y_range.start = 0
    return chart


def memory(curves: list[list[tuple[int, int]]]) -> Any:
    """Each allocator's level through the step of its peak."""
    chart = _figure("time in the step (ms)", "in use (MiB)", 240)
    for curve, color in zip(curves, CURVE_COLORS, strict=False):
        chart.step(
            [t / _MS for t, _ in curve],
            [level / _MIB for _, level in curve],
            mode="after",
            color=color,
            line_width=2,
        )
        time, level = max(curve, key=lambda point: point[1])
        chart.text(
            [time / _MS],
            [level / _MIB],
            text=[size(level)],
            color=color,
            text_font_size="12px",
            x_offset=-6,
            text_align="right",
            text_baseline="top",
        )
    return chart


class _Bar(NamedTuple):
    start: int
    end: int
    device: str
    name: str
    op: str | None
    kind: str


def timeline(step: Rows, chain: list[int], names: Any) -> Any:
    """The longest rows of a step, in a band per device, with the critical path in red."""
    on_path = set(chain)
    shown = sorted(
        heapq.nlargest(
            MOST_BARS,
            range(len(step.start)),
            key=lambda i: (i in on_path, step.end[i] - step.start[i]),
        )
    )
    texts = step.device, step.name, step.op, step.kind
    rows = {i: _Bar(step.start[i], step.end[i], *(names[c[i]] for c in texts)) for i in shown}
    lanes = {device: Lanes() for device in sorted({rows[index].device for index in shown})}
    placed = [
        (rows[i], lanes[rows[i].device].place(rows[i].start, rows[i].end), i in on_path)
        for i in shown
    ]
    tops, height = {}, 0
    for device, own in lanes.items():
        tops[device], height = height + 1, height + len(own) + 1
    data = ColumnDataSource(
        {
            "left": [row.start / _MS for row, _, _ in placed],
            "right": [row.end / _MS for row, _, _ in placed],
            "y": [tops[row.device] + lane + 0.5 for row, lane, _ in placed],
            "color": [
                _PATH_COLOR if is_critical else _KIND_COLORS.get(row.kind, "#999")
                for row, _, is_critical in placed
            ],
            "name": [inert(row.name[:_NAME_LENGTH]) for row, _, _ in placed],
            "op": [inert((row.op or row.kind)[:_NAME_LENGTH]) for row, _, _ in placed],
            "time": [duration(row.end - row.start) for row, _, _ in placed],
        }
    )
    chart = _figure("time in the step (ms)", "", min(110 + 26 * height, 900))
    chart.y_range.update(flipped=True, start=max(height, 1), end=0)
    chart.yaxis.visible = chart.ygrid.visible = False
    bars = chart.hbar(
        y="y", left="left", right="right", height=0.85, color="color", line_width=0.4, source=data
    )
    chart.text(
        [0] * len(tops),
        [top - 0.1 for top in tops.values()],
        text=list(map(inert, tops)),
        text_font_size="12px",
    )
    chart.add_tools(
        HoverTool(renderers=[bars], tooltips=[("node", "@name"), ("op", "@op"), ("time", "@time")])
    )
    return chart


def embed(charts: dict[str, Any]) -> dict[str, Any]:
    """Bokeh's own script, and each chart as data for the element whose id is its key."""
    library = Resources(mode="inline", components=["bokeh"], log_level="warn").render_js()
    items: Any = json_item
    return {
        "library": library,
        "charts": [items(chart, target) for target, chart in charts.items()],
    }
