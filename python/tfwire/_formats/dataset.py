"""The format of a dataset, and reading one.

A dataset is `DIR/TABLE/SOURCE-RECORD.parquet`. A part is four files of one name, one per table,
holding a run of records of the source with that number. The `nodes` file is put in place last, so
a part exists exactly when that file does. Its footer says what it was made from.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from tfwire._containers.pieces import Damage, Reporter
from tfwire._errors import DecodeError, FormatError
from tfwire._extras import require
from tfwire._formats.units import Batch
from tfwire._schema.columns import Request
from tfwire._sources.kinds import Dataset, File, Folder

FORMAT_VERSION = 1
VERSION_KEY = b"tfwire.format_version"
PART_KEY = b"tfwire.part"
PART_NAME = re.compile(r"(?P<source>[0-9]{6,})-(?P<record>[0-9]{12,})\.parquet")
# The part that `tfwire ingest` writes first, which marks a folder as a dataset.
FIRST_PART = "000000-000000000000.parquet"
_BATCH_ROWS = 1 << 14


class Part(NamedTuple):
    """What a part was made from."""

    # The source's real path or URL, and its text in the `source` column.
    identity: str
    name: str
    # The part holds the records from the end of the one before it, up to this one.
    end: int
    # The CRC-32 of those records.
    digest: int
    # Set if the part reached the end of the source: a text that changes when the source does.
    signature: str | None

    def metadata(self) -> dict[bytes, str]:
        return {PART_KEY: json.dumps(self._asdict())}

    @classmethod
    def of(cls, parquet: Any) -> Part:
        return cls(**json.loads(parquet.metadata.metadata[PART_KEY]))


def is_dataset(folder: Folder) -> bool:
    """Whether `tfwire ingest` wrote this folder."""
    marker = [*re.split(r"[/\\]", folder.name.rstrip("/" + os.sep)), "nodes", FIRST_PART]
    return any(
        file.name.endswith(FIRST_PART) and re.split(r"[/\\]", file.name) == marker
        for file in folder.files
    )


def part_name(source: int, record: int) -> str:
    """The name of the four files of the part that begins at this record."""
    return f"{source:06}-{record:012}.parquet"


@contextmanager
def open_parquet(file: File) -> Iterator[Any]:
    """A part's `pyarrow.parquet.ParquetFile`, if this release can read its format."""
    parquet, pa = require("pyarrow.parquet", "a dataset"), require("pyarrow", "a dataset")
    with file.open(seeks=True) as raw:
        try:
            opened = parquet.ParquetFile(raw, page_checksum_verification=True)
            version = (opened.metadata.metadata or {}).get(VERSION_KEY, b"none").decode()
            if version != str(FORMAT_VERSION):
                reason = f"its format version is {version}, and this tfwire reads {FORMAT_VERSION}"
                raise FormatError(reason, file.name)
            yield opened
        except (pa.ArrowInvalid, OSError) as error:
            raise DecodeError(f"this part of a dataset is damaged ({error})", file.name) from error


def part_files(dataset: Dataset, table: str) -> list[File]:
    """One table's file of each part that is whole."""
    depth = min(
        len(re.split(r"[/\\]", file.location))
        for file in dataset.files
        if PART_NAME.search(file.name)
    )
    parts = [(re.split(r"[/\\]", file.location), file) for file in dataset.files]
    found = {
        (p[-2], p[-1]): file for p, file in parts if len(p) == depth and PART_NAME.fullmatch(p[-1])
    }
    names = [name for directory, name in found if directory == "nodes"]
    for name in names:
        if (table, name) not in found:
            raise DecodeError(f"{table}/{name} is missing", dataset.name)
    return [found[table, name] for name in names]


def part_batches(file: File, names: Sequence[str], reporter: Reporter) -> Iterator[Any]:
    """The batches of one file of a dataset."""
    try:
        with open_parquet(file) as parquet:
            for group in range(parquet.num_row_groups):
                batches = parquet.iter_batches(_BATCH_ROWS, [group], list(names), use_threads=False)
                yield from (batch.replace_schema_metadata() for batch in batches if batch.num_rows)
    except FormatError:
        raise
    except DecodeError as error:
        reporter.report(Damage(error, file.status()[0] or 0))


def dataset_batches(dataset: Dataset, request: Request, reporter: Reporter) -> Iterator[Batch]:
    """The wanted tables of one part, and then of the next."""
    from tfwire._formats import stored_columns

    tables = ["nodes", *(table for table in request.fields if table in stored_columns.VERSION_1)]
    for files in zip(*(part_files(dataset, table) for table in tables), strict=True):
        part = dict(zip(tables, files, strict=True))

        def read(table: str, names: Sequence[str], part: dict[str, File] = part) -> Iterator[Any]:
            return part_batches(part[table], names, reporter)

        yield from stored_columns.version_1_batches(read, request)
