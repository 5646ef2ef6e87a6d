"""The paths and URLs that are written to."""

from __future__ import annotations

import os
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from tfwire._sources.urls import URL, WEB, without_secrets


def local_path(location: str) -> str | None:
    """The path that a path or a `file://` URL stands for. None for any other URL."""
    if location.startswith(("file://", "local://")):
        return os.path.expanduser(location.partition("://")[2])
    return None if URL.match(location) else location


def shared_length(*names: Sequence[str]) -> int:
    """How many characters, or parts, all of them begin with."""
    return sum(1 for _ in takewhile(lambda own: len(set(own)) == 1, zip(*names, strict=False)))


def refuse_the_web(url: str) -> None:
    """Raises for a URL that can only be read."""
    if url.startswith(WEB):
        raise ValueError(f"{without_secrets(url)}: a web address cannot be written to")


def make_parents(filesystem: Any, path: str) -> None:
    """For file systems with real folders. An object store has none, and would make a bucket."""
    if not filesystem.async_impl:
        filesystem.makedirs(path.rpartition("/")[0], exist_ok=True)
