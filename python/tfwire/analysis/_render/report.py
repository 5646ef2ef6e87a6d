"""One self-contained HTML page."""

from __future__ import annotations

import heapq
import os
from collections.abc import Sequence
from typing import Unpack

from tfwire import _display
from tfwire._engine.overwriting import refuse_to_replace_a_source
from tfwire._extras import folder_of
from tfwire._schema.columns import NULL
from tfwire._sources.kinds import SourceLike
from tfwire._threads import both, cores
from tfwire.analysis._efficiency import describe_efficiency
from tfwire.analysis._efficiency.text import overall
from tfwire.analysis._memory import describe_memory, highest_first
from tfwire.analysis._model.groups import UNKNOWN
from tfwire.analysis._model.model import Model
from tfwire.analysis._model.numbers import median, picked
from tfwire.analysis._model.peaks import Peak
from tfwire.analysis._model.steps import Steps
from tfwire.analysis._path import describe_path, typical_step
from tfwire.analysis._render import charts as drawn
from tfwire.analysis._render import plots
from tfwire.analysis._render.page import template, write_html
from tfwire.analysis._render.scopes import boxes
from tfwire.analysis._results import Note
from tfwire.analysis._selection import Input, Selection
from tfwire.analysis._summary import WANTS, summarize
from tfwire.analysis._summary.top import Groups

# Each chart has at most about this many marks, however long the run is.
_POINTS = 1000
_LISTED, _CURVES, _SERIES, _LINES = 12, 4, 8, 200


def _stretches(count: int, most: int) -> list[range]:
    """At most so many, of about equal length."""
    parts = min(most, count)
    return [range(count * part // parts, count * (part + 1) // parts) for part in range(parts)]


def _step_points(
    steps: Steps, timed: Sequence[int], most: int
) -> list[tuple[int, int, float, int]]:
    """For each run of steps: the position and number of the longest, the median and its time."""
    walls, points = picked(steps.wall, timed), []
    for run in _stretches(len(timed), most):
        at = max(run, key=walls.__getitem__)
        points.append((at, steps.number[timed[at]], median(walls[run.start : run.stop]), walls[at]))
    return points


def _memory_curve(steps: Steps, peak: Peak) -> list[tuple[int, int]]:
    """The highest level in each slice of the step, so that the peak is always drawn."""
    times, levels = peak.curve()
    start = times[0] if steps.start[peak.at] == NULL else steps.start[peak.at]
    highest = (max(own, key=levels.__getitem__) for own in _stretches(len(times), _POINTS))
    return [(max(times[at] - start, 0), levels[at]) for at in highest]


def report(
    source: SourceLike, output: str | os.PathLike[str], **selection: Unpack[Selection]
) -> list[Note]:
    """Writes a page with the findings, and with where time and memory went. It works offline.

    It gives the notes on what the recording lacks, with which the page begins.
    """
    folder_of("jinja2", "the report")
    library = drawn.library()
    input = Input(source, selection)
    refuse_to_replace_a_source(output, input.sources)
    # Compiling the page takes as long as the core's work on a million rows.
    wants = WANTS._replace(edges=True, peaks=True, costs=True)
    model, page = both(
        lambda: Model(input, wants),
        lambda: template("report.html", "base.html", "hardware.html"),
        cores(),
    )
    steps, summary = model.steps, summarize(model, "op", 1, _LINES)
    model.legend.release_memory()
    tops = {"op": summary.top, "node": Groups(model, "node", 1).top(_LINES)}
    lines = Groups(model, "source", 1)
    if any(name != UNKNOWN for name, _ in lines.groups):
        tops["source line"] = lines.top(_LINES)

    series = steps.series[:_SERIES]
    points = [_step_points(steps, each.timed, _POINTS // len(series)) for each in series]
    charts = {"steps": drawn.step_times(points)}
    if peaks := highest_first(model)[:_CURVES]:
        charts["memory"] = drawn.memory([_memory_curve(steps, peak) for peak in peaks])
    has_costs, plans = any(model.legend.columns["cost"]), model.plans()
    efficiency = describe_efficiency(model, top=_LINES) if has_costs else None
    memory, scopes = describe_memory(model, 5), boxes(model)
    # The path may be as long as a huge step, so it is made when the rest has given up its room.
    path, legend, hidden = None, dict[str, str](), 0
    if step := typical_step(model):
        charts["timeline"], legend, hidden = drawn.timeline(model, step)
        path = describe_path(model, step)
    links = path.path if path else []
    write_html(
        page,
        output,
        sources=[each.name for each in input.sources],
        summary=summary,
        notes=summary.notes,
        rule=steps.habits(series[0].at[0]).description.format(series[0].tag) if series else "",
        is_narrowed=not model.is_whole,
        series=summary.series[:_SERIES],
        kinds=_display.time_by_kind(summary.time_ns, summary.dispatch_ns),
        boxes=scopes,
        tops=tops,
        memory=memory,
        efficiency=efficiency,
        overall=overall,
        roofline=efficiency and plots.roofline(efficiency),
        plan=plots.outline(plans[0].curve if plans else []),
        path=path,
        legend=legend,
        longest=heapq.nlargest(_LISTED, links, lambda link: link.running_ns + link.waiting_ns),
        hidden_rows=hidden,
        most_lines=_LINES,
        curves=_CURVES,
        colors=drawn.CURVE_COLORS,
        kind_colors=drawn.KIND_COLORS,
        part_colors=drawn.PART_COLORS,
        library=library,
        charts=charts,
    )
    return summary.notes
