"""Turns what a user passes as a source into the files and messages to read."""

from __future__ import annotations

import errno
import glob
import io
import os
import posixpath
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from itertools import takewhile
from typing import Any

from tfwire._patterns import lazily
from tfwire._schema.records import TRACE_MESSAGES
from tfwire._schema.type_names import type_name
from tfwire._sources import archives
from tfwire._sources.kinds import (
    Buffer,
    Company,
    File,
    Folder,
    Messages,
    Source,
    SourceLike,
    Stream,
    printable,
)
from tfwire._sources.patterns import holds, natural_order, run_of
from tfwire._sources.urls import URL, links, without_secrets
from tfwire._sources.window import prompt_read

_Found = list[Source | Folder]
_TEMPORARY = lazily(r"\.(?P<target>.+)\.(?:(?P<random>[A-Za-z0-9]{6})|tfwire-\w+)")


def _is_temporary(path: str) -> bool:
    """Whether rsync or tfwire is writing this file, to rename it into place when it is whole."""
    directory, name = os.path.split(path)
    match = _TEMPORARY.fullmatch(name)
    is_word = match and match["random"] and match["random"].islower() and match["random"].isalpha()
    return bool(match and (not is_word or os.path.exists(os.path.join(directory, match["target"]))))


def _walk(top: str) -> Iterator[tuple[str, OSError | None]]:
    """The files under a directory, and the directories that cannot be listed, each with why.

    A link to a directory that is there anyway is not followed.
    """
    pending, seen, errors = [top], set(), list[OSError]()
    for start in pending:
        for directory, children, names in os.walk(start, onerror=errors.append):
            if (real := os.path.realpath(directory)) in seen:
                children.clear()
                continue
            seen.add(real)
            paths = [os.path.join(directory, name) for name in (*sorted(children), *names)]
            pending += filter(os.path.islink, paths[: len(children)])
            yield from ((p, None) for p in paths if os.path.isfile(p) and not _is_temporary(p))
    yield from ((e.filename, e) for e in errors if not isinstance(e, FileNotFoundError))


def _local_file(path: str, top: str, failure: OSError | None) -> File:
    run = run_of(printable(path[len(top) :].replace(os.sep, "/").lstrip("/")))
    return File(printable(path), os.path.abspath(path), run=run, failure=failure)


def _together(name: str, files: Iterable[File], is_globbed: bool) -> list[File]:
    company = Company()
    company.files = sorted(files, key=lambda file: natural_order(file.name))
    for file in company.files:
        file.found_by, file.is_globbed, file.company = name, is_globbed, company
    return company.files


def _missing(name: str) -> FileNotFoundError:
    reason = "No file matches" if glob.has_magic(name) else os.strerror(errno.ENOENT)
    return FileNotFoundError(errno.ENOENT, reason, name)


def _archive_kind(file: File) -> str | None:
    """A URL is judged by its name, which saves a request."""
    if file.is_remote and not file.archive:
        suffix = archives.SUFFIX.search(file.name.partition("?")[0])
        return suffix and ("zip" if suffix[0].lower() == ".zip" else "tar")
    with suppress(OSError):
        if file.is_rereadable:
            with file.open(seeks=True) as raw:
                return archives.kind_of(raw)
    return None


