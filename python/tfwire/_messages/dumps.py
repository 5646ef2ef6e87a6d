"""What the text and JSON parsers share."""

from __future__ import annotations

import re
from typing import Any

from tfwire._errors import DecodeError
from tfwire._messages.encoding import encode_values, is_set
from tfwire._schema.descriptors import Descriptor, FieldDescriptor
from tfwire._schema.type_names import short_name

# Until 2018, three fields of MemoryStats had `host_` before their names.
OLD_NAMES = {
    "MemoryStats.host_temp_memory_size": 1,
    "MemoryStats.host_persistent_memory_size": 3,
    "MemoryStats.host_persistent_tensor_alloc_ids": 5,
}
# JSON also has each name in lowerCamelCase.
OLD_JSON_NAMES = OLD_NAMES | {
    re.sub("_(.)", lambda match: match[1].upper(), name): number
    for name, number in OLD_NAMES.items()
}
# Where the parsers put the names that they skip. With None, they refuse them.
Unknown = set[str] | None
Values = dict[FieldDescriptor, list[Any]]


def as_text(text: str | bytes, first_line: int = 1) -> str:
    """Text without a byte order mark."""
    try:
        return (text if isinstance(text, str) else str(text, "utf-8")).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode()
        raise located(
            DecodeError, "the text is not UTF-8", before, len(before), first_line
        ) from None


def located(
    kind: type[DecodeError], reason: str, text: str, at: int, first_line: int
) -> DecodeError:
    """An error that gives the line and column of a position."""
    line, column = first_line + text.count("\n", 0, at), at - text.rfind("\n", 0, at)
    return kind(f"line {line}, column {column}: {reason}")


def find_field(message: Descriptor, name: str, is_json: bool) -> FieldDescriptor | None:
    """The field with this name, which may be an old one, or in JSON a lowerCamelCase one."""
    field = message.fields_by_name.get(name)
    if not field and is_json:
        field = message.fields_by_camelcase_name.get(name)
    old_names = OLD_JSON_NAMES if is_json else OLD_NAMES
    return field or message.fields_by_number.get(old_names.get(f"{message._path}.{name}", 0))


def skip_name(unknown: Unknown, scope: str, name: str) -> None:
    """Notes a name that is not in the schema, or raises ValueError if none may be skipped."""
    if unknown is None:
        advice = "pass ignore_unknown_fields=True to skip it"
        raise ValueError(f"{name!r} is not a name in {scope}; {advice}")
    unknown.add(f"{scope}.{name}")


def enum_number(field: FieldDescriptor, name: str, unknown: Unknown) -> int | None:
    """The number of an enum value's name, or None if it was skipped."""
    assert field.enum_type
    if value := field.enum_type.values_by_name.get(name):
        return value.number
    skip_name(unknown, short_name(field.enum_type.full_name), name)
    return None


def claim(values: Values, field: FieldDescriptor, may_repeat: bool) -> list[Any]:
    """The list for a field's values. Raises ValueError if it or a rival was named before."""
    for other in field.containing_oneof.fields if field.containing_oneof else (field,):
        if other in values and not may_repeat:
            problem = "twice" if other is field else f"beside {other.name}, which it excludes"
            raise ValueError(f"{field.name} is given {problem}")
    return values.setdefault(field, [])


def encode(values: Values) -> bytes:
    """A message from its fields' values, in which None stands for one that was skipped."""
    parts = []
    for field in sorted(values, key=lambda field: field.number):
        items = [item for item in values[field] if item is not None]
        keeps_zero = field.is_repeated or field.containing_type._is_map_entry
        if items and (keeps_zero or is_set(field, items[0])):
            parts.append(encode_values(field, items))
    return b"".join(parts)
