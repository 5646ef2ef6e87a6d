"""Fields that the schema does not have."""

from __future__ import annotations

from typing import Any

from tfwire._backend import primitives
from tfwire._messages.encoding import unknown_spans
from tfwire._schema.wire import I32, I64, VARINT, read_varint
from tfwire._structs import NamedTuple


class UnknownField(NamedTuple):
    """One unknown field.

    `data` is an int for wire types 0, 1 and 5, and bytes for the others. `encoded` is the whole
    field, with its tag.
    """

    field_number: int
    wire_type: int
    data: int | bytes
    encoded: bytes


def unknown_fields(message: Any) -> list[UnknownField]:
    """The unknown fields of an immutable message, in order."""
    data, found = primitives.encoded(message), []
    for tag, at, start, end in unknown_spans(message.DESCRIPTOR, data):
        value: int | bytes = data[start:end]
        if tag & 7 == VARINT:
            value = read_varint(data, start, end)[0]
        elif tag & 7 in (I64, I32):
            value = int.from_bytes(data[start:end], "little")
        found.append(UnknownField(tag >> 3, tag & 7, value, data[at:end]))
    return found
