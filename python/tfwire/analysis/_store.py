"""Loads the rows that an analysis needs into a temporary DuckDB database.

The source is read once, and DuckDB spills to disk, so a trace may be larger than memory. A
`trace` is one step of one file. The relations are:

    all_nodes    every row of the selected steps
    rows         those of the selected devices and nodes
    counted      those of `rows` that are not duplicates
    steps        each trace, with its wall time, over `all_nodes`
    allocations  the allocation records of the selected steps and devices, if asked for
"""

from __future__ import annotations

import math
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from tfwire._containers.pieces import warn
from tfwire._engine.scan import arrow_table
from tfwire._extras import require
from tfwire.analysis._rows import DAY_NS, off_clock_warning
from tfwire.analysis._selection import Input

_SETTINGS = {"memory_limit": "400MB", "threads": 2, "preserve_insertion_order": True}
_CHUNK_BYTES = 24 << 20
# A trace's number is its file's, shifted by this, plus its record.
_RECORD_BITS = 40
_KEY = ["source", "record", "step", "device", "row", "node_name"]
_COLUMNS = {
    "nodes": [*_KEY, "name", "op", "kind", "duplicate", "start_ns", "duration_ns"],
    "allocations": [*_KEY, "allocator", "time_ns", "bytes"],
}
_GRAPH_COLUMNS = ["timeline_label", "scheduled_ns"]
# On a GPU's executor lane, a row times the launch of the kernels and not their run.
_IS_DISPATCH = "kind = 'op' and contains(lower(device), 'gpu:')"


def ranked(query: str, keys: str) -> str:
    """For a query with `keys` and `value`: each distinct value, its rank from 0, and the count `n`.

    DuckDB's own quantiles hold every value in memory, while this can spill.
    """
    return f"""(
        select {keys}, value,
            sum(copies) over (partition by {keys} order by value) - copies as rank,
            sum(copies) over (partition by {keys}) as n
        from (
            select {keys}, value, count(*) as copies from ({query})
            where value is not null group by all
        )
    )"""


def at_rank(rank: str) -> str:
    """An aggregate over `ranked`: the value at this rank."""
    return f"max(value) filter (where rank <= {rank})"


def quantile(share: float) -> str:
    """An aggregate over `ranked`, which interpolates between the two nearest values."""
    position = f"({share} * (n - 1))"
    low, high = at_rank(f"floor({position})"), at_rank(f"ceil({position})")
    return f"({low} + ({high} - {low})::double * any_value({position} - floor({position})))"


def tidy(number: float) -> float:
    """An int where the number is whole, so that JSON has no `.0`."""
    return int(number) if math.isfinite(number) and number == int(number) else number


