"""Says where each turn of a loop begins and ends, given the calls in it."""

from __future__ import annotations

from array import array
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, compress, islice, pairwise

from tfwire._formats.meaning.habits import ASIDE
from tfwire._formats.xspace.calls import Call
from tfwire._formats.xspace.steps.cycles import Cycle
from tfwire._formats.xspace.steps.plans import FOREVER, Evidence, Plan, Step
from tfwire._patterns import lazily

# The starts of some spans, in order, and their ends.
_Times = tuple[Sequence[int], Sequence[int]]
_STOPS = lazily(r"\$profiler(?:_v2)?\.py:\d+ stop(?:_trace)?")
# A generator is entered once more than it yields, and a prefetcher fills its queue first.
_SPARE_SPANS = 2
# What follows the last call is still of its turn, up to this many times the longest such pause.
_LONGEST_TAIL = 1.5
_JITTER = 10**9


def _rule(call: Call) -> str:
    return call.sort if call.sort in ("module", "spans") else "function"


def _once_a_turn(evidence: Evidence, cycle: Cycle) -> list[int]:
    """The shapes of spans that may come once in each turn."""
    counts = Counter[int]()
    for variant, label in zip(evidence.variants, evidence.labels, strict=True):
        if label.category in ("python", "annotation", "input"):
            counts[variant[0]] += variant[4]
    least = len(cycle.turns), sum(map(len, cycle.turns))
    wanted = {count + spare for count in least for spare in range(_SPARE_SPANS + 1)}
    return [shape for shape, count in counts.items() if count in wanted]


def _on_line(packed: bytes, line: int) -> _Times:
    numbers = memoryview(packed).cast("q")
    starts, ends, lines = (numbers[at::5] for at in (0, 1, 3))
    if lines == memoryview(array("q", [line]) * len(lines)):
        return starts, ends
    is_own = list(map(line.__eq__, lines))
    return array("q", compress(starts, is_own)), array("q", compress(ends, is_own))


