"""Writes steps as a Chrome trace, one step at a time."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from functools import lru_cache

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


@lru_cache(maxsize=1 << 12)
def _lane(pid: int, lane: int) -> str:
    return f'"pid":{pid},"tid":{lane + 1},"ts":'


def _micros(nanoseconds: int) -> str:
    """Exact, and quicker than printing a float."""
    return f"{nanoseconds // 1000}{_FRACTIONS[nanoseconds % 1000]}"


class ChromeTrace:
    """Times are microseconds since `origin`, since a double would round epoch nanoseconds."""

    def __init__(self, write: Callable[[str], object], origin: int, has_arrows: bool) -> None:
        self._write, self._origin, self._has_arrows = write, origin, has_arrows
        self._tracks: dict[str, tuple[int, Lanes]] = {}
        self._arrow_count = 0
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
        """The rows come by ascending start."""
        origin, tracks, events, lanes, starts = self._origin, self._tracks, [], [], []
        ending = f',"step":{step}}}}}'
        for start, end, device, name, op, kind, label, _ in rows:
            pid, own = tracks.get(device) or self._track(device)
            lanes.append(lane := _lane(pid, own.place(start, end)))
            starts.append(place := lane + _micros(start - origin))
            details = _description(name, op, kind, label)
            events.append(f'{{"ph":"X",{place},"dur":{_micros(end - start)},{details}{ending}')
        self._emit(events)
        if self._has_arrows:
            self._emit(self._arrows(rows, lanes, starts))

    def _arrows(self, rows: list[Row], lanes: list[str], starts: list[str]) -> list[str]:
        """Each end of an arrow must lie inside its slice, and the first before the second."""
        producers, origin, events = Graph(rows).producers, self._origin, []
        lasts = [end - 1 if end > start else start for start, end, *_ in rows]
        exits = [lane + _micros(last - origin) for lane, last in zip(lanes, lasts, strict=True)]
        number = self._arrow_count
        for index, row in enumerate(rows):
            for producer in producers(index):
                tail, head = exits[producer], starts[index]
                if lasts[producer] > row[0]:
                    moment = max(rows[producer].start, row.start)
                    if moment > lasts[index]:
                        continue
                    tail, head = (lanes[i] + _micros(moment - origin) for i in (producer, index))
                number += 1
                events.append(
                    f'{{"ph":"s","id":{number},"name":"input","cat":"flow",{tail}}},\n'
                    f'{{"ph":"f","bp":"e","id":{number},"name":"input","cat":"flow",{head}}}'
                )
        self._arrow_count = number
        return events

    def add_memory(self, changes: Iterable[tuple[str, str, int, int]]) -> None:
        """Draws one step's allocation records, each a device, allocator, time and signed size."""
        sums: dict[tuple[int, str, str], int] = {}
        for device, allocator, time, size in changes:
            sums[time, device, allocator] = sums.get((time, device, allocator), 0) + size
        levels: dict[tuple[str, str], int] = {}
        events = []
        for (time, device, allocator), size in sorted(sums.items()):
            level = levels[device, allocator] = levels.get((device, allocator), 0) + size
            place = f'"pid":{self._track(device)[0]},"ts":{_micros(max(time - self._origin, 0))}'
            events.append(
                f'{{"ph":"C","name":{_quote(allocator)},"cat":"memory",{place},"args":{{"bytes":{level}}}}}'
            )
        self._emit(events)

    def finish(self) -> None:
        self._write("\n]}\n")
