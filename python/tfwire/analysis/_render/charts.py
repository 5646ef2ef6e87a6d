"""The data of the report's charts, which `charts.js` draws in the browser."""

from __future__ import annotations

import heapq
from collections import defaultdict
from itertools import pairwise
from typing import Any

from tfwire._display import KIND_TITLES, duration, inert, size
from tfwire._extras import folder_of
from tfwire._structs import NamedTuple
from tfwire.analysis._model.model import Model
from tfwire.analysis._path import TypicalStep

Chart = dict[str, Any]
_MOST_BARS = 5000
# Calls nest deeply on many threads, and would leave the devices no room.
_HOST_LANES = 10
CURVE_COLORS = ("#2f6db3", "#d9822b", "#3d9970", "#8e5ba6", "#c0392b", "#17a2b8", "#8c6d31", "#666")
# Text is written on these, so they are light.
_BLUE, _GREEN, _ORANGE, _PURPLE, _GREY = "#a9c6e8", "#93d1b0", "#f3c08d", "#c9aedb", "#d5dae0"
_PATH_COLOR = "#f08c86"
KIND_COLORS = dict.fromkeys(KIND_TITLES, _GREY)
KIND_COLORS |= {
    "op": _BLUE,
    "dispatch": _BLUE,
    "kernel": _GREEN,
    "copy": _ORANGE,
    "transfer": _PURPLE,
}
PART_COLORS = {
    "compute": _GREEN,
    "collective": _PURPLE,
    "copy": _ORANGE,
    "compile": "#f5b5d6",
    "input": _PATH_COLOR,
    "launch": _BLUE,
    "host": "#efd87a",
    "idle": _GREY,
    "between steps": "#aab3bd",
}
_MS, _MIB = 1e6, 1 << 20
_NAME_LENGTH = 160


def step_times(series: list[list[tuple[int, int, float, int]]]) -> Chart:
    """For each series, the longest step of each run of steps as a dot, and its median as a line."""
    # Restarts and workers repeat their step numbers.
    is_numbered = all(
        own[0][1] < own[-1][1] and all(first[1] <= second[1] for first, second in pairwise(own))
        for own in series
        if len(own) > 1
    )
    lines = [
        {
            "color": color,
            "data": {
                "x": [point[1] if is_numbered else point[0] for point in points],
                "step": [str(point[1]) for point in points],
                "median": [point[2] / _MS for point in points],
                "longest": [point[3] / _MS for point in points],
            },
        }
        for points, color in zip(series, CURVE_COLORS, strict=False)
    ]
    return {"is_numbered": is_numbered, "series": lines}


def memory(curves: list[list[tuple[int, int]]]) -> Chart:
    """Each allocator's level through the step of its peak."""
    highest, drawn = max(level for curve in curves for _, level in curve), []
    for curve, color in zip(curves, CURVE_COLORS, strict=False):
        time, level = max(curve, key=lambda point: point[1])
        peak = {"x": [time / _MS], "y": [level / _MIB], "text": [size(level)]}
        x, y = [point[0] / _MS for point in curve], [point[1] / _MIB for point in curve]
        # The labels of low curves would lie on one another.
        drawn.append(
            {"color": color, "x": x, "y": y, "peak": peak if level >= highest / 5 else None}
        )
    return {"curves": drawn}


class _Bar(NamedTuple):
    start: int
    end: int
    device: str
    name: str
    op: str | None
    kind: str

    @property
    def band(self) -> str:
        return f"{self.device}, host activity" if self.kind == "host" else self.device


class _Lanes:
    """Gives each bar, by ascending start, the lowest lane in which it overlaps no other."""

    def __init__(self) -> None:
        self._busy: list[tuple[int, int]] = []
        self._free: list[int] = []

    def place(self, start: int, end: int) -> int:
        while self._busy and self._busy[0][0] <= start:
            heapq.heappush(self._free, heapq.heappop(self._busy)[1])
        lane = heapq.heappop(self._free) if self._free else len(self._busy)
        heapq.heappush(self._busy, (end, lane))
        return lane


def _laid_out(model: Model, step: TypicalStep) -> list[tuple[_Bar, int, bool]]:
    """The rows that are drawn, each with its lane and whether it is on the critical path."""
    on_path, first = set(step.chain), model.steps.start[step.at]
    longest = heapq.nlargest(
        _MOST_BARS, range(len(step.start)), key=lambda at: (at in on_path, step.duration[at])
    )
    lanes, deep_lanes, placed = (
        defaultdict[str, _Lanes](_Lanes),
        defaultdict[str, _Lanes](_Lanes),
        [],
    )
    for at in sorted(longest):
        label, track = model.legend[step.label[at]], model.legend.tracks[step.track[at]]
        start, is_critical = step.start[at] - first, at in on_path
        row = _Bar(
            start, start + step.duration[at], track.device, label.name, label.op, label.plain_kind
        )
        # A profile has thousands of instants.
        if row.kind == "other" and row.start == row.end and not is_critical:
            continue
        lane = lanes[row.band].place(row.start, row.end)
        if row.kind == "host" and lane >= _HOST_LANES:
            if not is_critical:
                continue
            lane = _HOST_LANES + deep_lanes[row.band].place(row.start, row.end)
        placed.append((row, lane, is_critical))
    return placed


def timeline(model: Model, step: TypicalStep) -> tuple[Chart, dict[str, str], int]:
    """A step's rows in a band per device, their legend, and how many are left out."""
    placed, tops, height = _laid_out(model, step), {}, 0
    for band in sorted({row.band for row, _, _ in placed}):
        tops[band] = height + 1
        height += 2 + max(lane for row, lane, _ in placed if row.band == band)
    earliest = min((row.start for row, _, _ in placed), default=0)
    latest = max((row.end for row, _, _ in placed), default=0)
    colors = [
        _PATH_COLOR if is_critical else KIND_COLORS[row.kind] for row, _, is_critical in placed
    ]
    bars = {
        "left": [row.start / _MS for row, _, _ in placed],
        "right": [row.end / _MS for row, _, _ in placed],
        "y": [tops[row.band] + lane + 0.5 for row, lane, _ in placed],
        "color": colors,
        # A white edge parts two wide bars, and would hide a narrow one.
        "edge": [
            "#fff" if row.end - row.start > (latest - earliest) / 200 else color
            for (row, _, _), color in zip(placed, colors, strict=True)
        ],
        "name": [inert(row.name[:_NAME_LENGTH]) for row, _, _ in placed],
        "op": [inert((row.op or row.kind)[:_NAME_LENGTH]) for row, _, _ in placed],
        "time": [duration(row.end - row.start) for row, _, _ in placed],
    }
    chart = {
        "bars": bars,
        "bands": {"y": [top - 0.1 for top in tops.values()], "text": list(map(inert, tops))},
        "lanes": height,
        "start": min(earliest, 0) / _MS,
        "end": max(latest, 1) / _MS,
    }
    kinds = {row.kind for row, _, is_critical in placed if not is_critical}
    legend = {title: KIND_COLORS[kind] for kind, title in KIND_TITLES.items() if kind in kinds}
    return chart, {"critical path": _PATH_COLOR} | legend, len(step.start) - len(placed)


def library() -> list[str]:
    """BokehJS, from Bokeh's files. Importing that package would take longer than all the rest."""
    scripts = folder_of("bokeh", "the report") / "server" / "static" / "js"
    return [(scripts / f"{name}.min.js").read_text("utf-8") for name in ("bokeh", "bokeh-api")]
