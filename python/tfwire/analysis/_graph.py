"""Which rows each row of a step waited for."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, NamedTuple

from tfwire._formats import naming

if TYPE_CHECKING:
    from tfwire._backend.seam import Names

_ANY_DEVICE = -1
# How many of the rows that ended next after a node became runnable may have made it so.
_ENABLERS_TRIED = 64
_CACHED_NAMES = 1 << 15
# For each name, its one row, or its rows by ascending end.
_Runs = dict[int, int | list[int]]


class Rows(NamedTuple):
    """The rows of one step, by ascending start. A text is its id."""

    start: Sequence[int]
    end: Sequence[int]
    device: Sequence[int]
    name: Sequence[int]
    op: Sequence[int]
    kind: Sequence[int]
    inputs: Sequence[int]


class Vocabulary:
    """What the ids of a run stand for. It serves all of the run's steps."""

    def __init__(self, names: Names) -> None:
        self.names = names
        self.op, self.transfer, self.kernel, self.copy = names.intern(
            ["op", "transfer", "kernel", "copy"]
        )
        self.on_gpu = self.kernel, self.copy
        self.input_nodes = lru_cache(_CACHED_NAMES)(
            lambda inputs: names.intern(naming.input_nodes(names[inputs]))
        )
        self.sender = lru_cache(_CACHED_NAMES)(self._sender)

    def _sender(self, name: int) -> int | None:
        found = naming.sender(self.names[name])
        return None if found is None else self.names.intern([found])[0]


