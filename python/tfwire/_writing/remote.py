"""Files that are written to a URL."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from tfwire._sources.places import make_parents, refuse_the_web
from tfwire._sources.urls import links, without_secrets


class RemotePath:
    """A URL, with as much of a `Path` as choosing a format takes. Its text has no secrets."""

    def __init__(self, url: str) -> None:
        self.url = url
        link = next((link for link in links(url) if "://" in link), url)
        self.name = link.partition("?")[0].rpartition("/")[2]

    def __str__(self) -> str:
        return without_secrets(self.url)


@contextmanager
def uploaded_file(url: str, overwrite: bool) -> Iterator[IO[bytes]]:
    """A temporary file that is uploaded if the block ends without an error."""
    import tempfile

    from tfwire._sources.remote import filesystem_of
    from tfwire._sources.requests import request

    refuse_the_web(url)
    filesystem, path = request(url, lambda: filesystem_of(url))
    filesystem.invalidate_cache()
    if not overwrite and request(url, lambda: filesystem.isfile(path)):
        reason = "File exists (--overwrite replaces it)"
        raise FileExistsError(errno.EEXIST, reason, without_secrets(url))
    with tempfile.TemporaryDirectory(prefix="tfwire-") as folder:
        with open(copy := os.path.join(folder, "upload"), "wb") as file:
            yield file
        request(url, lambda: make_parents(filesystem, path))
        request(url, lambda: filesystem.put_file(copy, path))
