"""Many steps and workers as one trace for Perfetto or chrome://tracing. This needs no extra."""

from __future__ import annotations

import gzip
import os
import re
import statistics
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import chain, groupby, islice
from operator import itemgetter
from typing import IO, Any, Unpack

from tfwire._containers.pieces import warn
from tfwire._sources.kinds import SourceLike
from tfwire._writing.atomic import atomic_file, refuse_to_replace_a_source
from tfwire.analysis._chrome import ChromeTrace
from tfwire.analysis._rows import DAY_NS, Row
from tfwire.analysis._selection import Input, Selection

_KEY = ["source", "record", "step"]
_CLOCK_COLUMNS = ["start_ns", "kind"]
_ROW_COLUMNS = [
    *_CLOCK_COLUMNS,
    "duration_ns",
    "device",
    "name",
    "node_name",
    "op",
    "timeline_label",
    "duplicate",
]
_GZIP_LEVEL = 4
_Tuples = list[tuple[Any, ...]]


def _steps(input: Input, table: str, columns: list[str]) -> Iterator[tuple[int, _Tuples]]:
    """Each step's number, and its rows with these columns."""

    def runs() -> Iterator[tuple[tuple[Any, ...], _Tuples]]:
        for _, batch in input.batches({table: _KEY + columns}):
            values, first = batch.to_pydict(), 0
            rows = zip(*(values[name] for name in columns), strict=True)
            for _, same_record in groupby(values["record"]):
                count = len(list(same_record))
                yield tuple(values[name][first] for name in _KEY), list(islice(rows, count))
                first += count

    for (_, _, step), parts in groupby(runs(), itemgetter(0)):
        yield step, list(chain.from_iterable(rows for _, rows in parts))


def _clock(rows: _Tuples) -> tuple[int, int] | None:
    """A time within a day of all that is on the step's clock, and the first start on it."""
    starts = [row[0] for row in rows if row[0] is not None]
    if not starts:
        return None
    if max(starts) - (first := min(starts)) <= DAY_NS:
        return first, first
    op_starts = [row[0] for row in rows if row[1] == "op" and row[0] is not None]
    middle = statistics.median_low(op_starts or starts)
    return middle, min(start for start in starts if start >= middle - DAY_NS)


def _placed(rows: _Tuples, origin: int) -> tuple[list[Row], int]:
    """The rows to draw, by start, and how many of them had to be moved to the step's clock."""
    middle, first = _clock(rows) or (origin, origin)
    earliest, latest, make = middle - DAY_NS, middle + DAY_NS, tuple.__new__
    placed: list[Row] = []
    strays: list[Row] = []
    for start, kind, duration, device, name, node_name, op, label, is_left_out in rows:
        if not is_left_out:
            own = placed if start is not None and earliest <= start <= latest else strays
            start = start or 0
            end = start + duration if duration and duration > 0 else start
            own.append(make(Row, (start, end, device, name or node_name, op, kind, label, None)))
    # Rows on another clock keep their spacing, and those without a time follow one another.
    previous, shift, reached = None, 0, first
    for row in sorted(strays, key=itemgetter(0)):
        if previous is None or not row.start or row.start - previous > DAY_NS // 24:
            shift = reached - row.start
        previous, reached = row.start, max(reached, row.end + shift)
        placed.append(
            row._replace(
                start=row.start + shift, end=row.end + shift, device=f"{row.device} (own clock)"
            )
        )
    return sorted(placed, key=itemgetter(0)), len(strays)


def write_timeline(
    input: Input,
    write: Callable[[str], object],
    *,
    dataflow: bool,
    memory: bool,
    retime: Callable[[list[Row]], list[Row]] | None = None,
) -> None:
    """Reads the input for its earliest time, then for its rows, then for its allocations.

    Raises `tfwire.Error` after the trace is complete if it has no rows.
    """
    origin, has_rows = None, False
    for step, rows in _steps(input, "nodes", _CLOCK_COLUMNS):
        has_rows = True
        if input.has_step(step) and (clock := _clock(rows)):
            origin = clock[1] if origin is None else min(origin, clock[1])
    origin = (origin or 0) // 1000 * 1000
    on_device, is_node = re.compile(input.device).search, re.compile(input.node).search
    trace, drawn, moved = ChromeTrace(write, origin, dataflow), 0, 0
    for step, rows in _steps(input, "nodes", _ROW_COLUMNS):
        if input.has_step(step):
            if input.has_filters:
                # A filtered row still helps to tell the step's clock, as a duplicate does.
                kept = (on_device(row[3]) and is_node(row[4] or row[5]) for row in rows)
                rows = [
                    row if keep else (*row[:-1], True) for row, keep in zip(rows, kept, strict=True)
                ]
            placed, strays = _placed(rows, origin)
            trace.add_step(step, retime(placed) if retime else placed)
            drawn, moved = drawn + len(placed), moved + strays
    for step, rows in (
        _steps(input, "allocations", ["device", "allocator", "time_ns", "bytes"]) if memory else ()
    ):
        if input.has_step(step):
            trace.add_memory(row for row in rows if row[2] is not None and on_device(row[0]))
    trace.finish()
    if moved:
        warn(
            UserWarning(
                f"{moved} rows are on another clock: they are drawn from the start of their step"
            )
        )
    if not drawn:
        raise input.nothing_selected(has_rows)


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
                file = stack.enter_context(gzip.GzipFile("", "wb", _GZIP_LEVEL, file, mtime=0))
        write_timeline(
            input, lambda text: file.write(text.encode()), dataflow=dataflow, memory=memory
        )
