"""Writes steps as a Chrome trace, one step at a time."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import repeat
from operator import add, itemgetter, sub

from tfwire._backend import primitives
from tfwire.analysis._rows import Graph, Lanes, Row, inputs_of

_quote = lru_cache(maxsize=1 << 15)(json.dumps)
_FRACTIONS = [f".{count:03}".rstrip("0").rstrip(".") for count in range(1000)]


@lru_cache(maxsize=1 << 15)
def _description(name: str, op: str | None, kind: str, label: str) -> str:
    """The part of a slice that is the same in every step."""
    arguments = {"name": name, "op": op or ("RecvTensor" if kind == "transfer" else "unknown")}
    if kind == "op":
        arguments |= {f"input{index}": input for index, input in enumerate(inputs_of(label))}
    elif label:
        arguments["label"] = label
    title = op or ("RecvTensor" if kind == "transfer" else name)
    unclosed = json.dumps(arguments, separators=(",", ":"))[:-1]
    return f'"name":{_quote(title)},"cat":"{kind}","args":{unclosed}'


def _micros(times: Iterable[int]) -> list[str]:
    """Nanoseconds as microseconds: exact, and quicker than printing floats."""
    return [f"{time // 1000}{_FRACTIONS[time % 1000]}" for time in times]


@lru_cache(maxsize=1 << 12)
def _lane(pid: int, lane: int) -> str:
    return f'"pid":{pid},"tid":{lane + 1},"ts":'


class ChromeTrace:
    """Times are microseconds since `origin`, since a double would round epoch nanoseconds."""

    def __init__(self, write: Callable[[str], object], origin: int, has_arrows: bool) -> None:
        self._write, self._origin, self._has_arrows = write, origin, has_arrows
        self._tracks: dict[str, tuple[int, Lanes]] = {}
        self._next_arrow = 1
        self._separator = "\n"
        write('{"displayTimeUnit":"ns","traceEvents":[')

    def _emit(self, events: list[str]) -> None:
        if events:
            self._write(self._separator)
            self._write(",\n".join(events))
            self._separator = ",\n"

    def _track(self, device: str) -> tuple[int, Lanes]:
        if device not in self._tracks:
            pid = len(self._tracks) + 1
            self._tracks[device] = pid, Lanes()
            self._emit(
                [
                    f'{{"ph":"M","name":"process_name","pid":{pid},"args":{{"name":{_quote(device)}}}}}'
                ]
            )
        return self._tracks[device]

    def add_step(self, step: int, rows: list[Row]) -> None:
        """The rows come by ascending start. Working a column at a time keeps the loops in C."""
        if not rows:
            return
        starts, ends, devices, *described = (list(map(itemgetter(at), rows)) for at in range(7))
        tracks = {device: self._track(device) for device in dict.fromkeys(devices)}
        pids, allocators = (map(itemgetter(at), map(tracks.__getitem__, devices)) for at in (0, 1))
        lanes = list(map(_lane, pids, map(Lanes.place, allocators, starts, ends)))
        details = list(map(_description, *described))
        first_arrow = self._next_arrow if self._has_arrows else None
        if drawn := primitives.draw_step(rows, lanes, details, self._origin, step, first_arrow):
            self._emit([drawn[0]])
            self._next_arrow += drawn[1]
            return
        entries = list(map(add, lanes, _micros(map(sub, starts, repeat(self._origin)))))
        slices = zip(entries, _micros(map(sub, ends, starts)), details, strict=True)
        ending = f',"step":{step}}}}}'
        self._emit(
            [f'{{"ph":"X",{at},"dur":{length},{rest}{ending}' for at, length, rest in slices]
        )
        if self._has_arrows:
            self._emit(self._arrows(rows, lanes, entries))

    def _arrows(self, rows: list[Row], lanes: list[str], entries: list[str]) -> list[str]:
        """Each end of an arrow must lie inside its slice, and the first before the second."""
        starts = [row[0] for row in rows]
        lasts = [row[1] - 1 if row[1] > row[0] else row[0] for row in rows]
        exits = list(map(add, lanes, _micros(map(sub, lasts, repeat(self._origin)))))
        edges = Graph(rows).edges(range(len(rows)))
        arrows = [
            (exits[tail], entries[head]) for tail, head in edges if lasts[tail] <= starts[head]
        ]
        for tail, head in edges if len(arrows) < len(edges) else ():
            if (
                lasts[tail] > starts[head]
                and (moment := max(starts[tail], starts[head])) <= lasts[head]
            ):
                (time,) = _micros([moment - self._origin])
                arrows.append((lanes[tail] + time, lanes[head] + time))
        numbers = map(str, range(self._next_arrow, self._next_arrow + len(arrows)))
        self._next_arrow += len(arrows)
        return [
            f'{{"ph":"s","id":{number},"name":"input","cat":"flow",{tail}}},\n'
            f'{{"ph":"f","bp":"e","id":{number},"name":"input","cat":"flow",{head}}}'
            for number, (tail, head) in zip(numbers, arrows, strict=True)
        ]

    def add_memory(self, changes: Iterable[tuple[str, str, int, int]]) -> None:
        """Draws one step's allocation records, each a device, allocator, time and signed size."""
        sums: dict[tuple[int, str, str], int] = {}
        for device, allocator, time, size in changes:
            sums[time, device, allocator] = sums.get((time, device, allocator), 0) + size
        levels: dict[tuple[str, str], int] = {}
        events = []
        for (time, device, allocator), size in sorted(sums.items()):
            level = levels[device, allocator] = levels.get((device, allocator), 0) + size
            place = f'"pid":{self._track(device)[0]},"ts":{max(time - self._origin, 0) // 1000}'
            events.append(
                f'{{"ph":"C","name":{_quote(allocator)},"cat":"memory",{place},"args":{{"bytes":{level}}}}}'
            )
        self._emit(events)

    def finish(self) -> None:
        self._write("\n]}\n")
