"""Cuts the formats that have no framing: one binary message, text and JSON."""

from __future__ import annotations

from codecs import BOM_UTF8 as BOM
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Literal

from tfwire._containers import other_text, strangers
from tfwire._containers.cutter import Cutter
from tfwire._containers.other_text import TOP_NAME
from tfwire._containers.pieces import Block, Damage, Piece, SkippedName
from tfwire._errors import DecodeError, FormatError, LimitError, TruncatedError
from tfwire._patterns import lazily
from tfwire._schema.descriptors import MESSAGES
from tfwire._schema.records import TRACE_MESSAGES
from tfwire._structs import NamedTuple

_TOP_FIELD = lazily(rb'\b(?:%b)\\*"?\s*+:?\s*+[{<\[]' % TOP_NAME)
_COMMENTS = lazily(rb"\s*(?:#[^\n]*(?:\n\s*|\Z))*")
_TEXT_START = lazily(rb"\w+\s*[:{<]")
_TEXT_TRACE = lazily(rb"(?:\A(?:%b)|\b(?:dev|step)_stats)\s*+:?\s*+\[?\s*+[{<]" % TOP_NAME)
_JSON_START = lazily(rb'(?:\[\s*)?(?:\\*"(?:\s|\\+[nrt])*)*{')
_JSON_TRACE = lazily(rb'"(?:%b)\\*"\s*:\s*[{\[]' % TOP_NAME)
_JSON_LINE = lazily(rb'\n"?{(?:\s|\\n)*+\\?"(?:%b)' % TOP_NAME)
_EMPTY_JSON = lazily(rb"(?:{\s*}\s*)+")
# Where a later document may begin.
_JSON_BREAK = lazily(rb'\n(?=[{"\xef])')
_TEXT_BREAK = lazily(rb"step_stats\s*+:?\s*+[{<]")
_QUOTE_OR_COMMENT = lazily(rb"[\"'#]")
_STRING_OR_COMMENT = lazily(rb"""#.*|"[^"\\\n]*(?:\\.[^"\\\n]*)*"?|'[^'\\\n]*(?:\\.[^'\\\n]*)*'?""")
_BREAK_BYTES = 64
_QUOTED_BYTES = 40


def format_of(head: bytes, is_whole: bool, is_expected: bool) -> Literal["text", "json"] | None:
    """The format of a dump of a trace. A file of nothing but blanks and comments is text."""
    head = head.removeprefix(BOM)
    start = _COMMENTS.match(head)
    body = head[start.end() if start else 0 :]
    if not body:
        is_blank = not head.strip() or (is_whole and strangers.as_text(head))
        return "text" if is_expected and is_blank else None
    if _TEXT_START.match(body):
        return "text" if _TEXT_TRACE.search(body) else None
    if _JSON_START.match(body) and (found := _JSON_TRACE.search(body)):
        before = body[: found.start()]
        return "json" if before.count(b"{") - before.count(b"}") == 1 else None
    return "json" if is_expected and _EMPTY_JSON.fullmatch(body) else None


def _is_json(head: bytes) -> bool:
    """Whether a text begins as a JSON object or a list of them does."""
    return _JSON_START.match(head.removeprefix(BOM).lstrip()) is not None


def begins_with_a_dump(head: bytes) -> bool:
    """Whether a text or JSON file has no other text at its start."""
    head = head.removeprefix(BOM)
    start = _COMMENTS.match(head)
    return _is_json(head) or _TOP_FIELD.match(head, start.end() if start else 0) is not None


def format_in_a_log(head: bytes) -> Literal["text", "json"] | None:
    """The format of dumps that come after other text, but not inside other JSON."""
    format = other_text.format_among(head)
    is_nested = format == "json" and _is_json(head) and not _JSON_LINE.search(head)
    return None if is_nested else format


def message_of(dump: bytes) -> str | None:
    """Which of the two trace messages the first top-level name of either belongs to."""
    found = _TOP_FIELD.search(dump)
    return None if not found else "StepStats" if found["stats"] else "RunMetadata"


