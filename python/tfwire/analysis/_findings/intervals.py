"""Sets of moments on one time line."""

from __future__ import annotations

from tfwire.analysis._arrays import Array, np, union


class Cover:
    """The moments that any of some spans covers, as stretches in order that do not touch."""

    def __init__(self, starts: Array, ends: Array) -> None:
        self.starts, self.ends = union(starts, ends)
        self._sums = np.append(0, np.cumsum(self.ends - self.starts))

    def until(self, times: Array) -> Array:
        """How much is covered before each time."""
        if not len(self.starts):
            return np.zeros(len(times), np.int64)
        begun = np.searchsorted(self.starts, times, "right")
        ahead = np.where(begun, np.maximum(self.ends[begun - 1] - times, 0), 0)
        covered: Array = self._sums[begun] - ahead
        return covered

    def within(self, starts: Array, ends: Array) -> Array:
        """How much of each span is covered."""
        covered: Array = self.until(ends) - self.until(starts)
        return covered

    def gaps(self, first: int, last: int, shortest: float) -> Cover:
        """What is not covered between two times, but for stretches under a length."""
        starts = np.maximum(np.append(first, self.ends), first)
        ends = np.minimum(np.append(self.starts, last), last)
        is_long = ends - starts >= max(shortest, 1)
        return Cover(starts[is_long], ends[is_long])


def first_over(firsts: Array, ends: Array, size: int) -> Array:
    """For each place below `size`, the first of these ranges that holds it, or else their count.

    A range is two blocks whose length is a power of two, and each block hands down to its halves.
    """
    best = np.full(size, len(firsts), np.int32)
    levels = np.frexp(ends - firsts)[1] - 1
    for level in range(int(levels.max(initial=-1)), -1, -1):
        own = np.flatnonzero(levels == level).astype(np.int32)
        np.minimum.at(best, firsts[own], own)
        np.minimum.at(best, ends[own] - (1 << level), own)
        if half := 1 << level >> 1:
            best[half:] = np.minimum(best[half:], best[:-half])
    return best
