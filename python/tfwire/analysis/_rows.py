"""One step's rows as Python objects: their clock, their edges and their lanes."""

from __future__ import annotations

import heapq
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

DAY_NS = 86_400 * 10**9
_INPUTS = re.compile(r" = \w+\((.*)\)", re.DOTALL | re.ASCII)
_SLOT = re.compile(r":[0-9]+\Z")
# An input from another device names a Recv with no row: `a/_1` in one process, `a_S3` across tasks.
_RECV_SUFFIX = re.compile(r"(?:/_|_[A-Z])[0-9]+\Z")
_ANY_NAME = "\0"
# How many of the rows that ended next after a node became runnable may have made it so.
_ENABLERS_TRIED = 64
# Trying a few lanes in turn is quickest. Heaps keep the search of any others from being quadratic.
_SCANNED_LANES = 8
_GPU_KINDS = ("kernel", "copy")


class Row(NamedTuple):
    """A row that is not a duplicate, and is on its step's clock."""

    start: int
    end: int
    device: str
    name: str
    op: str | None
    kind: str
    label: str
    # When it became runnable, if that is known.
    scheduled: int | None = None


def off_clock_warning(count: int) -> Warning:
    """The one warning for all the rows whose starts cannot be trusted."""
    return UserWarning(
        f"{count} rows are on another clock: their durations count, but not toward wall time"
    )


@lru_cache(maxsize=1 << 15)
def inputs_of(label: str) -> tuple[str, ...]:
    """The inputs in an executor's label, as they are written there."""
    found = _INPUTS.search(label) if label.endswith(")") else None
    return tuple(found[1].split(", ")) if found and found[1] else ()


@lru_cache(maxsize=1 << 15)
def _input_nodes(label: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_SLOT.sub("", name.removeprefix("^")) for name in inputs_of(label)))


