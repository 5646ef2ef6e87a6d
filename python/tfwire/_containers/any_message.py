"""Reads messages of a type that the user names, such as a ConfigProto."""

from __future__ import annotations

from codecs import BOM_UTF8
from collections.abc import Iterator
from typing import Any

from tfwire._containers import strangers
from tfwire._containers.detection import has_tfrecord_header
from tfwire._containers.files import TraceFile
from tfwire._containers.options import Options
from tfwire._containers.pieces import Block, Damage, Reporter
from tfwire._errors import DecodeError
from tfwire._schema.records import payload
from tfwire._sources.kinds import Buffer, File


def _parse_document(cls: Any, data: bytes, format: str | None) -> Any:
    if format == "binary" or (not format and not strangers.as_text(data[:4096])):
        return cls.FromString(data)
    is_json = (
        format == "json" if format else data.removeprefix(BOM_UTF8).lstrip()[:1] in (b"{", b'"')
    )
    try:
        return cls.from_json(data) if is_json else cls.from_text(data)
    except DecodeError as error:
        # A short binary message can be all printable, and then starts with a tag and not a name.
        if format or data[:1] not in b'\n"*2:BJRZbjrz':
            raise
        try:
            message = cls.FromString(data)
        except DecodeError:
            raise error from None
        if message.unknown_fields():
            raise
        return message


def read_messages(
    cls: Any, source: File | Buffer, options: Options, reporter: Reporter
) -> Iterator[Any]:
    """Each record of a TFRecord or a delimited stream; otherwise, the one message of the file."""
    whole = options._replace(format="binary", message="StepStats")
    with TraceFile(source, whole) as probe:
        format = options.format or ("tfrecord" if has_tfrecord_header(probe.window) else None)
    is_framed = format in ("events", "tfrecord", "delimited")
    with TraceFile(source, whole._replace(format=format) if is_framed else whole) as file:
        for piece in file.cutter.pieces():
            if not isinstance(piece, Block):
                reporter.report(piece)
                continue
            at = piece.start
            for record in range(piece.record, piece.record + piece.records):
                (start, end, at), offset = (
                    payload(piece.data, at, piece.end, piece.framing),
                    piece.offset + at - piece.start,
                )
                try:
                    message = _parse_document(
                        cls, piece.data[start:end], "binary" if is_framed else format
                    )
                except DecodeError as error:
                    located = type(error)(error.reason, source.name, record, offset)
                    if not is_framed:
                        raise located from None
                    reporter.report(Damage(located, end - start))
                else:
                    yield message
