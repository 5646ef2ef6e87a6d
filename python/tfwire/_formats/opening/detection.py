"""Tells a file's format and message from its first bytes."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from tfwire._backend import primitives
from tfwire._containers import documents, strangers
from tfwire._containers.options import Format, Options
from tfwire._containers.resemblance import UNBOUNDED, Resemblance
from tfwire._formats.registry import is_of_format
from tfwire._formats.xspace import file as profile
from tfwire._patterns import lazily
from tfwire._schema import wire
from tfwire._schema.records import FIRST_TAGS, FOOTER_BYTES, HEADER_BYTES, TRACE_MESSAGES
from tfwire._sources.window import Window
from tfwire._structs import NamedTuple

_HEAD_BYTES = 64 << 10
# How far to look for a good record in a file whose start is damaged.
_DEEP_HEAD_BYTES = 32 << 20
_SAMPLED_RECORDS = 8
_OTHER_MESSAGES = ("GraphDef", "NamedDevice", "ConfigProto")
_TRACE_NAME = lazily(r"tfevents|\.(?:tfrecords?|delimited)\b")
_NOT_ZERO = lazily(rb"[^\0]|\Z")
_Ranges = list[tuple[int, int]]


class Layout(NamedTuple):
    """A format, and what its records are: "Event", "StepStats", "RunMetadata" or "XSpace"."""

    format: Format
    message: str


_ANY_TFRECORD = Layout("tfrecord", "StepStats")
_PROFILE = Layout("xspace", "XSpace")


def _checksum_holds(head: bytes, start: int, end: int) -> bool:
    return primitives.masked_crc(head[start:end]).to_bytes(4, "little") == head[end : end + 4]


def has_tfrecord_header(window: Window) -> bool:
    """The checksum makes this certain, even where the length looks like another format's magic."""
    return _checksum_holds(window.peek(HEADER_BYTES), 0, 8)


def _tfrecord_ranges(head: bytes, at: int | None) -> Iterator[tuple[int, int]]:
    while at is not None:
        start = at + HEADER_BYTES
        end = start + int.from_bytes(head[at : at + 8], "little")
        is_damaged = end + FOOTER_BYTES <= len(head) and not _checksum_holds(head, start, end)
        if start < end and not is_damaged:
            yield start, end
        at = primitives.find_header(head, min(end + FOOTER_BYTES, len(head)))


