"""Fills the tables from events that have their steps and labels."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from tfwire._backend.profile_seam import Columns
from tfwire._backend.pure.profile.events import UNTIMED
from tfwire._backend.pure.profile.links import Links
from tfwire._backend.pure.profile.times import Times
from tfwire._backend.pure.reduce.catalog import Row
from tfwire._backend.pure.rows import as_int64
from tfwire._schema import profile as role
from tfwire._schema.columns import NULL
from tfwire._schema.fields import signed
from tfwire._schema.profile import Value

_MAX_ROWS = 1 << 14
_MAX_TEXT_LENGTH = 32 << 20
_MEMORY_EVENT = role.ALLOCATES | role.FREES
_Rows = Iterator[tuple[Any, ...]]
_MEMORY_COLUMNS = ("total_bytes", "bytes_in_use", "time_ns", "bytes", "address")
_OWN_COLUMNS = {
    "nodes": (
        *("duplicate", "start_ns", "duration_ns", "compute_ns", "self_ns"),
        *("correlation_id", "allocated_bytes"),
    ),
    "memory": _MEMORY_COLUMNS,
    "allocations": _MEMORY_COLUMNS,
    "stats": ("key", "int_value", "float_value", "text_value"),
}


def _nanoseconds(picoseconds: int) -> int:
    return (picoseconds + 500) // 1000


def _stat_values(value: Value) -> tuple[int | None, float | None, str | None]:
    if isinstance(value, int):
        # Ids are compared as 64 bits, so the integer wraps, and the text has the true value.
        return signed(value), None, str(value) if value >= 1 << 63 else None
    if isinstance(value, float):
        return None, value, None
    return None, None, value.hex() if isinstance(value, bytes) else value


class Rows:
    """An event's *place* is its position, counted step by step."""

    def __init__(
        self,
        links: Links,
        times: Times,
        variant_of: list[int],
        steps: list[list[int]],
        labels: tuple[int, list[int], Columns, Columns, Columns],
    ) -> None:
        self._links, self._events, self._times = links, links.events, times
        self._variant_of = variant_of
        self._origin_ns, self._allocators, self._by_variant, self._by_line, self._by_step = labels
        self._weights = {
            variant: sum(len(value) for value in label if isinstance(value, str))
            for variant, label in enumerate(zip(*self._by_variant.values(), strict=True))
        }
        self._places = [
            (at, step, row) for step, events in enumerate(steps) for row, at in enumerate(events)
        ]

    @cached_property
    def _freed(self) -> dict[int, int | None]:
        """The size of the last allocation at each free's address."""
        events, roles, allocators = self._events, self._links.roles, self._allocators
        live, freed = {}, {}
        found = (at for at, bits in enumerate(roles) if bits & _MEMORY_EVENT)
        for at in sorted(found, key=events.starts.__getitem__):
            numbers = events.numbers(at)
            key = allocators[self._variant_of[at]], numbers.get("addr")
            if key[1] is not None and roles[at] & role.ALLOCATES:
                live[key] = numbers.get("allocation_bytes")
            elif key in live:
                freed[at] = live.pop(key)
        return freed

    def _start_ns(self, at: int) -> int | None:
        start = self._events.starts[at]
        return None if start == UNTIMED else as_int64(self._origin_ns + _nanoseconds(start))

    def _node(self, at: int) -> _Rows:
        events, bits = self._events, self._links.roles[at]
        # Rounding both ends keeps spans that met in picoseconds from overlapping.
        start = 0 if events.starts[at] == UNTIMED else events.starts[at]
        duration = _nanoseconds(start + events.durations[at]) - _nanoseconds(start)
        taken = _nanoseconds(events.durations[at] - self._times.own[at])
        numbers = events.numbers(at) if bits & (role.CORRELATED | role.ALLOCATES) else {}
        yield (
            *(self._times.is_duplicate[at], self._start_ns(at), duration, duration),
            max(duration - taken, 0),
            numbers.get("correlation_id"),
            numbers.get("allocation_bytes") if bits & role.ALLOCATES else None,
        )

    def _memory_event(self, at: int) -> _Rows:
        if not self._links.roles[at] & _MEMORY_EVENT:
            return
        numbers = self._events.numbers(at)
        size, level = numbers.get("allocation_bytes"), numbers.get("bytes_allocated")
        level = None if level is None else as_int64(level + numbers.get("bytes_reserved", 0))
        if self._links.roles[at] & role.ALLOCATES:
            yield size, level, self._start_ns(at), size, numbers.get("addr")
        else:
            size = size or self._freed.get(at)
            change = None if size is None else as_int64(-size)
            yield 0, level, self._start_ns(at), change, numbers.get("addr")

    def _stats(self, at: int) -> _Rows:
        return ((name, *_stat_values(value)) for name, value in self._events.stats(at))

    def reduced(
        self, labels: tuple[list[int], dict[int, int]], tracks: list[int], has_links: bool
    ) -> Iterator[Row]:
        """`labels` has those of the variants, and those of their duplicates."""
        for at, _, _ in self._places:
            ((is_duplicate, start, duration, _, own, link, _),) = self._node(at)
            label = labels[bool(is_duplicate)][self._variant_of[at]]
            start, link = (
                NULL if start is None else start,
                link if has_links and link is not None else NULL,
            )
            yield Row(start, duration, own, link, label, tracks[self._events.line_of[at]])

    def columns(self, table: str, names: list[str], start: int, end: int) -> tuple[Columns, int]:
        """The rows of the events from place `start`, and the place at which to go on."""
        make = {"nodes": self._node, "stats": self._stats}.get(table, self._memory_event)
        places, text_length = [], 0
        rows: list[tuple[Any, ...]] = []
        for place in self._places[start:end] if table in _OWN_COLUMNS else ():
            if len(rows) >= _MAX_ROWS or text_length >= _MAX_TEXT_LENGTH:
                end = start
                break
            start += 1
            for row in make(place[0]):
                rows.append(row)
                places.append(place)
                text_length += self._weights.get(self._variant_of[place[0]], 0)
        if not rows:
            return {}, end
        columns = dict(zip(_OWN_COLUMNS[table], map(list, zip(*rows, strict=True)), strict=True))
        events, steps, columns["row"] = map(list, zip(*places, strict=True))
        for shared, keys in (
            (self._by_variant, [self._variant_of[at] for at in events]),
            (self._by_line, [self._events.line_of[at] for at in events]),
            (self._by_step, steps),
        ):
            for name in shared.keys() & names:
                columns[name] = list(map(shared[name].__getitem__, keys))
        return columns, end
