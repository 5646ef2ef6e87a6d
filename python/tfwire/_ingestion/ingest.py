"""Adds to a dataset what it lacks of some sources, exactly once."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby
from typing import Any

from tfwire._containers.files import Opener, TraceFile, pieces_of
from tfwire._containers.options import Options
from tfwire._containers.pieces import Block, Damage, Piece, Reporter, warn
from tfwire._containers.splits import Split, split
from tfwire._engine.following import Follower
from tfwire._engine.streaming import Progress, refuse_dataset, size_of, with_progress
from tfwire._errors import Error
from tfwire._formats.stepstats import unpack
from tfwire._ingestion.ledger import Entry, Ledger
from tfwire._ingestion.parts import Staged, Stager, add_to_digest
from tfwire._sources.finding import rereadable
from tfwire._sources.kinds import Dataset, File, Source, SourceLike


@dataclass
class Outcome:
    """How many sources were new, grown, rewritten and unchanged, and how many rows were added."""

    new: int = 0
    grown: int = 0
    rewritten: int = 0
    unchanged: int = 0
    rows: int = 0


def _identity(file: File) -> str:
    if file.is_copy:
        with open(file.location, "rb") as raw:
            return f"{file.name}:{hashlib.file_digest(raw, 'sha256').hexdigest()}"
    return file.location if file.is_remote else os.path.realpath(file.location)


def _holds_the_same(file: TraceFile, entry: Entry) -> bool:
    """Reads past the records that the dataset has, and checks that they are what they were."""
    cutter, recovers, is_growing = file.cutter, file.cutter.recovers, file.cutter.is_growing
    cutter.recovers = True
    file.set_growing(False)
    for part in entry.parts.values():
        digest = 0
        for piece in cutter.pieces(until=part.end):
            digest = add_to_digest(digest, piece) if isinstance(piece, Block) else digest
        if (cutter.record, digest) != (part.end, part.digest):
            return False
    cutter.recovers = recovers
    file.set_growing(is_growing)
    return True


def _stage_split(
    stager: Stager, part: Split, options: Options
) -> tuple[list[Staged], list[Warning]]:
    """Runs on a worker. It touches only the staging directory, so running it twice is harmless."""
    if not stager.directory.is_dir():
        raise Error(
            f"a worker cannot see {stager.directory}: the output must be on a shared file system"
        )
    warnings: list[Warning] = []
    reporter = Reporter(options.skips_damage, warnings.append)
    return list(stager.stage(pieces_of(part.open(options), part.until), reporter, 1)), warnings


class Ingest:
    """One run."""

    def __init__(
        self, ledger: Ledger, options: Options, threads: int, progress: Progress | None
    ) -> None:
        self._ledger, self._options, self._threads, self._progress = (
            ledger,
            options,
            threads,
            progress,
        )
        self._reporter = Reporter(options.skips_damage)
        self.outcome = Outcome()

    def _advance(self, size: int | None) -> None:
        if self._progress and size:
            self._progress(size)

    def _resume(self, file: TraceFile, entry: Entry) -> TraceFile:
        """The file, or the same one opened afresh, at the first record that the dataset lacks."""
        is_growing, entry.carried_digest = file.cutter.is_growing, 0
        if _holds_the_same(file, entry):
            self.outcome.new += not entry.parts
            return file
        file.close()
        warn(UserWarning(f"{entry.name} was rewritten, so its rows are replaced"))
        self.outcome.rewritten += 1
        self._ledger.drop(entry)
        return TraceFile(file.source, self._options, is_growing=is_growing)

    def _commit(self, entry: Entry, parts: Iterable[Staged]) -> None:
        for staged in parts:
            self._ledger.commit(entry, staged)
            self.outcome.rows += staged.rows

    def _stager(self, entry: Entry, signature: str | None) -> Stager:
        return Stager(
            self._ledger.staging,
            entry.last._replace(digest=entry.carried_digest, signature=signature),
        )

    def _unread(self, sources: list[Source]) -> Iterator[tuple[TraceFile, Entry, str | None]]:
        """Each source that may have new records, opened at the first of them."""
        opener, seen = Opener(self._options), set()
        for source in rereadable(sources):
            if isinstance(source, Dataset):
                raise refuse_dataset(source)
            assert isinstance(source, File)
            if (identity := _identity(source)) in seen:
                continue
            seen.add(identity)
            entry, status = self._ledger.entry(identity, source.name), source.status()[1]
            signature = status and f"{status} {tuple(self._options)}"
            if signature and signature == entry.last.signature:
                self.outcome.unchanged += 1
                opener.accept(source)
            elif isinstance(opened := opener.open(source), TraceFile):
                with opened, self._resume(opened, entry) as file:
                    had_parts, before = bool(entry.parts), file.cutter.record
                    yield file, entry, signature
                    self._count_growth(had_parts, file, before)
                continue
            elif opened:
                self._reporter.report(opened)
            self._advance(size_of(source))
        opener.finish()

    def _count_growth(self, had_parts: bool, file: TraceFile, before: int) -> None:
        if had_parts:
            has_grown = file.cutter.record > before or file.window.fill(1)
            self.outcome.grown += has_grown
            self.outcome.unchanged += not has_grown

    def run(self, sources: list[Source]) -> None:
        """Reads the sources here."""
        for file, entry, signature in self._unread(sources):
            pieces = with_progress(file, file.cutter.pieces(), self._progress)
            self._commit(
                entry, self._stager(entry, signature).stage(pieces, self._reporter, self._threads)
            )

    def run_on(self, client: Any, sources: list[Source]) -> None:
        """Reads the sources on a Dask cluster. The parts are put in place here, in order."""
        tasks = []
        for file, entry, signature in self._unread(sources):
            parts = split(file)
            ends = [*(part.offset for part in parts[1:]), size_of(file.source) or 0]
            for part, end in zip(parts, ends, strict=True):
                stager = self._stager(entry, signature if part.until is None else None)
                future = client.submit(_stage_split, stager, part, self._options, pure=False)
                # The split keeps the temporary copy of a pipe alive.
                tasks.append((entry, future, end - part.offset, part))
        for entry, future, size, _ in tasks:
            staged, warnings = future.result()
            for warning in warnings:
                warn(warning)
            self._commit(entry, staged)
            self._advance(size)

    def follow(self, source: SourceLike, idle_timeout: float | None) -> None:
        """Adds a part for each file that gave steps in a round of polling."""
        entries: dict[str | None, Entry] = {}

        def opened(file: TraceFile) -> TraceFile:
            assert isinstance(file.source, File)
            entry = entries[file.source.name] = self._ledger.entry(
                _identity(file.source), file.source.name
            )
            return self._resume(file, entry)

        for pieces in Follower(source, self._options, opened).rounds(idle_timeout):
            for name, own in groupby(pieces, _source_of):
                self._follow_one(entries.get(name), own)

    def _follow_one(self, entry: Entry | None, pieces: Iterator[Piece]) -> None:
        for piece in pieces:
            if not isinstance(piece, Block):
                self._reporter.report(piece)
            elif not entry:
                raise ValueError(f"{piece.source}: only files and directories can be followed")
            elif any(isinstance(found, Damage) or found.steps for found in unpack(piece)):
                sized = self._with_sizes(chain([piece], pieces))
                stager = self._stager(entry, None)
                self._commit(entry, stager.stage(sized, self._reporter, self._threads))
            else:
                # Scalars arrive all the time, and a part for each would flood the directory.
                entry.carried_digest = add_to_digest(entry.carried_digest, piece)

    def _with_sizes(self, pieces: Iterable[Piece]) -> Iterator[Piece]:
        for piece in pieces:
            self._advance(piece.end - piece.start if isinstance(piece, Block) else 0)
            yield piece


def _source_of(piece: Piece) -> str | None:
    return piece.error.source if isinstance(piece, Damage) else piece.source
