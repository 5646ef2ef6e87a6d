"""The most memory that the compiler planned for a module, and the buffers that are live then."""

from __future__ import annotations

from collections.abc import Iterable

from tfwire._backend import primitives
from tfwire._formats.hlo.arrays import UNKNOWN
from tfwire._formats.hlo.program import Program
from tfwire._formats.meaning.costs import Buffer, Plan
from tfwire._formats.meaning.naming import scope_path

_ALLOCATES, _FREES, _SHARES = range(3)
_GROUPS = ("parameter", "output", "constant")
_POINTS = 200


def _replay(
    events: Iterable[tuple[int, int, int]], sizes: dict[int, int]
) -> tuple[list[int], dict[int, int]]:
    """The level after each event, and the latest user of each space that is live after the last.

    Buffers that share a space count once, until the last of them is freed.
    """
    spaces, users, live = dict[int, int](), dict[int, int](), dict[int, int]()
    levels, level = [], 0
    for kind, id, other in events:
        if kind == _FREES:
            if (count := users.get(space := spaces.get(id, id), 0)) == 1:
                level -= sizes.get(space, 0)
                del live[space]
            users[space] = max(count - 1, 0)
        elif kind in (_ALLOCATES, _SHARES):
            space = spaces[id] = spaces.get(other, other) if kind == _SHARES else id
            if not (count := users.get(space, 0)):
                level += sizes.get(space, 0)
            users[space], live[space] = count + 1, id
        levels.append(level)
    return levels, live


def plan(module: str, program: Program, least_bytes: int = 0) -> Plan | None:
    """Of the device's main memory. None if it is not known, or has no buffer of a size."""
    found = primitives.hlo_assignment(program.proto, least_bytes)
    buffers, allocations, traces = found or ([], [], [])
    if not allocations:
        return None
    sizes = {id: max(size, 0) for id, size, _, _ in buffers}
    held, temporary = list[tuple[int, int, str]](), set[int]()
    for size, space, (is_thread_local, *flags), members in allocations:
        if space or is_thread_local or not members:
            continue
        if any(flags):
            largest = max(members, key=lambda id: sizes.get(id, 0))
            held.append((max(size, 0), largest, _GROUPS[flags.index(True)]))
        else:
            temporary.update(members)
    lasting = sum(size for size, _, _ in held)
    # A trace's own index of its allocation is often wrong.
    events = next((own for own in traces if own and own[0][1] in temporary), [])
    levels = [0, *_replay(events, sizes)[0]]
    _, live = _replay(events[: levels.index(peak := max(levels))], sizes)
    held += ((sizes.get(space, 0), id, "temporary") for space, id in live.items())
    origins = {id: (instruction, index) for id, _, instruction, index in buffers}

    def described(size: int, id: int, group: str) -> Buffer:
        number, index = origins.get(id, (-1, []))
        if not (own := program.numbered(number)):
            return Buffer(f"(buffer {id})", UNKNOWN.text(), size, group, None, None)
        name = own.name + f"{{{','.join(map(str, index))}}}" * bool(index)
        origin = program.heaviest(own)[1]
        scope = scope_path(origin.op_name, keeps_calls=True) or None
        return Buffer(name, own.result.at(index).text(), size, group, scope, program.place(origin))

    listed = sorted(
        (described(*each) for each in held if each[0]), key=lambda b: (-b.bytes, b.name)
    )
    stride = len(levels) // _POINTS + 1
    curve = [lasting + max(levels[at : at + stride]) for at in range(0, len(levels), stride)]
    return Plan(module, lasting + peak, listed, curve)
