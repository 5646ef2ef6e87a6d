"""Builders: the mutable side of every message.

A builder starts clean: `_source` is the immutable message that it equals, reads go there, and
serializing copies its bytes. The first edit opens this one level into `_values`, and opens its
ancestors. Sub-messages stay immutable until they are read, and clean until they are edited.

Single scalars are read from `_reader`, which is `_source` or a stand-in over `_values`, so that
reading a clean builder runs no Python code. References to parents are weak, so a step is freed at
once, and not by the garbage collector: a parent that is gone has no need to hear of an edit.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cache
from operator import attrgetter
from types import MappingProxyType
from typing import IO, TYPE_CHECKING, Any, Generic, Self, TypeVar
from weakref import ref

from tfwire._backend import primitives
from tfwire._errors import MAX_DEPTH, NESTING_LIMIT, LimitError
from tfwire._messages import encoding
from tfwire._messages.builder_fields import MessageList, MutableMap, ScalarList, stored
from tfwire._messages.checks import checked
from tfwire._messages.enums import enum_members
from tfwire._messages.googles_error import parse_as_google
from tfwire._messages.readable import Readable, as_message, parse, read_delimited
from tfwire._messages.unknown import UnknownField
from tfwire._schema.descriptors import Descriptor, FieldDescriptor, OneofDescriptor

if TYPE_CHECKING:
    from tfwire._messages.readable import Buffer

_M = TypeVar("_M")
_CONTAINERS = (ScalarList, MessageList, MutableMap)
# Most builders are only read, and need no dict of their own.
_NO_VALUES: Any = MappingProxyType({})


@cache
def _empty(descriptor: Descriptor) -> Any:
    return parse(descriptor, b"")


class Place:
    """A field of one builder, as its list, its map or its sub-messages know it."""

    __slots__ = ("field", "owner")

    def __init__(self, owner: Builder[Any], field: FieldDescriptor) -> None:
        self.owner, self.field = ref(owner), field

    def touch(self) -> None:
        """Call before each edit of a list or a map."""
        if (owner := self.owner()) is not None:
            owner._touch()

    def adopt(self, child: Any) -> Any:
        """The builder for a sub-message that is held here."""
        if not isinstance(child, Builder):
            child = builder_class(child.DESCRIPTOR)._from_frozen(child)
            child._parent = self
        return child

    def adopt_each(self, items: list[Any]) -> Iterator[Any]:
        """`adopt` for each item of a list, in place. It is written out, for speed."""
        assert self.field.message_type
        cls, new = builder_class(self.field.message_type), object.__new__
        for index, item in enumerate(items):
            if type(item) is cls:
                yield item
                continue
            child = items[index] = new(cls)
            child._source = child._reader = item
            child._parent = self
            child._is_set = True
            child._values = _NO_VALUES
            child._unknown = b""
            yield child


class Builder(Readable, Generic[_M]):
    """A message that can be edited, with the writing API of Google's generated classes."""

    __slots__ = ("__weakref__", "_is_set", "_parent", "_reader", "_source", "_unknown", "_values")
    _reader_class: Any

    def __init__(self, /, **fields: Any) -> None:
        self._parent: Place | None = None
        # False for a sub-message that was read from its parent and not yet written to.
        self._is_set = True
        self._reset(_empty(self.DESCRIPTOR))
        for name, value in fields.items():
            if value is not None or name not in self.DESCRIPTOR.fields_by_name:
                self.set_field(name, value)

    def _reset(self, source: Any) -> None:
        self._source = self._reader = source
        self._values: dict[FieldDescriptor, Any] = _NO_VALUES
        self._unknown = b""

    @classmethod
    def _from_frozen(cls, message: Any) -> Self:
        builder = object.__new__(cls)
        builder._parent, builder._is_set = None, True
        builder._reset(message)
        return builder

    def _touch(self) -> None:
        """Call before each edit. An open builder's ancestors are open, and it is set in them."""
        builder = self
        while (source := builder._source) is not None:
            values = {}
            if source is not _empty(builder.DESCRIPTOR):
                values = dict(source.ListFields())
                builder._unknown = encoding.unknown_bytes(source)
            values.update(builder._values)
            builder._source, builder._values = None, values
            builder._reader = builder._reader_class(values)
            if not builder._parent or (parent := builder._parent.owner()) is None:
                return
            field = builder._parent.field
            if not builder._is_set and parent._values.get(field) is builder:
                parent._touch()
                parent._displace_rivals(field)
            builder._is_set = True
            builder = parent

    def _displace_rivals(self, field: FieldDescriptor) -> None:
        for rival in field.containing_oneof.fields if field.containing_oneof else ():
            if rival is not field and self._holds(rival):
                del self._values[rival]

    def _holds(self, field: FieldDescriptor) -> bool:
        if self._source is not None:
            return bool(self._source._holds(field))
        return field in self._values and getattr(self._values[field], "_is_set", True)

    def _composite(self, field: FieldDescriptor) -> Any:
        value = self._values.get(field)
        # The containers are abstract base classes, for which `isinstance` is slow.
        if type(value) in _CONTAINERS or isinstance(value, Builder):
            return value
        if value is None:
            source = _empty(self.DESCRIPTOR) if self._source is None else self._source
            value = getattr(source, field.name)
        place = Place(self, field)
        if field._is_map:
            value = MutableMap(place, value)
        elif field.is_repeated:
            value = (MessageList if field.message_type else ScalarList)(place, value)
        else:
            value = place.adopt(value)
            value._is_set = self._holds(field)
        if self._values is _NO_VALUES:
            self._values = {}
        self._values[field] = value
        return value

    def _put(self, field: FieldDescriptor, value: Any) -> None:
        self._touch()
        self._displace_rivals(field)
        self._values[field] = value

    def _set_fields(self) -> list[FieldDescriptor]:
        if self._source is not None:
            return [field for field, _ in self._source.ListFields()]
        fields = (f for f, value in self._values.items() if encoding.is_set(f, value))
        return sorted(filter(self._holds, fields), key=lambda field: field.number)

    def _encode(self, depth: int) -> bytes:
        if self._source is not None:
            return primitives.encoded(self._source)
        if depth > MAX_DEPTH:
            raise LimitError(NESTING_LIMIT)

        def encode_child(child: Any) -> bytes:
            is_builder = isinstance(child, Builder)
            return bytes(child._encode(depth + 1) if is_builder else primitives.encoded(child))

        parts = []
        for field in self._set_fields():
            value = self._values[field]
            items = value._items if type(value) in _CONTAINERS else value
            parts.append(encoding.encode_field(field, items, encode_child))
        return b"".join(parts) + self._unknown

    def build(self) -> _M:
        """An immutable message with the present contents. Later edits do not change it."""
        source = self._source
        message: _M = parse(self.DESCRIPTOR, self._encode(0)) if source is None else source
        return message

    _frozen = build

    def build_partial(self) -> _M:
        """The same as `build`, since no field of the schema is required."""
        return self.build()

    def clone(self) -> Self:
        """An independent builder with the same contents."""
        return self._from_frozen(self.build())

    __copy__ = clone

    @classmethod
    def default_instance(cls) -> _M:
        """The immutable message with no field set."""
        return cls().build()

    def ListFields(self) -> list[tuple[FieldDescriptor, Any]]:
        """The fields that are set, with their editable values, by ascending number."""
        return [(field, getattr(self, field.name)) for field in self._set_fields()]

    def set_field(self, field: FieldDescriptor | str, value: Any) -> Self:
        """Replaces any field, given its descriptor or name, with a copy of `value`."""
        field = self._field(field)
        if not field.is_repeated:
            self._put(field, stored(field, value))
        elif field._is_map:
            entries = MutableMap[Any, Any](Place(self, field), {})
            entries.MergeFrom(value)
            self._put(field, entries)
        else:
            self._put(field, [stored(field, item) for item in value])
        return self

    def _list(self, field: FieldDescriptor | str) -> Any:
        field = self._field(field)
        if not field.is_repeated or field._is_map:
            raise ValueError(f"{field.full_name} is not a list")
        return self._composite(field)

    def add_repeated_field(self, field: FieldDescriptor | str, value: Any) -> Self:
        """Appends to a repeated field, given its descriptor or name."""
        self._list(field).append(value)
        return self

    def set_repeated_field(self, field: FieldDescriptor | str, index: int, value: Any) -> Self:
        """Replaces one element of a repeated field, given its descriptor or name."""
        self._list(field)[index] = value
        return self

    def ClearField(self, field: FieldDescriptor | OneofDescriptor | str) -> None:
        """Unsets a field or a oneof, given its descriptor or name."""
        oneofs = self.DESCRIPTOR.oneofs_by_name
        target = oneofs.get(field, field) if isinstance(field, str) else field
        if isinstance(target, OneofDescriptor):
            cleared = [member for member in map(self._field, target.fields) if self._holds(member)]
        else:
            cleared = [self._field(target)]
        self._touch()
        for member in cleared:
            self._values.pop(member, None)

    def Clear(self) -> None:
        """Unsets every field, unknown ones too."""
        self.CopyFrom(_empty(self.DESCRIPTOR))

    def SetInParent(self) -> None:
        """Marks this sub-message as set, even if it is empty."""
        if not self._is_set:
            self._touch()

    def CopyFrom(self, other: _M | Self) -> None:
        """Replaces the contents with those of a message, a builder or one of Google's messages."""
        if other is self:
            return
        message = as_message(self.DESCRIPTOR, other)
        # Opening the old contents, only to drop them, would be wasted.
        if self._source is not None:
            self._source = _empty(self.DESCRIPTOR)
        self._touch()
        self._reset(message)

    @classmethod
    def FromString(cls, data: Buffer) -> Self:
        """Parses wire bytes, validating all of them. Raises DecodeError."""
        return cls._from_frozen(parse_as_google(cls.DESCRIPTOR, data))

    def ParseFromString(self, data: Buffer) -> int:
        """Replaces the contents with those of wire bytes, and gives their length."""
        self.CopyFrom(parse_as_google(self.DESCRIPTOR, data))
        return memoryview(data).nbytes

    def _merge(self, message: Any, with_zeros: bool) -> None:
        self._touch()
        for field, value in message._wire_fields() if with_zeros else message.ListFields():
            if field.is_repeated:
                self._composite(field).MergeFrom(value)
            elif field.message_type and field in self._values:
                self._composite(field)._merge(value, with_zeros)
            else:
                self._put(field, value)
        self._unknown += encoding.unknown_bytes(message)

    def MergeFrom(self, other: _M | Self) -> None:
        """Overwrites single values, appends to lists and merges sub-messages."""
        self._merge(as_message(self.DESCRIPTOR, other), with_zeros=False)

    def MergeFromString(self, data: Buffer) -> int:
        """Merges wire bytes, and gives their length. Nothing changes if they are not valid."""
        self._merge(parse_as_google(self.DESCRIPTOR, data), with_zeros=True)
        return memoryview(data).nbytes

    def merge_from_stream(self, stream: IO[bytes]) -> Self:
        """Merges all that is left in a binary stream."""
        self.MergeFromString(stream.read())
        return self

    def merge_delimited_from(self, stream: IO[bytes]) -> bool:
        """Merges one message after a varint length. False at the end of the stream."""
        data = read_delimited(stream)
        if data is not None:
            self.MergeFromString(data)
        return data is not None

    def set_unknown_fields(self, fields: Iterable[UnknownField] | bytes) -> Self:
        """Replaces this level's unknown fields with those from `unknown_fields`, or wire bytes."""
        data = fields if isinstance(fields, bytes) else b"".join(f.encoded for f in fields)
        if encoding.unknown_bytes(parse(self.DESCRIPTOR, data)) != data:
            raise ValueError(f"these bytes hold a known field of {self.DESCRIPTOR._path}")
        self._touch()
        self._unknown = data
        return self

    def merge_unknown_fields(self, fields: Iterable[UnknownField] | bytes) -> Self:
        """As `set_unknown_fields`, but keeps those that are there."""
        self.MergeFrom(type(self)().set_unknown_fields(fields))
        return self

    def DiscardUnknownFields(self) -> None:
        """Drops the unknown fields at every level."""
        self._touch()
        self._unknown = b""
        for field, value in self.ListFields():
            children = value.values() if field._is_map else value if field.is_repeated else [value]
            for child in children:
                if isinstance(child, Builder):
                    child.DiscardUnknownFields()


