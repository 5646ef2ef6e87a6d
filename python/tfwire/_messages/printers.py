"""Prints immutable messages: the text format, the proto3 JSON mapping, and a short outline."""

from __future__ import annotations

import base64
import math
from collections.abc import Iterator
from typing import Any

from tfwire._messages.checks import to_float32
from tfwire._messages.encoding import is_set
from tfwire._schema.descriptors import FieldDescriptor

_NAMED_ESCAPES = {
    ord(char): "\\" + name for char, name in zip("\t\n\r\"'\\", "tnr\"'\\", strict=True)
}
_STRING_ESCAPES = {code: f"\\{code:03o}" for code in (*range(32), 127)} | _NAMED_ESCAPES
_STRING_ESCAPES |= {0xDC00 + code: f"\\{code:03o}" for code in range(128, 256)}
_BYTES_ESCAPES = {code: f"\\{code:03o}" for code in range(128, 256)} | _STRING_ESCAPES
_QUOTED_IN_JSON = (FieldDescriptor.CPPTYPE_INT64, FieldDescriptor.CPPTYPE_UINT64)
_OUTLINE_LENGTH = 60
_OUTLINE_ITEMS = 8


def _shortest(field: FieldDescriptor, value: float) -> float:
    """For a 32-bit float, the short decimal that reads back as the same one."""
    if field.type != field.TYPE_FLOAT or not math.isfinite(value):
        return value
    roundings = (float(f"{value:.{digits}g}") for digits in range(6, 10))
    return next(rounded for rounded in roundings if to_float32(rounded) == value)


def _enum_name(field: FieldDescriptor, number: Any) -> Any:
    named = field.enum_type.values_by_number.get(number) if field.enum_type else None
    return named.name if named else number


def _text_value(field: FieldDescriptor, value: Any) -> str:
    if isinstance(value, str):
        return f'"{value.translate(_STRING_ESCAPES)}"'
    if isinstance(value, bytes):
        return f'"{value.decode("latin-1").translate(_BYTES_ESCAPES)}"'
    if isinstance(value, bool):
        return "true" if value else "false"
    return str(_enum_name(field, _shortest(field, value)))


def _add_lines(lines: list[str], fields: Any, margin: str, step: str) -> None:
    for field, value in fields:
        if not field.message_type:
            for item in value if field.is_repeated else (value,):
                lines.append(f"{margin}{field.name}: {_text_value(field, item)}")
            continue
        if field._is_map:
            keys, values = field._entry_fields()
            entries = (((keys, key), (values, value[key])) for key in sorted(value))
            children: Iterator[Any] = ([part for part in e if is_set(*part)] for e in entries)
        else:
            children = (child.ListFields() for child in (value if field.is_repeated else (value,)))
        for child in children:
            lines.append(f"{margin}{field.name} {{")
            _add_lines(lines, child, margin + step, step)
            lines.append(margin + "}")


def to_text(message: Any, as_one_line: bool) -> str:
    """What Google's `text_format.MessageToString` gives."""
    lines: list[str] = []
    _add_lines(lines, message.ListFields(), "", "" if as_one_line else "  ")
    return " ".join(lines) if as_one_line else "\n".join([*lines, ""])


def to_dict(message: Any, proto_names: bool, enum_numbers: bool) -> dict[str, Any]:
    """What Google's `json_format.MessageToDict` gives, with maps by ascending key."""

    def convert(field: FieldDescriptor, value: Any) -> Any:
        if field.message_type:
            return to_dict(value, proto_names, enum_numbers)
        if field.cpp_type in _QUOTED_IN_JSON:
            return str(value)
        if isinstance(value, bytes):
            return base64.b64encode(value).decode()
        if isinstance(value, float):
            special = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
            return special.get(repr(value), _shortest(field, value))
        return value if enum_numbers else _enum_name(field, value)

    fields: dict[str, Any] = {}
    for field, value in message.ListFields():
        name = field.name if proto_names else field.json_name
        if field._is_map:
            values = field._entry_fields()[1]
            fields[name] = {str(key): convert(values, value[key]) for key in sorted(value)}
        elif field.is_repeated:
            fields[name] = [convert(field, item) for item in value]
        else:
            fields[name] = convert(field, value)
    return fields


def _outline_value(field: FieldDescriptor, value: Any, depth: int) -> str:
    if field.message_type and not field.is_repeated:
        return outline(value, field.message_type._path, depth - 1)
    if field.message_type:
        return f"<{len(value)} {field.message_type._path}>"
    if field.is_repeated:
        shown = [repr(item)[:_OUTLINE_LENGTH] for item in value[:_OUTLINE_ITEMS]]
        return f"[{', '.join(shown + ['...'] * (len(value) > _OUTLINE_ITEMS))}]"
    if isinstance(value, (str, bytes)):
        return repr(value[:_OUTLINE_LENGTH]) + "..." * (len(value) > _OUTLINE_LENGTH)
    return _text_value(field, value) if field.enum_type else repr(value)


def outline(message: Any, name: str, depth: int = 3) -> str:
    """A `repr` that stays short, however large the message is."""
    if not depth:
        return f"{name}(...)"
    fields = (f"{f.name}={_outline_value(f, value, depth)}" for f, value in message.ListFields())
    return f"{name}({', '.join(fields)})"
