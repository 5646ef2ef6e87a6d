"""Tells which source of a dataset a file is: by where it is, or else by what it holds."""

from __future__ import annotations

import hashlib
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Literal

from tfwire._containers.options import Options
from tfwire._containers.pieces import warn
from tfwire._dataset.ingestion import contents
from tfwire._dataset.ingestion.digests import Heads, passes
from tfwire._dataset.ingestion.editor import Editor
from tfwire._dataset.ledger import Entry
from tfwire._errors import Error
from tfwire._formats.opening.files import TraceFile
from tfwire._formats.opening.versions import Version
from tfwire._formats.stepstats.numbering import in_file_name
from tfwire._sources.kinds import File, printable
from tfwire._sources.places import local_path
from tfwire._sources.urls import URL
from tfwire._structs import NamedTuple

_State = Literal["new", "known", "rewritten"]


class Settings(NamedTuple):
    """What the user asked of an ingest."""

    options: Options
    run: str | None = None
    restores: bool = False
    replaces: bool = False


class Match(NamedTuple):
    """A file, open at the first record that its entry lacks."""

    file: TraceFile
    entry: Entry
    state: _State
    # The entry whose rows this one's replace.
    replaces: int | None = None
    # The entry that had this file's path, and keeps its rows.
    displaced: Entry | None = None
    # Whether it is a copy of another source, or of the start of one, and so has nothing to add.
    is_lesser: bool = False

    @property
    def is_read(self) -> bool:
        return not (self.entry.is_removed or self.is_lesser)


def identity_of(file: File) -> str:
    """A file's real path, its URL without secrets, or for a pipe, its content."""
    if file.is_copy:
        with open(file.location, "rb") as raw:
            return f"{file.name}:{hashlib.file_digest(raw, 'sha256').hexdigest()}"
    if (path := local_path(file.location)) is not None:
        return os.path.realpath(path)
    return file.location if file.archive else file.name


def signature_of(file: File, options: Options) -> str | None:
    """A text that changes when the file does, or the way in which it is read."""
    status = file.status()[1]
    return status and f"{status} {tuple(options)}"


def _is_alone_no_more(match: Match) -> bool:
    """A file of one step is numbered by its name, and a longer one by its records."""
    entry = match.entry
    is_named = entry.end == 1 and not entry.is_removed and in_file_name(entry.name) is not None
    return is_named and match.file.window.fill(1)


