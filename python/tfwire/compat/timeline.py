"""Stands in for `tensorflow.python.client.timeline`."""

from __future__ import annotations

import io
import json
from array import array
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from tfwire._backend import primitives
from tfwire._containers.options import one_of
from tfwire._containers.pieces import Reporter
from tfwire._engine.batches import decoded, planned
from tfwire._engine.recording import Legend
from tfwire._formats.stepstats.objects import message_blocks
from tfwire._messages.classes import StepStats
from tfwire._messages.readable import as_message
from tfwire._schema.columns import Request
from tfwire._schema.rows import COPY, KERNEL, LATEST_NS, LONGEST_NS
from tfwire._sources.kinds import Messages
from tfwire._structs import NamedTuple
from tfwire.analysis._render.drawing import Board
from tfwire.compat._tensors import AllocationMaximum, Run, allocator_maximums
from tfwire.compat._trace import TensorFlowTrace

if TYPE_CHECKING:
    from tfwire._backend.reduce_seam import Rows

__all__ = ["AllocationMaximum", "StepStatsAnalysis", "Timeline"]

_TEXTS = ("device", "node_name", "name", "op", "kind", "inputs")


class _Formatter:
    def __init__(self, text: str) -> None:
        self._text = text

    def format_to_string(self, pretty: bool = False) -> str:
        """The trace as JSON."""
        return json.dumps(json.loads(self._text), indent=4) if pretty else self._text


class StepStatsAnalysis(NamedTuple):
    """`chrome_trace` has `format_to_string(pretty=False)`. The maximums are by allocator."""

    chrome_trace: _Formatter
    allocator_maximums: dict[str, AllocationMaximum]


def _column(values: Iterable[int]) -> bytes:
    return array("q", values).tobytes()


def _within(micros: int, most: int) -> int:
    return min(max(micros, 0), most)


class _Step:
    """Every row, in the message's order, with the microseconds that timeline.py reads."""

    def __init__(self, stats: Any, op_time: str) -> None:
        one_of("op_time", op_time, ("schedule", "gpu", "all"))
        self._stats, self._legend = stats, Legend(primitives.Names(), {})
        self._nodes = [node for device in stats.dev_stats for node in device.node_stats]
        request = Request.of({"nodes": _TEXTS}, self._legend.names)
        units = planned(message_blocks(Messages("<messages>", [stats])), request, 1)
        batches = [batch.rows for batch in decoded(units, request, Reporter(False), 1)]
        self._texts = {name: b"".join(each[name] for each in batches) for name in _TEXTS}
        self._labels = list(
            map(self._legend.__getitem__, self._legend.catalog.add_labels(self._texts))
        )
        self._legend.catalog.add_tracks(self._texts)
        self._legend.explain()
        self._starts = [_within(node.all_start_micros, LATEST_NS) for node in self._nodes]
        durations = (_within(node.all_end_rel_micros, LONGEST_NS) for node in self._nodes)
        self._ends = list(map(int.__add__, self._starts, durations))
        if op_time != "schedule":
            self._add_gpu_time(op_time)

    def _rows(self, order: Sequence[int]) -> Rows:
        texts = {name: memoryview(ids).cast("q") for name, ids in self._texts.items()}
        columns = {name: _column(map(ids.__getitem__, order)) for name, ids in texts.items()}
        columns["start_ns"] = _column(self._starts[at] for at in order)
        columns["duration_ns"] = _column(self._ends[at] - self._starts[at] for at in order)
        return primitives.Rows(self._legend.catalog, columns)

    def _add_gpu_time(self, op_time: str) -> None:
        """Stretches each op to the end of its kernels; for "gpu", it also starts with the first."""
        starts, ends, started = self._starts, self._ends, set()
        order = sorted(range(len(starts)), key=starts.__getitem__)
        for op, kernel in ((order[a], order[b]) for a, b in self._rows(order).edges()):
            if self._labels[kernel].kind in (KERNEL, COPY):
                if op_time == "gpu" and op not in started:
                    starts[op] = starts[kernel]
                ends[op] = max(ends[op], ends[kernel])
                started.add(op)

    def _draw_memory(self, trace: TensorFlowTrace) -> None:
        changes: dict[tuple[str, str], Counter[int]] = {}
        for device in self._stats.dev_stats:
            for used in (used for node in device.node_stats for used in node.memory):
                for record in used.allocation_records:
                    sums = changes.setdefault((device.device, used.allocator_name), Counter())
                    sums[_within(record.alloc_micros, LATEST_NS)] += record.alloc_bytes
        for (device, allocator), sums in changes.items():
            exact = accumulate(map(sums.__getitem__, times := sorted(sums)))
            levels = (min(max(level, -LATEST_NS), LATEST_NS) for level in exact)
            trace.add_levels(device, allocator, _column(times), _column(levels))

    def drawn(self, dataflow: bool, memory: bool) -> str:
        text, devices = io.BytesIO(), [device.device for device in self._stats.dev_stats]
        trace, rows = (
            TensorFlowTrace(text.write, self._legend, devices),
            self._rows(range(len(self._nodes))),
        )
        # A step that spans all time has no row on another clock.
        step = {"rows": len(rows), "wall_ns": LATEST_NS} | dict.fromkeys(
            ("source", "record", "step", "start_ns"), 0
        )
        rows.divide({name: _column([value]) for name, value in step.items()}, [0], False)
        boards = {id: Board(self._legend.tracks[id].device) for id in rows.select(1).tracks}
        trace.add_rows(rows, boards, dataflow)
        if memory:
            self._draw_memory(trace)
        trace.finish()
        return text.getvalue().decode()

    def runs(self) -> Sequence[Run]:
        rows = zip(self._nodes, self._starts, self._ends, self._labels, strict=True)
        return [Run(node, start, end, label.inputs) for node, start, end, label in rows]


class Timeline:
    """One StepStats, ours or Google's, as a Chrome trace. `graph` is ignored, as in TensorFlow."""

    def __init__(self, step_stats: Any, graph: object = None) -> None:
        self._stats = as_message(StepStats.DESCRIPTOR, step_stats)

    def generate_chrome_trace_format(
        self, show_dataflow: bool = True, show_memory: bool = False, op_time: str = "schedule"
    ) -> str:
        """The trace as JSON.

        Args:
            show_dataflow: Draws arrows from producers to consumers.
            show_memory: Draws the memory in use, from the allocation records.
            op_time: What an op's slice spans. "schedule": its time on the executor. "gpu": its
                kernels. "all": from the start of the first to the end of the second.
        """
        return _Step(self._stats, op_time).drawn(show_dataflow, show_memory)

    def analyze_step_stats(
        self, show_dataflow: bool = True, show_memory: bool = True, op_time: str = "schedule"
    ) -> StepStatsAnalysis:
        """The trace and, with `show_memory`, TensorFlow's estimate of each allocator's peak.

        That estimate leaves out scratch space. `tfwire.analysis.memory` gives the recorded peak.
        """
        step = _Step(self._stats, op_time)
        maximums = allocator_maximums(step.runs()) if show_memory else {}
        return StepStatsAnalysis(_Formatter(step.drawn(show_dataflow, show_memory)), maximums)
