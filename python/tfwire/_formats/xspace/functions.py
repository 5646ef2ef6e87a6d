"""What the HLO says of a profile's compiled functions, for the findings."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator

from tfwire._formats.hlo.program import Program, Source
from tfwire._formats.meaning.habits import ASIDE
from tfwire._formats.xspace.programs import Programs
from tfwire._formats.xspace.steps import cycles
from tfwire._formats.xspace.steps.plans import FOREVER, Evidence, Plan
from tfwire._schema import profile as role

_COMPARED_PROGRAMS, _MOST_FUNCTIONS, _MOST_LINES = 3, 8, 6
_NEW_ITERATOR = "MakeIterator::RootDataset"


def _forward_only(evidence: Evidence, plan: Plan) -> dict[str, float]:
    """As shares of the work of the loop's own steps, so 0 for one that runs between them."""
    if len({call.name for call in evidence.calls}) < 2:
        return {}
    turns = sorted((step.start, step.end) for step in plan.steps if step.rule != ASIDE)
    asides = {step.tag or "" for step in plan.steps if step.rule == ASIDE}
    own = (call for call in evidence.calls if call.name not in asides)
    places = ((call, bisect_right(turns, (call.start, FOREVER))) for call in own)
    calls = [call for call, at in places if at and call.start < turns[at - 1][1]]
    between = sorted(asides & cycles.not_training(evidence.calls))
    return dict.fromkeys(between, 0.0) | cycles.forward_only(calls)


def facts(evidence: Evidence, plan: Plan, programs: Programs) -> Iterator[dict[str, object]]:
    """Whether a function was compiled again for the same shapes or for new ones, how often
    TensorFlow traced it, the share of all work that it repeats on every device or does without
    training, the Python functions of the costliest source lines, and how often tf.data began anew.
    """
    compiled, ran, repeated, traced = (Counter[str]() for _ in range(4))
    iterators = 0
    lines, homes = Counter[Source](), dict[Source, Program]()
    for variant, label in zip(evidence.variants, evidence.labels, strict=True):
        shape = evidence.shapes[variant[0]]
        if shape.name == _NEW_ITERATOR:
            iterators += variant[4]
        if label.category == "compile":
            compiled[label.module or ""] += variant[4]
            if shape.text("tf_function_call").startswith("traced"):
                traced[label.module or ""] += variant[4]
        elif label.module and label.hlo_op and shape.role & role.WORK and label.kind != "host":
            ran[label.module] += 1
            program = shape.home[1]
            if program and label.hlo_op in program.repeated:
                repeated[label.module] += variant[5]
            if program and label.source_file:
                lines[source := (label.source_file, label.source_line)] += variant[5]
                homes[source] = program
    # PyTorch/XLA does not say what it compiles.
    compiled = ran if set(compiled) == {""} else compiled
    for name in sorted(compiled, key=lambda name: (-compiled[name], name))[:_MOST_FUNCTIONS]:
        shapes = [each.signature for each in programs.latest(name, _COMPARED_PROGRAMS)]
        if len(shapes) > 1 and all(shapes):
            yield {"function": name, "same_shapes": len(set(shapes)) < len(shapes)}
    for name, count in traced.most_common(_MOST_FUNCTIONS):
        yield {"function": name, "traced": count}
    if iterators:
        yield {"function": "", "iterators": iterators}
    for name in sorted(+repeated):
        yield {"function": name, "repeated": round(repeated[name] / evidence.work, 3)}
    for name, share in _forward_only(evidence, plan).items():
        yield {"function": name, "forward_only": round(share, 3)}
    for (file, line), _ in lines.most_common(_MOST_LINES):
        if function := homes[file, line].function_at(file, line):
            yield {"function": function, "source": f"{file}:{line}"}
