"""One self-contained HTML page."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Unpack

from tfwire import _display
from tfwire._engine.overwriting import refuse_to_replace_a_source
from tfwire._extras import require
from tfwire._schema.columns import NULL
from tfwire._sources.kinds import SourceLike
from tfwire._writing.atomic import atomic_file
from tfwire.analysis._arrays import np
from tfwire.analysis._critical_path import PathFinder
from tfwire.analysis._frames import Reader
from tfwire.analysis._memory import Curve, Peaks
from tfwire.analysis._selection import Input, Selection
from tfwire.analysis._series import Steps
from tfwire.analysis._summary import Summarizer

# Each chart has at most about this many marks, however long the run is.
_POINTS = 1000
_LISTED, _CURVES = 12, 4


def _step_points(steps: Steps) -> list[tuple[int, int, float, int]]:
    """For each run of steps: the position and number of the first, the median and the longest."""
    timed = np.flatnonzero(steps.wall != NULL)
    runs = np.array_split(np.arange(len(timed)), min(_POINTS, len(timed))) if len(timed) else []
    return [
        (int(run[0]), int(steps.number[timed[run[0]]]), float(np.median(walls)), int(walls.max()))
        for run, walls in ((run, steps.wall[timed[run]]) for run in runs)
    ]


def _memory_curve(steps: Steps, curve: Curve) -> list[tuple[int, int]]:
    """The highest level in each slice of the step, so that the peak is always drawn."""
    start = int(curve.times[0] if steps.start[curve.at] == NULL else steps.start[curve.at])
    slices = np.array_split(np.arange(len(curve.times)), min(_POINTS, len(curve.times)))
    highest = [own[curve.levels[own].argmax()] for own in slices]
    return [(max(int(curve.times[at]) - start, 0), int(curve.levels[at])) for at in highest]


def report(
    source: SourceLike, output: str | os.PathLike[str], **selection: Unpack[Selection]
) -> None:
    """Writes a page with step times, top ops, memory and a typical step. It works offline."""
    jinja2 = require("jinja2", "the report")
    require("bokeh", "the report")
    from tfwire.analysis import _charts

    input = Input(source, selection)
    refuse_to_replace_a_source(output, input.sources)
    reader = Reader(input)
    summarizer, memory, finder = Summarizer(reader, "op", 1), Peaks(reader), PathFinder(reader)
    reader.reduce(*summarizer.reducers, memory, finder)
    summary, peaks = summarizer.result(_LISTED), memory.found(5)
    charts, path = {"steps": _charts.step_times(_step_points(reader.steps))}, None
    if peaks:
        charts["memory"] = _charts.memory(
            [_memory_curve(reader.steps, c) for _, c in peaks[:_CURVES]]
        )
    if step := finder.typical_step():
        path, charts["timeline"] = (
            finder.path(step),
            _charts.timeline(step.rows, step.chain, reader.names),
        )

    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    # Bokeh defines each object where it first appears, so keys must keep their order.
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {
        name: getattr(_display, name) for name in ("duration", "size", "percent", "plural", "inert")
    }
    page = environment.from_string(
        Path(__file__).with_name("report.html").read_text("utf-8")
    ).render(
        sources=[each.name for each in input.sources],
        summary=summary,
        kinds=_display.time_by_kind(summary.time_ns, summary.dispatch_ns),
        memory=memory.result([peak for peak, _ in peaks]),
        colors=_charts.CURVE_COLORS,
        path=path,
        longest=sorted(path.path, key=lambda link: -link.running_ns - link.waiting_ns)[:_LISTED]
        if path
        else [],
        hidden_rows=max(len(step.rows.start) - _charts.MOST_BARS, 0) if step else 0,
        **_charts.embed(charts),
    )
    with atomic_file(output) as file:
        file.write(page.encode())
