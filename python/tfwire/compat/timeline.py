"""Stands in for `tensorflow.python.client.timeline`."""

from __future__ import annotations

import io
from contextlib import suppress
from functools import partial
from typing import Any

from tfwire._containers.options import one_of
from tfwire._errors import Error
from tfwire._messages.classes import StepStats
from tfwire._messages.readable import as_message
from tfwire.analysis._graph import Graph, Rows, Vocabulary
from tfwire.analysis._selection import Input
from tfwire.analysis._timeline import write_timeline

__all__ = ["Timeline"]


def _with_gpu_time(op_time: str, rows: Rows, words: Vocabulary) -> tuple[list[int], list[int]]:
    """Stretches each op to the end of its kernels; for "gpu", it also starts with the first."""
    starts, ends, started = list(rows.start), list(rows.end), set()
    kernels = (index for index, kind in enumerate(rows.kind) if kind in words.on_gpu)
    for op, kernel in Graph(rows, words).edges(kernels):
        if op_time == "gpu" and op not in started:
            starts[op] = rows.start[kernel]
        ends[op] = max(ends[op], rows.end[kernel])
        started.add(op)
    return starts, ends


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
        one_of("op_time", op_time, ("schedule", "gpu", "all"))
        text, input = io.StringIO(), Input(self._stats, {})
        retime = None if op_time == "schedule" else partial(_with_gpu_time, op_time)
        # As in TensorFlow, a step with no rows gives a trace with no events.
        with suppress(Error):
            write_timeline(
                input, text.write, dataflow=show_dataflow, memory=show_memory, retime=retime
            )
        return text.getvalue()
