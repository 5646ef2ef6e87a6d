"""Reads files and directories while they are being written, by polling.

Polling is the one way that also works on network file systems. A file is open only while it is
being read, so a directory of any size needs one descriptor.
"""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count

from tfwire._containers.documents import DocumentCutter
from tfwire._containers.options import Options
from tfwire._containers.pieces import Block, Damage, Piece, warn
from tfwire._engine.streaming import refuse_dataset, stream_pieces
from tfwire._errors import FormatError, TruncatedError
from tfwire._formats.opening.copies import Copies
from tfwire._formats.opening.files import TraceFile, refusal_as_damage, unreadable
from tfwire._formats.recognition import expand
from tfwire._formats.registry import plan, unpack
from tfwire._formats.units import Unpacked
from tfwire._formats.xspace.file import ProfileCutter, ends_with_its_host
from tfwire._schema.columns import Request
from tfwire._sources.kinds import Dataset, File, Source, SourceLike
from tfwire._sources.window import FileWindow

_POLL_SECONDS = 0.2
# In a very large directory, looking is kept to this share of the time.
_BUSY_SHARE = 0.05
# A write may not move a coarse timestamp, so a file is read again for this long after one does.
_SETTLE_SECONDS = 2.0
_LONGEST_PAUSE_SECONDS = 60
_SAMPLE_BYTES = 1024
# A file of fewer bytes may yet prove to be a trace.
_TELLING_BYTES = 64
_COMPRESSED = (".gz", ".zst")

# Is called before a file is first read, and in place of a warning if it was rewritten. It may move
# the file on past records that were read before, or give another open file in its place.
Opened = Callable[["Followed", TraceFile], TraceFile]
_Inode = tuple[int, int]
_NUMBERS = count()


def _inode(path: str) -> _Inode | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


