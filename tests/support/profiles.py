"""Profiles whose contents are known by construction, and Google's reading of any profile."""

from functools import cache
from types import SimpleNamespace

import pyarrow as pa

from support.files import DATA, SAMPLES, field, plain, varint
from support.google import google
from tfwire._containers.options import Options
from tfwire._containers.pieces import Reporter
from tfwire._engine.batches import tabulate
from tfwire._engine.streaming import stream_pieces
from tfwire._formats.recognition import expand
from tfwire._schema.columns import TABLES

XSpace = google("XSpace")
RECORDED = DATA / "profiles"
SLOW_LOADER = SAMPLES / "jax_slow_loader.xplane.pb.gz"
HOST, GPU, TPU = "/host:CPU", "/device:GPU:0", "/device:TPU:0"


class Made:
    """Builds an XSpace with Google's runtime. Times are in nanoseconds."""

    def __init__(self, **fields):
        self.space, self._ids = XSpace(**fields), {}

    def plane(self, name, **stats):
        plane = next((p for p in self.space.planes if p.name == name), None)
        plane = plane or self.space.planes.add(name=name)
        self._add_stats(plane, plane, stats)
        return plane

    def _id(self, plane, table, key, **fields):
        id = self._ids.setdefault((plane.name, table, key), len(getattr(plane, table)) + 1)
        entry = getattr(plane, table)[id]
        entry.MergeFrom(type(entry)(id=id, **fields))
        return id

    def _add_stats(self, plane, owner, stats):
        for name, value in stats.items():
            stat = owner.stats.add(metadata_id=self._id(plane, "stat_metadata", name, name=name))
            if isinstance(value, str) and len(value) % 2:
                stat.ref_value = self._id(plane, "stat_metadata", value, name=value)
            else:
                kind = {str: "str", bytes: "bytes", float: "double", int: "int64"}[type(value)]
                setattr(
                    stat,
                    ("uint64" if kind == "int64" and value >> 63 > 0 else kind) + "_value",
                    value,
                )

    def line(self, plane, name, timestamp_ns=0):
        """A function that adds an event to a new line. `shared` are its metadata's stats."""
        plane = self.plane(plane)
        line = plane.lines.add(id=len(plane.lines) + 1, name=name, timestamp_ns=timestamp_ns)

        def add(name, start, duration=0, /, shown="", shared=None, **stats):
            id = self._id(
                plane, "event_metadata", (name, repr(shared)), name=name, display_name=shown
            )
            if not plane.event_metadata[id].stats:
                self._add_stats(plane, plane.event_metadata[id], shared or {})
            event = line.events.add(
                metadata_id=id, offset_ps=round(start * 1000), duration_ps=round(duration * 1000)
            )
            self._add_stats(plane, event, stats)
            return event

        return add

    def program(self, name, id, proto):
        plane = self.plane("/host:metadata")
        key = self._id(plane, "event_metadata", id, name=f"{name}({id})")
        self._add_stats(plane, plane.event_metadata[key], {"Hlo Proto": proto})

    @property
    def data(self):
        return self.space.SerializeToString(deterministic=True)

    def tables(self, *more):
        return tables(self.data, *more)


def _number(number, value):
    return varint(number << 3) + varint(value)


def instruction(name, opcode="fusion", op_name="", frame=0, twin="", calls=(), file="", line=0):
    about = field(2, op_name.encode()) + field(3, file.encode()) + _number(4, line)
    about += field(12, twin.encode()) + _number(15, frame)
    called = field(38, b"".join(map(varint, calls)))
    return field(1, name.encode()) + field(2, opcode.encode()) + field(7, about) + called


def hlo(*computations, frames=(), schedule=()):
    """Computations count from 1, and so do their instructions. A frame is file, line and parent."""
    module = b""
    for id, instructions in enumerate(computations, 1):
        own = (field(2, each + _number(35, at)) for at, each in enumerate(instructions, 1))
        module += field(3, b"".join(own) + _number(5, id))
    if schedule:
        order = field(2, field(1, b"".join(map(varint, schedule))))
        module += field(7, field(1, _number(1, 1) + order))
    index = b"".join(
        field(1, file.encode())
        + field(3, _number(1, id) + _number(3, line))
        + field(4, _number(1, id) + _number(2, parent))
        for id, (file, line, parent) in enumerate(frames, 1)
    )
    return field(1, module + field(17, index))


def tables(source, *more, threads=2):
    """The rows of `nodes`, `steps` and other tables, from one pass. `work` is what totals count."""
    found = {table: [] for table in ("nodes", "steps", *more)}
    pieces = stream_pieces(expand(source), Options())
    for table, rows in tabulate(pieces, {t: TABLES[t] for t in found}, Reporter(False), threads):
        found[table] += (SimpleNamespace(**row) for row in pa.record_batch(rows).to_pylist())
    work = [n for n in found["nodes"] if n.kind in ("op", "kernel", "copy") and not n.duplicate]
    numbered = [step for step in found["steps"] if step.step is not None]
    return SimpleNamespace(**found, work=work, numbered=numbered)


@cache
def tables_of(path):
    return tables(path, "memory", "allocations")


def stats_of(plane, stats):
    found = {}
    for stat in stats:
        value = getattr(stat, kind) if (kind := stat.WhichOneof("value")) else None
        name = plane.stat_metadata[stat.metadata_id].name
        found[name] = plane.stat_metadata[value].name if kind == "ref_value" else value
    return found


def google_events(path):
    """Each event's plane, line, name, start and duration in picoseconds, and the event itself."""
    space = XSpace.FromString(plain(path))
    origin = sum(stats_of(p, p.stats).get("profile_start_time", 0) for p in space.planes)
    for plane in space.planes:
        names = {id: metadata.name for id, metadata in plane.event_metadata.items()}
        for line in plane.lines:
            base = (origin + line.timestamp_ns) * 1000
            for e in line.events:
                yield plane, line, names[e.metadata_id], base + e.offset_ps, e.duration_ps, e


def union(spans):
    total, end = 0, None
    for start, stop in sorted(spans):
        total += max(stop - (start if end is None else max(start, end)), 0)
        end = stop if end is None else max(end, stop)
    return total
