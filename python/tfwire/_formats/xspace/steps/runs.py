"""Where the host's calls were not recorded, the devices' own events show each run of a module."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter, defaultdict
from itertools import zip_longest

from tfwire._formats.xspace.calls import Call
from tfwire._formats.xspace.lines import Line
from tfwire._formats.xspace.programs import split_id
from tfwire._formats.xspace.steps.marked import number_in
from tfwire._formats.xspace.steps.plans import FOREVER, Evidence, Plan, Step
from tfwire._schema import profile as role
from tfwire._schema.profile import Span, VariantRow

_ByPlane = dict[int, list[Call]]


def _of_modules_line(evidence: Evidence) -> _ByPlane:
    spans = evidence.select(lambda shape: shape.role & role.ENCLOSES)
    names = {n: split_id(evidence.shapes[n].name)[0] for n in {span[4] for span in spans}}
    return {
        plane: [Call(start, end, 0, names[n], end - start, end) for start, end, _, _, n in own]
        for plane, own in evidence.by_plane(spans).items()
    }


def _first_op(evidence: Evidence, variants: list[VariantRow]) -> list[Span]:
    """Each run of a module's first op outside any loop. A loop's ops run more often than it."""
    counts = Counter[int]()
    for variant in variants:
        counts[variant[0]] += variant[4]
    fewest = min(counts.values())
    first = min((v[6], v[0]) for v in variants if counts[v[0]] < 2 * fewest)[1]
    shape = evidence.shapes[first]
    spans = evidence.spans([first])
    if "run_id" not in shape.stats:
        return spans
    runs = {evidence.profile.stats(span[2])["run_id"]: span for span in reversed(spans)}
    return sorted(runs.values()) if runs.keys() - {0, -1} else spans


def _of_first_ops(evidence: Evidence) -> _ByPlane:
    times, members, backward = Counter[str](), defaultdict[str, list[VariantRow]](list), set()
    for variant, label in zip(evidence.variants, evidence.labels, strict=True):
        bits = evidence.shapes[variant[0]].role
        if label.module and bits & role.WORK:
            times[label.module] += variant[5]
            backward |= {label.module} if bits & role.BACKWARD else set()
            members[label.module] += [variant] * (not variant[3])
    found: _ByPlane = defaultdict(list)
    for module, variants in members.items():
        planes = evidence.by_plane(_first_op(evidence, variants)) if variants else {}
        for plane, spans in planes.items():
            work = times[module] // len(spans) // len(planes)
            found[plane] += (
                Call(span[0], span[1], 0, module, work, span[1], is_backward=module in backward)
                for span in spans
            )
    # Only the next run shows that one has ended.
    return {
        plane: [
            call._replace(done=later.start if later else call.done)
            for call, later in zip_longest(ordered, ordered[1:])
        ]
        for plane, ordered in zip(found, map(sorted, found.values()), strict=True)
    }


class Runs:
    """`calls` has the runs of the device that had the most, with the work of all the devices."""

    def __init__(self, evidence: Evidence) -> None:
        whole_runs = _of_modules_line(evidence)
        self._are_whole, self._planes = bool(whole_runs), whole_runs or _of_first_ops(evidence)
        most = max(self._planes.values(), key=len, default=[])
        self.calls = [call._replace(work=call.work * len(self._planes)) for call in most]

    def placed(self, plan: Plan) -> Plan:
        """Each device whose runs are the same follows its own."""
        plan.by_time, starts = True, [window[0] for window in plan.windows]
        steps = [bisect_right(starts, call.start) - 1 for call in self.calls]
        for plane, own in self._planes.items():
            if [call.name for call in own] == [call.name for call in self.calls]:
                ends = [
                    *(call.start for call in own[1:]),
                    own[-1].end if self._are_whole else FOREVER,
                ]
                windows = zip((call.start for call in own), ends, steps, self.calls, strict=True)
                placed = [
                    (start, end, at)
                    for start, end, at, call in windows
                    if at >= 0 and call.start <= plan.windows[at][1]
                ]
                plan.plane_windows = [*plan.plane_windows, (plane, placed)]
        return plan


def by_steps_line(evidence: Evidence) -> Plan | None:
    """A TPU has an event there for each marked step or, with no markers, for each run."""
    steps: dict[tuple[str, int], Step] = {}
    members = defaultdict(list)
    for plane, spans in evidence.by_plane(evidence.select(lambda s: s.line == Line.STEPS)).items():
        seen = Counter[str]()
        for start, end, event, _, shape in spans:
            name = evidence.shapes[shape].name
            number = number_in(evidence.profile.stats(event).get("step_num", name))
            seen[name] += 1
            first = Step(len(steps) if number is None else number, None, "steps line", start, end)
            step = steps.setdefault((name, seen[name]), first)
            step.start, step.end = min(step.start, start), max(step.end, end)
            members[plane].append((start, end, (name, seen[name])))
    order = {key: at for at, key in enumerate(sorted(steps, key=lambda key: steps[key].start))}
    plan = Plan.timed([steps[key] for key in order])
    plan.by_time = True
    plan.plane_windows = [(p, [(s, e, order[k]) for s, e, k in own]) for p, own in members.items()]
    return plan if steps else None
