"""Writes runs of records as Parquet files, in a staging directory."""

from __future__ import annotations

import os
import secrets
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from tfwire._containers.pieces import Block, Piece, Reporter
from tfwire._containers.splits import SPLIT_BYTES
from tfwire._engine.batches import tabulate
from tfwire._extras import require
from tfwire._formats.dataset import FORMAT_VERSION, VERSION_KEY, Part
from tfwire._formats.stored_columns import VERSION_1 as TABLES
from tfwire._schema.columns import TEXT_COLUMNS, arrow_schema

_ROW_GROUP_BYTES = 8 << 20
_DELTA_COLUMNS = ("row", "start_ns", "scheduled_ns", "time_ns")


class Staged(NamedTuple):
    """A part whose files are written and not yet in place."""

    part: Part
    prefix: str
    rows: int

    def file(self, table: str) -> str:
        return f"{self.prefix}.{table}"


def add_to_digest(digest: int, block: Block) -> int:
    """The digest does not depend on where one block ends and the next begins."""
    return zlib.crc32(memoryview(block.data)[block.start : block.end], digest)


class _TableFile:
    def __init__(self, stack: ExitStack, path: Path, table: str) -> None:
        parquet, self._pa = require("pyarrow.parquet", "ingest"), require("pyarrow", "ingest")
        names = TABLES[table]
        self._schema = arrow_schema(names).with_metadata({VERSION_KEY: str(FORMAT_VERSION)})
        self._file = stack.enter_context(path.open("xb"))
        self._writer = stack.enter_context(
            parquet.ParquetWriter(
                self._file,
                self._schema,
                compression="zstd",
                use_dictionary=[name for name in names if name not in _DELTA_COLUMNS],
                column_encoding={
                    name: "DELTA_BINARY_PACKED" for name in names if name in _DELTA_COLUMNS
                },
                write_statistics=[name for name in names if name not in TEXT_COLUMNS],
                write_page_checksum=True,
            )
        )
        self._batches: list[Any] = []
        self._bytes = self.rows = 0

    def add(self, batch: Any) -> None:
        batch = self._pa.record_batch(batch)
        self._batches.append(batch)
        self.rows += batch.num_rows
        self._bytes += batch.nbytes
        if self._bytes >= _ROW_GROUP_BYTES:
            self._flush()

    def _flush(self) -> None:
        if self._batches:
            self._writer.write_table(self._pa.Table.from_batches(self._batches, self._schema))
        self._batches, self._bytes = [], 0

    def finish(self, part: Part) -> None:
        self._flush()
        self._writer.add_key_value_metadata(part.metadata())
        self._writer.close()
        self._file.flush()
        os.fsync(self._file.fileno())


class Stager(NamedTuple):
    """Writes the parts of one source. It pickles, so that it can run on a worker."""

    directory: Path
    # The source, the record and digest to start from, and the signature for the last part.
    template: Part

    def stage(self, pieces: Iterable[Piece], reporter: Reporter, threads: int) -> Iterator[Staged]:
        """A part for about each `SPLIT_BYTES` of records, and always at least one."""
        rest, part = iter(pieces), self.template
        following: Piece | None = None

        def some_pieces() -> Iterator[Piece]:
            nonlocal part, following
            size, waiting, following = 0, [following] if following else [], None
            for piece in chain(waiting, rest):
                if isinstance(piece, Block):
                    if size >= SPLIT_BYTES:
                        following = piece
                        return
                    size += piece.end - piece.start
                    part = part._replace(
                        end=piece.record + piece.records, digest=add_to_digest(part.digest, piece)
                    )
                    piece = piece._replace(source=part.name)
                yield piece

        while True:
            prefix = secrets.token_hex(8)
            with ExitStack() as stack:
                files = {t: _TableFile(stack, self.directory / f"{prefix}.{t}", t) for t in TABLES}
                for table, batch in tabulate(some_pieces(), TABLES, reporter, threads):
                    files[table].add(batch)
                finished = part._replace(signature=None) if following else part
                for file in files.values():
                    file.finish(finished)
            yield Staged(finished, prefix, files["nodes"].rows)
            if not following:
                return
            part = part._replace(digest=0)
