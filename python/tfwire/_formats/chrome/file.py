"""Reads the Chrome traces that TensorFlow's timeline.py writes, as a StepStats for each step.

Such a file has a process `DEVICE Compute` for each device, and in it an event of the category `Op`
for each row, with the node's name, op type and inputs among its `args`.
"""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Iterator
from itertools import count, takewhile
from typing import Any

from tfwire._containers import strangers
from tfwire._containers.documents import DocumentCutter
from tfwire._containers.pieces import Damage, Piece, SkippedName
from tfwire._errors import NESTING_LIMIT, DecodeError, FormatError, LimitError, TruncatedError
from tfwire._formats.chrome.steps import Row, split_steps
from tfwire._messages import dumps
from tfwire._patterns import lazily
from tfwire._schema.wire import write_varint
from tfwire._structs import NamedTuple

_START = lazily(rb'(?:\xef\xbb\xbf)?\s*+"?[{\[]')
_DEVICE_PROCESS = lazily(rb'"name\\?"\s*+:\s*+\\?"(?:Allocators|\\*/[^"]*? Compute)\\?"')
_DOCUMENT = r'{\s*+"traceEvents"'
_JSON = lazily(r'(?:\[\s*+)?"?{(?:\s|\\n)*+(?:\\?"|\Z)')
_BETWEEN_DOCUMENTS = lazily(r"[\s,\ufeff]*+")
_UNKNOWN = "unknown"
_MOST_MICROS = 1 << 63


def begins(head: bytes) -> bool:
    """Whether these are the first bytes of timeline.py's output, and not of another tool's."""
    if not (b"process_name" in head and _DEVICE_PROCESS.search(head)):
        return False
    is_printed = re.search(_DOCUMENT.encode(), head) and not strangers.by_signature(head)
    return bool(_START.match(head) or (is_printed and strangers.as_text(head)))


class _Process(NamedTuple):
    pid: Any
    name: str


class _Slice(NamedTuple):
    pid: Any
    start: float
    duration: float
    name: str
    op: str
    inputs: str


def _slim(event: dict[str, Any]) -> Any:
    """Is called on each JSON object as it is parsed, so that only what is needed stays in memory.

    A slice that is no row becomes its category.
    """
    if (phase := event.get("ph")) is None:
        return event
    if phase == "M" and event.get("name") == "process_name":
        return _Process(str(event["pid"]), str(event["args"]["name"]))
    if phase not in ("X", "B"):
        return None
    if phase == "B" or event.get("cat") != "Op":
        return str(event.get("cat"))
    details, start, duration = event["args"], event["ts"], event["dur"]
    if not (abs(start) < _MOST_MICROS and abs(duration) < _MOST_MICROS):
        raise TypeError
    keys = takewhile(details.__contains__, map("input{}".format, count()))
    inputs = ", ".join([details[key] for key in keys])
    texts = str(event["pid"]), details["name"], details.get("op", event["name"]), inputs
    pid, name, op, inputs = map(sys.intern, texts)
    return _Slice(pid, start, duration, name, op, inputs)


def _documents(text: str) -> Iterator[list[Any] | None]:
    """The events of each timeline in a text, and None for each stretch of other text."""
    decoder, at = json.JSONDecoder(object_hook=_slim), 0
    while (blanks := _BETWEEN_DOCUMENTS.match(text, at)) and blanks.end() < len(text):
        if not _JSON.match(text, blanks.end()):
            found = lazily(_DOCUMENT).search(text, blanks.end())
            if not (found or at):
                raise FormatError("this is not a Chrome timeline")
            at = found.start() if found else len(text)
            yield None
            continue
        try:
            value, at = decoder.raw_decode(text, blanks.end())
        except json.JSONDecodeError as error:
            # Only the last token of a cut file is at fault, and it is on the last line.
            is_cut = error.msg.startswith("Unterminated") or not lazily(r"[,{}\n]").search(
                text, error.pos
            )
            kind = TruncatedError if is_cut else DecodeError
            reason = "the file ends inside its timeline" if is_cut else f"not JSON: {error.msg}"
            raise dumps.located(kind, reason, text, error.pos, 1) from None
        except RecursionError:
            raise LimitError(NESTING_LIMIT) from None
        except (KeyError, TypeError, AttributeError, ValueError):
            raise DecodeError("an event lacks a usable pid, ts, dur or args.name") from None
        if isinstance(value, str):
            # `json.dump` of what was already JSON.
            yield from _documents(value)
        elif isinstance(value, list) and not any(isinstance(each, dict) for each in value):
            yield value
        else:
            for each in value if isinstance(value, list) else [value]:
                if not (isinstance(each, dict) and isinstance(each.get("traceEvents"), list)):
                    raise FormatError("this document is not a Chrome timeline")
                yield each["traceEvents"]


