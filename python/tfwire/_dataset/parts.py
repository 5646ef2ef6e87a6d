"""Reads the rows of segments from the files of parts, and notices any damage to them."""

from __future__ import annotations

import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from tfwire._containers.pieces import Damage
from tfwire._dataset import migration
from tfwire._dataset.columns import completed, needed
from tfwire._dataset.footers import open_parquet, parquet_faults
from tfwire._dataset.ledger import STORED_TABLES, Entry, Ledger, Part, Segment
from tfwire._dataset.store import Store
from tfwire._errors import ChecksumError, DecodeError
from tfwire._schema.columns import arrow_schema
from tfwire._structs import NamedTuple

_BATCH_ROWS = 1 << 14
# The most rows that are held, to bring the segments of several parts into order.
_GATHERED_ROWS = 1 << 16


class Located(NamedTuple):
    """A segment, and where its rows are."""

    segment: Segment
    entry: Entry
    # Without its segments, which would make this slow to pickle.
    part: Part
    # The segment's first row in each table's file.
    starts: dict[str, int]
    # Whether the segment's first and end were narrowed, so that it has rows of other records too.
    is_narrowed: bool = False


# Segments that are read together: neighbours in one part, or few rows from several.
Window = list[Located]


def locate(ledger: Ledger, parts: Sequence[Part] | None = None) -> list[Located]:
    """The segments of some parts or of all, source by source, and each source's in order."""
    found = []
    for part in ledger.parts.values() if parts is None else parts:
        bare, starts = part._replace(segments=()), dict.fromkeys(STORED_TABLES, 0)
        for segment in part.segments:
            found.append(Located(segment, ledger.entries[segment.source], bare, starts))
            starts = {table: row + segment.rows.get(table, 0) for table, row in starts.items()}
    return sorted(found, key=lambda each: (each.entry.place, each.segment.first))


def _follows(before: Located, after: Located) -> bool:
    return before.part.name == after.part.name and all(
        before.starts[table] + rows <= after.starts[table]
        for table, rows in before.segment.rows.items()
    )


def windows(segments: list[Located]) -> Iterator[Window]:
    """The same segments in the same order, grouped so that a file is seldom read twice."""
    window: Window = []
    rows, is_streamed = 0, True
    for each in segments:
        own = max(each.segment.rows.values(), default=_GATHERED_ROWS + 1)
        streams = is_streamed and (not window or _follows(window[-1], each))
        if not streams and rows + own > _GATHERED_ROWS:
            yield window
            window, rows, streams = [], 0, True
        window.append(each)
        rows, is_streamed = rows + own, streams
    if window:
        yield window


def fetch(store: Store, part: Part, table: str) -> bytes:
    """A file of a part, as it was written. Raises FileNotFoundError or ChecksumError."""
    path, is_found = part.path(table), False
    # A committed file may still be pending, and may be moved while it is looked for.
    for place in (path, part.pending(table), path) if part.files else (path,):
        try:
            data = store.read(place)
        except FileNotFoundError:
            continue
        if not part.files or (len(data), zlib.crc32(data)) == part.files[table]:
            return data
        is_found = True
    if is_found:
        raise ChecksumError("this part of a dataset is damaged (its checksum)", store.show(path))
    raise FileNotFoundError(path)


def missing(store: Store, part: Part, table: str) -> Damage:
    """The loss of a file."""
    error = DecodeError("this part of a dataset is missing", store.show(part.path(table)))
    return Damage(error, part.files.get(table, (0, 0))[0])


def lost(store: Store, entry: Entry, table: str) -> Damage:
    """The loss of rows whose damaged file has since been taken out of the dataset."""
    reason = f"rows of {table} from {entry.name} were lost to damage"
    advice = "ingest that source again, or remove its run"
    return Damage(DecodeError(f"{reason}: {advice}", store.name), 0)


