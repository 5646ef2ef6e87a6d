"""Ingests on a Dask cluster. Workers write pending files, and the client commits them in order."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from tfwire._containers.options import Options
from tfwire._containers.pieces import Piece, Reporter, warn
from tfwire._dataset.ingestion import staging
from tfwire._dataset.ingestion.run import Ingest
from tfwire._dataset.ingestion.staging import Feed, Staged, Unfinished, stage
from tfwire._dataset.ledger import LEDGERS, Mark
from tfwire._dataset.store import Store
from tfwire._engine.streaming import size_of
from tfwire._errors import Error
from tfwire._formats.opening.files import pieces_of, unreadable
from tfwire._formats.opening.splits import Split, split
from tfwire._sources.kinds import File
from tfwire._structs import NamedTuple

_TASK_FEEDS = 1024


class _Work(NamedTuple):
    """A feed whose pieces a worker reads. It has no split if only its entry changes."""

    feed: Feed
    split: Split | None = None
    size: int = 0


class _Task:
    """Not a tuple or a list, which Dask would take apart."""

    def __init__(self, store: Store, works: list[_Work], options: Options) -> None:
        self._store, self.works, self._options = store, works, options

    def _pieces(self, part: Split, reporter: Reporter) -> Iterator[Piece]:
        try:
            yield from pieces_of(part.open(self._options), part.until)
        except OSError as error:
            # Later splits of a file cannot be committed without the earlier ones.
            if part.until or not (part.file.found_by and self._options.skips_damage):
                raise
            reporter.report(unreadable(part.file.name, error))
            raise Unfinished from error

    def __call__(self) -> tuple[list[Staged], list[Warning]]:
        """Touches only pending files of its own, so running it twice is harmless."""
        if not self._store.names(LEDGERS):
            shared = "the output must be on a shared file system or in an object store"
            raise Error(f"a worker cannot see {self._store.name}: {shared}")
        warnings: list[Warning] = []
        reporter = Reporter(self._options.skips_damage, warnings.append)
        feeds = (
            feed._replace(pieces=self._pieces(part, reporter)) if part else feed
            for feed, part, _ in self.works
        )
        return list(stage(self._store, feeds, reporter, threads=1)), warnings


def _works(ingest: Ingest, files: list[File]) -> Iterator[_Work]:
    for match, signature in ingest.matches(files):
        if match.displaced:
            yield _Work(Feed(match.displaced))
        entry, file = match.entry, match.file
        ingest.count(match, match.is_read and file.window.fill(1))
        if not match.is_read:
            yield _Work(Feed(entry, (), signature, match.replaces))
            continue
        parts = split(file)
        ends = [*(part.offset for part in parts[1:]), size_of(file.source) or 0]
        for part, end in zip(parts, ends, strict=True):
            if part is not parts[0]:
                start = Mark(part.record, part.record, 0)
                entry = entry._replace(marks=(start,), head=None, stored=part.record)
            own = None if part.until else signature
            feed = Feed(entry, (), own, match.replaces, part.until, file.repeated)
            yield _Work(feed, part, end - part.offset)


def _tasks(ingest: Ingest, files: list[File]) -> Iterator[_Task]:
    """Small files share a task, and so a part."""
    store, options = ingest.editor.store, ingest.settings.options
    works, size = list[_Work](), 0
    for work in _works(ingest, files):
        works.append(work)
        size += work.size
        if work.feed.until or size >= staging.PART_BYTES // 4 or len(works) >= _TASK_FEEDS:
            yield _Task(store, works, options)
            works, size = [], 0
    if works:
        yield _Task(store, works, options)


def run_on(client: Any, ingest: Ingest, files: list[File]) -> None:
    """A worker that dies costs only time."""
    # A task keeps the temporary copy of a pipe alive.
    submitted = deque((task, client.submit(task, pure=False)) for task in _tasks(ingest, files))
    try:
        while submitted:
            changes, warnings = submitted[0][1].result()
            for warning in warnings:
                warn(warning)
            for staged in changes:
                ingest.commit(staged)
            ingest.advance(sum(work.size for work in submitted.popleft()[0].works))
    finally:
        with suppress(OSError):
            client.cancel([future for _, future in submitted])
    ingest.editor.clear_pending()