class Identifier:
    """Matches each of some files, once, with an entry that no other has claimed."""

    def __init__(
        self, editor: Editor, settings: Settings, files: list[File], claimed: Iterable[int] = ()
    ) -> None:
        self._editor, self._settings, self._options = editor, settings, settings.options
        entries = editor.ledger.entries.values()
        self._files, self._claimed = files, set(claimed)
        self._at = {entry.identity: entry for entry in entries if entry.identity}
        self._names = {entry.name for entry in entries}
        self._heads = Heads(entries, self._options)
        self._neighbours: dict[str, list[str]] = {}
        self._damaged = {
            segment.source
            for part in editor.ledger.parts.values()
            for segment in part.segments
            if segment.lost or part.name in editor.damaged
        }
        self._replaced: set[int | None] = set()
        self._by_plane: dict[int, list[Entry]] = {}
        self._versions: dict[str, list[tuple[Version, Entry]]] = {}
        for entry in entries:
            self._note_planes(entry)
            if entry.planes and (version := Version.of(entry.identity)):
                self._versions.setdefault(version.folder, []).append((version, entry))
        # Files that were not asked for, and are what a source became when it was rotated.
        self.rotated: list[File] = []

    def claim(self, number: int) -> None:
        """Keeps an entry that is being added to from being matched."""
        self._claimed.add(number)

    def _note_planes(self, entry: Entry) -> None:
        for plane in entry.planes:
            self._by_plane.setdefault(plane, []).append(entry)

    def _must_be_read_again(self, entry: Entry) -> bool:
        if entry.is_removed:
            return self._settings.restores
        known = self._editor.ledger.entries
        return any(n not in known for n in entry.leans_on) or not self._damaged.isdisjoint(
            (entry.number, *entry.leans_on)
        )

    def unchanged(self, identity: str, signature: str | None) -> Entry | None:
        """The entry of a file that need not be read."""
        entry = self._at.get(identity)
        if not (entry and signature and signature == entry.signature):
            return None
        if self._must_be_read_again(entry):
            return None
        self._claimed.add(entry.number)
        return entry

    def _holds(self, source: File, entry: Entry) -> bool:
        try:
            if entry.signature and signature_of(source, self._options) == entry.signature:
                return True
            with TraceFile(source, self._options) as file:
                return passes(file, entry)
        except (FileNotFoundError, NotADirectoryError, Error):
            return False

    @cached_property
    def _given(self) -> dict[str, File]:
        given = {}
        for file in self._files:
            with suppress(OSError):
                given[identity_of(file)] = file
        return given

    def _has_left(self, entry: Entry, identity: str) -> bool:
        """Whether an entry's file is no longer where it was, now that its like is elsewhere."""
        old = entry.identity
        if old == identity or self._at.get(old) is not entry:
            return True
        if old not in self._given and not os.path.isabs(old):
            if old.startswith(("zip:///", "tar:///")):
                return not any(map(os.path.isfile, Path(old.partition("://")[2]).parents))
            # A pipe is gone once it is read, and version 2 kept some of a URL's query.
            if not URL.match(old) or old.partition("?")[0] == identity.partition("?")[0]:
                return True
        try:
            return not self._holds(self._given.get(old) or File(old, old), entry)
        except Exception:
            # Each file system has errors of its own. A file that is refused may well exist.
            return False

    def _is_of_run(self, entry: Entry, source: File) -> bool:
        return entry.run == (self._settings.run or source.run)

    def _may_be(self, entry: Entry, source: File, identity: str) -> bool:
        """A copy in the same run stands for its original, as when a whole project is copied."""
        is_copy = self._is_of_run(entry, source) and entry.identity not in self._given
        return is_copy or self._has_left(entry, identity)

    def _moved(self, source: File, identity: str, is_growing: bool) -> Match | None:
        for key in self._heads.of(source) if self._heads.entries else ():
            candidates, unlike = self._heads.entries[key], []
            try:
                while candidates:
                    entry = candidates.pop()
                    if entry.number in self._claimed or not self._may_be(entry, source, identity):
                        continue
                    file = TraceFile(source, self._options, is_growing=is_growing)
                    if passes(file, entry):
                        return Match(file, entry, "known")
                    file.close()
                    unlike.append(entry)
            finally:
                candidates += reversed(unlike)
        return None

    @cached_property
    def _given_by_head(self) -> dict[tuple[int, int], list[File]]:
        found: dict[tuple[int, int], list[File]] = {}
        for identity, file in self._given.items():
            entry = self._at.get(identity)
            with suppress(OSError):
                if not entry or (
                    entry.number not in self._claimed
                    and signature_of(file, self._options) != entry.signature
                ):
                    for key in self._heads.of(file):
                        found.setdefault(key, []).append(file)
        return found

    def _beside(self, identity: str) -> Iterator[File]:
        """The files that were not asked for, and are named as rotation would name this one."""
        folder, name = os.path.split(identity)
        if folder not in self._neighbours and os.path.isabs(identity):
            self._neighbours[folder] = []
            with suppress(OSError):
                paths = (os.path.join(folder, each) for each in sorted(os.listdir(folder)))
                self._neighbours[folder] = [path for path in paths if path not in self._given]
        for path in self._neighbours.get(folder, []):
            if name.partition(".")[0] in os.path.basename(path) and os.path.isfile(path):
                yield File(printable(path), path, found_by=folder)

    def _is_heir(self, file: File, entry: Entry) -> bool:
        own = self._at.get(identity_of(file))
        with suppress(OSError):
            if own and (own.number in self._claimed or (own.stored and self._holds(file, own))):
                return False
            return self._holds(file, entry)
        return False

    def _was_rotated(self, entry: Entry) -> bool:
        assert entry.head
        if any(self._is_heir(f, entry) for f in self._given_by_head.get(entry.head[:2], [])):
            return True
        for file in self._beside(entry.identity):
            if entry.head[:2] in self._heads.of(file) and self._is_heir(file, entry):
                self.rotated.append(file)
                return True
        return False

    def _is_unrelated(self, entry: Entry, source: File) -> bool:
        """Whether the file that is now at an entry's path is surely no later version of it."""
        given = self._settings.run
        is_other_run = (given or entry.has_given_run) and not self._is_of_run(entry, source)
        return bool(is_other_run or entry.is_removed or (entry.head and self._was_rotated(entry)))

    def _may_replace(self, entry: Entry, source: File, relation: contents.Relation) -> bool:
        """Steps that it holds for other sources must be there to be read again."""
        others = (e for e in self._editor.ledger.entries.values() if entry.number in e.leans_on)
        if relation != "other":
            reason = f"is {relation}"
        elif gone := next((each for each in others if not self._is_at_hand(each)), None):
            reason = f"had steps of {gone.name} too, which cannot be read again"
        else:
            return True
        warn(UserWarning(f"{source.name} {reason}, so the rows that it had are kept"))
        return False

    def _is_at_hand(self, entry: Entry) -> bool:
        return entry.identity in self._given and self._holds(self._given[entry.identity], entry)

    def _fresh(self, source: File, identity: str, before: Entry | None) -> Entry:
        ledger, given = self._editor.ledger, self._settings.run
        number = ledger.next_source
        ledger.next_source += 1
        # `source` is part of the tables' key, so no two entries share a name.
        is_elsewhere = identity not in self._at
        names = source.name, *[printable(identity)] * is_elsewhere, f"({number}) {source.name}"
        name = before.name if before else next(n for n in names if n not in self._names)
        self._names.add(name)
        run, has_given_run = given or source.run, bool(given)
        if before and before.stored and not given:
            run, has_given_run = before.run, before.has_given_run
        place = before.place if before else number
        return Entry(number, place, name, run, has_given_run, identity, time.time())

    def _reopened(self, file: TraceFile) -> TraceFile:
        file.close()
        return TraceFile(file.source, self._options, is_growing=file.cutter.is_growing)

    def _going_on(self, known: Match, source: File, identity: str) -> Match:
        """The same match, unless the entry's rows must be made afresh."""
        entry, state = known.entry, known.state
        if self._must_be_read_again(entry):
            state = "new" if entry.is_removed else "rewritten"
            if entry.number in self._damaged:
                warn(UserWarning(f"the rows of {entry.name} were damaged, and are mended"))
        elif not _is_alone_no_more(known):
            return known._replace(entry=entry._replace(identity=identity))
        planes = contents.planes(known.file, self._options)
        fresh = self._fresh(source, identity, entry)._replace(planes=planes)
        return Match(self._reopened(known.file), fresh, state, entry.number)

    def _match(self, file: TraceFile, source: File, identity: str, follows_a_gap: bool) -> Match:
        here = self._at.get(identity)
        if here and here.number in self._claimed:
            # It has been found elsewhere.
            here = None
        if here and here.stored and passes(file, here):
            return self._going_on(Match(file, here, "known"), source, identity)
        displaced = here and here._replace(identity="", signature=None)
        if moved := self._moved(source, identity, file.cutter.is_growing):
            file.close()
            return self._going_on(moved, source, identity)._replace(displaced=displaced)
        planes = contents.planes(file, self._options)
        if here and here.stored:
            file = self._reopened(file)
        kin = self._kin(file, source, identity, planes) or self._twin(
            file, source, identity, planes
        )
        if kin:
            is_here = here and here.number in (kin.replaces, kin.entry.number)
            return kin if is_here else kin._replace(displaced=displaced)
        if not (here and here.stored):
            fresh = self._fresh(source, identity, here)._replace(planes=planes)
            return Match(file, fresh, "new", here and here.number)
        if not (follows_a_gap or self._is_unrelated(here, source)):
            replaces = self._settings.replaces
            relation = contents.relation(self._editor, here, source, self._options, replaces)
            if relation == "longer" or (replaces and self._may_replace(here, source, relation)):
                fresh = self._fresh(source, identity, here)._replace(planes=planes)
                state: _State = "rewritten" if relation == "other" else "known"
                return Match(file, fresh, state, here.number)
            if relation == "cut short":
                return self._lesser(file, source, identity, here)
        leans_on = (here.number,) * bool(planes)
        fresh = self._fresh(source, identity, None)._replace(planes=planes, leans_on=leans_on)
        return Match(file, fresh, "new", displaced=displaced)

    def _lesser(self, file: TraceFile, source: File, identity: str, whole: Entry) -> Match:
        """A source that was cut keeps its path, for when it is whole again."""
        if whole.identity != identity:
            whole = self._fresh(source, identity, None)._replace(leans_on=(whole.number,))
        return Match(file, whole, "known", is_lesser=True)

    def _kin(
        self, file: TraceFile, source: File, identity: str, planes: tuple[int, ...]
    ) -> Match | None:
        """For a profile of which the dataset has a copy with more of its planes, or with fewer."""
        own = set(planes)
        alike = {e.number: e for plane in planes for e in self._by_plane.get(plane, ())}
        for entry in sorted(alike.values(), key=lambda entry: -len(entry.planes)):
            is_within = own.issubset(entry.planes)
            if entry.number in self._replaced or not (is_within or own.issuperset(entry.planes)):
                continue
            if not (self._is_of_run(entry, source) or self._has_left(entry, identity)):
                continue
            if is_within:
                if len(own) < len(entry.planes):
                    warn(UserWarning(f"{source.name} is a cut or damaged copy of {entry.name}"))
                return self._lesser(file, source, identity, entry)
            # One that came in this very ingest may be in the same part, and so keeps its name.
            is_stored = entry.number in self._editor.ledger.entries
            fresh = self._fresh(source, identity, entry if is_stored else None)
            is_removed = entry.is_removed and not self._settings.restores
            fresh = fresh._replace(planes=planes, is_removed=is_removed)
            return Match(file, fresh, "known", entry.number)
        return None

    def _twin(
        self, file: TraceFile, source: File, identity: str, planes: tuple[int, ...]
    ) -> Match | None:
        """For a profile whose JSON trace is in the dataset, or the other way round."""
        if not (planes and (own := Version.of(identity))):
            return None
        for version, entry in self._versions.get(own.folder, ()):
            is_twin = own.outranks(version) or version.outranks(own)
            if not is_twin or entry.number in self._replaced or not entry.stored:
                continue
            if not self._holds(File(entry.identity, entry.identity), entry):
                continue
            if version.outranks(own) or not contents.is_sound(source, self._options):
                return self._lesser(file, source, identity, entry)
            fresh = self._fresh(source, identity, None)._replace(planes=planes)
            return Match(file, fresh._replace(is_removed=entry.is_removed), "known", entry.number)
        return None

    def match(self, file: TraceFile, identity: str, *, follows_a_gap: bool = False) -> Match:
        """Closes the file if it gives another. `follows_a_gap`: its path was seen to be empty."""
        assert isinstance(file.source, File)
        is_timeline = bool(file.layout and file.layout.format == "chrome")
        match = self._match(file, file.source, identity, follows_a_gap)
        self._at[identity] = entry = match.entry._replace(is_timeline=is_timeline)
        self._claimed.update([entry.number, match.replaces or 0])
        self._replaced.add(match.replaces)
        self._note_planes(entry)
        return match._replace(entry=entry)