def _group_batches(parquet: Any, group: int, names: Sequence[str]) -> Iterator[Any]:
    """Checks what only a file with no checksum of its own could get wrong."""
    left, schema = parquet.metadata.row_group(group).num_rows, arrow_schema(names)
    for batch in parquet.iter_batches(_BATCH_ROWS, [group], list(names), use_threads=False):
        if not batch.schema.equals(schema):
            raise ValueError("its columns are not a dataset's")
        left -= batch.num_rows
        yield batch.replace_schema_metadata()
    if left:
        raise ValueError("it lacks rows")


def _group_sizes(parquet: Any) -> list[int]:
    sizes = [parquet.metadata.row_group(n).num_rows for n in range(parquet.num_row_groups)]
    if sum(sizes) != parquet.metadata.num_rows:
        raise ValueError("its counts of rows disagree")
    return sizes


def _all_rows(parquet: Any, names: Sequence[str]) -> Iterator[Any]:
    for group in range(len(_group_sizes(parquet))):
        for batch in _group_batches(parquet, group, names):
            batch.validate(full=True)
            yield batch


def _may_hold(parquet: Any, group: int, each: Located) -> bool:
    if not each.is_narrowed:
        return True
    known = (
        parquet.metadata.row_group(group).column(parquet.schema.names.index("record")).statistics
    )
    return not known or (known.min < each.segment.end and each.segment.first <= known.max)


def _own_rows(each: Located, batch: Any) -> Any:
    if not each.is_narrowed:
        return batch
    records = batch["record"]
    first, end = (bisect_left(records, at, key=lambda own: own.as_py()) for at in each.segment[1:3])
    return batch[first:end]


def _ranges(
    parquet: Any, wanted: Window, table: str, names: Sequence[str]
) -> Iterator[tuple[Located, Any]]:
    """Decodes only the row groups that hold some of the segments, which are in file order."""
    spans = [(e, e.starts[table], e.starts[table] + e.segment.rows[table]) for e in wanted][::-1]
    group_end = 0
    for group, size in enumerate(_group_sizes(parquet)):
        at, group_end = group_end, group_end + size
        within = spans[bisect_right(spans, -group_end, key=lambda span: -span[1]) :]
        if not any(_may_hold(parquet, group, span[0]) for span in within):
            while spans and spans[-1][2] <= group_end:
                spans.pop()
            continue
        for batch in _group_batches(parquet, group, names):
            end = at + batch.num_rows
            while spans and spans[-1][1] < end:
                each, start, stop = spans[-1]
                if own := _own_rows(each, batch[max(start - at, 0) : stop - at]):
                    yield each, own
                if stop > end:
                    break
                spans.pop()
            if not spans or spans[-1][1] >= group_end:
                break
            at = end
    if spans:
        raise ValueError("it lacks rows")


def part_rows(
    store: Store, wanted: Window, table: str, names: Sequence[str]
) -> Iterator[tuple[Located, Any]]:
    """The batches of some segments of one part, in file order, or a Damage for each segment.

    Raises FileNotFoundError before it gives anything, if the file is not there.
    """
    part = wanted[0].part
    stored = table if table in migration.tables_of(part) else "nodes"
    error: DecodeError
    try:
        data = fetch(store, part, stored)
    except ChecksumError as failure:
        error, size = failure, part.files[stored][0]
    else:
        try:
            parquet = open_parquet(data)
            if migration.is_version_1(part):
                read = partial(_all_rows, parquet)
                batches = migration.version_1_batches(read, table, names, wanted[0].entry.run)
                yield from ((wanted[0], batch) for batch in batches if batch.num_rows)
            elif all(each.segment.rows for each in wanted):
                extra = ["record"] * any(each.is_narrowed for each in wanted)
                columns = needed([*names, *extra], migration.stored_columns(table, parquet))
                for each, batch in _ranges(parquet, wanted, table, columns):
                    yield each, completed(batch, names, each.entry.run)
            else:
                raise ValueError("no footer of it can be read")
            return
        except parquet_faults() as fault:
            reason = f"this part of a dataset is damaged ({str(fault).strip()})"
            error, size = DecodeError(reason, store.show(part.path(stored))), len(data)
    damage = Damage(error, size)
    yield from ((each, damage) for each in wanted)
