"""The pieces of a list of sources, in order."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

from tfwire._containers.options import Options
from tfwire._containers.pieces import Piece
from tfwire._errors import FormatError
from tfwire._formats.opening.copies import Copies
from tfwire._formats.opening.files import Opener, TraceFile, pieces_of
from tfwire._sources.kinds import Buffer, Dataset, File, Messages, Source

if TYPE_CHECKING:
    from tfwire._containers.extents import Extent

# Is told how many more bytes of the sources have been read, before decompression.
Progress = Callable[[int], None]
_Item = TypeVar("_Item")


def size_of(source: Source) -> int | None:
    """The bytes that reading a source will report, if that is known."""
    if isinstance(source, File):
        with suppress(OSError):
            return source.status()[0]
    return len(source.data) if isinstance(source, Buffer) else None


def refuse_dataset(source: Dataset) -> FormatError:
    """The error for a dataset where messages are needed."""
    reason = "this is a dataset from tfwire ingest, with tables and no messages"
    return FormatError(f"{reason}: use scan, connect or the analysis commands", source.name)


def with_progress(
    file: TraceFile, pieces: Iterable[_Item], progress: Progress | None
) -> Iterator[_Item]:
    """The same pieces, reporting the bytes behind them."""
    reported = 0
    for piece in pieces:
        if progress:
            progress(file.raw.offset - reported)
            reported = file.raw.offset
        yield piece


def _stream(
    sources: Iterable[Source],
    options: Options,
    progress: Progress | None,
    cut: Callable[[TraceFile], Iterable[_Item]],
) -> Iterator[Piece | _Item]:
    """Only one file is open at a time."""
    opener, copies = Opener(options), Copies(sources := list(sources), options)
    for number, source in enumerate(sources):
        if isinstance(source, Dataset):
            raise refuse_dataset(source)
        if isinstance(source, Messages):
            from tfwire._formats.stepstats.objects import message_blocks

            yield from message_blocks(source)
        elif isinstance(opened := opener.open(source), TraceFile):
            with opened:
                opened.cutter.sieve = copies.sieve(opened, number)
                yield from opened.cutter.sifted(with_progress(opened, cut(opened), progress))
        else:
            yield from pieces_of(opened)
            if progress:
                progress(size_of(source) or 0)
    opener.finish()


def stream_pieces(
    sources: Iterable[Source], options: Options, progress: Progress | None = None
) -> Iterator[Piece]:
    """Everything is read on the calling thread."""
    return _stream(sources, options, progress, lambda file: file.cutter.pieces())


def stream_work(
    sources: Iterable[Source], options: Options, threads: int, progress: Progress | None = None
) -> Iterator[Piece | Extent]:
    """As `stream_pieces`, but for a `tabulate` on as many threads, which then share the reading."""
    return _stream(sources, options, progress, lambda file: file.shared_pieces(threads))
