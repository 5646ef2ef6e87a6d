"""What a back end does for a profile: all that is done once for each event.

The format decides what shapes mean, and passes that in between the stages: `read`, `link`,
`divide` and `label`. Only `divide` can be repeated. `_schema.profile` explains the terms.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

from tfwire._backend.reduce_seam import Rows
from tfwire._schema.columns import Request
from tfwire._schema.profile import (
    AssignmentRow,
    CallRow,
    Cause,
    Correction,
    Extent,
    HloRow,
    LineRow,
    PlaneRow,
    RunRow,
    ShapeRow,
    Stats,
    VariantRow,
    Window,
)

Columns = dict[str, list[Any]]


class Roots(Protocol):
    """What the steps spread from. They are numbered from 0."""

    @property
    def count(self) -> int: ...
    @property
    def roots(self) -> Sequence[tuple[int, int]]:
        """Events, each with its step."""

    @property
    def groups(self) -> Sequence[tuple[int, int]]:
        """The step of each `group_id` that has one. If this is empty, groups are ignored."""

    @property
    def windows(self) -> Sequence[Window]:
        """For events that nothing else places, the steps' times in ascending order."""

    @property
    def plane_windows(self) -> Sequence[tuple[int, list[Window]]]:
        """The same for planes that have their own."""

    @property
    def by_time(self) -> bool:
        """Whether the windows place every event, whatever its links."""


class Profile(Protocol):
    """Planes, lines and events are each numbered in file order."""

    @property
    def base_ns(self) -> int:
        """The timestamp of the line with the most events."""

    def planes(self) -> list[PlaneRow]: ...
    def lines(self) -> list[LineRow]: ...
    def hlo(self, plane: int, index: int) -> bytes:
        """The HloProto of one of a plane's programs."""

    def read(
        self,
        line_kinds: Sequence[int],
        values: Sequence[str],
        marks: Sequence[str],
        op_lines: Sequence[int],
        owned: Sequence[str],
    ) -> list[ShapeRow] | None:
        """Decodes the events, and gives their shapes. None if one is not valid.

        Shapes differ in the values of the stats `values`, and in having the stats `marks`. An
        aggregate's count is given as the stat `num_occurrences`.

        It may give one shape for those that differ only in a graph node's path: in `node:Type` on
        lines of the kinds `op_lines`, or in the `tf_op` of the host's events named in `owned`.
        A `*` then stands for the path, and `rows` puts that back in a label's two names.
        """

    def select(self, shapes: Sequence[int], latest: int = ...) -> list[bytes]:
        """For each of some shapes, its events that begin by a time, in order, as `PACKED_SPAN`."""

    def work_ahead(self) -> None:
        """May do the part of `link` that needs no roles, and get the memory that `rows` needs."""

    def allow_room(self, is_allowed: bool) -> None:
        """`work_ahead` gets that memory only for as long as this allows."""

    def runs(self, shapes: Sequence[int]) -> list[RunRow]:
        """Those events by `run_id`, in ascending order of it."""

    def stats(self, event: int) -> Stats: ...
    def link(
        self,
        roles: Sequence[int],
        chips: Sequence[int],
        runs: Sequence[Cause],
        events: Sequence[Cause],
    ) -> tuple[list[VariantRow], list[CallRow], list[Correction]]:
        """Finds each event's parent, scope and self time, and sets the devices' clocks right.

        `roles` has each shape's, and `chips` the first plane of each plane's chip.
        """

    def divide(self, plan: Roots) -> tuple[list[Extent], int | None]:
        """Gives the extent of each step and then of the events outside them all.

        With them comes the end of the work that was queued before the first step's.
        """

    def label(
        self,
        origin_ns: int,
        allocators: list[int],
        by_variant: Columns,
        by_line: Columns,
        by_step: Columns,
    ) -> None:
        """Takes the time that picoseconds count from, and the columns that events share.

        `allocators` has a number for each variant, equal where the allocator is.
        """

    def rows(
        self, catalog: Any, labels: dict[str, bytes], tracks: list[int], has_links: bool
    ) -> Rows:
        """Every event, step by step, for the analyses.

        `labels` has each variant's, as `Catalog.add_labels` takes them, and `tracks` each line's.
        """

    def batch(self, request: Request, table: str, start: int, end: int) -> tuple[Any | None, int]:
        """Rows from a range of the events, counted step by step, and where to go on."""


class ProfilePrimitives(Protocol):
    """The XSpace format."""

    def open_profile(
        self, data: bytes, planes: Sequence[tuple[int, int]], threads: int
    ) -> Profile | None:
        """`planes` are the ranges that hold XPlanes. None if one proves not to be valid."""

    def hlo_module(self, proto: bytes) -> HloRow | None:
        """The module in an HloProto. None if it does not parse."""

    def hlo_assignment(self, proto: bytes, least_bytes: int) -> AssignmentRow | None:
        """Where the compiler put each value of that module.

        None if that does not parse, or if no buffer has `least_bytes`.
        """
