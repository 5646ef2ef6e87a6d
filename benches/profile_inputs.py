"""Makes a large profile: a real one repeated with later times and fresh ids, or a huge program."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

from support.compiled import Module, on_gpu, shape
from support.files import field, plain, varint
from support.google import google

XSpace = google("XSpace")
_MASK = (1 << 64) - 1
# What is added to each kind of id for each repeat. Steps count on, so theirs is worked out.
_STRIDES = {"_p": 1 << 40, "_c": 1 << 40, "correlation_id": 1 << 16, "run_id": 1 << 32}


def _template(
    event: Any, strides: dict[int, int]
) -> tuple[bytes, int, list[tuple[bytes, int, int]]]:
    """An event's fixed bytes after its offset, and each id's fixed bytes, value and stride."""
    fixed, ids = type(event)(duration_ps=event.duration_ps), []
    for stat in event.stats:
        kind = stat.WhichOneof("value")
        if stat.metadata_id in strides and kind in ("int64_value", "uint64_value"):
            head = b"\x08" + varint(stat.metadata_id) + (b"\x20" if kind[0] == "i" else b"\x18")
            ids.append((head, getattr(stat, kind), strides[stat.metadata_id]))
        else:
            fixed.stats.append(stat)
    return fixed.SerializeToString(), event.offset_ps, ids


def _line(line: Any, strides: dict[int, int], repeats: int, period_ps: int) -> bytes:
    templates = [
        (b"\x08" + varint(e.metadata_id) + b"\x10", *_template(e, strides)) for e in line.events
    ]
    del line.events[:]
    parts = [line.SerializeToString()]
    for repeat in range(repeats):
        for head, fixed, offset, ids in templates:
            stats = (field(4, start + varint(id + repeat * by & _MASK)) for start, id, by in ids)
            time = varint(offset + repeat * period_ps & _MASK)
            parts.append(field(4, head + time + fixed + b"".join(stats)))
    return field(3, b"".join(parts))


def _repeated(data: bytes, repeats: int) -> bytes:
    space = XSpace.FromString(data)
    lines = [line for plane in space.planes for line in plane.lines]
    starts = [line.timestamp_ns * 1000 + e.offset_ps for line in lines for e in line.events]
    durations = [event.duration_ps for line in lines for event in line.events]
    period_ps = max(map(sum, zip(starts, durations, strict=True))) - min(starts) + 1_000_000
    parts = []
    for plane in space.planes:
        names = {id: metadata.name for id, metadata in plane.stat_metadata.items()}
        stats = (stat for line in plane.lines for event in line.events for stat in event.stats)
        by = _STRIDES | {"step_num": sum(names[stat.metadata_id] == "step_num" for stat in stats)}
        strides = {id: by[name] for id, name in names.items() if name in by}
        head = type(plane)(id=plane.id, name=plane.name).SerializeToString()
        body = b"".join(_line(line, strides, repeats, period_ps) for line in plane.lines)
        for name in ("id", "name", "lines"):
            plane.ClearField(name)
        parts.append(field(1, head + body + plane.SerializeToString()))
    del space.planes[:]
    return b"".join(parts) + space.SerializeToString()


def repeated(source: Path, size: int) -> bytes:
    """A profile of about `size` bytes."""
    data = plain(source)
    few, more = (len(_repeated(data, repeats)) for repeats in (2, 4))
    return _repeated(data, max(1, 2 + round((size - few) / (more - few) * 2)))


def program(instructions: int) -> bytes:
    """Four steps on a GPU. Each layer has a float32 product, its two operands, and a sum."""
    module, kernels, square = Module(), [], shape("f32", 256, 256)
    value = module.add("input", "parameter", square, size=1 << 18)
    for layer in range(instructions // 4):
        module.gemm(f"g{layer}", "f32", 256, 256 + layer % 7, 256)
        value = module.add(f"a{layer}", "add", square, [value], size=1 << 18)
        kernels += [(f"g{layer}", "gemm", 20), (f"a{layer}", "add", 5)]
    return on_gpu(module.proto, lambda _: kernels)


if __name__ == "__main__":
    source, target, size = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(program(size) if source == "program" else repeated(Path(source), size))
