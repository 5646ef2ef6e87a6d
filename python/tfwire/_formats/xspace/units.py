"""Plans and decodes the units of a profile."""

from __future__ import annotations

from array import array
from collections.abc import Container, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from tfwire._backend import primitives
from tfwire._containers.pieces import Block, Loss
from tfwire._formats.units import Batch, Unit
from tfwire._formats.xspace.labels import Label
from tfwire._formats.xspace.model import Model, build
from tfwire._schema.columns import TEXT_COLUMNS, Request
from tfwire._schema.rows import LABEL
from tfwire._threads import both

if TYPE_CHECKING:
    from tfwire._backend.profile_seam import Columns

_UNIT_EVENTS = 1 << 15
# An event is far smaller than its row. This is the input that gives as much in other formats.
_EVENT_BYTES = 128


def _decode(
    model: Model, requests: tuple[Request, Request], events: range, steps: slice
) -> Iterator[Batch]:
    request, of_rows = requests
    for table in request.fields:
        at = events.start
        while at < events.stop and table != "steps":
            rows, at = model.profile.batch(of_rows, table, at, events.stop)
            if rows is not None:
                yield Batch(table, rows)
    if "steps" in request.fields and steps.start < steps.stop:
        columns = {name: values[steps] for name, values in model.steps.items()}
        yield Batch("steps", primitives.make_batch(request, "steps", columns))


def _columns(model: Model, wanted: Container[str]) -> Columns:
    """Some fields of the labels."""
    columns = zip(Label._fields, zip(*model.labels, strict=True), strict=False)
    return {name: list(own) for name, own in columns if name in wanted}


def _label(model: Model, request: Request) -> Request:
    """Hands the wanted labels to the back end, and gives the request to make of it.

    Texts are interned here, once for each label, so that the back end copies only their ids.
    """
    wanted = {name: kind for table, own in request.fields.items() for name, kind in own.items()}
    by_variant = _columns(model, wanted) if wanted.keys() & set(Label._fields) else {}
    by_step = {name: model.steps[name] for name in ("source", "record", "step", "tag", "run")}
    shared = [
        {n: v for n, v in own.items() if n in wanted} for own in (by_variant, model.lines, by_step)
    ]
    # A column with nothing but nulls costs nothing where it is left out.
    if request.names is None:
        shared = [{n: v for n, v in own.items() if v.count(None) < len(v)} for own in shared]
    texts = [(own, name) for own in shared for name in own if wanted[name] == "string"]
    if request.names is not None:
        for own, name in texts:
            own[name] = request.names.intern(own[name])
        as_ids = {name: "int64" for _, name in texts}
        fields = {
            t: {n: as_ids.get(n, k) for n, k in own.items()} for t, own in request.fields.items()
        }
        request = request._replace(fields=fields)
    allocators: dict[str | None, int] = {}
    numbers = [allocators.setdefault(label.allocator, len(allocators)) for label in model.labels]
    model.profile.label(model.origin_ns, numbers, *shared)
    return request


def units(model: Model, request: Request) -> Iterator[Unit]:
    """Each is some whole steps, or a part of one that is large."""
    requests = request, _label(model, request)

    def unit(events: range, steps: slice) -> Unit:
        return Unit(len(events) * _EVENT_BYTES, partial(_decode, model, requests, events, steps))

    start = end = first = 0
    for step, count in enumerate(model.steps["rows"]):
        if first < step and end + count - start > _UNIT_EVENTS:
            yield unit(range(start, end), slice(first, step))
            start, first = end, step
        end += count
        while end - start > _UNIT_EVENTS:
            yield unit(range(start, start + _UNIT_EVENTS), slice(step, step))
            start += _UNIT_EVENTS
    yield unit(range(start, end), slice(first, len(model.steps["rows"])))


def _numbered(columns: Columns, catalog: Any) -> dict[str, bytes]:
    """A text becomes its id, and None becomes 0. A column with nothing else is left out."""
    return {
        name: array(
            "q", catalog.names.intern(own) if name in TEXT_COLUMNS else [n or 0 for n in own]
        ).tobytes()
        for name, own in columns.items()
        if any(own) or own.count(None) < len(own)
    }


def _as_rows(model: Model, request: Request, threads: int) -> Unit:
    """The whole profile at once, since its steps lie on one time line."""
    catalog, tables = request.catalog, dict(request.fields)
    has_links, request = "correlation_id" in tables.pop("nodes"), request._replace(fields=tables)
    requests, ones = (request, _label(model, request)), array("q", [1]) * len(model.labels)
    labels = _numbered(_columns(model, LABEL), catalog) | {"line": ones.tobytes()}
    tracks = catalog.add_tracks(_numbered(model.lines, catalog))
    counts = model.steps["rows"]
    rows, others = both(
        lambda: model.profile.rows(catalog, labels, tracks, has_links),
        lambda: list(_decode(model, requests, range(sum(counts)), slice(0, len(counts)))),
        threads if sum(counts) > _UNIT_EVENTS else 1,
    )
    batches = [Batch("nodes", rows), *others]
    # It is decoded already, so it needs no thread of its own.
    return Unit(0, batches.__iter__, is_whole=True, is_last=True)


def plan(block: Block, request: Request, threads: int) -> Iterator[Unit]:
    """Links reach across the whole profile, so all of it is read before any row is given."""
    model = build(block, threads, request.step_function, for_rows=bool(request.catalog))
    model = model.completed({name for own in request.fields.values() for name in own})
    losses: list[Loss] = [*model.damage, *model.dropped]
    yield Unit(0, losses.__iter__)
    found = [_as_rows(model, request, threads)] if request.catalog else units(model, request)
    # Rows need nothing more of the profile, and can be reduced in its room.
    del model
    yield from found
