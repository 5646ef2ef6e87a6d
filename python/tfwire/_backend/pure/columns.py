"""Turns steps into batches of bounded size. Only their export to Arrow needs pyarrow."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from tfwire._backend.pure.devices import lanes
from tfwire._backend.pure.labels import meaning
from tfwire._extras import require
from tfwire._schema.columns import TABLES, arrow_reader, arrow_schema
from tfwire._schema.descriptors import ENUMS

_MAX_ROWS = 1 << 14
_MAX_TEXT_LENGTH = 32 << 20
_DTYPES = {value.number: value.name for value in ENUMS["DataType"].values}
_Rows = Iterator[tuple[Any, ...]]


def _int64(value: int) -> int | None:
    return value if -(1 << 63) <= value < 1 << 63 else None


def _times(node: Any) -> tuple[int, int, int, int]:
    # Rows with and without nanoseconds share a step, so each row picks its own unit.
    if start := node.all_start_nanos:
        compute = node.op_end_rel_nanos - node.op_start_rel_nanos
        return start, node.all_end_rel_nanos, compute, node.scheduled_nanos
    start, duration, scheduled = (
        node.all_start_micros,
        node.all_end_rel_micros,
        node.scheduled_micros,
    )
    compute = node.op_end_rel_micros - node.op_start_rel_micros
    return start * 1000, duration * 1000, compute * 1000, scheduled * 1000


def _nodes(node: Any, lane: str, duplicate: bool) -> _Rows:
    label, stats = node.timeline_label, node.memory_stats
    kind, name, op, transfer_bytes = meaning(lane, node.node_name, label)
    buffers = (output.tensor_description.allocation_description for output in node.output)
    yield (
        *(label, name, op, kind, duplicate, *map(_int64, _times(node)), node.thread_id),
        _int64(sum(buffer.requested_bytes for buffer in buffers)),
        _int64(sum(used.total_bytes for used in node.memory)),
        *(stats.temp_memory_size, stats.persistent_memory_size, transfer_bytes),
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
            yield allocator, _int64(record.alloc_micros * 1000), record.alloc_bytes


def _rows(table: str, source: str, steps: Sequence[Any]) -> _Rows:
    makers = {"outputs": _outputs, "memory": _memory, "allocations": _allocations}
    own_columns = _nodes if table == "nodes" else makers[table]
    record, row = None, 0
    for step in steps:
        # The traces of one event share a numbering, so that `record` and `row` stay a key.
        if step.record != record:
            record, row = step.record, 0
        # A stream with no rows must not turn the only copy of some kernels into duplicates.
        devices = [device for device in step.stats.dev_stats if device.node_stats]
        names = [device.device for device in devices]
        for device, name, lane in zip(devices, names, lanes(names), strict=True):
            for node in device.node_stats:
                shared = source, record, step.step, step.tag, name, row, node.node_name
                for own in own_columns(node, *lane):
                    yield shared + own
                row += 1


class Batch:
    """Some rows of a table."""

    def __init__(self, columns: dict[str, list[Any]]) -> None:
        self._columns = columns

    def to_pydict(self) -> dict[str, list[Any]]:
        return self._columns

    def __arrow_c_array__(self, requested_schema: object = None) -> Any:
        pa = require("pyarrow", "an Arrow table from the pure back end")
        schema = arrow_schema(list(self._columns))
        return pa.record_batch(self._columns, schema=schema).__arrow_c_array__()


def Tabulator(
    table: str, names: Sequence[str], source: str, steps: Sequence[Any]
) -> Iterator[Batch]:
    """The named columns of a table, for steps of one source."""
    positions = {name: TABLES[table].index(name) for name in names}
    rows = _rows(table, source, steps)
    while True:
        batch, text_length = [], 0
        for row in rows:
            batch.append(row)
            text_length += sum(len(value) for value in row if type(value) is str)
            if len(batch) >= _MAX_ROWS or text_length >= _MAX_TEXT_LENGTH:
                break
        if not batch:
            return
        yield Batch({name: [row[at] for row in batch] for name, at in positions.items()})


def export_stream(table: str, names: Sequence[str], batches: Iterator[Any]) -> Any:
    """An `arrow_array_stream` capsule that pulls from an iterator of this back end's batches."""
    require("pyarrow", "an Arrow table from the pure back end")
    return arrow_reader(names, batches).__arrow_c_stream__()
