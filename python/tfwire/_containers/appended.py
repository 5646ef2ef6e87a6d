"""Finds the steps that were appended to one file, which parse as a single message with no error.

A step ends between two of the message's fields where all that ran has ended, and a device then
runs `_SOURCE` again. A partition of a graph does that too, but with other nodes.
"""

from __future__ import annotations

from itertools import accumulate, pairwise
from typing import Any

from tfwire._errors import DecodeError
from tfwire._messages.classes import RunMetadata, StepStats
from tfwire._schema import wire
from tfwire._schema.records import FIRST_NODE
from tfwire._structs import NamedTuple

_NEVER = 1 << 64
_NAMED_FIRST = b"\n%c%b" % (len(FIRST_NODE), FIRST_NODE.encode())
# A later step has at least this share of an earlier one's nodes.
_SAME_NODES = 0.9


class _Field(NamedTuple):
    """The times are of the rows that an executor ran, since a GPU's may be on another clock."""

    at: int
    device: str | None
    start: int
    end: int
    first_of_all: int
    begun: set[str]
    nodes: set[str]


def _field(at: int, devices: Any) -> _Field:
    rows = [(device.device, row) for device in devices for row in device.node_stats]
    begun = {device for device, row in rows if row.node_name == FIRST_NODE}
    ran = [row for device, row in rows if device in begun]
    return _Field(
        at,
        devices[0].device if devices else None,
        min((row.all_start_micros for row in ran), default=_NEVER),
        max((row.all_start_micros + row.all_end_rel_micros for row in ran), default=-_NEVER),
        min((row.all_start_micros for _, row in rows), default=-_NEVER),
        begun,
        {row.node_name for row in ran} - {FIRST_NODE},
    )


def _gaps(fields: list[_Field]) -> list[int]:
    """The fields before which all has ended, and from which on nothing has begun."""
    reached = accumulate((each.end for each in fields), max)
    coming = list(accumulate((each.start for each in reversed(fields)), min))[-2::-1]
    idle = (-_NEVER < end < start for end, start in zip(reached, coming, strict=False))
    return [at for at, is_idle in enumerate(idle, 1) if is_idle and fields[at].begun]


def _cut(fields: list[_Field], first: int, gap: int) -> int:
    """The fields just before a gap that no executor wrote may be either step's."""
    last = max(at for at in range(first, gap) if fields[at].begun)
    seen = {each.device for each in fields[first : last + 1]}
    for at in range(last + 1, gap):
        own = fields[at]
        is_after = fields[gap].start <= own.first_of_all <= fields[gap].end
        if own.device is not None and (own.device in seen or is_after):
            return at
        seen.add(own.device)
    return gap


def _steps(fields: list[_Field]) -> list[int]:
    """The first field of each."""
    firsts, begun, nodes = [0], set[str](), [set[str]()]
    for gap, end in pairwise([0, *_gaps(fields), len(fields)]):
        own = {device for each in fields[gap:end] for device in each.begun}
        if own & begun:
            firsts.append(_cut(fields, firsts[-1], gap))
            begun = set()
            nodes.append(set())
        begun |= own
        nodes[-1].update(*(each.nodes for each in fields[gap:end]))
    pairs = (*pairwise(nodes), *((nodes[0], later) for later in nodes[2:]))
    is_repeated = any(len(one & other) > _SAME_NODES * len(one) for one, other in pairs)
    return firsts if is_repeated else [0]


def step_bounds(data: bytes, message: str) -> list[int]:
    """Where each step of an encoded message begins, and then its size."""
    found = list(wire.sound_fields(data, 0, len(data))) if data.count(_NAMED_FIRST) > 1 else []
    # Both messages have their steps in field 1.
    if sum(tag == 0x0A and data.find(_NAMED_FIRST, at, end) >= 0 for tag, at, end in found) < 2:
        return [0, len(data)]
    bounds, fields = [0, *(end for _, _, end in found)], []
    for at, end in pairwise(bounds):
        try:
            own = data[at:end]
            is_bare = message == "StepStats"
            stats = StepStats.FromString(own) if is_bare else RunMetadata.FromString(own).step_stats
        except DecodeError:
            stats = StepStats()
        fields.append(_field(at, stats.dev_stats))
    firsts = _steps(fields)
    # An append that was cut short costs only itself. Its first devices may be whole.
    sizes = [end - first for first, end in pairwise([*firsts, len(fields)])]
    is_apart = len(firsts) > 1 and bounds[-1] < len(data) and sizes[-1] >= sizes[-2]
    return [*(fields[first].at for first in firsts), *bounds[-1:] * is_apart, len(data)]
