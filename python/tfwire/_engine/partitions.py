"""`tfwire.dask.scan`."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any

from tfwire._containers.options import Format, OnDamage, Options
from tfwire._containers.pieces import Reporter, warn
from tfwire._dataset import reading
from tfwire._dataset.parts import Window
from tfwire._dataset.store import Store
from tfwire._engine.batches import tabulate
from tfwire._engine.scan import Table, select
from tfwire._engine.streaming import stream_pieces
from tfwire._extras import require
from tfwire._formats.opening.files import Opener, TraceFile
from tfwire._formats.opening.splits import SPLIT_BYTES, Split, likely_copies, split
from tfwire._formats.recognition import expand, store_of
from tfwire._formats.stepstats.objects import message_blocks
from tfwire._schema.columns import arrow_reader
from tfwire._schema.wire import MAX_MESSAGE_BYTES
from tfwire._sources.kinds import Buffer, Dataset, File, Messages, SourceLike, Stream
from tfwire._structs import NamedTuple


class _Stored(NamedTuple):
    """Some segments of a dataset."""

    store: Store
    window: Window


class _Copies(NamedTuple):
    """Files that may hold the same steps, and so are read together."""

    files: list[File]


# Bytes and messages travel with the task.
_Work = Split | _Stored | _Copies | Buffer | Messages


def _distributed() -> Any:
    """The module, if this is one of its workers."""
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):
            distributed.get_worker()
            return distributed
    return None


def _warn_the_client(warning: Warning) -> None:
    """On a worker, a plain warning would reach only that worker's log."""
    (distributed.warn if (distributed := _distributed()) else warn)(warning)


def _import_frames() -> None:
    import_module("tfwire._engine.frames")


@cache
def _prepare_other_workers() -> None:
    """A shuffle may send `shape` to a worker that has read no partition, and cannot parse it."""
    _distributed().get_client().run(_import_frames, on_error="ignore")


class _Partition:
    """Not a tuple or a dataclass, which Dask would take apart and hash field by field."""

    def __init__(self, work: _Work, table: str, names: list[str], options: Options) -> None:
        self._work, self._table, self._names, self._options = work, table, names, options

    def __dask_tokenize__(self) -> object:
        work = self._work
        files = [work.file] if isinstance(work, Split) else getattr(work, "files", [])
        status = [file.status() for file in files]
        contents = list(message_blocks(work)) if isinstance(work, Messages) else repr(work)
        return contents, status, self._table, self._names, tuple(self._options)

    def read(self, names: list[str]) -> Iterator[Any]:
        work, options = self._work, self._options
        reporter = Reporter(options.skips_damage, _warn_the_client)
        if isinstance(work, _Stored):
            found = reading.Reading(work.store).sound(work.window, self._table, names, reporter)
            return (batch for _, batch in found)
        pieces = (
            work.pieces(options)
            if isinstance(work, Split)
            else stream_pieces(work.files if isinstance(work, _Copies) else [work], options)
        )
        return (batch for _, batch in tabulate(pieces, {self._table: names}, reporter, threads=1))


def _read(partition: _Partition, columns: list[str] | None = None) -> Any:
    """Dask passes `columns` when a query needs only some, or none if it needs only a count."""
    from tfwire._engine.frames import pandas_frame

    wanted = partition._names if columns is None else columns
    names = wanted or partition._names[:1]
    if "shape" in names and _distributed():
        _prepare_other_workers()
    return pandas_frame(arrow_reader(names, partition.read(names)).read_all())[wanted]


def _work(source: SourceLike, table: str, options: Options, split_bytes: int) -> Iterator[_Work]:
    opener, reporter = Opener(options), Reporter(options.skips_damage)
    sources = expand(source)
    copies = likely_copies(sources, options)
    for each in sources:
        if isinstance(each, Dataset):
            reading.check_tables(store := store_of(each), [table])
            yield from (
                _Stored(store, own) for own in reading.dataset_windows(each, store, reporter)
            )
        elif isinstance(each, (Buffer, Messages)):
            yield each
        elif isinstance(each, Stream) or not each.is_rereadable:
            raise ValueError(f"{each.name} is a pipe or a file object, which workers cannot open")
        elif alike := copies.get(each.location):
            opener.accept(each)
            yield from [_Copies(alike)] * (each is alike[0])
        elif isinstance(opened := opener.open(each), TraceFile):
            with opened:
                yield from split(opened, split_bytes)
        elif opened:
            reporter.report(opened)
    opener.finish()


def scan(
    source: SourceLike,
    table: Table = "nodes",
    *,
    columns: Iterable[str] | None = None,
    split_bytes: int = SPLIT_BYTES,
    format: Format | None = None,
    message: Any = None,
    on_damage: OnDamage = "raise",
    max_record_bytes: int = MAX_MESSAGE_BYTES,
) -> Any:
    """A Dask DataFrame with a partition per split. Workers must be able to open the same paths.

    An uncompressed TFRecord or event file is split about every `split_bytes`; any other file is
    one split. The other arguments are those of `tfwire.scan`.
    """
    frames = require("dask.dataframe", "tfwire.dask")
    from tfwire._engine.frames import pandas_frame, teach_dask_nullable_integers

    teach_dask_nullable_integers()
    if split_bytes < 1:
        raise ValueError("split_bytes must be at least 1")
    options, names = (
        Options.checked(format, message, on_damage, max_record_bytes),
        select(table, columns),
    )
    work = list(_work(source, table, options, split_bytes)) or [Buffer("<empty>", b"")]
    partitions = [_Partition(each, table, names, options) for each in work]
    return frames.from_map(
        _read,
        partitions,
        meta=pandas_frame(arrow_reader(names, []).read_all()),
        label="tfwire-scan",
    )
