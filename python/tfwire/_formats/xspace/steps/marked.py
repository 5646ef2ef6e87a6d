"""The steps that a program marked: with a `step_num`, or with a number in a span's name."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from itertools import pairwise

from tfwire._formats.meaning import naming
from tfwire._formats.xspace.calls import Call
from tfwire._formats.xspace.launches import signed
from tfwire._formats.xspace.lines import Line
from tfwire._formats.xspace.steps import bounds, cycles
from tfwire._formats.xspace.steps.plans import Evidence, Plan, Step
from tfwire._patterns import lazily
from tfwire._schema import profile as role
from tfwire._schema.profile import Span, Value

_NUMBERED = lazily(r"(.*?)\s*(-?\d{1,18})", re.DOTALL)
# In `step 7/100`, the first number counts.
_COUNTED = lazily(r"(.*?)(?<!\d)(\d{1,18})((?:\s*(?:/|of)\s*\d+)?\D*)", re.DOTALL)
_EPOCH = lazily(r"(?i)epoch[\W_]*\d+[\W_]*")
_A_STEP = lazily(r"(?i)step|batch|iter")
_NO_STEP = lazily(r"(?i)epoch|layer|block|stage|shard|head|micro")
# Numbered spans hold this share of the work that is launched from the first of them to the last.
_HELD_SHARE = 0.8
_Marker = tuple[Step, Span, int | None]


def number_in(value: Value) -> int | None:
    """A step's number, from a stat of any type."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    elif isinstance(value, str):
        found = _NUMBERED.fullmatch(value)
        value = int(found[2]) if found and not found[1] else None
    return signed(value)


def _without_nesting(markers: list[Span]) -> list[Span]:
    """Drops a marker that holds several others, as an epoch's does, and one alone in another."""
    stacks: dict[int, list[Span]] = defaultdict(list)
    outer, inner = {}, Counter[Span]()
    for marker in markers:
        stack = stacks[marker[3]]
        while stack and (stack[-1][1] < marker[1] or stack[-1][1] <= marker[0]):
            stack.pop()
        if stack:
            outer[marker] = stack[-1]
        stack.append(marker)
    for marker in reversed(markers):
        if marker in outer:
            inner[outer[marker]] += inner[marker] or 1
    return [m for m in markers if inner[m] < 2 and (m not in outer or inner[outer[m]] > 1)]


def _at_run_time(evidence: Evidence, spans: list[Span]) -> list[Span]:
    """A span inside a compiled function is written only while that is traced."""
    calls, shapes = defaultdict(list), {v[0] for v in evidence.variants if v[1] != role.COMPILE}
    for call in evidence.calls:
        calls[call.line].append(call[:2])

    def is_in_a_call(span: Span) -> bool:
        at = bisect_left(calls[span[3]], span[:1])
        return at > 0 and span[1] <= calls[span[3]][at - 1][1]

    return [span for span in spans if span[4] in shapes and not is_in_a_call(span)]


def _markers(evidence: Evidence) -> list[_Marker]:
    """Each marker's step, event and `group_id`."""
    spans = evidence.select(lambda shape: shape.is_on_host and "step_num" in shape.stats)
    found = []
    for span in _without_nesting(_at_run_time(evidence, spans)) if spans else ():
        stats, shape = evidence.profile.stats(span[2]), evidence.shapes[span[4]]
        if (number := number_in(stats["step_num"])) is not None:
            tag = shape.text("graph_type") or shape.name
            step = Step(number, tag, "markers", span[0], span[1], span[3])
            found.append((step, span, signed(stats.get("group_id"))))
    return found


def by_groups(evidence: Evidence, markers: list[_Marker]) -> Plan | None:
    """Old TensorFlow stored each event's group. That may also be a loop's turn, or a callback."""
    steps = {group: step for step, _, group in markers if group is not None}
    if markers and not steps:
        return None
    marked = next(iter(steps.items()), None)
    named = evidence.select(lambda s: "step_name" in s.stats and s.name != "ExecutorState::Process")
    for span in sorted(named, key=lambda span: not evidence.shapes[span[4]].is_on_host):
        stats = evidence.profile.stats(span[2])
        group, name = signed(stats.get("group_id")), _NUMBERED.fullmatch(str(stats["step_name"]))
        if group is None or group in steps:
            continue
        if marked:
            number, tag = marked[1].number + group - marked[0], marked[1].tag
        else:
            number, tag = (int(name[2]), name[1] or None) if name else (group, None)
        steps[group] = Step(signed(number) or 0, tag, "groups", span[0], span[1])
    order = sorted(steps, key=lambda group: steps[group].start)
    for step in steps.values():
        step.queue, step.rule = 0, "groups" if len(steps) > len(markers) else "markers"
    plan = Plan.timed([steps[group] for group in order])
    plan.groups = [(group, index) for index, group in enumerate(order)]
    return plan if steps else None


