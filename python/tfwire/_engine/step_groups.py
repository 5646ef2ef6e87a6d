"""Gathers batches of numbers into whole steps."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from tfwire._formats.units import Batch
from tfwire._schema.columns import Selections

# For each table, the bytes of each column.
Group = dict[str, dict[str, bytes]]


def step_groups(batches: Iterable[Batch], selections: Selections) -> Iterator[Group]:
    """Each batch of `steps`, with all the rows of its steps in the other tables."""
    waiting: dict[str, list[dict[str, bytes]]] = {table: [] for table in selections}
    for table, rows in batches:
        waiting[table].append(rows)
        if table == "steps":
            # Each column's pieces are freed as it is joined, which matters for a huge step.
            yield {
                table: {name: b"".join([b.pop(name) for b in own]) for name in selections[table]}
                for table, own in waiting.items()
            }
            waiting = {table: [] for table in selections}
