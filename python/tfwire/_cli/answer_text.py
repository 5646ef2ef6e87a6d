"""The results of the analyses, as text of up to 100 columns."""

from __future__ import annotations

from tfwire import analysis
from tfwire._cli.output import WIDTH, print_table, say, shortened
from tfwire._display import duration, inert, percent, plural, size
from tfwire.analysis._summary import time_by_category

TOO_FEW_STEPS = "There are too few steps to judge: each run needs at least 3, and 10 are better."
_LISTED_CHANGES = 10


def summary(result: analysis.Summary, by: str) -> None:
    """Prints a summary."""
    times = result.step_ns
    say(f"{plural(result.steps, 'step')}, {plural(result.rows, 'row')}")
    say(
        f"Step time: median {duration(times.median)}, p95 {duration(times.p95)}, "
        f"max {duration(times.max)}"
    )
    kinds = ", ".join(f"{title} {duration(time)}" for title, time in time_by_category(result))
    say(f"Summed time, where rows may overlap: {kinds or 'none'}")
    if result.stragglers:
        say()
        worst = f", the worst {len(result.stragglers)} shown" * (
            result.straggler_count > len(result.stragglers)
        )
        say(f"Stragglers: {result.straggler_count:,}{worst}")
        rows = []
        for step in result.stragglers:
            causes = [(c.name, duration(c.duration_ns), duration(c.usual_ns)) for c in step.causes]
            first, *others = causes or [("(no node was slower than usual)", "", "")]
            rows += [
                (step.step, duration(step.step_ns), *first),
                *(("", "", *cause) for cause in others),
            ]
        print_table(">><>>", ("step", "time", "slow node", "took", "usually"), rows)
    say()
    loads = (
        (d.device, d.kind, f"{d.rows:,}", duration(d.busy_ns), percent(d.share))
        for d in result.devices
    )
    print_table("<<>>>", ("device", "kind", "rows", "busy", "of wall"), loads)
    say()
    entries = (
        (
            e.name,
            e.kind,
            f"{e.count:,}",
            *map(duration, (e.total_ns, e.median_ns, e.p95_ns)),
            percent(e.share),
        )
        for e in result.top
    )
    print_table("<<>>>>>", (by, "kind", "count", "total", "median", "p95", "share"), entries)


def memory(result: analysis.Memory) -> None:
    """Prints the peaks."""
    for peak in result.allocators:
        print(shortened(inert(f"{peak.allocator} on {peak.device}"), WIDTH))
        say(
            f"Peak: {size(peak.peak_bytes)} ({peak.peak_bytes:,} bytes), "
            f"{duration(peak.offset_ns)} into step {peak.step}"
        )
        holders = (
            (h.name, size(h.bytes), percent(h.bytes / (peak.peak_bytes or 1))) for h in peak.holders
        )
        print_table("<>>", ("held by", "size", "share"), holders)
        say()
    say(result.note)


def critical_path(result: analysis.CriticalPath, top: int) -> None:
    """Prints the `top` longest links, in time order."""
    say(f"Step {result.step} of {result.source} took {duration(result.step_ns)}.")
    times = f"{duration(result.running_ns)} running, {duration(result.waiting_ns)} waiting"
    say(f"Its critical path has {plural(len(result.path), 'link')}: {times}.")
    if len(result.path) > top:
        say(f"The longest {top} are listed; --top and --json give more.")
    longest = sorted(
        enumerate(result.path), key=lambda item: -item[1].running_ns - item[1].waiting_ns
    )[:top]
    columns = 6 if len({link.device for link in result.path}) > 1 else 5
    rows = (
        (
            *map(duration, (k.start_ns, k.waiting_ns, k.running_ns)),
            k.name,
            k.op if k.op and k.kind == "op" else k.kind,
            k.device.replace("/replica:0", ""),
        )
        for _, k in sorted(longest, key=lambda item: item[0])
    )
    say()
    header = ("start", "waiting", "running", "node", "op", "device")
    print_table(">>><<<"[:columns], header[:columns], (row[:columns] for row in rows))


def _changes(title: str, changes: list[analysis.Change]) -> None:
    if not changes:
        return
    say()
    rows = (
        (
            c.name,
            c.kind,
            duration(c.before_ns or None),
            duration(c.after_ns or None),
            f"{c.ratio:.2f}x" if c.ratio else "-",
            percent(c.share),
        )
        for c in changes[:_LISTED_CHANGES]
    )
    print_table(
        "<<>>>>", (f"{title} ({len(changes):,})", "kind", "before", "after", "ratio", "share"), rows
    )


def diff(result: analysis.Diff) -> None:
    """Prints a comparison."""
    before = f"{duration(result.before_step_ns)} over {plural(result.before_steps, 'step')}"
    after = f"{duration(result.after_step_ns)} over {plural(result.after_steps, 'step')}"
    say(
        f"Median step: {before}, then {after}"
        + (f" ({result.step_ratio:.2f}x)" if result.step_ratio else "")
    )
    say(f"Drift: the typical node takes {result.drift:.2f}x as long, which is allowed for.")
    if not result.conclusive:
        say(TOO_FEW_STEPS)
    elif result.step_regressed:
        say("Regression: the step time grew by more than --step-threshold.")
    elif not result.regressions:
        say("No regression.")
    _changes("regressed", result.regressions)
    _changes("improved", result.improvements)
    _changes("added", result.added)
    _changes("removed", result.removed)
