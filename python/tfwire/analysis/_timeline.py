"""Many steps and workers as one trace for Perfetto or chrome://tracing. This needs no extra."""

from __future__ import annotations

import os
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import lru_cache
from itertools import accumulate, groupby, repeat
from operator import add, itemgetter, sub
from typing import IO, Any, NamedTuple, Unpack

from tfwire._backend import primitives
from tfwire._containers.pieces import warn
from tfwire._display import size
from tfwire._engine.overwriting import refuse_to_replace_a_source
from tfwire._formats import clock
from tfwire._schema.columns import NULL
from tfwire._sources.kinds import SourceLike
from tfwire._writing.atomic import atomic_file
from tfwire.analysis import _chrome_threads
from tfwire.analysis._chrome import ChromeTrace
from tfwire.analysis._graph import Rows, Vocabulary
from tfwire.analysis._selection import Input, Selection, unsound_warning
from tfwire.analysis._workers import concurrent_sources, qualified

_NODES = (
    *("start_ns", "duration_ns", "duplicate", "device", "name", "node_name"),
    *("op", "kind", "inputs", "details", "line", "category"),
)
_ALLOCATIONS = ("source", "record", "device", "allocator", "time_ns", "bytes")
_LEVELS = ("source", "record", "bytes_in_use")
_GZIP_LEVEL = 4
_HUGE_STEP = 1 << 16
# A viewer holds a trace several times over in a browser's tab, and Chrome has no string of 512 MiB.
_VIEWABLE_BYTES = 256 << 20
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


def _column(values: Iterable[int], count: int) -> Sequence[int]:
    """A tuple is quicker to make and to read, and an array a fifth of the size."""
    return tuple(values) if count < _HUGE_STEP else array("q", values)


def _pick(column: Sequence[int], order: Sequence[int]) -> Sequence[int]:
    picked = itemgetter(*order)(column) if len(order) > 1 else [column[at] for at in order]
    return _column(picked, len(order))


def _cut(columns: _Columns, own: slice) -> _Columns:
    return {name: column[own] for name, column in columns.items()}


def _is_profile(nodes: _Columns) -> bool:
    return nodes["line"][0] != 0


def _ranges(records: _Columns) -> dict[tuple[int, int], slice]:
    """Where each source's and record's rows are."""
    ranges, first = {}, 0
    for key, run in groupby(zip(records["source"], records["record"], strict=True)):
        ranges[key] = slice(first, first := first + len(list(run)))
    return ranges


def _earliest(step: _Step, nodes: _Columns) -> int:
    """A host that runs ahead has its rows of a profile's step before that step's start."""
    if not _is_profile(nodes):
        return step.start_ns
    is_near = (step.start_ns - clock.DAY_NS).__le__
    return min(step.start_ns, min(filter(is_near, nodes["start_ns"]), default=step.start_ns))


