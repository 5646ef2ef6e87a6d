"""The primitives in Python. `tfwire._native` has the same names and gives the same results."""

from __future__ import annotations

from tfwire._backend.pure.checksum import masked_crc
from tfwire._backend.pure.columns import Names, export_stream, make_batch
from tfwire._backend.pure.compression import Decompressor, ZstdCompressor
from tfwire._backend.pure.declined import (
    canonical,
    equal,
    parse_json,
    parse_text,
    print_json,
    print_text,
)
from tfwire._backend.pure.framing import blank_bytes, find_header, frame, release_memory
from tfwire._backend.pure.parquet import ParquetEncoder, crc32, describe_batch
from tfwire._backend.pure.profile import open_profile
from tfwire._backend.pure.profile.hlo import hlo_assignment, hlo_module
from tfwire._backend.pure.reduce.canvas import Canvas
from tfwire._backend.pure.reduce.catalog import Catalog
from tfwire._backend.pure.reduce.rows import Rows
from tfwire._backend.pure.reduce.tally import Tally, sums
from tfwire._backend.pure.traces import SeenSteps, unpack
from tfwire._backend.pure.views import encoded, make_classes, parse, present

__all__ = [
    "Canvas",
    "Catalog",
    "Decompressor",
    "Names",
    "ParquetEncoder",
    "Rows",
    "SeenSteps",
    "Tally",
    "ZstdCompressor",
    "blank_bytes",
    "canonical",
    "crc32",
    "describe_batch",
    "encoded",
    "equal",
    "export_stream",
    "find_header",
    "frame",
    "hlo_assignment",
    "hlo_module",
    "make_batch",
    "make_classes",
    "masked_crc",
    "open_profile",
    "parse",
    "parse_json",
    "parse_text",
    "present",
    "print_json",
    "print_text",
    "release_memory",
    "sums",
    "unpack",
]
