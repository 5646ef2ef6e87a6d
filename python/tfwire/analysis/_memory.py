"""Peak memory, from a trace's allocation records or a profile's events."""

from __future__ import annotations

import heapq
from typing import ClassVar, NamedTuple, Unpack

from tfwire._display import size
from tfwire._schema.columns import NULL, Selections
from tfwire._sources.kinds import SourceLike
from tfwire.analysis import _profile_memory
from tfwire.analysis._arrays import Array, Columns, np, order_within, run_starts, summed, take
from tfwire.analysis._frames import Frame, Reader
from tfwire.analysis._results import AllocatorPeak, Holder, Memory
from tfwire.analysis._selection import Input, Selection

_COVERAGE = (
    "This covers only what the step itself allocated, "
    "not variables and other buffers that were already there."
)
_NO_RECORDS = (
    "There are no allocation records here, so the peak is unknown. TensorFlow writes them under "
    "FULL_TRACE, from version 1.4."
)
_PROFILE_COVERAGE = "A profile's peak is all that the allocator held or had reserved."
_NO_EVENTS = (
    "This profile has no memory events, so the peak is unknown. JAX records none on the CPU, "
    "and some of its versions none at all."
)
_ONE_STEP = " The peak of {} belongs to step {} only: the highest in any other is {}."
# A peak belongs to one step if no other reaches this share of it.
_NEAR = 0.8
_NO_PEAK = (
    " The nodes allocated {} ({:,} bytes) in all. That is no peak: it ignores what was freed."
)


class Curve(NamedTuple):
    """One allocator's level through one step, and that step's records in order of time."""

    at: int
    times: Array
    levels: Array
    records: Columns


def _highest(rows: Columns, first: int) -> tuple[Curve, int]:
    """Of one allocator's records, the first step in which its level was highest.

    The number is the highest level in any other step.
    """
    order = order_within(rows["at"] - first, rows["time_ns"])
    at, times, levels = rows["at"][order], rows["time_ns"][order], np.cumsum(rows["bytes"][order])
    starts = run_starts(at)
    levels -= np.repeat(
        levels[starts] - rows["bytes"][order[starts]], np.diff(starts, append=len(at))
    )
    # Records of one microsecond have no known order, so the level is taken after the last of them.
    lasts = np.append(run_starts(at, times)[1:], len(at)) - 1
    best = at[lasts[levels[lasts].argmax()]]
    own = lasts[at[lasts] == best]
    curve = Curve(int(best), times[own], levels[own], take(rows, order[at == best]))
    return curve, int(levels[lasts[at[lasts] != best]].max(initial=0))


