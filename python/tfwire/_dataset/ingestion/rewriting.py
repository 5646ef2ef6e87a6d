"""Makes new parts out of old ones: to merge them, to drop sources, or to migrate them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import product
from typing import Any

from tfwire._containers.pieces import Damage, warn
from tfwire._dataset import migration
from tfwire._dataset.ingestion.encoding import Lanes, PartWriter
from tfwire._dataset.ledger import (
    FIRST_PART,
    STORED_TABLES,
    Entry,
    Ledger,
    Part,
    Segment,
    joined_spans,
)
from tfwire._dataset.parts import Located, Window, windows
from tfwire._dataset.reading import Reading, joined
from tfwire._dataset.store import Store
from tfwire._extras import require
from tfwire._schema.columns import TABLES

# Damaged files are kept here for as long as any rows are lost.
DAMAGED = "_damaged"
# A full part: about what 64 MiB of records give, and what a Dask partition holds with ease.
_FULL_ROWS = 1 << 18
_FULL_BYTES = 16 << 20
# Following merges once this many parts of like size have gathered.
_MERGED_PARTS = 4


def fullness(part: Part) -> float:
    """1 for a part that is as large as parts are made."""
    if migration.is_version_1(part):
        return migration.fullness(part)
    rows = max(sum(s.rows.get(table, 0) for s in part.segments) for table in STORED_TABLES)
    return max(rows / _FULL_ROWS, part.size / _FULL_BYTES)


def small_parts(ledger: Ledger) -> list[Part]:
    """Those that are worth merging, oldest first."""
    return [part for part in ledger.parts.values() if part.segments and fullness(part) < 0.5]


def groups(parts: Iterable[Part]) -> Iterator[list[Part]]:
    """The parts in order, in groups that each fill one part, but for the last."""
    group, total = [], 0.0
    for part in parts:
        group.append(part)
        if (total := total + fullness(part)) >= 1:
            yield group
            group, total = [], 0.0
    if group:
        yield group


def ripe_parts(parts: list[Part]) -> list[Part]:
    """The newest small parts, if enough are of like size. So a row is merged only a few times."""
    ripe: list[Part] = []
    total = 0.0
    for part in reversed(parts):
        if ripe and (fullness(part) > 2 * total or total >= 1):
            break
        ripe.append(part)
        total += fullness(part)
    return ripe[::-1] if len(ripe) >= _MERGED_PARTS or total >= 1 else []


def first_part(store: Store, ledger: Ledger) -> Part:
    """It has no rows. Its footers list the removed sources, for a ledger that has to be rebuilt."""
    writer = PartWriter(store, Lanes(is_threaded=False))
    writer.finish([entry for entry in ledger.entries.values() if entry.is_removed], [])
    return writer.part()._replace(name=FIRST_PART)


def _united(segments: Iterable[Segment]) -> list[Segment]:
    joined: list[Segment] = []
    for segment in segments:
        last = joined[-1] if joined else None
        if last and (last.source, last.end) == (segment.source, segment.first):
            rows = {table: count + segment.rows[table] for table, count in last.rows.items()}
            lost = tuple(dict.fromkeys(last.lost + segment.lost))
            span = joined_spans(last.span, segment.span)
            joined[-1] = last._replace(end=segment.end, rows=rows, lost=lost, span=span)
        else:
            joined.append(segment)
    return joined


def _set_aside(store: Store, part: Part, table: str) -> None:
    with suppress(FileNotFoundError, FileExistsError):
        store.create(f"{DAMAGED}/{part.name}.{table}", store.read(part.path(table)))


def clear_damaged(store: Store, ledger: Ledger) -> None:
    """Deletes the files that were set aside, once nothing is lost any more."""
    if not any(segment.lost for part in ledger.parts.values() for segment in part.segments):
        names = (name for name in store.names(DAMAGED) if name.endswith(STORED_TABLES))
        store.delete(f"{DAMAGED}/{name}" for name in names)


def _kept_rows(batch: Any, entry: Entry, dropped: Collection[int]) -> Any:
    """Version 1 kept a URL's secrets in `source`, and a recovered source may have a new name."""
    pa, pc = require("pyarrow", "ingest"), require("pyarrow.compute", "ingest")
    if batch["source"][0].as_py() != entry.name:
        names = pa.repeat(entry.name, batch.num_rows)
        batch = batch.set_column(batch.schema.get_field_index("source"), "source", names)
    records = pc.unique(batch["record"]).to_pylist() if dropped else []
    gone = [record for record in records if record in dropped]
    return batch.filter(pc.invert(pc.is_in(batch["record"], pa.array(gone)))) if gone else batch


def rewrite(
    store: Store, kept: list[Located], without: Mapping[int, Collection[int]], threads: int
) -> Part | None:
    """One pending part with the rows of these, less some records of some sources.

    What cannot be read is marked as lost, so that it goes on being reported.
    """
    from tfwire._backend.pure.parquet import ParquetEncoder, describe_batch

    if not kept:
        return None
    segments = {
        e.segment[:2]: e.segment._replace(rows=dict.fromkeys(STORED_TABLES, 0)) for e in kept
    }
    damaged: dict[tuple[str, str], Damage] = {}
    reading = Reading(store)

    def counted(window: Window, table: str) -> Iterator[Any]:
        for each, batch in reading.rows(window, table, list(TABLES[table])):
            segment = segments[key := each.segment[:2]]
            if not isinstance(batch, Damage):
                if batch := _kept_rows(batch, each.entry, without.get(each.entry.number, ())):
                    segment.rows[table] += batch.num_rows
                    span = describe_batch(batch)[3] if table == "steps" else None
                    segments[key] = segment._replace(span=joined_spans(segment.span, span))
                    yield batch
            elif table not in segment.lost:
                segments[key] = segment._replace(lost=(*segment.lost, table))
                if damaged.setdefault((each.part.name, table), batch) is batch:
                    _set_aside(store, each.part, table)

    with Lanes(is_threaded=threads > 1) as lanes:
        # The native encoder takes only the native back end's own batches.
        writer = PartWriter(store, lanes, ParquetEncoder)
        for window, table in product(windows(kept), STORED_TABLES):
            for batch in joined(counted(window, table)):
                writer.add(table, batch, batch.nbytes)
        for key, segment in segments.items():
            # Other sources have given all of its steps again, and whole.
            if segment.source in without and not any(segment.rows.values()):
                segments[key] = segment._replace(lost=(), span=None)
        entries = {each.entry.number: each.entry for each in kept}
        writer.finish(list(entries.values()), _united(segments.values()))
        is_lost = any(segment.lost for segment in segments.values())
        for text in dict.fromkeys(str(damage.error) for damage in damaged.values() if is_lost):
            warn(UserWarning(text))
        return writer.part()