def _delimited_ranges(head: bytes) -> Iterator[tuple[int, int]]:
    at = 0
    while (after_zeros := _NOT_ZERO.search(head, at)) and after_zeros[0]:
        try:
            length, start = wire.read_varint(head, after_zeros.start(), len(head))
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
        self._deep_bytes = max(min(_DEEP_HEAD_BYTES, options.max_record_bytes), _HEAD_BYTES)
        self._look(HEADER_BYTES)

    def _look(self, size: int) -> None:
        self._head = self._window.peek(size)
        self._is_whole = len(self._head) < size

    def _best(self, choices: list[tuple[Layout, _Ranges]]) -> tuple[Layout, Resemblance]:
        """Of those that fit equally, the first."""
        weighed = []
        for layout, ranges in choices:
            is_checked = layout.format == "tfrecord"
            evidence = Resemblance(self._head, self._is_whole, is_checked)
            weighed.append((layout, evidence.weigh(layout.message, ranges)))
            # Behind a checksum, no other message looks so much like a trace.
            if is_checked and evidence.is_flawless and evidence.names_a_device:
                break
        return max(weighed, key=lambda item: item[1].rank)

    def _best_tfrecord(self, ranges: _Ranges) -> tuple[Layout, Resemblance]:
        layouts = [Layout("tfrecord", message) for message in self._messages]
        if not self._options.format:
            layouts += [Layout("events", "Event"), Layout("tfrecord", "GraphDef")]
        return self._best([(layout, ranges) for layout in layouts])

    def _tfrecord(self, first: int) -> Layout:
        # The first record is nearly always enough, and a pipe may not have more for a while.
        length = int.from_bytes(self._head[first : first + 8], "little")
        for size in (
            min(HEADER_BYTES + length + FOOTER_BYTES, _HEAD_BYTES),
            _HEAD_BYTES,
            self._deep_bytes,
        ):
            self._look(first + size)
            ranges = list(islice(_tfrecord_ranges(self._head, first), _SAMPLED_RECORDS))
            layout, evidence = self._best_tfrecord(ranges)
            has_good_record = any(end + FOOTER_BYTES <= len(self._head) for _, end in ranges)
            is_sure = evidence.is_flawless and (has_good_record or size >= _HEAD_BYTES)
            if is_sure or (size >= _HEAD_BYTES and (evidence.is_plausible or has_good_record)):
                break
        if self._options.format or self._options.message:
            return layout if layout.message != "GraphDef" else Layout("tfrecord", self._messages[0])
        if ranges and strangers.is_example(self._head, *ranges[0]):
            raise strangers.refusal(self._source, strangers.EXAMPLES)
        if evidence.is_plausible and layout.message != "GraphDef":
            return layout
        if evidence.is_plausible or has_good_record:
            contents = "GraphDef" if evidence.is_plausible else "something else"
            raise strangers.refusal(self._source, f"TFRecords of {contents}")
        # With no whole record to judge by, reading will report the damage.
        return Layout("events", "Event") if "tfevents" in self._source else _ANY_TFRECORD

    def _best_unframed(self, formats: tuple[Format, ...]) -> tuple[Layout, Resemblance]:
        ranges = {
            "binary": [(0, UNBOUNDED)],
            "delimited": list(islice(_delimited_ranges(self._head), _SAMPLED_RECORDS)),
        }
        layouts = [Layout(format, message) for format in formats for message in self._messages]
        if len(formats) > 1 and not self._options.message:
            layouts += [Layout("binary", message) for message in _OTHER_MESSAGES]
        return self._best([(layout, ranges[layout.format]) for layout in layouts])

    def _plain_delimited(self) -> Layout | None:
        """Judges by one flawless record where that is safe, so a live pipe is not kept waiting."""
        first = next(_delimited_ranges(self._head), None)
        if first and first[1] < _HEAD_BYTES and self._head[0] not in FIRST_TAGS:
            self._look(first[1])
            layout, evidence = self._best_unframed(("delimited",))
            if evidence.is_flawless and evidence.names_a_device:
                return layout
        return None

    def _damaged_tfrecord(self) -> Layout | None:
        """A file whose first header is cut, flipped or buried."""
        head = self._head
        if len(head) < HEADER_BYTES:
            return _ANY_TFRECORD if not any(head[4:8]) and self._is_expected else None
        layout, evidence = self._best_tfrecord([(HEADER_BYTES, UNBOUNDED)])
        is_one_record = _checksum_holds(head, HEADER_BYTES, len(head) - FOOTER_BYTES)
        if evidence.names_a_device or is_one_record:
            return layout
        if self._is_expected:
            self._look(self._deep_bytes)
        if (first := primitives.find_header(self._head, 0)) is not None:
            return self._tfrecord(first)
        has_length = head[4:8].count(0) >= 3 and evidence.is_plausible and layout.format == "events"
        return layout if has_length else None

    def _among_other_text(self) -> Layout | None:
        """Dumps that begin further into a log."""
        if self._is_expected and not documents.format_in_a_log(self._head):
            self._look(self._deep_bytes)
        format = documents.format_in_a_log(self._head)
        return format and Layout(format, documents.message_of(self._head) or self._messages[0])

    def _may_be_profile(self) -> bool:
        return profile.is_named_as_one(self._source) and self._head[0] in profile.FIRST_TAGS

    def _unframed(self) -> Layout:
        if layout := self._plain_delimited():
            return layout
        self._look(_HEAD_BYTES)
        is_cut_profile = self._is_whole and len(self._head) < 16 and self._may_be_profile()
        if is_cut_profile or profile.begins(self._head):
            return _PROFILE
        if seems := profile.unreadable_kind(self._head):
            raise strangers.refusal(self._source, seems)
        if format := documents.format_of(self._head, self._is_whole, self._is_expected):
            return Layout(format, documents.message_of(self._head) or self._messages[0])
        for layout in Layout("chrome", "StepStats"), Layout("trace_json", "XSpace"):
            if is_of_format(layout.format, self._head):
                return layout
        if seems := strangers.by_signature(self._head):
            raise strangers.refusal(self._source, seems)
        if self._is_expected and not self._head.strip(b"\0"):
            self._look(self._deep_bytes)
        # Nothing but a hole, or empty records: as zeros, or as `tfwire.Writer` spells them.
        if self._is_expected and not self._head.replace(b"\x80\0", b"").strip(b"\0"):
            return Layout("delimited", self._messages[0])
        layout, evidence = self._best_unframed(("binary", "delimited"))
        is_trace = layout.message in TRACE_MESSAGES
        # A cut trace can be all printable, and so can the first bytes of a TFRecord's length.
        is_short = self._is_expected and len(self._head) <= 4
        is_cut = evidence.is_spotless and (evidence.names_a_device or self._is_expected)
        if is_trace and (evidence.is_flawless or is_cut):
            return layout
        # Its start is damaged, or it has no plane that is known.
        if self._may_be_profile():
            return _PROFILE
        text = None if evidence.is_flawless else strangers.as_text(self._head)
        if (is_short or not (text or evidence.is_flawless)) and (found := self._damaged_tfrecord()):
            return found
        if text and (found := self._among_other_text()):
            return found
        if text or not evidence.is_plausible:
            raise strangers.refusal(self._source, text or "binary data of some other kind")
        if not is_trace:
            seems = f"a {layout.message} (tfwire cat --type {layout.message} prints it)"
            raise strangers.refusal(self._source, seems)
        return layout

    def detect(self) -> Layout:
        format = self._options.format
        if format == "events":
            return Layout(format, "Event")
        if format in ("xspace", "trace_json"):
            return Layout(format, "XSpace")
        if format == "chrome":
            return Layout(format, "StepStats")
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
    if window.fill(1):
        return _Detector(window, options, source, is_named).detect()
    # No profiler means to write an empty file, so reading will explain it.
    return _PROFILE if profile.is_named_as_one(source) and not options.message else None
