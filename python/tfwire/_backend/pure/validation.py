"""The one pass that checks a message, after which reading it cannot fail."""

from __future__ import annotations

import re
from functools import cache
from typing import Any

from tfwire._errors import BAD_PACKING, BAD_UTF8, CUT, MAX_DEPTH, TOO_DEEP
from tfwire._schema.descriptors import MESSAGES, Descriptor
from tfwire._schema.wire import I32, I64, LEN, VARINT, WireError, read_field

# What to do with each length-delimited tag: a child's rules, `str`, or a packed wire type.
Rules = dict[int, Any]

_VALUE = rb"[\x80-\xff]{0,9}[\0-\x7f]"
_VARINT_TAG = b"(?:[%b]|[%b][\x01-\x7f])" % (
    re.escape(bytes(range(8, 0x80, 8))),
    re.escape(bytes(range(0x80, 0x100, 8))),
)
# Most fields are varints, and they come in runs that one match can skip. The bound on the run
# keeps the matcher's stack small.
_varint_fields = re.compile(b"(?:%b%b){1,32}" % (_VARINT_TAG, _VALUE)).match
_overlong_varint = re.compile(rb"[\x80-\xff]{10}").search


@cache
def _all_rules() -> dict[Descriptor, Rules]:
    rules: dict[Descriptor, Rules] = {message: {} for message in MESSAGES.values()}
    for message, own in rules.items():
        for field in message.fields:
            if field.message_type:
                own[field._tag] = rules[field.message_type]
            elif field.type == field.TYPE_STRING and message.file._checks_utf8:
                own[field._tag] = str
            elif field.is_packed:
                own[field.number << 3 | LEN] = field._wire_type
    return rules


def _is_whole_run(wire_type: int, data: bytes, start: int, end: int) -> bool:
    if wire_type == VARINT:
        return start == end or (data[end - 1] < 0x80 and not _overlong_varint(data, start, end))
    return (end - start) % {I64: 8, I32: 4}[wire_type] == 0


def _validate(rules: Rules, data: bytes, at: int, end: int, depth: int) -> None:
    while at < end:
        tag = data[at]
        start = at + 2
        if tag in rules and tag < 0x80 and start <= end:
            stop = start + data[at + 1]
            if data[at + 1] > 0x7F and start < end and data[start] < 0x80:
                stop += (data[start] << 7) - 0x7F
                start += 1
            elif data[at + 1] > 0x7F:
                _, start, stop = read_field(data, at, end)
            if stop > end:
                raise WireError(CUT, at)
        elif not tag & 7 and (run := _varint_fields(data, at, end)):
            at = run.end()
            continue
        else:
            tag, start, stop = read_field(data, at, end, depth)
            if tag not in rules:
                at = stop
                continue
        rule = rules[tag]
        if rule is str:
            try:
                data[start:stop].decode()
            except UnicodeDecodeError:
                raise WireError(BAD_UTF8, at) from None
        elif type(rule) is dict:
            if depth >= MAX_DEPTH:
                raise WireError(TOO_DEEP, at)
            if start < stop:
                _validate(rule, data, start, stop, depth + 1)
        elif not _is_whole_run(rule, data, start, stop):
            raise WireError(BAD_PACKING, at)
        at = stop


def validate(message: Descriptor, data: bytes, start: int, end: int) -> None:
    """Checks structure, UTF-8 and depth, and raises WireError at the first flaw."""
    _validate(_all_rules()[message], data, start, end, 0)
