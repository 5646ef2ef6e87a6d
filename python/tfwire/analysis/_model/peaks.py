"""The step in which each allocator of each device peaked."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tfwire._structs import NamedTuple
from tfwire.analysis._model.numbers import integers

if TYPE_CHECKING:
    from tfwire._backend.reduce_seam import Pool


class Peak(NamedTuple):
    """`pool` is of the stretch whose steps begin at `first`."""

    pool: Pool
    first: int
    level: int
    # The highest level in any other step, or None where that is unknown.
    others: int | None
    # Whether the level was stated, and so covers what no recorded event allocated.
    is_stated: bool

    @property
    def at(self) -> int:
        return self.first + integers(self.pool.steps)[self.pool.peak]

    @property
    def time(self) -> int:
        return integers(self.pool.times)[self.pool.peak]

    def curve(self) -> tuple[Sequence[int], Sequence[int]]:
        """The times and levels within its step."""
        pool, step = self.pool, self.at - self.first
        points = zip(*map(integers, (pool.steps, pool.times, pool.levels)), strict=True)
        times, levels = zip(*((t, level) for at, t, level in points if at == step), strict=True)
        return times, levels


class Peaks(dict[tuple[int, int], Peak]):
    """By the ids of a device and an allocator. Of equal peaks, the first counts."""

    def add(self, pool: Pool, first: int, is_stated: bool) -> None:
        peak = Peak(pool, first, integers(pool.levels)[pool.peak], pool.others, is_stated)
        if is_stated and peak.level <= 0:
            return
        if known := self.get(key := (pool.device, pool.allocator)):
            peak, lower = (known, peak) if known.level >= peak.level else (peak, known)
            peak = peak._replace(others=max(peak.others or 0, lower.level))
        self[key] = peak
