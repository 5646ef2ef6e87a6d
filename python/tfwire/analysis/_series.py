"""The steps that an analysis saw, and the series in which they can be compared."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from tfwire._schema.columns import NULL
from tfwire._sources.patterns import run_of
from tfwire.analysis._arrays import Array, ById, Columns, np, run_starts

if TYPE_CHECKING:
    from tfwire._backend.seam import Names

_DIGITS = re.compile("[0-9]+")


@dataclass(frozen=True)
class Series:
    """The steps of one run whose tags are equal without their digits.

    `at` holds their positions among all steps, in file order, and `timed` those with a wall time.
    Each of `periods` leads from the step at that place of `period_at` to the next one.
    """

    run: str
    tag: str | None
    at: Array
    timed: Array
    periods: Array
    period_at: Array


class Steps:
    """A column for each fact, with a place for each record that has rows.

    `number` is NULL for what lies outside every step of a profile, and `start` and `wall` are
    NULL for that, and where no row has a usable start. Texts are ids in `names`.
    """

    def __init__(self, columns: Columns, names: Names) -> None:
        self.names = names
        self.source, self.record, self.number = (columns[n] for n in ("source", "record", "step"))
        self.tag, self.run, self.rule = (columns[name] for name in ("tag", "run", "rule"))
        self.start, self.wall = columns["start_ns"], columns["wall_ns"]
        self.rows = columns["rows"]
        self.count = int((self.number != NULL).sum())

    def __len__(self) -> int:
        return len(self.number)

    def _home(self, source: int, run: int) -> tuple[str, str]:
        """A run, and what tells it from others of its name: `a/` and `b/` are both the run `.`."""
        folder = run_of(self.names[source].replace(os.sep, "/"))
        name = self.names[run]
        return name, folder if name == "." or folder.endswith(f"/{name}") else name

    def _periods(self, timed: Array) -> tuple[Array, Array]:
        ordered = timed[np.argsort(self.start[timed], kind="stable")]
        # Of several workers' steps with one number, the first to start counts.
        ordered = ordered[run_starts(self.number[ordered])]
        times, counts = (np.diff(column[ordered]) for column in (self.start, self.number))
        # A number that falls is a restart, and a time that overflows is another clock.
        is_next = (counts > 0) & (times > 0)
        return times[is_next] / counts[is_next], ordered[:-1][is_next]

    @cached_property
    def series(self) -> list[Series]:
        """The one that took the most time in all comes first."""
        homes: dict[tuple[str, str], int] = {}
        patterns: dict[str | None, int] = {}

        def pattern(tag: int) -> int:
            return patterns.setdefault(
                _DIGITS.sub("", self.names[tag]) if tag else None, len(patterns)
            )

        starts = run_starts(self.source, self.run)
        found = map(self._home, self.source[starts].tolist(), self.run[starts].tolist())
        numbers = [homes.setdefault(home, len(homes)) for home in found]
        keys = np.repeat(numbers, np.diff(starts, append=len(self))) << 32 | ById(pattern)(self.tag)
        real = np.flatnonzero(self.number != NULL)
        real = real[np.argsort(keys[real], kind="stable")]
        places, tags, series = list(homes), list(patterns), []
        is_ambiguous = len({name for name, _ in places}) < len(places)
        for at in np.split(real, run_starts(keys[real])[1:]) if len(real) else ():
            home, tag = divmod(int(keys[at[0]]), 1 << 32)
            timed = at[self.wall[at] != NULL]
            series.append(
                Series(places[home][is_ambiguous], tags[tag], at, timed, *self._periods(timed))
            )
        return sorted(series, key=lambda each: -self.wall[each.timed].sum(dtype=float))

    def origin(self, at: int) -> tuple[str, int, int]:
        """A step's source, record and number."""
        return self.names[int(self.source[at])], int(self.record[at]), int(self.number[at])

    def label(self, at: int) -> str:
        """A step's number, with its tag or file where that alone does not tell it from the rest."""
        source, record, number = self.origin(at)
        if number == NULL:
            return "(outside every step)"
        alike, marks = np.flatnonzero(self.number == number), []
        for column, mark in (
            (self.tag, self.names[int(self.tag[at])]),
            (self.source, source),
            (self.record, f"record {record}"),
        ):
            same = alike[column[alike] == column[at]]
            marks += [mark] if mark and len(same) < len(alike) else []
            alike = same if mark else alike
        return f"{number} ({', '.join(marks)})" if marks else str(number)
