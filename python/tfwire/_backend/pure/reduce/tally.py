"""Totals, unions and ranks of rows by key."""

from __future__ import annotations

import threading
from array import array
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from tfwire._backend.pure.reduce.catalog import Catalog, Row, Step, packed
from tfwire._backend.pure.reduce.cover import Cover
from tfwire._schema.columns import NULL
from tfwire._schema.rows import HOST, Grouping, Quantile, Role

if TYPE_CHECKING:
    from tfwire._backend import reduce_seam as seam
    from tfwire._backend.pure.reduce.rows import Rows


def _keys(keys: bytes | str | None, catalog: Catalog) -> Callable[[int], int]:
    if isinstance(keys, bytes):
        return memoryview(keys).cast("i").__getitem__
    fields: dict[str | None, Callable[[int], int]] = {
        "label": lambda id: id,
        "kind": lambda id: catalog.sorts[id].kind,
        "device": lambda id: catalog.tracks[id].device,
        None: lambda _: 0,
    }
    return fields[keys]


def _busy(rows: list[Row], step: Step, clipped: int) -> int:
    def cut(time: int, role: int) -> int:
        return min(max(time, step.start), step.start + step.wall) if clipped >> role & 1 else time

    spans = ((cut(r.start, r.role), cut(r.end, r.role)) for r in rows if r.start != NULL)
    return Cover(spans).length + sum(row.duration for row in rows if row.start == NULL)


def _quantile(values: Counter[int], quantile: Quantile) -> float:
    ordered = [(0, max(quantile.padded - values.total(), 0)), *sorted(values.items())]
    passed = list(accumulate(copies for _, copies in ordered))
    rank, part = divmod(quantile.numerator * (passed[-1] - 1), quantile.denominator)
    low, high = (float(ordered[bisect_right(passed, at)][0]) for at in (rank, rank + (part > 0)))
    return low + (high - low) * part / quantile.denominator


def _columns(names: str, rows: Sequence[Sequence[int]]) -> Any:
    return {name: packed(row[at] for row in rows) for at, name in enumerate(names.split())}


def sums(places: bytes, count: int, pairs: list[tuple[bytes, bytes]]) -> bytes:
    table, found = memoryview(places).cast("q"), [0] * count
    for pair in pairs:
        for key, amount in zip(*(memoryview(own).cast("q") for own in pair), strict=True):
            if key < len(table) and table[key] >= 0:
                found[table[key]] += amount
    return packed(found)


class Tally:
    def __init__(self, measure: seam.Measure) -> None:
        self._measure, self._added, self._lock = measure, 0, threading.Lock()
        self._counts, self._times = Counter[tuple[int, int, int]](), Counter[tuple[int, int, int]]()

    def _keyed(self, rows: Rows, step: Step, grouping: Grouping) -> Iterator[tuple[Row, int, int]]:
        track_of, label_of = (
            _keys(keys, rows.catalog) for keys in (grouping.tracks, grouping.labels)
        )
        for row in step.rows:
            is_wanted = grouping.roles >> row.role & 1 and row.own >= grouping.least_ns
            sort = rows.catalog.sorts[row.label]
            if grouping.is_of_work and (sort.kind == HOST or sort.roles[0] == Role.INSTANT):
                continue
            if is_wanted and (label := label_of(row.label)) >= 0 <= (track := track_of(row.track)):
                yield row, track, label

    def add(self, rows: Rows, grouping: Grouping) -> None:
        with self._lock:
            for step, place in zip(rows.steps, grouping.steps, strict=True):
                groups = defaultdict(list)
                for row, track, label in self._keyed(rows, step, grouping) if place >= 0 else ():
                    first = {"each": row.own, "start": row.start}.get(self._measure, place)
                    key = first, track, label
                    self._counts[key] += 1
                    if self._measure == "busy":
                        groups[key].append(row)
                    else:
                        is_order = self._measure == "order"
                        self._times[key] = self._added if is_order else self._times[key] + row.own
                        self._added += 1
                self._times.update(
                    {k: _busy(own, step, grouping.clipped) for k, own in groups.items()}
                )

    def totals(self) -> seam.Totals:
        rows = sorted((*key, count, self._times[key]) for key, count in self._counts.items())
        totals: seam.Totals = _columns("step track label count time", rows)
        return totals

    def spreads(self, quantiles: Sequence[Quantile]) -> tuple[seam.Totals, list[bytes]]:
        values: dict[tuple[int, int], Counter[int]] = defaultdict(Counter)
        for key, count in self._counts.items():
            value, copies = (key[0], count) if self._measure == "each" else (self._times[key], 1)
            values[key[1:]][value] += copies
        groups = sorted(values.items(), key=lambda group: group[0])
        rows = [(*key, own.total(), sum(v * n for v, n in own.items())) for key, own in groups]
        reals = (array("d", [_quantile(own, each) for _, own in groups]) for each in quantiles)
        return _columns("track label count time", rows), [each.tobytes() for each in reals]
