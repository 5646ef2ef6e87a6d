"""The steps of a run, and the series in which they can be compared."""

from __future__ import annotations

import os
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from itertools import compress, count, pairwise, repeat
from operator import add, ne

from tfwire._engine.recording import Habits, Legend
from tfwire._patterns import lazily
from tfwire._schema.columns import NULL
from tfwire._schema.rows import YEAR_2000_NS
from tfwire._sources.patterns import run_of
from tfwire._structs import NamedTuple
from tfwire.analysis._model.numbers import compact, picked

COLUMNS = (
    *("source", "record", "step", "tag", "run"),
    *("start_ns", "wall_ns", "rows", "rule", "notes", "calls"),
)
_DIGITS = lazily("[0-9]+")


class Series(NamedTuple):
    """The steps of one run whose tags are equal but for a count.

    `at` holds their places among all steps, in file order, and `timed` those with a wall time.
    """

    run: str
    tag: str | None
    at: Sequence[int]
    timed: Sequence[int]
    # Whether these are calls of a function beside the loop's turns, such as an evaluation.
    is_aside: bool


class Interval(NamedTuple):
    """From the start of one step of a series to that of the next.

    Several workers' steps of one number are one turn of the loop. `first` and `next` are the first
    of each turn to start, and `end` is when the last of the earlier one ended.
    """

    first: int
    next: int
    end: int
    # How many steps on the later one is, by its number, and how much later it started.
    steps: int
    period_ns: int


