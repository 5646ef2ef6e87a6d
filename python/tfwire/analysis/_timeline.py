"""Many steps and workers as one trace for Perfetto or chrome://tracing. This needs no extra."""

from __future__ import annotations

import os
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import lru_cache
from itertools import accumulate, groupby, repeat
from operator import add, sub
from typing import IO, Any, NamedTuple, Unpack

from tfwire._backend import primitives
from tfwire._containers.pieces import warn
from tfwire._engine.overwriting import refuse_to_replace_a_source
from tfwire._formats import clock
from tfwire._schema.columns import NULL
from tfwire._sources.kinds import SourceLike
from tfwire._writing.atomic import atomic_file
from tfwire.analysis._chrome import ChromeTrace
from tfwire.analysis._graph import Rows, Vocabulary
from tfwire.analysis._selection import Input, Selection, unsound_warning
from tfwire.analysis._workers import concurrent_sources, qualified

_NODES = (
    *("start_ns", "duration_ns", "duplicate", "device", "name", "node_name"),
    *("op", "kind", "inputs", "details"),
)
_ALLOCATIONS = ("source", "record", "device", "allocator", "time_ns", "bytes")
_GZIP_LEVEL = 4
_Columns = dict[str, Sequence[int]]


class _Step(NamedTuple):
    """A row of `steps`."""

    source: int
    record: int
    step: int
    tag: int
    run: int
    start_ns: int
    wall_ns: int
    rows: int


def _pick(column: Sequence[int], order: Sequence[int]) -> array[int]:
    return array("q", [column[index] for index in order])


def _cut(columns: _Columns, own: slice) -> _Columns:
    return {name: column[own] for name, column in columns.items()}


class _Drawing:
    def __init__(self, input: Input) -> None:
        self._input = input
        self.words = Vocabulary(primitives.Names())
        self._names = self.words.names
        self._matches = lru_cache(1 << 16)(
            lambda column, id: column not in input.filters or input.filters[column](self._names[id])
        )
        self.has_rows = False
        self.drawn = self.moved = self.unsound = 0
        spans = [(s.start_ns, s.wall_ns, s.source) for s, _ in self.steps({}) if s.start_ns != NULL]
        self.origin = min(spans, default=(0,))[0] // 1000 * 1000
        self._concurrent = concurrent_sources(spans)

    def steps(
        self, tables: dict[str, Sequence[str]]
    ) -> Iterator[tuple[_Step, dict[str, _Columns]]]:
        """Each selected step, with its rows in these tables."""
        for group in self._input.step_groups(tables | {"steps": _Step._fields}, self._names):
            found: dict[str, _Columns] = {
                table: {name: memoryview(data).cast("q") for name, data in columns.items()}
                for table, columns in group.items()
            }
            ranges, first = {}, 0
            if records := found.get("allocations"):
                for key, run in groupby(zip(records["source"], records["record"], strict=True)):
                    ranges[key] = slice(first, first := first + sum(1 for _ in run))
            first = 0
            for step in map(_Step, *found.pop("steps").values()):
                own = {"nodes": slice(first, first := first + step.rows)}
                own["allocations"] = ranges.get((step.source, step.record), slice(0))
                self.has_rows |= step.rows > 0
                is_named = self._matches("tag", step.tag) and self._matches("run", step.run)
                if step.rows and is_named and self._input.has_step(step.step):
                    yield step, {table: _cut(found[table], own[table]) for table in found}

    def _renamed(self, devices: Sequence[int], rename: Callable[[str], str]) -> dict[int, int]:
        ids = list(set(devices))
        return dict(
            zip(ids, self._names.intern([rename(self._names[id]) for id in ids]), strict=True)
        )

    def _own_devices(self, step: _Step, devices: Sequence[int]) -> Sequence[int]:
        if step.source not in self._concurrent:
            return devices
        new = self._renamed(devices, lambda device: qualified(device, self._names[step.source]))
        return array("q", map(new.__getitem__, devices))

    def _kept(self, nodes: _Columns) -> list[int]:
        starts, durations, duplicates = nodes["start_ns"], nodes["duration_ns"], nodes["duplicate"]
        kept = [index for index, is_duplicate in enumerate(duplicates) if is_duplicate != 1]
        if (
            not (
                clock.is_sound(min(starts), min(durations))
                and clock.is_sound(max(starts), max(durations))
            )
            or min(starts) == NULL
        ):
            count, kept = len(kept), [i for i in kept if clock.is_sound(starts[i], durations[i])]
            self.unsound += count - len(kept)
        for column in self._input.filters.keys() & nodes.keys():
            kept = [index for index in kept if self._matches(column, nodes[column][index])]
        return kept

    def _move_strays(self, step: _Step, nodes: _Columns, kept: list[int]) -> None:
        """Rows on another clock keep their spacing, and those without a time follow one another."""
        first = self.origin if step.start_ns == NULL else step.start_ns
        earliest, latest = max(first - clock.DAY_NS, self.origin), first + 2 * clock.DAY_NS
        if earliest <= min(nodes["start_ns"]) and max(nodes["start_ns"]) <= latest:
            return
        starts, devices = array("q", nodes["start_ns"]), array("q", nodes["device"])
        strays = [index for index in kept if not earliest <= starts[index] <= latest]
        renamed = self._renamed(_pick(devices, strays), lambda device: f"{device} (own clock)")
        previous, shift, reached = None, 0, first
        for start, index in sorted((0 if starts[i] == NULL else starts[i], i) for i in strays):
            if previous is None or not start or start - previous > clock.DAY_NS // 24:
                shift = reached - start
            previous, reached = start, max(reached, start + shift + nodes["duration_ns"][index])
            starts[index], devices[index] = start + shift, renamed[devices[index]]
        nodes["start_ns"], nodes["device"] = starts, devices
        self.moved += len(strays)

    def draw_rows(self, trace: ChromeTrace, step: _Step, nodes: _Columns) -> None:
        if not all(nodes["name"]):
            pairs = zip(nodes["name"], nodes["node_name"], strict=True)
            nodes["name"] = array("q", [name or own for name, own in pairs])
        order = self._kept(nodes)
        nodes["device"] = self._own_devices(step, nodes["device"])
        self._move_strays(step, nodes, order)
        order.sort(key=nodes["start_ns"].__getitem__)
        starts = array("q", map(sub, _pick(nodes["start_ns"], order), repeat(self.origin)))
        ends = array("q", map(add, starts, _pick(nodes["duration_ns"], order)))
        *others, details = (_pick(nodes[name], order) for name in (*Rows._fields[2:], "details"))
        self.drawn += len(order)
        del order
        trace.add_step(step.step, Rows(starts, ends, *others), details)

    def draw_memory(self, trace: ChromeTrace, step: _Step, records: _Columns) -> None:
        """Records of one moment have no known order, so they are summed."""
        changes: dict[tuple[int, int], dict[int, int]] = {}
        first = 0
        for key, run in groupby(zip(records["device"], records["allocator"], strict=True)):
            own, sums = (
                slice(first, first := first + sum(1 for _ in run)),
                changes.setdefault(key, {}),
            )
            for time, size in zip(records["time_ns"][own], records["bytes"][own], strict=True):
                sums[time] = sums.get(time, 0) + size
        for (device, allocator), sums in changes.items():
            if self._matches("device", device) and (times := sorted(sums.keys() - {NULL})):
                levels = accumulate(map(sums.__getitem__, times))
                points = zip(map(sub, times, repeat(self.origin)), levels, strict=True)
                trace.add_levels(self._own_devices(step, [device])[0], allocator, points)