def _leaders(evidence: Evidence, cycle: Cycle) -> Iterator[_Times]:
    """What comes once a turn on the loop's thread, by how early it leads up to the second."""
    (first, *_), (second, *_) = cycle.turns[:2]
    shapes, count, select = _once_a_turn(evidence, cycle), len(cycle.turns), evidence.profile.select
    found = [_on_line(own, first.line) for own in select(shapes, second.start)]
    for calls in cycle.companions:
        calls = calls[:: 1 if len(calls) % count else len(calls) // count]
        found.append(([call.start for call in calls], [call.end for call in calls]))
    leads = (next(islice(_opened_by(own, cycle.turns), 1, 2), None) for own in found)
    order = [at for _, at in sorted((lead[0], at) for at, lead in enumerate(leads) if lead)]
    # The first is mostly the one, and all their spans together can be a good part of the profile.
    for some in (order[:1], order[1:]):
        whole = iter(select([shapes[at] for at in some if at < len(shapes)]))
        for at in some:
            yield _on_line(next(whole), first.line) if at < len(shapes) else found[at]


def _opened_by(spans: _Times, turns: list[list[Call]]) -> Iterator[tuple[int, int]]:
    """For as long as a span leads up to each turn: its start, and the time from its end."""
    (starts, ends), previous = spans, -FOREVER
    for turn in turns:
        at = bisect_right(starts, turn[0].start) - 1
        if at < 0 or starts[at] <= previous:
            return
        yield starts[at], max(turn[0].start - ends[at], 0)
        previous = turn[-1].start


def _earliest(evidence: Evidence, cycle: Cycle) -> Sequence[int] | None:
    """The starts of the first span in a turn that leads up to each as it does to the first."""
    for spans in _leaders(evidence, cycle) if len(cycle.turns) > 1 else ():
        if len(found := list(_opened_by(spans, cycle.turns))) == len(cycle.turns):
            starts, (first, *others) = zip(*found, strict=True)
            # Otherwise the first is of the program's setup.
            if min(others) / 2 - _JITTER <= first <= 2 * max(others) + _JITTER:
                return starts
    return None


def _openings(evidence: Evidence, cycle: Cycle) -> list[int]:
    """Profiling begins before the loop, so what precedes the first call opens each turn."""
    calls, others = [turn[0].start for turn in cycle.turns], [call.start for call in cycle.asides]
    return [
        start if bisect_left(others, start) == bisect_left(others, call) else call
        for start, call in zip(_earliest(evidence, cycle) or calls, calls, strict=True)
    ]


def _stop(evidence: Evidence, after: int) -> int | None:
    spans = evidence.select(
        lambda shape: shape.category == "python" and _STOPS.fullmatch(shape.name)
    )
    return next((span[0] for span in spans if span[0] >= after), evidence.stopped)


def _busy_until(steps: Sequence[Step], calls: Sequence[Call]) -> list[int]:
    """For each step, when its calls and all before them were done."""
    starts = [step.start for step in steps]
    ends = starts.copy()
    for start, _, _, _, _, done, _, _ in calls:
        if (at := bisect_right(starts, start) - 1) >= 0 and done > ends[at]:
            ends[at] = done
    return list(accumulate(ends, max))


def _tail(pauses: list[int], room: int) -> int:
    """How long the last turn goes on after its main call's work, given the time that is left."""
    if pauses and room <= _LONGEST_TAIL * pauses[-1]:
        return room
    return pauses[len(pauses) // 2] if pauses else 0


def _close(
    evidence: Evidence, steps: list[Step], calls: list[Call], companions: list[Call] | None
) -> Plan:
    """Each step lasts until the next, and the last has the pause that the others have.

    If the recording ends sooner, the pause belongs before each call, as loading does. With None
    for `companions`, the starts stay as they are.
    """
    steps.sort(key=lambda step: step.start)
    busy = _busy_until(steps, calls)
    turns = [at for at, step in enumerate(steps) if step.rule != ASIDE]
    gaps = [steps[at].start - busy[before] for before, at in pairwise(turns) if at == before + 1]
    pauses = sorted([gap if gap > 0 else 0 for gap in gaps])
    last = turns[-1]
    stop = steps[last + 1].start if last + 1 < len(steps) else _stop(evidence, steps[last].start)
    tail = _tail(pauses, FOREVER if stop is None else max(stop - busy[last], 0))
    ends = busy.copy()
    ends[last] += tail
    if companions is not None:
        reach = busy[last] + _LONGEST_TAIL * max(pauses, default=0)
        if near := [call for call in companions if call.start <= reach]:
            busy = _busy_until(steps, [*calls, *near])
        ends[last] = max(ends[last], busy[last])
        room = 0 if evidence.began is None or turns[0] else steps[0].start - evidence.began
        lead = max(min(_tail(pauses, FOREVER) - tail, room), 0)
        for at in turns if lead else ():
            before = busy[at - 1] if at else -FOREVER
            steps[at].start = min(steps[at].start, max(steps[at].start - lead, before))
    for at, step in enumerate(steps):
        following = steps[at + 1].start if at + 1 < len(steps) else FOREVER
        step.end = following if turns[0] <= at < last else min(ends[at], following)
    return Plan.timed(steps)


def around_turns(evidence: Evidence, cycle: Cycle) -> Plan:
    """A step for each turn, and one for each call of a function that is kept apart."""
    first = cycle.turns[0][0]
    starts, rule = _openings(evidence, cycle), _rule(first)
    steps = [Step(at, first.name, rule, start, 0) for at, start in enumerate(starts)]
    counts = Counter[str]()
    for call in cycle.asides:
        steps.append(Step(counts[call.name], call.name, ASIDE, call.start, 0))
        counts[call.name] += 1
    return _close(
        evidence, steps, [*chain(*cycle.turns), *cycle.asides], [*chain(*cycle.companions)]
    )


def from_call_to_call(evidence: Evidence, calls: Sequence[Call]) -> Plan:
    """A step from each of some calls to the next, whatever lies between."""
    steps = [Step(at, call.name, _rule(call), call.start, 0) for at, call in enumerate(calls)]
    return _close(evidence, steps, list(calls), None)


def until_done(calls: Sequence[Call]) -> Plan:
    """One step of some calls, or one of each if they have no names, until the work is done."""
    groups = [[call] for call in calls] if calls[0].sort == "graph" else [list(calls)]
    steps = []
    for at, own in enumerate(groups):
        name, end = max(own, key=lambda call: call.work).name, max(call.done for call in own)
        steps.append(Step(at, name, "call", own[0].start, end))
    for step, following in pairwise(steps):
        step.end = min(step.end, following.start)
    return Plan.timed(steps)
