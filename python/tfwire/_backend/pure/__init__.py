"""The primitives in Python. `tfwire._native` has the same names and gives the same results."""

from __future__ import annotations

from typing import Any

from tfwire._backend.pure.checksum import masked_crc
from tfwire._backend.pure.columns import Tabulator, export_stream
from tfwire._backend.pure.declined import (
    canonical,
    equal,
    parse_json,
    parse_text,
    print_json,
    print_text,
)
from tfwire._backend.pure.envelope import unpack
from tfwire._backend.pure.framing import find_header, frame
from tfwire._backend.pure.views import encoded, make_classes, parse, present
from tfwire._backend.pure.zstandard import ZstdCompressor, ZstdDecompressor

__all__ = [
    "Tabulator",
    "ZstdCompressor",
    "ZstdDecompressor",
    "canonical",
    "draw_step",
    "encoded",
    "equal",
    "export_stream",
    "find_header",
    "frame",
    "make_classes",
    "masked_crc",
    "parse",
    "parse_json",
    "parse_text",
    "present",
    "print_json",
    "print_text",
    "unpack",
]


def draw_step(
    rows: list[Any],
    lanes: list[str],
    details: list[str],
    origin: int,
    step: int,
    first_arrow: int | None,
) -> tuple[str, int] | None:
    """A fast path, giving a step's Chrome trace events and the number of its arrows.

    None leaves the step to `tfwire.analysis`, which is already Python.
    """
    return None
