"""TensorFlow's estimate of each allocator's peak, which goes by the sizes of outputs alone."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any

from tfwire._structs import NamedTuple


class AllocationMaximum(NamedTuple):
    """When an allocator held the most, in microseconds since the epoch; how much; and in what."""

    timestamp: int
    num_bytes: int
    tensors: set[str]


class Run(NamedTuple):
    """A NodeExecStats, its span in microseconds, and the inputs that its label names."""

    node: Any
    start: int
    end: int
    inputs: Sequence[str]


def _peak(changes: list[tuple[int, int, str]]) -> AllocationMaximum:
    changes.sort()
    levels = list(accumulate(size for _, size, _ in changes))
    if (highest := max(levels)) <= 0:
        return AllocationMaximum(0, 0, set())
    count = levels.index(highest) + 1
    is_held = {name: size >= 0 for _, size, name in changes[:count]}
    return AllocationMaximum(changes[count - 1][0], highest, set(filter(is_held.get, is_held)))


def allocator_maximums(runs: Iterable[Run]) -> dict[str, AllocationMaximum]:
    """An output lives from the start of its node's last run to the end of its last consumer."""
    runs, made, freed = list(runs), {}, {}
    for node, start, end, _ in runs:
        for index, output in enumerate(node.output):
            name = f"{node.node_name}:{index}" if index else node.node_name
            made[name], freed[name] = (start, output.tensor_description.allocation_description), end
    for _, _, end, inputs in runs:
        for name in inputs:
            # An input from another device has its Recv's suffix.
            name = name if name in made else name.rpartition("/_")[0]
            if name in made:
                freed[name] = max(freed[name], end - 1)
    changes: dict[str, list[tuple[int, int, str]]] = {}
    for name, (start, buffer) in made.items():
        size = buffer.requested_bytes
        own = changes.setdefault(buffer.allocator_name, [])
        own += (start, size, name), (freed[name], -size, name)
    return {allocator: _peak(own) for allocator, own in changes.items()}
