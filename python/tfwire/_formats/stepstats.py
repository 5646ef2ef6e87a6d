"""Validates blocks, and gives the steps in them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tfwire._backend import primitives
from tfwire._containers.pieces import Block, Damage, Piece, Reporter
from tfwire._errors import CUT, TruncatedError, invalid
from tfwire._formats.steps import Step
from tfwire._messages.readable import type_name
from tfwire._schema import wire
from tfwire._sources.kinds import Messages


class Unpacked(NamedTuple):
    """What a run of good records held."""

    steps: list[Step]
    # How many RunMetadata had no StepStats.
    untimed: int
    # The records, with their framing, in the block's data.
    span: slice


def _damage(block: Block, at: int, record: int, fault: tuple[int, int, int]) -> Damage:
    flaw, position, after = fault
    error = invalid(block.message, flaw, position)
    kind, reason = type(error), f"{error.reason}, {position - at} bytes into the record"
    if block.framing == "whole" and flaw == CUT:
        # The file was cut only if the field that runs past the end is at the top level.
        ends = [at, *(end for _, _, end in wire.sound_fields(block.data, at, after))]
        if ends[-1] == position:
            kind, reason = TruncatedError, "the file ends inside its message"
    return Damage(kind(reason, block.source, record, block.offset + at - block.start), after - at)


def unpack(block: Block) -> Iterator[Unpacked | Damage]:
    """A record that holds a bad message is lost alone."""
    data, at, end, left, framing, message, guess, source, first, _ = block
    while left:
        start = at
        traces, at, count, untimed, fault = primitives.unpack(
            data, (at, end, left), framing, message, guess
        )
        steps = [
            Step(stats, *label, source, first + index)
            if label
            else Step(stats, first + index, None, None, source, first + index)
            for stats, index, label in traces
        ]
        yield Unpacked(steps, untimed, slice(start, at))
        first, left = first + count, left - count
        if fault:
            yield _damage(block, at, first, fault)
            at, first, left = fault[2], first + 1, left - 1


def good_runs(pieces: Iterable[Piece], reporter: Reporter) -> Iterator[tuple[Block, Unpacked]]:
    """Each run of good records, with its block. Each loss is reported in its place among them."""
    for piece in pieces:
        if not isinstance(piece, Block):
            reporter.report(piece)
            continue
        for result in unpack(piece):
            if isinstance(result, Damage):
                reporter.report(result)
            else:
                yield piece, result


def message_blocks(source: Messages) -> Iterator[Block]:
    """A block for each message object."""
    for record, message in enumerate(source.messages):
        data, name = message.SerializeToString(), type_name(message) or ""
        yield Block(data, 0, len(data), 1, "whole", name, False, source.name, record, 0)
