"""The list of formats, and the ways into them. Each is imported when it is first met."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

from tfwire._containers.pieces import Block, Damage, Piece, Reporter

if TYPE_CHECKING:
    from tfwire._formats.units import Batch, Unit, Unpacked
    from tfwire._schema.columns import Request
    from tfwire._sources.kinds import Dataset

# The formats whose `file` cuts its own blocks. A Chrome trace's blocks hold StepStats, and a
# profiler's JSON trace an XSpace.
_CUTTERS = {"chrome": "ChromeCutter", "xspace": "ProfileCutter", "trace_json": "TraceJsonCutter"}
# The package that decodes each message. Its `units` gives tables, and its `objects` gives steps.
_DECODERS = {
    "StepStats": "stepstats",
    "RunMetadata": "stepstats",
    "Event": "stepstats",
    "XSpace": "xspace",
}


@cache
def _member(package: str, module: str, name: str) -> Any:
    return getattr(import_module(f"tfwire._formats.{package}.{module}"), name)


def own_cutter(format: str) -> Any:
    """The class that cuts a format's files, or None if a general container holds its records."""
    return _member(format, "file", _CUTTERS[format]) if format in _CUTTERS else None


def is_of_format(format: str, head: bytes) -> bool:
    """Whether these are the first bytes of a format that cuts its own blocks."""
    return bool(_member(format, "file", "begins")(head))


def plan(block: Block, request: Request, threads: int) -> Iterable[Unit]:
    """The units of a block. A large one is prepared here, on up to `threads` threads."""
    units: Iterable[Unit] = _member(_DECODERS[block.message], "units", "plan")(
        block, request, threads
    )
    return units


def stored_batches(dataset: Dataset, request: Request, reporter: Reporter) -> Iterator[Batch]:
    """A dataset has no blocks, since it holds the tables themselves."""
    from tfwire._dataset.reading import dataset_batches

    return dataset_batches(dataset, request, reporter)


def unpack(block: Block) -> Iterator[Unpacked | Damage]:
    """The steps of a block as objects."""
    found: Iterator[Unpacked | Damage] = _member(_DECODERS[block.message], "objects", "unpack")(
        block
    )
    return found


def good_runs(pieces: Iterable[Piece], reporter: Reporter) -> Iterator[tuple[Block, Unpacked]]:
    """Each run of good records, with its block. Each loss is reported in its place among them."""
    for piece in pieces:
        if not isinstance(piece, Block):
            reporter.report(piece)
            continue
        for result in unpack(piece):
            if isinstance(result, Damage):
                reporter.report(result)
                continue
            for loss in result.losses:
                reporter.report(loss)
            yield piece, result