class Peaks:
    """Keeps the step in which each allocator of each device peaked."""

    columns: ClassVar[Selections] = {"allocations": ["node_name", "allocator", "time_ns", "bytes"]}

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._curves: dict[tuple[int, int], Curve] = {}
        # The highest level in any other step, or None where that is unknown.
        self._others: dict[tuple[int, int], int | None] = {}
        self._has_profiles = self._has_traces = self._has_events = False

    def _offer(self, key: tuple[int, int], curve: Curve, others: int | None) -> None:
        if known := self._curves.get(key):
            if known.levels.max() >= curve.levels.max():
                curve, known, others = known, curve, self._others[key]
            others = max(others or 0, int(known.levels.max()))
        self._curves[key], self._others[key] = curve, others

    def add(self, frame: Frame) -> None:
        rows = frame.tables["allocations"]
        is_kept, is_profile = rows["time_ns"] != NULL, self._reader.are_profiles(frame.steps)
        self._has_traces |= not is_profile.all()
        if is_profile.any():
            is_event = is_profile[rows["at"] - frame.first]
            self._has_profiles = True
            self._has_events |= bool(is_event.any()) or "device" in self._reader.input.filters
            is_kept &= ~is_event
        rows = take(rows, is_kept)
        keys = rows["device"] << 32 | rows["allocator"]
        order = np.argsort(keys, kind="stable")
        for own in np.split(order, run_starts(keys[order])[1:]) if len(keys) else ():
            key = divmod(int(keys[own[0]]), 1 << 32)
            own_rows = rows if len(own) == len(keys) else take(rows, own)
            self._offer(key, *_highest(own_rows, frame.first))

    def _add_profiles(self) -> None:
        """A level lasts from step to step, so a step with no events says nothing of it."""
        rest = self._reader.id_of(_profile_memory.ALREADY_THERE)
        for events in _profile_memory.allocators(self._reader):
            at, levels = events["at"], events["level"]
            own = at == at[levels.argmax()]
            held = _profile_memory.holders(events, rest)
            curve = Curve(int(at[own][0]), events["time_ns"][own], levels[own], held)
            others = levels[~own & (self._reader.steps.number[at] != NULL)]
            key = int(events["device"][0]), int(events["allocator"][0])
            self._offer(key, curve, int(others.max()) if len(others) else None)

    def _holders(self, records: Columns, time: int, top: int) -> list[Holder]:
        own = take(
            records,
            (records["time_ns"] <= time) & self._reader.matches("name", records["node_name"]),
        )
        _, ids, held = summed(np.zeros_like(own["bytes"]), own["node_name"], own["bytes"])
        least = max(np.sort(held)[-top:].min(initial=1 << 62), 1)
        pairs = zip(ids[held >= least].tolist(), held[held >= least].tolist(), strict=True)
        holders = (Holder(self._reader.names[id], count) for id, count in pairs)
        return heapq.nsmallest(top, holders, lambda holder: (-holder.bytes, holder.name))

    def found(self, top: int) -> list[tuple[AllocatorPeak, Curve]]:
        """The highest first."""
        steps, names, peaks = self._reader.steps, self._reader.names, []
        if self._has_events:
            self._has_events = False
            self._add_profiles()
        for (device, allocator), curve in self._curves.items():
            source, record, number = steps.origin(curve.at)
            highest, others = max(int(curve.levels.max()), 0), self._others[device, allocator]
            is_alone = others is not None and others < _NEAR * highest
            time, start = int(curve.times[curve.levels.argmax()]), int(steps.start[curve.at])
            peak = AllocatorPeak(
                names[device],
                names[allocator],
                *(highest, source, record, None if number == NULL else number),
                time,
                None if start == NULL else max(time - start, 0),
                self._holders(curve.records, time, top),
                steps.label(curve.at),
                others if is_alone and steps.count > 1 and number != NULL else None,
            )
            peaks.append((peak, curve))
        return sorted(
            peaks, key=lambda each: (-each[1].levels.max(), each[0].device, each[0].allocator)
        )

    def result(self, peaks: list[AllocatorPeak]) -> Memory:
        """With no peaks, this reads the source again for what its nodes allocated."""
        if peaks:
            notes = [_COVERAGE] * self._has_traces + [_PROFILE_COVERAGE] * self._has_profiles
            alone = [peak for peak in peaks if peak.other_steps_bytes is not None][:3]
            told = (
                _ONE_STEP.format(p.allocator, p.label, size(p.other_steps_bytes)) for p in alone
            )
            return Memory(peaks, " ".join(notes) + "".join(told))
        if not self._has_traces:
            return Memory([], _NO_EVENTS)
        frames = Reader(self._reader.input, is_quiet=True).frames({"nodes": ["allocated_bytes"]})
        total = sum(sum(np.maximum(f.nodes["allocated_bytes"], 0).tolist()) for f in frames)
        return Memory(
            [], _NO_RECORDS + _NO_PEAK.format(size(total), total) * bool(total), total or None
        )


def memory(source: SourceLike, *, top: int = 10, **selection: Unpack[Selection]) -> Memory:
    """Finds the peak of each device's allocators, and the `top` nodes that held it.

    `node` narrows the holders that are listed, and not the peak.
    """
    peaks = Peaks(reader := Reader(Input(source, selection)))
    reader.reduce(peaks)
    return peaks.result([peak for peak, _ in peaks.found(top)])
