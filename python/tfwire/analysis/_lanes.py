"""Lays overlapping rows out side by side."""

from __future__ import annotations

import heapq
from collections.abc import Iterable

# Trying a few lanes in turn is quickest. Heaps keep the search of any others from being quadratic.
_SCANNED_LANES = 8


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

    def place_all(self, starts: Iterable[int], ends: Iterable[int]) -> list[int]:
        """The same as `place` for each row, without a call for those that fit the first two."""
        taken, lanes = self._ends, []
        for start, end in zip(starts, ends, strict=True):
            if taken and taken[0] <= start:
                taken[0] = end
                lanes.append(0)
            elif len(taken) > 1 and taken[1] <= start:
                taken[1] = end
                lanes.append(1)
            else:
                lanes.append(self.place(start, end))
        return lanes


class Stacks:
    """Gives each span of one thread the lowest track on which it nests properly.

    Spans come by ascending start, the longer first. Past a few tracks, nothing is nested.
    """

    def __init__(self) -> None:
        self._open_ends: list[list[int]] = [[] for _ in range(_SCANNED_LANES)]
        self._others = Lanes()

    def place(self, start: int, end: int) -> int:
        for track, ends in enumerate(self._open_ends):
            while ends and ends[-1] <= start:
                ends.pop()
            if not ends or end <= ends[-1]:
                ends.append(end)
                return track
        return _SCANNED_LANES + self._others.place(start, end)