def _property(field: FieldDescriptor) -> property:
    def assign(builder: Builder[Any], value: Any) -> None:
        builder._put(field, checked(field, value))

    def refuse(builder: Builder[Any], value: Any) -> None:
        # `builder.items += more` assigns the list that it has just extended.
        if value is not builder._values.get(field, field):
            edit = "update" if field._is_map else "extend" if field.is_repeated else "CopyFrom"
            advice = f"use {field.name}.{edit}(...) or set_field({field.name!r}, ...)"
            raise AttributeError(f"{field.full_name} cannot be assigned to: {advice}")

    if field.is_repeated or field.message_type:
        return property(lambda builder: builder._composite(field), refuse)
    return property(attrgetter(f"_reader.{field.name}"), assign, doc="")


class _Reader:
    """The single scalars of an open builder, as attributes."""

    __slots__ = ("_values",)

    def __init__(self, values: dict[FieldDescriptor, Any]) -> None:
        self._values = values


def _reader_class(descriptor: Descriptor) -> type:
    def getter(field: FieldDescriptor) -> property:
        return property(lambda reader: reader._values.get(field, field._zero))

    getters = {field.name: getter(field) for field in descriptor.fields}
    return type("Reader", (_Reader,), {"__slots__": (), **getters})


_CLASSES: dict[Descriptor, Any] = {}


def builder_class(descriptor: Descriptor) -> Any:
    """The builder class of a message type."""
    if descriptor not in _CLASSES:
        namespace = {
            "__slots__": (),
            "__module__": "tfwire",
            "__qualname__": f"{descriptor._path}.Builder",
            "__doc__": f"Edits a {descriptor._path}. Keyword arguments set its fields.",
            "DESCRIPTOR": descriptor,
            "_reader_class": _reader_class(descriptor),
            **{field.name: _property(field) for field in descriptor.fields},
            **{f"{field.name.upper()}_FIELD_NUMBER": field.number for field in descriptor.fields},
            **{nested.name: builder_class(nested) for nested in descriptor.nested_types},
            **enum_members(descriptor.enum_types),
        }
        # Of two threads that get here together, the first one's class is kept.
        _CLASSES.setdefault(descriptor, type(descriptor.name, (Builder,), namespace))
    return _CLASSES[descriptor]
