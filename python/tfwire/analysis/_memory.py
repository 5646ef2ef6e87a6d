"""Peak memory, from the allocation records."""

from __future__ import annotations

import heapq
from typing import ClassVar, NamedTuple, Unpack

from tfwire._display import size
from tfwire._schema.columns import NULL, Selections
from tfwire._sources.kinds import SourceLike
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
_NO_PEAK = (
    " The nodes allocated {} ({:,} bytes) in all. That is no peak: it ignores what was freed."
)


class Curve(NamedTuple):
    """One allocator's level through one step, and that step's records in order of time."""

    at: int
    times: Array
    levels: Array
    records: Columns


def _highest(rows: Columns, first: int) -> Curve:
    """Of one allocator's records, the first step in which its level was highest."""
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
    return Curve(int(best), times[own], levels[own], take(rows, order[at == best]))


class Peaks:
    """Keeps the step in which each allocator of each device peaked."""

    columns: ClassVar[Selections] = {"allocations": ["node_name", "allocator", "time_ns", "bytes"]}

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._curves: dict[tuple[int, int], Curve] = {}

    def add(self, frame: Frame) -> None:
        rows = frame.tables["allocations"]
        rows = take(rows, rows["time_ns"] != NULL)
        keys = rows["device"] << 32 | rows["allocator"]
        order = np.argsort(keys, kind="stable")
        for own in np.split(order, run_starts(keys[order])[1:]) if len(keys) else ():
            key = divmod(int(keys[own[0]]), 1 << 32)
            curve = _highest(rows if len(own) == len(keys) else take(rows, own), frame.first)
            if key not in self._curves or curve.levels.max() > self._curves[key].levels.max():
                self._curves[key] = curve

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
        for (device, allocator), curve in self._curves.items():
            time, start = int(curve.times[curve.levels.argmax()]), int(steps.start[curve.at])
            peak = AllocatorPeak(
                names[device],
                names[allocator],
                max(int(curve.levels.max()), 0),
                *steps.origin(curve.at),
                time,
                None if start == NULL else max(time - start, 0),
                self._holders(curve.records, time, top),
                steps.label(curve.at),
            )
            peaks.append((peak, curve))
        return sorted(
            peaks, key=lambda each: (-each[1].levels.max(), each[0].device, each[0].allocator)
        )

    def result(self, peaks: list[AllocatorPeak]) -> Memory:
        """With no peaks, this reads the source again for what its nodes allocated."""
        if peaks:
            return Memory(peaks, _COVERAGE)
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