def _members(file: File, kind: str, inner: str = "") -> _Found:
    """What is in an archive, or at the path or glob `inner` in it."""
    archive = archives.Archive(file, kind, file.status()[1])
    names, damage = archive.contents.entries, archive.contents.damage
    where = without_secrets(file.location) if file.is_remote else os.path.realpath(file.location)

    def member(name: str, top: str) -> File:
        location, run = f"{kind}://{where}/{name}", run_of(name[len(top) :].lstrip("/"))
        return File(f"{file.name}/{name}", location, run=run, path=name, archive=archive)

    if inner in names:
        return [member(inner, inner)]
    # `zip -r logs.zip logs` puts the folder itself at the top.
    stem = archives.SUFFIX.sub("", re.split(r"[/\\]", file.name.partition("?")[0])[-1])
    if not inner and names and all(name.startswith((f"{stem}/", "__MACOSX/")) for name in names):
        inner = glob.escape(stem)
    pattern = inner.split("/") if inner else []
    top = "/".join(takewhile(lambda part: not glob.has_magic(part), pattern))
    found = [member(name, top) for name in names if holds(pattern, name.split("/"))]
    if inner and not found:
        raise _missing(f"{file.name}/{inner}")
    name = f"{file.name}/{top}".removesuffix("/")
    files = _together(name, (each for each in found if not _is_temporary(each.name)), True)
    lost = [File(file.name, f"{kind}://{where}", name, failure=damage)] if damage else []
    return [Folder(name, files + lost)]


def _named(file: File) -> _Found:
    return _members(file, kind) if (kind := _archive_kind(file)) else [file]


def _globbed(pattern: str, files: Iterable[File]) -> _Found:
    """Archives are opened only if the glob asks for them, as `*.zip` does."""
    matches = _together(pattern, files, is_globbed=True)
    if not archives.SUFFIX.search(pattern.partition("?")[0]):
        return [*matches]
    found: _Found = []
    for match in matches:
        for each in _named(match):
            # Two archives of one layout hold different runs.
            for member in each.files if isinstance(each, Folder) else ():
                stem = archives.SUFFIX.sub("", re.split(r"[/\\]", match.name)[-1])
                member.run = posixpath.normpath(f"{match.run}/{stem}/{member.run}")
            found.append(each)
    return found


def _expand_path(path: str, is_followed: bool) -> _Found:
    if not os.path.lexists(path):
        path = os.path.expanduser(path)
    name = printable(path)
    if os.path.isdir(path):
        # Only the folders below it may be unreadable.
        os.scandir(path).close()
        files = (_local_file(each, path, failure) for each, failure in _walk(path))
        return [Folder(name, _together(name, files, is_globbed=False))]
    if os.path.exists(path):
        file = File(name, os.path.abspath(path))
        return [file] if is_followed else _named(file)
    matches = glob.glob(path, recursive=True) if glob.has_magic(path) else []
    # Brackets may be part of a name, as in `lr[0.1]/*.pb`.
    matches = matches or (
        glob.glob(path.replace("[", "[[]"), recursive=True) if "[" in path else []
    )
    if not matches and not (is_followed and glob.has_magic(path)):
        raise _missing(path)
    below = dict(pair for match in matches if os.path.isdir(match) for pair in _walk(match))
    below |= dict.fromkeys(filter(os.path.isfile, matches))
    top = os.path.dirname(re.split(r"[*?[]", path)[0])
    return _globbed(name, (_local_file(each, top, failure) for each, failure in below.items()))


def _expand_url(url: str, may_match_nothing: bool) -> _Found:
    from tfwire._sources.listing import Place

    first, *others = links(url)
    kind, _, inner = first.partition("://")
    if kind in ("zip", "tar") and others:
        outer = "::".join(others)
        location = outer if URL.match(outer) else os.path.abspath(os.path.expanduser(outer))
        return _members(File(printable(without_secrets(outer)), location), kind, inner.strip("/"))
    place, name = Place(url), without_secrets(url)
    if (entries := place.entries()) is None:
        return _named(File(name, url))
    files = []
    for relative, failure in entries:
        location, run = place.url_of(relative), run_of(place.name_of(relative))
        file = File(without_secrets(location), location, run=run, path=place.path_of(relative))
        files.append(file._replace(failure=failure))
    if not place.is_glob:
        name = without_secrets(place.url_of(""))
        return [Folder(name, _together(name, files, is_globbed=False))]
    if not files and not may_match_nothing:
        raise _missing(name)
    return _globbed(name, files)


