"""Messages as views over validated bytes.

A view's state is `[data, start, end, index]`. The index, built at the first read, maps each field
number to the position of a single scalar's last value, or to the positions of all the tags of a
list or sub-message. It also keeps the sub-messages and lists that have been made, under their
names, so that reaching for them again does not index them again.
"""

from __future__ import annotations

import re
import struct
from array import array
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice
from typing import Any

from tfwire._backend.pure.validation import validate
from tfwire._errors import invalid
from tfwire._schema.descriptors import MESSAGES, Descriptor, FieldDescriptor
from tfwire._schema.wire import LEN, VARINT, WireError, read_field, read_prefix

_DESCRIPTORS = list(MESSAGES.values())
# Sub-messages are kept only from this size, so that a walk does not leave a tree behind it.
_REMEMBER_BYTES = 4096
_Decoder = Callable[[bytes, int], Any]
# Finds the end of a varint, which validation has shown to be there.
_last_byte: Any = re.compile(rb"[\0-\x7f]").search


class _View:
    __slots__ = ("_state",)
    _state: list[Any]
    DESCRIPTOR: Descriptor


_new = object.__new__
_from_bytes = int.from_bytes
_set_state = vars(_View)["_state"].__set__


def view(cls: Any, data: bytes, start: int, end: int) -> Any:
    """A message over a range that was validated as that class."""
    message = _new(cls)
    _set_state(message, [data, start, end, None])
    return message


@cache
def _tags(message: Descriptor) -> tuple[dict[int, int], frozenset[int]]:
    """Of the fields in no oneof, the single scalars' numbers by tag, and the other tags."""
    fields = [field for field in message.fields if not field.containing_oneof]
    scalars = {f._tag: f.number for f in fields if not (f.is_repeated or f.message_type)}
    return scalars, frozenset(field._tag for field in fields).difference(scalars)


def _index(message: _View) -> dict[Any, Any]:
    data, at, end, _ = state = message._state
    descriptor = message.DESCRIPTOR
    scalars, lists = _tags(descriptor)
    index: dict[Any, Any] = {}
    is_large = end - at >= _REMEMBER_BYTES
    while at < end:
        tag_at = at
        tag = data[at]
        at += 1
        if tag > 0x7F:
            if data[at] < 0x80:
                tag, at = tag - 0x80 + (data[at] << 7), at + 1
            else:
                tag, at = read_prefix(data, tag_at, end)
        if tag in scalars:
            index[scalars[tag]] = at
        elif tag in lists or _admit(descriptor._field_for_tag(tag), index, at):
            if tag >> 3 in index:
                index[tag >> 3].append(tag_at)
            else:
                index[tag >> 3] = array("I", (tag_at,)) if is_large else [tag_at]

        wire_type = tag & 7
        if wire_type == VARINT:
            while data[at] > 0x7F:
                at += 1
            at += 1
        elif wire_type != LEN:
            at = read_field(data, tag_at, end)[2]
        elif (length := data[at]) < 0x80:
            at += length + 1
        elif data[at + 1] < 0x80:
            at += length + (data[at + 1] << 7) - 0x7E
        else:
            at = read_field(data, tag_at, end)[2]
    state[3] = index
    return index


def _admit(field: FieldDescriptor | None, index: dict[Any, Any], value_at: int) -> bool:
    """Handles unknown fields and oneofs. True if the field's tag is still to be listed."""
    if not field:
        return False
    for rival in field.containing_oneof.fields if field.containing_oneof else ():
        if rival is not field:
            index.pop(rival.number, None)
    if field.is_repeated or field.message_type:
        return True
    index[field.number] = value_at
    return False


def _unsigned(data: bytes, at: int) -> int:
    if (value := data[at]) < 0x80:
        return value
    if data[at + 1] < 0x80:
        return value - 0x80 + (data[at + 1] << 7)
    # Close the gaps between the 7-bit groups, in pairs, then fours, then eights.
    value = _from_bytes(data[at : _last_byte(data, at).end()], "little")
    value = value & 0x7F_007F_007F_007F_007F | (value & 0x7F00_7F00_7F00_7F00_7F00) >> 1
    value = value & 0x3FFF_0000_3FFF_0000_3FFF | (value & 0x3FFF_0000_3FFF_0000) >> 2
    low = value & 0x0FFF_FFFF | value >> 4 & 0xFF_FFFF_F000_0000
    return low | (value >> 64 & 0xFF) << 56 if value >> 64 else low


def _int64(data: bytes, at: int) -> int:
    if (value := data[at]) < 0x80:
        return value
    value = _unsigned(data, at)
    return value - (1 << 64) if value >> 63 else value


def _bytes(data: bytes, at: int) -> bytes:
    length, start = read_prefix(data, at, len(data))
    return data[start : start + length]


def _string(data: bytes, at: int) -> str:
    encoded = data[at + 1 : at + 1 + data[at]] if data[at] < 0x80 else _bytes(data, at)
    return encoded.decode("utf-8", "surrogateescape")


def _fixed(code: str) -> _Decoder:
    unpack = struct.Struct(code).unpack_from
    return lambda data, at: unpack(data, at)[0]


def _int32(data: bytes, at: int) -> int:
    return (_unsigned(data, at) + (1 << 31) & 0xFFFFFFFF) - (1 << 31)


