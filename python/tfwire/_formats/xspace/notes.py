"""What a reader of a profile should know first: what it lacks, and what recording it cost."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from tfwire._display import duration
from tfwire._formats.xspace.labels import INFERRED
from tfwire._formats.xspace.steps.plans import Evidence, Plan
from tfwire._patterns import lazily
from tfwire._schema import profile as role
from tfwire._schema.profile import Correction, Extent, PlaneRow
from tfwire._structs import NamedTuple

_SAYS_LOST = lazily(r"\b(?:drop|lost|discard|truncat|overflow|too many)", re.IGNORECASE)
_DROPPED, _GRAPHS_OFF = "Trace Buffers Dropped", "WARNING: CommandBuffer disabled when profiling"
# What a trace that was cut at a number of events says, as an XSpace's warning.
CUT = "the trace holds only its first {:,} events, and its writer dropped the rest"
# The kinds of finding that rest on gaps in the devices' work.
_FROM_GAPS = ("input", "host", "launch", "straggler", "imbalance")
NOT_IDLE = "A gap in this profile may be missing events, and not idle time"
_QUOTED = 3
# A lack or a cost is told of from this share of the work, or of the steps' time.
_NOTABLE_SHARE = 0.1
# The picoseconds that the Python tracer added to each call, in a tight loop and in Flax's code.
_LEAST_TRACING, _MOST_TRACING = 500_000, 1_200_000


class Note(NamedTuple):
    """`doubts` has the kinds of finding that could be an effect of this, or else `python`."""

    kind: str
    text: str
    doubts: tuple[str, ...] = ()


def _time(picoseconds: float) -> str:
    return duration(picoseconds / 1000)


def losses(evidence: Evidence, warnings: Sequence[str], planes: Sequence[PlaneRow]) -> list[str]:
    """Each sign that the profiler dropped events."""
    found = [f"it says {text.strip()!r}" for text in warnings if _SAYS_LOST.search(text)]
    if any(stats.get("dropped_traces") for _, stats, _ in planes) or any(
        shape.name == _DROPPED or shape.stats.get("dropped_traces") for shape in evidence.shapes
    ):
        found.append("a TPU's trace buffers ran over")
    return list(dict.fromkeys(found))


def recorded_steps(plan: Plan, extents: Sequence[Extent], holes: list[tuple[int, int]]) -> range:
    """The longest run of steps that lost nothing, or all of them if there is none."""
    has_work = [bool(work) for _, _, work in extents[: plan.count]]
    is_whole = [
        has_work[at] and not any(start < step.end and step.start < end for start, end in holes)
        for at, step in enumerate(plan.steps)
    ]
    runs = [list(own) for whole, own in groupby(range(plan.count), is_whole.__getitem__) if whole]
    best = max(runs, key=len, default=range(plan.count))
    # Where nothing says when the loss began, it did so within the last step that has work.
    is_cut = not holes and len(best) > 1 and best[-1] + 1 < plan.count
    return range(best[0], best[-1] + 1 - is_cut) if best else range(0)


def holes(evidence: Evidence, plan: Plan, warnings: Sequence[str]) -> list[tuple[int, int]]:
    """The times for which events are known to be missing."""
    found = [span[:2] for span in evidence.select(lambda shape: shape.name == _DROPPED)]
    if plan.steps and any(text.endswith(CUT[-30:]) for text in warnings):
        found.append((plan.steps[-1].end - 1, plan.steps[-1].end))
    return found


def dropped(signs: Sequence[str], kept: int, count: int) -> Note:
    """`kept` of `count` steps were recorded whole."""
    text = f"The profiler dropped events: {'; '.join(signs[:_QUOTED])}."
    if kept < count:
        return Note("dropped", f"{text} Only {kept:,} of its {count:,} steps are whole, and count.")
    return Note("dropped", f"{text} {NOT_IDLE}.", _FROM_GAPS)


def untraced(device: str, errors: Sequence[str]) -> Note:
    """The host launched work on a device of which there are no events."""
    said = " ".join(f'The profiler says "{text.strip()}".' for text in errors[:_QUOTED])
    text = f"The {device} was not traced: work was launched on it, and none was recorded. {said}"
    text = f"{text.strip()} Step times are the host's, and why a step is slow cannot be told."
    return Note("device_missing", text, (*_FROM_GAPS, "hot_op", "copy", "collective"))


def clocks(corrections: Sequence[Correction], planes: Sequence[PlaneRow]) -> Iterator[Note]:
    """One for all the devices, with the largest error."""
    if not corrections:
        return
    chip, wandered, shift = max(corrections, key=lambda each: max(each[1], abs(each[2])))
    others = len(corrections) - 1
    which = planes[chip][0] + f" (and of {others} more)" * bool(others)
    if wandered > abs(shift):
        error = f"was off by up to {_time(wandered)} in places. Its own counter is used instead"
    else:
        way = "early" if shift > 0 else "late"
        error = f"was {_time(abs(shift))} {way}. It is set right by its launches"
    yield Note("clock", f"The clock of {which} {error}.")


def _work(evidence: Evidence) -> tuple[int, int, int, int]:
    """The time in CUDA graphs, of that with no instruction, with no HLO, and with no start."""
    in_graphs = unknown = unnamed = counted = 0
    for _, variant, shape, label in evidence.each_working():
        time = variant[5]
        counted += time * (label.occurrences is not None)
        if shape.role & role.IN_GRAPH:
            in_graphs += time
            unknown += time * (label.timeline_label != INFERRED)
        if label.hlo_op and not (label.name or label.category) and not shape.home[1]:
            unnamed += time
    return in_graphs, unknown, unnamed, counted


def _overheads(evidence: Evidence, plan: Plan) -> Iterator[Note]:
    if any(shape.name == _GRAPHS_OFF for shape in evidence.shapes):
        text = (
            "XLA turned CUDA graphs off while it was profiled, so launching each kernel by itself "
            "is the profiler's doing. To keep them on, set "
            "XLA_FLAGS=--xla_enable_command_buffers_during_profiling=true."
        )
        yield Note("overhead", text, ("launch",))
    calls = sum(v[4] for v in evidence.variants if evidence.shapes[v[0]].category == "python")
    time = sum(step.end - step.start for step in plan.steps)
    least, most = calls * _LEAST_TRACING, min(calls * _MOST_TRACING, time)
    if _NOTABLE_SHARE * time <= least < most:
        text = (
            f"The Python tracer recorded {calls:,} calls, which added about "
            f"{_time(least / plan.count)} to {_time(most / plan.count)} to each step. "
            "The profiler's option python_tracer_level=0 turns it off."
        )
        yield Note("overhead", text, ("python",))


def lacks(evidence: Evidence, plan: Plan) -> tuple[list[Note], list[str]]:
    """The notes that need no more than the events, and what only `info` tells."""
    in_graphs, unknown, unnamed, counted = _work(evidence)

    def part(time: int) -> str:
        return f"{_time(time)} ({time / evidence.work:.0%} of the work)"

    notes, remarks = list(_overheads(evidence, plan)), []
    if counted:
        text = f"The profiler kept only totals for {part(counted)}, which so lies in no step."
        notes.insert(0, Note("dropped", text, _FROM_GAPS))
    if unnamed and unnamed >= _NOTABLE_SHARE * evidence.work:
        text = f"The profile lacks the HLO for {part(unnamed)}, which so has no scope."
        notes.append(Note("hlo_missing", text))
    if in_graphs:
        remarks.append(
            f"Kernels in CUDA graphs took {part(in_graphs)}. Their instructions were inferred from "
            f"the HLO, and {part(unknown)} stays unattributed. "
            "XLA_FLAGS=--xla_gpu_enable_command_buffer= turns graphs off."
        )
    return notes, remarks
