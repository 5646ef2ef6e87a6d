"""Encodes batches as the Parquet files of a part, each table on a thread of its own."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self, TypeVar

from tfwire._backend import primitives
from tfwire._dataset.ledger import (
    STORED_TABLES,
    Entry,
    Part,
    Segment,
    footers,
    pending_path,
)
from tfwire._dataset.store import Store
from tfwire._schema.columns import TABLES, typed

# Smaller batches are gathered first, since each handing over takes the GIL.
_HANDED_BYTES = 1 << 20
# Work that waits for a thread holds no more than this.
_BACKLOG_BYTES = 24 << 20
_T = TypeVar("_T")


class Lanes:
    """Runs each lane's work in order, on a thread for that lane or else at once.

    Unless it `encodes`, it only saves files, and the caller encodes each batch while that is still
    in its cache.
    """

    def __init__(self, is_threaded: bool, encodes: bool = True) -> None:
        self._is_threaded, self.encodes = is_threaded, encodes
        self._threads: dict[str, ThreadPoolExecutor] = {}
        self._backlog: deque[tuple[Future[Any], int]] = deque()
        self._bytes = 0

    def run(self, lane: str, size: int, work: Callable[..., _T], *arguments: Any) -> Future[_T]:
        """`size` is the memory that the work holds. An earlier failure may be raised here."""
        if not self._is_threaded:
            future: Future[_T] = Future()
            future.set_result(work(*arguments))
            return future
        if lane not in self._threads:
            self._threads[lane] = ThreadPoolExecutor(1, f"tfwire-{lane}")
        future = self._threads[lane].submit(work, *arguments)
        self._backlog.append((future, size))
        self._bytes += size
        while self._backlog and (self._bytes > _BACKLOG_BYTES or self._backlog[0][0].done()):
            earliest, size = self._backlog.popleft()
            self._bytes -= size
            earliest.result()
        return future

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for thread in self._threads.values():
            thread.shutdown(cancel_futures=True)


class PartWriter:
    """Writes one part to a store's pending files.

    A file is built in memory, which a part's few megabytes allow, so that any store can take it.
    """

    def __init__(
        self, store: Store, lanes: Lanes, encoder: Any = primitives.ParquetEncoder
    ) -> None:
        self._store, self._lanes, self._token = store, lanes, os.urandom(8).hex()
        self._encoders = {table: encoder(table, typed(TABLES[table])) for table in STORED_TABLES}
        self._batches: dict[str, list[Any]] = {table: [] for table in STORED_TABLES}
        self._bytes = dict.fromkeys(STORED_TABLES, 0)
        self._saved: dict[str, Future[tuple[int, int]]] = {}
        self._segments: tuple[Segment, ...] = ()

    def add(self, table: str, batch: Any, size: int) -> None:
        """Takes a batch with all of a table's columns, which holds about `size` bytes."""
        self._batches[table].append(batch)
        self._bytes[table] += size
        if self._bytes[table] >= _HANDED_BYTES:
            self._hand_over(table)

    def _hand_over(self, table: str) -> None:
        add, batches = self._encoders[table].add, self._batches[table]
        if self._lanes.encodes:
            self._lanes.run(table, self._bytes[table], add, batches)
        else:
            add(batches)
        self._batches[table], self._bytes[table] = [], 0

    def _save(self, table: str, notes: dict[str, str]) -> tuple[int, int]:
        data = self._encoders.pop(table).finish(notes)
        self._store.create(pending_path(self._token, table), data)
        return len(data), primitives.crc32(data, 0, len(data), 0)

    def finish(self, entries: list[Entry], segments: list[Segment]) -> None:
        """Starts to save the files, without waiting."""
        notes, self._segments = footers(entries, segments), tuple(segments)
        for table in STORED_TABLES:
            self._hand_over(table)
            self._saved[table] = self._lanes.run(table, 0, self._save, table, notes[table])

    @property
    def is_saved(self) -> bool:
        return all(future.done() for future in self._saved.values())

    def part(self) -> Part:
        """Waits for the files. The part gets its name when it is committed."""
        files = {table: future.result() for table, future in self._saved.items()}
        return Part("", self._token, files, self._segments)
