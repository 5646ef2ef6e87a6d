"""A sliding buffer over a stream of bytes."""

from __future__ import annotations

import io
import os
from collections.abc import Callable
from typing import IO

CHUNK_BYTES = 256 << 10
# No single read from a pipe is sized by what a header claims.
_LARGEST_READ = 4 << 20
# Enough to hold the next record's header, which then sizes the next read.
_LOOKAHEAD_BYTES = 32


class Window:
    """`data[at:]` has been read and not yet used. `read(size)` gives b"" only at the end."""

    def __init__(self, read: Callable[[int], bytes], offset: int = 0) -> None:
        self._read = read
        self._base = offset
        self.data = b""
        self.at = 0
        self.is_abandoned = False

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
        gathered = None
        size = self.available
        while size < count and not self.is_abandoned:
            chunk = self._read(
                min(max(count - size + _LOOKAHEAD_BYTES, CHUNK_BYTES), _LARGEST_READ)
            )
            if not chunk:
                break
            if gathered is None:
                gathered = io.BytesIO()
                gathered.write(memoryview(self.data)[self.at :])
            size += gathered.write(chunk)
        if gathered:
            self._replace(gathered.getvalue())
        return size >= count

    def may_hold(self, count: int) -> bool:
        """False if the stream is known to end within `count` bytes."""
        return True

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

    def fill(self, count: int) -> bool:
        if self.available < count and (left := self._left()) > self.available:
            size = min(max(count + _LOOKAHEAD_BYTES, CHUNK_BYTES), left)
            self.rewind(self.offset)
            self.file.seek(self.offset)
            self.data = self.file.read(size)
            # Linux gives a little under 2 GiB at most.
            while len(self.data) < size and (more := self.file.read(size - len(self.data))):
                self.data += more
        return self.available >= count

    def rewind(self, offset: int) -> bool:
        self._base, self.data, self.at = offset, b"", 0
        return True
