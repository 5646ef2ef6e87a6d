"""The mean step of one series."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Sequence
from functools import cached_property

from tfwire._backend import primitives
from tfwire.analysis._model.blame import Blame
from tfwire.analysis._model.causes import Cause, causes
from tfwire.analysis._model.ledger import Ledger
from tfwire.analysis._model.model import Model
from tfwire.analysis._model.numbers import compact, integers, mean, median, picked, slow_limit
from tfwire.analysis._model.steps import Series

# A first step of this many times the others' median is warming up.
_WARM_UP = 2


class Account:
    """Some rows of a ledger. `costs` has each blame's part of their mean.

    `step_ns` includes the mean pause between steps.
    """

    def __init__(self, ledger: Ledger, rows: Sequence[int], has_first: bool = True) -> None:
        self.ledger, self._rows, self.has_first = ledger, rows, has_first
        self.at, self.lengths = compact(picked(ledger.at, rows)), picked(ledger.length, rows)
        pauses = [pause for pause in picked(ledger.pause, rows) if pause >= 0]
        self.count, self.pauses = len(rows), len(pauses)
        self.step_ns = mean(self.lengths) + sum(pauses) / max(self.pauses, 1)
        # For each step of the recording, its place among these, and 0 if it has one.
        self.places, kept = (array("q", [-1]) * (max(self.at) + 1) for _ in range(2))
        for place, at in enumerate(self.at):
            self.places[at], kept[at] = place, 0
        self.costs, table = dict[Blame, float](), kept.tobytes()
        for blame, charges in ledger.charges.items():
            if time := integers(primitives.sums(table, 1, charges))[0]:
                self.costs[blame] = time / (self.pauses if blame.is_after else self.count)

    def mean(self, column: Sequence[int]) -> float:
        """Of a column of the ledger."""
        return mean(picked(column, self._rows))

    @property
    def is_compute_bound(self) -> bool:
        return self.mean(self.ledger.compute) * 2 >= self.step_ns

    @cached_property
    def causes(self) -> list[Cause]:
        return causes(self.costs, self.mean(self.ledger.calls))

    def by_step(self, blames: Iterable[Blame]) -> list[int]:
        """Their time in each step."""
        charges = [own for blame in blames for own in self.ledger.charges[blame]]
        return list(integers(primitives.sums(self.places.tobytes(), self.count, charges)))

    def first(self, starts: Sequence[int]) -> int:
        """The place of the step that began first."""
        return self.places[min(self.at, key=starts.__getitem__)]

    def after_warm_up(self, starts: Sequence[int]) -> Account:
        """Without a first step that is far slower than the others."""
        first = self.first(starts)
        rest = self.lengths[:first] + self.lengths[first + 1 :]
        if not rest or self.lengths[first] <= max(_WARM_UP * median(rest), slow_limit(rest)):
            return self
        return Account(self.ledger, compact([*self._rows[:first], *self._rows[first + 1 :]]), False)


def account_of(model: Model, series: Series) -> Account | None:
    """None if no step of the series could be measured."""
    if not (ledger := model.ledger) or not (rows := ledger.rows_of(series.at)):
        return None
    if "tag" not in model.input.filters:
        ledger.add_pauses(model.steps, series)
    return Account(ledger, rows)
