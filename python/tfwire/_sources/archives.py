"""Reads the members of a zip or a tar where they lie. Nothing is ever extracted under its name."""

from __future__ import annotations

import errno
import io
import os
import re
import threading
import weakref
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from typing import IO, Any

from tfwire._backend import primitives
from tfwire._errors import ChecksumError, DecodeError, FormatError, TruncatedError
from tfwire._patterns import lazily
from tfwire._sources.kinds import File
from tfwire._structs import NamedTuple

SUFFIX = lazily(r"\.(?:zip|tar(?:\.(?:gz|bz2|xz|zst))?|tgz|tbz2?|txz|tzst)\Z", re.IGNORECASE)

# A TFRecord's length can begin like a zip, but then goes on with zeros.
_ZIP = lazily(rb"PK(?:\x03\x04(?!\0{4})|\x05\x06\0{16})")
_CODECS = {b"\x1f\x8b\x08": "gzip", b"BZh": "bz2", b"\xfd7zXZ": "lzma", b"\x28\xb5\x2f\xfd": "zstd"}
_TAR_BLOCK_BYTES = 512
_CHUNK_BYTES = 64 << 10
# The archives that keep a file open, so that a glob of thousands needs few descriptors.
_OPEN: deque[weakref.ref[Archive]] = deque()
_MOST_OPEN = 4


def _codec(head: bytes) -> str | None:
    return next((codec for magic, codec in _CODECS.items() if head.startswith(magic)), None)


def _unzstd(file: IO[bytes]) -> Iterator[bytes]:
    frame, data = None, b""
    while (frame and not frame.needs_input) or data or (data := file.read(_CHUNK_BYTES)):
        frame = frame or primitives.Decompressor("zstd")
        yield frame.decompress(data, _CHUNK_BYTES)
        frame, data = (None, frame.unused_data) if frame.eof else (frame, b"")
    if frame:
        raise EOFError("the zstd stream is cut off")


def _chunks(file: IO[bytes], codec: str | None) -> Iterator[bytes]:
    if codec == "zstd":
        return _unzstd(file)
    read = import_module(codec).open(file).read1 if codec else file.read
    return iter(lambda: read(_CHUNK_BYTES), b"")


def kind_of(file: IO[bytes]) -> str | None:
    """ "zip", "tar" or None, by the first bytes of a file that can seek."""
    head = file.read(_TAR_BLOCK_BYTES)
    if _ZIP.match(head):
        return "zip"
    if codec := _codec(head):
        file.seek(0)
        head = b""
        # Each codec has its own errors. Reading the file as a trace will report them.
        with suppress(Exception):
            for chunk in _chunks(file, codec):
                if len(head := head + chunk) >= _TAR_BLOCK_BYTES:
                    break
    return "tar" if head[257:263] in (b"ustar\0", b"ustar ") else None


class _Shared:
    """An open file that closes when its last reader is gone."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.lock = file, threading.Lock()
        self.size = file.seek(0, os.SEEK_END)
        weakref.finalize(self, file.close)


class _Cursor(io.RawIOBase):
    """Part of a shared file, with a position of its own."""

    def __init__(self, shared: _Shared, start: int = 0, size: int | None = None) -> None:
        self._shared, self._start, self._at = shared, start, 0
        self._size = shared.size - start if size is None else min(size, shared.size - start)

    def readinto(self, buffer: Any) -> int:
        with self._shared.lock:
            self._shared.file.seek(self._start + self._at)
            data = self._shared.file.read(max(min(len(buffer), self._size - self._at), 0))
        buffer[: len(data)] = data
        self._at += len(data)
        return len(data)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if (at := offset + (0, self._at, self._size)[whence]) < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        self._at = at
        return at

    def readable(self) -> bool:
        return True

    seekable = readable


class _Unzipped(io.RawIOBase):
    """A zip's member, whose damage is a DecodeError."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        self._file, self._name = file, name

    def readinto(self, buffer: Any) -> int:
        import lzma
        import zipfile

        try:
            data = self._file.read(len(buffer))
        except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError) as error:
            raise ChecksumError(f"the zip archive is corrupt ({error})", self._name) from None
        buffer[: len(data)] = data
        return len(data)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def readable(self) -> bool:
        return True

    seekable = readable


class Contents(NamedTuple):
    """An open archive."""

    # A ZipFile or a TarFile, and its entry for each regular file.
    reader: Any
    entries: dict[str, Any]
    shared: _Shared
    # Why there may have been more members.
    damage: DecodeError | None = None


def _tidy(name: str) -> str:
    """Windows PowerShell writes zips with backslashes."""
    return "/".join(part for part in re.split(r"[/\\]", name) if part not in ("", "."))


