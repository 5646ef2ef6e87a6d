"""Lists of changes that may be millions long, and so stay in arrays until they are read."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator
from itertools import starmap
from typing import Any

from tfwire._structs import NamedTuple
from tfwire.analysis._diff.arrays import Array, np
from tfwire.analysis._diff.results import Change
from tfwire.analysis._diff.runs import Run
from tfwire.analysis._model.numbers import tidy

_CHUNK = 1 << 12
# The values of a Change's fields.
Row = tuple[Any, ...]
_SHARE = 5


class Changes(NamedTuple):
    """Some nodes of one series: their places in each run, or -1, and their shares."""

    before: Run
    after: Run
    old: Array
    new: Array
    shares: Array
    drift: float
    series: str | None
    stalls: Array | None = None

    def _columns(self, run: Run, nodes: Array) -> list[list[Any]]:
        columns = np.full(len(nodes), -1), np.zeros(len(nodes))
        for column, own in zip(columns, (run.keys, run.costs.median), strict=True):
            column[nodes >= 0] = own[nodes[nodes >= 0]]
        return [column.tolist() for column in columns]

    def _rows(self, chosen: Array) -> Iterator[Row]:
        parts = self.after.recording.keys.parts
        stalls = [0] * len(chosen) if self.stalls is None else self.stalls[chosen].tolist()
        for old, was, new, now, share, stall in zip(
            *self._columns(self.before, self.old[chosen]),
            *self._columns(self.after, self.new[chosen]),
            self.shares[chosen].tolist(),
            stalls,
            strict=True,
        ):
            module, name, kind = parts(old if new < 0 else new)
            ratio = now / was / self.drift if was and now else None
            earlier = parts(old)[1] if 0 <= old != new >= 0 else None
            facts = (round(stall) or None, earlier, self.series, module)
            yield name, kind, tidy(was), tidy(now), ratio, share, *facts

    def rows(self) -> Iterator[Row]:
        """The largest share first. Ids depend on threads' timing, so they never break a tie."""
        if len(self.shares) <= _CHUNK:
            rows = self._rows(np.arange(len(self.shares)))
            yield from sorted(rows, key=lambda row: (-row[_SHARE], *row[:2], row[-1] or ""))
            return
        run, nodes = (self.after, self.new) if self.new[0] >= 0 else (self.before, self.old)
        order = np.lexsort((run.order(nodes), -self.shares)).astype(np.int32)
        for first in range(0, len(order), _CHUNK):
            yield from self._rows(order[first : first + _CHUNK])


class Listing:
    """The changes of all series, with the largest share first."""

    def __init__(self) -> None:
        self._parts: list[Changes] = []
        self._single: list[Row] = []

    def extend(self, changes: Changes) -> None:
        self._parts += [changes] * bool(len(changes.shares))

    def append(self, change: Change) -> None:
        self._single.append(tuple(vars(change).values()))

    def __len__(self) -> int:
        return len(self._single) + sum(len(part.shares) for part in self._parts)

    def rows(self) -> Iterable[Row]:
        parts = [*(part.rows() for part in self._parts), *([row] for row in self._single)]
        return heapq.merge(*parts, key=lambda row: -row[_SHARE])

    def __iter__(self) -> Iterator[Change]:
        return starmap(Change, self.rows())
