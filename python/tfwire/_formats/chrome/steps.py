"""Tells apart the steps of timelines that were merged into one.

A merger puts one step's events after another's and marks nothing. But each device's executor opens
a step with the node `_SOURCE`, so a step ends before a device opens its second.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from itertools import pairwise

from tfwire._schema.records import FIRST_NODE
from tfwire._structs import NamedTuple

# Some tracers put GPU rows on a clock of their own, much further than this from the executors'.
_DAY_MICROS = 86_400 * 10**6


class Row(NamedTuple):
    """One slice of a timeline. Times are in microseconds."""

    device: str
    start: float
    duration: float
    name: str
    op: str
    inputs: str

    @property
    def end(self) -> float:
        return self.start + self.duration

    @property
    def is_on_a_stream(self) -> bool:
        return "/stream" in self.device or "/memcpy" in self.device

    @property
    def is_executed(self) -> bool:
        """Whether an executor ran it, and no tracer of GPUs, threads or RPCs added it."""
        is_traced = self.is_on_a_stream or "/host:" in self.device
        return not is_traced and self.name != "RecvTensor"


def _outermost_sources(rows: list[Row], own: list[int], is_by_time: bool) -> Iterator[int]:
    """The `_SOURCE` rows of one device, without those of functions that an op called.

    Rows are filed as they end, so a caller comes after its function's rows. That tells it from an
    op of an earlier step that was still running.
    """
    begun = iter(sorted(own, key=lambda index: rows[index].start))
    waiting, running = next(begun, None), list[int]()
    sources = (index for index in own if rows[index].name == FIRST_NODE)
    for source in sorted(sources, key=lambda index: rows[index].start):
        while waiting is not None and rows[waiting].start < rows[source].start:
            heapq.heappush(running, -waiting)
            waiting = next(begun, None)
        while running and rows[-running[0]].end <= rows[source].start:
            heapq.heappop(running)
        if not running or not (is_by_time or -running[0] > source):
            yield source


def _first_node_again(rows: list[Row], own: list[int]) -> Iterator[int]:
    """Where `_SOURCE` was filtered out: each time a device is idle and starts over."""
    first, busy_until = rows[own[0]].name, rows[own[0]].end
    yield own[0]
    for previous, index in pairwise(own):
        if rows[index].name == first != rows[previous].name and rows[index].start >= busy_until:
            yield index
        busy_until = max(busy_until, rows[index].end)


def _openers(rows: list[Row], executed: dict[str, list[int]]) -> list[int]:
    """The rows with which a device began a step, in the file's order."""
    has_sources = any(row.name == FIRST_NODE for row in rows)
    is_by_time = all(first.start <= second.start for first, second in pairwise(rows))
    return sorted(
        index
        for own in executed.values()
        for index in (
            _outermost_sources(rows, own, is_by_time)
            if has_sources
            else _first_node_again(rows, own)
        )
    )


def _cut(rows: list[Row], start: int, opener: int) -> int:
    """Where the step that begins at `start` ends, given the next one's first executor row.

    The traced rows just before that one may be the last of this step or the first of the next.
    """
    doubtful = opener
    while doubtful > start and not rows[doubtful - 1].is_executed:
        doubtful -= 1
    executed = [row for row in rows[start:doubtful] if row.is_executed]
    began, ended = min(row.start for row in executed), max(row.end for row in executed)
    following, seen = rows[opener].start, set[str]()
    for index in range(start, opener):
        row = rows[index]
        comes_back = row.device in seen and row.device != rows[index - 1].device
        if index < doubtful:
            is_next = False
        elif abs(row.start - began) < _DAY_MICROS:
            away = max(began - row.start, row.start - ended, 0)
            is_next = abs(following - row.start) < away or (
                comes_back and began < following < row.start
            )
        else:
            is_next = comes_back
        if is_next:
            return index
        seen.add(row.device)
    return opener


def split_steps(rows: list[Row]) -> Iterator[list[Row]]:
    """The rows of each step, in the file's order."""
    executed: dict[str, list[int]] = {}
    for index, row in enumerate(rows):
        if row.is_executed:
            executed.setdefault(row.device, []).append(index)
    start, opened = 0, set[str]()
    for opener in _openers(rows, executed):
        if rows[opener].device in opened:
            end = _cut(rows, start, opener)
            yield rows[start:end]
            start, opened = end, set()
        opened.add(rows[opener].device)
    if rows:
        yield rows[start:]
