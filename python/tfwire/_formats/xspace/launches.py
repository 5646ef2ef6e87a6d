"""Finds what launched each run of a program, where the events do not say so themselves."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import compress, count, pairwise
from struct import iter_unpack
from typing import TYPE_CHECKING

from tfwire._formats.xspace.lines import Line
from tfwire._formats.xspace.programs import split_id
from tfwire._formats.xspace.shapes import Shape, function_of
from tfwire._schema import profile as role
from tfwire._schema.profile import PACKED_SPAN, Cause, RunRow, Span
from tfwire._schema.wire import UINT64_MASK

if TYPE_CHECKING:
    from tfwire._backend.profile_seam import Profile

# What a runtime writes when it does not number its runs.
_NO_RUN = (0, -1)
_LAUNCHES = ("::ExecuteHelperOnSingleDevice", "CpuExecutable::ExecuteHelper")


def positions(shapes: Sequence[Shape], test: Callable[[Shape], object]) -> list[int]:
    """The numbers of the shapes that pass a test."""
    return list(compress(count(), map(test, shapes)))


def spans_of(profile: Profile, shapes: Sequence[int]) -> Iterator[Span]:
    """The events of some shapes, shape by shape."""
    return iter_unpack(PACKED_SPAN, b"".join(profile.select(shapes)) if shapes else b"")


def select(
    profile: Profile, shapes: Sequence[Shape], test: Callable[[Shape], object]
) -> list[Span]:
    """The events whose shapes pass a test, by start, and outer ones first."""
    return sorted(spans_of(profile, positions(shapes, test)), key=lambda s: (s[0], -s[1], s[2]))


def signed(value: object) -> int | None:
    """An integer's 64 bits as a signed number: one stat comes in both types."""
    return ((value + (1 << 63)) & UINT64_MASK) - (1 << 63) if isinstance(value, int) else None


def _in_order(runs: list[RunRow], launches: list[Span]) -> list[Cause]:
    """Pairs one function's runs with its launches, given that a queue keeps their order."""
    if any(run[2] > following[1] for run, following in pairwise(runs)):
        return []
    # Runs in excess were queued before the profile began.
    early = max(0, len(runs) - len(launches))
    causes: list[Cause] = [(run[0], None) for run in runs[:early]]
    waiting = iter(launches)
    launch = next(waiting, None)
    for id, start, _, _ in runs[early:]:
        if launch and launch[0] <= start:
            causes.append((id, launch[2]))
            launch = next(waiting, None)
        else:
            causes.append((id, None))
    return causes


def _by_function(
    profile: Profile, shapes: Sequence[Shape], launches: list[Span]
) -> dict[str, list[Span]]:
    """Where no launch was recorded, the calls stand in."""
    calls: dict[int, list[Span]] = defaultdict(list)
    for call in select(profile, shapes, lambda shape: shape.role & role.CALL):
        # The calls inside another are its tracing, and launch nothing.
        if not calls[call[3]] or calls[call[3]][-1][1] <= call[0]:
            calls[call[3]].append(call)
    launches = launches or sorted(call for own in calls.values() for call in own)
    names = {n: function_of(shapes[n]) for n in positions(shapes, lambda s: s.role & role.CALL)}
    found = defaultdict(list)
    for launch in launches:
        own = calls[launch[3]]
        at = bisect_right(own, launch[0], key=lambda call: call[0]) - 1
        found[names[own[at][4]] if at >= 0 and launch[0] <= own[at][1] else ""].append(launch)
    return found


def cpu_runs(profile: Profile, shapes: Sequence[Shape]) -> list[Cause]:
    """The launch of each `run_id` on the CPU.

    A run that had to wait starts on the thread of the one before, so its links lead astray.
    """
    ops = positions(shapes, lambda shape: shape.role & role.IN_RUN and shape.role & role.WORK)
    if not ops:
        return []
    named = select(profile, shapes, lambda s: s.category == "launch" and "run_id" in s.stats)
    ids = [(signed(profile.stats(launch[2])["run_id"]), launch[2]) for launch in named]
    stated = {id: event for id, event in reversed(ids) if id is not None and id not in _NO_RUN}
    runs = defaultdict(list)
    for run in sorted(profile.runs(ops), key=lambda run: run[1]):
        if run[0] not in stated and run[0] not in _NO_RUN:
            runs[shapes[run[3]].text("hlo_module").rstrip("_")].append(run)
    launches = select(profile, shapes, lambda s: s.is_on_host and s.name.endswith(_LAUNCHES))
    functions = _by_function(profile, shapes, launches) if runs else {}
    causes: list[Cause] = list(stated.items())
    # A launch outside every call could be any module's.
    for module in sorted(runs.keys() & functions.keys()) if "" not in functions else ():
        causes += _in_order(runs.pop(module), functions.pop(module))
    # A function and its module can have unlike names.
    if functions and runs:
        rest = sorted((run for own in runs.values() for run in own), key=lambda run: run[1])
        causes += _in_order(rest, sorted(launch for own in functions.values() for launch in own))
    return causes


def tpu_runs(profile: Profile, shapes: Sequence[Shape], planes: Sequence[str]) -> list[Cause]:
    """The launch of each run of a module that has no link. `planes` names each line's plane."""
    if not any(plane.startswith("/device:TPU:") for plane in planes):
        return []
    runs = select(profile, shapes, lambda s: s.line == Line.MODULES and "_c" not in s.stats)
    if not runs:
        return []
    if not any("_p" in shape.stats for shape in shapes):
        return _by_name(profile, shapes, runs, planes) or _by_run_id(profile, shapes, runs, planes)
    return _by_run_id(profile, shapes, runs, planes)


def _by_name(
    profile: Profile, shapes: Sequence[Shape], runs: list[Span], planes: Sequence[str]
) -> list[Cause]:
    """With no links at all, a module's runs are those of its function's calls, in their order."""
    functions, queues = _by_function(profile, shapes, []), defaultdict(list)
    for start, _, event, line, shape in runs:
        module = split_id(shapes[shape].name)[0].rstrip("_")
        queues[planes[line], module].append((event, start, start, shape))
    return [
        cause
        for (_, module), own in queues.items()
        if module in functions
        for cause in _in_order(own, functions[module])
    ]


def _by_run_id(
    profile: Profile, shapes: Sequence[Shape], runs: list[Span], planes: Sequence[str]
) -> list[Cause]:
    launches = {}
    for launch in select(profile, shapes, lambda shape: shape.name == "DoEnqueueProgram"):
        stats = profile.stats(launch[2])
        plane = f"/device:TPU:{signed(stats.get('device_ordinal'))}"
        launches[plane, signed(stats.get("queue_id", 0)), signed(stats.get("run_id"))] = launch[2]
    causes: list[Cause] = []
    for _, _, event, line, _ in runs if launches else ():
        stats = profile.stats(event)
        key = planes[line], signed(stats.get("queue_id", 0)), signed(stats.get("run_id"))
        if key in launches and key[2] is not None:
            causes.append((event, launches[key]))
    return causes