def _step_starts(data: bytes, at: int) -> Iterator[int]:
    """Where `step_stats` stands outside strings and comments. Only a top field has this name."""
    for found in _TEXT_BREAK.finditer(data, at):
        if found.start() < at:
            continue
        at = max(at, data.rfind(b"\n", at, found.start()))
        while (opener := _QUOTE_OR_COMMENT.search(data, at, found.start())) and (
            skipped := _STRING_OR_COMMENT.match(data, opener.start())
        ):
            at = skipped.end()
        if at <= found.start():
            at = found.end()
            yield found.start() - len(BOM) * data.endswith(BOM, 0, found.start())


def _is_blank(data: bytes) -> bool:
    return _COMMENTS.fullmatch(data, len(BOM) * data.startswith(BOM)) is not None


class _Dump(NamedTuple):
    message: str
    encoded: bytes
    # The names that were skipped, each after its message's.
    unknown: set[str]


def _may_be_mixed(parsed: list[_Dump | DecodeError]) -> bool:
    """A heading such as `step: 1` parses, as an unknown field, and would join two StepStats."""
    return any(
        isinstance(each, DecodeError)
        or any(name.startswith(f"{each.message}.") for name in each.unknown)
        for each in parsed
    )


class DocumentCutter(Cutter):
    """Gives a block for each document, which text and JSON are parsed into."""

    _line = 1
    _queue: Iterator[Piece] = iter(())

    def pieces(self, until: int | None = None) -> Iterator[Piece]:
        while until is None or self.record < until:
            if piece := next(self._queue, None):
                yield piece
            elif (queue := self._next_document()) is not None:
                self._queue = queue
            else:
                return

    def _find_break(self, searched: int) -> int | None:
        """The size of the next document, if another is seen to follow it."""
        data, at = self._window.data, self._window.at
        if self._format == "json":
            for found in _JSON_BREAK.finditer(data, at + searched):
                # Inside a document, only these can come before a value or a key.
                before = data[max(at, found.start() - _BREAK_BYTES) : found.start()].rstrip()
                if before.removeprefix(BOM)[-1:] not in b"[{,:":
                    return found.end() - at
        elif self._format == "text" and self._message == "RunMetadata":
            starts = _step_starts(data, at)
            if next(starts, None) is not None and (second := next(starts, None)) is not None:
                return second - at
        return None

    def _next_document(self) -> Iterator[Piece] | None:
        window, limit, searched = self._window, self._options.max_record_bytes, 0
        while (size := self._find_break(searched)) is None and window.available <= limit:
            before = window.available
            searched = max(before - _BREAK_BYTES, 0)
            if self._format == "binary" and window.surely_holds(limit + 1):
                size = limit + 1
                break
            window.fill((limit if self._format == "binary" else min(2 * before, limit)) + 1)
            if window.available == before:
                break
        is_last, size = size is None, window.available if size is None else size
        if size > limit:
            return self._refuse(None if is_last or self._format == "binary" else size)
        if is_last and self._stream_failed and (not size or self._format != "json"):
            return iter([self._stream_damage()])
        data, offset, line = window.data[window.at : window.at + size], window.offset, self._line
        if is_last and self.is_growing and not self._is_finished(data):
            window.rewind(offset)
            return None
        window.at += size
        if self._format == "binary":
            pieces: Iterator[Piece] = self._steps(data, self._message, offset)
        else:
            self._line += data.count(b"\n")
            pieces = self._parsed(data, offset, line)
        return (self._marking_alone(pieces) if is_last else pieces) if size else None

    def _is_finished(self, data: bytes) -> bool:
        """Only a line of JSON shows that it is whole. The follower decides for the rest."""
        return (
            self._format == "json"
            and data.endswith(b"\n")
            and data.strip().count(b"\n") == 0
            and data.rstrip()[-1:] in b'}"'
        )

    def _refuse(self, size: int | None) -> Iterator[Piece]:
        window = self._window
        error, start = self._error(LimitError, self._options.over_limit(size)), window.offset
        self.record += 1
        if size is not None:
            self._line += window.data.count(b"\n", window.at, window.at + size)
            window.at += size
        else:
            # The rest is not read: it may be a compression bomb.
            window.abandon()
        return iter([Damage(error, window.offset - start)])

    def _parsed(self, data: bytes, offset: int, line: int) -> Iterator[Piece]:
        if _is_blank(data):
            return
        parsed = list(self._dumps(data, line))
        stretches = other_text.separate(data, self._format) if _may_be_mixed(parsed) else []
        if not stretches or not self._is_mixed(data, stretches, parsed[-1]):
            yield from self._pieces(parsed, offset, len(data))
            return
        counted = 0
        for kind, start, end, dump in stretches:
            line, counted = line + data.count(b"\n", counted, start), start
            if kind == "dump":
                yield from self._pieces(self._dumps(dump, line), offset + start, end - start)
            elif kind == "rows":
                error = DecodeError(f"line {line}: this is part of a dump that is not whole")
                yield from self._pieces([error], offset + start, end - start)
            else:
                first = data[start:end][:_QUOTED_BYTES].splitlines()[0].decode(errors="replace")
                reason = f"skipped other lines around the dumps, such as line {line}: {first!r}"
                yield SkippedName(self._source, "other lines", reason)

    def _is_mixed(self, data: bytes, stretches: list[other_text.Stretch], last: object) -> bool:
        """Whether this is dumps and other text. If not, it is one damaged dump."""
        kinds = {stretch.kind for stretch in stretches}
        if self._format == "text":
            # Only its braces say where a dump ends, so one beside stray rows may have lost them.
            return "dump" in kinds and "rows" not in kinds
        if "dump" in kinds:
            return kinds != {"dump"}
        # A JSON dump is cut off from the lines around it, which then come alone.
        is_cut = isinstance(last, TruncatedError) and _is_json(data)
        return kinds == {"text"} and not is_cut and bool(self.record or self._window.fill(1))

    def _dumps(self, data: bytes, line: int) -> Iterator[_Dump | DecodeError]:
        """What a text holds, up to its first error."""
        from tfwire._messages import dumps, json_parser, text_parser

        parse = json_parser.parse_json if self._format == "json" else text_parser.parse_text

        def one(text: str, first_line: int) -> _Dump:
            named = message_of(text[:4096].encode()) or message_of(text.encode())
            message, unknown = self._options.message or named or self._message, set[str]()
            encoded = parse(MESSAGES[message], text, unknown, first_line)
            if unknown and not encoded and not named:
                raise FormatError(f"line {first_line}: this document is not a {message}")
            return _Dump(message, encoded, unknown)

        try:
            text = dumps.as_text(data, line)
            try:
                yield one(text, line)
            except json_parser.SeveralDocumentsError:
                for document in json_parser.split_documents(text, line):
                    yield one(*document)
        except DecodeError as error:
            yield error

    def _pieces(
        self, parsed: Iterable[_Dump | DecodeError], offset: int, size: int
    ) -> Iterator[Piece]:
        for each in parsed:
            if isinstance(each, DecodeError):
                self.record += 1
                yield Damage(type(each)(each.reason, self._source, self.record - 1, offset), size)
                continue
            yield from (SkippedName(self._source, name) for name in sorted(each.unknown))
            for block in self._steps(each.encoded, each.message, offset):
                yield block._replace(message=each.message, guess=False, offset=offset)

    def _steps(self, data: bytes, message: str, offset: int) -> Iterator[Block]:
        """A block for a document or, if steps were appended to it, for each of those."""
        from tfwire._containers.appended import step_bounds

        is_split = message in TRACE_MESSAGES
        for start, end in pairwise(step_bounds(data, message) if is_split else (0, len(data))):
            yield self._block(data[start:end], (0, end - start, 1), "whole", offset + start)
