"""Stands in for `tensorflow.python.client.timeline`."""

from __future__ import annotations

import io
import json
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from tfwire._backend import primitives
from tfwire._containers.options import one_of
from tfwire._formats import naming
from tfwire._messages.classes import StepStats
from tfwire._messages.readable import as_message
from tfwire.analysis._graph import Graph, Rows, Vocabulary
from tfwire.analysis._selection import Input
from tfwire.compat._tensors import AllocationMaximum, Run, allocator_maximums
from tfwire.compat._trace import TensorFlowTrace

__all__ = ["AllocationMaximum", "StepStatsAnalysis", "Timeline"]

_TEXTS = Rows._fields[2:]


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


def _by_start(rows: Rows) -> tuple[Rows, list[int]]:
    order = sorted(range(len(rows.start)), key=rows.start.__getitem__)
    return Rows(*([column[index] for index in order] for column in rows)), order


class _Step:
    """Every row, in the message's order, with the times that timeline.py reads."""

    def __init__(self, stats: Any, op_time: str) -> None:
        one_of("op_time", op_time, ("schedule", "gpu", "all"))
        self._stats, self._words = stats, Vocabulary(primitives.Names())
        self._nodes = [node for device in stats.dev_stats for node in device.node_stats]
        texts = {name: list[int]() for name in (*_TEXTS, "node_name")}
        wanted = {"nodes": list(texts), "steps": ["rows"]}
        for group in Input(stats, {}).step_groups(wanted, self._words.names):
            for name, column in texts.items():
                column += memoryview(group["nodes"][name]).cast("q")
        pairs = zip(texts["name"], texts["node_name"], strict=True)
        texts["name"] = [name or own for name, own in pairs]
        starts = [1000 * node.all_start_micros for node in self._nodes]
        durations = [1000 * node.all_end_rel_micros for node in self._nodes]
        ends = list(map(int.__add__, starts, durations))
        self._rows = Rows(starts, ends, *map(texts.__getitem__, _TEXTS))
        if op_time != "schedule":
            self._add_gpu_time(starts, ends, op_time)

    def _add_gpu_time(self, starts: list[int], ends: list[int], op_time: str) -> None:
        """Stretches each op to the end of its kernels; for "gpu", it also starts with the first."""
        (rows, order), started = _by_start(self._rows), set()
        kernels = (index for index, kind in enumerate(rows.kind) if kind in self._words.on_gpu)
        for op, kernel in Graph(rows, self._words).edges(kernels):
            if op_time == "gpu" and op not in started:
                starts[order[op]] = rows.start[kernel]
            ends[order[op]] = max(ends[order[op]], rows.end[kernel])
            started.add(op)

    def _draw_memory(self, trace: TensorFlowTrace) -> None:
        changes: dict[tuple[int, str], Counter[int]] = {}
        for device, node in zip(self._rows.device, self._nodes, strict=True):
            for used in node.memory:
                for record in used.allocation_records:
                    sums = changes.setdefault((device, used.allocator_name), Counter())
                    sums[1000 * record.alloc_micros] += record.alloc_bytes
        for (device, allocator), sums in changes.items():
            times = sorted(sums)
            levels = zip(times, accumulate(map(sums.__getitem__, times)), strict=True)
            trace.add_levels(device, self._words.names.intern([allocator])[0], levels)

    def drawn(self, dataflow: bool, memory: bool) -> str:
        text, devices = io.StringIO(), [device.device for device in self._stats.dev_stats]
        trace = TensorFlowTrace(text.write, self._words, devices, dataflow)
        trace.add_step(0, _by_start(self._rows)[0], [0] * len(self._nodes))
        if memory:
            self._draw_memory(trace)
        trace.finish()
        return text.getvalue()

    def runs(self) -> Sequence[Run]:
        rows, names = self._rows, self._words.names
        return [
            Run(node, start // 1000, end // 1000, naming.inputs(names[inputs]))
            for node, start, end, inputs in zip(self._nodes, *rows[:2], rows.inputs, strict=True)
        ]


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
