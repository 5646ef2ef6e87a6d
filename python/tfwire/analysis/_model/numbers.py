"""The little arithmetic that is done on totals."""

from __future__ import annotations

import heapq
import math
from array import array
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any, TypeVar

_K = TypeVar("_K")
# A straggler is this many standard deviations slower than the median step, as estimated from the
# median absolute deviation, and at least this share of it.
_DEVIATIONS, _MAD_TO_DEVIATION, _LEAST_EXCESS = 3, 1.4826, 0.25


def tidy(number: Any) -> float:
    """An int where the number is whole, so that JSON has no `.0`."""
    return int(number) if math.isfinite(number) and number == int(number) else float(number)


def quantile(values: Iterable[float], share: float) -> float:
    """It interpolates between the nearest two."""
    ordered = sorted(values)
    rank, part = divmod(share * (len(ordered) - 1), 1)
    low = ordered[int(rank)]
    return low + (ordered[int(rank) + 1] - low) * part if part else low


def median(values: Iterable[float]) -> float:
    """Of at least one value."""
    return quantile(values, 0.5)


def mean(values: Sequence[float]) -> float:
    """Of at least one value."""
    return sum(values) / len(values)


def steady_mean(values: Sequence[float]) -> float:
    """The mean, with the highest of several counted as the next highest."""
    highest = heapq.nlargest(2, values)
    return (sum(values) - highest[0] + highest[-1]) / len(values)


def slow_limit(times: Sequence[float]) -> float:
    """The time past which a step of a series stands out."""
    middle = median(times)
    deviation = _MAD_TO_DEVIATION * median([abs(time - middle) for time in times])
    return middle + max(_DEVIATIONS * deviation, _LEAST_EXCESS * middle)


def integers(data: bytes) -> Sequence[int]:
    """A column that the core gave."""
    return memoryview(data).cast("q")


def picked(column: Sequence[int], places: Iterable[int]) -> array[int]:
    """Some of a column's values."""
    if (
        isinstance(places, range)
        and places.step == 1
        and 0 <= places.start <= places.stop <= len(column)
    ):
        return array("q", column[places.start : places.stop])
    places = tuple(places)
    # The getter gives a tuple only for two or more.
    return array("q", itemgetter(*places)(column) if places[1:] else (column[at] for at in places))


def compact(places: Sequence[int]) -> Sequence[int]:
    """The same places, as a range if they follow one another, since that is far quicker to pick."""
    run = range(places[0], places[0] + len(places)) if places else range(0)
    return run if list(places) == list(run) else places


def summed(keys: Iterable[_K], amounts: Iterable[Any]) -> dict[_K, Any]:
    """The sum for each key."""
    sums: dict[_K, Any] = {}
    for key, amount in zip(keys, amounts, strict=True):
        sums[key] = sums.get(key, 0) + amount
    return sums


def largest(sums: Mapping[_K, float], name: Callable[[_K], Any] = str) -> _K:
    """The key with the highest sum. Ids depend on threads' timing, so a name breaks a tie."""
    most = max(sums.values())
    return min((key for key, amount in sums.items() if amount == most), key=name)
