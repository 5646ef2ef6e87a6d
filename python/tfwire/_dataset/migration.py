"""All that knows the older formats. They are read as they are, and rewritten at the first write.

Version 1 had no ledger, no `steps` and fewer columns. A part was four files named
`SOURCE-RECORD.parquet`, and existed exactly when its `nodes` file did. Each footer's `tfwire.part`
has the source's `identity` and `name`, the `end` record, the `digest` and the `signature`. Only its
pages have checksums. `steps` is derived from `nodes`, so a step with no rows has none.

Version 2 lacked some columns, and its ledger the times of segments.
"""

from __future__ import annotations

import os
import re
from array import array
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any

from tfwire._backend import primitives
from tfwire._dataset.columns import as_numbers, completed, needed
from tfwire._dataset.ledger import (
    FIRST_PART,
    FORMAT_VERSION,
    PART_NAME,
    STORED_TABLES,
    Entry,
    Head,
    Ledger,
    Mark,
    Part,
    Segment,
)
from tfwire._dataset.store import Store
from tfwire._extras import require
from tfwire._formats import clock
from tfwire._schema.columns import TABLES, arrow_schema
from tfwire._sources.patterns import run_of
from tfwire._sources.places import local_path, shared_length
from tfwire._sources.urls import without_secrets

_VERSION_1 = {
    table: TABLES[table][: TABLES[table].index("run")]
    for table in ("nodes", "outputs", "memory", "allocations")
}
_SINCE_VERSION_3 = ("address", "occurrences", "notes", "calls", "cost", "plans", "hlo")
_PART_NAME = re.compile(r"(?P<source>[0-9]{6,})-(?P<record>[0-9]{12,})\.parquet")
# Version 1 did not note how many bytes a part's records took. It aimed at half of this.
_HEAD_BYTES = 128 << 20
# Nor did it count its rows in one place, so its parts are rewritten this many records at a time.
_FULL_RECORDS = 64
# Reads some stored columns of one of a part's tables, as `pyarrow.RecordBatch`es.
_Read = Callable[[Sequence[str]], Iterator[Any]]


def stored_columns(table: str, parquet: Any) -> Sequence[str]:
    """Those of a file of version 2 or later."""
    lacking = set(_SINCE_VERSION_3).difference(parquet.schema.names)
    return [name for name in TABLES[table] if name not in lacking]


def upgrade(ledger: Ledger) -> None:
    """No entry said whether it is a timeline, so those that may be are looked at again."""
    ledger.version = FORMAT_VERSION
    for entry in ledger.entries.values():
        if ".json" in entry.name:
            ledger.entries[entry.number] = entry._replace(signature=None)


def is_version_1(part: Part) -> bool:
    """Later parts have a token."""
    return not part.token


def tables_of(part: Part) -> Sequence[str]:
    """Those in which a part has a file."""
    return list(_VERSION_1) if is_version_1(part) else STORED_TABLES


def fullness(part: Part) -> float:
    """Of a part of version 1."""
    return sum(segment.end - segment.first for segment in part.segments) / _FULL_RECORDS


def is_a_part(name: str) -> bool:
    """Whether a table's file is named as the parts of any version are, but for the first."""
    return bool(PART_NAME.fullmatch(name) or _PART_NAME.fullmatch(name)) and name != FIRST_PART


def _add_part(
    ledger: Ledger, store: Store, from_footer: Any, name: str, source: int, first: int
) -> None:
    def read(_: int, fields: Any) -> Entry:
        # Version 1 kept a URL as it was given.
        identity, name = without_secrets(fields["identity"]), without_secrets(fields["name"])
        if (path := local_path(identity)) not in (None, identity):
            identity = os.path.realpath(path or "")
        mark = Mark(first, int(fields["end"]), int(fields["digest"]))
        return Entry.unknown(source, name)._replace(
            identity=identity,
            marks=(mark,),
            head=None if first else Head(mark.end, mark.digest, _HEAD_BYTES),
            stored=mark.end,
            signature=fields["signature"],
        )

    known = ledger.entries.get(source)
    entry = from_footer(name, read) or known or Entry.unknown(source, store.show(name))
    ledger.entries[source] = entry.after(known)
    segment = Segment(source, first, max(entry.end, first + 1), {})
    ledger.parts[name] = Part(name, "", {}, (segment,))


def _name_runs(ledger: Ledger) -> None:
    """Version 1 did not note which folder was named, so that is taken to be the one they share."""
    paths = {n: re.split(r"[/\\]", e.name) for n, e in ledger.entries.items() if e.identity}
    shared = shared_length(*(path[:-1] for path in paths.values()))
    taken: set[str] = set()
    for number, path in paths.items():
        # Two URLs may have differed in their secrets alone.
        name = ledger.entries[number].name
        taken.add(name := f"({number}) {name}" if name in taken else name)
        run = run_of("/".join(path[shared:]))
        ledger.entries[number] = ledger.entries[number]._replace(name=name, run=run)


def add_version_1_parts(
    ledger: Ledger, listing: dict[str, list[str]], store: Store, from_footer: Any
) -> None:
    """A part exists exactly when its `nodes` file does."""
    found = filter(None, map(_PART_NAME.fullmatch, listing["nodes"]))
    for source, first, name in sorted((int(m["source"]), int(m["record"]), m[0]) for m in found):
        if source:
            _add_part(ledger, store, from_footer, name, source, first)
    _name_runs(ledger)
    names = {name for own in listing.values() for name in own if _PART_NAME.fullmatch(name)}
    ledger.retired = sorted(names - {FIRST_PART, *ledger.parts})


def _derived_steps(read: _Read, run: str) -> dict[str, list[Any]]:
    """The `steps` of a part that has only its `nodes` to tell them by."""
    pc = require("pyarrow.compute", "a dataset")

    def runs() -> Iterator[Any]:
        keys = ["source", "record", "step", "tag"]
        for batch in read([*keys, "start_ns", "duration_ns", "kind"]):
            times = as_numbers(batch.select(["start_ns", "duration_ns"]), primitives.Names())
            starts, durations = (array("q", each) for each in times.values())
            are_ops, first = pc.equal(batch["kind"], "op").to_pylist(), 0
            ends = pc.run_end_encode(batch["record"]).run_ends.to_pylist()
            labels = batch.select(keys).take([0, *ends[:-1]]).to_pylist()
            for label, end in zip(labels, ends, strict=True):
                yield label, starts[first:end], durations[first:end], are_ops[first:end]
                first = end

    steps: dict[str, list[Any]] = {name: [] for name in TABLES["steps"]}
    for _, pieces in groupby(runs(), lambda piece: piece[0]["record"]):
        (label, starts, durations, are_ops), *others = pieces
        for _, more_starts, more_durations, more_ops in others:
            starts += more_starts
            durations += more_durations
            are_ops += more_ops
        start, wall = clock.span(starts, durations, are_ops)
        facts = label | {"run": run, "start_ns": start, "wall_ns": wall, "rows": len(starts)}
        facts["rule"] = "record" if label["tag"] is None else "event"
        for name, values in steps.items():
            values.append(facts.get(name))
    return steps


def version_1_batches(read: _Read, table: str, names: Sequence[str], run: str) -> Iterator[Any]:
    """Some columns of any table of a part. For `steps`, `read` is that of its `nodes`."""
    if table in _VERSION_1:
        yield from (
            completed(batch, names, run) for batch in read(needed(names, _VERSION_1[table]))
        )
    elif (steps := _derived_steps(read, run))["record"]:
        columns = [steps[name] for name in names]
        yield require("pyarrow", "a dataset").record_batch(columns, schema=arrow_schema(names))
