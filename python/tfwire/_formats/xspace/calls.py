"""The calls of compiled functions, from which steps are found and latencies are told."""

from __future__ import annotations

import json
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence

from tfwire._formats.xspace.shapes import JAX_CALL, Shape, function_of
from tfwire._schema import profile as role
from tfwire._schema.profile import CallRow, Window
from tfwire._structs import NamedTuple


class Call(NamedTuple):
    """A call on the host or, where none was recorded, a run of a module on a device."""

    start: int
    end: int
    line: int
    name: str
    # The time of the work that it caused, and when both it and that work had ended.
    work: int
    done: int
    # What ran it: "module" for XLA's, "function" or "eager" for TensorFlow's, and "graph" for a
    # run that TensorFlow does not name.
    sort: str = "module"
    is_backward: bool = False


def _sort(shape: Shape) -> str:
    if JAX_CALL.fullmatch(shape.name):
        return "module"
    if shape.name in ("FunctionRun", "RunGraph"):
        return "graph"
    is_eager = shape.name.startswith("Eager") and not function_of(shape).startswith("__")
    return "eager" if is_eager else "function"


def calls_of(rows: Sequence[CallRow], shapes: Sequence[Shape]) -> list[Call]:
    """Without those of an input pipeline."""
    facts = {n: (function_of(shapes[n]), _sort(shapes[n])) for n in {row[4] for row in rows}}
    calls = [
        Call(start, end, line, facts[n][0], work, done, facts[n][1], bool(bits & role.BACKWARD))
        for start, end, _, line, n, work, done, bits in rows
        if bits & role.SCOPE != role.INPUT
    ]
    # Keras 3 gives one name to its functions for training and for evaluation.
    training = {call.name for call in calls if call.is_backward and call.sort == "function"}
    for at, call in enumerate(calls if training else ()):
        if call.name in training and call.work and not call.is_backward:
            calls[at] = call._replace(name=f"{call.name} (no gradients)")
    return calls


def by_step(calls: Sequence[Call], windows: Sequence[Window], count: int) -> list[str | None]:
    """The `calls` column, for `count` steps and what lies outside them."""
    starts, found = [window[0] for window in windows], defaultdict[int, list[str]](list)
    listed = defaultdict[str, dict[int, list[str]]](dict)
    for start, _, _, name, work, done, sort, _ in calls:
        if sort in ("module", "function"):
            at = bisect_right(starts, start) - 1
            step = windows[at][2] if at >= 0 and start <= windows[at][1] else count
            # JAX's call returns before its work is done.
            latency = str((done - start) // 1000) if work or sort == "function" else "null"
            listed[name].setdefault(step, []).append(latency)
    # Making an encoder for each step would take longer than all the rest.
    for name, steps in zip(map(json.dumps, listed), listed.values(), strict=True):
        for step, latencies in steps.items():
            found[step].append(f"{name}:[{','.join(latencies)}]")
    return [f"{{{','.join(own)}}}" if own else None for own in map(found.get, range(count + 1))]