class Followed:
    """One file, and how far it has been read."""

    def __init__(self, source: File, options: Options, opened: Opened | None) -> None:
        self.source, self._options, self._opened = source, options, opened
        self.file: TraceFile | None = None
        self.inode: _Inode | None = None
        self.number = next(_NUMBERS)
        # Its path is empty now; has been since it was last read; or went to a renamed file.
        self.is_absent = self.was_absent = self.is_dropped = False
        # It was renamed to a path that was not asked for.
        self.has_strayed = False
        self._is_refused = self._is_waiting = False
        self.changed_at = 0.0
        self._status: tuple[int, ...] = ()
        # The first and last bytes that were used, which a rewrite would change.
        self._sample = (b"", b"")
        self.is_stranger = False

    def poll(self, is_final: bool) -> Iterator[Piece]:
        """A file that cannot be read is reported once, and tried again each time."""
        try:
            yield from self._poll(is_final)
            self._is_refused = False
        except FileNotFoundError:
            pass
        except OSError as error:
            if not (self.source.found_by and self._options.skips_damage):
                raise
            if not self._is_refused:
                self._is_refused = True
                yield unreadable(self.source.name, error)

    def _poll(self, is_final: bool) -> Iterator[Piece]:
        if self.source.failure:
            raise self.source.failure.with_traceback(None)
        status = os.stat(self.source.location)
        if (status.st_dev, status.st_ino) != self.inode:
            # It has just been renamed or replaced, and the next look will tell which.
            return
        seen = (status.st_ino, status.st_size, status.st_mtime_ns)
        has_changed, self._status = seen != self._status, seen
        if has_changed:
            self.changed_at = time.monotonic()
        is_settled = time.monotonic() - self.changed_at > _SETTLE_SECONDS
        is_due = self._is_waiting and self._is_abandoned
        if not (has_changed or is_final or self._is_refused or is_due) and (
            is_settled or self.is_stranger
        ):
            return
        self._is_waiting = False
        try:
            yield from self._read(status.st_size, has_changed, is_final)
        finally:
            if self.file:
                self.file.close()

    @property
    def _is_abandoned(self) -> bool:
        """A profile with no host's name may be whole, or its writer may be between two planes."""
        return time.time() - self._status[-1] / 1e9 > _LONGEST_PAUSE_SECONDS

    def restart(self) -> None:
        """Takes whatever is at the path for a new file."""
        self.file, self._sample = None, (b"", b"")

    def begins_as(self, other: File) -> bool:
        with suppress(OSError), other.open() as file:
            return bool(self._sample[0]) and file.read(len(self._sample[0])) == self._sample[0]
        return False

    def _take_sample(self, file: TraceFile) -> tuple[bytes, bytes]:
        assert isinstance(file.raw, FileWindow)
        raw, size = file.raw.file, min(_SAMPLE_BYTES, file.raw.offset)
        raw.seek(0)
        head = raw.read(size)
        raw.seek(file.raw.offset - size)
        return head, raw.read(size)

    def _resume(self, file: TraceFile, size: int) -> bool:
        """False while a new copy of the file has yet to reach the place where reading stopped."""
        file.reopen()
        head, tail = self._take_sample(file)
        if size < file.raw.offset and self._sample[0].startswith(head):
            return False
        # What is added to a profile changes all of it, and what is added to a message may too.
        is_message = file.layout and file.layout.format in ("binary", "text")
        is_retaken = isinstance(file.cutter, ProfileCutter) or (is_message and self._opened)
        has_grown = is_retaken and file.cutter.record and size > file.raw.offset
        if (head, tail) != self._sample or has_grown:
            if not self._opened:
                warn(UserWarning(f"{self.source.name} was rewritten, so it is read from its start"))
            file.close()
            self.file = None
        return True

    def _read(self, size: int, has_changed: bool, is_final: bool) -> Iterator[Piece]:
        if self.file and not self._resume(self.file, size):
            return
        if not self.file:
            try:
                self.file = self._open(is_final)
            except FormatError as error:
                self.is_stranger = True
                if self.source.found_by:
                    yield from filter(None, [is_final and refusal_as_damage(self.source, error)])
                elif is_final or (not has_changed and size >= _TELLING_BYTES):
                    raise
                else:
                    self.is_stranger = False
        if file := self.file:
            self.is_stranger = self.was_absent = False
            yield from self._pieces(file, has_changed, is_final)
            self._sample = self._take_sample(file)

    def _open(self, is_final: bool) -> TraceFile | None:
        """None until the file has a good record: before that, its format could be mistaken."""
        if not (is_final or any(self._trial())):
            return None
        file = TraceFile(self.source, self._options, is_growing=True)
        return self._opened(self, file) if self._opened else file

    def _trial(self) -> Iterator[bool]:
        """Reads the file as if it were finished, and says of each piece whether it is good."""
        with TraceFile(self.source, self._options._replace(skips_damage=True)) as trial:
            for piece in trial.cutter.pieces():
                if isinstance(piece, Block) and piece.message == "XSpace":
                    # An ingest can replace the rows that it took too soon, and a reader cannot.
                    if not (self._opened or ends_with_its_host(piece) or self._is_abandoned):
                        self._is_waiting = True
                        yield False
                        continue
                    # Making its steps' messages would take far longer than finding them.
                    units = plan(piece, Request.of({"steps": ["record"]}), 1)
                    found = (each for unit in units for each in unit.decode())
                    yield not any(isinstance(each, Damage) for each in found)
                elif isinstance(piece, Block):
                    yield from (
                        isinstance(r, Unpacked) and r.span.stop > r.span.start
                        for r in unpack(piece)
                    )
                elif isinstance(piece, Damage):
                    yield False

    def _pieces(self, file: TraceFile, has_changed: bool, is_final: bool) -> Iterator[Piece]:
        yield from file.cutter.pieces()
        is_document = isinstance(file.cutter, DocumentCutter)
        if not (is_final or (is_document and not has_changed and self._ends_well(file))):
            return
        # A compressed stream that its writer has flushed and not closed has lost nothing.
        is_just_open = bool(file.compression) and not file.window.available
        file.set_growing(False)
        file.cutter.recovers = True
        for piece in file.cutter.pieces():
            if not isinstance(piece, Damage) or (
                is_document and not isinstance(piece.error, TruncatedError)
            ):
                yield piece
            elif not is_just_open:
                # What was still waiting at the end is unfinished, which is no reason to raise.
                warn(piece.warning())
        file.set_growing(True)

    def _ends_well(self, file: TraceFile) -> bool:
        """A document has no end mark. It is taken once it has stopped changing and it parses."""
        return file.window.fill(1) and [False, *self._trial()][-1]


