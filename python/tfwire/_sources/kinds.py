"""The things that can be read."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Container
from typing import IO, TYPE_CHECKING, Any, TypeAlias

from tfwire._sources.urls import URL as URL
from tfwire._structs import Struct

if TYPE_CHECKING:
    from tfwire._sources.archives import Archive

# A path, directory, glob or URL; bytes; a binary file object; a message or Step; or a list.
SourceLike: TypeAlias = Any
HasStep = Callable[[int | None, str | None], bool]


class Company:
    """The files that were found together. They stay behind when one goes to another process."""

    def __init__(self) -> None:
        self.files: list[File] = []
        # What is known of their steps, once a reader has had to look.
        self.steps: dict[Any, str] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Company, ()


class File(Struct):
    """A local path, a URL or an archive's member. It pickles, to go to another process."""

    # What is shown and stored. It has no password or signature.
    name: str
    # Absolute, so that a change of directory does not matter. A URL keeps its secrets here.
    location: str
    # The name of the directory, glob or archive that it was found by. None if the user named it.
    found_by: str | None = None
    # Whether this is a temporary copy of a pipe.
    is_copy: bool = False
    # Whether it was named to a reader that takes each step once, as a folder's files always are.
    is_read_once: bool = False
    # Its folder below the source that was named.
    run: str = "."
    # Whether it is an error if nothing that was found with it is a trace.
    is_globbed: bool = False
    # Its path in `archive`, or in a URL's filesystem.
    path: str | None = None
    archive: Archive | None = None
    # Set if this stands for files that could not be listed. Opening it raises this.
    failure: Exception | None = None
    company: Company | None = None

    @property
    def is_remote(self) -> bool:
        """Whether it has no local path of its own."""
        return bool(URL.match(self.location))

    @property
    def is_rereadable(self) -> bool:
        return self.is_remote or bool(self.failure) or os.path.isfile(self.location)

    def _filesystem(self) -> tuple[Any, str]:
        from tfwire._sources.remote import filesystem_of

        filesystem, path = filesystem_of(self.location)
        return filesystem, self.path or path

    def open(self, *, seeks: bool = False) -> IO[bytes]:
        if self.failure:
            raise self.failure
        if self.archive:
            return self.archive.open(self.path or "")
        if not self.is_remote:
            return open(self.location, "rb", buffering=0)
        from tfwire._sources.remote import open_url

        return open_url(self.location, self.path, seeks=seeks)

    def status(self) -> tuple[int | None, str | None]:
        """The size, and a text that changes when the file does. Each is None if it is unknown."""
        if self.failure:
            return None, None
        if self.archive:
            return self.archive.status(self.path or "")
        if self.is_remote:
            from tfwire._sources.remote import status

            return status(self.location, self.path)
        local = os.stat(self.location)
        if not stat.S_ISREG(local.st_mode):
            return None, None
        return local.st_size, f"{local.st_size} {local.st_mtime_ns} {local.st_ctime_ns}"


class Buffer(Struct):
    """Bytes in memory."""

    name: str
    data: bytes


class Stream(Struct):
    """A file object, which is read once from where it stands and is left open."""

    name: str
    file: Any
    is_spent: bool = False


class Messages(Struct):
    """StepStats and RunMetadata objects that stood next to one another in a list."""

    name: str
    messages: list[Any]
    # Whether they are instead the `Step` objects of the source of this name.
    are_steps: bool = False


class Dataset(Struct):
    """A directory that `tfwire ingest` wrote."""

    name: str
    files: list[File]
    # The runs that are wanted, and whether a step of some number and tag is. Others may be given.
    runs: Container[str] | None = None
    has_step: HasStep | None = None


class Folder(Struct):
    """A directory that the user named, and all the files below it, in order."""

    name: str
    files: list[File]


Source = File | Buffer | Stream | Messages | Dataset


def printable(path: str) -> str:
    """A name that Arrow and JSON can hold, even if the file's is not UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")
