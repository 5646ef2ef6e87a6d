"""Counts each moment of a line once, and adds up the time of each variant and call."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections import Counter
from itertools import compress, count

from tfwire._backend.pure.profile.events import UNTIMED
from tfwire._backend.pure.profile.links import Links
from tfwire._schema import profile as role
from tfwire._schema.profile import CallRow, VariantRow


class Times:
    """Each event's self time: a moment belongs to the span that began last."""

    def __init__(self, links: Links) -> None:
        self._links, self._events = links, links.events
        self.own = list(self._events.durations)
        self.is_duplicate = [bool(bits & role.DUPLICATE) for bits in links.roles]
        for line in self._events.line_ranges:
            self._sweep(self._events.in_time_order(line))
        for marker, following in links.late:
            self._extend(marker, following)
        self._extend_unmarked()

    def _sweep(self, order: list[int]) -> None:
        links, events, end = self._links, self._events, self._events.end
        counted: list[int] = []
        repeated: list[int] = []
        for at in order:
            if not events.durations[at] or links.roles[at] & role.FLAT:
                continue
            covered, own_end = events.starts[at], end(at)
            while counted and end(counted[-1]) <= covered:
                counted.pop()
            # The runtime's spans inside an op are the op's own time.
            is_in_op = counted and links.is_work[counted[-1]]
            if is_in_op and not links.is_work[at] and links.scopes[at] < role.INPUT:
                self.is_duplicate[at] = True
            spans = repeated if self.is_duplicate[at] else counted
            while spans:
                outer_end = end(spans[-1])
                self.own[spans[-1]] -= max(min(outer_end, own_end) - covered, 0)
                if own_end < outer_end:
                    break
                covered = max(covered, outer_end)
                spans.pop()
            spans.append(at)

    def _extend(self, marker: int, following: int | None) -> None:
        """Extends an op that handed its work to a thread pool to the moment when that was done.

        The thread that finishes the work runs the ops that waited for it, and only then writes
        the marker. So the op ended when the first of those began.
        """
        op, starts = self._links.cause(marker), self._events.starts
        if op is not None:
            is_after = following is not None and following > starts[op]
            self._lengthen(op, following if following is not None and is_after else starts[marker])

    def _lengthen(self, op: int, end: int) -> None:
        links, starts, durations = self._links, self._events.starts, self._events.durations
        is_leaf = not links.roles[op] & role.CONTROL_FLOW and self.own[op] == durations[op]
        if is_leaf and starts[op] != UNTIMED and links.is_work[op]:
            self.own[op] = durations[op] = max(durations[op], end - starts[op])

    def _extend_unmarked(self) -> None:
        """The profiler may stop before the last run's marker is written."""
        links, starts, shapes = self._links, self._events.starts, self._events.shapes
        late = (op for marker, _ in links.late if (op := links.cause(marker)) is not None)
        lasts = {shapes[op]: starts[op] for op in sorted(late, key=starts.__getitem__)}
        since = min(lasts.values(), default=math.inf)
        tail = [at for at, start in enumerate(starts) if start > since]
        marked = {links.cause(at) for at in tail if links.roles[at] & role.ENDS_OP}
        begun = sorted(starts[at] for at in tail if links.is_work[at])
        for at in tail:
            if at not in marked and lasts.get(shapes[at], math.inf) < starts[at]:
                for end in begun[(place := bisect_left(begun, self._events.end(at))) : place + 1]:
                    self._lengthen(at, end)

    def calls(self) -> list[CallRow]:
        links, events, starts = self._links, self._events, self._events.starts
        outermost = (at for at, call in enumerate(links.calls) if call == at)
        calls = sorted((starts[at], at) for at in outermost if starts[at] != UNTIMED)
        work = [(0, events.end(at), links.scopes[at]) for _, at in calls]
        for at, call in enumerate(links.calls):
            if not links.is_work[at]:
                continue
            if call is not None:
                sought = starts[call], call
            # Some tracers put launches on lines of their own, which only time connects to a call.
            elif (launch := links.cause(at)) is not None and not links.roles[launch] & role.DEVICE:
                sought = starts[launch], len(starts)
            else:
                continue
            if found := bisect_right(calls, sought):
                time, end, bits = work[found - 1]
                end = end if starts[at] == UNTIMED else max(end, events.end(at))
                work[found - 1] = time + self.own[at], end, bits | links.roles[at] & ~role.SCOPE
        return [
            (start, events.end(at), at, events.line_of[at], events.shapes[at], *own)
            for (start, at), own in zip(calls, work, strict=True)
        ]

    def _ordinals(self) -> dict[int, int]:
        links, events = self._links, self._events
        kernels = [
            each for each in events.ids["correlation_id"] if links.roles[each[1]] & role.IN_GRAPH
        ]
        ordinals, seen = {}, Counter[object]()
        for id, at in sorted(kernels, key=lambda kernel: events.starts[kernel[1]]):
            like = events.plane_of(at), id, links.parents[at], events.shapes[at]
            ordinals[at] = seen[like]
            seen[like] += 1
        for at in compress(count(), (bits & role.BY_DEVICE for bits in links.roles)):
            device = dict(events.stats(at, with_metadata=False)).get("device_ordinal")
            ordinals[at] = device & 0xFFFFFFFF if isinstance(device, int) else 0
        return ordinals

    def variants(self) -> tuple[list[VariantRow], list[int]]:
        """The variants, and each event's."""
        links, events, ordinals = self._links, self._events, self._ordinals()
        found: dict[tuple[int, int, int | None, int], list[int]] = {}
        variant_of = []
        for at, (shape, start, call) in enumerate(
            zip(events.shapes, events.starts, links.calls, strict=True)
        ):
            scope = role.COMPILE if at in links.traced else links.scopes[at]
            is_named = scope == role.COMPILE or links.roles[at] & role.NAMED_BY_CALL
            caller = events.shapes[call] if is_named and call is not None else None
            key = shape, scope, caller, ordinals.get(at, 0)
            totals = found.get(key) or found.setdefault(key, [len(found), 0, 0, start])
            totals[1:] = totals[1] + 1, totals[2] + self.own[at], min(totals[3], start)
            variant_of.append(totals[0])
        rows = [(*key, number, time, first) for key, (_, number, time, first) in found.items()]
        return rows, variant_of
