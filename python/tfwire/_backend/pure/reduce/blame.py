"""Gives each moment in which no device worked to the best span that covers it, in each layer."""

from __future__ import annotations

import heapq
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

from tfwire._backend.pure.reduce.catalog import Catalog, Row, packed
from tfwire._backend.pure.reduce.cover import Cover, Interval
from tfwire._schema import rows as terms
from tfwire._schema.rows import Layer, Role, Winner
from tfwire._structs import NamedTuple

_Stack = tuple[Winner, ...]
_Key = tuple[tuple[_Stack, ...], bool]
_AWAITS = terms.DRIVER | terms.PROMPT


class Window(NamedTuple):
    """A step on its time line. `last` is the end of the pause that is counted after it."""

    step: int
    start: int
    end: int
    last: int
    pause: int


class Scene(NamedTuple):
    windows: list[Window]
    gaps: Cover
    # The work that is no copy, and the modules that did a good part of the work.
    compute: Cover
    main: set[int]


@dataclass
class Blame:
    winners: Sequence[Sequence[tuple[int, int, int]]]
    is_after: bool
    steps: bytes
    times: bytes


class _Span(NamedTuple):
    """`first` and `end` count only the time in gaps."""

    first: int
    end: int
    length: int
    order: int
    winner: Winner
    stack: _Stack = ()


def _queued(launches: Cover, scene: Scene, steps: list[int]) -> Iterator[Interval]:
    """The waits for work that had already been launched."""
    for start, end in zip([steps[0], *scene.compute.ends], scene.compute.starts, strict=False):
        if begun := bisect_right(launches.starts, end):
            launched = launches.ends[begun - 1]
            is_first = bisect_left(steps, start) < bisect_right(steps, end)
            if launched < end and (launched > start or not is_first):
                yield max(start, launched), end


def _spans(
    rows: list[Row], scene: Scene, catalog: Catalog
) -> Iterator[tuple[int, int, int, Winner]]:
    """Each one's start, end and place among the rows."""

    def threads(own: list[Row], *roles: int) -> set[int]:
        return {catalog.tracks[row.track].thread for row in own if row.role in roles}

    def main_or_all(own: list[Row]) -> list[Row]:
        return [row for row in own if catalog.sorts[row.label].module in scene.main] or own

    signs = [r for r in rows if r.role in (Role.LAUNCH, Role.CALL, Role.MARKER) and r.duration > 0]
    launches = [row for row in signs if row.role != Role.MARKER]
    drivers = threads(main_or_all([row for row in signs if row.role == Role.CALL]), Role.CALL)
    drivers = (drivers | threads(signs, Role.MARKER)) or threads(signs, Role.LAUNCH)
    driven = [row for row in launches if catalog.tracks[row.track].thread in drivers]
    calls, starts = (sorted(row.start for row in own) for own in (main_or_all(launches), driven))
    steps = [window.start for window in scene.windows]
    for order, row in enumerate(rows):
        is_common = row.role == Role.WAIT or Role.PYTHON <= row.role <= Role.RUNTIME
        is_slight = is_common and row.duration < terms.SLIGHT_NS
        if is_slight or not Role.COMPILE <= row.role < Role.INSTANT:
            continue
        is_driver = not drivers or catalog.tracks[row.track].thread in drivers
        if is_driver:
            around = scene.gaps.starts[(at := bisect_left(scene.gaps.ends, row.end)) : at + 1]
            delays = [row.end - time for time in around if time < row.end]
        else:
            following = starts[(at := bisect_left(starts, row.end)) : at + 1]
            delays = [time - row.end for time in following]
        is_prompt = any(delay < terms.PROMPT_SHARE * row.duration for delay in delays)
        traits = terms.DRIVER * is_driver | terms.PROMPT * is_prompt
        traits |= terms.ASIDE * (bisect_left(calls, row.end) == bisect_left(calls, row.start))
        yield row.start, row.end, order, Winner(row.label, row.role, traits)
    for start, end in _queued(Cover((row.start, row.end) for row in driven), scene, steps):
        yield start, end, len(rows), Winner(0, Role.QUEUED, terms.DRIVER)


