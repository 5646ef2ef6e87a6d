"""Validates blocks, and numbers the steps in them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from tfwire._backend import primitives
from tfwire._containers.pieces import Block, Damage, KnownLabel
from tfwire._errors import CUT, TruncatedError, invalid
from tfwire._formats.stepstats import numbering
from tfwire._schema import wire
from tfwire._structs import NamedTuple

if TYPE_CHECKING:
    from tfwire._backend.seam import Fault, Label, Traces


class Origin(NamedTuple):
    """Where some traces came from."""

    source: str
    run: str
    # The number of the first record that was unpacked.
    record: int
    # Each trace's step. If this is empty, a step has its record's number.
    steps: list[int]


class GoodRecords(NamedTuple):
    """Validated records that follow one another, and the steps in them."""

    traces: Traces
    origin: Origin
    # In an event file, each trace's label.
    labels: Sequence[Label | KnownLabel]
    # How each of `origin.steps` was found.
    rules: list[str]
    # The records, with their framing, in the block's data.
    span: slice


def _damage(block: Block, fault: Fault) -> Damage:
    """The loss of a block's first record."""
    at, error = block.start, invalid(block.message, fault.flaw, fault.at)
    kind, reason = type(error), f"{error.reason}, {fault.at - at} bytes into the record"
    if block.framing == "whole" and fault.flaw == CUT:
        # The file was cut only if the field that runs past the end is at the top level.
        ends = [at, *(end for _, _, end in wire.sound_fields(block.data, at, fault.after))]
        if ends[-1] == fault.at:
            kind, reason = TruncatedError, "the file ends inside its message"
    return Damage(kind(reason, block.source, block.record, block.offset), fault.after - at)


def numbered(block: Block, traces: Traces) -> GoodRecords:
    """Gives each trace that was unpacked from a block its step."""
    span = slice(block.start, traces.end)
    if known := block.label:
        origin = Origin(block.source, block.run, block.record, [known.step or 0])
        return GoodRecords(traces, origin, [known], [known.rule], span)
    labels = traces.labels()
    found = [numbering.of_event(label.step, label.tag, label.is_counted) for label in labels]
    if block.is_alone and not labels and (step := numbering.in_file_name(block.source)) is not None:
        found = [(step, "file name")] * len(traces)
    origin = Origin(block.source, block.run, block.record, [step for step, _ in found])
    rules = [rule for _, rule in found]
    return GoodRecords(traces, origin, labels, rules, span)


def _after(block: Block, at: int, count: int) -> Block:
    offset, left = block.offset + at - block.start, block.records - count
    return block._replace(start=at, records=left, record=block.record + count, offset=offset)


def validate(block: Block, threads: int = 1) -> Iterator[GoodRecords | Damage]:
    """A record that holds a bad message is lost alone."""
    while block.records:
        traces = primitives.unpack(block, threads)
        yield numbered(block, traces)
        if not (fault := traces.fault):
            return
        block = _after(block, traces.end, traces.count)
        yield _damage(block, fault)
        block = _after(block, fault.after, 1)
