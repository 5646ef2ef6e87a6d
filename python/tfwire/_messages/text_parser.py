"""Parses Protocol Buffers' text format into wire bytes."""

from __future__ import annotations

import re
from typing import Any

from tfwire._backend import primitives
from tfwire._errors import MAX_DEPTH, NESTING_LIMIT, DecodeError, LimitError, TruncatedError
from tfwire._messages import dumps
from tfwire._messages.checks import INTEGER_RANGES, checked
from tfwire._schema.descriptors import Descriptor, FieldDescriptor

_TOKEN = re.compile(
    r"""\s* (?:\#[^\n]*\s*)* (
        [\w.+-]+
      | "[^"\\\n]*(?:\\.[^"\\\n]*)*"
      | '[^'\\\n]*(?:\\.[^'\\\n]*)*'
      | [\s\S] | \Z
    )""",
    re.VERBOSE | re.ASCII,
)
_WORD = re.compile(r"[\w.+-]", re.ASCII)
_INTEGER = re.compile(
    r"[-+]?(?:0[xX](?P<x>[0-9a-fA-F]{1,32})|0(?P<o>[0-7]{0,32})|[1-9][0-9]{0,31})"
)
_REAL = re.compile(
    r"([-+]?(?:inf(?:inity)?|nan|(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?))f?", re.IGNORECASE
)
_ESCAPE = re.compile(
    rb"\\(?:([0-7]{1,3})|x([0-9a-fA-F]{1,2})|(u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8})|(.))"
)
_NAMED_ESCAPES = dict(zip(b"abfnrtv\\'\"?", b"\a\b\f\n\r\t\v\\'\"?", strict=True))
_BOOLS = dict.fromkeys(("true", "True", "t", "1"), True) | dict.fromkeys(
    ("false", "False", "f", "0"), False
)
_CLOSERS = {"{": "}", "<": ">"}


def _unescape(match: re.Match[bytes]) -> bytes:
    octal, hexadecimal, code_point, named = match.groups()
    if code_point:
        return chr(min(int(code_point[1:], 16), 1 << 21)).encode()
    code = (
        _NAMED_ESCAPES.get(named[0], 256)
        if named
        else int(octal or hexadecimal, 8 if octal else 16)
    )
    if code > 255:
        raise ValueError(f"{match[0].decode(errors='replace')} is not an escape")
    return bytes([code])


class _Parser:
    """Its methods raise ValueError with `blame` at the token that is at fault."""

    def __init__(self, text: str, unknown: dumps.Unknown) -> None:
        self._unknown = unknown
        self._tokens = _TOKEN.finditer(text)
        self._match = self.blame = next(self._tokens)
        self._token = self._match[1]

    def _take(self) -> str:
        self.blame, self._match = self._match, next(self._tokens, self._match)
        self._token = self._match[1]
        return self.blame[1]

    def _skip(self, *tokens: str) -> bool:
        return self._token in tokens and bool(self._take())

    def _word(self, expected: str) -> str:
        if not _WORD.match(word := self._take()):
            found = "a string that is not closed" if word in ("'", '"') else repr(word[:40])
            raise ValueError(
                f"expected {expected}, found {found if word else 'the end of the text'}"
            )
        return word

    def message(self, descriptor: Descriptor | None, closer: str, depth: int) -> bytes:
        """Reads fields up to `closer`. With no descriptor, it skips them."""
        values: dumps.Values = {}
        while self._token != closer:
            name = self._word(f"a field's name or {closer!r}" if closer else "a field's name")
            field, items = None, []
            if descriptor and (field := dumps.find_field(descriptor, name, is_json=False)):
                items = dumps.claim(values, field, may_repeat=field.is_repeated)
            elif descriptor:
                dumps.skip_name(self._unknown, descriptor._path, name)
            if not self._skip(":") and self._token not in ("{", "<", "["):
                self._take()
                raise ValueError(f"expected ':' or '{{' after {name[:40]}")
            if (not field or field.is_repeated) and self._skip("["):
                self._list(field, items, depth)
            else:
                items.append(self._value(field, depth))
            self._skip(",", ";")
        self._take()
        return dumps.encode(values)

    def _list(self, field: FieldDescriptor | None, items: list[Any], depth: int) -> None:
        while not self._skip("]"):
            items.append(self._value(field, depth))
            if self._token != "]" and self._take() != ",":
                raise ValueError("expected ',' or ']'")

    def _value(self, field: FieldDescriptor | None, depth: int) -> Any:
        if field.message_type if field else self._token in _CLOSERS:
            if (opener := self._take()) not in _CLOSERS:
                raise ValueError("expected '{'")
            if depth >= MAX_DEPTH:
                raise LimitError(NESTING_LIMIT)
            return self.message(field.message_type if field else None, _CLOSERS[opener], depth + 1)
        if not field or field.cpp_type == field.CPPTYPE_STRING:
            parts = []
            while len(self._token) > 1 and self._token[0] in "\"'":
                quoted = self._take()[1:-1]
                parts.append(_ESCAPE.sub(_unescape, quoted.encode()) if field else b"")
            if parts:
                return checked(field, b"".join(parts)) if field else None
        word = self._word("a value")
        return self._scalar(field, word) if field else None

    def _scalar(self, field: FieldDescriptor, word: str) -> Any:
        if field.type in INTEGER_RANGES and (number := _INTEGER.fullmatch(word)):
            return checked(field, int(word, {"x": 16, "o": 8}.get(number.lastgroup or "", 10)))
        if field.enum_type and word.isidentifier():
            return dumps.enum_number(field, word, self._unknown)
        if field.type == field.TYPE_BOOL and word in _BOOLS:
            return _BOOLS[word]
        if field.type in (field.TYPE_FLOAT, field.TYPE_DOUBLE) and (real := _REAL.fullmatch(word)):
            return checked(field, float(real[1]))
        raise ValueError(f"{word[:40]} is not a value for {field.full_name}")


def parse_text(
    descriptor: Descriptor, text: str, unknown: dumps.Unknown, first_line: int = 1
) -> bytes:
    """The wire bytes of one message."""
    cls = descriptor._message_class
    if (parsed := primitives.parse_text(cls, text, dumps.OLD_NAMES, unknown)) is not None:
        return parsed
    parser = _Parser(text, unknown)
    try:
        return parser.message(descriptor, "", 0)
    except ValueError as error:
        token, at = parser.blame[1], parser.blame.start(1)
        is_cut = not token or (token in ("'", '"') and text.find("\n", at) < 0)
        kind = (
            LimitError
            if isinstance(error, LimitError)
            else TruncatedError
            if is_cut
            else DecodeError
        )
        raise dumps.located(kind, str(error), text, at, first_line) from None