def _zip_contents(source: File) -> Contents:
    import zipfile

    shared = _Shared(source.open(seeks=True))
    try:
        reader = zipfile.ZipFile(io.BufferedReader(_Cursor(shared)))
    except (zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError) as error:
        raise FormatError(
            f"this zip archive is cut off or damaged ({error})", source.name
        ) from None
    files = (each for each in reader.infolist() if not each.filename.endswith(("/", "\\")))
    return Contents(reader, {_tidy(each.filename): each for each in files}, shared)


def _inflated(file: IO[bytes], codec: str) -> tuple[IO[bytes], str | None]:
    """A copy, since members are not read in the archive's order; and why it ends early."""
    import lzma
    import tempfile

    copy = tempfile.TemporaryFile(prefix="tfwire-")  # noqa: SIM115
    chunks = _chunks(file, codec)
    while True:
        try:
            chunk = next(chunks, None)
        except (EOFError, ValueError, OSError, zlib.error, lzma.LZMAError) as error:
            # A codec's OSError has no number, and the system's or a server's has.
            if getattr(error, "errno", None):
                raise
            return copy, str(error)
        if chunk is None:
            return copy, None
        try:
            copy.write(chunk)
        except OSError as error:
            raise OSError(error.errno, error.strerror, tempfile.gettempdir()) from None


def _tar_contents(source: File) -> Contents:
    import tarfile

    file, problem = source.open(seeks=True), None
    codec = _codec(file.read(8))
    file.seek(0)
    if codec:
        with file:
            file, problem = _inflated(file, codec)
    shared, entries, reader = _Shared(file), {}, None
    try:
        cursor = io.BufferedReader(_Cursor(shared))
        reader = tarfile.TarFile(fileobj=cursor, errors="backslashreplace")
        # A member that was added again replaces the first.
        for each in reader:
            if each.isfile():
                entries[_tidy(each.name)] = each
            elif each.islnk() and _tidy(each.linkname) in entries:
                entries[_tidy(each.name)] = entries[_tidy(each.linkname)]
        # tarfile takes a bad header for the end, which is rightly a block of zeros.
        cursor.seek(reader.offset)
        if cursor.read(_TAR_BLOCK_BYTES) != bytes(_TAR_BLOCK_BYTES):
            problem = problem or "a header is missing"
    except tarfile.TarError as error:
        problem = problem or str(error)
    if problem and not entries:
        raise FormatError(f"this tar archive is cut off or damaged ({problem})", source.name)
    reason = f"the tar archive is cut off or damaged, and may have held more files ({problem})"
    return Contents(
        reader, entries, shared, TruncatedError(reason, source.name) if problem else None
    )


class Archive:
    """It is opened when it is needed, and again in each process that it is sent to."""

    def __init__(self, file: File, kind: str, version: str | None) -> None:
        self._file, self.kind, self._version = file, kind, version
        self.name, self.location = file.name, file.location
        self._contents: Contents | None = None
        self._process = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return Archive, (self._file, self.kind, self._version)

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name}>"

    @property
    def contents(self) -> Contents:
        if not (contents := self._contents) or self._process != os.getpid():
            read = _zip_contents if self.kind == "zip" else _tar_contents
            contents = self._contents = read(self._file)
            self._process = os.getpid()
            _OPEN.append(weakref.ref(self))
            if len(_OPEN) > _MOST_OPEN and (oldest := _OPEN.popleft()()):
                oldest._contents = None
        return contents

    def _entry(self, member: str) -> tuple[Contents, Any]:
        contents = self.contents
        if member not in contents.entries:
            raise FileNotFoundError(errno.ENOENT, "No such file", f"{self.name}/{member}")
        return contents, contents.entries[member]

    def status(self, member: str) -> tuple[int, str | None]:
        """As `File.status`."""
        entry = self._entry(member)[1]
        if self.kind == "zip":
            return entry.file_size, f"{entry.file_size} {entry.CRC}"
        return entry.size, self._version and f"{entry.size} {self._version}"

    def open(self, member: str) -> IO[bytes]:
        import zipfile

        (contents, entry), name = self._entry(member), f"{self.name}/{member}"
        if self.kind == "tar":
            if entry.issparse():
                file: IO[bytes] = contents.reader.extractfile(entry)
                return file
            return io.BufferedReader(_Cursor(contents.shared, entry.offset_data, entry.size))
        try:
            return io.BufferedReader(_Unzipped(contents.reader.open(entry), name))
        except (zipfile.BadZipFile, RuntimeError) as error:
            reason = "it is encrypted: unzip it first" if entry.flag_bits & 1 else str(error)
            raise OSError(errno.EIO, reason, name) from None
