"""The results of the analyses as text, which is what their commands print."""

from __future__ import annotations

import heapq
import os
from collections.abc import Callable
from typing import Any

from tfwire._display import duration, percent, plural, size, time_by_kind
from tfwire._engine.recording import Legend
from tfwire._text import Text
from tfwire.analysis import _results as analysis

_LISTED_SERIES, _LISTED_REPEATS, _LISTED_FUNCTIONS, _LISTED_MODULES = 40, 5, 8, 3


def _step_times(out: Text, result: analysis.Summary) -> None:
    if len(result.series) > 1:
        out.say()
        rows = [
            (
                *(each.run, each.tag or "-", f"{each.steps:,}"),
                *map(duration, (t.median, t.mean, t.p95, t.max, each.period_ns.mean)),
            )
            for each, t in ((each, each.step_ns) for each in result.series[:_LISTED_SERIES])
        ]
        out.table(
            "<<>>>>>>", ("run", "tag", "steps", "median", "mean", "p95", "max", "mean period"), rows
        )
        if len(result.series) > _LISTED_SERIES:
            out.say(f"and {len(result.series) - _LISTED_SERIES:,} more series, which --json lists")
        out.say()
        return
    times, period = result.step_ns, result.period_ns
    out.say(
        f"Step time: median {duration(times.median)}, mean {duration(times.mean)}, "
        f"p95 {duration(times.p95)}, max {duration(times.max)}"
    )
    if period.median is not None:
        out.say(
            f"Period, from start to start: median {duration(period.median)}, "
            f"mean {duration(period.mean)}"
        )


def _findings(out: Text, result: analysis.Summary) -> None:
    is_doubtful = any(note.kind in ("dropped", "overhead") for note in result.notes)
    if result.findings:
        for finding in result.findings:
            out.say(finding.text)
        if result.outlook and all(each.kind == "memory" for each in result.findings):
            out.say(result.outlook)
        out.say()
    elif result.outlook or (any(each.breakdown for each in result.series) and not is_doubtful):
        out.say(result.outlook or "No single cause of slow steps stands out.")
        out.say()


def _functions(out: Text, result: analysis.Summary) -> None:
    if result.functions:
        out.say()
        rows = (
            (f.name, f"{f.calls:,}", *map(duration, (f.median_ns, f.p95_ns, f.p99_ns)))
            for f in result.functions[:_LISTED_FUNCTIONS]
        )
        out.table("<>>>>", ("function", "calls", "median", "p95", "p99"), rows)
    if len(result.functions) > _LISTED_FUNCTIONS:
        out.say(f"and {len(result.functions) - _LISTED_FUNCTIONS:,} more, which --json lists")


def summary(out: Text, result: analysis.Summary) -> None:
    """The findings come first."""
    _findings(out, result)
    main = result.series[0] if result.series else None
    out.say(f"{plural(result.steps, 'step')}, {plural(result.rows, 'row')}")
    if main and (rule := Legend.habits(main.rule)).description:
        is_open = rule.is_inferred and len(result.functions) > 1
        out.say(rule.description.format(main.tag) + " --step-function picks another." * is_open)
    _step_times(out, result)
    which = " of the first series" * (len(result.series) > 1)
    for title, breakdown in (
        (f"The mean step{which}", main and main.breakdown),
        ("After the first step", main and main.steady_breakdown),
    ):
        if parts := [f"{p.name} {percent(p.share)}" for p in breakdown or () if p.share >= 0.0005]:
            out.say(f"{title}: {', '.join(parts)}")
    times = time_by_kind(result.time_ns, result.dispatch_ns)
    kinds = ", ".join(f"{title} {duration(time)}" for title, time in times)
    if any(Legend.is_tpu(load.device) for load in result.devices):
        kinds = kinds.replace("GPU", "TPU")
    out.say(f"Summed time, where rows may overlap: {kinds or 'none'}")
    if result.stragglers:
        out.say()
        worst = f", the worst {len(result.stragglers)} shown" * (
            result.straggler_count > len(result.stragglers)
        )
        out.say(f"Stragglers: {result.straggler_count:,}{worst}")
        rows = []
        for step in result.stragglers:
            causes = [(c.name, duration(c.duration_ns), duration(c.usual_ns)) for c in step.causes]
            first, *others = causes or [("(no one node explains it)", "", "")]
            rows += [
                (step.label, duration(step.step_ns), *first),
                *(("", "", *cause) for cause in others),
            ]
        out.table(">><>>", ("step", "time", "slow node", "took", "usually"), rows)
    _functions(out, result)
    out.say()
    loads = (
        (d.device, d.kind, f"{d.rows:,}", duration(d.busy_ns), percent(d.share))
        for d in result.devices
        if d.kind != "host" or len(result.time_ns) == 1
    )
    out.table("<<>>>", ("device", "kind", "rows", "busy", "of wall"), loads)
    out.say()
    passes = ("forward", "backward") if any(entry.backward_ns for entry in result.top) else ()
    entries = (
        (
            e.name,
            e.kind,
            f"{e.count:,}",
            *map(duration, (e.total_ns, e.median_ns, e.p95_ns)),
            percent(e.share),
            *map(duration, (e.forward_ns, e.backward_ns) if passes else ()),
        )
        for e in result.top
    )
    header = (result.by, "kind", "count", "total", "median", "p95", "share", *passes)
    out.table("<<".ljust(len(header), ">"), header, entries)


