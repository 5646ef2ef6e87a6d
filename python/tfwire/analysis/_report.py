"""One self-contained HTML page."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Unpack

from tfwire import _display
from tfwire._extras import require
from tfwire._sources.kinds import SourceLike
from tfwire._writing.atomic import atomic_file, refuse_to_replace_a_source
from tfwire.analysis._critical_path import find_chain, trace_path, typical_step
from tfwire.analysis._memory import LEVELS, find_peaks, with_note
from tfwire.analysis._selection import Input, Selection
from tfwire.analysis._store import Store
from tfwire.analysis._summary import summarize, time_by_category

# Each chart has at most about this many marks, however long the run is.
_POINTS = 1000
_LISTED, _CURVES = 12, 4


def _step_points(store: Store) -> list[tuple[int, int, float, int]]:
    """For each run of steps: the position and number of the first, the median and the longest."""
    return store.run(f"""
        select min(position), arg_min(step, position), median(wall_ns::double), max(wall_ns) from (
            select step, wall_ns, row_number() over (order by trace) - 1 as position,
                ntile({_POINTS}) over (order by trace) as bucket
            from steps where wall_ns is not null
        ) group by bucket order by bucket""")


def _memory_curve(store: Store, trace: int, device: str, allocator: str) -> list[tuple[int, int]]:
    """The highest level in each slice of the step, so that the peak is always drawn."""
    return store.run(
        f"""
        select arg_max(elapsed, level), max(level) from (
            select level,
                greatest(time_ns::hugeint - coalesce(first_ns, min(time_ns) over ()), 0) as elapsed,
                ntile({_POINTS}) over (order by time_ns) as bucket
            from (from ({LEVELS}) where trace = ? and device = ? and allocator = ?)
            join steps using (trace)
        ) group by bucket order by bucket""",
        trace,
        device,
        allocator,
    )


def report(
    source: SourceLike, output: str | os.PathLike[str], **selection: Unpack[Selection]
) -> None:
    """Writes a page with step times, top ops, memory and a typical step. It works offline."""
    jinja2 = require("jinja2", "the report")
    require("bokeh", "the report")
    from tfwire.analysis import _charts

    input = Input(source, selection)
    refuse_to_replace_a_source(output, input.sources)
    with Store.of(input, allocations=True, graph=True) as store:
        summary, peaks = summarize(store, "op", 1, _LISTED), find_peaks(store, 5)
        charts, path = {"steps": _charts.step_times(_step_points(store))}, None
        if curves := [
            (p, _memory_curve(store, trace, p.device, p.allocator)) for trace, p in peaks[:_CURVES]
        ]:
            charts["memory"] = _charts.memory([curve for _, curve in curves])
        if step := typical_step(store):
            chain = find_chain(step.rows)
            path, charts["timeline"] = (
                trace_path(store, step, chain),
                _charts.timeline(step.rows, chain),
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
        kinds=time_by_category(summary),
        memory=with_note([peak for _, peak in peaks]),
        colors=_charts.CURVE_COLORS,
        path=path,
        longest=sorted(path.path, key=lambda link: -link.running_ns - link.waiting_ns)[:_LISTED]
        if path
        else [],
        hidden_rows=max(len(step.rows) - _charts.MOST_BARS, 0) if step else 0,
        **_charts.embed(charts),
    )
    with atomic_file(output) as file:
        file.write(page.encode())
