"""`tfwire.Writer`."""

from __future__ import annotations

import os
import threading
import time
import warnings
import zlib
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, Literal, Self, get_args

from tfwire._backend import primitives
from tfwire._containers.options import FORMATS, Format, message_name, one_of
from tfwire._formats.steps import Step
from tfwire._messages.classes import Event, RunMetadata, StepStats, TaggedRunMetadata
from tfwire._messages.readable import as_message
from tfwire._schema.records import COUNTING_WRITER, TRACE_MESSAGES, ZLIB_WINDOW_BITS
from tfwire._schema.type_names import type_name
from tfwire._schema.wire import write_varint
from tfwire._sources.places import local_path
from tfwire._writing.dumping import dumped
from tfwire._writing.remote import RemotePath, uploaded_file

Compression = Literal["gzip", "zlib", "zstd", "none"]
COMPRESSIONS: tuple[Compression, ...] = get_args(Compression)
_COMPRESSION_SUFFIXES: dict[str, Compression] = {
    **dict.fromkeys((".gz", ".gzip"), "gzip"),
    **dict.fromkeys((".zlib", ".zz"), "zlib"),
    **dict.fromkeys((".zst", ".zstd"), "zstd"),
}
_FORMAT_SUFFIXES: dict[str, Format] = {
    **dict.fromkeys((".events", ".tfevents"), "events"),
    **dict.fromkeys((".tfrecord", ".tfrecords"), "tfrecord"),
    ".delimited": "delimited",
    **dict.fromkeys((".pb", ".binpb", ".bin"), "binary"),
    **dict.fromkeys((".pbtxt", ".txtpb", ".textproto", ".txt"), "text"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
}
# Every reader takes this for a length of 0, and a row of them cannot be taken for a hole.
_EMPTY_DELIMITED = b"\x80\x00"


def resolve_target(target: str | os.PathLike[str]) -> Path | RemotePath:
    """The path or URL itself, or for a directory, that of a new event file in it."""
    location = os.fspath(target)
    name = (
        f"events.out.tfevents.{int(time.time())}.tfwire.{time.time_ns() % 10**9:09}.{os.getpid()}"
    )
    if (path := local_path(location)) is None:
        return RemotePath(location + name * location.endswith("/"))
    return Path(path, name) if os.path.isdir(path) or path.endswith(("/", os.sep)) else Path(path)


def layout_for_name(name: str) -> tuple[Format, Compression]:
    """What a file's name asks for: TFRecord and no compression, unless it says otherwise."""
    path = Path(name.lower() or ".")
    compression = _COMPRESSION_SUFFIXES.get(path.suffix, "none")
    suffix = path.suffix if compression == "none" else Path(path.stem).suffix
    return _FORMAT_SUFFIXES.get(
        suffix, "events" if "tfevents" in path.name else "tfrecord"
    ), compression


def _tfrecord(*parts: bytes) -> list[bytes]:
    """A record in pieces, so that a huge payload is not copied once more."""
    payload = b"".join(parts)
    length = len(payload).to_bytes(8, "little")
    checksums = [primitives.masked_crc(part).to_bytes(4, "little") for part in (length, payload)]
    return [length + checksums[0], payload, checksums[1]]


def _field(message: Any, name: str, parts: list[bytes]) -> list[bytes]:
    """A length-delimited field of a message class, around these pieces."""
    tag = message.DESCRIPTOR.fields_by_name[name]._tag
    return [write_varint(tag) + write_varint(sum(map(len, parts))), *parts]


def _encoded(message: Any, is_wrapped: bool) -> list[bytes]:
    parts = [message.SerializeToString()]
    return _field(RunMetadata, "step_stats", parts) if is_wrapped else parts


class Writer:
    """Writes traces to a file, and flushes each one so that a reader can follow.

    Args:
        target: A path; a directory, in which a new event file is made; or a binary file object,
            which is left open. A URL (a directory if it ends in `/`) is uploaded on `close`.
        format: By default, what the name says (`tfevents`, `.tfrecord`, `.delimited`, `.pb`,
            `.pbtxt`, `.json`), else "tfrecord". JSON has a document a line.
        compression: By default, what the name says (`.gz`, `.zlib`, `.zst`), else "none".
        message: `StepStats` or `RunMetadata`: every trace is written as this. By default, each
            is written as it is given.
        overwrite: Whether to replace a file that exists, which is otherwise a FileExistsError.
    """

    def __init__(
        self,
        target: str | os.PathLike[str] | IO[bytes],
        *,
        format: Format | None = None,
        compression: Compression | None = None,
        message: Any = None,
        overwrite: bool = False,
    ) -> None:
        path = resolve_target(target) if isinstance(target, (str, os.PathLike)) else None
        name: object = getattr(path or target, "name", "")
        named_format, named_compression = layout_for_name(str(name))
        self._format: Format = one_of("format", format or named_format, FORMATS)
        codec = one_of("compression", compression or named_compression, COMPRESSIONS)
        self._message = message_name(message)
        self._compressor: Any = None
        if codec == "zstd":
            self._compressor, self._flush_modes = primitives.ZstdCompressor(), (1, 2)
        elif codec != "none":
            self._compressor = zlib.compressobj(wbits=ZLIB_WINDOW_BITS[codec])
            self._flush_modes = (zlib.Z_SYNC_FLUSH, zlib.Z_FINISH)
        self._first: str | None = None
        self._count = 0
        self._is_closed = self._has_warned = self._has_begun = False
        self._lock = threading.Lock()
        self._file: Any = target
        self._opened = ExitStack()
        if isinstance(path, RemotePath):
            self._file = self._opened.enter_context(uploaded_file(path.url, overwrite))
        elif path:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = self._opened.enter_context(path.open("wb" if overwrite else "xb"))
        self._owns_file = path is not None

    def write(
        self,
        trace: Any,
        *,
        step: int | None = None,
        tag: str | None = None,
        wall_time: float | None = None,
    ) -> None:
        """Appends a StepStats or a RunMetadata, ours or Google's, or a `Step` that `read` gave.

        Only event files keep `step`, `tag` and `wall_time`. They default to the count of earlier
        traces, to `step_N`, and to now.
        """
        is_labelled = (step, tag, wall_time) != (None, None, None)
        is_counted = step is None and (not isinstance(trace, Step) or trace.rule == "record")
        if isinstance(trace, Step):
            is_labelled |= trace.tag is not None
            step = trace.step if step is None else step
            tag = trace.tag if tag is None else tag
            trace, wall_time = trace.stats, trace.wall_time if wall_time is None else wall_time
        with self._lock:
            message, is_wrapped = self._as_written(trace)
            data: Iterable[bytes]
            if self._format == "events":
                step = self._count if step is None else step
                event = Event(
                    wall_time=time.time() if wall_time is None else wall_time,
                    step=step,
                    # Or else a reader would take any steps that were not traced for idle time.
                    source_metadata={"writer": COUNTING_WRITER} if is_counted else None,
                )
                data = self._event(event, _encoded(message, is_wrapped), tag)
            else:
                data = self._record(message, is_wrapped)
            if is_labelled and self._format != "events" and not self._has_warned:
                self._has_warned = True
                warnings.warn(
                    f"the {self._format} format cannot keep steps and tags; only event files do",
                    stacklevel=2,
                )
            self._write_records(data)
            self._first = self._first or ("RunMetadata" if is_wrapped else type_name(message))
            self._count += 1

    def _as_written(self, trace: Any) -> tuple[Any, bool]:
        """The message, and whether it is a StepStats that goes inside a RunMetadata."""
        name = type_name(trace)
        if name not in TRACE_MESSAGES:
            raise TypeError(
                f"expected a StepStats or a RunMetadata, not {name or type(trace).__name__}"
            )
        message = as_message((StepStats if name == "StepStats" else RunMetadata).DESCRIPTOR, trace)
        if name == "RunMetadata" and self._message == "StepStats":
            name, message = "StepStats", message.step_stats
        # After a RunMetadata, an empty StepStats would read as a RunMetadata with no step.
        is_wrapped = self._format == "events" or "RunMetadata" in (self._message, self._first)
        return message, is_wrapped and name == "StepStats"

    def _version(self) -> list[bytes]:
        version = Event(wall_time=time.time(), file_version="brain.Event:2")
        return [] if self._has_begun else _tfrecord(version.SerializeToString())

    def _event(self, event: Event, trace: list[bytes], tag: str | None) -> list[bytes]:
        # TensorBoard keeps one trace per tag.
        named = TaggedRunMetadata(
            tag=f"step_{event.step}" if tag is None else tag
        ).SerializeToString()
        tagged = [named, *_field(TaggedRunMetadata, "run_metadata", trace)]
        parts = _field(Event, "tagged_run_metadata", tagged)
        return self._version() + _tfrecord(event.SerializeToString(), *parts)

    def _record(self, message: Any, is_wrapped: bool = False) -> Iterable[bytes]:
        if self._first and self._format == "binary":
            raise ValueError(
                "a binary file holds one message: use the tfrecord, delimited or events format"
            )
        if self._first == "StepStats" and self._format == "text":
            raise ValueError("several StepStats in one text would merge: pass message=RunMetadata")
        if self._format in ("text", "json"):

            def dump(part: Any) -> str:
                part = RunMetadata(step_stats=part) if is_wrapped else part
                return str(
                    part.to_text() if self._format == "text" else part.to_json(indent=None) + "\n"
                )

            return map(str.encode, dumped(message, dump))
        parts = _encoded(message, is_wrapped)
        if self._format == "delimited":
            size = sum(map(len, parts))
            return [write_varint(size), *parts] if size else [_EMPTY_DELIMITED]
        return _tfrecord(*parts) if self._format == "tfrecord" else parts

    def _write_records(self, pieces: Iterable[bytes], is_last: bool = False) -> None:
        """Appends records that have their framing."""
        if self._is_closed:
            raise ValueError("the Writer is closed")
        for piece in pieces:
            self._has_begun |= bool(piece)
            self._write_all(self._compressor.compress(piece) if self._compressor else piece)
        if self._compressor:
            self._write_all(self._compressor.flush(self._flush_modes[is_last]))
        self.flush()

    def _write_all(self, data: bytes) -> None:
        # An unbuffered file or socket may take only a part.
        while data and (written := self._file.write(data)) is not None:
            data = data[written:]

    def flush(self) -> None:
        """Flushes the file. `write` does so already."""
        self._file.flush()

    def close(self) -> None:
        """Ends the compressed stream, if there is one, and closes a file that was opened here."""
        with self._lock:
            if self._is_closed:
                return
            try:
                with self._opened:
                    version = self._version() if self._format == "events" else []
                    self._write_records(version, is_last=True)
            finally:
                self._is_closed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __del__(self) -> None:
        """A compressed stream that is never ended would read as cut off."""
        if getattr(self, "_owns_file", False):
            self.close()