class Follower:
    """Gives what is new at each `poll`."""

    def __init__(self, source: SourceLike, options: Options, opened: Opened | None = None) -> None:
        self._items = list(source) if isinstance(source, (list, tuple)) else [source]
        self._options, self._opened = options, opened
        self._files: dict[str, Followed] = {}
        self._looking_seconds, self._copies = 0.0, Copies((), options, more_may_come=True)
        # Bytes, pipes and messages cannot grow. They are read once, first.
        self.fixed: list[Source] = []
        for each in expand(self._items, may_match_nothing=True):
            if isinstance(each, Dataset):
                raise refuse_dataset(each)
            if isinstance(each, File) and each.is_remote:
                raise ValueError(f"{each.name}: only local files can be followed")
            if not (isinstance(each, File) and each.is_rereadable):
                self.fixed.append(each)

    def _present(self) -> dict[str, tuple[File, _Inode]]:
        """The files that are there now. Of several paths to one file, the first is taken."""
        found: list[Source] = []
        for item in self._items:
            if isinstance(item, (str, os.PathLike)):
                with suppress(FileNotFoundError):
                    found += expand(item, may_match_nothing=True)
        found += [each.source._replace() for each in self._files.values() if each.has_strayed]
        files = [each for each in found if isinstance(each, File)]
        present: dict[str, tuple[File, _Inode]] = {}
        owners: dict[_Inode, str] = {}
        # A path that is followed already goes before any other to its file.
        for file in sorted(files, key=lambda each: each.location not in self._files):
            if inode := (-1, hash(file.location)) if file.failure else _inode(file.location):
                owner = owners.setdefault(inode, file.location)
                if owner == file.location or os.path.realpath(owner) != os.path.realpath(
                    file.location
                ):
                    present.setdefault(file.location, (file, inode))
        return {file.location: present[file.location] for file in files if file.location in present}

    def _strays(self, left: dict[_Inode, Followed]) -> Iterator[tuple[File, _Inode]]:
        """Files that were renamed within their folders, to names that were not asked for."""
        for folder in {os.path.dirname(each.source.location) for each in left.values()}:
            with suppress(OSError):
                for path in (os.path.join(folder, name) for name in os.listdir(folder)):
                    if (inode := _inode(path)) and inode in left:
                        yield left[inode].source._replace(location=path), inode

    def look(self) -> list[Followed]:
        """The files to poll. One that was renamed goes on, and keeps its first name in steps."""
        started, present = time.process_time(), self._present()
        inodes = {location: inode for location, (_, inode) in present.items()}
        stayed = {f.inode for location, f in self._files.items() if inodes.get(location) == f.inode}
        left = {f.inode: f for f in self._files.values() if f.inode and f.inode not in stayed}
        seen = set(inodes.values())
        unseen = {i: each for i, each in left.items() if i not in seen and not each.is_absent}
        strays = {file.location: (file, inode) for file, inode in self._strays(unseen)}
        renamed = {
            location: left.pop(inode)
            for location, (file, inode) in (present | strays).items()
            # A deleted file's inode is soon used again.
            if inode in left and left[inode].begins_as(file)
        }
        for each in renamed.values():
            del self._files[each.source.location]
        for location, each in renamed.items():
            if location in self._files:
                self._files[location].is_dropped = True
            self._files[location], each.source.location = each, location
            each.has_strayed = location in strays
            present[location] = present.get(location) or strays[location]
        for location, each in self._files.items():
            each.is_absent = location not in present
            each.was_absent |= each.is_absent
        for location, (file, inode) in present.items():
            if location not in self._files:
                self._files[location] = Followed(file, self._options, self._opened)
            self._files[location].inode = inode
        self._looking_seconds = time.process_time() - started
        return [self._files[each] for each in present if not self._is_being_compressed(each)]

    def _is_being_compressed(self, location: str) -> bool:
        """Whether this is a new `X.gz` beside `X`, which gzip deletes when it has finished."""
        stem, suffix = os.path.splitext(location)
        own, original = self._files[location], self._files.get(stem)
        if suffix not in _COMPRESSED or own.file or not (original and original.file):
            return False
        try:
            return not original.is_absent and (
                time.time() - os.stat(location).st_ctime < _SETTLE_SECONDS
            )
        except OSError:
            return True

    def poll(self, is_final: bool = False) -> Iterator[Piece]:
        fixed, self.fixed = self.fixed, []
        yield from stream_pieces(fixed, self._options)
        for followed in self.look():
            for piece in followed.poll(is_final):
                sieve = followed.file and self._copies.sieve(followed.file, followed.number)
                yield from sieve(piece) if sieve and isinstance(piece, Block) else [piece]

    def turns(self, idle_timeout: float | None) -> Iterator[bool]:
        """Says when to poll, and which poll is the last: no file has changed for `idle_timeout`."""
        started = time.monotonic()
        while True:
            polled = time.monotonic()
            yield False
            # Time that the consumer took is not idle time: files may have changed during it.
            idle = polled - max(
                [started, *(f.changed_at for f in self._files.values() if not f.is_stranger)]
            )
            if idle_timeout is not None and idle >= idle_timeout:
                yield True
                return
            time.sleep(max(_POLL_SECONDS, self._looking_seconds / _BUSY_SHARE))

    def rounds(self, idle_timeout: float | None) -> Iterator[Iterator[Piece]]:
        """A poll after each pause."""
        return map(self.poll, self.turns(idle_timeout))
