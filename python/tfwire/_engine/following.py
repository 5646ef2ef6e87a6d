"""Reads files and directories while they are being written, by polling.

Polling is the one way that also works on network file systems. A file is open only while it is
being read, so a directory of any size needs one descriptor.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator

from tfwire._containers.documents import DocumentCutter
from tfwire._containers.files import TraceFile, refusal_as_damage
from tfwire._containers.options import Options
from tfwire._containers.pieces import Block, Damage, Piece, warn
from tfwire._engine.streaming import refuse_dataset, stream_pieces
from tfwire._errors import FormatError, TruncatedError
from tfwire._formats.recognition import expand
from tfwire._formats.stepstats import unpack
from tfwire._sources.kinds import Dataset, File, Source, SourceLike
from tfwire._sources.window import FileWindow

_POLL_SECONDS = 0.2
# In a very large directory, looking is kept to this share of the time.
_BUSY_SHARE = 0.05
# A write may not move a coarse timestamp, so a file is read again for this long after one does.
_SETTLE_SECONDS = 2.0
_SAMPLE_BYTES = 1024
# A file of fewer bytes may yet prove to be a trace.
_TELLING_BYTES = 64

# Is called before a file is first read, and again if it was rewritten. It may move the file on
# past records that were read before, or give another open file in its place.
Opened = Callable[[TraceFile], TraceFile]


class _Followed:
    """One file, and how far it has been read."""

    def __init__(self, source: File, options: Options, opened: Opened) -> None:
        self.source, self._options, self._opened = source, options, opened
        self.file: TraceFile | None = None
        self.inode = 0
        self.changed_at = 0.0
        self._status: tuple[int, ...] = ()
        # The first and last bytes that were used, which a rewrite would change.
        self._sample = (b"", b"")
        self.is_stranger = False

    def poll(self, is_final: bool) -> Iterator[Piece]:
        status = os.stat(self.source.location)
        seen = (status.st_ino, status.st_size, status.st_mtime_ns)
        has_changed, self._status, self.inode = seen != self._status, seen, status.st_ino
        if has_changed:
            self.changed_at = time.monotonic()
        is_settled = time.monotonic() - self.changed_at > _SETTLE_SECONDS
        if not (has_changed or is_final) and (is_settled or self.is_stranger):
            return
        try:
            yield from self._read(status.st_size, has_changed, is_final)
        finally:
            if self.file:
                self.file.close()

    def begins_as(self, other: File) -> bool:
        with other.open() as file:
            return bool(self._sample[0]) and file.read(len(self._sample[0])) == self._sample[0]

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
        if (head, tail) != self._sample:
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
            self.is_stranger = False
            yield from self._pieces(file, has_changed, is_final)
            self._sample = self._take_sample(file)

    def _open(self, is_final: bool) -> TraceFile | None:
        """None until the file has a good record: before that, its format could be mistaken."""
        if not (is_final or any(self._trial())):
            return None
        return self._opened(TraceFile(self.source, self._options, is_growing=True))

    def _trial(self) -> Iterator[bool]:
        """Reads the file as if it were finished, and says of each piece whether it is good."""
        with TraceFile(self.source, self._options._replace(skips_damage=True)) as trial:
            for piece in trial.cutter.pieces():
                if isinstance(piece, Block):
                    yield from (
                        not isinstance(r, Damage) and r.span.stop > r.span.start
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

    def __init__(
        self, source: SourceLike, options: Options, opened: Opened = lambda file: file
    ) -> None:
        self._items = list(source) if isinstance(source, (list, tuple)) else [source]
        self._options, self._opened = options, opened
        self._files: dict[str, _Followed] = {}
        self._looking_seconds = 0.0
        # Bytes, pipes and messages cannot grow. They are read once, first.
        self._fixed: list[Source] = []
        for each in expand(self._items, may_match_nothing=True):
            if isinstance(each, Dataset):
                raise refuse_dataset(each)
            if isinstance(each, File) and each.is_remote:
                raise ValueError(f"{each.name}: only local files can be followed")
            if not (isinstance(each, File) and each.is_rereadable):
                self._fixed.append(each)

    def _look(self) -> list[_Followed]:
        started, present = time.process_time(), dict[str, File]()
        for item in self._items:
            try:
                found = (
                    expand(item, may_match_nothing=True)
                    if isinstance(item, (str, os.PathLike))
                    else []
                )
            except FileNotFoundError:
                continue
            present |= {f.location: f for f in found if isinstance(f, File) and f.is_rereadable}
        gone = {f.inode: location for location, f in self._files.items() if location not in present}
        for location, source in present.items():
            if location not in self._files:
                self._files[location] = self._renamed(source, gone) or _Followed(
                    source, self._options, self._opened
                )
        self._looking_seconds = time.process_time() - started
        return [self._files[location] for location in present]

    def _renamed(self, source: File, gone: dict[int, str]) -> _Followed | None:
        """The file that this one was until it was renamed. It keeps its first name in steps."""
        try:
            old_location = gone.pop(os.stat(source.location).st_ino)
            # A deleted file's inode is soon used again.
            if not self._files[old_location].begins_as(source):
                return None
        except (KeyError, FileNotFoundError):
            return None
        followed = self._files.pop(old_location)
        followed.source.location = source.location
        return followed

    def poll(self, is_final: bool = False) -> Iterator[Piece]:
        fixed, self._fixed = self._fixed, []
        yield from stream_pieces(fixed, self._options)
        for followed in self._look():
            try:
                yield from followed.poll(is_final)
            except FileNotFoundError:
                continue

    def rounds(self, idle_timeout: float | None) -> Iterator[Iterator[Piece]]:
        """A poll after each pause, until no file has changed for `idle_timeout` seconds."""
        started = time.monotonic()
        while True:
            polled = time.monotonic()
            yield self.poll()
            # Time that the consumer took is not idle time: files may have changed during it.
            idle = polled - max(
                [started, *(f.changed_at for f in self._files.values() if not f.is_stranger)]
            )
            if idle_timeout is not None and idle >= idle_timeout:
                yield self.poll(is_final=True)
                return
            time.sleep(max(_POLL_SECONDS, self._looking_seconds / _BUSY_SHARE))
