"""The tree of name scopes, laid out as a flame graph."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate, compress

from tfwire._structs import NamedTuple
from tfwire.analysis._model.model import Model
from tfwire.analysis._model.numbers import summed
from tfwire.analysis._summary.top import Groups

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


def boxes(model: Model) -> list[Box]:
    """Each scope comes before its parts, the largest first. The narrow ones are left out.

    They hold the time of ops, kernels and copies, with the backward pass folded into its layer.
    """
    scopes = Groups(model, "scope", _DEPTH)
    is_work = [kind in ("op", "kernel", "copy") for _, kind in scopes.groups]
    names = [f"{name}/" for name, _ in compress(scopes.groups, is_work)]
    sums = [
        summed(names, compress(times or (), is_work)) for times in (scopes.times, scopes.backward)
    ]
    # Once sorted, the paths in any scope are next to one another.
    paths = sorted(path for path, time in sums[0].items() if time)
    totals, backward = (list(accumulate(map(own.__getitem__, paths), initial=0)) for own in sums)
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
