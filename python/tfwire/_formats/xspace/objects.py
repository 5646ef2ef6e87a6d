"""Gives each step of a profile as a StepStats: a device for each plane, a node for each event.

`converted` describes the notes that keep the rest of each row, and reads them.
"""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice, repeat
from typing import Any

from tfwire._backend import primitives
from tfwire._containers.pieces import Block, Damage
from tfwire._formats.steps import Step
from tfwire._formats.units import Batch, Unpacked
from tfwire._formats.xspace.converted import STEP_COLUMNS
from tfwire._formats.xspace.file import field_digests, profile_digest
from tfwire._formats.xspace.model import Model, build
from tfwire._formats.xspace.units import units
from tfwire._messages.classes import StepStats
from tfwire._schema.columns import NULL, TEXT_COLUMNS, Request
from tfwire._schema.records import PROFILE_MARK
from tfwire._schema.wire import write_varint
from tfwire._threads import cores

# The columns that like events share, and then each event's own.
_SHARED = (
    *("node_name", "name", "op", "kind", "category", "module", "hlo_op", "source_file"),
    *("timeline_label", "source_line", "flops", "bytes_accessed", "transfer_bytes", "duplicate"),
    *("occurrences", "cost"),
)
_OWN = (
    "device",
    "line",
    "thread_id",
    "start_ns",
    "duration_ns",
    "self_ns",
    "correlation_id",
    "allocated_bytes",
)
_EVENT = ("allocator", "total_bytes", "bytes_in_use", "bytes", "address")
_COMPACT = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def _delimited(tag: bytes, payload: bytes) -> bytes:
    return tag + write_varint(len(payload)) + payload


def _number(tag: bytes, value: int) -> bytes:
    return tag + write_varint(value) if value else b""


def _facts(columns: Sequence[str], values: Sequence[int], names: Any) -> dict[str, Any]:
    """Without the nulls."""
    pairs = (
        (n, names[v] if n in TEXT_COLUMNS else v) for n, v in zip(columns, values, strict=True)
    )
    return {name: value for name, value in pairs if value not in (None, NULL)}


def _rows(model: Model, names: Any) -> Iterator[tuple[tuple[int, ...], tuple[int, ...], Any]]:
    """Each event's shared and own columns, and those of its memory event or None."""
    key = ("record", "row")
    request = Request.of({"allocations": (*key, *_EVENT), "nodes": (*key, *_SHARED, *_OWN)}, names)
    events: dict[tuple[int, ...], tuple[int, ...]] = {}
    for batch in (batch for unit in units(model, request) for batch in unit.decode()):
        assert isinstance(batch, Batch)

        def tuples(columns: Sequence[str], rows: Any = batch.rows) -> Iterator[tuple[int, ...]]:
            return zip(*(memoryview(rows[name]).cast("q") for name in columns), strict=True)

        if batch.table == "allocations":
            events.update(zip(tuples(key), tuples(_EVENT), strict=True))
        else:
            found = map(events.pop, tuples(key), repeat(None))
            yield from zip(tuples(_SHARED), tuples(_OWN), found, strict=True)


def _messages(model: Model, digest: str) -> Iterator[Any]:
    """A StepStats for each row of the `steps` table."""
    names = primitives.Names()
    rows = _rows(model, names)

    @cache
    def text(tag: bytes, id: int) -> bytes:
        return _delimited(tag, names[id].encode()) if names[id] else b""

    @cache
    def described(shared: tuple[int, ...]) -> tuple[bytes, bytes, str]:
        """A node's name and label, and its note up to the last brace."""
        facts = {k: v for k, v in _facts(_SHARED, shared, names).items() if v != ""}
        node_name, name, op = facts.pop("node_name", ""), facts.pop("name", None), facts.get("op")
        label = _delimited(b"\x42", f"{name} = {op}()".encode()) if name and op else b""
        facts |= {} if name == node_name else {"name": name}
        facts = {k: v for k, v in facts.items() if k != "duplicate" or v}
        return text(b"\x0a", shared[0]), label, PROFILE_MARK + _COMPACT(facts)[:-1]

    for record, count in enumerate(model.steps["rows"]):
        nodes, threads = defaultdict(list), defaultdict[int, dict[int, int]](dict)
        # Any of the steps may be read without the others.
        at = {name: 0 if name == "plans" else record for name in STEP_COLUMNS}
        more = f',"steps":{_COMPACT({name: model.steps[name][at[name]] for name in at})}'
        more += f',"profile":"{digest}"'
        for shared, own, event in islice(rows, count):
            device, line, thread, start, duration, own_ns, launch, size = own
            (node_name, label, note), timed = described(shared), 0 if start == NULL else start
            more += f',"self_ns":{own_ns}' if own_ns != duration else ""
            more += f',"correlation_id":{launch}' if launch != NULL else ""
            more += f',"allocated_bytes":{size}' if size != NULL else ""
            more += ',"start_ns":null' if start == NULL else ""
            more += f',"memory":{_COMPACT(_facts(_EVENT, event, names))}' if event else ""
            if threads[device].setdefault(thread, line) != line:
                more += f',"line":{_COMPACT(names[line])}'
            micros = write_varint(duration // 1000) if duration >= 1000 else b""
            nanos = write_varint(duration) if duration else b""
            # The fields in the order of their numbers: an op's end, then the whole node's.
            fields = (
                *(node_name, _number(b"\x10", timed // 1000)),
                micros and b"\x20%b\x28%b" % (micros, micros),
                *(label, _number(b"\x50", thread)),
                _delimited(b"\x5a", _delimited(b"\x1a", f"{note}{more}}}".encode())),
                _number(b"\x68", timed),
                nanos and b"\x78%b\x80\x01%b" % (nanos, nanos),
            )
            nodes[device].append(_delimited(b"\x12", b"".join(fields)))
            more = ""
        for device, parts in nodes.items():
            for thread, line in sorted(threads[device].items()):
                parts.append(
                    _delimited(b"\x1a", b"\x08" + write_varint(thread) + text(b"\x12", line))
                )
        entries = (text(b"\x0a", device) + b"".join(parts) for device, parts in nodes.items())
        yield StepStats.FromString(b"".join(_delimited(b"\x0a", entry) for entry in entries))


def _steps(model: Model, digest: str) -> Iterator[Step]:
    """A `Step` has a number, so the last one carries the events outside every step."""
    fields = ("step", "tag", "wall_time", "source", "record", "run", "rule")
    facts = [
        row for row in zip(*map(model.steps.__getitem__, fields), strict=True) if row[0] is not None
    ]
    messages = _messages(model, digest)
    for row in facts:
        step = Step(next(messages), *row)
        if row is facts[-1]:
            step._outside = next(messages, None)
        yield step


def unpack(block: Block) -> Iterator[Unpacked | Damage]:
    """The steps, one at a time. No range of the file is one step's, so its bytes come last."""
    model = build(block, cores()).completed(("cost", "plans"))
    yield from model.damage
    yield Unpacked([], 0, slice(0, 0), model.dropped)
    for step in _steps(model, profile_digest(field_digests(block, validates=False))):
        yield Unpacked([step], 0, slice(0, 0))
    if not model.damage:
        yield Unpacked([], 0, slice(block.start, block.end))