class Steps:
    """A column for each fact, with a place for each selected record that has rows.

    `number` is NULL for what lies outside every step of a profile, and `start` and `wall` are
    NULL for that, and where no row has a usable start. Texts are ids in `names`.
    """

    def __init__(self, legend: Legend) -> None:
        self._legend, self.names = legend, legend.names
        self._columns = [array("q") for _ in COLUMNS]
        self.source, self.record, self.number, self.tag, self.run = self._columns[:5]
        self.start, self.wall, self.rows, self.rule, self.notes, self.calls = self._columns[5:]

    def __len__(self) -> int:
        return len(self.number)

    def extend(self, columns: Mapping[str, bytes]) -> None:
        first = len(self)
        for name, column in zip(COLUMNS, self._columns, strict=True):
            column.frombytes(columns[name])
        for at in compress(count(first), map(NULL.__eq__, self.number[first:])):
            self.start[at] = self.wall[at] = NULL

    @property
    def count(self) -> int:
        if not any(self._legend.habits(self.names[id]).is_continuous for id in set(self.rule)):
            return len(self) - self.number.count(NULL)
        return sum(self.count_of(each) for each in self.series if not each.is_aside)

    def count_of(self, series: Series) -> int:
        """The profiles of hosts that ran side by side have one set of steps."""
        counts = Counter(picked(self.source, series.at))
        if len(counts) < 2 or not self.habits(series.at[0]).is_continuous:
            return len(series.at)
        spans: dict[int, tuple[int, int]] = {}
        for at in self.in_time_order(series.timed):
            first, _ = spans.get(self.source[at], (self.start[at], 0))
            spans[self.source[at]] = first, self.start[at] + self.wall[at]
        # Each group's end and most steps. With no common clock, only one folder's files can be one.
        groups: dict[str, list[tuple[int, int]]] = defaultdict(list)
        for source, (start, end) in spans.items():
            own = groups[os.path.dirname(self.names[source]) * (start < YEAR_2000_NS)]
            last_end, most = own.pop() if own and start < own[-1][0] else (end, 0)
            own.append((max(last_end, end), max(most, counts.pop(source))))
        return counts.total() + sum(most for own in groups.values() for _, most in own)

    def are_calls_of(self, function: str) -> bool:
        """Whether each step was taken to run from one call of a function to the next."""
        kinds = set(zip(self.rule, self.tag, strict=True))
        return all(
            self._legend.habits(self.names[rule]).is_inferred
            and self._legend.named_functions(function, [self.names[tag] or ""])
            for rule, tag in kinds
            if rule
        )

    @cached_property
    def _notes(self) -> set[int]:
        return set(self.notes)

    def notes_among(self, at: Sequence[int]) -> set[int]:
        """The ids of some steps' notes. All the steps of one profile have the same."""
        return self._notes if at and len(self._notes) == 1 else set(picked(self.notes, at))

    def habits(self, at: int) -> Habits:
        return self._legend.habits(self.names[self.rule[at]])

    def _home(self, source: int, run: int) -> tuple[str, str]:
        """A run, and what tells it from others of its name: `a/` and `b/` are both the run `.`."""
        folder = run_of(self.names[source].replace(os.sep, "/"))
        name = self.names[run]
        return name, folder if name == "." or folder.endswith(f"/{name}") else name

    def _patterns(self) -> Iterable[str | None]:
        """Each step's tag without its digits. A profile's keeps those that count nothing."""
        pattern = {tag: _DIGITS.sub("", self.names[tag]) if tag else None for tag in set(self.tag)}
        rules = {id for id in set(self.rule) if self._legend.habits(self.names[id]).is_continuous}
        named = set(
            compress(zip(self.tag, self.number, strict=True), map(rules.__contains__, self.rule))
        )
        uses = Counter(tag for tag, _ in named)
        alike = Counter(pattern[tag] for tag, steps in uses.items() if steps == 1)
        for tag, steps in uses.items():
            if steps > 1 or alike[pattern[tag]] == 1:
                pattern[tag] = self.names[tag]
        return map(pattern.__getitem__, self.tag)

    @cached_property
    def series(self) -> list[Series]:
        """The one that took the most time in all comes first, and those that are aside last."""
        home = cache(self._home)
        groups: dict[tuple[tuple[str, str], str | None], array[int]] = defaultdict(
            lambda: array("q")
        )

        keys = zip(map(home, self.source, self.run), self._patterns(), strict=True)
        for at, key in compress(enumerate(keys), map(NULL.__ne__, self.number)):
            groups[key].append(at)
        homes = {place for place, _ in groups}
        is_ambiguous = len({name for name, _ in homes}) < len(homes)
        series = [
            Series(place[is_ambiguous], tag, at, self._timed(at), self.habits(at[0]).is_aside)
            for (place, tag), at in zip(groups, map(compact, groups.values()), strict=True)
        ]
        return sorted(series, key=lambda each: (each.is_aside, -sum(picked(self.wall, each.timed))))

    def _timed(self, at: Sequence[int]) -> Sequence[int]:
        walls = picked(self.wall, at)
        return array("q", compress(at, map(NULL.__ne__, walls))) if NULL in walls else at

    def in_time_order(self, at: Iterable[int]) -> Sequence[int]:
        return compact(sorted(at, key=self.start.__getitem__))

    def turns(self, ordered: Sequence[int]) -> Sequence[int]:
        """The places, among steps in order of time, at which the number changes."""
        numbers = picked(self.number, ordered)
        return compact([0, *compress(count(1), map(ne, numbers, numbers[1:]))])

    def intervals(self, ordered: Sequence[int], turns: Sequence[int]) -> Iterable[Interval]:
        """A number that falls is a restart, and has none."""
        starts, numbers = (picked(own, ordered).tolist() for own in (self.start, self.number))
        ends, places = list(map(add, starts, picked(self.wall, ordered))), list(ordered)
        found = (
            (places[a], places[b], ends[a] if b == a + 1 else max(ends[a:b]), steps, period)
            for a, b in pairwise(turns)
            if (steps := numbers[b] - numbers[a]) > 0 and (period := starts[b] - starts[a]) > 0
        )
        # The class's own constructor takes longer than all the rest.
        return map(tuple.__new__, repeat(Interval), found)

    def asides(self, series: Series) -> Iterator[tuple[Series, int, int]]:
        """Each function that is called among a series' steps, with its time and its calls."""
        if not (asides := [each for each in self.series if each.is_aside]):
            return
        spans: dict[int, range] = {}
        for at in series.timed:
            own = spans.get(self.source[at], range(self.start[at], 0))
            spans[self.source[at]] = range(own.start, self.start[at] + self.wall[at])
        for aside in asides:
            among = {
                self.source[at]
                for at in aside.timed
                if self.start[at] in spans.get(self.source[at], ())
            }
            if walls := [self.wall[at] for at in aside.timed if self.source[at] in among]:
                yield aside, sum(walls), len(walls)

    def loop_ns(self, series: Series) -> int | None:
        """Where each step lasts until the next, their time and that of the calls among them."""
        if series.is_aside or not series.timed or not self.habits(series.at[0]).is_inferred:
            return None
        return sum(picked(self.wall, series.timed)) + sum(t for _, t, _ in self.asides(series))

    def concurrent_sources(self, at: Sequence[int]) -> set[int]:
        """Of some steps, the sources that ran side by side, as workers with a file each do."""
        found: set[int] = set()
        if len({self.source[each] for each in at}) < 2:
            return found
        last: tuple[int, int] | None = None
        for each in self.in_time_order(each for each in at if self.wall[each] != NULL):
            start, source = self.start[each], self.source[each]
            if last and start < last[0] and source != last[1]:
                found |= {source, last[1]}
            last = max(last or (start, source), (start + self.wall[each], source))
        return found

    def qualified(self, device: str, source: int) -> str:
        """The name for a device of one of those sources."""
        return (
            device if self._legend.names_its_worker(device) else f"{device} ({self.names[source]})"
        )

    def origin(self, at: int) -> tuple[str, int, int]:
        """A step's source, record and number."""
        return self.names[self.source[at]], self.record[at], self.number[at]

    def label(self, at: int) -> str:
        """A step's number, with its tag or file where that alone does not tell it from the rest."""
        source, record, number = self.origin(at)
        if number == NULL:
            return "(outside every step)"
        alike, marks = list(compress(count(), map(number.__eq__, self.number))), []
        for column, mark in (
            (self.tag, self.names[self.tag[at]]),
            (self.source, source),
            (self.record, f"record {record}"),
        ):
            same = [each for each in alike if column[each] == column[at]]
            marks += [mark] if mark and len(same) < len(alike) else []
            alike = same if mark else alike
        return f"{number} ({', '.join(marks)})" if marks else str(number)
