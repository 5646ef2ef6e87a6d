"""Writes fields in the wire format."""

from __future__ import annotations

import struct
from itertools import islice

from tfwire._backend import primitives
from tfwire._schema.wire import LEN, VARINT, read_field, write_varint

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence
    from typing import Any

    from tfwire._schema.descriptors import Descriptor, FieldDescriptor

# A number takes a hundred bytes while it is being encoded, so a long list goes in batches.
_BATCH_VALUES = 1 << 14


def is_set(field: FieldDescriptor, value: Any) -> bool:
    """Whether a value that was given counts: without presence a zero does not, but -0.0 does."""
    return field.has_presence or bool(value) or (type(value) is float and repr(value) == "-0.0")


def _encode_numbers(field: FieldDescriptor, values: Sequence[Any]) -> bytes:
    if field._wire_type == VARINT:
        is_short = len(values) > 1 and min(values) >= 0 and max(values) < 0x80
        return bytes(values) if is_short else b"".join(map(write_varint, values))
    code = {field.TYPE_DOUBLE: "d", field.TYPE_FLOAT: "f", field.TYPE_FIXED64: "Q"}[field.type]
    return struct.pack(f"<{len(values)}{code}", *values)


def encode_values(field: FieldDescriptor, values: Sequence[Any]) -> bytes:
    """All of a field, from its one or many values. Messages and map entries come as bytes."""
    tag = write_varint(field._tag)
    if field._wire_type == LEN:
        # A proto2 string that is not UTF-8 was read with its bytes as surrogates.
        is_text = field.type == field.TYPE_STRING
        payloads = (
            [text.encode("utf-8", "surrogateescape") for text in values] if is_text else values
        )
        return b"".join([part for p in payloads for part in (tag, write_varint(len(p)), p)])
    if len(values) <= _BATCH_VALUES:
        run = _encode_numbers(field, values)
    else:
        rest = iter(values)
        batches = iter(lambda: list(islice(rest, _BATCH_VALUES)), [])
        run = b"".join([_encode_numbers(field, batch) for batch in batches])
    if field.is_packed:
        return run and write_varint(field.number << 3 | LEN) + write_varint(len(run)) + run
    return tag + run


def encode_field(field: FieldDescriptor, value: Any, encode_child: Callable[[Any], bytes]) -> bytes:
    """All of a field, from what reading it gives. A map is written by ascending key."""
    if field._is_map:
        keys, values = field._entry_fields()
        entries = [
            encode_values(keys, [key]) + encode_field(values, value[key], encode_child)
            for key in sorted(value)
        ]
        return encode_values(field, entries)
    items = value if field.is_repeated else [value]
    return encode_values(field, list(map(encode_child, items)) if field.message_type else items)


def unknown_spans(descriptor: Descriptor, data: bytes) -> Iterator[tuple[int, int, int, int]]:
    """The tag, start, value's start and end of each field of valid bytes that the schema lacks."""
    at = 0
    while at < len(data):
        tag, start, end = read_field(data, at, len(data))
        if not descriptor._field_for_tag(tag):
            yield tag, at, start, end
        at = end


def unknown_bytes(message: Any) -> bytes:
    """The unknown fields of an immutable message, as they stand in it."""
    data = primitives.encoded(message)
    return b"".join([data[at:end] for _, at, _, end in unknown_spans(message.DESCRIPTOR, data)])


def canonical(message: Any) -> bytes:
    """The one encoding that all equal immutable messages share."""
    fast = primitives.canonical(message)
    return general_canonical(message) if fast is None else fast


def general_canonical(message: Any) -> bytes:
    """`canonical`, without a fast path."""
    known = [encode_field(f, value, general_canonical) for f, value in message.ListFields()]
    return b"".join(known) + unknown_bytes(message)


def are_equal(first: Any, second: Any) -> bool:
    """Whether two immutable messages of one type have the same canonical encoding."""
    if (fast := primitives.equal(first, second)) is not None:
        return fast
    if primitives.encoded(first) == primitives.encoded(second):
        return True
    ours, theirs = dict(first.ListFields()), dict(second.ListFields())
    if ours.keys() != theirs.keys():
        return False
    for field, value in ours.items():
        other = theirs[field]
        if not field.message_type or field._is_map:
            same = encode_field(field, value, canonical) == encode_field(field, other, canonical)
        elif field.is_repeated:
            same = len(value) == len(other) and all(map(are_equal, value, other))
        else:
            same = are_equal(value, other)
        if not same:
            return False
    return unknown_bytes(first) == unknown_bytes(second)
