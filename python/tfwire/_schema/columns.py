"""The tables, with the names, order and types of their columns. Both back ends are told them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tfwire._extras import require
from tfwire._structs import NamedTuple

_SHARED = ("source", "record", "step", "tag", "device", "row", "node_name")
TABLES: dict[str, tuple[str, ...]] = {
    "nodes": (
        *(*_SHARED, "timeline_label", "name", "op", "kind", "duplicate"),
        *("start_ns", "duration_ns", "compute_ns", "scheduled_ns", "thread_id"),
        *("output_bytes", "allocated_bytes", "temp_bytes", "persistent_bytes", "transfer_bytes"),
        *("run", "line", "self_ns", "category", "module", "hlo_op", "source_file", "source_line"),
        *("flops", "bytes_accessed", "correlation_id", "occurrences", "cost"),
    ),
    "outputs": (
        *(*_SHARED, "slot", "dtype", "shape"),
        *("requested_bytes", "allocated_bytes", "allocator", "run"),
    ),
    "memory": (
        *(*_SHARED, "allocator"),
        *("total_bytes", "peak_bytes", "live_bytes", "bytes_in_use", "run"),
    ),
    "allocations": (*_SHARED, "allocator", "time_ns", "bytes", "run", "address"),
    "steps": (
        *("source", "record", "step", "tag", "run"),
        *("wall_time", "start_ns", "wall_ns", "rows", "rule", "notes", "calls", "plans", "hlo"),
    ),
    "stats": (*_SHARED, "key", "int_value", "float_value", "text_value", "run"),
}
# Columns of `nodes` for the analyses alone: an op's inputs, with ", " between them, and the label
# of any other row.
INTERNAL_COLUMNS = ("inputs", "details")
TEXT_COLUMNS = frozenset(
    (
        *("source", "tag", "run", "device", "node_name", "timeline_label", "name", "op", "kind"),
        *("line", "category", "module", "hlo_op", "source_file", "inputs", "details"),
        *("dtype", "allocator", "rule", "notes", "calls", "key", "text_value"),
        *("cost", "plans", "hlo"),
    )
)
# Any other column is int64.
_TYPES = dict.fromkeys(TEXT_COLUMNS, "string") | {
    "duplicate": "bool",
    "thread_id": "uint32",
    "slot": "int32",
    "shape": "list",
    "wall_time": "double",
    "float_value": "double",
}
# In a batch of numbers, this stands for null, except that a null text has the id 0.
NULL = -(1 << 63)

# The columns that are wanted of each table.
Selections = Mapping[str, Sequence[str]]


def typed(names: Iterable[str]) -> dict[str, str]:
    """The type of each of these columns."""
    return {name: _TYPES.get(name, "int64") for name in names}


class Request(NamedTuple):
    """The batches that are wanted.

    A batch has `__arrow_c_array__`. With `names`, it is instead a dict from each column to the
    bytes of its values as native 64-bit integers, in which a text is its id in `names`. With a
    `catalog` over those names too, a format may give `nodes` as `Rows` instead.
    """

    fields: dict[str, dict[str, str]]
    names: Any = None
    catalog: Any = None
    # The function whose calls divide a profile into steps, where the user chose one.
    step_function: str | None = None

    @classmethod
    def of(cls, selections: Selections, names: Any = None, catalog: Any = None) -> Request:
        fields = {table: typed(columns) for table, columns in selections.items()}
        return cls(fields, names, catalog)


def arrow_schema(names: Iterable[str]) -> Any:
    """The `pyarrow.Schema` of some columns."""
    pa = require("pyarrow", "an Arrow table")
    return pa.schema(
        (name, pa.list_(pa.int64()) if kind == "list" else pa.type_for_alias(kind))
        for name, kind in typed(names).items()
    )


def arrow_reader(names: Iterable[str], batches: Any) -> Any:
    """A `pyarrow.RecordBatchReader` that pulls from an iterator of any Arrow batches."""
    pa = require("pyarrow", "an Arrow table")
    return pa.RecordBatchReader.from_batches(arrow_schema(names), map(pa.record_batch, batches))