class Graph:
    """Which rows each row of a step waited for. Rows are given by their position."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self._rows = rows
        self._ends = [row[1] for row in rows]
        # For each device, the position of each op that ran once, and None for those in loops.
        self._ops: dict[str, dict[str, int | None]] = {}
        for index, (_, _, device, name, _, kind, _, _) in enumerate(rows):
            if kind == "op":
                own = self._ops.get(device) or self._ops.setdefault(device, {})
                own[name] = None if name in own else index

    @cached_property
    def _by_end(self) -> list[int]:
        return sorted(range(len(self._rows)), key=self._ends.__getitem__)

    @cached_property
    def _runs(self) -> dict[tuple[str, str], list[int]]:
        """Rows by ascending end: under a name and a place, and under a name and a kind."""
        runs: dict[tuple[str, str], list[int]] = {}
        for index in self._by_end:
            _, _, device, name, _, kind, _, _ = self._rows[index]
            if kind in _GPU_KINDS:
                keys = (name, "gpu"), (_ANY_NAME, device)
            else:
                keys = (name, device if kind == "op" else f"{kind} {device}"), (name, kind)
            for key in keys:
                runs.setdefault(key, []).append(index)
        return runs

    def _latest(
        self, key: tuple[str, str], time: int, consumer: int, may_overlap: bool = True
    ) -> int | None:
        """The last run that ended by `time`.

        The executor hands a result on before it closes the producer's row, so if no run has
        ended, the first one counts once it has begun.
        """
        if not (runs := self._runs.get(key)):
            return None
        ended = bisect_right(runs, time, key=self._ends.__getitem__)
        ended -= ended > 0 and runs[ended - 1] == consumer
        if ended:
            return runs[ended - 1]
        return (
            runs[0]
            if may_overlap and runs[0] != consumer and self._rows[runs[0]].start <= time
            else None
        )

    def _producer(self, name: str, index: int) -> int | None:
        row = self._rows[index]
        if name in self._ops[row.device]:
            return self._latest((name, row.device), row.start, index)
        while True:
            arrival = self._latest((name, f"transfer {row.device}"), row.start, index)
            if arrival is not None:
                return arrival
            if (name, "op") in self._runs:
                # What leaves a GPU is ready when its kernels are, not when their launch is.
                kernel = self._latest((name, "gpu"), row.start, index, may_overlap=False)
                return self._latest((name, "op"), row.start, index) if kernel is None else kernel
            name, found = _RECV_SUFFIX.subn("", name)
            if not found:
                return None

    def edges(self, consumers: Iterable[int]) -> list[tuple[int, int]]:
        """Each row whose result one of these used, paired with it; for a kernel, its launch."""
        rows, ends, found = self._rows, self._ends, []
        for index in consumers:
            start, end, device, name, _, kind, label, _ = rows[index]
            if kind == "op":
                own = self._ops[device]
                for input in _input_nodes(label):
                    # Nearly every input ran once, on the same device, and had ended.
                    producer = own.get(input)
                    if producer is None or ends[producer] > start or producer == index:
                        producer = self._producer(input, index)
                    if producer is not None:
                        found.append((producer, index))
                continue
            if kind == "transfer":
                # The receiver may ask for a tensor before it is made.
                producer = self._latest((name, "op"), end, index)
            else:
                producer = self._launcher(index) if kind in _GPU_KINDS else None
            if producer is not None:
                found.append((producer, index))
        return found

    def _launcher(self, index: int) -> int | None:
        """The op of the kernel's name that is running as it starts, else the last that ended."""
        row = self._rows[index]
        runs = self._runs.get((row.name, "op"), [])
        ended = bisect_right(runs, row.start, key=self._ends.__getitem__)
        if ended < len(runs) and self._rows[runs[ended]].start <= row.start:
            return runs[ended]
        return runs[ended - 1] if ended else None

    def blockers(self, index: int) -> list[int]:
        """The producers, and for a kernel or a copy, the one before it in its stream."""
        row, found = self._rows[index], [producer for producer, _ in self.edges([index])]
        if row.kind in _GPU_KINDS:
            before = self._latest((_ANY_NAME, row.device), row.start, index, may_overlap=False)
            found += [] if before is None else [before]
        return found

    def enabler(self, index: int) -> int | None:
        """For a row whose label names no input that ran, the op that made it runnable.

        TensorFlow leaves control inputs out of a Const's label, which would cut the chain in every
        loop. But a node is scheduled while the executor finishes its last input, so that input is
        the next row of the device to end, of those that had begun.
        """
        row = self._rows[index]
        if row.kind != "op" or row.scheduled is None or not 0 < row.scheduled <= row.start:
            return None
        first = bisect_left(self._by_end, row.scheduled, key=self._ends.__getitem__)
        for other in self._by_end[first : first + _ENABLERS_TRIED]:
            candidate = self._rows[other]
            if (candidate.device, candidate.kind) == (
                row.device,
                "op",
            ) and candidate.start < row.scheduled:
                return other
        return None


class Lanes:
    """Gives each row of one device the lowest lane in which it overlaps no other."""

    def __init__(self) -> None:
        self._ends: list[int] = []
        self._busy: list[tuple[int, int]] = []
        self._free: list[int] = []
        self._last_start = 0

    def __len__(self) -> int:
        return len(self._ends)

    def place(self, start: int, end: int) -> int:
        """This is quick for ascending starts. Time may go back, as it does for another worker."""
        ends = self._ends
        if ends and ends[0] <= start:
            ends[0] = end
            return 0
        for lane in range(_SCANNED_LANES):
            if lane == len(ends) or ends[lane] <= start:
                ends[lane : lane + 1] = [end]
                return lane
        if start < self._last_start:
            self._busy = sorted((ends[lane], lane) for lane in range(_SCANNED_LANES, len(ends)))
            self._free = []
        self._last_start = start
        while self._busy and self._busy[0][0] <= start:
            heapq.heappush(self._free, heapq.heappop(self._busy)[1])
        lane = heapq.heappop(self._free) if self._free else len(ends)
        ends[lane : lane + 1] = [end]
        heapq.heappush(self._busy, (end, lane))
        return lane
