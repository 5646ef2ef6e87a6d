"""Lets workers read and checksum their own ranges of a local TFRecord file.

The planner only looks for headers, and trusts that whole, good records lie between them. Each
worker checks that, and learns from the one before it which record it begins with. At the first
range that is not so, all later ones come to nothing, and the cutter takes over there. So damage is
found, worded and passed in one place, whatever the number of threads.
"""

from __future__ import annotations

import os
import sys
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import suppress

from tfwire._backend import primitives
from tfwire._containers.pieces import Block, Piece
from tfwire._containers.records import TfRecordCutter
from tfwire._schema.records import FOOTER_BYTES, HEADER_BYTES
from tfwire._sources.window import FileWindow
from tfwire._structs import NamedTuple

# A range's bytes are still in the cache when its columns are filled.
EXTENT_BYTES = 1 << 20
# A larger record is left to the cutter, and then shared among the threads.
_LONGEST_BYTES = 8 << 20
# Where records are smaller than this, searching for a header is quicker than hopping to it.
_HOP_BYTES = 16 << 10


class _Reached(NamedTuple):
    """How far the ranges so far were sound, and whether all of them were."""

    offset: int
    record: int
    is_sound: bool = True

    def check(self) -> _Reached:
        return self


class Extent:
    """A range of a file, which any thread may load. `before` is what precedes it."""

    def __init__(
        self, cutter: TfRecordCutter, window: FileWindow, span: range, before: Extent | _Reached
    ) -> None:
        self._cutter, self._window, self._before = cutter, window, before
        self._offset, self.size = span.start, len(span)
        self._lock, self._blocks = threading.Lock(), list[Block]()
        self.reached: _Reached | None = None

    def _read(self) -> _Reached:
        data, count = b"", 0
        # The cutter will meet an error again, and raise it in its place.
        with suppress(OSError, ValueError):
            data = os.pread(self._window.file.fileno(), self.size, self._offset)
            framed = primitives.frame(data, 0, "tfrecord", self._cutter.limit, sys.maxsize)
            count = framed.records if framed.end == self.size else 0
        # This also lets go of the earlier extents.
        before = self._before = self._before.check()
        if not (before.is_sound and count):
            return before._replace(is_sound=False)
        block = self._cutter.block(data, (0, self.size, count), before.record, self._offset)
        self._blocks = list(self._cutter.sifted([block]))
        return _Reached(self._offset + self.size, before.record + count)

    def check(self) -> _Reached:
        """The first thread to ask reads the range."""
        with self._lock:
            self.reached = self.reached or self._read()
            return self.reached

    def load(self) -> list[Block]:
        """The records, if they and all before them are good. They are given once."""
        self.check()
        blocks, self._blocks = self._blocks, []
        return blocks


def _find_header(descriptor: int, offset: int, limit: int) -> int | None:
    size = _HOP_BYTES
    while offset < limit and len(data := os.pread(descriptor, size, offset)) >= HEADER_BYTES:
        if (found := primitives.find_header(data, 0)) is not None:
            return offset + found
        offset, size = offset + len(data) - HEADER_BYTES + 1, 2 * size
    return None


def _end(descriptor: int, start: int, file_size: int) -> int:
    """Where a range from `start` seems to end between records. It may be empty."""
    # Ranges shrink toward the file's end, so that the threads finish together.
    wanted = EXTENT_BYTES // (1 if file_size - start > 4 * EXTENT_BYTES else 2)
    end, small = start, 0
    while end - start < wanted and end < file_size:
        header = os.pread(descriptor, HEADER_BYTES, end)
        size = HEADER_BYTES + int.from_bytes(header[:8], "little") + FOOTER_BYTES
        if size > _LONGEST_BYTES or end + size > file_size:
            break
        end, small = end + size, small + 1 if size < _HOP_BYTES else 0
        if small > 3:
            target = max(start + wanted, end)
            is_last = target + wanted >= file_size
            found = (
                file_size if is_last else _find_header(descriptor, target, target + _LONGEST_BYTES)
            )
            return found or end
    return end


def _extents(cutter: TfRecordCutter, window: FileWindow) -> Iterator[Extent]:
    """Leaves the cutter after the last range that was sound."""
    descriptor, start = window.file.fileno(), window.offset
    file_size = os.fstat(descriptor).st_size
    checked, unchecked = _Reached(start, cutter.record), deque[Extent]()
    while checked.is_sound and (end := _end(descriptor, start, file_size)) > start:
        before = unchecked[-1] if unchecked else checked
        unchecked.append(Extent(cutter, window, range(start, end), before))
        window.rewind(start := end)
        yield unchecked[-1]
        while unchecked and unchecked[0].reached:
            checked = unchecked.popleft().check()
    for extent in unchecked:
        checked = extent.check()
    offset, cutter.record, _ = checked
    if offset != window.offset:
        window.rewind(offset)


def delegated(cutter: TfRecordCutter, window: FileWindow) -> Iterator[Piece | Extent]:
    """What `cutter.pieces` gives, with extents in place of most blocks after the first."""
    planned = 0
    while True:
        for piece in cutter.pieces():
            yield piece
            # No range is planned twice, so much damage costs at most one more reading of the file.
            if isinstance(piece, Block) and window.offset >= planned:
                break
        else:
            return
        for extent in _extents(cutter, window):
            planned = window.offset
            yield extent
