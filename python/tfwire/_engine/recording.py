"""Reads any source as rows that carry their meaning, and has them reduced on the workers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import compress, count, groupby, pairwise
from operator import ne
from typing import TYPE_CHECKING, Any, TypeVar

from tfwire._backend import primitives
from tfwire._containers.options import Options
from tfwire._containers.pieces import Reporter
from tfwire._engine.batches import decoded, default_threads, planned
from tfwire._engine.streaming import Progress, stream_work
from tfwire._formats.meaning.appended import appended_steps
from tfwire._formats.meaning.costs import Cost, Limits, Plan, decoded_plans
from tfwire._formats.meaning.frames import PYTHON, Code, Frame
from tfwire._formats.meaning.habits import Habits
from tfwire._formats.meaning.labels import Label, Track
from tfwire._formats.meaning.legend import Legend
from tfwire._formats.recognition import expand, narrowed, runs_of
from tfwire._formats.registry import stored_batches
from tfwire._formats.units import Batch, Unit
from tfwire._schema.columns import NULL, Request, Selections
from tfwire._sources.kinds import Dataset, Source
from tfwire._structs import NamedTuple

if TYPE_CHECKING:
    from tfwire._backend.reduce_seam import Rows

__all__ = [
    "PYTHON",
    "Code",
    "Cost",
    "Frame",
    "Habits",
    "Label",
    "Legend",
    "Limits",
    "Plan",
    "Stretch",
    "Track",
    "appended_steps",
    "decoded_plans",
    "expand",
    "narrowed",
    "record",
    "runs_of",
]

_T = TypeVar("_T")
# A huge step outgrows one table after another, and nothing reuses their room.
_GROWTH_ROWS = 1 << 17
# The bytes of each column's 64-bit numbers.
Numbers = dict[str, bytes]


class Stretch(NamedTuple):
    """Whole steps of one source: all those of one time line, or some that each have their own."""

    rows: Rows
    steps: Numbers
    # Their allocations and frees. On one time line, these state their `bytes_in_use`.
    events: Numbers
    is_continuous: bool


def _numbers(columns: Numbers, name: str) -> Sequence[int]:
    return memoryview(columns[name]).cast("q")


def _joined(batches: list[Numbers]) -> Numbers:
    return {name: b"".join([each[name] for each in batches]) for name in (batches or [{}])[0]}


def _cut(columns: Numbers, first: int, end: int) -> Numbers:
    return {name: data[8 * first : 8 * end] for name, data in columns.items()}


def _records(columns: Numbers) -> Iterator[tuple[int, int]]:
    return zip(_numbers(columns, "source"), _numbers(columns, "record"), strict=True)


def _shared_out(table: Numbers, parts: list[Numbers]) -> list[Numbers]:
    """The rows of a table that belong to each of some runs of steps."""
    if len(parts) == 1 or not table:
        return [table] * len(parts)
    homes = {key: at for at, steps in enumerate(parts) for key in _records(steps)}
    found, first = [dict[str, bytes]()] * len(parts), 0
    for home, run in groupby(map(homes.__getitem__, _records(table))):
        found[home] = _cut(table, first, first := first + len(list(run)))
    return found


class _TimeLines:
    """Tells where one stretch must end: with its source, or with its time line."""

    def __init__(self, legend: Legend) -> None:
        self._legend, self._source = legend, NULL
        # The present time line's first step number, and its latest start.
        self._line: tuple[int, int] | None = None

    def is_continuous(self, rule: int) -> bool:
        return self._legend.habits(self._legend.names[rule]).is_continuous

    def breaks(self, steps: Numbers) -> list[int]:
        """The steps that cannot share a stretch with the one before."""
        rules, sources, *times = (
            _numbers(steps, n) for n in ("rule", "source", "step", "start_ns")
        )
        continuous, found = set(filter(self.is_continuous, set(rules))), []
        if not continuous and not self._line:
            return list(compress(count(1), map(ne, sources, sources[1:])))
        for at, (rule, source, number, start) in enumerate(
            zip(rules, sources, *times, strict=True)
        ):
            line, is_new = self._line, source != self._source
            # Several profiles that were converted into one file each begin again.
            goes_on = (
                line and not is_new and (number == NULL or number > line[0] or start >= line[1])
            )
            if line and goes_on and rule in continuous:
                self._line = line[0], start
                continue
            self._source, self._line = source, (number, start) if rule in continuous else None
            found += [at] * bool(is_new or line or self._line)
        return found


def _divided(rows: Rows, tables: dict[str, list[Numbers]], legend: Legend) -> list[Stretch]:
    steps, lines = tables["steps"][0], _TimeLines(legend)
    counts = _numbers(steps, "rows")
    cuts = sorted({0, *lines.breaks(steps), len(counts)})
    parts = [_cut(steps, first, end) for first, end in pairwise(cuts)]
    events, levels = (
        _shared_out(_joined(tables.get(name, [])), parts) for name in ("allocations", "memory")
    )
    found = []
    for part, own, stated in reversed(list(zip(parts, events, levels, strict=True))):
        if is_continuous := lines.is_continuous(_numbers(part, "rule")[0]):
            # Each event is a row of both tables, unless damage took one of them.
            is_whole = own and len(stated.get("record", b"")) == len(own["record"])
            own = own | stated if is_whole else {}
        last = rows.split_off(len(rows) - sum(_numbers(part, "rows")))
        found.append(Stretch(last, part, own, is_continuous))
    return found[::-1]


def _gathered(items: Iterable[Any], legend: Legend) -> Iterator[Any]:
    """Turns batches into stretches, and passes all else on."""
    rows, tables = primitives.Rows(legend.catalog, {}), dict[str, list[Numbers]]()
    for item in items:
        if not isinstance(item, Batch):
            yield item
        elif item.table == "nodes":
            is_plain, before = isinstance(item.rows, dict), len(rows)
            rows.take(primitives.Rows(legend.catalog, item.rows) if is_plain else item.rows)
            if 0 < before // _GROWTH_ROWS < len(rows) // _GROWTH_ROWS:
                primitives.release_memory()
        else:
            tables.setdefault(item.table, []).append(item.rows)
        if "steps" in tables:
            found, tables = _divided(rows, tables, legend), {}
            while found:
                yield found.pop(0)


def _merged(parts: list[Stretch]) -> Stretch:
    for part in parts[1:]:
        parts[0].rows.take(part.rows)
    steps, events = [part.steps for part in parts], [part.events for part in parts if part.events]
    return Stretch(parts[0].rows, _joined(steps), _joined(events), is_continuous=True)


def _whole_lines(items: Iterable[Any], legend: Legend) -> Iterator[Any]:
    """Joins the stretches of one time line."""
    lines, waiting = _TimeLines(legend), list[Stretch]()
    for item in items:
        is_part = isinstance(item, Stretch) and item.is_continuous
        if (lines.breaks(item.steps)[:1] == [0] if is_part else True) and waiting:
            yield _merged(waiting)
            waiting = []
        if is_part:
            waiting.append(item)
        else:
            yield item
    if waiting:
        yield _merged(waiting)


def record(
    sources: Sequence[Source],
    selections: Selections,
    legend: Legend,
    reduce: Callable[[Stretch], _T],
    step_function: str | None,
    *,
    options: Options,
    reporter: Reporter,
    progress: Progress | None = None,
) -> Iterator[_T]:
    """What `reduce` makes of each stretch, in order. It is called on any thread.

    `selections` must have `nodes` and `steps`.
    """
    request, threads = Request.of(selections, legend.names, legend.catalog), default_threads()
    request = request._replace(step_function=step_function)

    def reducing(unit: Unit) -> Unit:
        def decode() -> Iterator[Any]:
            for item in _gathered(unit.decode(), legend):
                is_ready = isinstance(item, Stretch) and (unit.is_last or not item.is_continuous)
                yield reduce(item) if is_ready else item

        return Unit(unit.size, decode) if unit.is_whole else unit

    def items() -> Iterator[Any]:
        for is_dataset, group in groupby(sources, lambda source: isinstance(source, Dataset)):
            alike = list(group)
            if not is_dataset:
                units = planned(stream_work(alike, options, threads, progress), request, threads)
                yield from decoded(map(reducing, units), request, reporter, threads)
            for source in alike:
                if isinstance(source, Dataset):
                    yield from stored_batches(source, request, reporter)

    for item in _whole_lines(_gathered(items(), legend), legend):
        yield reduce(item) if isinstance(item, Stretch) else item
