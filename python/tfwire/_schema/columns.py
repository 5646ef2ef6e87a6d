"""The columns of the four tables."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tfwire._extras import require

_SHARED = ("source", "record", "step", "tag", "device", "row", "node_name")
TABLES = {
    "nodes": (
        *_SHARED,
        *("timeline_label", "name", "op", "kind", "duplicate"),
        *("start_ns", "duration_ns", "compute_ns", "scheduled_ns", "thread_id"),
        *("output_bytes", "allocated_bytes", "temp_bytes", "persistent_bytes", "transfer_bytes"),
    ),
    "outputs": (
        *_SHARED,
        "slot",
        "dtype",
        "shape",
        "requested_bytes",
        "allocated_bytes",
        "allocator",
    ),
    "memory": (*_SHARED, "allocator", "total_bytes", "peak_bytes", "live_bytes", "bytes_in_use"),
    "allocations": (*_SHARED, "allocator", "time_ns", "bytes"),
}
_NAMES = ("source", "tag", "device", "node_name", "name", "op", "kind", "dtype", "allocator")
TEXT_COLUMNS = frozenset((*_NAMES, "timeline_label"))


def arrow_schema(names: Sequence[str]) -> Any:
    """The `pyarrow.Schema` of some columns."""
    pa = require("pyarrow", "an Arrow table")
    types = dict.fromkeys(TEXT_COLUMNS, pa.string())
    types.update(duplicate=pa.bool_(), thread_id=pa.uint32(), slot=pa.int32())
    types.update(shape=pa.list_(pa.int64()))
    return pa.schema((name, types.get(name, pa.int64())) for name in names)


def arrow_reader(names: Sequence[str], batches: Any) -> Any:
    """A `pyarrow.RecordBatchReader` that pulls from an iterator of any Arrow batches."""
    pa = require("pyarrow", "an Arrow table")
    return pa.RecordBatchReader.from_batches(arrow_schema(names), map(pa.record_batch, batches))
