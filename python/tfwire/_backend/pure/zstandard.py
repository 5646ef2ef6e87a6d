"""Zstandard, from the standard library of Python 3.14 or from its backport."""

from __future__ import annotations

import sys
from typing import Any

from tfwire._extras import require


def _module() -> Any:
    name = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
    return require(name, "zstd on the pure back end")


class ZstdDecompressor:
    """Decompresses one frame, and raises ValueError for a corrupt one."""

    def __init__(self) -> None:
        module = _module()
        self._error = module.ZstdError
        self._inner = module.ZstdDecompressor()

    def decompress(self, data: bytes, max_length: int) -> bytes:
        try:
            return bytes(self._inner.decompress(data, max_length))
        except self._error as error:
            raise ValueError(str(error).rpartition(": ")[2]) from None

    def __getattr__(self, name: str) -> Any:
        """`eof`, `needs_input` and `unused_data`."""
        return getattr(self._inner, name)


def ZstdCompressor() -> Any:
    """Compresses one frame, with a checksum. `flush(1)` ends a block, and `flush(2)` the frame."""
    module = _module()
    return module.ZstdCompressor(options={module.CompressionParameter.checksum_flag: 1})
