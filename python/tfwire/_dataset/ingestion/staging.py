"""Turns the new records of some sources into parts, ready to be committed."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator

from tfwire._backend import primitives
from tfwire._containers.pieces import Block, Damage, Piece, Reporter
from tfwire._dataset.ingestion.encoding import Lanes, PartWriter
from tfwire._dataset.ledger import STORED_TABLES, Entry, Head, Mark, Part, Segment, joined_spans
from tfwire._dataset.store import Store
from tfwire._engine.batches import tabulate
from tfwire._formats.opening.copies import without_records
from tfwire._schema.columns import TABLES
from tfwire._structs import NamedTuple

# A part ends at about this many bytes of records, or rows, or sources. An analysis and a Dask
# partition each hold one part.
PART_BYTES = 64 << 20
_PART_ROWS = 1 << 19
_PART_SOURCES = 4096
# Enough to tell real traces apart, since each holds its times.
_HEAD_BYTES = 64 << 10
_SELECTIONS = {table: list(TABLES[table]) for table in STORED_TABLES}


class Unfinished(Exception):
    """Ends a feed early. What it gave is kept, and the next run goes on from there."""


class Feed(NamedTuple):
    """The pieces of a source that follow what its entry has."""

    entry: Entry
    pieces: Iterable[Piece] = ()
    # For the entry, once the pieces have been read to their end.
    signature: str | None = None
    # The source whose rows go when these have all come.
    replaces: int | None = None
    # Where another feed takes over.
    until: int | None = None
    # The records whose steps are ingested from another file.
    repeated: Collection[int] = ()


class Staged(NamedTuple):
    """A change that is not yet committed. It has no part if no record held a step."""

    part: Part | None
    entries: list[Entry]
    replaced: list[int]
    # Whether it ends inside a source that replaces another, and so must wait for the rest.
    is_partial: bool


def add_to_digest(digest: int, block: Block) -> int:
    """The digest does not depend on where one block ends and the next begins."""
    return primitives.crc32(block.data, block.start, block.end, digest)


class _Tally:
    """What one part gets of one feed."""

    def __init__(self, feed: Feed) -> None:
        self.feed = feed
        *self._marks, self._mark = feed.entry.marks or [Mark(0, 0, 0)]
        self._head = feed.entry.head
        self.rows = dict.fromkeys(STORED_TABLES, 0)
        self.span: tuple[int, int] | None = None
        self.is_whole = self.has_damage = False

    def add(self, block: Block) -> None:
        before, head = self._mark, self._head or Head(0, 0, 0)
        end, digest = block.record + block.records, add_to_digest(before.digest, block)
        self._mark = Mark(before.first, end, digest)
        if head.size < _HEAD_BYTES and (before.first, before.end) == (0, head.end):
            self._head = Head(end, digest, head.size + block.end - block.start)

    def result(self) -> tuple[Entry, Segment | None]:
        feed, mark = self.feed, self._mark
        entry = feed.entry._replace(
            marks=(*self._marks, mark) if mark.end > mark.first else tuple(self._marks),
            head=self._head,
            signature=feed.signature if self.is_whole else None,
        )
        until = feed.until if self.is_whole else None
        if not (any(self.rows.values()) or until):
            # A file of which nothing survived must fail each time, so it is never skipped unread.
            is_lost = self.has_damage and not entry.stored
            return entry._replace(signature=None) if is_lost else entry, None
        segment = Segment(entry.number, entry.stored, until or mark.end, self.rows, span=self.span)
        return entry._replace(stored=segment.end), segment


class _Draft:
    """One part, as it is filled."""

    def __init__(self, store: Store, lanes: Lanes) -> None:
        self._store, self._lanes = store, lanes
        self._writer: PartWriter | None = None
        self._tallies: list[_Tally] = []
        self._by_name: dict[str, _Tally] = {}
        self._entries: list[Entry] = []
        # The rest of a feed that did not fit.
        self.rest: Feed | None = None
        self.has_ended = False
        self._bytes = self._rows = 0

    @property
    def _is_full(self) -> bool:
        return self._bytes >= PART_BYTES or self._rows >= _PART_ROWS

    def pieces(self, first: Feed | None, feeds: Iterator[Feed]) -> Iterator[Piece]:
        while not self._is_full and len(self._by_name) < _PART_SOURCES:
            if not (feed := first or next(feeds, None)):
                self.has_ended = True
                return
            first, tally, rest = None, _Tally(feed), iter(feed.pieces)
            self._tallies.append(tally)
            try:
                for piece in rest:
                    if isinstance(piece, Block):
                        if self._is_full:
                            self.rest = feed._replace(pieces=_Resumed(piece, rest))
                            return
                        self._bytes += piece.end - piece.start
                        self._by_name[feed.entry.name] = tally
                        tally.add(piece)
                        piece = piece._replace(source=feed.entry.name, run=feed.entry.run)
                        yield from without_records(piece, feed.repeated)
                    else:
                        tally.has_damage |= isinstance(piece, Damage)
                        yield piece
            except Unfinished:
                tally.feed = feed._replace(signature=None)
            tally.is_whole = True

    def add(self, table: str, batch: object) -> None:
        source, rows, size, span = primitives.describe_batch(batch)
        if source is not None:
            tally = self._by_name[source]
            tally.rows[table] += rows
            tally.span = joined_spans(tally.span, span) if span else tally.span
            self._rows += rows * (table in ("nodes", "steps"))
            self._writer = self._writer or PartWriter(self._store, self._lanes)
            self._writer.add(table, batch, size)

    def finish(self) -> None:
        results = [tally.result() for tally in self._tallies]
        self._entries = [entry for entry, _ in results]
        if self.rest:
            self.rest = self.rest._replace(entry=self._entries[-1])
        if held := [(entry, segment) for entry, segment in results if segment]:
            self._writer = self._writer or PartWriter(self._store, self._lanes)
            self._writer.finish([entry for entry, _ in held], [segment for _, segment in held])

    @property
    def is_saved(self) -> bool:
        return not self._writer or self._writer.is_saved

    def staged(self) -> Staged:
        replacing = [tally for tally in self._tallies if tally.feed.replaces is not None]
        return Staged(
            self._writer.part() if self._writer else None,
            self._entries,
            [tally.feed.replaces or 0 for tally in replacing],
            any(not tally.is_whole or tally.feed.until for tally in replacing),
        )


class _Resumed(Iterator[Piece]):
    """A piece, and then the rest. Unlike `chain`, it does not nest deeper with each part."""

    def __init__(self, piece: Piece, rest: Iterator[Piece]) -> None:
        self._piece: Piece | None = piece
        self._rest: Iterator[Piece] = rest._rest if isinstance(rest, _Resumed) else rest

    def __next__(self) -> Piece:
        piece, self._piece = self._piece, None
        return piece or next(self._rest)


def stage(
    store: Store, feeds: Iterable[Feed], reporter: Reporter, threads: int
) -> Iterator[Staged]:
    """The changes for some feeds, in order. Small sources share a part."""
    rest, earlier = iter(feeds), None
    # Encoding is under half of the work, so one of two threads can do all of it.
    with Lanes(is_threaded=threads > 1, encodes=threads > 2) as lanes:
        draft = _Draft(store, lanes)
        while not draft.has_ended:
            first, draft = draft.rest, _Draft(store, lanes)
            for table, batch in tabulate(draft.pieces(first, rest), _SELECTIONS, reporter, threads):
                draft.add(table, batch)
                # The part before this one is saved while this one is read.
                if earlier and earlier.is_saved:
                    yield earlier.staged()
                    earlier = None
            draft.finish()
            if earlier:
                yield earlier.staged()
            earlier = draft
        yield draft.staged()
