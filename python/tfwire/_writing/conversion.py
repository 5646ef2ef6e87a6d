"""Rewrites traces in another format or compression."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import IO

from tfwire._reading.options import Format
from tfwire._reading.pieces import Block, Damage, Piece, Reporter, warn
from tfwire._reading.steps import Step
from tfwire._reading.unpacking import unpack
from tfwire._writing.writer import Compression, Writer

# More than the framing, tag and times around one StepStats, or a file's version record, take.
_ENVELOPE_BYTES = 256


class _Selector:
    """Picks what to copy: events whole if the target is an event file, else their steps."""

    def __init__(self, format: Format, reporter: Reporter) -> None:
        self._keeps_events, self._reporter = format == "events", reporter
        self.steps = self.left_bytes = 0

    def items(self, pieces: Iterable[Piece]) -> Iterator[Step | bytes]:
        for piece in pieces:
            if not isinstance(piece, Block):
                self._reporter.report(piece)
                continue
            for result in unpack(piece):
                if isinstance(result, Damage):
                    self._reporter.report(result)
                    continue
                self.steps += len(result.steps)
                if self._keeps_events and piece.message == "Event":
                    yield piece.data[result.span]
                    continue
                kept = sum(step.stats.ByteSize() + _ENVELOPE_BYTES for step in result.steps)
                self.left_bytes += max(result.span.stop - result.span.start - kept, 0)
                yield from result.steps


def convert(
    pieces: Iterable[Piece],
    reporter: Reporter,
    target: IO[bytes],
    format: Format,
    compression: Compression,
) -> int:
    """Writes the steps in some pieces, and gives their number."""
    selector = _Selector(format, reporter)
    items = selector.items(pieces)
    first = list(islice(items, 2))
    # Only the `step_stats` around each step shows where one ends in text.
    message = "RunMetadata" if format == "text" and len(first) > 1 else None
    with Writer(target, format=format, compression=compression, message=message) as writer:
        for item in chain(first, items):
            if isinstance(item, bytes):
                writer._write_records(item)
            else:
                writer.write(item)
    if selector.left_bytes > _ENVELOPE_BYTES:
        left = f"about {selector.left_bytes} bytes of graphs and other summaries were left out"
        warn(UserWarning(f"only StepStats are converted: {left}"))
    return selector.steps
