"""`tfwire.scan`."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any, Literal

from tfwire._backend import primitives
from tfwire._containers.options import Format, OnDamage, Options, one_of
from tfwire._containers.pieces import Reporter
from tfwire._engine.batches import default_threads, tabulate
from tfwire._engine.streaming import Progress, stream_work
from tfwire._extras import require
from tfwire._formats.recognition import expand
from tfwire._formats.registry import stored_batches
from tfwire._formats.units import Batch
from tfwire._schema.columns import TABLES, Request, Selections, arrow_reader, arrow_schema, typed
from tfwire._schema.wire import MAX_MESSAGE_BYTES
from tfwire._sources.kinds import Dataset, Source, SourceLike

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow

Table = Literal["nodes", "outputs", "memory", "allocations", "steps", "stats"]


def select(table: str, columns: Iterable[str] | None) -> list[str]:
    """The checked names of the columns that are wanted."""
    known = TABLES[one_of("table", table, tuple(TABLES))]
    names = list(known if columns is None else [columns] if isinstance(columns, str) else columns)
    if not names or len(set(names)) < len(names):
        raise ValueError("columns must name at least one column, and each once")
    return [one_of(f"a column of {table}", name, known) for name in names]


def checked_threads(threads: int | None) -> int:
    """The number of threads to use."""
    if threads is not None and operator.index(threads) < 1:
        raise ValueError("threads must be at least 1")
    return threads or default_threads()


def source_batches(
    sources: Sequence[Source],
    selections: Selections,
    options: Options,
    reporter: Reporter,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Iterator[Batch]:
    """The batches of traces and of datasets, reading each source once."""
    for is_dataset, group in groupby(sources, lambda source: isinstance(source, Dataset)):
        alike = list(group)
        if not is_dataset:
            count = checked_threads(threads)
            pieces = stream_work(alike, options, count, progress)
            yield from tabulate(pieces, selections, reporter, count)
        for source in alike:
            if isinstance(source, Dataset):
                yield from stored_batches(source, Request.of(selections), reporter)


class Scan:
    """A table that is read each time it is consumed. `tfwire.scan` makes one."""

    def __init__(
        self,
        sources: list[Source],
        table: str,
        names: list[str],
        options: Options,
        threads: int,
        reporter: Reporter | None = None,
    ) -> None:
        self._sources, self._table, self._names = sources, table, names
        self._options, self._threads, self._reporter = options, threads, reporter

    def _batches(self) -> Iterator[Any]:
        reporter = self._reporter or Reporter(self._options.skips_damage)
        selections = {self._table: self._names}
        for _, batch in source_batches(
            self._sources, selections, self._options, reporter, self._threads
        ):
            yield batch

    def _export(self, batches: Iterator[Any]) -> Any:
        if any(isinstance(source, Dataset) for source in self._sources):
            return arrow_reader(self._names, batches).__arrow_c_stream__()
        return primitives.export_stream(self._table, typed(self._names), batches)

    def _read(self) -> _Stream:
        """Reading all before a consumer asks lets an error keep its own type."""
        return _Stream(self._export(iter(list(self._batches()))))

    @property
    def schema(self) -> pyarrow.Schema:
        """The `pyarrow.Schema`. Nothing is read for it."""
        return arrow_schema(self._names)

    def __arrow_c_stream__(self, requested_schema: object = None) -> Any:
        """A fresh stream of bounded batches. Its consumer raises errors as its own type."""
        return self._export(self._batches())

    def to_arrow(self) -> pyarrow.Table:
        """The whole table, as a `pyarrow.Table`."""
        reader = require("pyarrow", "an Arrow table").RecordBatchReader
        return reader.from_stream(self._read()).read_all()

    def to_pandas(self) -> pandas.DataFrame:
        """The whole table, as a `pandas.DataFrame` with nullable integers."""
        from tfwire._engine.frames import pandas_frame

        return pandas_frame(self.to_arrow())

    def to_polars(self) -> polars.DataFrame:
        """The whole table, as a `polars.DataFrame`."""
        make: type[polars.DataFrame] = require("polars", "to_polars").DataFrame
        return make(self._read())

    def __repr__(self) -> str:
        return f"<tfwire.Scan of {self._table}({', '.join(self._names)})>"


class _Stream:
    def __init__(self, capsule: Any) -> None:
        self._capsule = capsule

    def __arrow_c_stream__(self, requested_schema: object = None) -> Any:
        return self._capsule


def scan(
    source: SourceLike,
    table: Table = "nodes",
    *,
    columns: Iterable[str] | None = None,
    threads: int | None = None,
    format: Format | None = None,
    message: Any = None,
    on_damage: OnDamage = "raise",
    max_record_bytes: int = MAX_MESSAGE_BYTES,
) -> Scan:
    """One table of a source, for pyarrow, pandas, Polars or DuckDB. Rows keep file order.

    Args:
        source: As for `read`, or a directory that `tfwire ingest` wrote.
        table: "nodes", "outputs", "memory", "allocations", "steps" or "stats".
        columns: The columns, in the order wanted. All by default.
        threads: By default, one per core.
        format, message, on_damage, max_record_bytes: As for `read`.
    """
    options = Options.checked(format, message, on_damage, max_record_bytes)
    return Scan(expand(source), table, select(table, columns), options, checked_threads(threads))
