"""The work on a profile that is done once for each event. `profile_seam` documents it."""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from itertools import chain, compress
from typing import Any

from tfwire._backend.profile_seam import Columns, Roots
from tfwire._backend.pure.columns import make_batch
from tfwire._backend.pure.profile import clocks, decoding, steps
from tfwire._backend.pure.profile.events import UNTIMED, Events
from tfwire._backend.pure.profile.links import Links
from tfwire._backend.pure.profile.rows import Rows
from tfwire._backend.pure.profile.times import Times
from tfwire._backend.pure.reduce import rows as reduce
from tfwire._backend.pure.reduce.catalog import column, packed
from tfwire._backend.pure.validation import validate
from tfwire._schema import profile as schema
from tfwire._schema.columns import Request
from tfwire._schema.descriptors import MESSAGES
from tfwire._schema.wire import WireError


class Profile:
    """Valid planes, on their way to rows."""

    def __init__(self, data: bytes, planes: Sequence[tuple[int, int]]) -> None:
        self._planes = [decoding.Plane(data, extent, at) for at, extent in enumerate(planes)]
        self._lines = [line for plane in self._planes for line in plane.lines]
        longest = max(self._lines, key=lambda line: len(line.events), default=None)
        self.base_ns = longest.timestamp_ns if longest else 0
        self._events = Events(data, self._planes, self._lines, self.base_ns)

    def planes(self) -> list[schema.PlaneRow]:
        return [(p.name, dict(p.stats), [name for name, _ in p.programs]) for p in self._planes]

    def lines(self) -> list[schema.LineRow]:
        return [(*line[:4], len(line.events)) for line in self._lines]

    def hlo(self, plane: int, index: int) -> bytes:
        return self._planes[plane].programs[index][1]

    def read(
        self, line_kinds: Sequence[int], values: Sequence[str], marks: Sequence[str], *_: object
    ) -> list[schema.ShapeRow] | None:
        return self._events.read(line_kinds, values, marks)

    def select(self, shapes: Sequence[int], latest: int = 1 << 63) -> list[bytes]:
        events, found = self._events, {shape: list[schema.Span]() for shape in shapes}
        for at, shape in enumerate(events.shapes):
            if shape in found and latest >= (start := events.starts[at]) != UNTIMED:
                found[shape].append((start, events.end(at), at, events.line_of[at], shape))
        return [array("q", chain(*sorted(found.pop(shape, ())))).tobytes() for shape in shapes]

    def work_ahead(self, *_: object) -> None:
        """With the GIL held, doing anything early would gain nothing."""

    allow_room = work_ahead

    def runs(self, shapes: Sequence[int]) -> list[schema.RunRow]:
        events, wanted = self._events, set(shapes)
        runs: dict[int, schema.RunRow] = {}
        for id, at in events.ids["run_id"]:
            start, shape = events.starts[at], events.shapes[at]
            if shape in wanted and start != UNTIMED:
                _, first, last, first_shape = runs.get(id, (id, start, start, shape))
                first, shape = (start, shape) if start < first else (first, first_shape)
                runs[id] = id, first, max(last, start), shape
        return sorted(runs.values())

    def stats(self, event: int) -> schema.Stats:
        return dict(self._events.stats(event))

    def link(
        self,
        roles: Sequence[int],
        chips: Sequence[int],
        runs: Sequence[schema.Cause],
        events: Sequence[schema.Cause],
    ) -> tuple[list[schema.VariantRow], list[schema.CallRow], list[schema.Correction]]:
        self._links = Links(self._events, roles, chips, runs, events)
        self._times = Times(self._links)
        corrections = clocks.set_right(self._links, self._times.own)
        variants, self._variant_of = self._times.variants()
        return variants, self._times.calls(), corrections

    def divide(self, plan: Roots) -> tuple[list[schema.Extent], int | None]:
        self._steps = steps.members(self._links, plan)
        return steps.extents(self._links, self._steps)

    def label(
        self,
        origin_ns: int,
        allocators: list[int],
        by_variant: Columns,
        by_line: Columns,
        by_step: Columns,
    ) -> None:
        labels = origin_ns, allocators, by_variant, by_line, by_step
        self._rows = Rows(self._links, self._times, self._variant_of, self._steps, labels)

    def rows(
        self, catalog: Any, labels: dict[str, bytes], tracks: list[int], has_links: bool
    ) -> reduce.Rows:
        rows, plain = reduce.Rows(catalog, {}), catalog.add_labels(labels)
        repeated = sorted(set(compress(self._variant_of, self._times.is_duplicate)))
        own = {name: packed(map(column(labels, name).__getitem__, repeated)) for name in labels}
        ids = catalog.add_labels(own | {"duplicate": packed([1] * len(repeated))})
        both = plain, dict(zip(repeated, ids, strict=True))
        rows.undivided += self._rows.reduced(both, tracks, has_links)
        return rows

    def batch(self, request: Request, table: str, start: int, end: int) -> tuple[Any | None, int]:
        columns, end = self._rows.columns(table, list(request.fields[table]), start, end)
        return make_batch(request, table, columns) if columns else None, end


def open_profile(data: bytes, planes: Sequence[tuple[int, int]], threads: int) -> Profile | None:
    try:
        for start, end in planes:
            validate(MESSAGES["XPlane"], data, start, end)
    except WireError:
        return None
    return Profile(data, planes)
