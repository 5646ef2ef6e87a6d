"""Gives the kernels of a CUDA graph their instructions back.

The tracer knows such a kernel only by its own name. A fusion's kernel is named after the
instruction, but like fusions share one, and a library's kernel has a name of its own. Those are
told by their order, and only where the counts leave no doubt.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import cycle, groupby

from tfwire._formats.hlo.program import Instruction, Program
from tfwire._formats.xspace.ops import is_collective
from tfwire._patterns import lazily
from tfwire._structs import NamedTuple

# A command buffer's name, and the graph's id.
Graph = tuple[str, int | None]
_IN_DOUBT = -2
_NOT_IN_SYMBOLS = lazily(r"[^A-Za-z0-9_]")
COLLECTIVE_KERNEL = lazily(r"(?:void )?[nr]ccl")


class Kernel(NamedTuple):
    """The n-th kernel of one name in each launch of a graph."""

    first_start: int
    variant: int
    name: str
    graph: Graph


def _by_graph(kernels: Iterable[Kernel]) -> dict[Graph, list[Kernel]]:
    found = defaultdict(list)
    for kernel in kernels:
        found[kernel.graph].append(kernel)
    return found


def _among(like: list[Kernel], places: list[int]) -> list[int]:
    """The place of each of some kernels of one name, given those of the instructions they serve."""
    if len(places) in (1, len(like)):
        return places * (len(like) // len(places))
    # Each device has graphs of its own, which repeat those that ran first.
    graphs = _by_graph(like)
    firsts = {graph[0]: graphs[graph] for graph in reversed(graphs)}
    order = sorted(kernel for first in firsts.values() for kernel in first)
    if len(order) != len(places) or any(len(firsts[g[0]]) != len(k) for g, k in graphs.items()):
        return [_IN_DOUBT] * len(like)
    found = dict(zip(order, places, strict=True))
    for graph, kernels in graphs.items():
        found.update(zip(kernels, [found[first] for first in firsts[graph[0]]], strict=True))
    return [found[kernel] for kernel in like]


def _by_name(kernels: Sequence[Kernel], schedule: Sequence[Instruction]) -> dict[int, int]:
    """The place in the schedule of each variant that is named after an instruction."""
    places, alike = defaultdict(list), defaultdict(list)
    for place, instruction in enumerate(schedule):
        places[_NOT_IN_SYMBOLS.sub("_", instruction.twin or instruction.name)].append(place)
    for kernel in kernels:
        alike[kernel.name.removesuffix(".kd")].append(kernel)
    return {
        kernel.variant: place
        for name in alike.keys() & places.keys()
        for kernel, place in zip(alike[name], _among(alike[name], places[name]), strict=True)
    }


def _library_calls(schedule: Sequence[Instruction]) -> tuple[list[int], list[int]]:
    """The places of the custom calls, and of the collectives."""
    opcodes = list(enumerate(instruction.opcode for instruction in schedule))
    return (
        [place for place, opcode in opcodes if opcode == "custom-call"],
        [place for place, op in opcodes if is_collective(op) and not op.endswith("-done")],
    )


def _by_order(
    kernels: Sequence[Kernel], calls: Sequence[list[int]], known: dict[int, int], taken: list[int]
) -> Iterable[tuple[int, int]]:
    """Matches each run of a graph's library kernels with the library calls between its neighbours.

    At an end of the graph, the neighbour is the nearest place that another graph has `taken`.
    """
    runs = [list(run) for _, run in groupby(kernels, lambda kernel: kernel.variant in known)]
    for index, run in enumerate(runs):
        if run[0].variant in known:
            continue
        before = known[runs[index - 1][-1].variant] if index else None
        after = known[runs[index + 1][0].variant] if index + 1 < len(runs) else None
        if _IN_DOUBT in (before, after):
            continue
        if before is None:
            before = -1 if after is None else taken[bisect_left(taken, after) - 1]
            after = taken[-1] if after is None else after
        elif after is None:
            after = taken[bisect_right(taken, before)]
        for exchanges, places in enumerate(calls):
            own = [k.variant for k in run if bool(COLLECTIVE_KERNEL.match(k.name)) == exchanges]
            first, end = bisect_right(places, before), bisect_left(places, after)
            # One call may launch several kernels, but none launches no kernel.
            if end - first in (1, len(own)):
                yield from zip(own, cycle(places[first:end]))


def recover(
    program: Program, kernels: Sequence[Kernel], elsewhere: set[str]
) -> dict[int, Instruction]:
    """The instruction of each variant of a program's graph kernels that can be told.

    `elsewhere` names the instructions that were seen to run outside a graph.
    """
    scopes: dict[str, list[Kernel]] = defaultdict(list)
    for kernel in sorted(kernels):
        # Older compilers make a command buffer a call, which narrows the search.
        call = program.instruction(kernel.graph[0])
        scopes[call.name if call and call.called else ""].append(kernel)
    found = {}
    for buffer, members in scopes.items():
        schedule = program.in_order(program.instruction(buffer) if buffer else None)
        schedule = [instruction for instruction in schedule if instruction.name not in elsewhere]
        named = _by_name(members, schedule)
        taken = sorted({-1, len(schedule), *named.values()} - {_IN_DOUBT})
        places, calls = dict(named), _library_calls(schedule)
        for graph in _by_graph(members).values():
            places.update(_by_order(graph, calls, named, taken))
        found.update({variant: schedule[at] for variant, at in places.items() if at != _IN_DOUBT})
    return found