class Graph:
    """Rows are given by their position."""

    def __init__(self, rows: Rows, words: Vocabulary) -> None:
        self._rows, self._words, self._end_of = rows, words, rows.end.__getitem__
        self._indexes: dict[tuple[int, int], _Runs] = {}
        # Kernels and copies share their streams, and so are filed as one kind.
        self._places: dict[tuple[int, int], list[int]] = {}
        for index, place in enumerate(zip(rows.kind, rows.device, strict=True)):
            place = (words.kernel, place[1]) if place[0] == words.copy else place
            (self._places.get(place) or self._places.setdefault(place, [])).append(index)

    def _by_end(self, indexes: list[int]) -> list[int]:
        return sorted(sorted(indexes), key=self._end_of)

    def _index(self, kind: int, device: int = _ANY_DEVICE) -> _Runs:
        if (kind, device) in self._indexes:
            return self._indexes[kind, device]
        if device == _ANY_DEVICE:
            devices = [own for of_kind, own in self._places if of_kind == kind]
            if len(devices) == 1:
                return self._indexes.setdefault((kind, device), self._index(kind, devices[0]))
            members = [index for own in devices for index in self._places[kind, own]]
        else:
            members = self._places.get((kind, device), [])
        name_of = self._rows.name.__getitem__
        runs: _Runs = dict(zip(map(name_of, members), members, strict=True))
        if len(runs) < len(members):
            for index in self._by_end(members):
                if isinstance(own := runs[name_of(index)], list):
                    own.append(index)
                else:
                    runs[name_of(index)] = [index]
        return self._indexes.setdefault((kind, device), runs)

    def _runs(self, name: int, kind: int, device: int = _ANY_DEVICE) -> list[int]:
        found = self._index(kind, device).get(name, [])
        return found if isinstance(found, list) else [found]

    def _last_ended(self, runs: list[int], time: int, consumer: int) -> int | None:
        ended = bisect_right(runs, time, key=self._end_of)
        ended -= ended > 0 and runs[ended - 1] == consumer
        return runs[ended - 1] if ended else None

    def _latest(self, runs: list[int], time: int, consumer: int) -> int | None:
        """The last run that ended by `time`.

        The executor hands a result on before it closes the producer's row, so if no run has
        ended, the first one counts once it has begun.
        """
        if not runs or (found := self._last_ended(runs, time, consumer)) is None:
            return (
                runs[0]
                if runs and runs[0] != consumer and self._rows.start[runs[0]] <= time
                else None
            )
        return found

    def _producer(self, name: int, index: int) -> int | None:
        start, device, words = self._rows.start[index], self._rows.device[index], self._words
        if local := self._runs(name, words.op, device):
            return self._latest(local, start, index)
        while True:
            arrival = self._latest(self._runs(name, words.transfer, device), start, index)
            if arrival is not None:
                return arrival
            if ops := self._runs(name, words.op):
                # What leaves a GPU is ready when its kernels are, not when their launch is.
                kernel = self._last_ended(self._runs(name, words.kernel), start, index)
                return self._latest(ops, start, index) if kernel is None else kernel
            if (sender := words.sender(name)) is None:
                return None
            name = sender

    def _launcher(self, index: int) -> int | None:
        """The op of the kernel's name that is running as it starts, else the last that ended."""
        starts, runs = self._rows.start, self._runs(self._rows.name[index], self._words.op)
        ended = bisect_right(runs, starts[index], key=self._end_of)
        if ended < len(runs) and starts[runs[ended]] <= starts[index]:
            return runs[ended]
        return runs[ended - 1] if ended else None

    def edges(self, consumers: Iterable[int]) -> Iterator[tuple[int, int]]:
        """Each row whose result one of these used, paired with it; for a kernel, its launch."""
        rows, words, device, own = self._rows, self._words, None, _Runs()
        starts, ends, devices, kinds, inputs = (
            rows.start,
            rows.end,
            rows.device,
            rows.kind,
            rows.inputs,
        )
        op, input_nodes = words.op, words.input_nodes
        for index in consumers:
            producer: int | list[int] | None
            if kinds[index] == op:
                if devices[index] != device:
                    own = self._index(op, device := devices[index])
                for name in input_nodes(inputs[index]):
                    # Nearly every input ran once, on the same device, and had ended.
                    producer = own.get(name)
                    if (
                        type(producer) is not int
                        or ends[producer] > starts[index]
                        or producer == index
                    ):
                        producer = self._producer(name, index)
                    if producer is not None:
                        yield producer, index
                continue
            if kinds[index] == words.transfer:
                # The receiver may ask for a tensor before it is made.
                producer = self._latest(self._runs(rows.name[index], op), ends[index], index)
            else:
                producer = self._launcher(index) if kinds[index] in words.on_gpu else None
            if producer is not None:
                yield producer, index

    @cached_property
    def _streams(self) -> dict[int, list[int]]:
        places = self._places.items()
        return {
            own: self._by_end(rows) for (kind, own), rows in places if kind == self._words.kernel
        }

    def blockers(self, index: int) -> list[int]:
        """The producers, and for a kernel or a copy, the one before it in its stream."""
        rows, found = self._rows, [producer for producer, _ in self.edges([index])]
        if rows.kind[index] in self._words.on_gpu:
            before = self._last_ended(self._streams[rows.device[index]], rows.start[index], index)
            found += [] if before is None else [before]
        return found

    @cached_property
    def _all_by_end(self) -> list[int]:
        return sorted(range(len(self._rows.end)), key=self._end_of)

    def enabler(self, index: int, scheduled: int) -> int | None:
        """For a row whose label names no input that ran, the op that made it runnable.

        TensorFlow leaves control inputs out of a Const's label, which would cut the chain in every
        loop. But a node is scheduled while the executor finishes its last input, so that input is
        the next row of the device to end, of those that had begun.
        """
        rows, op = self._rows, self._words.op
        if rows.kind[index] != op or not 0 < scheduled <= rows.start[index]:
            return None
        first = bisect_left(self._all_by_end, scheduled, key=self._end_of)
        for other in self._all_by_end[first : first + _ENABLERS_TRIED]:
            is_beside = rows.device[other] == rows.device[index] and rows.kind[other] == op
            if is_beside and rows.start[other] < scheduled:
                return other
        return None
