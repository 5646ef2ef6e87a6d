"""Checks and converts a value for a scalar field, by the rules of Google's runtime."""

from __future__ import annotations

import math
import operator
import struct
from typing import Any

from tfwire._schema.descriptors import FieldDescriptor

_F = FieldDescriptor
INTEGER_RANGES = {
    _F.TYPE_INT32: range(-(1 << 31), 1 << 31),
    _F.TYPE_ENUM: range(-(1 << 31), 1 << 31),
    _F.TYPE_INT64: range(-(1 << 63), 1 << 63),
    _F.TYPE_UINT32: range(1 << 32),
    _F.TYPE_UINT64: range(1 << 64),
    _F.TYPE_FIXED64: range(1 << 64),
}


def to_float32(value: float) -> float:
    """The nearest 32-bit float; an infinity past the largest."""
    try:
        return float(struct.unpack("<f", struct.pack("<f", value))[0])
    except OverflowError:
        return math.copysign(math.inf, value)


def _wrong_type(field: FieldDescriptor, value: object, expected: str) -> TypeError:
    return TypeError(f"{field.full_name} takes {expected}, not {type(value).__name__}")


def _integer(field: FieldDescriptor, value: Any) -> int:
    if field.enum_type and isinstance(value, str):
        if value not in field.enum_type.values_by_name:
            raise ValueError(f"{field.enum_type.full_name} has no value named {value!r}")
        return field.enum_type.values_by_name[value].number
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise _wrong_type(field, value, "an int")
    number = int(operator.index(value))
    if number not in INTEGER_RANGES[field.type]:
        raise ValueError(f"{number} is out of range for {field.full_name}")
    return number


def _string(field: FieldDescriptor, value: Any) -> str:
    if not isinstance(value, (str, bytes)):
        raise _wrong_type(field, value, "a str, or UTF-8 bytes")
    errors = "strict" if field.containing_type.file._checks_utf8 else "surrogateescape"
    try:
        return (value.encode(errors=errors) if isinstance(value, str) else value).decode(
            errors=errors
        )
    except UnicodeError as error:
        raise ValueError(f"{field.full_name} takes valid UTF-8: {error}") from None


def checked(field: FieldDescriptor, value: Any) -> Any:
    """One value as the field stores it. Raises TypeError or ValueError."""
    if field.type in INTEGER_RANGES:
        return _integer(field, value)
    if field.type == field.TYPE_STRING:
        return _string(field, value)
    if field.type == field.TYPE_BYTES:
        if not isinstance(value, bytes):
            raise _wrong_type(field, value, "bytes")
        return bytes(value)
    if field.type == field.TYPE_BOOL:
        # NumPy's bool is not an integer.
        if not hasattr(value, "__index__") and type(value).__name__ not in ("bool", "bool_"):
            raise _wrong_type(field, value, "a bool")
        return bool(value)
    if isinstance(value, (str, bytes)) or not (
        hasattr(value, "__float__") or hasattr(value, "__index__")
    ):
        raise _wrong_type(field, value, "a number")
    return to_float32(float(value)) if field.type == field.TYPE_FLOAT else float(value)
