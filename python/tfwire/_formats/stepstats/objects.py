"""Turns blocks into `Step` objects, and objects back into blocks."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import repeat

from tfwire._containers.pieces import Block, Damage, KnownLabel
from tfwire._formats.steps import Step
from tfwire._formats.stepstats.blocks import GoodRecords, validate
from tfwire._formats.units import Unpacked
from tfwire._messages.classes import Event, RunMetadata
from tfwire._schema.type_names import type_name
from tfwire._sources.kinds import Messages


def steps_in(good: GoodRecords) -> list[Step]:
    """The steps of some records."""
    source, run, first, numbers = good.origin
    records = good.traces.records(first)
    tags, times = [each.tag for each in good.labels], [each.wall_time for each in good.labels]
    labels = (tags, times) if tags else (repeat(None), repeat(None))
    place = repeat(source), records, repeat(run), good.rules or repeat("record")
    return list(map(Step, good.traces.messages(), numbers or records, *labels, *place))


def unpack(block: Block) -> Iterator[Unpacked | Damage]:
    """The steps of a block as objects."""
    if block.label and block.label.step is None:
        return
    for found in validate(block):
        if isinstance(found, Damage):
            yield found
        else:
            yield Unpacked(steps_in(found), found.traces.untimed, found.span)


def step_block(step: Step) -> Block:
    """One that reads as the step."""
    data, name = step.stats.SerializeToString(), "StepStats"
    if step.tag is not None:
        # Rows get their tag from their event.
        trace = RunMetadata(step_stats=step.stats).SerializeToString()
        event = Event(tagged_run_metadata={"tag": step.tag, "run_metadata": trace})
        data, name = event.SerializeToString(), "Event"
    block = Block(
        data, 0, len(data), 1, "whole", name, False, step.source, step.record, 0, step.run
    )
    return block._replace(label=KnownLabel(step.step, step.tag, step.wall_time, step.rule))


def message_blocks(source: Messages) -> Iterator[Block]:
    """A block for each message object or `Step`."""
    if source.are_steps:
        begun = 0
        for step in source.messages:
            yield step_block(step)
            begun = step.record + 1 if step.record in (0, begun) else 0
            # All of a profile's steps, in their order, stand for the whole of it.
            if step._outside is not None and begun:
                block = step_block(Step(step._outside, 0, None, None, step.source, begun, step.run))
                yield block._replace(label=KnownLabel(None, None, None, "record"))
        return
    for record, message in enumerate(source.messages):
        data, name = message.SerializeToString(), type_name(message) or ""
        yield Block(data, 0, len(data), 1, "whole", name, False, source.name, record, 0)