def _add_unmarked(evidence: Evidence, steps: list[Step]) -> None:
    """Keras 2 starts and stops the profiler inside a marker, which is then not recorded."""
    first, last = steps[0], steps[-1]
    calls = [call for call in evidence.calls if call.line == first.queue]
    within = [call for call in calls if first.start <= call.start < first.end]
    name = next(iter(cycles.weights(within, 0)), None)
    before = [call for call in calls if call.name == name and call.start < first.start]
    after = [call for call in calls if call.name == name and call.start >= last.end]
    for own, place, marked, step in ((after, len(steps), last, 1), (before, 0, first, -1)):
        if len(own) == 1:
            number = signed(marked.number + step) or 0
            steps.insert(place, Step(number, marked.tag, marked.rule, *own[0][:2], marked.queue))


def by_markers(evidence: Evidence) -> Plan | None:
    """Stored groups count only where there are no calls to follow."""
    markers = _markers(evidence)
    if not markers:
        return None
    if not evidence.calls and (grouped := by_groups(evidence, markers)):
        return grouped
    steps, roots, latest = list[Step](), [], dict[tuple[int, str | None], Step]()
    for step, span, _ in markers:
        # Several threads may each mark their part of one step.
        if (known := latest.get((step.number, step.tag))) and step.start < known.end:
            known.end = max(known.end, step.end)
        else:
            steps.append(known := step)
            latest[step.number, step.tag] = step
        roots.append((span[2], known))
    shape = evidence.shapes[markers[0][1][4]]
    if shape.name == "TraceContext" or "epoch_num" in shape.stats:
        _add_unmarked(evidence, steps)
    plan, places = Plan.timed(steps), {id(step): at for at, step in enumerate(steps)}
    plan.roots = [(event, places[id(step)]) for event, step in roots]
    # A TPU's own steps place the runs that have no link, if they are the marked ones.
    for plane, spans in evidence.by_plane(evidence.select(lambda s: s.line == Line.STEPS)).items():
        if len(spans) == len(steps):
            own = [(span[0], span[1], index) for index, span in enumerate(spans)]
            plan.plane_windows = [*plan.plane_windows, (plane, own)]
    return plan


def _as_calls(evidence: Evidence, name: str, spans: list[Span]) -> list[Call]:
    """Each span, with the work of the calls that begin in it."""
    starts, found = [call.start for call in evidence.calls], []
    for start, end, _, line, _ in spans:
        own = evidence.calls[bisect_left(starts, start) : bisect_right(starts, end)]
        work, done = sum(call.work for call in own), max([end, *(call.done for call in own)])
        found.append(Call(start, end, line, name, work, done, "spans"))
    return found


def spans_named(evidence: Evidence, text: str) -> list[Call]:
    """The outermost spans of an annotation or a Python function."""
    spans, end = [], None
    for span in evidence.select(lambda s: s.is_on_host and naming.function(s.name)[0] == text):
        if end is None or span[0] >= end:
            spans.append(span)
            end = span[1]
    return _as_calls(evidence, text, spans)


def _are_steps(
    evidence: Evidence, spans: list[Call], numbers: list[int], cycle: cycles.Cycle | None
) -> bool:
    if any(span.end > following.start for span, following in pairwise(spans)):
        return False
    rises = len(numbers) > 1 and all(a < b for a, b in pairwise(numbers))
    is_counted = rises and len(spans) >= len(cycle.turns if cycle else ())
    calls = [call for call in evidence.calls if call.sort != "eager"] or evidence.calls
    starts = [span.start for span in spans]
    near = [call for call in calls if starts[0] <= call.start <= spans[-1].end]
    held = [call for call in near if call.start <= spans[bisect_right(starts, call.start) - 1].end]
    whole = sum(call.work or 1 for call in near)
    holds_work = sum(call.work or 1 for call in held) >= _HELD_SHARE * whole > 0 or not calls
    return holds_work and (is_counted or bool(_A_STEP.search(spans[0].name)))


def numbered_spans(evidence: Evidence, cycle: cycles.Cycle | None) -> Plan | None:
    """Annotations whose names differ only in a number. Of several such, the longest count."""
    families: dict[str, dict[int, int]] = defaultdict(dict)
    for variant, label in zip(evidence.variants, evidence.labels, strict=True):
        if label.category == "annotation" and (found := _COUNTED.fullmatch(label.node_name)):
            # A name may count the epochs too.
            name = f"{_EPOCH.sub('', found[1]).rstrip(' _-:#=/')}{found[3]}".strip() or "step"
            families[name][variant[0]] = int(found[2])
    choices = []
    for name, numbers in families.items():
        is_likely = len(numbers) > 1 or _A_STEP.search(name)
        if is_likely and not _NO_STEP.search(name):
            spans = evidence.spans(list(numbers))
            calls, own = _as_calls(evidence, name, spans), [numbers[span[4]] for span in spans]
            if calls and _are_steps(evidence, calls, own, cycle):
                choices.append((sum(call.end - call.start for call in calls), calls, own))
    if not choices:
        return None
    _, calls, own = max(choices)
    plan = bounds.around_turns(evidence, cycles.Cycle([[call] for call in calls], [], []))
    for step, number in zip(plan.steps, own, strict=True):
        step.number = number
    plan.marks = frozenset(families[calls[0].name])
    return plan
