"""The rows that one node gives to each table."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from tfwire._backend.pure.devices import Device
from tfwire._backend.pure.labels import Meaning, meaning
from tfwire._schema.descriptors import ENUMS

_DTYPES = {value.number: value.name for value in ENUMS["DataType"].values}
_Rows = Iterator[tuple[Any, ...]]


def as_int64(value: int) -> int | None:
    return value if -(1 << 63) <= value < 1 << 63 else None


def start_and_duration(node: Any) -> tuple[int | None, int | None]:
    """Rows with and without nanoseconds share a step, so each picks its own unit."""
    if start := node.all_start_nanos:
        return start, node.all_end_rel_nanos
    return as_int64(node.all_start_micros * 1000), as_int64(node.all_end_rel_micros * 1000)


def _nodes(node: Any, device: Device) -> _Rows:
    label, stats = node.timeline_label, node.memory_stats
    found, (start, duration) = meaning(device, node.node_name, label), start_and_duration(node)
    if node.all_start_nanos:
        compute, scheduled = node.op_end_rel_nanos - node.op_start_rel_nanos, node.scheduled_nanos
    else:
        compute = (node.op_end_rel_micros - node.op_start_rel_micros) * 1000
        scheduled = node.scheduled_micros * 1000
    buffers = (output.tensor_description.allocation_description for output in node.output)
    yield (
        *(*found, label, None if found.kind == "op" else label, device.duplicate),
        *(start, duration, duration, as_int64(compute), as_int64(scheduled), node.thread_id),
        as_int64(sum(buffer.requested_bytes for buffer in buffers)),
        as_int64(sum(used.total_bytes for used in node.memory)),
        *(stats.temp_memory_size, stats.persistent_memory_size),
    )


def _outputs(node: Any, *_: Any) -> _Rows:
    for output in node.output:
        tensor = output.tensor_description
        shape, buffer = tensor.shape, tensor.allocation_description
        yield (
            output.slot,
            _DTYPES.get(tensor.dtype) or str(tensor.dtype),
            None if shape.unknown_rank else [dim.size for dim in shape.dim],
            *(buffer.requested_bytes, buffer.allocated_bytes, buffer.allocator_name),
        )


def _memory(node: Any, *_: Any) -> _Rows:
    for used in node.memory:
        sizes = used.total_bytes, used.peak_bytes, used.live_bytes, used.allocator_bytes_in_use
        yield used.allocator_name, *sizes


def _allocations(node: Any, *_: Any) -> _Rows:
    for used in node.memory:
        allocator = used.allocator_name
        for record in used.allocation_records:
            yield allocator, as_int64(record.alloc_micros * 1000), record.alloc_bytes


# For each table, what makes a node's rows, and the columns that they hold.
TABLES: dict[str, tuple[Callable[[Any, Device], _Rows], tuple[str, ...]]] = {
    "nodes": (
        _nodes,
        (
            *(*Meaning._fields, "timeline_label", "details", "duplicate"),
            *("start_ns", "duration_ns", "self_ns", "compute_ns", "scheduled_ns", "thread_id"),
            *("output_bytes", "allocated_bytes", "temp_bytes", "persistent_bytes"),
        ),
    ),
    "outputs": (
        _outputs,
        ("slot", "dtype", "shape", "requested_bytes", "allocated_bytes", "allocator"),
    ),
    "memory": (_memory, ("allocator", "total_bytes", "peak_bytes", "live_bytes", "bytes_in_use")),
    "allocations": (_allocations, ("allocator", "time_ns", "bytes")),
}
