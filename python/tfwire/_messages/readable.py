"""What messages and their builders have in common: reading, printing and parsing."""

from __future__ import annotations

from tfwire._backend import primitives
from tfwire._errors import LimitError, TruncatedError
from tfwire._messages import encoding
from tfwire._schema.type_names import short_name, type_name
from tfwire._schema.wire import MAX_MESSAGE_BYTES, WireError, read_prefix, write_varint

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import IO, Any, ClassVar, Self

    from tfwire._messages.unknown import UnknownField
    from tfwire._schema.descriptors import Descriptor, FieldDescriptor

    Buffer = bytes | bytearray | memoryview

_STREAM_CHUNK_BYTES = 1 << 20


def parse(descriptor: Descriptor, data: Buffer) -> Any:
    """An immutable message from wire bytes, which are copied if they could change."""
    if type(data) is not bytes:
        data = bytes(memoryview(data))
    if len(data) > MAX_MESSAGE_BYTES:
        raise LimitError("a message is larger than 2 GiB, which is a fixed limit")
    return primitives.parse(descriptor._message_class, data)


def as_message(descriptor: Descriptor, value: Any) -> Any:
    """An immutable copy of a message, a builder or one of Google's messages."""
    if type_name(value) != descriptor._path:
        found = type_name(value) or type(value).__name__
        raise TypeError(f"expected a {descriptor._path}, not {found}")
    if isinstance(value, Readable):
        return value._frozen()
    return parse(descriptor, value.SerializeToString())


def read_delimited(stream: IO[bytes]) -> bytes | None:
    """The payload after a varint length, and not a byte more. None at the end of the stream."""
    prefix = b""
    while len(prefix) < 5 and (byte := stream.read(1)):
        prefix += byte
        if byte < b"\x80":
            break
    if not prefix:
        return None
    try:
        missing = read_prefix(prefix, 0, len(prefix))[0]
    except WireError:
        raise TruncatedError("the stream does not hold a whole length") from None
    chunks = []
    while missing:
        if not (chunk := stream.read(min(missing, _STREAM_CHUNK_BYTES))):
            raise TruncatedError(f"the stream ends {missing} bytes before its message does")
        chunks.append(chunk)
        missing -= len(chunk)
    return b"".join(chunks)


