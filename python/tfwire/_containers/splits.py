"""Divides files into splits, which other processes can read independently."""

from __future__ import annotations

from collections.abc import Iterator
from typing import IO, NamedTuple

from tfwire._backend import primitives
from tfwire._containers.detection import Layout
from tfwire._containers.files import TraceFile
from tfwire._containers.options import Options
from tfwire._schema.records import FOOTER_BYTES, HEADER_BYTES
from tfwire._sources.kinds import File

SPLIT_BYTES = 64 << 20
_HOP_BYTES = 16 << 10


class Split(NamedTuple):
    """The records of a file from the one numbered `record`, up to `until` or to the end."""

    file: File
    record: int = 0
    until: int | None = None
    # Where these are known, the reader seeks. Elsewhere it passes the earlier records.
    layout: Layout | None = None
    offset: int = 0

    def open(self, options: Options) -> TraceFile:
        start = (self.layout, self.offset, self.record) if self.layout else None
        file = TraceFile(self.file, options, start)
        file.cutter.recovers = True
        for _ in file.cutter.pieces(until=self.record):
            pass
        file.cutter.recovers = options.skips_damage
        return file


def _record_offsets(file: IO[bytes], offset: int) -> Iterator[int]:
    """Hops from header to header, as far as they are good."""
    chunk, chunk_offset = b"", offset
    while True:
        if offset + HEADER_BYTES > chunk_offset + len(chunk):
            file.seek(offset)
            chunk, chunk_offset = file.read(_HOP_BYTES), offset
        header = chunk[offset - chunk_offset : offset - chunk_offset + HEADER_BYTES]
        if primitives.find_header(header, 0) != 0:
            return
        yield offset
        offset += HEADER_BYTES + int.from_bytes(header[:8], "little") + FOOTER_BYTES


def split(opened: TraceFile, split_bytes: int = SPLIT_BYTES) -> list[Split]:
    """Splits for the rest of an open file. Only an uncompressed TFRecord gives more than one."""
    file, layout = opened.source, opened.layout
    assert isinstance(file, File)
    record, offset = opened.cutter.record, opened.window.offset
    whole = [Split(file, record)]
    if opened.compression or not layout or layout.format not in ("events", "tfrecord"):
        return whole
    starts = [(record, offset)]
    try:
        with file.open(seeks=True) as raw:
            for number, at in enumerate(_record_offsets(raw, offset), record):
                if at - starts[-1][1] >= split_bytes:
                    starts.append((number, at))
    except ValueError:
        # fsspec's way of saying that a web server does not serve ranges.
        return whole
    ends = [*(number for number, _ in starts[1:]), None]
    return [
        Split(file, first, end, layout, at) for (first, at), end in zip(starts, ends, strict=True)
    ]