def memory(out: Text, result: analysis.Memory) -> None:
    """The measured peaks, and then the planned ones."""
    for peak in result.allocators:
        out.table("<", [f"{peak.allocator} on {peak.device}"], ())
        when = f"{duration(peak.offset_ns)} into step {peak.label}"
        when = "outside every step" if peak.step is None else when
        out.say(f"Peak: {size(peak.peak_bytes)} ({peak.peak_bytes:,} bytes), {when}")
        holders = (
            (h.name, size(h.bytes), percent(h.bytes / (peak.peak_bytes or 1))) for h in peak.holders
        )
        out.table("<>>", ("held by", "size", "share"), holders)
        out.say()
    for module in result.modules[:_LISTED_MODULES]:
        out.table("<", [module.module], ())
        out.say(f"Planned peak: {size(module.peak_bytes)} ({module.peak_bytes:,} bytes)")
        buffers = (
            (
                *(b.name, b.shape, size(b.bytes), percent(b.bytes / (module.peak_bytes or 1))),
                *(b.group, b.scope or "-", os.path.basename(b.source or "-")),
            )
            for b in module.buffers
        )
        out.table("<<>><<<", ("buffer", "shape", "size", "share", "is", "scope", "source"), buffers)
        out.say()
    if (more := len(result.modules) - _LISTED_MODULES) > 0:
        out.say(f"--json has {plural(more, 'smaller function')}.")
    out.say(result.note)


def critical_path(out: Text, result: analysis.CriticalPath, top: int = 25) -> None:
    """The `top` longest links, in time order."""
    out.say(f"Step {result.label} of {result.source} took {duration(result.step_ns)}.")
    times = f"{duration(result.running_ns)} running, {duration(result.waiting_ns)} waiting"
    out.say(f"Its critical path has {plural(len(result.path), 'link')}: {times}.")
    if repeats := result.repeats[: min(top, _LISTED_REPEATS)]:
        out.say()
        totals = (
            (
                f"{r.count:,}",
                duration(r.waiting_ns),
                duration(r.running_ns),
                Legend.short(r.name),
                r.op if r.op and r.kind == "op" else r.kind,
            )
            for r in repeats
        )
        out.table(">>><<", ("times", "waiting", "running", "repeated node", "op"), totals)
        if len(result.path) > top:
            out.say()
    if len(result.path) > top:
        out.say(f"The longest {top} are listed; --top and --json give more.")
    longest = heapq.nlargest(
        top, enumerate(result.path), lambda item: item[1].running_ns + item[1].waiting_ns
    )
    columns = 6 if len({link.device for link in result.path}) > 1 else 5
    rows = (
        (
            *map(duration, (k.start_ns, k.waiting_ns, k.running_ns)),
            Legend.short(k.name),
            k.op if k.op and k.kind == "op" else k.kind,
            k.device.replace("/replica:0", ""),
        )
        for _, k in sorted(longest, key=lambda item: item[0])
    )
    out.say()
    header = ("start", "waiting", "running", "node", "op", "device")
    out.table(">>><<<"[:columns], header[:columns], (row[:columns] for row in rows))


def write(out: Text, result: Any, **options: int) -> None:
    """What the recording lacks comes first."""
    writers: dict[type, Callable[..., None]] = {
        analysis.Summary: summary,
        analysis.Memory: memory,
        analysis.CriticalPath: critical_path,
    }
    out.notes(note.text for note in result.notes)
    writers[type(result)](out, result, **options)
