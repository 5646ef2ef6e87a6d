"""Validates blocks, and gives the steps in them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from typing import TYPE_CHECKING, NamedTuple

from tfwire._backend import primitives
from tfwire._containers.pieces import Block, Damage, KnownLabel, Piece, Reporter, SkippedName
from tfwire._errors import CUT, TruncatedError, invalid
from tfwire._formats import numbering
from tfwire._formats.steps import Step
from tfwire._messages.classes import Event, RunMetadata
from tfwire._messages.readable import type_name
from tfwire._schema import wire
from tfwire._sources.kinds import Messages

if TYPE_CHECKING:
    from tfwire._backend.seam import Fault, Label, Traces


class Unpacked(NamedTuple):
    """What a run of good records held."""

    steps: list[Step]
    # How many RunMetadata had no StepStats.
    untimed: int
    # The records, with their framing, in the block's data.
    span: slice
    # What the writer says that it dropped.
    losses: Sequence[SkippedName] = ()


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
        origin = Origin(block.source, block.run, block.record, [known.step])
        return GoodRecords(traces, origin, [known], ["given"], span)
    labels = traces.labels()
    found = [numbering.of_event(label.step, label.tag) for label in labels]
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


def _steps(good: GoodRecords) -> list[Step]:
    source, run, first, numbers = good.origin
    records = good.traces.records(first)
    tags, times = [each.tag for each in good.labels], [each.wall_time for each in good.labels]
    labels = (tags, times) if tags else (repeat(None), repeat(None))
    place = repeat(source), records, repeat(run)
    return list(map(Step, good.traces.messages(), numbers or records, *labels, *place))


def unpack(block: Block) -> Iterator[Unpacked | Damage]:
    """The steps of a block as objects."""
    if block.message == "XSpace":
        from tfwire._formats.profile import objects

        yield from objects.unpack(block)
        return
    for found in validate(block):
        if isinstance(found, Damage):
            yield found
        else:
            yield Unpacked(_steps(found), found.traces.untimed, found.span)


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


def _step_block(step: Step) -> Block:
    data, name = step.stats.SerializeToString(), "StepStats"
    if step.tag is not None:
        # Rows get their tag from their event.
        trace = RunMetadata(step_stats=step.stats).SerializeToString()
        event = Event(tagged_run_metadata={"tag": step.tag, "run_metadata": trace})
        data, name = event.SerializeToString(), "Event"
    block = Block(
        data, 0, len(data), 1, "whole", name, False, step.source, step.record, 0, step.run
    )
    return block._replace(label=KnownLabel(step.step, step.tag, step.wall_time))


def message_blocks(source: Messages) -> Iterator[Block]:
    """A block for each message object or `Step`."""
    if source.are_steps:
        yield from map(_step_block, source.messages)
        return
    for record, message in enumerate(source.messages):
        data, name = message.SerializeToString(), type_name(message) or ""
        yield Block(data, 0, len(data), 1, "whole", name, False, source.name, record, 0)