class Readable:
    """The reading API. The printers and parsers are imported at first use, to start quickly."""

    __slots__ = ()
    DESCRIPTOR: ClassVar[Descriptor]

    def _frozen(self) -> Any:
        """This as an immutable message."""
        raise NotImplementedError

    @classmethod
    def _from_frozen(cls, message: Any) -> Self:
        raise NotImplementedError

    def _holds(self, field: FieldDescriptor) -> bool:
        """Whether a field that has presence is set."""
        raise NotImplementedError

    def _field(self, field: FieldDescriptor | str) -> FieldDescriptor:
        """A field of this message, from its name, or from our descriptor of it or Google's."""
        own = self.DESCRIPTOR
        name = field if isinstance(field, str) else field.name
        owner = own if isinstance(field, str) else field.containing_type
        if name not in own.fields_by_name or short_name(owner.full_name) != own._path:
            raise ValueError(f"{own._path} has no field {getattr(field, 'full_name', name)!r}")
        return own.fields_by_name[name]

    @classmethod
    def FromString(cls, data: Buffer) -> Self:
        """Parses wire bytes, validating all of them. Raises DecodeError."""
        return cls._from_frozen(parse(cls.DESCRIPTOR, data))

    @classmethod
    def parse_delimited_from(cls, stream: IO[bytes]) -> Self | None:
        """Reads one message after a varint length. None at the end of the stream."""
        data = read_delimited(stream)
        return None if data is None else cls.FromString(data)

    @classmethod
    def from_text(cls, text: str | bytes, *, ignore_unknown_fields: bool = False) -> Self:
        """Parses the text format. Raises DecodeError, with the line and column."""
        from tfwire._messages.dumps import as_text
        from tfwire._messages.text_parser import parse_text

        unknown = set[str]() if ignore_unknown_fields else None
        return cls.FromString(parse_text(cls.DESCRIPTOR, as_text(text), unknown))

    @classmethod
    def from_json(cls, text: str | bytes, *, ignore_unknown_fields: bool = False) -> Self:
        """Parses the proto3 JSON mapping. Raises DecodeError, with the line and column."""
        from tfwire._messages.dumps import as_text
        from tfwire._messages.json_parser import parse_json

        unknown = set[str]() if ignore_unknown_fields else None
        return cls.FromString(parse_json(cls.DESCRIPTOR, as_text(text), unknown))

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any], *, ignore_unknown_fields: bool = False) -> Self:
        """Reads what `to_dict` or `json.loads` gives. Raises DecodeError, with the field's path."""
        from tfwire._messages.json_parser import parse_dict

        unknown = set[str]() if ignore_unknown_fields else None
        return cls.FromString(parse_dict(cls.DESCRIPTOR, fields, unknown))

    def SerializeToString(self, *, deterministic: bool | None = False) -> bytes:
        """The wire bytes. What was parsed and not edited is copied as it came.

        With `deterministic`, equal messages give equal bytes.
        """
        message = self._frozen()
        return encoding.canonical(message) if deterministic else primitives.encoded(message)

    SerializePartialToString = SerializeToString

    def write_delimited_to(self, stream: IO[bytes]) -> None:
        """Writes a varint length and then the wire bytes."""
        data = self.SerializeToString()
        stream.write(write_varint(len(data)) + data)

    def ByteSize(self) -> int:
        """The length of what `SerializeToString()` gives."""
        return len(self.SerializeToString())

    def IsInitialized(self, errors: object = None) -> bool:
        """True: no field of the schema is required."""
        return True

    def FindInitializationErrors(self) -> list[str]:
        """An empty list: no field of the schema is required."""
        return []

    def HasField(self, field: FieldDescriptor | str) -> bool:
        """Whether a sub-message, a oneof or one of its members is set."""
        if isinstance(field, str) and field in self.DESCRIPTOR.oneofs_by_name:
            return self.WhichOneof(field) is not None
        field = self._field(field)
        if not field.has_presence:
            raise ValueError(f"{field.full_name} has no presence: empty and unset are the same")
        return self._holds(field)

    def WhichOneof(self, name: str) -> str | None:
        """The name of the member of a oneof that is set."""
        if name not in self.DESCRIPTOR.oneofs_by_name:
            raise ValueError(f"{self.DESCRIPTOR._path} has no oneof {name!r}")
        members = self.DESCRIPTOR.oneofs_by_name[name].fields
        return next((field.name for field in members if self._holds(field)), None)

    def ListFields(self) -> list[tuple[FieldDescriptor, Any]]:
        """The fields that are set, with their values, by ascending number."""
        raise NotImplementedError

    def get_field(self, field: FieldDescriptor | str) -> Any:
        """The value of a field, given its descriptor or name."""
        return getattr(self, self._field(field).name)

    def unknown_fields(self) -> list[UnknownField]:
        """The fields of this level that the schema does not have."""
        from tfwire._messages.unknown import unknown_fields

        return unknown_fields(self._frozen())

    def to_text(self, *, as_one_line: bool = False) -> str:
        """The text format, as `str()` gives it. It has no unknown fields."""
        message = self._frozen()
        if (text := primitives.print_text(message, bool(as_one_line))) is not None:
            return text
        from tfwire._messages.printers import to_text

        return to_text(message, as_one_line)

    def to_dict(
        self, *, preserving_proto_field_name: bool = False, use_integers_for_enums: bool = False
    ) -> dict[str, Any]:
        """The proto3 JSON mapping, as Python values. 64-bit integers are strings in it."""
        message = self._frozen()
        style = bool(preserving_proto_field_name), bool(use_integers_for_enums)
        if (text := primitives.print_json(message, None, *style)) is not None:
            import json

            fields: dict[str, Any] = json.loads(text)
            return fields
        from tfwire._messages.printers import to_dict

        return to_dict(message, *style)

    def to_json(
        self,
        *,
        indent: int | None = 2,
        preserving_proto_field_name: bool = False,
        use_integers_for_enums: bool = False,
    ) -> str:
        """The proto3 JSON mapping; on one line if `indent` is None. It has no unknown fields."""
        if indent is None or (type(indent) is int and 0 <= indent < 256):
            style = bool(preserving_proto_field_name), bool(use_integers_for_enums)
            if (text := primitives.print_json(self._frozen(), indent, *style)) is not None:
                return text
        import json

        fields = self.to_dict(
            preserving_proto_field_name=preserving_proto_field_name,
            use_integers_for_enums=use_integers_for_enums,
        )
        return json.dumps(fields, indent=indent)

    def __contains__(self, name: str) -> bool:
        return self.HasField(name)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Readable) or other.DESCRIPTOR is not self.DESCRIPTOR:
            return NotImplemented
        return encoding.are_equal(self._frozen(), other._frozen())

    def __str__(self) -> str:
        return self.to_text()

    def __repr__(self) -> str:
        from tfwire._messages.printers import outline

        return outline(self._frozen(), type(self).__qualname__)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).FromString, (self.SerializeToString(),)

    def __deepcopy__(self, memo: object) -> Self:
        return self.FromString(self.SerializeToString())
