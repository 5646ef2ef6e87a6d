"""Cuts TFRecord and delimited streams into blocks, and finds the way back after damage."""

from __future__ import annotations

from collections.abc import Iterator

from tfwire._backend import primitives
from tfwire._containers.cutter import Cutter
from tfwire._containers.pieces import Damage, Piece
from tfwire._errors import ChecksumError, DecodeError, LimitError, TruncatedError
from tfwire._patterns import lazily
from tfwire._schema import wire
from tfwire._schema.records import (
    BAD_HEADER,
    BAD_PAYLOAD,
    FOOTER_BYTES,
    HEADER_BYTES,
    HOLE,
    MORE,
    TOO_LARGE,
)

# Bounds the objects that one block turns into.
_BLOCK_RECORDS = 4096
_SPARE_CHECK_BYTES = 32 << 20


class _RecordCutter(Cutter):
    _framing = ""
    # Bytes that were checked as part of records that proved bad.
    _wasted = 0

    @property
    def _is_wary(self) -> bool:
        """Rubbish full of false starts could make the search quadratic. This says that it has."""
        return self._wasted > _SPARE_CHECK_BYTES + 4 * self._window.offset

    def _frame(self, most: int) -> tuple[int, int, int, int]:
        data, at, threads = self._window.data, self._window.at, self._window.threads
        found = primitives.frame(data, at, self._framing, self.limit, most, threads)
        return found.end, found.records, found.stop, found.size

    def _explain(self, stop: int) -> tuple[type[DecodeError], str]:
        raise NotImplementedError

    def _skip(self, stop: int, size: int) -> bool:
        """Moves to the next record, and counts those passed. False if there is none."""
        raise NotImplementedError

    def _failure(self, stop: int, size: int) -> DecodeError:
        if stop == TOO_LARGE:
            return self._error(LimitError, self._options.over_limit(size))
        if stop == MORE:
            return self._error(TruncatedError, "the file ends inside a record")
        kind, reason = self._explain(stop)
        is_hole = self._window.data.startswith(HOLE, self._window.at)
        return self._error(kind, "there is a hole of zero bytes" if is_hole else reason)

    def pieces(self, until: int | None = None) -> Iterator[Piece]:
        window = self._window
        # Damage waits here for its end, so that a stretch of false starts is one loss.
        lost: Damage | None = None
        while (most := _BLOCK_RECORDS if until is None else until - self.record) > 0:
            end, count, stop, size = self._frame(min(most, _BLOCK_RECORDS))
            if count:
                yield from filter(None, [lost])
                start, offset, window.at, lost = window.at, window.offset, end, None
                block = self._block(window.data, (start, end, count), self._framing, offset)
                is_only = self.record == 1 and self.is_file and not self.is_growing
                yield block._replace(is_alone=True) if is_only and window.is_spent() else block
                if stop != MORE or self.record == until:
                    continue
            if stop == MORE and window.may_hold(size) and window.fill(size):
                continue
            if stop == MORE and self._stream_failed:
                damage = self._stream_damage()
            elif stop == MORE and (self.is_growing or not window.fill(1)):
                break
            elif not (self.recovers or self.is_growing):
                damage = Damage(self._failure(stop, size), 0)
            elif found := self._recover(stop, size):
                damage = found
            else:
                break
            lost = Damage(lost.error, lost.size + damage.size) if lost else damage
            if not self.recovers:
                yield lost
                return
        if self.is_growing:
            # Zeros at the end may yet be replaced by data.
            window.rewind(window.offset)
        yield from filter(None, [lost])

    def _recover(self, stop: int, size: int) -> Damage | None:
        """None if this may be the unfinished end of a growing file."""
        window, record = self._window, self.record
        error, start = self._failure(stop, size), window.offset
        self._wasted += size if stop == BAD_PAYLOAD else 0
        if not self._skip(stop, size) and self.is_growing and window.rewind(start):
            self.record = record
            return None
        return Damage(error, window.offset - start)

    def _slide(self, keep: int) -> bool:
        """Reads on, keeping the last few bytes. At the end, uses them up and gives False."""
        window = self._window
        window.at = max(window.at, len(window.data) - keep)
        if window.fill(window.available + 1):
            return True
        window.at = len(window.data)
        return False


