"""Reads a StepStats that was made from a profile, as that profile's rows.

Nothing in a StepStats can say what a row is. So each node has a note, as the name of a referenced
tensor: the one text that every format keeps and no viewer shows. It is `PROFILE_MARK` and then a
JSON object with the columns that the node's own fields do not give. The first node's also has
`steps`, and a memory event's has `memory`, each with columns of that table. The first also has
`profile`, a digest by which the steps are known to be copies where that profile lies beside them.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from itertools import islice
from typing import Any

from tfwire._backend import primitives
from tfwire._formats import clock
from tfwire._formats.meaning.habits import habits
from tfwire._formats.steps import Step
from tfwire._formats.units import Batch
from tfwire._schema.columns import NULL, TABLES, TEXT_COLUMNS, Request
from tfwire._schema.records import PROFILE_MARK
from tfwire._schema.rows import KINDS

STEP_COLUMNS = ("step", "tag", "start_ns", "wall_ns", "rule", "notes", "calls", "plans")
_BATCH_ROWS = 1 << 14
_Row = dict[str, Any]
_NOTED = frozenset(name for table in ("nodes", "memory", "allocations") for name in TABLES[table])


class BadNote(ValueError):
    """A note is not as tfwire writes them."""


def _checked(facts: object, names: Any) -> _Row:
    if not isinstance(facts, dict):
        raise BadNote
    for name, value in facts.items():
        if name in TEXT_COLUMNS:
            is_fit = isinstance(value, str) and value.encode(errors="ignore").decode() == value
        else:
            is_fit = isinstance(value, int) and NULL < value < -NULL
        if name in names and value is not None and not is_fit:
            raise BadNote
    return {name: value for name, value in facts.items() if name in names}


def _note(node: Any) -> _Row | None:
    for tensor in node.referenced_tensor:
        if tensor.allocator_name.startswith(PROFILE_MARK):
            try:
                note = json.loads(tensor.allocator_name.removeprefix(PROFILE_MARK))
            except (ValueError, RecursionError):
                raise BadNote from None
            if not isinstance(note, dict) or note.get("kind") not in KINDS:
                raise BadNote
            return note
    return None


def first_note(step: Step) -> _Row | None:
    """None for a step that was not made from a profile."""
    return next(
        (_note(node) for device in step.stats.dev_stats for node in device.node_stats), None
    )


def _rows(step: Step, shared: _Row) -> Iterator[tuple[_Row, _Row | None]]:
    """Each node's row, with its row of `memory` and `allocations` if it has one."""
    nodes = ((device, node) for device in step.stats.dev_stats for node in device.node_stats)
    for number, (device, node) in enumerate(nodes):
        note, duration = _note(node) or {"kind": "other"}, node.all_end_rel_nanos
        place = {**shared, "device": device.device, "row": number, "node_name": node.node_name}
        row = {
            **dict.fromkeys(("duration_ns", "compute_ns", "self_ns"), duration),
            "name": node.node_name,
            "timeline_label": "",
            "duplicate": False,
            "start_ns": node.all_start_nanos,
            "thread_id": node.thread_id,
            "line": device.thread_names.get(node.thread_id, str(node.thread_id)),
            **_checked(note, _NOTED),
            **place,
        }
        row["duplicate"], row["thread_id"] = bool(row["duplicate"]), node.thread_id
        event = None
        if "memory" in note:
            event = {**_checked(note["memory"], _NOTED), **place, "time_ns": row["start_ns"]}
        yield row, event


def batches(step: Step, note: _Row, request: Request) -> list[Batch]:
    """All of a step's, or BadNote."""
    facts = _checked(note.get("steps", {}), STEP_COLUMNS)
    shared = {"source": step.source, "record": step.record, "run": step.run}
    # Only an event file keeps a step's number and tag itself.
    is_lost = step.rule in ("record", "file name") and facts
    shared |= {
        name: facts.get(name) if is_lost else getattr(step, name) for name in ("step", "tag")
    }
    found, rows, times = [], _rows(step, shared), list[tuple[int, int]]()

    def add(table: str, own: list[_Row]) -> None:
        if own and (wanted := request.fields.get(table)):
            columns = {name: [row.get(name) for row in own] for name in wanted}
            found.append(Batch(table, primitives.make_batch(request, table, columns)))

    while some := list(islice(rows, _BATCH_ROWS)):
        add("nodes", [row for row, _ in some])
        for table in ("memory", "allocations"):
            add(table, [event for _, event in some if event])
        times += [(row["start_ns"] or NULL, row["duration_ns"] or 0) for row, _ in some]
    if "rule" not in facts or not habits(facts["rule"]).is_continuous:
        # Its first node was taken out.
        starts, durations = zip(*times, strict=True)
        start, wall = clock.span(starts, durations, [False] * len(times))
        facts = {"start_ns": start, "wall_ns": wall, "rule": "whole"}
    add("steps", [facts | shared | {"wall_time": step.wall_time, "rows": len(times)}])
    return found
