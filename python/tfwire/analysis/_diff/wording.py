"""A comparison in words, for the terminal and the page."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from itertools import islice
from typing import TYPE_CHECKING

from tfwire._display import duration, size
from tfwire.analysis._diff.results import (
    BETWEEN_STEPS,
    FEWEST_STEPS,
    PLANNED,
    WAITING,
    Change,
    PeakChange,
    SeriesDiff,
)

if TYPE_CHECKING:
    from tfwire.analysis._diff.series_diff import Excess

# A smaller factor is not worth a sentence.
_NOTABLE, _STRIKING = 1.1, 1.5
_GATHERED = 200
TITLES = {
    "regressions": "regressed",
    "improvements": "improved",
    "added": "added",
    "removed": "removed",
}


def factor(ratio: float) -> str:
    """Such as 2x, 1.3x or 1.25x."""
    return (
        f"{ratio:.3g}x" if 1 <= ratio < 100 else f"{ratio:.2g}x" if ratio < 1 else f"{ratio:,.0f}x"
    )


def _against(was: float | None, now: float | None, unit: Callable[[float | None], str]) -> str:
    return f"{unit(was)} -> {unit(now)}" + (f" ({factor(now / was)})" if was and now else "")


def cause(change: Change) -> str:
    """A node that regressed."""
    if change.stall_ns:
        fact = f"stalls some steps, which adds {duration(change.stall_ns)} to the mean"
    elif change.name == WAITING:
        fact = f"took the step from {duration(change.before_ns)} to {duration(change.after_ns)}"
    elif change.before_ns or change.name == BETWEEN_STEPS:
        fact = f"went from {duration(change.before_ns)} to {duration(change.after_ns)} a step"
    else:
        fact = f"was added, and takes {duration(change.after_ns)} a step"
    return f"{change.name} {fact}"


def layer(regressions: Iterable[Change]) -> str | None:
    """A compiled function's layer whose ops together grew by more than any one op."""
    changes, layers = list(islice(regressions, _GATHERED)), defaultdict[str, list[Change]](list)
    for change in changes:
        layers[change.name.rpartition("/")[0] if change.module else ""].append(change)
    layers.pop("", None)
    name = max(layers, key=lambda name: sum(each.share for each in layers[name]), default="")
    if len(own := layers[name]) < 2 or sum(each.share for each in own) <= changes[0].share:
        return None
    was, now = sum(each.before_ns for each in own), sum(each.after_ns for each in own)
    fact = f"went from {duration(was)} to" if was else "were added, and take"
    return f"{len(own)} ops of {name} {fact} {duration(now)} a step, most of all {own[0].name}"


def excess(found: Excess) -> str:
    """A slow-down past its limit."""
    return f"{found.subject} is {factor(found.factor)} slower, and {factor(found.limit)} is allowed"


def _slowdowns(series: SeriesDiff) -> str:
    on_host = "everything on the host" if series.device_drift else "everything"
    drifts = (("every kernel", series.device_drift or 1), (on_host, series.host_drift or 1))
    return " and ".join(
        f"{subject} is {factor(drift)} slower" for subject, drift in drifts if drift >= _NOTABLE
    )


def all_clear(series: SeriesDiff, is_whole: bool) -> str:
    """No regression, with any slow-down that was allowed for."""
    step, mean, period = (
        now / was if was and now else 1
        for was, now in (
            (series.before_step_ns, series.after_step_ns),
            (series.before_mean_ns, series.after_mean_ns),
            (series.before_period_ns, series.after_period_ns),
        )
    )
    if is_whole and period >= _STRIKING * max(step, 1):
        return f"No regression within steps, but traced steps are {factor(period)} as far apart."
    if slower := _slowdowns(series):
        return f"No regression, but {slower}."
    if is_whole and mean >= _STRIKING * max(step, 1):
        return f"No regression, but a few slow steps make the mean {factor(mean)} as long."
    if is_whole and step >= _NOTABLE:
        return f"No regression: a step is {factor(step)} as long, but no node stands out."
    return "No regression."


def peak(change: PeakChange) -> str:
    """An allocator's peaks."""
    return _against(change.before_bytes, change.after_bytes, size)


def too_few(series: SeriesDiff) -> str:
    """Why a series was not judged."""
    counts = f"{series.before_steps:,}, then {series.after_steps:,}"
    return f"too few steps ({counts}); each run needs {FEWEST_STEPS}, and 10 are better"


def unexplained(ratio: float) -> str:
    """Why a series that has enough steps was not judged."""
    return (
        f"a few slow steps make the mean {factor(ratio)} as long, which may be chance; record again"
    )


def notes(series: SeriesDiff) -> list[str]:
    """What a reader must know before a series' figures."""
    if not (series.before_steps and series.after_steps):
        return [f"Only the {'earlier' if series.before_steps else 'later'} run has this series."]
    found = [f"Drift: {slower}."] if (slower := _slowdowns(series)) else []
    if min(series.before_steps, series.after_steps) < FEWEST_STEPS:
        found.append("With too few steps, diff cannot judge nodes; a step threshold still applies.")
    return found


def step_times(series: SeriesDiff) -> dict[str, str]:
    """Those that are known."""
    times = {
        "median step": (series.before_step_ns, series.after_step_ns),
        "mean step": (series.before_mean_ns, series.after_mean_ns),
        "period": (series.before_period_ns, series.after_period_ns),
    }
    return {title: _against(*pair, duration) for title, pair in times.items() if any(pair)}


def renames(changes: Iterable[Change]) -> list[tuple[str, str, int]]:
    """The part of the name that changed, what it became, and in how many names."""
    counts = Counter[tuple[str, str]]()
    for change in changes:
        old, new = (name.split("/") for name in (change.renamed_from or "", change.name))
        if old == new:
            counts["(another module)", change.module or "(none)"] += 1
            continue
        for end in (-1, 0):
            while min(len(old), len(new)) > 1 and old[end] == new[end]:
                del old[end], new[end]
        counts["/".join(old), "/".join(new)] += 1
    return [(*names, count) for names, count in counts.most_common()]


def allocator(change: PeakChange, among: list[PeakChange]) -> str:
    """Its name, with its device where there are several."""
    if change.device == PLANNED:
        return f"{change.allocator}, as planned"
    has_devices = len({each.device for each in among} - {PLANNED}) > 1
    return change.allocator + f" on {change.device}" * has_devices
