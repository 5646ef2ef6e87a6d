"""The files of a folder or a glob at a URL."""

from __future__ import annotations

import html
import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import unquote, urljoin

from tfwire._patterns import lazily
from tfwire._sources.patterns import fits, holds
from tfwire._sources.remote import Response, encoded, filesystem_of
from tfwire._sources.requests import request
from tfwire._sources.urls import WEB, links
from tfwire._structs import NamedTuple

_LINK = lazily(r"""<a\s[^>]*?href=(?:"([^"]*)"|'([^']*)')|(https?://[^\s"'<>]+)""", re.I)
_USER = lazily(r"(?<=://)[^/]*@")
# What tools that imitate folders leave in an object store.
_FOLDER_MARKERS = ("/", "_$folder$")


class Entry(NamedTuple):
    """A file, or a folder that could not be listed."""

    # Below the folder where the listing began.
    relative: str
    failure: OSError | None = None


class Place:
    """A URL taken apart, so that the files below it keep its host, its chain and its query."""

    def __init__(self, url: str) -> None:
        chain, self._url = links(url), url
        # A cache has no path of its own.
        at = next(
            (
                n
                for n, link in enumerate(chain)
                if "://" in link and "cache" not in link.partition(":")[0]
            ),
            0,
        )
        self._before = "".join(f"{link}::" for link in chain[:at])
        self._after = "".join(f"::{link}" for link in chain[at + 1 :])
        link, self._is_web = chain[at], chain[at].startswith(WEB)
        self._filesystem, path = request(url, lambda: filesystem_of(link + self._after))
        self._filesystem.invalidate_cache()
        # fsspec can give a path's URL back, unless the URL held more than a path.
        self._is_plain = not (self._is_web or self._filesystem._get_kwargs_from_urls(link))
        self._link, mark, query = (link, "", "") if self._is_plain else link.partition("?")
        self._query = mark + query
        self._root: str = encoded(self._link) if self._is_web else path
        self._pattern: list[str] = []

    @property
    def is_glob(self) -> bool:
        return bool(self._pattern)

    def url_of(self, relative: str) -> str:
        if self._is_plain:
            link = self._filesystem.unstrip_protocol(self._path(relative))
        else:
            link = f"{self._link.removesuffix('/')}/{relative}" if relative else self._link
        return f"{self._before}{link}{self._query}{self._after}"

    def _path(self, relative: str) -> str:
        return posixpath.join(self._root, relative) if relative else self._root

    def path_of(self, relative: str) -> str | None:
        """A file's path in its filesystem, where a `?` in it would be lost from a URL."""
        return None if self._is_web or self._is_plain else self._path(relative)

    def name_of(self, relative: str) -> str:
        return unquote(relative) if self._is_web else relative

    def _kind(self, path: str) -> str | None:
        try:
            kind: str = request(self._url, lambda: self._filesystem.info(path))["type"]
        except FileNotFoundError:
            return None
        return kind

    def entries(self) -> list[Entry] | None:
        """None for a file. What exists under the very name is no glob."""
        # On the web, any page passes for a file, and only `*` is never part of a name.
        parts, magic = self._root.rstrip("/").split("/"), "*" if self._is_web else "*?["
        first = next((n for n, part in enumerate(parts) if set(part) & set(magic)), None)
        if first is None or ("*" not in self._root and self._kind(self._root)):
            if self._is_web and self._root.endswith("/"):
                return list(self._below("", is_top=True))
            path = encoded(self._root + self._query) if self._is_web else self._root
            kind = request(self._url, lambda: self._filesystem.info(path))["type"]
            return list(self._below("", is_top=True)) if kind == "directory" else None
        self._pattern = parts[first:]
        self._root = "/".join(parts[:first]) or "/" * self._root.startswith("/")
        self._link = self._link.rstrip("/").rsplit("/", len(self._pattern))[0] + "/"
        return list(self._matches("", self._pattern))

    def _web_children(self, folder: str) -> dict[str, bool]:
        url = self._path(folder).removesuffix("/") + "/"
        response = Response(url + self._query)
        try:
            page = response.read().decode(errors="replace")
        finally:
            response.close()
        base = _USER.sub("", url, 1)
        targets = (urljoin(base, html.unescape("".join(link))) for link in _LINK.findall(page))
        below = (target[len(base) :] for target in targets if target.startswith(base))
        names = (re.split("[?#]", each)[0] for each in below)
        return {name.rstrip("/"): name.endswith("/") for name in names if name.rstrip("/")}

    def _relative(self, listed: Iterator[Any], folder: str) -> Iterator[tuple[str, bool]]:
        prefix = self._path(folder).strip("/")
        for entry in listed:
            name, is_folder = entry["name"], entry["type"] == "directory"
            own = name.strip("/").removeprefix(prefix).strip("/")
            if own and (is_folder or not name.endswith(_FOLDER_MARKERS)):
                yield own, is_folder

    def _children(self, folder: str) -> dict[str, bool]:
        """Whether each name in a folder is a folder."""
        if self._is_web:
            return request(self.url_of(folder), lambda: self._web_children(folder))
        path = self._path(folder)
        listed = request(self.url_of(folder), lambda: self._filesystem.ls(path, detail=True))
        return dict(self._relative(iter(listed), folder))

    def _below(self, folder: str, is_top: bool = False) -> Iterator[Entry]:
        try:
            if self._filesystem.async_impl and not self._is_web:
                # An object store lists a whole tree at once.
                path = self._path(folder)
                tree = request(
                    self.url_of(folder), lambda: self._filesystem.find(path, detail=True)
                )
                children = dict(self._relative(iter(tree.values()), folder))
            else:
                children = self._children(folder)
        except OSError as error:
            if is_top:
                raise
            yield Entry(folder, error)
            return
        for name, is_folder in children.items():
            child = posixpath.join(folder, name)
            yield from self._below(child) if is_folder else [Entry(child)]

    def _matches(self, folder: str, pattern: Sequence[str]) -> Iterator[Entry]:
        if not pattern or pattern[0] == "**":
            for entry in self._below(folder, is_top=not folder):
                if entry.failure or holds(self._pattern, self.name_of(entry.relative).split("/")):
                    yield entry
            return
        try:
            children = self._children(folder)
        except FileNotFoundError:
            return
        except OSError as error:
            if not folder:
                raise
            yield Entry(folder, error)
            return
        for name, is_folder in children.items():
            if fits(self.name_of(name), self.name_of(pattern[0])):
                child = posixpath.join(folder, name)
                if is_folder:
                    yield from self._matches(child, pattern[1:])
                elif len(pattern) == 1:
                    yield Entry(child)