class _Drawing:
    def __init__(self, input: Input, has_python: bool) -> None:
        self._input, self._has_python = input, has_python
        self.words = Vocabulary(primitives.Names())
        self._names = self.words.names
        self._matches = lru_cache(1 << 16)(
            lambda column, id: column not in input.filters or input.filters[column](self._names[id])
        )
        self.has_rows = self.has_profiles = False
        self.drawn = self.moved = self.unsound = 0
        spans, starts = [], []
        for step, rows in self.steps({"nodes": ("start_ns", "line")}):
            self.has_profiles |= _is_profile(rows["nodes"])
            if step.start_ns != NULL:
                spans.append((step.start_ns, step.wall_ns, step.source))
                starts.append(_earliest(step, rows["nodes"]))
        self.origin = min(starts, default=0) // 1000 * 1000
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
            ranges = {table: _ranges(found[table]) for table in tables if table != "nodes"}
            first = 0
            for step in map(_Step, *found.pop("steps").values()):
                own = {"nodes": slice(first, first := first + step.rows)}
                for table, places in ranges.items():
                    own[table] = places.get((step.source, step.record), slice(0))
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
        kept = list(range(len(starts)))
        # A profile's duplicates have tracks of their own, where they tell what ran inside what.
        if not _is_profile(nodes) and 1 in duplicates:
            kept = [index for index in kept if duplicates[index] != 1]
        if not self._has_python:
            categories, (python,) = nodes["category"], self._names.intern(["python"])
            kept = [index for index in kept if categories[index] != python]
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

    def _prepared(self, step: _Step, nodes: _Columns) -> list[int]:
        """Gives the rows their names, devices and starts, and says which are drawn."""
        if step.rows < _HUGE_STEP:
            # These are read several times, and each read of a buffer makes a new number.
            nodes |= {name: tuple(nodes[name]) for name in ("start_ns", "duration_ns")}
        if not all(nodes["name"]):
            pairs = zip(nodes["name"], nodes["node_name"], strict=True)
            nodes["name"] = array("q", [name or own for name, own in pairs])
        order = self._kept(nodes)
        nodes["device"] = self._own_devices(step, nodes["device"])
        self._move_strays(step, nodes, order)
        self.drawn += len(order)
        return order

    def draw_events(self, threads: _chrome_threads.Threads, step: _Step, nodes: _Columns) -> None:
        if len(kept := self._prepared(step, nodes)) < step.rows:
            nodes = {name: _pick(column, kept) for name, column in nodes.items()}
        del kept
        threads.add_step(step.step, nodes)

    def draw_rows(self, trace: ChromeTrace, step: _Step, nodes: _Columns) -> None:
        order = self._prepared(step, nodes)
        order.sort(key=nodes["start_ns"].__getitem__)
        starts = _column(map(sub, _pick(nodes["start_ns"], order), repeat(self.origin)), step.rows)
        ends = _column(map(add, starts, _pick(nodes["duration_ns"], order)), step.rows)
        *others, details = (_pick(nodes[name], order) for name in (*Rows._fields[2:], "details"))
        del order
        trace.add_step(step.step, Rows(starts, ends, *others), details)

    def draw_memory(self, trace: ChromeTrace, step: _Step, records: _Columns) -> None:
        """Records of one moment have no known order, so they are summed."""
        changes: dict[tuple[int, int], dict[int, int]] = {}
        first = 0
        for key, run in groupby(zip(records["device"], records["allocator"], strict=True)):
            own, sums = (
                slice(first, first := first + len(list(run))),
                changes.setdefault(key, {}),
            )
            for time, change in zip(records["time_ns"][own], records["bytes"][own], strict=True):
                sums[time] = sums.get(time, 0) + change
        for (device, allocator), sums in changes.items():
            if self._matches("device", device) and (times := sorted(sums.keys() - {NULL})):
                levels = accumulate(map(sums.__getitem__, times))
                points = zip(map(sub, times, repeat(self.origin)), levels, strict=True)
                trace.add_levels(self._own_devices(step, [device])[0], allocator, points)

    def draw_levels(self, trace: ChromeTrace, step: _Step, rows: dict[str, _Columns]) -> None:
        """Each memory event of a profile is a row of both tables, and states the level after it."""
        records, points = rows["allocations"], dict[tuple[int, int], list[tuple[int, int]]]()
        columns = (records[name] for name in ("device", "allocator", "time_ns"))
        levels = rows["memory"]["bytes_in_use"]
        for device, allocator, time, level in zip(*columns, levels, strict=True):
            if NULL not in (time, level) and self._matches("device", device):
                points.setdefault((device, allocator), []).append((time - self.origin, level))
        for (device, allocator), own in points.items():
            own.sort(key=itemgetter(0))
            trace.add_levels(self._own_devices(step, [device])[0], allocator, own)


def write_timeline(
    input: Input, write: Callable[[str], object], *, dataflow: bool, memory: bool, python: bool
) -> None:
    """Reads the input for its earliest time, and then for its rows.

    Raises `tfwire.Error` after the trace is complete if it has no rows.
    """
    drawing = _Drawing(input, python)
    trace = ChromeTrace(write, drawing.words, drawing.origin, dataflow)
    threads = _chrome_threads.Threads(trace, drawing.words.names, drawing.origin, dataflow)
    more = _chrome_threads.COLUMNS if drawing.has_profiles else ()
    tables: dict[str, Sequence[str]] = {"nodes": list(dict.fromkeys((*_NODES, *more)))}
    if memory:
        tables["allocations"] = _ALLOCATIONS
        tables |= {"memory": _LEVELS} if drawing.has_profiles else {}
    for _, steps in groupby(drawing.steps(tables), lambda found: found[0].source):
        for step, rows in steps:
            if _is_profile(rows["nodes"]):
                drawing.draw_events(threads, step, rows["nodes"])
                if memory:
                    drawing.draw_levels(trace, step, rows)
            else:
                drawing.draw_rows(trace, step, rows["nodes"])
                if memory:
                    drawing.draw_memory(trace, step, rows["allocations"])
        threads.flush()
    trace.finish()
    if trace.size > _VIEWABLE_BYTES:
        ways = "fewer steps, devices or nodes, or leave out arrows or Python calls"
        found = f"the timeline is {size(trace.size)} of JSON, more than a viewer may open"
        warn(UserWarning(f"{found}: pick {ways}"))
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
    python: bool = True,
    **selection: Unpack[Selection],
) -> None:
    """Writes a Chrome trace to a binary file, or to a path, which is gzipped if it ends in `.gz`.

    `dataflow` draws arrows from producers to consumers, and `memory` a counter per allocator.
    `python=False` leaves out the calls that a profile's Python tracer recorded.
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
        drawn = {"dataflow": dataflow, "memory": memory, "python": python}
        write_timeline(input, lambda text: file.write(text.encode()), **drawn)