class Store:
    """Use `Store.of`."""

    def __init__(self, connection: Any) -> None:
        self._connection = connection
        self._sources: dict[str, int] = {}

    @classmethod
    @contextmanager
    def of(cls, input: Input, *, allocations: bool = False, graph: bool = False) -> Iterator[Store]:
        """Raises `tfwire.Error` if no row is selected."""
        duckdb = require("duckdb", "an analysis")
        columns = {"nodes": _COLUMNS["nodes"] + _GRAPH_COLUMNS * graph}
        columns |= {"allocations": _COLUMNS["allocations"]} if allocations else {}
        with (
            tempfile.TemporaryDirectory(prefix="tfwire-") as directory,
            closing(
                duckdb.connect(str(Path(directory, "rows.duckdb")), config=_SETTINGS)
            ) as connection,
        ):
            store = cls(connection)
            store.run("set enable_progress_bar = false")
            has_rows = store._load(input, columns)
            if not store.one("select exists (from rows)")[0]:
                raise input.nothing_selected(has_rows)
            store._time_steps()
            yield store

    def run(self, query: str, *parameters: Any) -> list[Any]:
        """Users' text goes in `parameters`, never into the query."""
        return list(self._connection.execute(query, parameters).fetchall())

    def one(self, query: str, *parameters: Any) -> Any:
        return self.run(query, *parameters)[0]

    def origin(self, trace: int) -> tuple[str, int]:
        """The source and record of a trace."""
        return list(self._sources)[trace >> _RECORD_BITS], trace & (1 << _RECORD_BITS) - 1

    def _insert(self, input: Input, table: str, names: list[str], batches: list[Any]) -> None:
        pa = require("pyarrow", "an analysis")
        files = [
            self._sources.setdefault(b["source"][0].as_py(), len(self._sources)) for b in batches
        ]
        repeated = [pa.repeat(file, len(batch)) for file, batch in zip(files, batches, strict=True)]
        chunk = arrow_table(names, batches).append_column(
            "file", pa.chunked_array(repeated, pa.int64())
        )
        self._connection.register("chunk", chunk)
        trace = f"(file << {_RECORD_BITS}) + record as trace"
        if table == "nodes":
            columns = f"""{trace}, * exclude (file, source, record, node_name, name),
                coalesce(name, node_name) as name,
                if({_IS_DISPATCH}, 'dispatch', kind) as category"""
        else:
            columns = f"{trace}, * exclude (file, source, record, step)"
        spans = (
            f"step between {min(r[0], r[-1])} and {max(r[0], r[-1])}"
            f" and (step::hugeint - ({r[0]})) % ({r.step}) = 0"
            for r in input.steps or ()
            if r
        )
        wanted = "true" if input.steps is None else " or ".join([*spans, "false"])
        self.run(f"create table if not exists all_{table} as select {columns} from chunk limit 0")
        self.run(f"insert into all_{table} select {columns} from chunk where {wanted}")
        self._connection.unregister("chunk")

    def _load(self, input: Input, columns: dict[str, list[str]]) -> bool:
        pa = require("pyarrow", "an analysis")
        waiting: dict[str, list[Any]] = {table: [] for table in columns}
        size = 0

        def flush() -> None:
            for table, batches in waiting.items():
                self._insert(input, table, columns[table], batches)
                batches.clear()

        for table, batch in input.batches(columns):
            waiting[table].append(pa.record_batch(batch))
            # A small batch costs far more than its buffers.
            size += waiting[table][-1].nbytes + 8192
            if size >= _CHUNK_BYTES:
                flush()
                size = 0
        flush()
        self.run("set variable device_pattern = ?", input.device)
        self.run("set variable node_pattern = ?", input.node)
        on_device, is_node = (
            f"regexp_matches({column}, getvariable('{variable}'))" if input.has_filters else "true"
            for column, variable in (("device", "device_pattern"), ("name", "node_pattern"))
        )
        self.run(f"create view rows as from all_nodes where {on_device} and {is_node}")
        self.run("create view counted as from rows where not duplicate")
        if "allocations" in columns:
            self.run(f"create view allocations as from all_allocations where {on_device}")
        return bool(self._sources)

    def _time_steps(self) -> None:
        """A step's clock is that of its median op. It is sought only where starts lie far apart."""
        starts = f"""
            select trace, start_ns as value from all_nodes join (
                select trace, bool_or(kind = 'op' and start_ns is not null) as has_ops
                from all_nodes
                group by trace having max(start_ns)::hugeint - min(start_ns) > {DAY_NS}
            ) using (trace) where kind = 'op' or not has_ops"""
        self.run(f"""
            create table steps as
            with clocks as (
                select trace, {at_rank("(n - 1) // 2")} as middle
                from {ranked(starts, "trace")} group by trace
            ), placed as (
                select trace, step, start_ns,
                    start_ns::hugeint + coalesce(duration_ns, 0) as end_ns,
                    start_ns is not null
                    and (middle is null or abs(start_ns::hugeint - middle) <= {DAY_NS}) as on_clock
                from all_nodes left join clocks using (trace)
            )
            select trace, any_value(step) as step, min(start_ns) filter (on_clock) as first_ns,
                max(end_ns) filter (on_clock) - first_ns as wall_ns,
                count(*) filter (not on_clock) as off_clock
            from placed group by trace""")
        if count := self.one("select sum(off_clock) from steps")[0]:
            warn(off_clock_warning(count))
