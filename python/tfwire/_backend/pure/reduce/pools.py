"""Follows the level of each allocator, and finds what held it at its peak."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import repeat

from tfwire._backend.pure.reduce.catalog import Step, column, packed
from tfwire._schema.columns import NULL
from tfwire._structs import NamedTuple

_COLUMNS = ("source", "record", "device", "allocator", "time_ns", "row", "bytes", "address")


class _Event(NamedTuple):
    step: int
    time: int
    row: int
    size: int
    address: int
    level: int | None


class _Point(NamedTuple):
    step: int
    time: int
    level: int
    # How many events led to it.
    events: int


def _live(events: list[_Event]) -> list[_Event]:
    """With no address, a free is of the last allocation of its size."""
    live: dict[tuple[int, int], list[_Event]] = defaultdict(list)
    for event in events:
        own = live[event.address, abs(event.size) if event.address == NULL else 0]
        if own and (event.size <= 0 or event.address != NULL):
            own.pop()
        own += [event] * (event.size > 0)
    return [event for own in live.values() for event in own]


class Pool:
    def __init__(self, key: tuple[int, int], events: list[_Event], steps: Sequence[Step]) -> None:
        self.device, self.allocator = key
        is_stated, points = events[0].level is not None, list[_Point]()
        events.sort(key=lambda event: (0 if is_stated else event.step, event.time))
        for count, (step, time, _, size, _, level) in enumerate(events, 1):
            if level is None:
                level = size + (points[-1].level if points and points[-1].step == step else 0)
                del points[len(points) - bool(points and points[-1][:2] == (step, time)) :]
            points.append(_Point(step, time, level, count))
        self.steps, self.times, self.levels = (
            packed(each[at] for each in points) for at in range(3)
        )
        self.peak = max(range(len(points)), key=lambda at: points[at].level)
        peak = points[self.peak]
        others = [p.level for p in points if p.step != peak.step and steps[p.step].number != NULL]
        self.others = max(others + [0] * (not is_stated), default=None)
        led, held = events[: peak.events], Counter[int]()
        for event in _live(led) if is_stated else (each for each in led if each.step == peak.step):
            if 0 <= event.row < len(rows := steps[event.step].rows):
                held[rows[event.row].label] += event.size
        owners = [label for label, size in held.items() if size]
        self.owners, self.sizes = packed(owners), packed(map(held.__getitem__, owners))


def pools(steps: Sequence[Step], table: Mapping[str, bytes]) -> list[Pool]:
    places, groups = {step.key: at for at, step in enumerate(steps)}, defaultdict(list)
    levels = column(table, "bytes_in_use") or repeat(None)
    rows = zip(*(column(table, name) for name in _COLUMNS), levels, strict=False)
    for source, record, device, allocator, time, row, size, address, level in rows:
        if (source, record) in places and time != NULL and (level or 0) >= 0:
            event = _Event(places[source, record], time, row, size, address, level)
            groups[device, allocator].append(event)
    return [Pool(key, events, steps) for key, events in groups.items()]