def _runs(events: list[Any]) -> Iterator[list[Row]]:
    """The rows between one naming of the processes and the next. No step goes across."""
    processes = [event for event in events if isinstance(event, _Process)]
    if not any(name == "Allocators" or name.endswith(" Compute") for _, name in processes):
        raise FormatError("this Chrome trace is not from timeline.py")
    devices = {pid: name.removesuffix(" Compute") for pid, name in reversed(processes)}
    rows: list[Row] = []
    used: set[str] = set()
    for event in events:
        if isinstance(event, _Slice):
            pid, *rest = event
            used.add(pid)
            rows.append(Row(devices.get(pid) or f"pid {pid}", *rest))  # type: ignore[arg-type]
        elif isinstance(event, _Process):
            if event.pid in used:
                yield rows
                rows, used = [], set()
            devices[event.pid] = event.name.removesuffix(" Compute")
    yield rows


def _field(tag: bytes, value: bytes) -> bytes:
    return tag + write_varint(len(value)) + value if value else b""


def _text(tag: bytes, value: str) -> bytes:
    return _field(tag, value.encode(errors="backslashreplace"))


def _times(row: Row) -> tuple[bytes, bytes]:
    """The fields in microseconds and, if a time has a fraction, in nanoseconds."""
    start, duration = write_varint(int(row.start)), write_varint(int(row.duration))
    micros = b"\x10%b\x20%b\x28%b" % (start, duration, duration)
    if not (row.start % 1 or row.duration % 1) or abs(row.start) * 1000 >= _MOST_MICROS:
        return micros, b""
    start = write_varint(int(row.start // 1) * 1000 + round(row.start % 1 * 1000))
    duration = write_varint(round(row.duration * 1000))
    return micros, b"\x68%b\x78%b\x80\x01%b" % (start, duration, duration)


def _step_stats(rows: list[Row]) -> bytes:
    """Gives each row back the name and label that timeline.py took apart."""
    ops = {row.name: row.op for row in rows if not row.is_on_a_stream}
    # Where only its label said that a stream's row is a copy, its twin in `memcpy` still does.
    copies = {row[1:4] for row in rows if row.device.endswith("/memcpy")}
    devices: dict[str, list[bytes]] = {}
    for row in rows:
        name, label = row.name, ""
        if not row.is_on_a_stream:
            is_described = row.op != _UNKNOWN and name != "RecvTensor"
            label = f"{name} = {row.op}({row.inputs})" if is_described else ""
        else:
            op = ops.get(name, _UNKNOWN) if row.op == _UNKNOWN else row.op
            name = name if op == _UNKNOWN else f"{name}:{op}"
            label = "MEMCPY" if row[1:4] in copies else ""
        micros, nanos = _times(row)
        node = _text(b"\x0a", name) + micros + _text(b"\x42", label) + nanos
        devices.setdefault(row.device, []).append(_field(b"\x12", node))
    return b"".join(
        _field(b"\x0a", _text(b"\x0a", device) + b"".join(nodes))
        for device, nodes in devices.items()
    )


class ChromeCutter(DocumentCutter):
    """Gives a block for each step. A document that is cut or is not JSON is lost whole."""

    def _parsed(self, data: bytes, offset: int, line: int) -> Iterator[Piece]:
        try:
            for events in _documents(dumps.as_text(data)):
                if events is None:
                    reason = "skipped other lines around the timelines"
                    yield SkippedName(self._source, "other lines", reason)
                    continue
                for category in sorted({each for each in events if isinstance(each, str)}):
                    reason = f"skipped the events of category {category}, which are not ops"
                    yield SkippedName(self._source, reason, reason)
                steps = [step for rows in _runs(events) for step in split_steps(rows)]
                for encoded in map(_step_stats, steps or [[]]):
                    block = self._block(encoded, (0, len(encoded), 1), "whole", offset)
                    yield block._replace(message="StepStats", guess=False)
        except DecodeError as error:
            self.record += 1
            located = type(error)(error.reason, self._source, self.record - 1, offset)
            yield Damage(located, len(data))
