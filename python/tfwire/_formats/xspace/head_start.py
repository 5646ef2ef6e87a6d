"""Reads a command's profile on other threads, while the command is still importing its modules.

Importing keeps one core busy for as long as it takes to decode 50 MB. What was read is used only
if the command then opens that very file, unchanged. Whatever fails here fails again there.
"""

from __future__ import annotations

import io
import os
import threading
from contextlib import suppress

from tfwire._backend import NAME, primitives

TYPE_CHECKING = False
if TYPE_CHECKING:
    from tfwire._formats.xspace.events import Events

# A smaller one is decoded in a moment, and a larger one takes so long that this gains nothing.
_SIZES = range(4 << 20, 1 << 30)
_FOLDERS = ("", "plugins/profile/*")


def _identity(descriptor: int) -> tuple[int, ...]:
    own = os.fstat(descriptor)
    return own.st_size, own.st_dev, own.st_ino, own.st_mtime_ns


def _only_profile(source: str) -> str:
    """Raises ValueError unless a source is one profile, or a log directory that has just one."""
    if os.path.isdir(source):
        from glob import escape, glob

        patterns = (os.path.join(escape(source), own, "*.xplane.pb") for own in _FOLDERS)
        (source,) = (path for pattern in patterns for path in glob(pattern))
    if not (source.endswith(".xplane.pb") and os.path.getsize(source) in _SIZES):
        raise ValueError(source)
    return source


class _Reading(threading.Thread):
    def __init__(self, source: str) -> None:
        super().__init__(name="tfwire", daemon=True)
        self._source, self.has_data = source, threading.Event()
        self.identity: tuple[int, ...] = ()
        self.data = b""
        self.events: Events | None = None

    def _read(self) -> None:
        with open(_only_profile(self._source), "rb", buffering=0) as file:
            identity = _identity(file.fileno())
            # BytesIO lends its bytes without a copy.
            buffer = io.BytesIO(primitives.blank_bytes(identity[0]))
            with buffer.getbuffer() as view:
                is_whole = file.readinto(view) == identity[0]
        self.data, self.identity = buffer.getvalue(), identity * is_whole

    def run(self) -> None:
        with suppress(Exception):
            try:
                self._read()
            finally:
                self.has_data.set()
            from tfwire._formats.xspace.events import of_whole_file

            self.events = of_whole_file(self.data)
        if not self.events:
            self.data = b""


_begun: list[_Reading] = []


def begin(source: str) -> None:
    """If a thread can be had. The pure back end would gain nothing, since it holds the GIL."""
    if NAME == "native":
        with suppress(RuntimeError):
            (reading := _Reading(source)).start()
            _begun.append(reading)


def data_of(descriptor: int) -> bytes | None:
    """All the bytes of an open file, if it is the one that was begun."""
    for own in _begun:
        if own.has_data.wait() and own.identity == _identity(descriptor):
            return own.data
    return None


def events_of(data: bytes) -> Events | None:
    """Those of what `data_of` gave. They are given once."""
    if not (_begun and _begun[0].data is data):
        return None
    (own := _begun.pop()).join()
    return own.events
