"""The critical path of a profile's step, whose rows name no inputs."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tfwire._formats import naming
from tfwire.analysis._arrays import Array, Columns, np
from tfwire.analysis._frames import HOST, OP

if TYPE_CHECKING:
    from tfwire._backend.seam import Names

COLUMNS = ("category", "thread_id", "correlation_id", "self_ns")
# What starts within this time of a row's end is taken to have waited for it.
_HANDOVER_NS = 20_000
# The host went on because the work was done, if that was within this last share of its span.
_TAIL_SHARE = 0.1


class _ByEnd:
    """Some rows. Of those that end together, the outermost counts as the last."""

    def __init__(self, rows: Columns, own: Array) -> None:
        own = own[np.lexsort((-own, rows["end"][own]))]
        self._rows: Sequence[int] = own.data
        self._ends: Sequence[int] = rows["end"][own].data

    def last(self, time: int) -> int | None:
        ended = bisect_right(self._ends, time)
        return self._rows[ended - 1] if ended else None


class _Walk:
    """Rows are given by their position, which follows their starts."""

    def __init__(self, rows: Columns, names: Names) -> None:
        step, launch, self._wait = names.intern(["step", "launch", "wait"])
        self._names, self._rows, categories = names, rows, rows["category"]
        self._start: Sequence[int] = rows["start"].data
        self._end: Sequence[int] = rows["end"].data
        lengths = rows["end"] - rows["start"]
        # A loop's own row only repeats those of its body.
        is_work = (rows["kind"] < HOST) & (rows["self_ns"] >= lengths) & (lengths > 0)
        self._is_host = (rows["kind"] == HOST) & (categories != step) & (lengths > 0)
        self._is_work = is_work if is_work.any() else rows["kind"] < HOST
        self._lanes = rows["device"] << 32 | rows["thread_id"] & 0xFFFFFFFF
        self._work = _ByEnd(rows, np.flatnonzero(self._is_work))
        self._launches: Sequence[int] = np.flatnonzero(self._is_host & (categories == launch)).data
        own = np.flatnonzero(self._is_host & (rows["correlation_id"] != -1))
        self._launch_of = dict(zip(rows["correlation_id"][own].tolist(), own.tolist(), strict=True))
        self._groups: dict[str, dict[int, _ByEnd]] = defaultdict(dict)
        order = np.flatnonzero(self._is_work)
        order = order[np.argsort(self._lanes[order], kind="stable")]
        is_same = self._lanes[order[1:]] == self._lanes[order[:-1]]
        self._before = np.full(len(lengths), -1)
        self._before[order[1:][is_same]] = order[:-1][is_same]

    def _on_thread(self, index: int, time: int) -> int | None:
        """The span that ended last on a row's thread."""
        known, lane = self._groups["thread"], int(self._lanes[index])
        if lane not in known:
            known[lane] = _ByEnd(self._rows, np.flatnonzero(self._is_host & (self._lanes == lane)))
        return known[lane].last(time)

    def _on_device(self, index: int) -> int | None:
        known, device = self._groups["device"], int(self._rows["device"][index])
        if device not in known:
            own = np.flatnonzero(self._is_work & (self._rows["device"] == device))
            known[device] = _ByEnd(self._rows, own)
        return known[device].last(self._start[index])

    def _last_launch(self, index: int) -> int | None:
        begun = bisect_left(self._launches, index)
        return self._launches[begun - 1] if begun else None

    def _of_work(self, index: int) -> int | None:
        start, end_of = self._start[index], self._end.__getitem__
        before = None if self._before[index] < 0 else int(self._before[index])
        launch = self._launch_of.get(int(self._rows["correlation_id"][index]))
        if self._rows["kind"][index] == OP and before is not None and end_of(before) > start:
            before = None
        known = [each for each in (before, launch) if each is not None and each < index]
        best = max(known, key=lambda each: min(end_of(each), start), default=None)
        if best is not None and start - end_of(best) <= _HANDOVER_NS:
            return best
        # It was held up by something else: another stream or thread, or else the host.
        other = self._on_device(index)
        if other is not None and start - end_of(other) <= _HANDOVER_NS:
            return other
        if launch is not None:
            return best
        launch = self._last_launch(index)
        if launch is not None and (other is None or self._start[launch] >= end_of(other)):
            return launch
        return best if other is None else other

    def _telling(self, span: int) -> int:
        """The span within a wrapper that says what nearly all of its time went to."""
        start, end, rows = self._start[span], self._end[span], self._rows
        slack = _TAIL_SHARE * (end - start)
        if slack > _HANDOVER_NS:
            own = slice(span, bisect_right(self._start, start + slack))
            is_near = (self._lanes[own] == self._lanes[span]) & (rows["end"][own] >= end - slack)
            is_near &= self._is_host[own] & (rows["end"][own] <= end)
            for at in (span + np.flatnonzero(is_near)).tolist():
                name, category = (self._names[int(rows[c][at])] for c in ("name", "category"))
                if category in ("annotation", "compile", "wait") or naming.awaits_a_batch(name):
                    return int(at)
        return span

    def _of_host(self, thread: int, time: int) -> int | None:
        """What the thread of a row did last before a time, or the work that it waited for."""
        span, work = self._on_thread(thread, time), self._work.last(time)
        if span is None:
            # A thread of the runtime begins with what another thread launched.
            launch = self._last_launch(thread)
            is_later = launch is not None and (
                work is None or self._start[launch] > self._end[work]
            )
            return launch if is_later else work
        span = self._telling(span)
        if work is None:
            return span
        start, end, done = self._start[span], self._end[span], self._end[work]
        is_wait = self._rows["category"][span] == self._wait and done > start
        tail = _TAIL_SHARE * (end - start)
        has_waited = tail > _HANDOVER_NS and 0 <= end - done < tail
        return work if is_wait or has_waited or done - end > _HANDOVER_NS else span

    def last(self, wall: int) -> int | None:
        """The work that ended last, unless the thread that began the step was busy long after."""
        work = self._work.last(1 << 62)
        span = self._of_host(self._launches[0], wall) if len(self._launches) else None
        is_late = span is not None and (
            work is None or self._end[span] - self._end[work] > _TAIL_SHARE * wall
        )
        return span if is_late else work

    def chain(self, wall: int) -> list[int]:
        found: dict[int, None] = {}
        index = self.last(wall)
        while index is not None and index not in found:
            found[index] = None
            is_work = self._is_work[index]
            index = self._of_work(index) if is_work else self._of_host(index, self._start[index])
        return list(reversed(found))


def chain(rows: Columns, wall: int, names: Names) -> list[int]:
    """The positions of the rows on the path, which are in order of their starts."""
    return _Walk(rows, names).chain(wall)
