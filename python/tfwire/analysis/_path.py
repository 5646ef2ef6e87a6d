"""The chain of rows that set a step's length."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import zip_longest
from typing import Unpack

from tfwire._errors import Error
from tfwire._sources.kinds import SourceLike
from tfwire._structs import NamedTuple
from tfwire.analysis._model.facts import notes_of
from tfwire.analysis._model.model import Model, Wants
from tfwire.analysis._model.numbers import integers
from tfwire.analysis._results import CriticalPath, Link, Repeat
from tfwire.analysis._selection import Input, Selection


class TypicalStep(NamedTuple):
    """The step of median length, with its rows by start."""

    at: int
    start: Sequence[int]
    duration: Sequence[int]
    label: Sequence[int]
    track: Sequence[int]
    # The places of the rows on its critical path.
    chain: list[int]


def _repeats(links: list[Link]) -> list[Repeat]:
    counts = Counter(link.name for link in links)
    sums: dict[tuple[str, str | None, str, str], list[int]] = {}
    for k in (link for link in links if counts[link.name] > 1):
        own = sums.setdefault((k.name, k.op, k.device, k.kind), [0, 0, 0])
        own[:] = own[0] + 1, own[1] + k.waiting_ns, own[2] + k.running_ns
    found = (Repeat(*key, *own) for key, own in sums.items() if own[0] > 1)
    return sorted(found, key=lambda each: (-each.running_ns - each.waiting_ns, each.name))


def typical_step(model: Model) -> TypicalStep | None:
    """Of the main series. None if no step has rows with usable starts."""
    for series in model.steps.series:
        if own := sorted(
            filter(model.counts.__getitem__, series.timed), key=model.steps.wall.__getitem__
        ):
            rows, chain = model.store.path(at := own[(len(own) - 1) // 2])
            columns = rows["start"], rows["duration"], rows["label"], rows["track"]
            start, duration, label, track = map(integers, columns)
            return TypicalStep(at, start, duration, label, track, chain)
    return None


def describe_path(model: Model, step: TypicalStep) -> CriticalPath:
    """Splits the step's length among the rows of its chain and the gaps between them."""
    steps, links, reached = model.steps, [], 0
    model.legend.release_memory()
    first, wall = steps.start[step.at], steps.wall[step.at]

    @lru_cache(1 << 14)
    def words(id: int) -> tuple[str, str | None, str]:
        label = model.legend[id]
        return label.name, (op := label.op) and sys.intern(op), label.plain_kind

    for at, following in zip_longest(step.chain, step.chain[1:]):
        (name, op, kind), device = words(step.label[at]), model.legend.tracks[step.track[at]].device
        start = step.start[at] - first
        end = start + step.duration[at]
        if kind == "host" and following is not None:
            # A call may last until the work that it began is done.
            end = max(min(end, step.start[following] - first), start)
        waiting, running = max(start - reached, 0), max(end - max(start, reached), 0)
        links.append(Link(name, op, device, kind, start, step.duration[at], waiting, running))
        reached = max(reached, end)
    running, label = sum(link.running_ns for link in links), steps.label(step.at)
    return CriticalPath(
        *steps.origin(step.at),
        wall,
        running,
        wall - running,
        links,
        label,
        _repeats(links),
        notes_of(steps),
    )


def critical_path(source: SourceLike, **selection: Unpack[Selection]) -> CriticalPath:
    """Finds the chain that set the length of a typical step: the median one of those selected.

    Edges come from the rows' labels, and pass through loops, transfers and GPU streams. In a
    profile they come from launches, streams, and the order in which rows ended.
    """
    model = Model(Input(source, selection), Wants(rows=True, edges=True))
    if not (step := typical_step(model)):
        raise Error("no row has a usable start time, so there is no critical path")
    return describe_path(model, step)
