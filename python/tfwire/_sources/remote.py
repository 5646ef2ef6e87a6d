"""Reads a URL through fsspec, and goes on where a connection broke."""

from __future__ import annotations

import hashlib
import io
import os
import shutil
import tempfile
from typing import IO, Any
from urllib.parse import quote

from tfwire._extras import require
from tfwire._patterns import lazily
from tfwire._sources.requests import request
from tfwire._sources.urls import WEB, links

# Stands for a `::` in a name, which fsspec would take for a chain.
_COLONS = "\ue000"
# A download may take any time, so long as it moves.
_SILENT_SECONDS = 60
_FIRST_RANGE_BYTES, _LARGEST_RANGE_BYTES = 256 << 10, 32 << 20
# The caches of fsspec whose block size says only how far they read ahead.
_READING_AHEAD = ("readahead", "bytes")
_WEB_ADDRESS = lazily(r"(?s)(?P<start>https?://(?:[^/?#]*@)?)(?P<host>[^/?#:]*)(?P<rest>.*)")
_BARE_PERCENT = lazily(r"%(?![0-9A-Fa-f]{2})")
_MARKS = ("ETag", "etag", "generation", "mtime", "LastModified", "Last-Modified")


def encoded(link: str) -> str:
    """Escapes only what a web address cannot hold as it is."""
    if not (found := _WEB_ADDRESS.fullmatch(link)):
        return link
    rest = _BARE_PERCENT.sub("%25", found["rest"])
    host = found["host"] if found["host"].isascii() else found["host"].encode("idna").decode()
    return found["start"] + host + quote(rest, safe="%/?#[]@!$&'()*+,;=:~")


def filesystem_of(url: str) -> tuple[Any, str]:
    """fsspec's filesystem for a URL, and the path in it."""
    fsspec, chain, options = require("fsspec", "a URL"), links(url), {}
    for protocol in {link.partition(":")[0] for link in chain if link.startswith(WEB)}:
        limits = {"sock_connect": _SILENT_SECONDS, "sock_read": _SILENT_SECONDS}
        configured = (fsspec.config.conf.get(each, {}) for each in ("http", "https"))
        session = {k: v for own in configured for k, v in own.get("client_kwargs", {}).items()}
        options[protocol] = {
            "timeout": require("aiohttp", "a URL").ClientTimeout(**limits),
            # A signature covers the very bytes of its URL, so none is encoded anew.
            "encoded": True,
            "client_kwargs": {"trust_env": True, "requote_redirect_url": False, **session},
        }
    chain = list(map(encoded, chain))
    escaped = "::".join(link.replace("::", _COLONS) for link in chain)
    filesystem, path = fsspec.core.url_to_fs(escaped, **options)
    return filesystem, path.replace(_COLONS, "::")


def status(url: str, path: str | None = None) -> tuple[int | None, str | None]:
    """As `File.status`."""

    def ask() -> Any:
        filesystem, own_path = filesystem_of(url)
        filesystem.invalidate_cache(path or own_path)
        return filesystem.info(path or own_path)

    info = request(url, ask)
    found = [str(info[mark]) for mark in _MARKS if info.get(mark)]
    size = None if info.get("contentEncoding") == "gzip" else info.get("size")
    # Only its query may tell a file from another, and is not to be stored.
    query = [hashlib.sha256(url.partition("?")[2].encode()).hexdigest()[:8]] * ("?" in url)
    return size, f"{info.get('size')} {found + query}" if found else None


class Response:
    """A GET on fsspec's session, whose files can neither resume nor tell that they were cut."""

    def __init__(self, url: str, wanted: range | None = None) -> None:
        self._filesystem, path = filesystem_of(url)
        options = dict(self._filesystem.kwargs)
        options["headers"] = {**options.get("headers", {}), "Accept-Encoding": "identity"}
        if wanted:
            options["headers"]["Range"] = f"bytes={wanted[0]}-{wanted[-1]}"

        async def get() -> Any:
            session = await self._filesystem.set_session()
            response = await session.get(self._filesystem.encode_url(path), **options)
            # Only an empty file has no first byte.
            if not (response.status == 416 and wanted and wanted[0] == 0):
                response.raise_for_status()
            return response

        self._response = self._run(get)
        headers, self.is_range = self._response.headers, self._response.status == 206
        self.is_encoded = headers.get("Content-Encoding", "identity") != "identity"
        self.version = headers.get("ETag") or headers.get("Last-Modified")
        size = headers.get("Content-Range" if self.is_range else "Content-Length", "")
        size = "0" if self._response.status == 416 else size.rpartition("/")[2]
        self.size = int(size) if size.isdecimal() and not self.is_encoded else None

    def _run(self, function: Any, *arguments: Any) -> Any:
        return require("fsspec.asyn", "a URL").sync(self._filesystem.loop, function, *arguments)

    def read(self, size: int = -1) -> bytes:
        return b"" if self.size == 0 else self._run(self._response.content.read, size)

    def close(self) -> None:
        self._filesystem.loop.call_soon_threadsafe(self._response.close)


