"""Tells gzip, zlib and zstd from their first bytes, and decompresses them in bounded steps."""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from itertools import islice
from typing import Any

from tfwire._backend import primitives
from tfwire._errors import ChecksumError, DecodeError, TruncatedError
from tfwire._patterns import lazily
from tfwire._sources.window import Window
from tfwire._threads import prefetched

_MAGICS = {
    "gzip": lazily(rb"\x1f\x8b\x08"),
    # A frame, or a skippable one.
    "zstd": lazily(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"),
    "zlib": lazily(rb"\x78[\x01\x5e\x9c\xda]"),
}
_INPUT_BYTES = 256 << 10
_AHEAD_BYTES = 1 << 20
# An error discards the output of its call, so one call gives no more than a zstd block.
_ZSTD_OUTPUT_BYTES = 128 << 10
_TRIAL_BYTES = 256
# In a file that is being written, a longer run of zeros at the end has yet to arrive.
_UNWRITTEN = bytes(16)


def _inflates(data: bytes) -> bool:
    trial = zlib.decompressobj()
    try:
        trial.decompress(data)
    except zlib.error:
        return False
    return trial.eof or len(data) == _TRIAL_BYTES or data.startswith(b"x")


def detect_compression(window: Window) -> str | None:
    """The codec of a stream that does not begin with a TFRecord header."""
    head = window.peek(4)
    for codec, magic in (("gzip", b"\x1f\x8b\x08"), ("zstd", b"\x28\xb5\x2f\xfd")):
        if _MAGICS[codec].match(head) or (head and magic.startswith(head)):
            return codec
    # zlib has no magic: about one pair of bytes in 1000 passes as its header, "HK" and "x^" too.
    is_header = len(head) > 1 and head[0] & 0x8F == 8 and int.from_bytes(head[:2]) % 31 == 0
    is_certain = head[:2] in (b"\x78\x01", b"\x78\x9c", b"\x78\xda")
    return "zlib" if is_certain or (is_header and _inflates(window.peek(_TRIAL_BYTES))) else None


class Decompressor:
    """Reads the members of a compressed stream as one.

    At an error or a cut, `read` gives b"" and `failure` says why, until `resume` is called.
    """

    def __init__(self, raw: Window, codec: str) -> None:
        self._raw, self._codec = raw, codec
        self._member: Any = None
        # Where the present member began, and where its last input did.
        self._member_offset = self._input_offset = 0
        self._error: str | None = None
        self.is_growing = self._is_padded = False
        # With this, a thread of its own keeps ahead of `read`.
        self.works_ahead = False
        self._ahead: Iterator[bytes] | None = None

    @property
    def failure(self) -> tuple[type[DecodeError], str] | None:
        if self._error is not None:
            return ChecksumError, f"the {self._codec} stream is corrupt ({self._error})"
        if self._member and not self.is_growing:
            return TruncatedError, f"the {self._codec} stream is cut off"
        return None

    def _input(self) -> bytes:
        raw = self._raw
        self._input_offset, data = raw.offset, raw.take(_INPUT_BYTES)
        if self.is_growing and (data.endswith(_UNWRITTEN) or not (self._member or any(data))):
            data = data.rstrip(b"\0")
            raw.rewind(self._input_offset + len(data))
        elif self._codec == "zstd" and len(data) > 4 and not raw.available:
            # A bad checksum at the very end then costs no output.
            data, raw.at = data[:-4], raw.at - 4
        return data

    def read(self, size: int) -> bytes:
        if not self.works_ahead:
            return self._read(size)
        self._ahead = self._ahead or self._read_ahead()
        if not (data := next(self._ahead, b"")):
            self._ahead = None
        return data

    def _read_ahead(self) -> Iterator[bytes]:
        """The thread touches nothing after its first b"", so that `resume` may."""
        chunks = iter(lambda: self._read(_AHEAD_BYTES), b"")

        def gather() -> bytes:
            # zstd gives a block at a time.
            return b"".join(
                islice(chunks, _AHEAD_BYTES // _ZSTD_OUTPUT_BYTES if self._codec == "zstd" else 1)
            )

        return prefetched(iter(gather, b""), ahead=2)

    def _read(self, size: int) -> bytes:
        while self._error is None:
            data = b""
            if (not self._member or self._member.needs_input) and not (data := self._input()):
                break
            if not self._member and self._is_padding(data):
                continue
            if not self._member:
                self._member_offset = self._input_offset
                self._member = primitives.Decompressor(self._codec)
            try:
                limit = _ZSTD_OUTPUT_BYTES if self._codec == "zstd" else size
                out: bytes = self._member.decompress(data, limit)
            except ValueError as error:
                self._error = str(error)
                break
            if self._member.eof:
                self._go_back(self._raw.offset - len(self._member.unused_data))
                self._member = None
            if out:
                return out
        return b""

    def _is_padding(self, data: bytes) -> bool:
        """Tapes and block devices leave zeros at the end. Before a member, they are a hole."""
        if not data.strip(b"\0"):
            self._is_padded = True
            return True
        if is_hole := self._is_padded:
            self._error, self._is_padded = "it has a hole of zeros", False
        return is_hole

    def _go_back(self, offset: int) -> None:
        """Returns to a position within the last input."""
        if self._raw.offset - offset <= self._raw.at:
            self._raw.at -= self._raw.offset - offset
        else:
            self._raw.rewind(offset)

    def resume(self) -> int:
        """Goes on at the next member after a failure. Gives how many compressed bytes it passed."""
        raw, was_cut = self._raw, self._error is None
        self._member = self._error = None
        self._go_back(max(self._input_offset, self._member_offset + 1))
        start = raw.offset
        while not was_cut and not (found := _MAGICS[self._codec].search(raw.data, raw.at)):
            raw.at = max(raw.at, len(raw.data) - 3)
            was_cut = not raw.fill(raw.available + 1)
        raw.at = len(raw.data) if was_cut or not found else found.start()
        return raw.offset - start
