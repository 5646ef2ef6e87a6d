"""Finds the steps that a change would store a second time.

Two steps of one run are the same if their rows are. A timeline's step is a trace's if the trace
has all of its rows, and the trace is then the one that is kept, since it says more.
"""

from __future__ import annotations

import os
import sys
import zlib
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Container, Hashable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

from tfwire._backend import primitives
from tfwire._containers.pieces import Reporter
from tfwire._dataset.columns import as_numbers
from tfwire._dataset.ledger import Entry
from tfwire._dataset.parts import Located, windows
from tfwire._dataset.reading import Reading
from tfwire._dataset.store import Store
from tfwire._extras import require
from tfwire._structs import NamedTuple

COMPARED = ("record", "device", "node_name", "start_ns", "duration_ns")
# A source's number and a record.
_Key = tuple[int, int]


class _Step(NamedTuple):
    """Times are in microseconds, which is all that a timeline has."""

    start: int
    rows: int
    end: int
    source: int
    record: int

    @property
    def key(self) -> _Key:
        return self.source, self.record


class Prints:
    """What is compared of the rows of steps."""

    def __init__(self, names: Any, most_rows: int = sys.maxsize) -> None:
        self._names, self._most_rows, self.rows = names, most_rows, 0
        self.exact: dict[_Key, tuple[int, ...]] = {}
        # The same of all rows, however they are divided into steps.
        self.whole = (0,) * len(COMPARED[1:])
        # Each row's device and microsecond.
        self.moments: dict[_Key, set[tuple[int, int]]] = defaultdict(set)

    def add(self, source: int, batch: Any, with_moments: Container[_Key] = ()) -> None:
        """Takes the next rows of a source, with the columns `COMPARED`."""
        if not (batch := batch[: min(self._most_rows - self.rows, len(batch))]):
            return
        self.rows += len(batch)
        records, *columns = (
            memoryview(data).cast("q") for data in as_numbers(batch, self._names).values()
        )
        ends = require("pyarrow.compute", "ingest").run_end_encode(batch["record"]).run_ends
        first, self.whole = 0, tuple(map(zlib.crc32, columns, self.whole))
        for end in ends.to_pylist():
            key, own = (source, records[first]), [column[first:end] for column in columns]
            self.exact[key] = tuple(map(zlib.crc32, own, self.exact.get(key, [0] * len(own))))
            if key in with_moments:
                self.moments[key].update(zip(own[0], (n // 1000 for n in own[2]), strict=True))
            first = end

    def read(
        self, reading: Reading, segments: list[Located], with_moments: Container[_Key] = ()
    ) -> None:
        for each, batch in _batches(reading, segments, "nodes", COMPARED):
            self.add(each.entry.number, batch, with_moments)
            if self.rows >= self._most_rows:
                return


def _batches(
    reading: Reading, segments: list[Located], table: str, names: Sequence[str]
) -> Iterator[tuple[Located, Any]]:
    """What is damaged is the same as nothing else."""
    for window in windows(
        sorted(segments, key=lambda each: (each.entry.place, each.segment.first))
    ):
        yield from reading.sound(window, table, names, Reporter.silent())


def _homes(entry: Entry) -> list[Hashable]:
    """A file has another run when it is named than when it is found below a folder."""
    is_placed = entry.identity and not entry.has_given_run
    return [entry.run, *[(os.path.dirname(entry.identity),)] * bool(is_placed)]


def _span(each: Located) -> tuple[int, int]:
    assert each.segment.span
    return each.segment.span


def _overlapping(old: list[Located], new: list[Located]) -> list[Located]:
    """The segments that share their time with one of another source. Mostly there are none."""
    if not (new := [each for each in new if each.segment.span]):
        return []
    first, last = min(_span(each)[0] for each in new), max(_span(each)[1] for each in new)
    near = (e for e in old if (span := e.segment.span) and span[0] <= last and first <= span[1])
    homes, found = defaultdict(list), {}
    for each in sorted([*near, *new], key=_span):
        for home in _homes(each.entry):
            homes[home].append(each)
    for own in homes.values():
        cluster, reached = list[Located](), 0
        for following in (*own, None):
            if cluster and (not following or _span(following)[0] > reached):
                if len({each.entry.number for each in cluster}) > 1:
                    found.update({each.segment[:2]: each for each in cluster})
                cluster = []
            if following:
                reached = max(reached, _span(following)[1]) if cluster else _span(following)[1]
                cluster.append(following)
    return list(found.values())


def _steps(reading: Reading, segments: list[Located]) -> list[_Step]:
    names = "start_ns", "rows", "wall_ns", "record"
    return sorted(
        _Step(start // 1000, rows, (start + wall) // 1000, each.entry.number, record)
        for each, batch in _batches(reading, segments, "steps", names)
        for start, rows, wall, record in zip(*batch.to_pydict().values(), strict=True)
        if rows and start is not None and wall is not None
    )


def _within(drawn: list[_Step], traced: list[_Step]) -> Iterator[tuple[_Step, _Step]]:
    """Each of a timeline's steps, with each trace's step in whose time it begins."""
    for step in traced if drawn else ():
        first, end = (
            bisect_right(drawn, t, key=lambda s: s.start) for t in (step.start - 1, step.end)
        )
        yield from ((own, step) for own in drawn[first:end] if own.rows <= step.rows)


def _are_near(one: Entry, other: Entry) -> bool:
    return not set(_homes(one)).isdisjoint(_homes(other))


def _may_repeat(copy: Entry, holder: Entry) -> bool:
    """Two hosts' profiles are told from copies by their planes, which has been done."""
    is_told = copy.planes and holder.planes and holder.number not in copy.leans_on
    return copy.number != holder.number and _are_near(copy, holder) and not is_told


class _Comparison:
    def __init__(self, store: Store, segments: list[Located], new: list[Located]) -> None:
        self._entries = {each.entry.number: each.entry for each in segments}
        self._first_new = {each.entry.number: each.segment.first for each in reversed(new)}
        self.found: dict[int, dict[int, int]] = {}
        self.reading = Reading(store)
        steps = _steps(self.reading, segments)
        alike = [own for own in self._begun_together(steps) if any(map(self._is_new, own))]
        drawn = [step for step in steps if self._entries[step.source].is_timeline]
        traced = [step for step in steps if not self._entries[step.source].is_timeline]
        pairs = [pair for pair in _within(drawn, traced) if any(map(self._is_new, pair))]
        sources = {step.source for own in (*alike, *pairs) for step in own}
        self._prints = prints = Prints(primitives.Names())
        wanted = [each for each in segments if each.entry.number in sources]
        prints.read(self.reading, wanted, {step.key for pair in pairs for step in pair})
        for copy, holder in pairs:
            if (moments := prints.moments[copy.key]) and moments <= prints.moments[holder.key]:
                self._note(copy, [holder])
        for own in alike:
            self._keep_the_first(own)

    @staticmethod
    def _begun_together(steps: list[_Step]) -> Iterator[list[_Step]]:
        runs = (list(own) for _, own in groupby(steps, lambda step: (step.start, step.rows)))
        return (own for own in runs if len({step.source for step in own}) > 1)

    def _is_new(self, step: _Step) -> bool:
        return step.record >= self._first_new.get(step.source, step.record + 1)

    def _note(self, copy: _Step, holders: Iterable[_Step]) -> bool:
        own = self._entries[copy.source]
        holder = next((h for h in holders if _may_repeat(own, self._entries[h.source])), None)
        if holder:
            self.found.setdefault(copy.source, {})[copy.record] = holder.source
        return bool(holder)

    def _keep_the_first(self, steps: list[_Step]) -> None:
        kept: dict[tuple[int, ...], dict[int, _Step]] = defaultdict(dict)
        for step in sorted(steps, key=lambda step: (self._is_new(step), step.key)):
            rows = self._prints.exact.get(step.key)
            if not rows or step.record in self.found.get(step.source, ()):
                continue
            if not (self._is_new(step) and self._note(step, kept[rows].values())):
                kept[rows].setdefault(step.source, step)


def _mended(store: Store, broken: list[Located], new: list[Located]) -> Iterator[tuple[_Key, int]]:
    """The steps of damaged segments that new ones give again, by whichever table is left."""
    (prints := Prints(primitives.Names())).read(reading := Reading(store), broken + new)
    facts: dict[_Key, Hashable] = {step.key: step[:3] for step in _steps(reading, broken + new)}
    entries = {each.entry.number: each.entry for each in broken + new}
    keys, fresh = facts.keys() | prints.exact.keys(), {each.entry.number for each in new}
    old = {each.entry.number for each in broken} - fresh
    holders = {
        fact: key[0]
        for key in keys
        if key[0] in fresh
        for fact in (facts.get(key), prints.exact.get(key))
    }
    for key in (key for key in keys if key[0] in old):
        holder = holders.get(prints.exact.get(key) or facts[key])
        if holder is not None and _are_near(entries[key[0]], entries[holder]):
            yield key, holder


def find(
    store: Store, old: list[Located], new: list[Located], damaged: Container[str]
) -> dict[int, dict[int, int]]:
    """For each source that has some, its records that repeat, each with the source that has it."""
    segments = _overlapping(old, new)
    known = {
        each.segment[:2] for each in segments if each.segment.lost or each.part.name in damaged
    }
    comparison = _Comparison(store, [e for e in segments if e.segment[:2] not in known], new)
    found, unread = comparison.found, comparison.reading.damaged
    broken = [each for each in segments if each.segment[:2] in known or each.segment[:2] in unread]
    for (source, record), mender in _mended(store, broken, new) if broken else ():
        found.setdefault(source, {})[record] = mender
    profiles = {each.entry.number for each in segments if each.entry.planes}
    # A profile that has one step of the one that was at its path is that one, with a changed byte.
    for each in new:
        holder = next(iter(found.get(each.entry.number, {}).values()), None)
        if each.entry.planes and holder is not None and holder in profiles:
            found[each.entry.number] = dict.fromkeys(range(each.segment.rows["steps"]), holder)
    return found
