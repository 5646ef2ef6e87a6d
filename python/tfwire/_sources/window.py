"""A sliding buffer over a stream of bytes."""

from __future__ import annotations

import io
import os
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import IO, Any

from tfwire._backend import primitives
from tfwire._threads import side_by_side

CHUNK_BYTES = 256 << 10
# No single read from a pipe is sized by what a header claims.
_LARGEST_READ = 4 << 20
# Enough to hold the next record's header, which then sizes the next read.
_LOOKAHEAD_BYTES = 32
_SHARED_READ = 8 << 20


class Window:
    """`data[at:]` has been read and not yet used. `read(size)` gives b"" only at the end."""

    def __init__(self, read: Callable[[int], bytes], offset: int = 0) -> None:
        self._read = read
        self._base = offset
        self.data = b""
        self.at = 0
        self.is_abandoned = False
        # How many threads may share the reading and the checking of a huge record.
        self.threads = 1

    @property
    def offset(self) -> int:
        """The position of `at` in the stream."""
        return self._base + self.at

    @property
    def available(self) -> int:
        return len(self.data) - self.at

    def _replace(self, data: bytes) -> None:
        self._base, self.data, self.at = self.offset, data, 0

    def fill(self, count: int) -> bool:
        """Makes `count` bytes available, or all that there are. True if that is enough."""
        chunks = self._chunks(count - self.available)
        if first := next(chunks, b""):
            parts = chain([self.data[self.at :], first], chunks)
            if count <= _LARGEST_READ:
                self._replace(b"".join(parts))
            else:
                # A join would hold a huge record twice.
                (gathered := io.BytesIO()).writelines(parts)
                self._replace(gathered.getvalue())
        return self.available >= count

    def _chunks(self, missing: int) -> Iterator[bytes]:
        while missing > 0 and not self.is_abandoned:
            size = min(max(missing + _LOOKAHEAD_BYTES, CHUNK_BYTES), _LARGEST_READ)
            if not (chunk := self._read(size)):
                return
            missing -= len(chunk)
            yield chunk

    def may_hold(self, count: int) -> bool:
        """False if the stream is known to end within `count` bytes."""
        return True

    def is_spent(self) -> bool:
        """Whether the stream ends here."""
        return not (self.surely_holds(1) or self.fill(1))

    def surely_holds(self, count: int) -> bool:
        """True if the stream is known to have `count` more bytes."""
        return count <= self.available

    def peek(self, count: int) -> bytes:
        """The next `count` bytes, or all that there are."""
        self.fill(count)
        return self.data[self.at : self.at + count]

    def take(self, count: int) -> bytes:
        """Uses up to `count` bytes, and waits for no more than one."""
        self.fill(1)
        taken = self.data[self.at : self.at + count]
        self.at += len(taken)
        return taken

    def abandon(self) -> None:
        """Ends the stream here, passing as much of it as is known."""
        self.at, self.is_abandoned = len(self.data), True

    def rewind(self, offset: int) -> bool:
        """Forgets what was read from `offset` on, to read it afresh. False if it cannot."""
        return False


def prompt_read(file: Any) -> Any:
    """The method that gives what a pipe has. `read` waits for the whole size, past a signal too."""
    return file.read1 if isinstance(file, (io.BufferedReader, io.BufferedRWPair)) else file.read


def _read_on_threads(descriptor: int, offset: int, size: int, threads: int) -> bytes:
    """Faulting in the pages takes most of the time. BytesIO lends its bytes without a copy."""
    buffer, share = io.BytesIO(primitives.blank_bytes(size)), max(-(-size // threads), _SHARED_READ)
    # Linux gives a little under 2 GiB at most.
    starts = range(0, size, share := min(share, 1 << 30))
    with buffer.getbuffer() as view:

        def read(at: int) -> int:
            with view[at : at + share] as part:
                return at + os.preadv(descriptor, [part], offset + at)

        ends = side_by_side(*(partial(read, at) for at in starts))
    # The file may have shrunk.
    buffer.truncate(next((e for e, at in zip(ends, starts, strict=True) if e < at + share), size))
    return buffer.getvalue()


class FileWindow(Window):
    """A window on a local file. It reads a record's start again, which is cheaper than a join."""

    def __init__(self, file: IO[bytes], offset: int = 0) -> None:
        super().__init__(file.read, offset)
        self.file = file

    def _left(self) -> int:
        return self.file.seek(0, os.SEEK_END) - self.offset

    def may_hold(self, count: int) -> bool:
        return count <= self._left()

    surely_holds = may_hold

    def abandon(self) -> None:
        self.rewind(self.offset + self._left())

    @property
    def reads_anywhere(self) -> bool:
        """Whether threads, and a forked child, can read without moving one another's position."""
        return isinstance(self.file, io.FileIO) and hasattr(os, "preadv")

    def _read_here(self, size: int) -> bytes:
        if self.reads_anywhere and size > _SHARED_READ and self.threads > 1:
            return _read_on_threads(self.file.fileno(), self.offset, size, self.threads)
        data = b""
        # Linux gives a little under 2 GiB at most.
        while len(data) < size and (
            more := self._read_at(self.offset + len(data), size - len(data))
        ):
            data += more
        return data

    def _read_at(self, offset: int, size: int) -> bytes:
        if self.reads_anywhere:
            return os.pread(self.file.fileno(), size, offset)
        self.file.seek(offset)
        return self.file.read(size)

    def fill(self, count: int) -> bool:
        if self.available < count and (left := self._left()) > self.available:
            size = min(max(count + _LOOKAHEAD_BYTES, CHUNK_BYTES), left)
            self.rewind(self.offset)
            self.data = self._read_here(size)
        return self.available >= count

    def rewind(self, offset: int) -> bool:
        self._base, self.data, self.at = offset, b"", 0
        return True
