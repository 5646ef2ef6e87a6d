"""Every event of a profile, as lists in file order."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from tfwire._backend.pure.profile import decoding
from tfwire._backend.pure.profile.decoding import Line, Plane
from tfwire._schema.fields import signed
from tfwire._schema.profile import ShapeRow, Value

# Starts and durations up to this, 26 days, can be added and subtracted within 64 bits.
MAX_PICOSECONDS = 1 << 61
# The start of an aggregate, or of an event whose times pass the limit.
UNTIMED = -(1 << 63)
_LISTED = ("correlation_id", "run_id", "group_id", "id", "device_offset_ps", "device_duration_ps")
_IDS = frozenset(("_p", "_pt", "_c", "_ct", *_LISTED))
# One end of a link: a kind of context and an id within that kind, and the event.
End = tuple[tuple[int, int], int]


class Events:
    """The events, their shapes, and the ids by which they refer to each other."""

    def __init__(self, data: bytes, planes: list[Plane], lines: list[Line], base_ns: int) -> None:
        self._data, self._base_ns = data, base_ns
        self.planes, self.lines = planes, lines
        self.starts: list[int] = []
        self.durations: list[int] = []
        self.shapes: list[int] = []
        self.line_of: list[int] = []
        self.line_ranges: list[range] = []
        self.producers: list[End] = []
        self.consumers: list[End] = []
        self.ids: dict[str, list[tuple[int, int]]] = {name: [] for name in _LISTED}
        self._shapes: dict[Any, tuple[int, ShapeRow]] = {}
        self._stat = lru_cache(1 << 14)(decoding.stat)

    def read(
        self, kinds: Sequence[int], values: Sequence[str], marks: Sequence[str]
    ) -> list[ShapeRow]:
        for number, (line, kind) in enumerate(zip(self.lines, kinds, strict=True)):
            first = len(self.starts)
            self._read_line(line, kind, frozenset(values), frozenset((*values, *marks)))
            self.line_ranges.append(range(first, len(self.starts)))
            self.line_of += [number] * len(line.events)
        return [row for _, row in self._shapes.values()]

    def _read_line(
        self, line: Line, kind: int, values: frozenset[str], kept: frozenset[str]
    ) -> None:
        plane, shift = self.planes[line.plane], (line.timestamp_ns - self._base_ns) * 1000

        @lru_cache(1 << 14)
        def digest(encoded: bytes) -> tuple[str, int | None, bytes | str | None]:
            """A stat's name, the id that it holds, and what it adds to the shape."""
            name, value = plane.named(decoding.stat(encoded))
            id = signed(value) if name in _IDS and isinstance(value, int) else None
            return name, id, encoded if name in values else name if name in kept else None

        known: dict[Any, int] = {}
        for extent in line.events:
            id, offset, duration, count, stats = decoding.event(self._data, *extent)
            digests = list(map(digest, stats))
            key = (id, count, *[part for _, _, part in digests if part is not None])
            if key not in known:
                metadata = plane.metadata(id)
                named = map(plane.named, (*metadata.stats, *map(self._stat, stats)))
                own = {
                    name: value if name in values else None for name, value in named if name in kept
                }
                own |= {} if count is None else {"num_occurrences": count}
                row = kind, metadata.name, metadata.display_name, own
                identity = *row[:3], repr(sorted(own.items()))
                known[key] = self._shapes.setdefault(identity, (len(self._shapes), row))[0]
            if ids := {name: id for name, id, _ in digests if id is not None}:
                self._note(ids, len(self.starts))
            start = shift + offset if count is None else UNTIMED
            fits = abs(start) <= MAX_PICOSECONDS and duration <= MAX_PICOSECONDS
            self.starts.append(start if fits else UNTIMED)
            self.durations.append(max(duration, 0))
            self.shapes.append(known[key])

    def _note(self, ids: dict[str, int], event: int) -> None:
        if "_p" in ids:
            self.producers.append(((ids.get("_pt", 0), ids["_p"]), event))
        if "_c" in ids:
            self.consumers.append(((ids.get("_ct", 0), ids["_c"]), event))
        for name in ids.keys() & self.ids.keys():
            self.ids[name].append((ids[name], event))

    def end(self, event: int) -> int:
        return self.starts[event] + self.durations[event]

    def plane_of(self, event: int) -> int:
        return self.lines[self.line_of[event]].plane

    def stats(self, event: int, with_metadata: bool = True) -> Iterator[tuple[str, Value]]:
        """An event's stats, after those of its metadata."""
        number = self.line_of[event]
        extent = self.lines[number].events[event - self.line_ranges[number].start]
        id, *_, stats = decoding.event(self._data, *extent)
        plane = self.planes[self.plane_of(event)]
        shared = plane.metadata(id).stats if with_metadata else ()
        return map(plane.named, (*shared, *map(self._stat, stats)))

    def numbers(self, event: int) -> dict[str, int]:
        """An event's own integer stats."""
        stats = self.stats(event, with_metadata=False)
        return {name: signed(value) for name, value in stats if isinstance(value, int)}

    def in_time_order(self, line: range) -> list[int]:
        """A line's timed events by start, outer spans first."""
        starts, durations = self.starts, self.durations
        timed = (at for at in line if starts[at] != UNTIMED)
        return sorted(timed, key=lambda at: (starts[at], -durations[at]))
