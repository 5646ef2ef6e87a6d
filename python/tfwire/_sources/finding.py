"""Turns what a user passes as a source into the files and messages to read."""

from __future__ import annotations

import errno
import glob
import io
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from typing import Any

from tfwire._messages.readable import type_name
from tfwire._schema.records import TRACE_MESSAGES
from tfwire._sources.kinds import (
    URL,
    Buffer,
    File,
    Folder,
    Messages,
    Source,
    SourceLike,
    Stream,
    printable,
)

_TEMPORARY = re.compile(r"\.(?P<target>.+)\.(?:(?P<random>[A-Za-z0-9]{6})|tfwire-\w+)")


def _natural_order(path: str) -> list[list[Any]]:
    parts = (re.split(r"([0-9]+)", part) for part in re.split(r"[/\\]", path))
    return [[(int(p), p) if index % 2 else p for index, p in enumerate(part)] for part in parts]


def _is_temporary(path: str) -> bool:
    """Whether rsync or tfwire is writing this file, to rename it into place when it is whole."""
    directory, name = os.path.split(path)
    match = _TEMPORARY.fullmatch(name)
    is_word = match and match["random"] and match["random"].islower() and match["random"].isalpha()
    return bool(match and (not is_word or os.path.exists(os.path.join(directory, match["target"]))))


def _walk(top: str) -> Iterator[str]:
    """The files under a directory. A link to a directory that is there anyway is not followed."""
    pending, seen = [top], set()

    def fail(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            raise error

    for start in pending:
        for directory, children, names in os.walk(start, onerror=fail):
            if (real := os.path.realpath(directory)) in seen:
                children.clear()
                continue
            seen.add(real)
            paths = [os.path.join(directory, name) for name in (*sorted(children), *names)]
            pending += filter(os.path.islink, paths[: len(children)])
            yield from (path for path in paths if os.path.isfile(path) and not _is_temporary(path))


def _local_file(path: str, found_by: str | None) -> File:
    return File(printable(path), os.path.abspath(path), found_by)


def _found(name: str, files: Iterable[File], is_directory: bool) -> list[Source | Folder]:
    ordered = sorted(files, key=lambda file: _natural_order(file.name))
    return [Folder(name, ordered)] if is_directory else [*ordered]


def _missing(name: str) -> FileNotFoundError:
    reason = "No file matches" if glob.has_magic(name) else os.strerror(errno.ENOENT)
    return FileNotFoundError(errno.ENOENT, reason, name)


def _expand_path(path: str, may_match_nothing: bool) -> list[Source | Folder]:
    if not os.path.lexists(path):
        path = os.path.expanduser(path)
    if os.path.isdir(path):
        return _found(
            printable(path), (_local_file(p, path) for p in _walk(path)), is_directory=True
        )
    if os.path.exists(path):
        return [_local_file(path, None)]
    matches = glob.glob(path, recursive=True) if glob.has_magic(path) else []
    if not matches and not (may_match_nothing and glob.has_magic(path)):
        raise _missing(path)
    files = {
        file for match in matches for file in (_walk(match) if os.path.isdir(match) else [match])
    }
    found = (_local_file(file, path) for file in files if os.path.isfile(file))
    return _found(path, found, is_directory=False)


def _expand_url(url: str, may_match_nothing: bool) -> list[Source | Folder]:
    filesystem, path = File(url, url)._filesystem()
    filesystem.invalidate_cache()
    is_web = url.startswith(("http://", "https://"))
    # In a web address, `?` begins a query, and any page passes for a directory.
    is_glob = "*" in path.partition("?")[0] if is_web else glob.has_magic(path)
    if not is_glob and not (path.endswith("/") if is_web else filesystem.isdir(path)):
        filesystem.info(path)
        return [File(url, url)]
    matches = filesystem.glob(path) if is_glob else [path]
    if not matches and not may_match_nothing:
        raise _missing(url)
    paths = {file for match in matches for file in filesystem.find(match)}
    _, chained, outer = url.partition("::")
    urls = (filesystem.unstrip_protocol(file) + chained + outer for file in paths)
    name = url if is_glob else filesystem.unstrip_protocol(path)
    return _found(name, (File(each, each, url) for each in urls), is_directory=not is_glob)


def _flatten(source: SourceLike) -> Iterator[Any]:
    is_single = isinstance(source, (str, bytes, bytearray, memoryview, Mapping)) or hasattr(
        source, "read"
    )
    if is_single or not isinstance(source, Iterable):
        yield source
    else:
        for item in source:
            yield from _flatten(item)


def find(source: SourceLike, *, may_match_nothing: bool = False) -> list[Source | Folder]:
    """Everything that a source stands for, in order. Raises FileNotFoundError at once."""
    sources: list[Source | Folder] = []
    counts: dict[str, int] = {}

    def unnamed(kind: str) -> str:
        counts[kind] = counts.get(kind, 0) + 1
        return f"<{kind}>" if counts[kind] == 1 else f"<{kind} {counts[kind]}>"

    for item in _flatten(source):
        if isinstance(item, Source):
            sources.append(item)
        elif isinstance(item, (str, os.PathLike)):
            path = os.fsdecode(item)
            sources += (_expand_url if URL.match(path) else _expand_path)(path, may_match_nothing)
        elif isinstance(item, (bytes, bytearray, memoryview)):
            sources.append(Buffer(unnamed("bytes"), bytes(item)))
        elif isinstance(item, io.TextIOBase):
            raise TypeError("a file object must be binary: open it with 'rb', or pass its .buffer")
        elif hasattr(item, "read"):
            name = getattr(item, "name", None)
            sources.append(
                Stream(
                    printable(name) if name and isinstance(name, str) else unnamed("stream"), item
                )
            )
        elif type_name(item) in TRACE_MESSAGES:
            if not sources or not isinstance(previous := sources[-1], Messages):
                sources.append(previous := Messages(unnamed("messages"), []))
            previous.messages.append(item)
        else:
            kinds = "a path, a URL, bytes, a binary file, a StepStats, a RunMetadata, or a list"
            raise TypeError(f"a source is {kinds}, not {type_name(item) or type(item).__name__}")
    return sources


def rereadable(sources: Iterable[Source]) -> list[Source]:
    """The same sources, each once, with each pipe copied to a file that lasts as its item does."""
    import shutil
    import tempfile
    import weakref

    kept: dict[object, Source] = {}
    for source in sources:
        if isinstance(source, Stream) or (isinstance(source, File) and not source.is_rereadable):
            descriptor, path = tempfile.mkstemp(prefix="tfwire-")
            copy = File(source.name, path, is_copy=True)
            weakref.finalize(copy, os.remove, path)
            with open(descriptor, "wb") as target, ExitStack() as stack:
                pipe = (
                    source.file
                    if isinstance(source, Stream)
                    else stack.enter_context(source.open())
                )
                shutil.copyfileobj(pipe, target)
            kept[path] = copy
        else:
            kept.setdefault(source.location if isinstance(source, File) else id(source), source)
    return list(kept.values())
