"""A dataset that is open for writing: its lock, what it holds, and changes that survive a crash."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from tfwire._containers.pieces import Reporter, warn
from tfwire._extras import require
from tfwire._formats.dataset import FIRST_PART, PART_NAME, Part, open_parquet, part_name
from tfwire._formats.stored_columns import VERSION_1 as TABLES
from tfwire._ingestion.parts import Staged, Stager
from tfwire._sources.kinds import File, printable

# `nodes` is put in place last and removed first.
_OTHER_TABLES = [table for table in TABLES if table != "nodes"]


@dataclass
class Entry:
    """One source of a dataset, and its parts in order, by file name."""

    number: int
    identity: str
    name: str
    parts: dict[str, Part] = field(default_factory=dict)
    # The digest of records after the last part that gave no steps, and will open the next part.
    carried_digest: int = 0

    @property
    def last(self) -> Part:
        """The last part, or an empty one at the start."""
        return next(reversed(self.parts.values()), Part(self.identity, self.name, 0, 0, None))


def _sync(directory: Path) -> None:
    """Makes renames last through a power cut. Windows cannot open a directory, and need not."""
    if os.name == "posix":
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


class Ledger:
    """Use `Ledger.locked`."""

    def __init__(self, root: Path) -> None:
        self._root, self.staging = root, root / "_staging"
        self._entries: dict[str, Entry] = {}
        self._names: set[str] = set()
        self._last_number = 0

    @classmethod
    @contextmanager
    def locked(cls, root: Path) -> Iterator[Ledger]:
        """Waits for any other ingest, then clears away what an interrupted one left."""
        filelock = require("filelock", "ingest")
        root.mkdir(parents=True, exist_ok=True)
        lock, ledger = filelock.FileLock(root / "_lock"), cls(root.absolute())
        try:
            lock.acquire(timeout=0)
        except filelock.Timeout:
            warn(UserWarning(f"waiting for another ingest into {root} to finish"))
            lock.acquire()
        try:
            ledger._recover()
            yield ledger
        finally:
            shutil.rmtree(ledger.staging, ignore_errors=True)
            lock.release()

    def _part_names(self, table: str) -> list[str]:
        (self._root / table).mkdir(exist_ok=True)
        matches = filter(None, map(PART_NAME.fullmatch, os.listdir(self._root / table)))
        return [match[0] for match in sorted(matches, key=lambda m: tuple(map(int, m.groups())))]

    def _recover(self) -> None:
        whole = self._part_names("nodes")
        for name in whole:
            path = str(self._root / "nodes" / name)
            with open_parquet(File(path, path)) as parquet:
                part = Part.of(parquet)
            number = self._last_number = int(name.partition("-")[0])
            self._entries.setdefault(part.identity, Entry(number, part.identity, part.name)).parts[
                name
            ] = part
            self._names.add(part.name)
        shutil.rmtree(self.staging, ignore_errors=True)
        self.staging.mkdir(exist_ok=True)
        for table in _OTHER_TABLES:
            for name in set(self._part_names(table)).difference(whole):
                (self._root / table / name).unlink()
        if FIRST_PART not in whole:
            # An empty part marks the directory as a dataset, and gives every table a schema.
            for staged in Stager(self.staging, Entry(0, "", "").last).stage(
                [], Reporter.silent(), 1
            ):
                self._place(staged, FIRST_PART)

    def entry(self, identity: str, name: str) -> Entry:
        """What the dataset holds of a source, which may be nothing yet."""
        if identity not in self._entries:
            # `source` is part of the tables' key, so two files cannot share a relative name.
            name = printable(identity) if name in self._names else name
            self._last_number += 1
            self._entries[identity] = Entry(self._last_number, identity, name)
            self._names.add(name)
        return self._entries[identity]

    def _place(self, staged: Staged, name: str) -> None:
        for table in (*_OTHER_TABLES, "nodes"):
            (self.staging / staged.file(table)).replace(self._root / table / name)
            _sync(self._root / table)

    def commit(self, entry: Entry, staged: Staged) -> None:
        """Adds a part to the end of a source, unless it holds no new record."""
        if staged.part.end <= entry.last.end:
            for table in TABLES:
                (self.staging / staged.file(table)).unlink()
            return
        name = part_name(entry.number, entry.last.end)
        self._place(staged, name)
        entry.parts[name], entry.carried_digest = staged.part, 0

    def drop(self, entry: Entry) -> None:
        """Removes a source's parts from the last to the first, so that what is left is a start."""
        while entry.parts:
            name, _ = entry.parts.popitem()
            for table in ("nodes", *_OTHER_TABLES):
                (self._root / table / name).unlink(missing_ok=True)
                _sync(self._root / table)
