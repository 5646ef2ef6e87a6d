"""Has the back end decode a profile's events, and sort them into shapes."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tfwire._backend import primitives
from tfwire._formats.xspace.lines import MARKS, MEMORY_EVENTS, VALUES, Line, line_kind
from tfwire._schema import wire
from tfwire._schema.profile import SCOPE
from tfwire._threads import cores

if TYPE_CHECKING:
    from collections.abc import Sequence

    from tfwire._backend.profile_seam import Profile
    from tfwire._schema.profile import ShapeRow

    Events = tuple[Profile, list[ShapeRow]]

PLANE = 1 << 3 | wire.LEN


def of_planes(
    data: bytes, planes: Sequence[tuple[int, int]], threads: int, joins: bool
) -> Events | None:
    """None if one is not valid. Shapes may be joined in families only for `Profile.rows`."""
    if (profile := primitives.open_profile(data, planes, threads)) is None:
        return None
    names, lines = [name for name, _, _ in profile.planes()], profile.lines()
    kinds = [line_kind(names[line[0]], line[2] or line[3]) for line in lines]
    # Beside a device's kernels, the host's ops only launch them.
    has_kernels = any(
        line[4] and own == Line.STREAM for line, own in zip(lines, kinds, strict=True)
    )
    op_lines = [Line.UNCOUNTED, *range(SCOPE + 1 if has_kernels else 0)]
    shapes = profile.read(kinds, VALUES, MARKS, op_lines * joins, MEMORY_EVENTS * joins)
    return None if shapes is None else (profile, shapes)


def of_whole_file(data: bytes) -> Events | None:
    """Raises `WireError` if the file's own fields are not sound."""
    fields = wire.fields(data, 0, len(data))
    planes = [(start, end) for tag, start, end in fields if tag == PLANE]
    return of_planes(data, planes, cores(), joins=True)
