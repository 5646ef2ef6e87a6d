"""Reads a message by field number, with no schema."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from tfwire._errors import BAD_TAG
from tfwire._schema.wire import LEN, VARINT, WireError, fields, read_varint

Range = tuple[int, int]


def signed(value: int, bits: int = 64) -> int:
    """The low bits of an integer, as a signed number."""
    half = 1 << bits - 1
    return (value + half) % (2 * half) - half


class Fields:
    """The fields of a message, which may be spread over several ranges."""

    def __init__(
        self, data: bytes, ranges: Iterable[Range] | None = None, is_strict: bool = False
    ) -> None:
        """If it is strict, as prost is, a field under another wire type is an error."""
        self._data, self._is_strict = data, is_strict
        self._found: dict[int, list[tuple[int, int, int]]] = defaultdict(list)
        for start, end in [(0, len(data))] if ranges is None else ranges:
            for field in fields(data, start, end):
                self._found[field[0] >> 3].append(field)

    def ranges(self, number: int, wire_type: int = LEN) -> list[Range]:
        found = self._found.get(number, ())
        ranges = [(start, end) for tag, start, end in found if tag & 7 == wire_type]
        if self._is_strict and len(ranges) < len(found):
            raise WireError(BAD_TAG)
        return ranges

    def integer(self, number: int, bits: int = 64) -> int:
        found = self.ranges(number, VARINT)
        return signed(read_varint(self._data, *found[-1])[0], bits) if found else 0

    def integers(self, number: int) -> list[int]:
        values = []
        for tag, at, end in self._found.get(number, ()):
            if tag & 7 not in (VARINT, LEN):
                raise WireError(BAD_TAG)
            while at < end:
                value, at = read_varint(self._data, at, end)
                values.append(signed(value))
        return values

    def texts(self, number: int) -> list[str]:
        return [blob.decode(errors="replace") for blob in self.blobs(number)]

    def text(self, number: int) -> str:
        return self.blob(number).decode(errors="replace") if number in self._found else ""

    def blobs(self, number: int) -> list[bytes]:
        return [self._data[start:end] for start, end in self.ranges(number)]

    def blob(self, number: int) -> bytes:
        return b"".join(self.blobs(number)[-1:])

    def child(self, number: int) -> Fields:
        return Fields(self._data, self.ranges(number), self._is_strict)

    def each(self, number: int) -> list[Fields]:
        return [Fields(self._data, [part], self._is_strict) for part in self.ranges(number)]