_F = FieldDescriptor
_DECODERS: dict[int, _Decoder] = {
    _F.TYPE_DOUBLE: _fixed("<d"),
    _F.TYPE_FLOAT: _fixed("<f"),
    _F.TYPE_FIXED64: _fixed("<Q"),
    _F.TYPE_INT64: _int64,
    _F.TYPE_UINT64: _unsigned,
    _F.TYPE_INT32: _int32,
    _F.TYPE_ENUM: _int32,
    _F.TYPE_UINT32: lambda data, at: _unsigned(data, at) & 0xFFFFFFFF,
    _F.TYPE_BOOL: lambda data, at: _unsigned(data, at) != 0,
    _F.TYPE_STRING: _string,
    _F.TYPE_BYTES: _bytes,
}


def _payload(data: bytes, tag_at: int) -> tuple[int, int]:
    at = tag_at + 1 if data[tag_at] < 0x80 else _last_byte(data, tag_at).end()
    if (length := data[at]) < 0x80:
        return at + 1, at + 1 + length
    if data[at + 1] < 0x80:
        return at + 2, at + length + (data[at + 1] << 7) - 0x7E
    length, start = read_prefix(data, at, len(data))
    return start, start + length


def _scalars(field: FieldDescriptor, data: bytes, tags: Any) -> Iterator[Any]:
    decode, wire_type = _DECODERS[field.type], field._wire_type
    for tag_at in tags:
        tag, at = read_prefix(data, tag_at, len(data))
        if tag == field._tag:
            yield decode(data, at)
            continue
        at, end = _payload(data, tag_at)
        while at < end:
            yield decode(data, at)
            while wire_type == VARINT and data[at] > 0x7F:
                at += 1
            at += 1 if wire_type == VARINT else 4 if field.type == field.TYPE_FLOAT else 8


class _Sequence:
    __slots__ = ("_class", "_data", "_large", "_tags")

    def __init__(self, cls: Any, data: bytes, tags: Any) -> None:
        self._class, self._data, self._tags = cls, data, tags
        self._large: dict[int, Any] = {}

    def _view(self, tag_at: int) -> Any:
        start, end = _payload(self._data, tag_at)
        message = view(self._class, self._data, start, end)
        return message if end - start < _REMEMBER_BYTES else self._large.setdefault(start, message)

    def __len__(self) -> int:
        return len(self._tags)

    def __iter__(self) -> Iterator[Any]:
        return map(self._view, self._tags)

    def __getitem__(self, index: int | slice) -> Any:
        tags = self._tags[index]
        return list(map(self._view, tags)) if isinstance(index, slice) else self._view(tags)


def _composite(field: FieldDescriptor, state: list[Any], tags: Any, hooks: Any) -> Any:
    data, start, end, _ = state
    if not field.message_type:
        values = hooks.scalars(islice(_scalars(field, data, tags), hooks.most_scalars + 1))
        if len(values) <= hooks.most_scalars:
            return values
        cls = field.containing_type._message_class
        return hooks.long_scalars(cls, field.number, data, start, end)
    cls = field.message_type._message_class
    if field.is_repeated:
        sequence = _sequence_class(hooks.sequence_base)(cls, data, tags)
        return hooks.mapping(cls, sequence) if field._is_map else sequence
    if len(tags) == 1:
        return view(cls, data, *_payload(data, tags[0]))
    # Joining the occurrences of a single message merges them.
    joined = bytearray()
    for tag_at in tags:
        joined += data[slice(*_payload(data, tag_at))]
    return view(cls, bytes(joined), 0, len(joined))


@cache
def _sequence_class(base: type) -> type:
    return type("RepeatedMessages", (_Sequence, base), {"__slots__": (), "__module__": "tfwire"})


def _getter(field: FieldDescriptor, hooks: Any) -> Callable[[_View], Any]:
    name, number, zero, decode = field.name, field.number, field._zero, _DECODERS.get(field.type)

    def composite(message: _View) -> Any:
        _, start, end, index = state = message._state
        if index is None:
            index = _index(message)
        if name in index:
            return index[name]
        value = _composite(field, state, index.get(number, ()), hooks)
        if end - start >= _REMEMBER_BYTES or field._is_map or decode:
            index[name] = value
        return value

    if field.is_repeated or not decode:
        return composite

    def scalar(message: _View) -> Any:
        data, _, _, index = message._state
        if index is None:
            index = _index(message)
        return decode(data, index[number]) if number in index else zero

    return scalar


def make_classes(hooks: Any) -> list[Any]:
    """A class for each message of the schema, in its order, with a read-only attribute per field.

    `hooks` has `message_base` and `sequence_base`, the bases of messages and of lists of them;
    `scalars`, which wraps a list's values; `long_scalars`, which for more than `most_scalars` of
    them takes the class, the field's number, and the message's buffer, start and end; `mapping`,
    which wraps an entry class and entries; and `invalid`, which makes the error for bad bytes.
    """
    classes = []
    for message in _DESCRIPTORS:
        getters = {field.name: property(_getter(field, hooks)) for field in message.fields}
        namespace = {"__slots__": (), "__module__": "tfwire", **getters}
        classes.append(type(message.name, (hooks.message_base, _View), namespace))
    return classes


def parse(cls: Any, data: bytes) -> Any:
    """Validates `data` as a message of this class, and gives a view of it."""
    message = cls.DESCRIPTOR
    try:
        validate(message, data, 0, len(data))
    except WireError as error:
        raise invalid(message._path, error.flaw, error.at) from None
    return view(cls, data, 0, len(data))


def encoded(message: Any) -> bytes:
    """The bytes that a message is a view of."""
    data, start, end, _ = message._state
    own: bytes = data[start:end]
    return own


def present(message: Any) -> int:
    """The sum of the `_bit` of each field that is on the wire and not displaced from its oneof."""
    index, fields = message._state[3], message.DESCRIPTOR.fields_by_number
    if index is None:
        index = _index(message)
    return sum(fields[number]._bit for number in fields.keys() & index)
