"""Finds the StepStats inside records: bare, in a RunMetadata, or in a TensorBoard event."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from itertools import islice
from typing import Any

from tfwire._backend.pure.validation import validate
from tfwire._backend.pure.views import view
from tfwire._errors import BAD_UTF8
from tfwire._schema.descriptors import MESSAGES
from tfwire._schema.records import COUNTING_WRITER
from tfwire._schema.wire import I64, LEN, VARINT, WireError, fields, read_varint, sound_fields
from tfwire._structs import NamedTuple

_TRACE_PLUGINS = (b"graph_run_metadata", b"graph_run_metadata_graph", b"graph_tagged_run_metadata")
_STEP_STATS, _RUN_METADATA = MESSAGES["StepStats"], MESSAGES["RunMetadata"]

_Span = tuple[int, int]


class Label(NamedTuple):
    """What an event says about its trace."""

    step: int
    tag: str
    wall_time: float
    is_counted: bool


def _children(data: bytes, span: _Span, number: int) -> Iterator[_Span]:
    return ((start, end) for tag, start, end in fields(data, *span) if tag == number << 3 | LEN)


def _last(data: bytes, span: _Span, *path: int) -> _Span:
    for number in path:
        span = max(_children(data, span, number), default=(span[1], span[1]))
    return span


def _names_a_device(data: bytes, span: _Span) -> bool:
    """Whether `step_stats.dev_stats[0].device` is there and starts with a slash."""
    try:
        for _ in range(3):
            span = next(_children(data, span, 1))
    except (WireError, StopIteration):
        return False
    return data.startswith(b"/", *span)


def _summary_trace(data: bytes, value: _Span) -> _Span | None:
    """The RunMetadata in a `Summary.Value`, at `tensor.string_val[0]`."""
    if not (strings := list(_children(data, _last(data, value, 8), 8))):
        return None
    plugin = data[slice(*_last(data, value, 9, 1, 1))]
    # TensorFlow 1 names the plugin only the first time that it writes a tag.
    is_trace = plugin in _TRACE_PLUGINS or (not plugin and _names_a_device(data, strings[0]))
    return strings[0] if is_trace else None


def _event_traces(data: bytes, event: _Span) -> Iterator[tuple[_Span, Label]]:
    """Only the way to a trace is read, a level at a time: the rest is hopped over."""
    step, wall_time, is_counted, summaries, tagged = 0, 0.0, False, [], []
    for tag, start, end in fields(data, *event):
        if tag == 1 << 3 | I64:
            (wall_time,) = struct.unpack_from("<d", data, start)
        elif tag == 2 << 3 | VARINT:
            step = (read_varint(data, start, end)[0] ^ 1 << 63) - (1 << 63)
        elif tag == 5 << 3 | LEN:
            summaries.append((start, end))
        elif tag == 8 << 3 | LEN:
            tagged.append((start, end))
        elif tag == 10 << 3 | LEN:
            is_counted = data.endswith(COUNTING_WRITER.encode(), start, end)
    values = (value for summary in summaries for value in list(_children(data, summary, 1)))
    found = [(value, trace) for value in values if (trace := _summary_trace(data, value))]
    for holder, trace in [*found, *((each, _last(data, each, 2)) for each in tagged)]:
        start, end = _last(data, holder, 1)
        try:
            label = Label(step, data[start:end].decode(), wall_time, is_counted)
        except UnicodeDecodeError:
            raise WireError(BAD_UTF8, start) from None
        yield trace, label


def _is_run_metadata(data: bytes, record: _Span, default: bool) -> bool:
    """Field 1 of either type is a message. Its own field 1 is a device's name in a StepStats, and
    one more message in a RunMetadata.
    """
    verdict = default
    for outer, *span in sound_fields(data, *record):
        if outer & 7 == LEN and 2 <= outer >> 3 <= 5:
            verdict = True
        if outer != 1 << 3 | LEN:
            continue
        inner = (field for field in sound_fields(data, *span) if field[0] & 7 == LEN)
        for tag, start, end in islice(inner, 2):
            if tag >> 3 == 1 and (start == end or data[start] in b"\x0a\x12\x1a"):
                verdict = True
            elif tag >> 3 <= 3:
                return False
    return verdict


def _stats(data: bytes, parts: list[_Span]) -> Any:
    start, end = parts[0]
    # A step that is kept must not pin the many other records that were read with it.
    if len(parts) > 1 or end - start < len(data) // 2:
        data = b"".join(data[start:end] for start, end in parts)
        start, end = 0, len(data)
    return view(_STEP_STATS._message_class, data, start, end)


def _from_run_metadata(data: bytes, span: _Span) -> Any:
    validate(_RUN_METADATA, data, *span)
    parts = list(_children(data, span, 1))
    return _stats(data, parts) if parts else None


def traces_of(
    data: bytes, span: _Span, message: str, guess: bool
) -> list[tuple[Any, Label | None]]:
    """Each StepStats of a record, or None for a RunMetadata without one. Raises WireError."""
    if message == "Event":
        return [(_from_run_metadata(data, at), label) for at, label in _event_traces(data, span)]
    is_run_metadata = message == "RunMetadata"
    if _is_run_metadata(data, span, is_run_metadata) if guess else is_run_metadata:
        return [(_from_run_metadata(data, span), None)]
    validate(_STEP_STATS, data, *span)
    return [(_stats(data, [span]), None)]
