"""Grouping, sorting and interval sums over integer arrays, which the analyses share."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from tfwire._extras import require

if TYPE_CHECKING:
    import numpy

    np = numpy
else:
    np = require("numpy", "an analysis")

Array: TypeAlias = "numpy.ndarray[Any, Any]"
Columns = dict[str, Array]


def tidy(number: Any) -> float:
    """An int where the number is whole, so that JSON has no `.0`."""
    return int(number) if math.isfinite(number) and number == int(number) else float(number)


def take(columns: Columns, rows: Array | slice) -> Columns:
    """Some rows of every column."""
    if not isinstance(rows, slice) and rows.dtype == bool:
        if rows.all():
            return columns
        # A mask is slow to apply where it changes often, so it is read only once.
        rows = np.flatnonzero(rows)
    return {name: column[rows] for name, column in columns.items()}


def joined(parts: list[Columns]) -> Columns:
    """One after another. The list is emptied, so that a column's pieces are freed as it is made."""
    own, parts[:] = [dict(part) for part in parts], []
    if len(own) == 1:
        return own[0]
    return {name: np.concatenate([part.pop(name) for part in own]) for name in list(own[0])}


def grown(values: Array, size: int, filler: int = 0) -> Array:
    """The same values, with room for `size` of them."""
    if size <= len(values):
        return values
    room = np.full(max(size, len(values) * 5 // 4), filler, values.dtype)
    room[: len(values)] = values
    return room


class ById:
    """A function of an id, which is called once for each. It gives a number from 0."""

    def __init__(self, function: Callable[[int], int]) -> None:
        self._function, self._known = function, np.zeros(0, np.int32)

    def __call__(self, ids: Array) -> Array:
        highest = int(ids.max(initial=0))
        self._known = grown(self._known, highest + 1, -1)
        if len(ids) and self._known[highest] >= 0 and ids[0] == highest == ids.min():
            # A column such as the device is often the same throughout.
            return np.full(len(ids), self._known[highest], np.int64)
        found = self._known.take(ids)
        if found.min(initial=0) < 0:
            new = np.unique(ids[found < 0])
            self._known[new] = np.fromiter(map(self._function, map(int, new)), np.int32, len(new))
            found = self._known[ids]
        return found.astype(np.int64)


def _packed(groups: Array, values: Array, spare_bits: int = 0) -> tuple[Array, int, int] | None:
    """One number that sorts as both do, with the values' bits and their lowest, if it fits."""
    low = int(values.min()) if len(values) else 0
    bits = (int(values.max(initial=low)) - low).bit_length()
    fits = int(groups.max(initial=0)).bit_length() + bits + spare_bits < 63
    return (groups << bits | values - low, bits, low) if fits else None


def order_within(groups: Array, values: Array) -> Array:
    """The stable order by group, which counts from 0, and then by value."""
    index_bits = len(values).bit_length()
    # Sorting plain numbers is several times as quick as finding an order.
    if packed := _packed(groups, values, index_bits):
        return np.sort(packed[0] << index_bits | np.arange(len(values))) & (1 << index_bits) - 1
    packed = _packed(groups, values)
    return np.argsort(packed[0], kind="stable") if packed else np.lexsort((values, groups))


def sorted_within(groups: Array, values: Array) -> tuple[Array, Array]:
    """Both arrays in that order."""
    if packed := _packed(groups, values):
        keys, bits, low = np.sort(packed[0]), packed[1], packed[2]
        return keys >> bits, (keys & (1 << bits) - 1) + low
    order = np.lexsort((values, groups))
    return groups[order], values[order]


def run_starts(*columns: Array) -> Array:
    """Where each run of equal rows begins."""
    is_new = np.ones(len(columns[0]), bool)
    is_new[1:] = np.logical_or.reduce([column[1:] != column[:-1] for column in columns])
    return np.flatnonzero(is_new)


def summed(groups: Array, values: Array, *weights: Array) -> list[Array]:
    """Each distinct group and value, in order, with the sums of its rows' weights."""
    order = order_within(groups, values)
    groups, values = groups[order], values[order]
    starts = run_starts(groups, values)
    return [groups[starts], values[starts], *(np.add.reduceat(w[order], starts) for w in weights)]


def counted(groups: Array, values: Array) -> list[Array]:
    """Each distinct group and value, in order, with the number of its rows."""
    groups, values = sorted_within(groups, values)
    starts = run_starts(groups, values)
    return [groups[starts], values[starts], np.diff(starts, append=len(groups))]


def sums(groups: Array, weights: Array, size: int) -> Array:
    """The exact sum for each group below `size`."""
    totals = np.zeros(size, np.int64)
    np.add.at(totals, groups, weights)
    return totals


def union(starts: Array, ends: Array) -> tuple[Array, Array]:
    """The same time, as stretches that neither overlap nor touch, in order."""
    # How many are open at a moment does not depend on which end goes with which start.
    starts, ends = np.sort(starts), np.sort(ends)
    opens = np.ones(len(starts) + 1, bool)
    np.greater(starts[1:], ends[:-1], out=opens[1:-1])
    at = np.flatnonzero(opens)
    return starts[at[:-1]], ends[at[1:] - 1]


class Spans(NamedTuple):
    """Stretches of time, each in a group."""

    groups: Array
    starts: Array
    ends: Array

    def merged(self) -> Spans:
        """The same time in each group, as stretches that neither overlap nor touch, in order."""
        low, high = (int(self.starts.min()), int(self.ends.max())) if len(self.starts) else (0, 0)
        bits = (high - low + 1).bit_length()
        if int(self.groups.max(initial=0)).bit_length() + bits < 62 and low > -(1 << 61):
            # Each group gets a stretch of one time line.
            shifts = (self.groups << bits) - low
            starts, ends = union(self.starts + shifts, self.ends + shifts)
            groups = starts >> bits
            shifts = (groups << bits) - low
            return Spans(groups, starts - shifts, ends - shifts)
        groups, starts = sorted_within(self.groups, self.starts)
        ends = sorted_within(self.groups, self.ends)[1]
        opens = np.ones(len(starts) + 1, bool)
        opens[1:-1] = (starts[1:] > ends[:-1]) | (groups[1:] != groups[:-1])
        return Spans(groups[opens[:-1]], starts[opens[:-1]], ends[opens[1:]])

    def totals(self, size: int) -> Array:
        """The summed length in each group below `size`."""
        return sums(self.groups, self.ends - self.starts, size)


def quantile(values: Array, counts: Array, share: float) -> float:
    """Of ascending values that each occur some times. It interpolates between the nearest two."""
    ends = np.cumsum(counts)
    position = share * (int(ends[-1]) - 1)
    ranks = math.floor(position), math.ceil(position)
    low, high = values[np.searchsorted(ends, ranks, "right")].tolist()
    return tidy(round(low + (high - low) * (position - ranks[0]), 3))