class _Resuming(io.RawIOBase):
    """A file that connects again at its position, after a seek or a failure."""

    def __init__(self, url: str) -> None:
        self._url, self._at = url, 0
        self._stream: Any = None
        self._version: object = None
        self.size: int | None = None
        request(url, self._connect)

    def _connect(self) -> None:
        raise NotImplementedError

    def _read(self, size: int) -> bytes:
        data: bytes = self._stream.read(size)
        return data

    def _check(self, version: object) -> None:
        if self._version and version and version != self._version:
            raise OSError("the file changed while it was being read")
        self._version = version

    def _disconnect(self) -> None:
        stream, self._stream = self._stream, None
        if stream:
            stream.close()

    def readinto(self, buffer: Any) -> int:
        def attempt() -> bytes:
            try:
                if not self._stream:
                    self._connect()
                return self._read(len(buffer))
            except Exception:
                self._disconnect()
                raise

        if self.size is not None and self._at >= self.size:
            return 0
        data = request(self._url, attempt)
        buffer[: len(data)] = data
        self._at += len(data)
        return len(data)

    def _move(self) -> None:
        self._disconnect()

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        at = offset + (0, self._at, self.size or 0)[whence]
        if at < 0:
            raise OSError("a position before the start of a file")
        if at != self._at:
            self._at = at
            self._move()
        return at

    def readable(self) -> bool:
        return True

    seekable = readable

    def close(self) -> None:
        self._disconnect()
        super().close()


class _StoredFile(_Resuming):
    """Any URL but a web address. It keeps the filesystem, which closes its files as it goes."""

    def __init__(self, url: str, path: str | None) -> None:
        self._path = path
        super().__init__(url)

    def _connect(self) -> None:
        self._filesystem, path = filesystem_of(self._url)
        self._stream = self._filesystem.open(self._path or path, "rb")
        details = getattr(self._stream, "details", None) or {}
        self._check([details[mark] for mark in _MARKS if details.get(mark)])
        if details.get("contentEncoding") == "gzip":
            # Google Cloud Storage states the stored size, and inflates the object as it sends it.
            self._stream.close()
            self._stream = io.BytesIO(self._filesystem.cat_file(self._path or path))
        size = getattr(self._stream, "size", None)
        self.size = size if isinstance(size, int) else self._stream.seek(0, os.SEEK_END)
        self._move()

    def _read(self, size: int) -> bytes:
        # The memory filesystem gives every reader the same file object.
        self._stream.seek(self._at)
        # s3fs would fetch 50 MiB to show a file's first bytes.
        if getattr(cache := getattr(self._stream, "cache", None), "name", "") in _READING_AHEAD:
            wanted = max(3 * (self._at - self._reading_since), _FIRST_RANGE_BYTES)
            cache.blocksize = min(wanted, _LARGEST_RANGE_BYTES)  # type: ignore[union-attr]
        if not (data := super()._read(size)):
            raise EOFError("the file ended early")
        return data

    def _move(self) -> None:
        self._reading_since = self._at


class _WebFile(_Resuming):
    """One streamed request or, for a reader that seeks, ranges that grow while it reads on."""

    def __init__(self, url: str, seeks: bool) -> None:
        self._range_bytes = _FIRST_RANGE_BYTES if seeks else None
        self._range_end: int | None = None
        super().__init__(url)

    @property
    def has_ranges(self) -> bool:
        return self._range_end is not None

    def _connect(self) -> None:
        end = self._at + self._range_bytes if self._range_bytes else self.size if self._at else None
        wanted = range(self._at, min(end, self.size or end)) if end else None
        self._stream = response = Response(self._url, wanted)
        if response.is_range and response.is_encoded:
            # Part of a compressed body cannot be inflated.
            self._disconnect()
            self._stream = response = Response(self._url)
        self._check(response.version)
        self._range_end = wanted.stop if wanted and response.is_range else None
        if self.size is None:
            is_untold = response.size is None and response.is_range
            self.size = status(self._url)[0] if is_untold else response.size
        unwanted = 0 if response.is_range else self._at
        while unwanted and (passed := len(response.read(unwanted))):
            unwanted -= passed
        if unwanted:
            raise EOFError("the file ended early")

    def _read(self, size: int) -> bytes:
        if self._at == self._range_end and self._range_bytes:
            self._range_bytes = min(4 * self._range_bytes, _LARGEST_RANGE_BYTES)
            self._disconnect()
            self._connect()
        if not (data := super()._read(size)) and self.size is not None:
            raise EOFError("the file ended early")
        return data

    def _move(self) -> None:
        self._range_bytes = _FIRST_RANGE_BYTES
        self._disconnect()


def open_url(url: str, path: str | None = None, *, seeks: bool = False) -> IO[bytes]:
    """Where a reader seeks and a web server has no ranges, the file is first downloaded."""
    if not url.startswith(WEB) or len(links(url)) > 1:
        # The default buffer of Python 3.14 would make each small read a large request.
        return io.BufferedReader(_StoredFile(url, path), 8 << 10)
    raw = _WebFile(url, seeks)
    if not seeks or (raw.has_ranges and raw.size is not None and raw.size > _FIRST_RANGE_BYTES):
        return io.BufferedReader(raw)
    with raw:
        copy = tempfile.SpooledTemporaryFile(_LARGEST_RANGE_BYTES, prefix="tfwire-")  # noqa: SIM115
        shutil.copyfileobj(raw, copy)
    copy.seek(0)
    return copy
