"""The things that can be read."""

from __future__ import annotations

import glob
import os
import re
import stat
from dataclasses import dataclass
from typing import IO, Any, TypeAlias

from tfwire._extras import require

# A path, directory, glob or URL; bytes; a binary file object; a message; or a list of these.
SourceLike: TypeAlias = Any

URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+(://|::)")


@dataclass
class File:
    """A local path or a URL. It pickles, so that it can go to another process."""

    name: str
    # Absolute, so that a change of directory does not matter.
    location: str
    # The directory or glob that it was found by. None if the user named it.
    found_by: str | None = None
    # Whether this is a temporary copy of a pipe.
    is_copy: bool = False

    @property
    def is_remote(self) -> bool:
        return bool(URL.match(self.location))

    @property
    def is_rereadable(self) -> bool:
        return self.is_remote or os.path.isfile(self.location)

    @property
    def is_globbed(self) -> bool:
        return glob.has_magic(self.found_by or "") and not os.path.isdir(self.found_by or "")

    def _filesystem(self) -> tuple[Any, str]:
        filesystem, path = require("fsspec.core", "a URL").url_to_fs(self.location)
        return filesystem, path

    def open(self, *, seeks: bool = False) -> IO[bytes]:
        if not self.is_remote:
            return open(self.location, "rb", buffering=0)
        filesystem, path = self._filesystem()
        # One streamed request also works with the web servers that do not serve ranges.
        is_streamed = not seeks and self.location.startswith(("http://", "https://"))
        file: IO[bytes] = filesystem.open(path, "rb", **({"block_size": 0} if is_streamed else {}))
        return file

    def status(self) -> tuple[int | None, str | None]:
        """The size, and a text that changes when the file does. Each is None if it is unknown."""
        if self.is_remote:
            filesystem, path = self._filesystem()
            filesystem.invalidate_cache(path)
            info = filesystem.info(path)
            marks = ("ETag", "etag", "generation", "mtime", "LastModified", "Last-Modified")
            found = [str(info[mark]) for mark in marks if info.get(mark)]
            return info.get("size"), f"{info.get('size')} {found}" if found else None
        local = os.stat(self.location)
        if not stat.S_ISREG(local.st_mode):
            return None, None
        return local.st_size, f"{local.st_size} {local.st_mtime_ns} {local.st_ctime_ns}"


@dataclass
class Buffer:
    """Bytes in memory."""

    name: str
    data: bytes


@dataclass
class Stream:
    """A file object, which is read once from where it stands and is left open."""

    name: str
    file: Any
    is_spent: bool = False


@dataclass
class Messages:
    """StepStats and RunMetadata objects that stood next to one another in a list."""

    name: str
    messages: list[Any]


@dataclass
class Dataset:
    """A directory that `tfwire ingest` wrote."""

    name: str
    files: list[File]


@dataclass
class Folder:
    """A directory that the user named, and all the files below it, in order."""

    name: str
    files: list[File]


Source = File | Buffer | Stream | Messages | Dataset


def printable(path: str) -> str:
    """A name that Arrow and JSON can hold, even if the file's is not UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")
