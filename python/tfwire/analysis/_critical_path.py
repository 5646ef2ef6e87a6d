"""The chain of rows that set a step's length."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Unpack

from tfwire._errors import Error
from tfwire._sources.kinds import SourceLike
from tfwire.analysis._rows import Graph, Row
from tfwire.analysis._selection import Input, Selection
from tfwire.analysis._store import Store


@dataclass(frozen=True)
class Link:
    """One row on the path. `start_ns` counts from the start of the step.

    `waiting_ns` is the gap since the link before it. `running_ns` is its duration, less any part
    that overlaps that link.
    """

    name: str
    op: str | None
    device: str
    kind: str
    start_ns: int
    duration_ns: int
    waiting_ns: int
    running_ns: int


@dataclass(frozen=True)
class CriticalPath:
    """One step's path, in time order. `running_ns` and `waiting_ns` add up to `step_ns`."""

    source: str
    record: int
    step: int
    step_ns: int
    running_ns: int
    waiting_ns: int
    path: list[Link]


@dataclass(frozen=True)
class TypicalStep:
    """The step of median length, with its rows. Their times count from its start."""

    trace: int
    step: int
    wall_ns: int
    rows: list[Row]


def typical_step(store: Store) -> TypicalStep | None:
    """None if no step has rows with usable starts."""
    candidates = store.run("""
        select trace, step, first_ns, wall_ns from steps semi join counted using (trace)
        where wall_ns is not null
        qualify row_number() over (order by wall_ns, trace) = (count(*) over () + 1) // 2""")
    if not candidates:
        return None
    trace, step, first, wall = candidates[0]
    rows = store.run(
        """select start_ns::hugeint - $2 as start, start + greatest(duration_ns, 0),
            device, name, op, kind, timeline_label,
            scheduled_ns::hugeint - $2
        from counted where trace = $1 and start between 0 and $3 order by start, "row" """,
        trace,
        first,
        wall,
    )
    return TypicalStep(trace, step, wall, [Row(*row) for row in rows])


def find_chain(rows: list[Row]) -> list[int]:
    """From the row that ended last, goes back each time to what it waited for longest."""

    def lateness(index: int) -> tuple[int, int]:
        return rows[index].end, index

    graph, chain = Graph(rows), dict[int, None]()
    candidates = [
        index for index, row in enumerate(rows) if row.kind not in ("host", "other")
    ] or list(range(len(rows)))
    while candidates:
        current = max(candidates, key=lateness)
        chain[current] = None
        blockers: list[int | None] = [*graph.blockers(current)] or [graph.enabler(current)]
        candidates = [index for index in blockers if index is not None and index not in chain]
    return list(reversed(chain))


def trace_path(store: Store, step: TypicalStep, chain: list[int]) -> CriticalPath:
    """Splits the step's length among the rows of a chain and the gaps between them."""
    links, reached = [], 0
    for row in (step.rows[index] for index in chain):
        waiting, running = max(row.start - reached, 0), max(row.end - max(row.start, reached), 0)
        links.append(
            Link(
                row.name,
                row.op,
                row.device,
                row.kind,
                row.start,
                row.end - row.start,
                waiting,
                running,
            )
        )
        reached = max(reached, row.end)
    running = sum(link.running_ns for link in links)
    return CriticalPath(
        *store.origin(step.trace), step.step, step.wall_ns, running, step.wall_ns - running, links
    )


def critical_path(source: SourceLike, **selection: Unpack[Selection]) -> CriticalPath:
    """Finds the chain that set the length of a typical step: the median one of those selected.

    Edges come from the rows' labels, and pass through loops, transfers and GPU streams.
    """
    with Store.of(Input(source, selection), graph=True) as store:
        if not (step := typical_step(store)):
            raise Error("no row has a usable start time, so there is no critical path")
        return trace_path(store, step, find_chain(step.rows))
