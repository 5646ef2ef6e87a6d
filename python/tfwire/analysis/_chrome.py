"""Writes steps as a Chrome trace, one step at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import compress, count, groupby, islice, repeat
from json.encoder import encode_basestring_ascii as _quote
from operator import gt, itemgetter, sub
from sys import intern
from typing import Any

from tfwire._formats import naming
from tfwire.analysis._graph import Graph, Rows, Vocabulary
from tfwire.analysis._lanes import Lanes

FRACTIONS = [f".{part:03}".rstrip("0").rstrip(".") for part in range(1000)]
# Events are printed this many at a time, which stays in the cache and needs no fresh pages.
_WRITTEN_EVENTS = 1 << 9
_CACHED_SLICES = 1 << 15


class ChromeTrace:
    """Times are microseconds since `origin`, since a double would round epoch nanoseconds."""

    # `compat` has other words for these, and for what the short methods give.
    _OPENING = '{"displayTimeUnit":"ns","traceEvents":['
    _STEP = ',"step":{}'
    _TICK_NS = 1
    _ARROW_START, _ARROW_END = '"ph":"s"', '"ph":"f","bp":"e"'

    def __init__(
        self, write: Callable[[str], object], words: Vocabulary, origin: int, has_arrows: bool
    ) -> None:
        self._write, self._words, self._origin, self._has_arrows = write, words, origin, has_arrows
        self._tracks: dict[int, tuple[int, Lanes]] = {}
        self._next_arrow, self.size = 1, 0
        self._separator = "\n"
        self._description = lru_cache(_CACHED_SLICES)(self._describe)
        self._titles = lru_cache(_CACHED_SLICES)(lambda id: intern(f",{self._arrow_title(id)},"))
        write(self._OPENING)

    def emit(self, events: Iterable[str]) -> None:
        events = iter(events)
        while text := ",\n".join(islice(events, _WRITTEN_EVENTS)):
            self._add(text)

    def _add(self, text: str) -> None:
        self._write(self._separator)
        self._write(text)
        self._separator, self.size = ",\n", self.size + len(text)

    def _emit_columns(self, *parts: str | list[str]) -> None:
        """A part is one text for all events, as the last must be, or a list, as the second must.

        One join of them all is several times as quick as formatting each event.
        """
        pieces = [part if isinstance(part, str) else "" for part in parts]
        pieces[-1] += ",\n"
        if pieces := pieces * len(parts[1]):
            for at, part in enumerate(parts):
                if isinstance(part, list):
                    pieces[at :: len(parts)] = part
            pieces[-1] = pieces[-1].removesuffix(",\n")
            self._add("".join(pieces))

    def _process(self, pid: int, name: str) -> str:
        return f'{{"ph":"M","name":"process_name","pid":{pid},"args":{{"name":{_quote(name)}}}}}'

    def _process_name(self, device: str) -> str:
        """Perfetto keeps only the last part of a name that starts with a slash, as of a path.

        A name must not be one of those by which timeline.py's output is recognised.
        """
        name = device.lstrip("/")
        return f"{name} (device)" if name == "Allocators" or name.endswith(" Compute") else name

    def _arrow_title(self, producer: int) -> str:
        return '"name":"input","cat":"flow"'

    def _counter(self, allocator: str) -> tuple[str, str]:
        """Its category, and its series."""
        return "memory", "bytes"

    def _track(self, device: int) -> tuple[int, Lanes]:
        if device not in self._tracks:
            pid = len(self._tracks) + 1
            self._tracks[device] = pid, Lanes()
            self.emit([self._process(pid, self._process_name(self._words.names[device] or ""))])
        return self._tracks[device]

    def pid(self, device: int) -> int:
        return self._track(device)[0]

    def _describe(self, *ids: int) -> str:
        """The part of a slice that is the same in every step, with its arguments left open."""
        name, op, kind, inputs, details = map(self._words.names.__getitem__, ids)
        op = op or ("RecvTensor" if kind == "transfer" else None)
        listed = [f',"input{n}":{_quote(each)}' for n, each in enumerate(naming.inputs(inputs))]
        label = f',"label":{_quote(details)}' if details else ""
        arguments = f'"name":{_quote(name)},"op":{_quote(op or "unknown")}{"".join(listed)}{label}'
        return f'"name":{_quote(op or name)},"cat":"{kind}","args":{{{arguments}'

    def _places(self, rows: Rows) -> list[str]:
        """Each row's process and thread, up to the key of its time."""
        tracks = {device: self._track(device) for device in dict.fromkeys(rows.device)}
        places: list[str] = []
        for device, run in groupby(rows.device):
            (pid, lanes), own = tracks[device], slice(len(places), len(places) + len(list(run)))
            places += map(_lane_texts(pid), lanes.place_all(rows.start[own], rows.end[own]))
        return places

    def add_step(self, step: int, rows: Rows, details: Sequence[int]) -> None:
        """The rows' times count from the origin."""
        places, ending = self._places(rows), self._STEP.format(step) + "}}"
        entries, texts = _moments(places, rows.start), (*rows[3:7], details)
        for first in range(0, len(entries), _WRITTEN_EVENTS):
            own = slice(first, first + _WRITTEN_EVENTS)
            lengths = _moments(repeat(',"dur":'), map(sub, rows.end[own], rows.start[own]))
            described = list(map(self._description, *(column[own] for column in texts)))
            self._emit_columns('{"ph":"X",', entries[own], lengths, ",", described, ending)
        if self._has_arrows:
            self._add_arrows(rows, places, entries)

    def _add_arrows(self, rows: Rows, places: list[str], entries: list[str]) -> None:
        """Each end of an arrow must lie inside its slice, and the first before the second."""
        starts, ends, tick = rows.start, rows.end, self._TICK_NS
        begin, end = f'{{{self._ARROW_START},"id":', f'}},\n{{{self._ARROW_END},"id":'
        spans = zip(starts, ends, strict=True)
        lasts = [stop - tick if stop > start else stop for start, stop in spans]
        titles = list(map(self._titles, rows.name))
        # A row has several consumers on average, but a huge step has no room for these.
        exits = _moments(places, lasts) if len(lasts) <= _CACHED_SLICES else None
        edges = Graph(rows, self._words).edges(range(len(starts)))
        while pairs := list(islice(edges, _WRITTEN_EVENTS)):
            tails, heads = zip(*pairs, strict=True)
            of_tails, of_heads = _picker(tails), _picker(heads)
            named, arrives, times = of_tails(titles), of_heads(entries), of_tails(lasts)
            leaves = of_tails(exits) if exits else _moments(of_tails(places), times)
            overlapping = compress(count(), map(gt, times, of_heads(starts)))
            for at in reversed(list(overlapping)):
                tail, head = pairs[at]
                if (time := max(starts[tail], starts[head])) <= max(
                    ends[head] - tick, starts[head]
                ):
                    leaves[at], arrives[at] = _moments([places[tail], places[head]], [time, time])
                else:
                    del named[at], leaves[at], arrives[at]
            first, self._next_arrow = self._next_arrow, self._next_arrow + len(named)
            ids = list(map(repr, range(first, self._next_arrow)))
            self._emit_columns(begin, ids, named, leaves, end, ids, named, arrives, "}")

    def add_levels(self, device: int, allocator: int, levels: Iterable[tuple[int, int]]) -> None:
        """Draws the bytes that an allocator had in use at each of some times since the origin."""
        name, pid = _quote(self._words.names[allocator]), self.pid(device)
        category, series = map(_quote, self._counter(self._words.names[allocator]))
        opening = f'{{"ph":"C","name":{name},"cat":{category},"pid":{pid},"ts":'
        closing, parts = f',"args":{{{series}:', FRACTIONS
        self.emit(
            f"{opening}{time // 1000}{parts[time % 1000]}{closing}{level}}}}}"
            if time > 0
            else f"{opening}0{closing}{level}}}}}"
            for time, level in levels
        )

    def finish(self) -> None:
        self._write("\n]}\n")


@lru_cache(maxsize=1 << 10)
def _lane_texts(pid: int) -> Callable[[int], str]:
    return lru_cache(1 << 12)(lambda lane: f'"pid":{pid},"tid":{lane + 1},"ts":')


def _moments(places: Iterable[str], times: Iterable[int]) -> list[str]:
    parts = FRACTIONS
    return [
        f"{place}{time // 1000}{parts[time % 1000]}"
        for place, time in zip(places, times, strict=False)
    ]


def _picker(rows: Sequence[int]) -> Callable[[Sequence[Any]], list[Any]]:
    if len(rows) == 1:
        return lambda column: [column[rows[0]]]
    pick = itemgetter(*rows)
    return lambda column: list(pick(column))
