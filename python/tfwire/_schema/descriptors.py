"""Descriptions of the schema, with the attributes that Google's descriptors have."""

from __future__ import annotations

from importlib import import_module

from tfwire._schema import generated
from tfwire._schema.wire import I32, I64, LEN, VARINT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class _Named:
    name: str
    full_name: str

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.full_name}>"


class FileDescriptor:
    """One `.proto` file."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.package = generated.PACKAGES.get(name, "tensorflow")
        self._checks_utf8 = name not in generated.PROTO2_FILES
        self.message_types_by_name: dict[str, Descriptor] = {}
        self.enum_types_by_name: dict[str, EnumDescriptor] = {}


class EnumValueDescriptor:
    """One named value of an enum."""

    def __init__(self, enum: EnumDescriptor, index: int, name: str, number: int) -> None:
        self.type = enum
        self.index = index
        self.name = name
        self.number = number


class EnumDescriptor(_Named):
    """An enum. A field of this type may also hold numbers that have no name."""

    is_closed = False

    def __init__(self, path: str, file: FileDescriptor, values: tuple[Any, ...]) -> None:
        self.name = path.rpartition(".")[2]
        self.full_name = f"{file.package}.{path}"
        self.file = file
        self.containing_type: Descriptor | None = None
        self.values = [EnumValueDescriptor(self, i, *value) for i, value in enumerate(values)]
        self.values_by_name = {value.name: value for value in self.values}
        self.values_by_number = {value.number: value for value in self.values}


class OneofDescriptor(_Named):
    """A set of fields of which at most one is set."""

    def __init__(self, message: Descriptor, name: str) -> None:
        self.name = name
        self.full_name = f"{message.full_name}.{name}"
        self.containing_type = message
        self.fields: list[FieldDescriptor] = []


class FieldDescriptor(_Named):
    """One field of a message."""

    (TYPE_DOUBLE, TYPE_FLOAT, TYPE_INT64, TYPE_UINT64, TYPE_INT32, TYPE_FIXED64) = range(1, 7)
    (TYPE_FIXED32, TYPE_BOOL, TYPE_STRING, TYPE_GROUP, TYPE_MESSAGE, TYPE_BYTES) = range(7, 13)
    (TYPE_UINT32, TYPE_ENUM, TYPE_SFIXED32, TYPE_SFIXED64, TYPE_SINT32, TYPE_SINT64) = range(13, 19)
    (CPPTYPE_INT32, CPPTYPE_INT64, CPPTYPE_UINT32, CPPTYPE_UINT64, CPPTYPE_DOUBLE) = range(1, 6)
    (CPPTYPE_FLOAT, CPPTYPE_BOOL, CPPTYPE_ENUM, CPPTYPE_STRING, CPPTYPE_MESSAGE) = range(6, 11)
    LABEL_OPTIONAL, LABEL_REQUIRED, LABEL_REPEATED = range(1, 4)

    is_extension = False
    is_required = False
    has_default_value = False

    name: str
    json_name: str
    number: int
    type: int
    is_repeated: bool
    has_presence: bool
    message_type: Descriptor | None = None
    enum_type: EnumDescriptor | None = None
    containing_oneof: OneofDescriptor | None = None
    # The field's bit in what a back end's `present` gives.
    _bit = 0
    _is_map = False

    def __init__(
        self,
        message: Descriptor,
        index: int,
        row: tuple[Any, ...],
        oneofs: dict[str, OneofDescriptor],
    ) -> None:
        self.name, self.json_name, self.number, self.type, target = row[:5]
        self.is_repeated, self.has_presence, oneof = row[5:]
        self.full_name = f"{message.full_name}.{self.name}"
        self.camelcase_name = self.json_name
        self.containing_type = message
        self.index = index
        self.label = self.LABEL_REPEATED if self.is_repeated else self.LABEL_OPTIONAL
        self.cpp_type, self._wire_type, self._zero = _TYPES[self.type]
        self.is_packed = self.is_repeated and self._wire_type != LEN
        self._tag = self.number << 3 | self._wire_type
        if self.type == self.TYPE_MESSAGE:
            self.message_type = MESSAGES[target]
            self._is_map = self.message_type._is_map_entry
        elif self.type == self.TYPE_ENUM:
            self.enum_type = ENUMS[target]
        if oneof:
            group = oneofs.setdefault(oneof, OneofDescriptor(message, oneof))
            group.fields.append(self)
            self.containing_oneof = group

    @property
    def default_value(self) -> Any:
        """What the field reads as when it is not set; None for a message."""
        return [] if self.is_repeated else self._zero

    def _entry_fields(self) -> tuple[FieldDescriptor, FieldDescriptor]:
        """The key and the value of a map."""
        assert self.message_type
        key, value = self.message_type.fields
        return key, value


class MessageOptions:
    """The options of a message."""

    message_set_wire_format = False

    def __init__(self, map_entry: bool) -> None:
        self.map_entry = map_entry


class _Unmade:
    """Has the classes made when one is first asked for. Each then hides this in its descriptor."""

    def __get__(self, descriptor: object, owner: type) -> object:
        if descriptor is None:
            return self
        import_module("tfwire._messages.classes")
        return vars(descriptor)["_message_class"]


class Descriptor(_Named):
    """A message type."""

    is_extendable = False
    # The class of the immutable messages.
    _message_class: Any = _Unmade()
    fields: list[FieldDescriptor]
    fields_by_name: dict[str, FieldDescriptor]
    fields_by_number: dict[int, FieldDescriptor]
    fields_by_camelcase_name: dict[str, FieldDescriptor]
    oneofs_by_name: dict[str, OneofDescriptor]
    _ordered_fields: list[FieldDescriptor]

    def __init__(self, position: int, path: str, file: FileDescriptor, is_map_entry: bool) -> None:
        self.name = path.rpartition(".")[2]
        self.full_name = f"{file.package}.{path}"
        self.file = file
        self.has_options = is_map_entry
        self.containing_type: Descriptor | None = None
        self.nested_types_by_name: dict[str, Descriptor] = {}
        self.enum_types_by_name: dict[str, EnumDescriptor] = {}
        self._position = position
        self._path = path
        self._is_map_entry = is_map_entry

    def _make_fields(self) -> dict[str, Any]:
        rows, oneofs = generated.MESSAGES[self._position][3], dict[str, OneofDescriptor]()
        fields = [FieldDescriptor(self, index, row, oneofs) for index, row in enumerate(rows)]
        ordered = sorted(fields, key=lambda field: field.number)
        for slot, field in enumerate(ordered):
            field._bit = 1 << slot
        return {
            "fields": fields,
            "fields_by_name": {field.name: field for field in fields},
            "fields_by_number": {field.number: field for field in fields},
            "fields_by_camelcase_name": {field.json_name: field for field in fields},
            "oneofs_by_name": oneofs,
            "_ordered_fields": ordered,
        }

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            """Describes the fields at first use. Of two threads, the first one's are kept."""
            if "fields" not in vars(self):
                vars(self).update(vars(self).setdefault("_made", self._make_fields()))
            return object.__getattribute__(self, name)

    def _field_for_tag(self, tag: int) -> FieldDescriptor | None:
        """A known number under the wrong wire type is an unknown field."""
        field = self.fields_by_number.get(tag >> 3)
        return (
            field if field and (field._tag == tag or (field.is_packed and tag & 7 == LEN)) else None
        )

    @property
    def oneofs(self) -> list[OneofDescriptor]:
        """The oneofs."""
        return list(self.oneofs_by_name.values())

    @property
    def nested_types(self) -> list[Descriptor]:
        """The messages that are declared inside this one."""
        return list(self.nested_types_by_name.values())

    @property
    def enum_types(self) -> list[EnumDescriptor]:
        """The enums that are declared inside this message."""
        return list(self.enum_types_by_name.values())

    @property
    def enum_values_by_name(self) -> dict[str, EnumValueDescriptor]:
        """The values of those enums."""
        return {value.name: value for enum in self.enum_types for value in enum.values}

    def GetOptions(self) -> MessageOptions:
        """The options, which say whether this is the entry type of a map."""
        return MessageOptions(self._is_map_entry)


