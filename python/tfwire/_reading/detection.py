"""Tells a file's format and message from its first bytes."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from tfwire._backend import primitives
from tfwire._reading import documents, strangers
from tfwire._reading.options import TRACE_MESSAGES, Format, Options
from tfwire._reading.resemblance import Resemblance
from tfwire._reading.window import Window
from tfwire._schema import wire
from tfwire._schema.records import FIRST_TAGS, FOOTER_BYTES, HEADER_BYTES, HOLE

_HEAD_BYTES = 64 << 10
# How far to look for a good record in a file whose start is damaged.
_DEEP_HEAD_BYTES = 64 << 20
_SAMPLED_RECORDS = 8
_OTHER_MESSAGES = ("GraphDef", "NamedDevice", "ConfigProto")
_TRACE_NAME = re.compile(r"tfevents|\.tfrecords?\b")
_NOT_ZERO = re.compile(rb"[^\0]|\Z")
_Ranges = list[tuple[int, int]]


class Layout(NamedTuple):
    """A format, and what its records are: "Event", "StepStats" or "RunMetadata"."""

    format: Format
    message: str


def has_tfrecord_header(window: Window) -> bool:
    """The checksum makes this certain, even where the length looks like another format's magic."""
    head = window.peek(HEADER_BYTES)
    return primitives.masked_crc(head[:8]).to_bytes(4, "little") == head[8:]


def _tfrecord_ranges(head: bytes, at: int | None) -> Iterator[tuple[int, int]]:
    while at is not None:
        start = at + HEADER_BYTES
        end = start + int.from_bytes(head[at : at + 8], "little")
        if start < end:
            yield start, end
        at = primitives.find_header(head, min(end + FOOTER_BYTES, len(head)))


def _delimited_ranges(head: bytes) -> Iterator[tuple[int, int]]:
    at = 0
    while (after_zeros := _NOT_ZERO.search(head, at)) and after_zeros[0]:
        try:
            length, start = wire.read_prefix(head, after_zeros.start(), len(head))
        except wire.WireError:
            return
        at = min(start + length, len(head))
        if length:
            yield start, start + length


