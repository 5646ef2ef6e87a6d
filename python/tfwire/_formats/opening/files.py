"""Opens one source of bytes: decompresses it, detects its format and picks its cutter."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator
from typing import IO, TYPE_CHECKING, Any, Self, TypeVar

from tfwire._containers.compression import Decompressor, detect_compression
from tfwire._containers.cutter import Cutter, Fallible
from tfwire._containers.documents import DocumentCutter
from tfwire._containers.options import Options
from tfwire._containers.pieces import Damage, Piece
from tfwire._containers.records import DelimitedCutter, TfRecordCutter
from tfwire._errors import DecodeError, FormatError
from tfwire._formats.opening import repeats
from tfwire._formats.opening.detection import Layout, detect, has_tfrecord_header
from tfwire._formats.registry import own_cutter
from tfwire._formats.xspace.file import is_named_as_one
from tfwire._patterns import lazily
from tfwire._sources.kinds import Buffer, File, Stream
from tfwire._sources.window import FileWindow, Window, prompt_read

_T = TypeVar("_T")
if TYPE_CHECKING:
    from tfwire._containers.extents import Extent

# A smaller file is read before threads would have started.
_UNSHARED_BYTES = 256 << 10
_CUTTERS: dict[str, type[Cutter]] = {
    "events": TfRecordCutter,
    "tfrecord": TfRecordCutter,
    "delimited": DelimitedCutter,
}
# What other programs keep beside a file, under its name.
_SIDECAR = lazily(
    r"\A\._|(?:\.(?:crc|md5|sha\d*|etag|sig|lock|dvc|meta(?:data)?|json|aria2)|Zone\.Identifier)\Z"
)


def _stream_window(file: Any, offset: int = 0) -> Window:
    read, has_ended = prompt_read(file), False

    def read_bytes(size: int) -> bytes:
        nonlocal has_ended
        if (data := b"" if has_ended else read(size)) is None:
            raise BlockingIOError("a file object must block until it has data")
        has_ended = not data
        return bytes(memoryview(data))

    return Window(read_bytes, offset)


class _Member:
    """A file in an archive, which ends where the archive is damaged."""

    def __init__(self, source: File) -> None:
        self._source = source
        self.failure: tuple[type[DecodeError], str] | None = None
        self.file: IO[bytes] = io.BytesIO()

    def _guarded(self, action: Callable[[], _T], otherwise: _T) -> _T:
        try:
            return action()
        except DecodeError as error:
            self.failure = type(error), error.reason
            return otherwise

    def open(self, offset: int) -> None:
        self.file = self._guarded(self._source.open, self.file)
        self._guarded(lambda: self.file.seek(offset), 0)

    def read(self, size: int) -> bytes:
        return self._guarded(lambda: self.file.read(size), b"")

    def resume(self) -> int:
        self.failure = None
        return 0


class TraceFile:
    """An open source. `start` is the layout, offset and record number of a known record."""

    def __init__(
        self,
        source: File | Buffer | Stream,
        options: Options,
        start: tuple[Layout, int, int] | None = None,
        is_growing: bool = False,
    ) -> None:
        self.source = source
        self._file: IO[bytes] | None = None
        self.layout: Layout | None
        self.layout, offset, record = start or (None, 0, 0)
        self.compression: str | None = None
        # The records whose steps are read from another file.
        self.repeated: set[int] = set()
        self._decompressor: Decompressor | None = None
        self._member: _Member | None = None
        self.raw = self.window = self._open(offset)
        try:
            if not start:
                self._identify(options, is_growing)
                self._refuse_a_repeat(options)
        except BaseException:
            self.close()
            raise
        layout = self.layout or Layout("tfrecord", "StepStats")
        cutter = own_cutter(layout.format) or _CUTTERS.get(layout.format, DocumentCutter)
        self.cutter = cutter(source.name, self.window, self._stream, layout, options)
        self.cutter.record = record
        if isinstance(source, File):
            self.cutter.run, self.cutter.is_file = source.run, source.is_rereadable
        self.set_growing(is_growing)

    @property
    def _stream(self) -> Fallible | None:
        return self._decompressor or self._member

    def _open(self, offset: int) -> Window:
        source = self.source
        if isinstance(source, Buffer):
            return FileWindow(io.BytesIO(source.data))
        if isinstance(source, Stream):
            if source.is_spent:
                raise ValueError(f"{source.name} can be read only once: pass a path, or its bytes")
            source.is_spent = True
            return _stream_window(source.file)
        if source.archive or isinstance(source.failure, DecodeError):
            self._member = _Member(source)
            self._member.open(offset)
            self._file = self._member.file
            return _stream_window(self._member, offset)
        self._file = source.open(seeks=offset > 0)
        if not source.is_remote and source.is_rereadable:
            return FileWindow(self._file, offset)
        if offset:
            self._file.seek(offset)
        return _stream_window(self._file, offset)

    def _identify(self, options: Options, is_growing: bool) -> None:
        if not has_tfrecord_header(self.raw) and (codec := detect_compression(self.raw)):
            self.compression, self._decompressor = codec, Decompressor(self.raw, codec)
            self._decompressor.is_growing = is_growing
            self.window = Window(self._decompressor.read)
        is_named = not isinstance(self.source, File) or not self.source.found_by
        try:
            self.layout = detect(self.window, options, self.source.name, is_named)
        except FormatError:
            # What a broken stream gave before it broke says nothing about what the file was.
            is_spent = not self.window.fill(self.window.available + 1)
            if not (is_spent and self._stream and self._stream.failure):
                raise
            self.layout = Layout("binary", "StepStats")

    def _refuse_a_repeat(self, options: Options) -> None:
        """A timeline or a log is passed over if a trace beside it holds the same steps."""
        source = self.source
        if not (isinstance(source, File) and source.company and repeats.is_derived(self)):
            return
        # With no company, opening them does not come back here.
        alone = options._replace(skips_damage=True)
        self.repeated = repeats.held_elsewhere(
            source, lambda file: TraceFile(file._replace(company=None), alone)
        )

    def set_growing(self, is_growing: bool) -> None:
        self.cutter.is_growing = is_growing
        if self._decompressor:
            self._decompressor.is_growing = is_growing

    def shared_pieces(self, threads: int) -> Iterator[Piece | Extent]:
        """The pieces of a file that is not growing. Ranges of it suit even one thread."""
        raw, cutter = self.raw, self.cutter
        if isinstance(raw, FileWindow) and raw.may_hold(_UNSHARED_BYTES):
            raw.threads = threads
            if self._decompressor:
                self._decompressor.works_ahead = threads > 1
            elif isinstance(cutter, TfRecordCutter) and raw.reads_anywhere:
                from tfwire._containers.extents import delegated

                return delegated(cutter, raw)
        return cutter.pieces()

    def reopen(self) -> None:
        """Opens a closed local file again, or whatever now has its name."""
        assert isinstance(self.source, File) and isinstance(self.raw, FileWindow)
        self._file = self.raw.file = self.source.open()
        self.raw.rewind(self.raw.offset)

    def close(self) -> None:
        if self._file:
            self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class Opener:
    """Opens sources, and passes over the strangers that a directory or a glob turned up."""

    def __init__(self, options: Options) -> None:
        self._options = options
        # For each glob: why its first file was refused, or None once one was a trace.
        self._globs: dict[str, FormatError | None] = {}

    def open(self, source: File | Buffer | Stream) -> TraceFile | Damage | None:
        found_by = source.found_by if isinstance(source, File) else None
        try:
            file = TraceFile(source, self._options)
        except FormatError as error:
            if not found_by:
                raise
            if isinstance(source, File) and source.is_globbed:
                self._globs.setdefault(found_by, error)
            return refusal_as_damage(source, error)
        except OSError as error:
            if not (found_by and self._options.skips_damage):
                raise
            return unreadable(source.name, error)
        self.accept(source)
        return file

    def accept(self, source: File | Buffer | Stream) -> None:
        """Notes that a source is a trace."""
        if isinstance(source, File) and source.found_by:
            self._globs[source.found_by] = None

    def finish(self) -> None:
        """Raises if a glob matched nothing but strangers."""
        for error in filter(None, self._globs.values()):
            raise error


def unreadable(source: str, error: OSError) -> Damage:
    """The loss of a file in a directory that the system will not give."""
    return Damage(DecodeError(f"cannot be read: {error.strerror or error}", source, 0, 0), 0)


def refusal_as_damage(source: Any, error: FormatError) -> Damage | None:
    """A file with the name of an event file or a profile that holds nothing known was damaged."""
    name = source.name.replace("\\", "/").rpartition("/")[2]
    if not (".tfevents." in name or is_named_as_one(name)) or _SIDECAR.search(name):
        return None
    return Damage(FormatError(error.reason, source.name, 0, 0), source.status()[0] or 0)


def pieces_of(opened: TraceFile | Damage | None, until: int | None = None) -> Iterator[Piece]:
    """The pieces of what `Opener.open` gave. It closes the file."""
    if isinstance(opened, TraceFile):
        with opened:
            yield from opened.cutter.pieces(until)
    elif opened:
        yield opened