def _told(best: _Span | None, layer: Layer, span: _Span | None) -> _Stack:
    if not (span and best and layer.under >> best.winner.role & 1):
        return ()
    if layer.has_stack:
        return span.stack
    return (span.winner if layer.named >> span.winner.role & 1 else Winner(0, span.winner.role, 0),)


def _rank(layer: Layer, winner: Winner) -> int:
    return layer.ranks[winner.role * terms.TRAITS + winner.traits]


class Verdicts:
    def __init__(self, catalog: Catalog, layers: Sequence[Layer]) -> None:
        self._catalog, self._layers = catalog, layers
        self._stacked = [at for at, layer in enumerate(layers) if layer.has_stack]
        self._times: dict[_Key, Counter[int]] = defaultdict(Counter)

    def _entry(self, layer: Layer, span: _Span) -> tuple[int, int] | None:
        if not (rank := _rank(layer, span.winner)):
            return None
        if layer.is_by_depth:
            depth = self._catalog.sorts[span.winner.label].depth
            return (rank, -depth) if depth else None
        return rank, span.length if rank % 2 else -span.length

    def _in_gaps(self, rows: list[Row], scene: Scene) -> Iterator[_Span]:
        until, tracks = scene.gaps.until, defaultdict[int, list[_Span]](list)
        spans = (
            _Span(until(start), until(end), end - start, order, winner)
            for start, end, order, winner in _spans(rows, scene, self._catalog)
        )
        for span in sorted(
            (s for s in spans if s.first < s.end), key=lambda s: (s.first, -s.length)
        ):
            if not any(_rank(self._layers[at], span.winner) for at in self._stacked):
                yield span
                continue
            around = tracks[rows[span.order].track]
            while around and around[-1].end < span.end:
                around.pop()
            around.append(span._replace(stack=(*(around[-1].stack if around else ()), span.winner)))
            yield around[-1]

    def add(self, rows: list[Row], scene: Scene) -> None:
        until, beginning = scene.gaps.until, defaultdict[int, list[_Span]](list)
        for span in self._in_gaps(rows, scene):
            beginning[span.first].append(span)
        edges = [
            until(time) for each in scene.windows for time in (each.start, each.end, each.last)
        ]
        cuts = {*edges, *beginning, *(span.end for own in beginning.values() for span in own)}
        heaps: list[list[tuple[tuple[int, int], int, _Span]]] = [[] for _ in self._layers]
        for now, later in pairwise(sorted(cuts)):
            for layer, heap in zip(self._layers, heaps, strict=True):
                for span in beginning.get(now, ()):
                    if entry := self._entry(layer, span):
                        heapq.heappush(heap, (entry, span.order, span))
                while heap and heap[0][2].end <= now:
                    heapq.heappop(heap)
            best = [heap[0][2] if heap else None for heap in heaps]
            window, part = divmod(bisect_right(edges, now) - 1, 3)
            if part < 2:
                winners = tuple(map(partial(_told, best[0]), self._layers, best))
                self._times[winners, part == 1][scene.windows[window].step] += later - now

    def blames(self) -> list[Blame]:
        held, outer = Counter[_Stack](), set[_Stack]()
        for (winners, _), times in self._times.items():
            for stack in map(winners.__getitem__, self._stacked):
                heads = [stack[:size] for size in range(1, len(stack) + 1)]
                held.update(dict.fromkeys(heads, times.total()))
                outer.update(heads[:-1])
        prompt = {
            stack[:size]
            for stack in held
            if stack[-1].traits & _AWAITS == _AWAITS
            if stack[-1].role == Role.WAIT or (stack[-1].role == Role.PYTHON and stack not in outer)
            for size in range(1, len(stack) + 1)
        }
        least = terms.SLIGHT_SHARE * sum(times.total() for times in self._times.values())
        merged: dict[_Key, Counter[int]] = defaultdict(Counter)
        for (winners, is_after), times in self._times.items():
            told = list(winners)
            for at in self._stacked:
                while told[at] and told[at] not in prompt and held[told[at]] < least:
                    told[at] = told[at][:-1]
            merged[tuple(told), is_after].update(times)
        return [Blame(*key, packed(own), packed(own.values())) for key, own in merged.items()]
