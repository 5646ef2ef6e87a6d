"""Numbers labels and tracks, and says what a row is."""

from __future__ import annotations

import threading
from array import array
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, repeat
from typing import Any

from tfwire._schema.rows import LABEL, TRACK, Sort
from tfwire._structs import NamedTuple

NAME, INPUTS = LABEL.index("name"), LABEL.index("inputs")
_LOWEST, _HIGHEST = -(1 << 63), (1 << 63) - 1


class Row(NamedTuple):
    start: int
    duration: int
    own: int
    link: int
    label: int
    track: int
    role: int = 0

    @property
    def end(self) -> int:
        return self.start + self.duration


class Step(NamedTuple):
    rows: list[Row]
    key: tuple[int, int]
    number: int
    start: int
    wall: int


class Track(NamedTuple):
    device: int
    line: int
    thread: int


def packed(numbers: Iterable[int]) -> bytes:
    """A number that does not fit stops at the nearest that does."""
    return array("q", [min(max(number, _LOWEST), _HIGHEST) for number in numbers]).tobytes()


def column(batch: Mapping[str, bytes], name: str) -> Sequence[int]:
    return memoryview(batch.get(name, b"")).cast("q")


def _tuples(batch: Mapping[str, bytes], fields: Sequence[str]) -> Iterable[list[int]]:
    columns = [column(batch, name) if name in batch else repeat(0) for name in fields]
    rows = zip(*columns, strict=False) if batch.keys() & set(fields) else ()
    return ([value & 0xFFFFFFFF for value in row] for row in rows)


class Catalog:
    def __init__(self, names: Any) -> None:
        self.names, self._lock = names, threading.Lock()
        self.labels: list[tuple[int, ...]] = []
        self.tracks: list[Track] = []
        self.sorts: list[Sort] = []
        self.chips: list[int] = []
        self._ids: dict[tuple[int, ...], int] = {}

    def _add(self, known: list[Any], item: tuple[int, ...]) -> int:
        with self._lock:
            if (id := self._ids.setdefault(item, len(known))) == len(known):
                known.append(item)
        return id

    def add_labels(self, batch: Mapping[str, bytes]) -> list[int]:
        return [
            self._add(self.labels, (own, name or own, *rest, min(line, 1)))
            for own, name, *rest, line in _tuples(batch, LABEL)
        ]

    def add_tracks(self, batch: Mapping[str, bytes]) -> list[int]:
        rows = _tuples(batch, TRACK)
        return [
            self._add(self.tracks, Track(device, line, line and id)) for device, line, id in rows
        ]

    def unexplained(self) -> list[bytes]:
        labels, tracks = self.labels[len(self.sorts) :], self.tracks[len(self.chips) :]
        fields = ([label[field] for label in labels] for field in range(len(LABEL)))
        return [array("I", own).tobytes() for own in (*fields, chain(*tracks))]

    def classes(self, ids: bytes, fields: list[int], amounts: list[bytes]) -> list[bytes]:
        known, classes = dict[tuple[int, ...], tuple[int, int]](), []
        for id in memoryview(ids).cast("q"):
            key = tuple(self.labels[id][field] for field in fields)
            classes.append(known.setdefault(key, (len(known), id))[0])
        sums = [[0] * len(known) for _ in amounts]
        for own, data in zip(sums, amounts, strict=True):
            for at, amount in zip(classes, memoryview(data).cast("q"), strict=True):
                own[at] += amount
        return list(map(packed, ([id for _, id in known.values()], classes, *sums)))

    def explain(self, sorts: list[Sort], places: list[int], chips: list[int]) -> None:
        self.sorts += map(sorts.__getitem__, places)
        self.chips += chips
