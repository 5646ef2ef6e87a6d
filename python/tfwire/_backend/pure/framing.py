"""Finds the records in a buffer. A framing is "tfrecord", "delimited" or "whole"."""

from __future__ import annotations

import re

from tfwire._backend.pure.checksum import masked_crc
from tfwire._errors import CUT, TOO_DEEP
from tfwire._schema import wire
from tfwire._schema.records import (
    BAD_HEADER,
    BAD_PAYLOAD,
    FIRST_TAGS,
    HEADER_BYTES,
    HOLE,
    MORE,
    TOO_LARGE,
    payload,
)
from tfwire._structs import NamedTuple

_GOOD = -1
_NOT_ZERO = re.compile(rb"[^\0]")


def _checksum_holds(data: bytes, start: int, end: int) -> bool:
    return masked_crc(data[start:end]) == int.from_bytes(data[end : end + 4], "little")


def _is_row_of_fields(data: bytes, start: int, end: int) -> bool:
    if start < end and data[start] not in FIRST_TAGS:
        return False
    try:
        while start < end:
            start = wire.read_field(data, start, end)[2]
    except wire.WireError as error:
        return error.flaw == TOO_DEEP
    return True


def _check(data: bytes, at: int, framing: str, limit: int) -> tuple[int, int]:
    if framing == "tfrecord":
        if len(data) - at < HEADER_BYTES:
            return MORE, HEADER_BYTES
        if not _checksum_holds(data, at, at + 8):
            return BAD_HEADER, 0
    elif framing == "delimited" and data.startswith(HOLE, at):
        return BAD_HEADER, 0
    try:
        start, end, after = payload(data, at, len(data), framing)
    except wire.WireError as error:
        return (MORE, len(data) - at + 1) if error.flaw == CUT else (BAD_HEADER, 0)
    size = min(after - at, wire.UINT64_MASK)
    if end - start > limit:
        return TOO_LARGE, size
    if after > len(data):
        return MORE, size
    is_good = _checksum_holds if framing == "tfrecord" else _is_row_of_fields
    return (_GOOD if framing == "whole" or is_good(data, start, end) else BAD_PAYLOAD), size


class _Framed(NamedTuple):
    end: int
    records: int
    stop: int
    size: int


def frame(data: bytes, at: int, framing: str, limit: int, most: int, threads: int = 1) -> _Framed:
    count = 0
    while count < most and at < len(data):
        stop, size = _check(data, at, framing, limit)
        if stop != _GOOD:
            return _Framed(at, count, stop, size)
        at, count = at + size, count + 1
    return _Framed(at, count, MORE, 1)


def release_memory() -> None:
    return None


def blank_bytes(size: int) -> bytes:
    return bytes(size)


def find_header(data: bytes, at: int) -> int | None:
    """The first TFRecord header from `at` whose checksum holds and whose length is under 4 GiB."""
    while 0 <= (at := data.find(bytes(4), at + 4) - 4) <= len(data) - HEADER_BYTES:
        if data.startswith(bytes(HEADER_BYTES), at):
            # Eight zeros have a checksum that is not zero, so no header lies inside a hole.
            if not (after_hole := _NOT_ZERO.search(data, at)):
                break
            at = after_hole.start() - HEADER_BYTES
        elif _checksum_holds(data, at, at + 8):
            return at
        at += 1
    return None
