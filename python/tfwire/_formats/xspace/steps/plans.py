"""What the rules for steps look at, and what they give."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from tfwire._formats.xspace.calls import Call
from tfwire._formats.xspace.labels import Label
from tfwire._formats.xspace.launches import select, spans_of
from tfwire._formats.xspace.shapes import Shape
from tfwire._schema.profile import Extent, Span, VariantRow, Window
from tfwire._structs import NamedTuple, Struct

if TYPE_CHECKING:
    from tfwire._backend.profile_seam import Profile

FOREVER = 1 << 62


class Step:
    """One step. `start` and `end` are first those of its root, and in the end its own."""

    __slots__ = ("end", "number", "queue", "rule", "start", "tag")

    def __init__(
        self, number: int, tag: str | None, rule: str, start: int, end: int, queue: int = 0
    ) -> None:
        self.number, self.tag, self.rule, self.start, self.end = number, tag, rule, start, end
        # Steps of one queue cannot overlap.
        self.queue = queue


class Plan(Struct):
    """The steps, and what they spread from. `Roots` describes that."""

    steps: list[Step]
    roots: Sequence[tuple[int, int]] = ()
    groups: Sequence[tuple[int, int]] = ()
    windows: Sequence[Window] = ()
    plane_windows: Sequence[tuple[int, list[Window]]] = ()
    by_time: bool = False
    # The shapes of the annotations that were taken for markers.
    marks: frozenset[int] = frozenset()

    @classmethod
    def timed(cls, steps: list[Step]) -> Plan:
        """Of steps in order of time, each of which holds what begins within it."""
        return cls(steps, windows=[(step.start, step.end, at) for at, step in enumerate(steps)])

    @property
    def count(self) -> int:
        """How many steps there are."""
        return len(self.steps)

    def narrowed(self, kept: range) -> Plan:
        """With some of the steps. The events of the others lie outside every step."""

        def place(at: int) -> int:
            return at - kept.start if at in kept else len(kept)

        def windows(own: Sequence[Window]) -> list[Window]:
            return [(start, end, place(at)) for start, end, at in own]

        return Plan(
            self.steps[kept.start : kept.stop],
            [(event, place(at)) for event, at in self.roots],
            [(group, place(at)) for group, at in self.groups],
            windows(self.windows),
            [(plane, windows(own)) for plane, own in self.plane_windows],
            self.by_time,
            self.marks,
        )

    def settle(self, extents: Sequence[Extent], backlog_end: int | None) -> None:
        """Gives each step its own start and end.

        It ends when its work does, and begins no earlier than the end of the step before. So when
        the host runs ahead, a step's time is neither that of its marker nor its wait in the queue.
        """
        ends: dict[int, int] = {}
        for step, (_, everything, work) in zip(self.steps, extents, strict=False):
            if step.rule == "whole":
                step.start, step.end = work or everything or (0, 0)
            if work:
                step.end = max(step.end, work[1])
            before = ends.get(step.queue, backlog_end if work and not ends else None)
            if before is not None and step.start < before < step.end:
                step.start = before
            ends[step.queue] = step.end


class Evidence(NamedTuple):
    """What the rules look at."""

    profile: Profile
    shapes: Sequence[Shape]
    # The plane of each line.
    planes: Sequence[int]
    variants: Sequence[VariantRow]
    labels: Sequence[Label]
    calls: Sequence[Call]
    # The variants that are work.
    working: Sequence[int]
    # The time of all the work, and when the profiler was started and stopped, if it says.
    work: int
    began: int | None
    stopped: int | None

    def each_working(self) -> Iterator[tuple[int, VariantRow, Shape, Label]]:
        """Those variants, each with its number, shape and label."""
        variants, shapes, labels = self.variants, self.shapes, self.labels
        return ((at, variants[at], shapes[variants[at][0]], labels[at]) for at in self.working)

    def select(self, test: Callable[[Shape], object]) -> list[Span]:
        """The events whose shapes pass a test, by start."""
        return select(self.profile, self.shapes, test)

    def spans(self, shapes: Sequence[int]) -> list[Span]:
        """The events of some shapes, by start."""
        return sorted(spans_of(self.profile, shapes))

    def by_plane(self, spans: list[Span]) -> dict[int, list[Span]]:
        """Some events, apart by plane."""
        found = defaultdict(list)
        for span in spans:
            found[self.planes[span[3]]].append(span)
        return found