def _tell_apart(sources: _Found) -> None:
    """Steps are known by their source's name, which two URLs may share but for their secrets."""
    locations: dict[str, list[str]] = {}
    for file in (each for each in sources if isinstance(each, File) and each.is_remote):
        if file.location not in (alike := locations.setdefault(file.name, [])):
            alike.append(file.location)
        if number := alike.index(file.location):
            file.name += f" ({number + 1})"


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
    """Everything that a source stands for, in order. Raises FileNotFoundError at once.

    `may_match_nothing` is for following, which asks often, so no file is opened to see what it is.
    """
    sources: list[Source | Folder] = []
    counts: dict[str, int] = {}

    def unnamed(kind: str) -> str:
        counts[kind] = counts.get(kind, 0) + 1
        return f"<{kind}>" if counts[kind] == 1 else f"<{kind} {counts[kind]}>"

    for item in _flatten(source):
        previous: Any = sources[-1] if sources else None
        if isinstance(item, Source):
            sources.append(item)
        elif isinstance(item, (str, os.PathLike)):
            path = os.fsdecode(item)
            is_url = URL.match(path) and not os.path.lexists(path)
            sources += (_expand_url if is_url else _expand_path)(path, may_match_nothing)
        elif isinstance(item, (bytes, bytearray, memoryview)):
            sources.append(Buffer(unnamed("bytes"), bytes(item)))
        elif type_name(item) == "XSpace":
            sources.append(Buffer(unnamed("messages"), item.SerializeToString()))
        elif isinstance(item, io.TextIOBase):
            raise TypeError("a file object must be binary: open it with 'rb', or pass its .buffer")
        elif hasattr(item, "read"):
            name = getattr(item, "name", None)
            sources.append(
                Stream(
                    without_secrets(printable(name))
                    if name and isinstance(name, str)
                    else unnamed("stream"),
                    item,
                )
            )
        elif type_name(item) in TRACE_MESSAGES:
            if not isinstance(previous, Messages) or previous.are_steps:
                sources.append(previous := Messages(unnamed("messages"), []))
            previous.messages.append(item)
        elif type_name(getattr(item, "stats", None)) == "StepStats" and hasattr(item, "record"):
            is_after_steps = isinstance(previous, Messages) and previous.are_steps
            if not (is_after_steps and previous.name == item.source):
                sources.append(previous := Messages(item.source, [], are_steps=True))
            previous.messages.append(item)
        else:
            kinds = (
                "a path, a URL, bytes, a binary file, a StepStats, RunMetadata or Step, or a list"
            )
            raise TypeError(f"a source is {kinds}, not {type_name(item) or type(item).__name__}")
    _tell_apart(sources)
    for folder in () if may_match_nothing else sources:
        if isinstance(folder, Folder) and not folder.files:
            warning = UserWarning(f"{folder.name} is empty")
            warnings.warn_explicit(warning, UserWarning, "tfwire", 0, module="tfwire")
    return sources


def rereadable(sources: Iterable[Source]) -> list[Source]:
    """The same sources, each once, with each pipe copied to a file that lasts as its item does."""
    kept: dict[object, Source] = {}
    for source in sources:
        if isinstance(source, Stream) or (isinstance(source, File) and not source.is_rereadable):
            import tempfile
            import weakref

            descriptor, path = tempfile.mkstemp(prefix="tfwire-")
            copy = File(source.name, path, is_copy=True)
            weakref.finalize(copy, os.remove, path)
            with open(descriptor, "wb") as target, ExitStack() as stack:
                pipe = (
                    source.file
                    if isinstance(source, Stream)
                    else stack.enter_context(source.open())
                )
                read = prompt_read(pipe)
                while data := read(1 << 20):
                    target.write(data)
            kept[path] = copy
        elif isinstance(source, File):
            source.is_read_once = True
            kept.setdefault(source.location, source)
        else:
            kept[id(source)] = source
    return list(kept.values())