class _Detector:
    def __init__(self, window: Window, options: Options, source: str, is_named: bool) -> None:
        self._window, self._options, self._source = window, options, source
        self._is_expected = is_named or bool(_TRACE_NAME.search(source.rpartition("/")[2]))
        self._messages = (options.message,) if options.message else TRACE_MESSAGES
        self._look(HEADER_BYTES)

    def _look(self, size: int) -> None:
        self._head = self._window.peek(size)
        self._is_whole = len(self._head) < size

    def _best(self, choices: list[tuple[Layout, _Ranges]]) -> tuple[Layout, Resemblance]:
        """Of those that fit equally, the first."""
        head, is_whole = self._head, self._is_whole
        weighed = [(c, Resemblance(head, is_whole).weigh(c.message, at)) for c, at in choices]
        return max(weighed, key=lambda item: item[1].rank)

    def _best_tfrecord(self, ranges: _Ranges) -> tuple[Layout, Resemblance]:
        layouts = [Layout("tfrecord", message) for message in self._messages]
        if not self._options.format:
            layouts += [Layout("events", "Event"), Layout("tfrecord", "GraphDef")]
        return self._best([(layout, ranges) for layout in layouts])

    def _tfrecord(self, first: int) -> Layout:
        # The first record is nearly always enough, and a pipe may not have more for a while.
        length = int.from_bytes(self._head[first : first + 8], "little")
        for size in (min(length + HEADER_BYTES, _HEAD_BYTES), _HEAD_BYTES, _DEEP_HEAD_BYTES):
            self._look(first + size)
            ranges = list(islice(_tfrecord_ranges(self._head, first), _SAMPLED_RECORDS))
            layout, evidence = self._best_tfrecord(ranges)
            is_example = bool(ranges) and strangers.is_example(self._head, *ranges[0])
            is_settled = evidence.rank[0] if size >= _HEAD_BYTES else evidence.rank[1]
            if is_settled or is_example or self._is_whole or len(ranges) == _SAMPLED_RECORDS:
                break
        if self._options.format or self._options.message:
            return layout if layout.message != "GraphDef" else Layout("tfrecord", self._messages[0])
        if is_example or (layout.message == "GraphDef" and evidence.rank[0]):
            seems = strangers.EXAMPLES if is_example else "TFRecords of GraphDef"
            raise strangers.refusal(self._source, seems)
        if evidence.rank[0]:
            return layout
        # With no whole record to judge by, reading will report the damage.
        if any(
            primitives.frame(self._head, at - HEADER_BYTES, "tfrecord", 1 << 31, 1)[1]
            for at, _ in ranges
        ):
            raise strangers.refusal(self._source, "TFRecords of something else")
        return (
            Layout("events", "Event")
            if "tfevents" in self._source
            else Layout("tfrecord", "StepStats")
        )

    def _best_unframed(self, formats: tuple[Format, ...]) -> tuple[Layout, Resemblance]:
        ranges = {
            "binary": [(0, 1 << 40)],
            "delimited": list(islice(_delimited_ranges(self._head), _SAMPLED_RECORDS)),
        }
        layouts = [Layout(format, message) for format in formats for message in self._messages]
        if len(formats) > 1 and not self._options.message:
            layouts += [Layout("binary", message) for message in _OTHER_MESSAGES]
        return self._best([(layout, ranges[layout.format]) for layout in layouts])

    def _plain_delimited(self) -> Layout | None:
        """Judges by one flawless record where that is safe, so that a live pipe is not kept waiting."""
        first = next(_delimited_ranges(self._head), None)
        if first and first[1] < _HEAD_BYTES and self._head[0] not in FIRST_TAGS:
            self._look(first[1])
            layout, evidence = self._best_unframed(("delimited",))
            if evidence.rank[1] and evidence.support > 8:
                return layout
        return None

    def _damaged_tfrecord(self) -> Layout | None:
        """A file whose first header is cut, flipped or buried."""
        head = self._head
        if len(head) < HEADER_BYTES:
            return (
                Layout("tfrecord", "StepStats")
                if not any(head[4:8]) and self._is_expected
                else None
            )
        layout, evidence = self._best_tfrecord([(HEADER_BYTES, 1 << 40)])
        if head[4:8].count(0) >= 3 and evidence.support > 8 and layout.message != "GraphDef":
            return layout
        if self._is_expected:
            self._look(_DEEP_HEAD_BYTES)
        if (first := primitives.find_header(self._head, 0)) is not None:
            return self._tfrecord(first)
        is_hole = head.startswith(HOLE) and not head.strip(b"\0")
        has_length = head[4:8].count(0) >= 3 and evidence.rank[0] and layout.format == "events"
        return layout if has_length or (is_hole and self._is_expected) else None

    def _unframed(self) -> Layout:
        if layout := self._plain_delimited():
            return layout
        self._look(_HEAD_BYTES)
        if format := documents.format_of(self._head, self._is_whole, self._is_expected):
            return Layout(format, documents.message_of(self._head) or self._messages[0])
        if seems := strangers.by_signature(self._head):
            raise strangers.refusal(self._source, seems)
        layout, evidence = self._best_unframed(("binary", "delimited"))
        is_plausible, is_flawless, _ = evidence.rank
        text = None if is_flawless else strangers.as_text(self._head.removeprefix(documents.BOM))
        if is_flawless and layout.message in TRACE_MESSAGES:
            return layout
        if self._head != HOLE[:1] * len(self._head) or len(self._head) < len(HOLE):
            # Nothing but empty records, as zeros or as `tfwire.Writer` spells them.
            if self._is_expected and not self._head.replace(b"\x80\0", b"").strip(b"\0"):
                return Layout("delimited", self._messages[0])
        # Up to four bytes of a TFRecord's length can be anything, even letters.
        is_short = len(self._head) <= 4 and not self._head.endswith(b"\n")
        if not is_flawless and (not text or is_short) and (damaged := self._damaged_tfrecord()):
            return damaged
        if text or not is_plausible:
            raise strangers.refusal(self._source, text or "binary data of some other kind")
        if layout.message in _OTHER_MESSAGES:
            raise strangers.refusal(
                self._source, f"a {layout.message} (tfwire cat --type {layout.message} prints it)"
            )
        return layout

    def detect(self) -> Layout:
        format = self._options.format
        if format == "events":
            return Layout(format, "Event")
        if format == "tfrecord" or (not format and has_tfrecord_header(self._window)):
            return self._tfrecord(0)
        if not format:
            return self._unframed()
        self._look(_HEAD_BYTES)
        if format in ("text", "json"):
            return Layout(
                format, self._options.message or documents.message_of(self._head) or "StepStats"
            )
        return self._best_unframed((format,))[0]


def detect(window: Window, options: Options, source: str, is_named: bool) -> Layout | None:
    """The layout of decompressed bytes, or None if there are none. Raises FormatError.

    A file that the user named, or that is named like a trace, gets a longer search for records.
    """
    return _Detector(window, options, source, is_named).detect() if window.fill(1) else None
