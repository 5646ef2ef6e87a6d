"""One self-contained HTML page."""

from __future__ import annotations

import heapq
import os
from typing import Unpack

from tfwire import _display
from tfwire._engine.overwriting import refuse_to_replace_a_source
from tfwire._extras import require
from tfwire._schema.columns import NULL
from tfwire._sources.kinds import SourceLike
from tfwire.analysis._arrays import Array, np
from tfwire.analysis._critical_path import PathFinder
from tfwire.analysis._frames import Reader
from tfwire.analysis._memory import Curve, Peaks
from tfwire.analysis._page import write_html
from tfwire.analysis._scopes import Scopes
from tfwire.analysis._selection import Input, Selection
from tfwire.analysis._series import Steps
from tfwire.analysis._summary import Summarizer
from tfwire.analysis._top import UNKNOWN, Top

# Each chart has at most about this many marks, however long the run is.
_POINTS = 1000
_LISTED, _CURVES, _SERIES, _LINES = 12, 4, 8, 200


def _step_points(steps: Steps, timed: Array, most: int) -> list[tuple[int, int, float, int]]:
    """For each run of steps: the position and number of the longest, the median and its time."""
    runs = np.array_split(np.arange(len(timed)), min(most, len(timed))) if len(timed) else []
    points = []
    for run in runs:
        walls = steps.wall[timed[run]]
        at = int(run[walls.argmax()])
        points.append((at, int(steps.number[timed[at]]), float(np.median(walls)), int(walls.max())))
    return points


def _memory_curve(steps: Steps, curve: Curve) -> list[tuple[int, int]]:
    """The highest level in each slice of the step, so that the peak is always drawn."""
    start = int(curve.times[0] if steps.start[curve.at] == NULL else steps.start[curve.at])
    slices = np.array_split(np.arange(len(curve.times)), min(_POINTS, len(curve.times)))
    highest = [own[curve.levels[own].argmax()] for own in slices]
    return [(max(int(curve.times[at]) - start, 0), int(curve.levels[at])) for at in highest]


def report(
    source: SourceLike, output: str | os.PathLike[str], **selection: Unpack[Selection]
) -> None:
    """Writes a page with the findings, and with where time and memory went. It works offline."""
    require("jinja2", "the report")
    require("bokeh", "the report")
    from tfwire.analysis import _charts

    input = Input(source, selection)
    refuse_to_replace_a_source(output, input.sources)
    reader = Reader(input)
    summarizer, memory, finder = Summarizer(reader, "op", 1), Peaks(reader), PathFinder(reader)
    scopes, nodes, lines = Scopes(reader), Top(reader, "node", 1), Top(reader, "source", 1)
    reader.reduce(*summarizer.reducers, memory, finder, scopes, nodes, lines)
    # A step may be huge, so each reducer makes room as soon as it has its result.
    summary, peaks = summarizer.result(_LINES), memory.found(5)
    del summarizer
    tops = {"op": summary.top, "node": nodes.entries(_LINES), "source line": lines.entries(_LINES)}
    if all(entry.name == UNKNOWN for entry in tops["source line"]):
        del tops["source line"]
    del nodes, lines
    held, boxes = memory.result([peak for peak, _ in peaks]), scopes.boxes()
    del scopes

    series = reader.steps.series[:_SERIES]
    points = [_step_points(reader.steps, each.timed, _POINTS // len(series)) for each in series]
    charts = {"steps": _charts.step_times(points)}
    path, legend, hidden = None, dict[str, str](), 0
    if peaks:
        charts["memory"] = _charts.memory(
            [_memory_curve(reader.steps, c) for _, c in peaks[:_CURVES]]
        )
    if step := finder.typical_step():
        path = finder.path(step)
        charts["timeline"], legend, hidden = _charts.timeline(step.rows, step.chain, reader.names)
    links = path.path if path else []
    write_html(
        "report.html",
        output,
        sources=[each.name for each in input.sources],
        summary=summary,
        is_narrowed=bool(input.filters.keys() & {"device", "name"}),
        series=summary.series[:_SERIES],
        kinds=_display.time_by_kind(summary.time_ns, summary.dispatch_ns),
        boxes=boxes,
        tops=tops,
        memory=held,
        path=path,
        legend=legend,
        longest=heapq.nlargest(_LISTED, links, lambda link: link.running_ns + link.waiting_ns),
        hidden_rows=hidden,
        most_lines=_LINES,
        curves=_CURVES,
        colors=_charts.CURVE_COLORS,
        kind_colors=_charts.KIND_COLORS,
        part_colors=_charts.PART_COLORS,
        **_charts.embed(charts),
    )