class TfRecordCutter(_RecordCutter):
    """Resumes at the next header whose checksum holds."""

    _framing = "tfrecord"

    def _frame(self, most: int) -> tuple[int, int, int, int]:
        if not self._is_wary:
            return super()._frame(most)
        # A real payload holds no header, so one that does is dropped unchecked.
        data, at = self._window.data, self._window.at
        length = int.from_bytes(data[at : at + 8], "little")
        inner = primitives.find_header(data, at + HEADER_BYTES)
        if inner is not None and inner < at + HEADER_BYTES + length:
            return at, 0, BAD_HEADER, 0
        return super()._frame(1)

    def _explain(self, stop: int) -> tuple[type[DecodeError], str]:
        part = "length" if stop == BAD_HEADER else "payload"
        return ChecksumError, f"the checksum of a record's {part} is wrong"

    def _skip(self, stop: int, size: int) -> bool:
        window = self._window
        start, header = window.offset, window.peek(HEADER_BYTES)
        self.record += stop != BAD_HEADER
        # If bytes were dropped or inserted, the length is stale and may span good records.
        if stop == BAD_PAYLOAD:
            window.fill(size + HEADER_BYTES)
            following = window.data[window.at + size : window.at + size + HEADER_BYTES]
            if not following or primitives.find_header(following, 0) == 0:
                window.at += size
                return bool(following) or window.data[window.at - 1] != 0
        window.at += 1
        while (found := primitives.find_header(window.data, window.at)) is None:
            if not self._slide(HEADER_BYTES - 1):
                break
        else:
            window.at = found
        if stop == BAD_HEADER:
            # Where half of the header still agrees with the gap, the gap was one record.
            length = max(window.offset - start - HEADER_BYTES - FOOTER_BYTES, 1).to_bytes(
                8, "little"
            )
            checksum = primitives.masked_crc(length).to_bytes(4, "little")
            self.record += header[:8] == length or header[8:] == checksum
        return found is not None


class DelimitedCutter(_RecordCutter):
    """With no checksums to go by, resumes where a length is followed by a device's name."""

    _framing = "delimited"
    _LENGTH_BYTES = 5
    _START = lazily(rb"(?=\n[\x80-\xff]{0,4}[\0-\x7f]\n[\x80-\xff]{0,4}[\0-\x7f][/\n])")
    _NOT_ZERO = lazily(rb"[^\0]")

    def _explain(self, stop: int) -> tuple[type[DecodeError], str]:
        return DecodeError, "a record's length does not fit what follows it"

    def _is_record(self, ahead: int) -> bool:
        """Whether a record that is not empty, nor followed by rubbish, lies this far ahead."""
        window = self._window
        window.fill(ahead + 3 * self._LENGTH_BYTES)
        try:
            length, start = wire.read_prefix(window.data, window.at + ahead, len(window.data))
            first_field = wire.read_prefix(window.data, start + 1, len(window.data))[0]
        except wire.WireError:
            return False
        size = start + length - window.at
        is_likely = (
            first_field
            < length
            <= min(first_field + _SPARE_CHECK_BYTES, self._options.max_record_bytes)
        )
        if not is_likely or self._is_wary or not window.may_hold(size):
            return False
        self._wasted += length
        window.fill(size)
        found = primitives.frame(window.data, window.at + ahead, self._framing, 1 << 31, 2)
        return found.records > 0 and found.stop != BAD_PAYLOAD

    def _skip(self, stop: int, size: int) -> bool:
        window = self._window
        self.record += stop != BAD_HEADER
        if stop == BAD_PAYLOAD and self._is_record(size):
            window.at += size
            return True
        window.at += 1
        while stop == BAD_HEADER and not (found := self._NOT_ZERO.search(window.data, window.at)):
            if not self._slide(0):
                return False
        if stop == BAD_HEADER and found:
            window.at = found.start()
            if self._is_record(0):
                return True
        while True:
            if not (found := self._START.search(window.data, window.at + 1)):
                if not self._slide(4 * self._LENGTH_BYTES):
                    return False
                continue
            window.at = max(window.at, found.start() - self._LENGTH_BYTES)
            for width in range(found.start() - window.at, 0, -1):
                prefix = window.data[window.at : window.at + width]
                if prefix[-1] < 0x80 <= min(prefix[:-1], default=0x80) and self._is_record(0):
                    return True
                window.at += 1
