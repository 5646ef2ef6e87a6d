"""The tree of name scopes, laid out as a flame graph."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from tfwire._formats import naming
from tfwire._schema.columns import Selections
from tfwire.analysis._arrays import ById, grown, np
from tfwire.analysis._frames import COPY, KERNEL, OP, Frame, Reader
from tfwire.analysis._top import columns_for, grouper

_DEPTH = 6
# With the depth, this bounds the number of boxes.
_NARROWEST = 0.003


class Box(NamedTuple):
    """A scope. `left` and `width` are shares of all the work."""

    depth: int
    left: float
    width: float
    name: str
    path: str
    total_ns: int
    backward_ns: int


class Scopes:
    """Sums the time of ops, kernels and copies, with the backward pass folded into its layer."""

    def __init__(self, reader: Reader) -> None:
        self.columns: Selections = {"nodes": [*columns_for("scope"), "self_ns"]}
        self._names, self._group = reader.names, grouper(reader, "scope", _DEPTH)
        self._is_backward = ById(lambda id: naming.folded(reader.names[id] or "")[1])
        self._totals, self._backward = np.zeros(0, np.int64), np.zeros(0, np.int64)

    def add(self, frame: Frame) -> None:
        rows = frame.nodes
        is_work = np.isin(rows["kind"], (OP, KERNEL, COPY))
        ids, times = self._group(rows)[is_work], rows["self_ns"][is_work]
        size = int(ids.max(initial=0)) + 1
        self._totals, self._backward = grown(self._totals, size), grown(self._backward, size)
        np.add.at(self._totals, ids, times)
        np.add.at(self._backward, ids, times * self._is_backward(rows["name"][is_work]))

    def boxes(self) -> list[Box]:
        """Each scope comes before its parts, the largest first. The narrow ones are left out."""
        ids = np.flatnonzero(self._totals)
        paths = [f"{self._names[id] or ''}/" for id in ids.tolist()]
        # Once sorted, the paths in any scope are next to one another.
        ids = ids[sorted(range(len(paths)), key=paths.__getitem__)]
        paths.sort()
        totals, backward = (
            np.append(0, times[ids].cumsum()).data for times in (self._totals, self._backward)
        )
        whole = totals[-1]

        def parts(scope: str, first: int, end: int, left: int) -> Iterator[Box]:
            found, first = [], bisect_left(paths, scope + "\0", first, end)
            while first < end:
                path = paths[first][: paths[first].index("/", len(scope))]
                # "0" is the character after the slash.
                after = bisect_left(paths, path + "0", first, end)
                if (time := totals[after] - totals[first]) >= _NARROWEST * whole:
                    found.append((time, path, first, after))
                first = after
            for time, path, first, after in sorted(found, key=lambda part: -part[0]):
                place = scope.count("/"), left / whole, time / whole
                yield Box(*place, path[len(scope) :], path, time, backward[after] - backward[first])
                yield from parts(path + "/", first, after, left)
                left += time

        return list(parts("", 0, len(paths), 0))
