"""Divides files into splits, which other processes can read independently."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial

from tfwire._backend import primitives
from tfwire._containers.options import Options
from tfwire._containers.pieces import Piece
from tfwire._errors import Error
from tfwire._formats.opening.copies import first_digest, folder_of, without_records
from tfwire._formats.opening.detection import Layout
from tfwire._formats.opening.files import TraceFile
from tfwire._schema.records import FOOTER_BYTES, HEADER_BYTES
from tfwire._sources.kinds import File, Source
from tfwire._sources.urls import WEB
from tfwire._structs import NamedTuple

SPLIT_BYTES = 64 << 20
# Among records shorter than this, reading on is quicker than a request for each header.
_HOPPED_BYTES = 64 << 10
_SHORTEST_READ, _LONGEST_READ = 1 << 10, 4 << 20
# Gives up to some bytes from an offset.
_ReadAt = Callable[[int, int], bytes]


class Split(NamedTuple):
    """The records of a file from the one numbered `record`, up to `until` or to the end."""

    file: File
    record: int = 0
    until: int | None = None
    # Where these are known, the reader seeks. Elsewhere it passes the earlier records.
    layout: Layout | None = None
    offset: int = 0
    # The records whose steps are read from another file.
    repeated: Collection[int] = ()

    def open(self, options: Options) -> TraceFile:
        start = (self.layout, self.offset, self.record) if self.layout else None
        file = TraceFile(self.file, options, start)
        file.cutter.recovers = True
        for _ in file.cutter.pieces(until=self.record):
            pass
        file.cutter.recovers = options.skips_damage
        return file

    def pieces(self, options: Options) -> Iterator[Piece]:
        with self.open(options) as file:
            file.cutter.sieve = partial(without_records, records=self.repeated)
            yield from file.cutter.sifted(file.cutter.pieces(self.until))


def likely_copies(sources: list[Source], options: Options) -> dict[str, list[File]]:
    """By the location of each, the files of one folder that begin with the same step."""
    folders, groups = Counter(map(folder_of, sources)), dict[object, list[File]]()
    for source in sources:
        if isinstance(source, File) and (folder := folder_of(source)) and folders[folder] > 1:
            with suppress(Error, OSError), TraceFile(source, options) as file:
                if (first := first_digest(file)) is not None:
                    groups.setdefault((folder, first), []).append(source)
    return {file.location: own for own in groups.values() if len(own) > 1 for file in own}


@contextmanager
def _ranges(file: File, file_size: int) -> Iterator[_ReadAt]:
    """Reads just what is asked for. An object store's open file would fetch megabytes ahead."""
    if not file.is_remote:
        with file.open() as raw:
            yield lambda offset, size: raw.read(size) if raw.seek(offset) < file_size else b""
        return
    from tfwire._sources.remote import Response
    from tfwire._sources.requests import request

    def fetch(wanted: range) -> bytes:
        if not file.location.startswith(WEB):
            filesystem, path = file._filesystem()
            return bytes(filesystem.cat_file(path, start=wanted.start, end=wanted.stop))
        with closing(Response(file.location, wanted)) as response:
            return response.read() if response.is_range and not response.is_encoded else b""

    def read(offset: int, size: int) -> bytes:
        wanted = range(offset, min(offset + size, file_size))
        return request(file.location, lambda: fetch(wanted)) if wanted else b""

    yield read


def _record_offsets(read: _ReadAt, offset: int) -> Iterator[int]:
    """Hops from header to header, as far as they are good. No byte is fetched twice."""
    chunk, chunk_offset, size = b"", offset, _SHORTEST_READ
    while True:
        if offset + HEADER_BYTES > chunk_offset + len(chunk):
            kept = chunk[offset - chunk_offset :]
            chunk, chunk_offset = kept + read(offset + len(kept), size), offset
            size = min(2 * size, _LONGEST_READ)
        header = chunk[offset - chunk_offset : offset - chunk_offset + HEADER_BYTES]
        if primitives.find_header(header, 0) != 0:
            return
        yield offset
        length = int.from_bytes(header[:8], "little")
        offset += HEADER_BYTES + length + FOOTER_BYTES
        size = _SHORTEST_READ if length >= _HOPPED_BYTES else size


def split(opened: TraceFile, split_bytes: int = SPLIT_BYTES) -> list[Split]:
    """Splits for the rest of an open file. Only an uncompressed TFRecord gives more than one."""
    file, layout = opened.source, opened.layout
    assert isinstance(file, File)
    record, offset = opened.cutter.record, opened.window.offset
    if opened.compression or not layout or layout.format not in ("events", "tfrecord"):
        return [Split(file, record, repeated=opened.repeated)]
    starts, size = [(record, offset)], 0 if file.archive else file.status()[0] or 0
    if offset + split_bytes < size:
        with _ranges(file, size) as read:
            for number, at in enumerate(_record_offsets(read, offset), record):
                if at - starts[-1][1] >= split_bytes:
                    starts.append((number, at))
                if starts[-1][1] + split_bytes >= size:
                    break
    ends = [*(number for number, _ in starts[1:]), None]
    return [
        Split(file, first, end, layout, at) for (first, at), end in zip(starts, ends, strict=True)
    ]