_F = FieldDescriptor
# The C++ type, the wire type and the default of each type that the schema uses.
_TYPES: dict[int, tuple[int, int, Any]] = {
    _F.TYPE_DOUBLE: (_F.CPPTYPE_DOUBLE, I64, 0.0),
    _F.TYPE_FLOAT: (_F.CPPTYPE_FLOAT, I32, 0.0),
    _F.TYPE_INT64: (_F.CPPTYPE_INT64, VARINT, 0),
    _F.TYPE_UINT64: (_F.CPPTYPE_UINT64, VARINT, 0),
    _F.TYPE_INT32: (_F.CPPTYPE_INT32, VARINT, 0),
    _F.TYPE_UINT32: (_F.CPPTYPE_UINT32, VARINT, 0),
    _F.TYPE_FIXED64: (_F.CPPTYPE_UINT64, I64, 0),
    _F.TYPE_BOOL: (_F.CPPTYPE_BOOL, VARINT, False),
    _F.TYPE_ENUM: (_F.CPPTYPE_ENUM, VARINT, 0),
    _F.TYPE_STRING: (_F.CPPTYPE_STRING, LEN, ""),
    _F.TYPE_BYTES: (_F.CPPTYPE_STRING, LEN, b""),
    _F.TYPE_MESSAGE: (_F.CPPTYPE_MESSAGE, LEN, None),
}

_FILES = {row[1]: FileDescriptor(row[1]) for row in (*generated.ENUMS, *generated.MESSAGES)}
ENUMS = {path: EnumDescriptor(path, _FILES[file], values) for path, file, values in generated.ENUMS}
# By name without the package, in the order that the back ends number them.
MESSAGES = {
    path: Descriptor(position, path, _FILES[file], is_map_entry)
    for position, (path, file, is_map_entry, _) in enumerate(generated.MESSAGES)
}


def _link() -> None:
    for path, message in MESSAGES.items():
        parent = message.containing_type = MESSAGES.get(path.rpartition(".")[0])
        siblings = parent.nested_types_by_name if parent else message.file.message_types_by_name
        siblings[message.name] = message
    for path, enum in ENUMS.items():
        enum.containing_type = MESSAGES.get(path.rpartition(".")[0])
        (enum.containing_type or enum.file).enum_types_by_name[enum.name] = enum


_link()
