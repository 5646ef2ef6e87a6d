"""Finds a profile's steps, by the first rule that applies. A step is one turn of the loop."""

from __future__ import annotations

from tfwire._errors import Error
from tfwire._formats.meaning.naming import named_functions
from tfwire._formats.xspace.calls import Call
from tfwire._formats.xspace.steps import bounds, cycles, marked, runs
from tfwire._formats.xspace.steps.plans import FOREVER, Evidence, Plan, Step

_LISTED_FUNCTIONS = 8


def _chosen(evidence: Evidence, text: str) -> Plan:
    """A compiled function or, failing that, any span of the program."""
    on_devices = None if evidence.calls else runs.Runs(evidence)
    compiled = on_devices.calls if on_devices else evidence.calls
    known = list(cycles.weights(compiled, evidence.work))
    names = named_functions(text, known)
    calls = [call for call in compiled if call.name in names] or marked.spans_named(evidence, text)
    if len(names) > 1 or not calls:
        listed = ", ".join((names or known)[:_LISTED_FUNCTIONS])
        count = "several functions are" if names else "no function is"
        raise Error(f"{count} named {text!r}; the profile has calls of {listed or 'none'}")
    plan = bounds.from_call_to_call(evidence, calls)
    return on_devices.placed(plan) if on_devices and names else plan


def _by_calls(evidence: Evidence, calls: list[Call]) -> Plan | None:
    cycle = cycles.find(calls, evidence.work)
    return bounds.around_turns(evidence, cycle) if cycle else None


def _whole(evidence: Evidence) -> Plan:
    """One step of all that has a time, if anything has."""
    shapes = list({variant[0] for variant in evidence.variants if variant[6] < -FOREVER})
    if any(v[6] >= -FOREVER for v in evidence.variants) or evidence.spans(shapes):
        return Plan([Step(0, None, "whole", 0, 0)], windows=[(-FOREVER, FOREVER, 0)], by_time=True)
    return Plan([])


def _unmarked(evidence: Evidence) -> Plan | None:
    calls = list(evidence.calls)
    cycle = cycles.find(calls, evidence.work)
    if numbered := marked.numbered_spans(evidence, cycle):
        return numbered
    if cycle:
        return bounds.around_turns(evidence, cycle)
    alone = cycles.single(calls, evidence.work)
    if alone and 2 * sum(call.work for call in calls) >= evidence.work:
        return bounds.until_done(alone)
    # The host's calls do not account for the work, so the devices have to.
    on_devices = runs.Runs(evidence)
    by_runs, by_line = _by_calls(evidence, on_devices.calls), runs.by_steps_line(evidence)
    if by_line and by_line.count <= (by_runs.count if by_runs else FOREVER):
        return by_line
    if by_runs:
        return on_devices.placed(by_runs)
    return bounds.until_done(alone) if alone else marked.by_groups(evidence, [])


def plan(evidence: Evidence, step_function: str | None) -> Plan:
    """Raises `tfwire.Error` if `step_function` does not name one function."""
    if step_function:
        return _chosen(evidence, step_function)
    return marked.by_markers(evidence) or _unmarked(evidence) or _whole(evidence)