def write_timeline(
    input: Input, write: Callable[[str], object], *, dataflow: bool, memory: bool
) -> None:
    """Reads the input for its earliest time, and then for its rows.

    Raises `tfwire.Error` after the trace is complete if it has no rows.
    """
    drawing = _Drawing(input)
    trace = ChromeTrace(write, drawing.words, drawing.origin, dataflow)
    tables: dict[str, Sequence[str]] = {"nodes": _NODES}
    for step, rows in drawing.steps(tables | {"allocations": _ALLOCATIONS} if memory else tables):
        drawing.draw_rows(trace, step, rows["nodes"])
        if memory:
            drawing.draw_memory(trace, step, rows["allocations"])
    trace.finish()
    if drawing.unsound:
        warn(unsound_warning(drawing.unsound))
    if drawing.moved:
        reason = "they are drawn from the start of their step"
        warn(UserWarning(f"{drawing.moved} rows are on another clock: {reason}"))
    if not drawing.drawn:
        raise input.nothing_selected(drawing.has_rows)


def timeline(
    source: SourceLike,
    output: str | os.PathLike[str] | IO[bytes],
    *,
    dataflow: bool = True,
    memory: bool = True,
    **selection: Unpack[Selection],
) -> None:
    """Writes a Chrome trace to a binary file, or to a path, which is gzipped if it ends in `.gz`.

    `dataflow` draws arrows from producers to consumers, and `memory` a counter per allocator.
    """
    input = Input(source, selection)
    with ExitStack() as stack:
        file: Any = output
        if isinstance(output, (str, os.PathLike)):
            refuse_to_replace_a_source(output, input.sources)
            file = stack.enter_context(atomic_file(output))
            if os.fspath(output).endswith(".gz"):
                import gzip

                file = stack.enter_context(gzip.GzipFile("", "wb", _GZIP_LEVEL, file, mtime=0))
        write_timeline(
            input, lambda text: file.write(text.encode()), dataflow=dataflow, memory=memory
        )
