"""Parses the proto3 JSON mapping into wire bytes."""

from __future__ import annotations

import base64
import json
import math
import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from tfwire._backend import primitives
from tfwire._errors import MAX_DEPTH, NESTING_LIMIT, DecodeError, LimitError, TruncatedError
from tfwire._messages import dumps
from tfwire._messages.checks import INTEGER_RANGES, checked
from tfwire._schema.descriptors import Descriptor, FieldDescriptor

_NUMBER = re.compile(r"[-+]?[0-9]{1,64}(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,4})?")
_SPECIAL_REALS = ("NaN", "Infinity", "-Infinity")
_BLANKS = re.compile(r"[ \t\r\n]*")
_SEPARATORS = re.compile(r"[ \t\r\n,:]*")
_BETWEEN_DOCUMENTS = re.compile(r"[ \t\r\n,\ufeff]*")
_CUT_ENDING = re.compile(r"(?:[\w.+-]*|\\?u?[0-9a-fA-F]{0,3})\s*\Z")


class SeveralDocumentsError(DecodeError):
    """Text that `split_documents` may be able to split."""


class _Object:
    """A JSON object that keeps repeated keys, so that they can be refused."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        self._pairs = pairs

    def items(self) -> list[tuple[str, Any]]:
        return self._pairs


# Decimals keep every digit of an integer that was written with a point or an exponent.
_decode = json.JSONDecoder(object_pairs_hook=_Object, parse_float=Decimal).raw_decode


def _describe(value: Any) -> str:
    return "an object" if _is_object(value) else "a list" if _is_list(value) else f"{value!r:.40}"


def _is_object(value: Any) -> bool:
    return isinstance(value, (_Object, Mapping))


def _is_list(value: Any) -> bool:
    return isinstance(value, (list, tuple))


def _number(field: FieldDescriptor, value: Any) -> Any:
    if isinstance(value, str) and (_NUMBER.fullmatch(value) or value in _SPECIAL_REALS):
        value = Decimal(value)
    if isinstance(value, bool) or not isinstance(value, (int, float, Decimal)):
        raise ValueError(f"{_describe(value)} is not a number")
    if field.type in INTEGER_RANGES:
        if not abs(float(value)) < 2.0**65 or value != int(value):
            raise ValueError(f"{value:.30g} is not an integer that {field.full_name} can hold")
        return checked(field, int(value))
    real = checked(field, value)
    if math.isinf(real) and Decimal(value).is_finite():
        raise ValueError(f"the number is out of range for {field.full_name}")
    return real


class _Converter:
    """Its methods raise ValueError with `path` leading to the value that is at fault."""

    def __init__(self, unknown: dumps.Unknown) -> None:
        self._unknown = unknown
        # The position within its parent, and the key, of each level.
        self.path: list[tuple[int, Any]] = []

    def _members(self, value: Any, is_object: bool) -> Iterator[tuple[Any, Any]]:
        if not (_is_object(value) if is_object else _is_list(value)):
            expected = "an object" if is_object else "a list"
            raise ValueError(f"expected {expected}, found {_describe(value)}")
        for position, (key, item) in enumerate(value.items() if is_object else enumerate(value)):
            self.path.append((position, key))
            yield key, item
            self.path.pop()

    def _deeper(self, depth: int) -> int:
        if depth >= MAX_DEPTH:
            raise LimitError(NESTING_LIMIT)
        return depth + 1

    def _skip(self, value: Any, depth: int) -> None:
        if _is_object(value) or _is_list(value):
            depth = self._deeper(depth)
            for _, item in self._members(value, _is_object(value)):
                self._skip(item, depth)

    def message(self, descriptor: Descriptor, fields: Any, depth: int) -> bytes:
        values: dumps.Values = {}
        for name, value in self._members(fields, is_object=True):
            if not (field := dumps.find_field(descriptor, name, is_json=True)):
                self._skip(value, depth)
                dumps.skip_name(self._unknown, descriptor._path, name)
            elif value is not None:
                items = dumps.claim(values, field, may_repeat=False)
                if field._is_map:
                    items += self._entries(field, value, depth)
                elif field.is_repeated:
                    for _, item in self._members(value, is_object=False):
                        items.append(self._value(field, item, depth))
                else:
                    items.append(self._value(field, value, depth))
        return dumps.encode(values)

    def _entries(self, field: FieldDescriptor, entries: Any, depth: int) -> Iterator[bytes]:
        (keys, values), seen = field._entry_fields(), set()
        for key, value in self._members(entries, is_object=True):
            if key in seen:
                raise ValueError(f"the key {key!r:.40} is given twice")
            seen.add(key)
            inner = self._deeper(depth)
            yield dumps.encode(
                {keys: [self._value(keys, key, inner)], values: [self._value(values, value, inner)]}
            )

    def _value(self, field: FieldDescriptor, value: Any, depth: int) -> Any:
        if field.message_type:
            return self.message(field.message_type, value, self._deeper(depth))
        if field.enum_type and isinstance(value, str) and value.isidentifier():
            return dumps.enum_number(field, value, self._unknown)
        if field.type == field.TYPE_BOOL or field.cpp_type == field.CPPTYPE_STRING:
            if not isinstance(value, bool if field.type == field.TYPE_BOOL else str):
                raise ValueError(f"{_describe(value)} is not a value for {field.full_name}")
            if field.type == field.TYPE_BYTES and isinstance(value, str):
                standard = value.replace("-", "+").replace("_", "/") + "=" * (-len(value) % 4)
                value = base64.b64decode(standard, validate=True)
            return checked(field, value)
        return _number(field, value)

    def failure(self, error: Exception) -> tuple[type[DecodeError], str]:
        """The type and the text for an error that a method raised."""
        if isinstance(error, LimitError):
            return LimitError, str(error)
        path = "".join(f"[{k}]" if isinstance(k, int) else f".{k:.40}" for _, k in self.path)
        return DecodeError, f"{path.lstrip('.')}: {error}" if path else str(error)


def _after(pattern: re.Pattern[str], text: str, at: int) -> int:
    match = pattern.match(text, at)
    return match.end() if match else at


def _find(text: str, at: int, path: list[tuple[int, Any]]) -> int:
    """Where the member that a path leads to begins, in the document at `at`."""
    member = at
    for position, _ in path:
        values_each = 2 if text[at] == "{" else 1
        at = _after(_BLANKS, text, at + 1)
        for _ in range(position * values_each):
            at = _after(_SEPARATORS, text, _decode(text, at)[1])
        member = at
        if values_each == 2:
            at = _after(_SEPARATORS, text, _decode(text, at)[1])
    return member


def read_value(text: str, at: int, first_line: int) -> tuple[Any, int]:
    """The JSON value at `at`, and the position of whatever follows it."""
    try:
        value, end = _decode(text, at)
    except json.JSONDecodeError as error:
        is_cut = error.msg.startswith("Unterminated") or _CUT_ENDING.match(text, error.pos)
        kind, reason = (
            (TruncatedError, "the JSON is cut off") if is_cut else (DecodeError, error.msg)
        )
        raise dumps.located(kind, reason.removesuffix(" at"), text, error.pos, first_line) from None
    except RecursionError:
        raise dumps.located(LimitError, NESTING_LIMIT, text, at, first_line) from None
    except (ValueError, ArithmeticError):
        raise dumps.located(DecodeError, "a number is too long", text, at, first_line) from None
    return value, _after(_BLANKS, text, end)


def parse_json(
    descriptor: Descriptor, text: str, unknown: dumps.Unknown, first_line: int = 1
) -> bytes:
    """The wire bytes of one message, which may be wrapped in a JSON string."""
    cls = descriptor._message_class
    if (parsed := primitives.parse_json(cls, text, dumps.OLD_JSON_NAMES, unknown)) is not None:
        return parsed
    start = _after(_BLANKS, text, 0)
    value, end = read_value(text, start, first_line)
    if end < len(text):
        reason = "more follows the JSON document"
        raise dumps.located(SeveralDocumentsError, reason, text, end, first_line)
    if _is_list(value):
        reason = "expected an object, found a list"
        raise dumps.located(SeveralDocumentsError, reason, text, start, first_line)
    if isinstance(value, str) and value.lstrip().startswith(("{", '"')):
        try:
            return parse_json(descriptor, value, unknown)
        except DecodeError as error:
            reason = f"inside the JSON string, at its {error.reason}"
            raise dumps.located(type(error), reason, text, start, first_line) from None
    converter = _Converter(unknown)
    try:
        return converter.message(descriptor, value, 0)
    except (ValueError, OverflowError) as error:
        at = _find(text, start, converter.path)
        raise dumps.located(*converter.failure(error), text, at, first_line) from None


def split_documents(text: str, first_line: int) -> Iterator[tuple[str, int]]:
    """Each document of text that holds several, in a row or in a list, with its first line."""
    at, counted, line, is_in_list = 0, 0, first_line, False
    while (at := _after(_BETWEEN_DOCUMENTS, text, at)) < len(text) or is_in_list:
        if text.startswith("]" if is_in_list else "[", at):
            at, is_in_list = at + 1, not is_in_list
            continue
        end = read_value(text, at, first_line)[1]
        line, counted = line + text.count("\n", counted, at), at
        yield text[at:end], line
        at = end


def parse_dict(descriptor: Descriptor, fields: Any, unknown: dumps.Unknown) -> bytes:
    """The wire bytes of one message that `json.loads` has read."""
    converter = _Converter(unknown)
    try:
        return converter.message(descriptor, fields, 0)
    except (ValueError, OverflowError) as error:
        kind, reason = converter.failure(error)
        raise kind(reason) from None
