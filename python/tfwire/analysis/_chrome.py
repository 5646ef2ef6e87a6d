"""Writes steps as a Chrome trace, one step at a time."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from functools import lru_cache

from tfwire.analysis._rows import Graph, Lanes, Row, inputs_of

_quote = lru_cache(maxsize=1 << 15)(json.dumps)


@lru_cache(maxsize=1 << 15)
def _description(name: str, op: str | None, kind: str, label: str) -> str:
    """The part of a slice that is the same in every step."""
    arguments = {"name": name, "op": op or ("RecvTensor" if kind == "transfer" else "unknown")}
    if kind == "op":
        arguments |= {f"input{index}": input for index, input in enumerate(inputs_of(label))}
    elif label:
        arguments["label"] = label
    title = op or ("RecvTensor" if kind == "transfer" else name)
    return f'"name":{_quote(title)},"cat":"{kind}","args":{json.dumps(arguments, separators=(",", ":"))[:-1]}'


class ChromeTrace:
    """Times are written in microseconds since `origin`, since a double would round epoch nanoseconds."""

    def __init__(self, write: Callable[[str], object], origin: int, has_arrows: bool) -> None:
        self._write, self._origin, self._has_arrows = write, origin, has_arrows
        self._tracks: dict[str, tuple[int, Lanes]] = {}
        self._arrows = 0
        self._separator = "\n"
        write('{"displayTimeUnit":"ns","traceEvents":[')

    def _emit(self, events: list[str]) -> None:
        if events:
            self._write(self._separator + ",\n".join(events))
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
        origin, events, places = self._origin, [], []
        for start, end, device, name, op, kind, label, _ in rows:
            pid, lanes = self._tracks.get(device) or self._track(device)
            place = f'"pid":{pid},"tid":{lanes.place(start, end) + 1},"ts":'
            places.append((place, f"{place}{(start - origin) / 1000}"))
            events.append(
                f'{{"ph":"X",{places[-1][1]},"dur":{(end - start) / 1000},{_description(name, op, kind, label)},"step":{step}}}}}'
            )
        if self._has_arrows:
            events += self._arrow_events(rows, places)
        self._emit(events)

    def _arrow_events(self, rows: list[Row], places: list[tuple[str, str]]) -> Iterable[str]:
        graph = Graph(rows)
        for index, row in enumerate(rows):
            for producer in graph.producers(index):
                # Each end of an arrow must lie inside its slice, and the first before the second.
                source = rows[producer]
                leaves = max(source.start, min(source.end - 1, row.start))
                if leaves > row.start and leaves >= row.end:
                    continue
                arrival = (
                    places[index][1]
                    if leaves <= row.start
                    else f"{places[index][0]}{(leaves - self._origin) / 1000}"
                )
                self._arrows += 1
                shared = f'"id":{self._arrows},"name":"input","cat":"flow"'
                yield (
                    f'{{"ph":"s",{shared},{places[producer][0]}{(leaves - self._origin) / 1000}}},\n'
                    f'{{"ph":"f","bp":"e",{shared},{arrival}}}'
                )

    def add_memory(self, changes: Iterable[tuple[str, str, int, int]]) -> None:
        """Draws one step's allocation records, each a device, allocator, time and signed size."""
        sums: dict[tuple[int, str, str], int] = {}
        for device, allocator, time, size in changes:
            sums[time, device, allocator] = sums.get((time, device, allocator), 0) + size
        levels: dict[tuple[str, str], int] = {}
        events = []
        for (time, device, allocator), size in sorted(sums.items()):
            level = levels[device, allocator] = levels.get((device, allocator), 0) + size
            place = f'"pid":{self._track(device)[0]},"ts":{max(time - self._origin, 0) / 1000}'
            events.append(
                f'{{"ph":"C","name":{_quote(allocator)},"cat":"memory",{place},"args":{{"bytes":{level}}}}}'
            )
        self._emit(events)

    def finish(self) -> None:
        self._write("\n]}\n")
