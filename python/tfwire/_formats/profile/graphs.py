"""Gives the kernels of a CUDA graph their instructions back.

The tracer knows such a kernel only by its own name. A fusion's kernel is named after the
instruction, but like fusions share one, and a library's kernel has a name of its own. Those are
told by their order, and only where the counts leave no doubt.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from tfwire._formats.profile.programs import Instruction, Program

_NOT_IN_SYMBOLS = re.compile(r"[^A-Za-z0-9_]")
COLLECTIVE_KERNEL = re.compile(r"(?:void )?[nr]ccl")
COLLECTIVE_OP = re.compile(
    r"all-(?:reduce|gather|to-all)|reduce-scatter|collective-|ragged-all-to-all|Collective[A-Z]|Nccl"
)


class Kernel(NamedTuple):
    """The n-th kernel of one name in each launch of a graph."""

    first_start: int
    variant: int
    name: str
    # The command buffer's name, and the graph's id.
    graph: tuple[str, int | None]


def _by_name(kernels: Sequence[Kernel], schedule: Sequence[Instruction]) -> dict[int, int]:
    """The position in the schedule of each variant that is named after an instruction."""
    places: dict[str, list[int]] = defaultdict(list)
    for place, instruction in enumerate(schedule):
        places[_NOT_IN_SYMBOLS.sub("_", instruction.twin or instruction.name)].append(place)
    alike: dict[str, list[Kernel]] = defaultdict(list)
    for kernel in kernels:
        alike[kernel.name.removesuffix(".kd")].append(kernel)
    found = {}
    for name, like in alike.items():
        own = places.get(name, [])
        if len(own) == 1:
            found.update({kernel.variant: own[0] for kernel in like})
            continue
        # Each device has graphs of its own, which repeat the first device's.
        first_graphs = {kernel.graph[0]: kernel.graph for kernel in reversed(like)}
        runs: dict[tuple[str, int | None], list[Kernel]] = defaultdict(list)
        for kernel in like:
            runs[kernel.graph].append(kernel)
        first = [kernel for kernel in like if kernel.graph == first_graphs[kernel.graph[0]]]
        if len(like) == len(own):
            found.update({kernel.variant: place for kernel, place in zip(like, own, strict=True)})
        elif len(first) == len(own):
            found.update({kernel.variant: place for kernel, place in zip(first, own, strict=True)})
            for (buffer, _), run in runs.items():
                model = runs[first_graphs[buffer]]
                if len(run) == len(model):
                    found.update(
                        {k.variant: found[m.variant] for k, m in zip(run, model, strict=True)}
                    )
        else:
            found.update({kernel.variant: -1 for kernel in like if own})
    return found


def _is_library_call(instruction: Instruction) -> bool:
    return instruction.opcode == "custom-call" or (
        bool(COLLECTIVE_OP.match(instruction.opcode)) and not instruction.opcode.endswith("-done")
    )


def _by_order(
    kernels: Sequence[Kernel], schedule: Sequence[Instruction], known: dict[int, int]
) -> Iterable[tuple[int, int]]:
    """Matches each run of library kernels with the library calls between its neighbours."""
    runs = [list(run) for _, run in groupby(kernels, lambda kernel: kernel.variant in known)]
    for index, run in enumerate(runs):
        if run[0].variant in known:
            continue
        before = known[runs[index - 1][-1].variant] if index else None
        after = known[runs[index + 1][0].variant] if index + 1 < len(runs) else None
        if -1 in (before, after):
            continue
        between = range(
            0 if before is None else before + 1, len(schedule) if after is None else after
        )
        calls = [place for place in between if _is_library_call(schedule[place])]
        for is_collective in (False, True):
            own = [k.variant for k in run if bool(COLLECTIVE_KERNEL.match(k.name)) == is_collective]
            places = [p for p in calls if (schedule[p].opcode != "custom-call") == is_collective]
            # One call may launch several kernels, but none launches no kernel.
            if len(places) in (1, len(own)):
                yield from zip(own, places * len(own), strict=False)


def recover(program: Program, kernels: Sequence[Kernel]) -> dict[int, Instruction]:
    """The instruction of each variant among one program's graph kernels that can be told."""
    scopes: dict[str, list[Kernel]] = defaultdict(list)
    for kernel in sorted(kernels):
        # Older compilers make a command buffer a call, which narrows the search.
        scopes[kernel.graph[0] if program.instruction(kernel.graph[0]) else ""].append(kernel)
    found = {}
    for buffer, members in scopes.items():
        schedule = program.in_order(program.instruction(buffer) if buffer else None)
        places = _by_name(members, schedule)
        graphs: dict[tuple[str, int | None], list[Kernel]] = defaultdict(list)
        for kernel in members:
            graphs[kernel.graph].append(kernel)
        for graph in graphs.values():
            places.update(list(_by_order(graph, schedule, places)))
        found.update({variant: schedule[at] for variant, at in places.items() if at >= 0})
    return found
