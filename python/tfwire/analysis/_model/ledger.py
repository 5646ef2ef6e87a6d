"""Each step's account of its time."""

from __future__ import annotations

from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import compress, count
from typing import TYPE_CHECKING

from tfwire._engine.recording import Habits, Legend
from tfwire._schema.columns import NULL
from tfwire.analysis._model.blame import LAYERS, PAUSE, Blame, Judge, Told
from tfwire.analysis._model.numbers import compact, integers
from tfwire.analysis._model.steps import Series, Steps

if TYPE_CHECKING:
    from tfwire._backend import reduce_seam as seam


# Some steps in which one thing was to blame, and for how long, as two columns of numbers.
Charges = tuple[bytes, bytes]


def _shifted(steps: bytes, first: int) -> bytes:
    return array("q", map(first.__add__, integers(steps))).tobytes() if first else steps


class Ledger:
    """A row for each step that could be measured, by its place among all steps.

    `length` is the step's own, and `pause` the time until the next, or -1 where that is not
    counted. `short` is the time in gaps too short to blame. `charges` has the blame for the rest.
    """

    layers = LAYERS

    def __init__(self, legend: Legend) -> None:
        self._legend, self.judge = legend, Judge(legend)
        self.at, self.length, self.pause, self.short, self.calls = (array("q") for _ in range(5))
        self.compute, self.collective, self.copy, self.infeed = (array("q") for _ in range(4))
        self._told: dict[tuple[tuple[Told, ...], bool, Habits], list[Charges]] = defaultdict(list)

    @cached_property
    def charges(self) -> dict[Blame, list[Charges]]:
        """Once every stretch has been added."""
        found: dict[Blame, list[Charges]] = defaultdict(list)
        for told, own in self._told.items():
            if blame := self.judge.blame(*told):
                found[blame] += own
        self._told.clear()
        return found

    def add(
        self, accounts: seam.Accounts, blames: Sequence[seam.Blame], first: int, habits: Habits
    ) -> None:
        """Those of a stretch whose steps begin at `first`."""
        self.at.frombytes(_shifted(accounts["step"], first))
        for name, column in accounts.items():
            if name != "step":
                getattr(self, name).frombytes(column)
        for each in blames:
            charges = self._told[tuple(map(tuple, each.winners)), each.is_after, habits]
            charges.append((_shifted(each.steps, first), each.times))

    def rows_of(self, steps: Iterable[int]) -> Sequence[int]:
        """The rows of those of some steps that were measured."""
        return compact([row for row in map(self._rows.get, steps) if row is not None])

    @cached_property
    def _rows(self) -> dict[int, int]:
        return dict(zip(self.at, count()))

    def add_pauses(self, steps: Steps, series: Series) -> None:
        """Where each step was recorded by itself, the time until the next is known only if their
        numbers are adjacent. It ends where a step of any series begins.
        """
        first = series.at[0]
        rule, run = steps.names[steps.rule[first]], steps.run[first]
        if steps.habits(first).is_continuous or not self._legend.numbers_every_step(
            rule, series.tag
        ):
            return
        is_own = (
            each == run and wall != NULL for each, wall in zip(steps.run, steps.wall, strict=True)
        )
        starts, ordered = sorted(compress(steps.start, is_own)), steps.in_time_order(series.timed)
        at, times = array("q"), array("q")
        for interval in steps.intervals(ordered, steps.turns(ordered)):
            for row in self.rows_of([interval.first] * (interval.steps == 1)):
                begun = starts[min(bisect_left(starts, interval.end), len(starts) - 1)]
                self.pause[row] = max(min(begun, steps.start[interval.next]) - interval.end, 0)
                at.append(interval.first)
                times.append(self.pause[row])
        self.charges[PAUSE].append((at.tobytes(), times.tobytes()))
