"""Plans and decodes the units of StepStats."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from functools import partial
from itertools import accumulate, chain, islice, pairwise
from typing import Any

from tfwire._backend import primitives
from tfwire._containers.pieces import Block, Damage, Loss
from tfwire._errors import DecodeError
from tfwire._formats import clock
from tfwire._formats.stepstats.blocks import GoodRecords, numbered, validate
from tfwire._formats.units import Batch, Unit
from tfwire._schema.columns import Request

# From this size, the threads share a block by node range.
SHARED_BYTES = 8 << 20
_PART_BYTES = 2 << 20
_ONE_PASS_BYTES = 4 << 20
_CLOCK_COLUMNS = {"nodes": ("start_ns", "duration_ns", "kind")}


def _spans(good: GoodRecords, counts: list[int]) -> list[clock.Span]:
    """Walks the rows again. Only steps with a doubtful time come to this."""
    names = primitives.Names()
    batches = [b["nodes"] for b in good.traces.walk(Request.of(_CLOCK_COLUMNS, names), good.origin)]
    starts, durations, kinds = (
        memoryview(b"".join(batch[name] for batch in batches)).cast("q")
        for name in _CLOCK_COLUMNS["nodes"]
    )
    is_op = names.find("op").__eq__
    return [
        clock.span(starts[a:b], durations[a:b], list(map(is_op, kinds[a:b])))
        for a, b in pairwise(accumulate(counts, initial=0))
    ]


def _steps(good: GoodRecords, times: Any, request: Request) -> Batch:
    records = good.traces.records(good.origin.record)
    columns: dict[str, list[Any]] = {
        "record": records,
        "step": good.origin.steps or records,
        "rule": good.rules or ["record"] * len(records),
        "rows": times.rows,
    }
    if good.labels:
        columns["tag"] = [label.tag for label in good.labels]
        columns["wall_time"] = [label.wall_time for label in good.labels]
    firsts, ends = times.first_starts, times.last_ends
    is_plain = all(map(clock.is_plain, firsts, times.last_starts, ends, times.shortest))
    if good.labels and len(set(records)) < len(records):
        # The traces of one event are one step.
        starts = [i for i, record in enumerate(records) if not i or record != records[i - 1]]
        counts = [sum(columns["rows"][a:b]) for a, b in pairwise([*starts, len(records)])]
        columns = {name: [values[i] for i in starts] for name, values in columns.items()}
        columns["rows"], is_plain = counts, False
    if is_plain:
        columns["start_ns"], columns["wall_ns"] = firsts, list(map(int.__sub__, ends, firsts))
    else:
        spans = _spans(good, columns["rows"])
        columns["start_ns"], columns["wall_ns"] = ([span[at] for span in spans] for at in (0, 1))
    count = len(columns["record"])
    columns["source"], columns["run"] = [good.origin.source] * count, [good.origin.run] * count
    return Batch("steps", primitives.make_batch(request, "steps", columns))


def _walk(good: GoodRecords, request: Request, part: Any = None) -> Generator[Batch, None, bool]:
    """False, with nothing given, if the traces' validation was deferred and did not succeed."""
    is_timed = part is None and "steps" in request.fields
    if request.catalog:
        # The analyses want that table only for levels that a profile's events state.
        request = request._replace(
            fields={t: f for t, f in request.fields.items() if t != "memory"}
        )
    walk = good.traces.walk(request, good.origin, part, is_timed)
    first = list(islice(walk, 1))
    if not walk.is_sound():
        return False
    for batches in chain(first, walk):
        yield from (Batch(table, rows) for table, rows in batches.items())
    if is_timed and len(good.traces):
        yield _steps(good, walk.times(), request)
    return True


def _decode(block: Block, request: Request) -> Iterator[Batch | Loss]:
    # Validating while filling saves a pass. It takes a block whose rows fit one batch, so that
    # none is given before all are known to be good.
    if block.end - block.start <= _ONE_PASS_BYTES:
        traces = primitives.unpack(block, 1, defers=True)
        if not (traces.fault or traces.has_profile()) and (
            yield from _walk(numbered(block, traces), request)
        ):
            return
    for found in validate(block):
        if isinstance(found, Damage):
            yield found
        elif found.traces.has_profile():
            yield from _one_by_one(found, request)
        else:
            yield from _walk(found, request)


def _one_by_one(good: GoodRecords, request: Request) -> Iterator[Batch | Loss]:
    """For steps of which some were made from a profile."""
    from tfwire._formats.stepstats.objects import step_block, steps_in
    from tfwire._formats.xspace import converted

    for step in steps_in(good):
        try:
            if note := converted.first_note(step):
                yield from converted.batches(step, note, request)
                continue
        except converted.BadNote:
            error = DecodeError("a node's note on its profile is damaged", step.source, step.record)
            yield Damage(error, step.stats.ByteSize())
            continue
        for own in validate(step_block(step)):
            yield from [own] if isinstance(own, Damage) else _walk(own, request)


def _shared(good: GoodRecords, request: Request) -> Iterator[Unit]:
    rows = {table: fields for table, fields in request.fields.items() if table != "steps"}
    for part in good.traces.parts() if rows else ():
        yield Unit(_PART_BYTES, partial(_walk, good, request._replace(fields=rows), part))
    if steps := request.fields.get("steps"):
        yield Unit(_PART_BYTES, partial(_walk, good, request._replace(fields={"steps": steps})))


def plan(block: Block, request: Request, threads: int) -> Iterator[Unit]:
    """One unit, unless the block is huge. That is validated at once, before any row is given."""
    size = block.end - block.start
    if threads == 1 or size < SHARED_BYTES:
        yield Unit(size, partial(_decode, block, request), is_whole=True)
        return
    for found in validate(block, threads):
        if isinstance(found, Damage):
            yield Unit(0, [found].__iter__)
        elif found.traces.has_profile():
            yield Unit(size, partial(_one_by_one, found, request))
        else:
            yield from _shared(found, request)
