"""The chain of rows that set a step's length."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import islice, zip_longest
from typing import ClassVar, NamedTuple, Unpack

from tfwire._errors import Error
from tfwire._formats import naming
from tfwire._schema.columns import NULL, Selections
from tfwire._sources.kinds import SourceLike
from tfwire.analysis import _profile_path
from tfwire.analysis._arrays import np, run_starts, take
from tfwire.analysis._frames import DISPATCH, HOST, KINDS, OP, Frame, Reader
from tfwire.analysis._graph import Graph, Rows, Vocabulary
from tfwire.analysis._results import CriticalPath, Link, Repeat
from tfwire.analysis._selection import Input, Selection
from tfwire.analysis._spool import Spool


class TypicalStep(NamedTuple):
    """The step of median length. Its rows' times count from its start."""

    at: int
    rows: Rows
    # The positions of the rows on its critical path.
    chain: list[int]


def _chain(graph: Graph, rows: Rows, scheduled: Sequence[int], last: int) -> list[int]:
    """From the row that ended last, goes back each time to what it waited for longest."""
    chain, candidates = dict[int, None](), [last]
    while candidates:
        current = max(candidates, key=lambda index: (rows.end[index], index))
        chain[current] = None
        blockers: list[int | None] = [*graph.blockers(current)]
        blockers = blockers or [graph.enabler(current, scheduled[current])]
        candidates = [index for index in blockers if index is not None and index not in chain]
    return list(reversed(chain))


def _repeats(links: list[Link]) -> list[Repeat]:
    counts = Counter(link.name for link in links)
    sums: dict[tuple[str, str | None, str, str], list[int]] = {}
    for k in (link for link in links if counts[link.name] > 1):
        own = sums.setdefault((k.name, k.op, k.device, k.kind), [0, 0, 0])
        own[:] = own[0] + 1, own[1] + k.waiting_ns, own[2] + k.running_ns
    found = (Repeat(*key, *own) for key, own in sums.items() if own[0] > 1)
    return sorted(found, key=lambda each: (-each.running_ns - each.waiting_ns, each.name))


class PathFinder:
    """Keeps every step's rows, since which is the median one is known only at the end."""

    columns: ClassVar[Selections] = {
        "nodes": [*Rows._fields[2:], "scheduled_ns", *_profile_path.COLUMNS]
    }

    def __init__(self, reader: Reader) -> None:
        self._reader, self._spool = reader, Spool()
        self._has_rows = [np.zeros(0, np.int64)]

    def add(self, frame: Frame) -> None:
        names = ("at", "start_ns", "duration_ns", *Rows._fields[2:], "scheduled_ns")
        rows = {name: frame.nodes[name] for name in names}
        if self._reader.are_profiles(frame.steps).any():
            rows |= {name: frame.nodes[name] for name in _profile_path.COLUMNS}
            rows["correlation_id"] = np.where(
                rows["correlation_id"] == NULL, -1, rows["correlation_id"]
            )
        self._spool.add(take(rows, frame.nodes["is_placed"]))
        self._has_rows.append(frame.nodes["at"][run_starts(frame.nodes["at"])])

    def _median_step(self) -> int | None:
        """Of the main series."""
        steps, has_rows = self._reader.steps, np.concatenate(self._has_rows)
        for series in steps.series:
            if len(own := np.intersect1d(series.timed, has_rows)):
                return int(own[np.argsort(steps.wall[own], kind="stable")[(len(own) - 1) // 2]])
        return None

    def typical_step(self) -> TypicalStep | None:
        """None if no step has rows with usable starts."""
        if (at := self._median_step()) is None:
            return None
        first, wall = self._reader.steps.start[at], self._reader.steps.wall[at]
        found = next(self._spool.read([at]), None)
        if (
            found is None
            or not (
                is_own := (found["at"] == at)
                & (found["start_ns"] - first <= wall)
                & (found["start_ns"] >= first)
            ).any()
        ):
            return TypicalStep(at, Rows(*[()] * len(Rows._fields)), [])
        order = np.flatnonzero(is_own)
        is_profile = self._reader.names[int(self._reader.steps.rule[at])] in naming.PROFILE_RULES
        if is_profile:
            # A span comes before those within it, and a launch before its work.
            order = order[np.lexsort((-found["duration_ns"][order], found["kind"][order] != HOST))]
        order = order[np.argsort(found["start_ns"][order], kind="stable")]
        own = {name: found.pop(name)[order] for name in list(found)}
        own["start"] = own.pop("start_ns") - first
        own["end"] = own["start"] + own.pop("duration_ns")
        chain = _profile_path.chain(own, int(wall), self._reader.names) if is_profile else []
        scheduled = np.where(own["scheduled_ns"] == NULL, 0, own["scheduled_ns"] - first)
        is_work = own["kind"] < HOST
        ends = np.where(is_work | ~is_work.any(), own["end"], -1)
        kinds = np.array(
            [self._reader.id_of(KINDS[OP if k == DISPATCH else k]) for k in range(len(KINDS))]
        )
        own["kind"] = kinds[own["kind"]]
        rows, last = (
            Rows(*(own[name].data for name in Rows._fields)),
            len(ends) - 1 - int(ends[::-1].argmax()),
        )
        if not is_profile:
            chain = _chain(Graph(rows, Vocabulary(self._reader.names)), rows, scheduled.data, last)
        return TypicalStep(at, rows, chain)

    def path(self, step: TypicalStep) -> CriticalPath:
        """Splits the step's length among the rows of its chain and the gaps between them."""
        steps, rows, links, reached = self._reader.steps, step.rows, [], 0
        texts: dict[int, str] = {}

        def text(id: int) -> str:
            return texts.get(id) or texts.setdefault(id, self._reader.names[id])

        wall, host = int(steps.wall[step.at]), self._reader.id_of(KINDS[HOST])
        for index, following in zip_longest(step.chain, islice(step.chain, 1, None)):
            start, end = rows.start[index], rows.end[index]
            if rows.kind[index] == host and following is not None:
                # A call may last until the work that it began is done.
                end = max(min(end, rows.start[following]), start)
            waiting, running = max(start - reached, 0), max(end - max(start, reached), 0)
            name, op, device, kind = (
                text(c[index]) for c in (rows.name, rows.op, rows.device, rows.kind)
            )
            length = rows.end[index] - start
            links.append(Link(name, op, device, kind, start, length, waiting, running))
            reached = max(reached, end)
        running, label = sum(link.running_ns for link in links), steps.label(step.at)
        return CriticalPath(
            *steps.origin(step.at), wall, running, wall - running, links, label, _repeats(links)
        )


def critical_path(source: SourceLike, **selection: Unpack[Selection]) -> CriticalPath:
    """Finds the chain that set the length of a typical step: the median one of those selected.

    Edges come from the rows' labels, and pass through loops, transfers and GPU streams. In a
    profile they come from launches, streams, and the order in which rows ended.
    """
    finder = PathFinder(reader := Reader(Input(source, selection)))
    reader.reduce(finder)
    if not (step := finder.typical_step()):
        raise Error("no row has a usable start time, so there is no critical path")
    return finder.path(step)
