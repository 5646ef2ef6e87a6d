"""Stands in for `tensorflow.python.client.timeline`."""

from __future__ import annotations

import io
from contextlib import suppress
from typing import Any

from tfwire._containers.options import one_of
from tfwire._errors import Error
from tfwire._messages.classes import StepStats
from tfwire._messages.readable import as_message
from tfwire.analysis._rows import Graph, Row
from tfwire.analysis._selection import Input
from tfwire.analysis._timeline import write_timeline

__all__ = ["Timeline"]


def _with_gpu_time(rows: list[Row], op_time: str) -> list[Row]:
    """Stretches each op to the end of its kernels; for "gpu", it also starts with the first."""
    retimed, started = list(rows), set()
    kernels = (index for index, row in enumerate(rows) if row.kind in ("kernel", "copy"))
    for launcher, index in Graph(rows).edges(kernels):
        op, kernel = retimed[launcher], rows[index]
        start = kernel.start if op_time == "gpu" and launcher not in started else op.start
        retimed[launcher] = op._replace(start=start, end=max(op.end, kernel.end))
        started.add(launcher)
    return sorted(retimed, key=lambda row: row.start)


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
        retime = None if op_time == "schedule" else lambda rows: _with_gpu_time(rows, op_time)
        # As in TensorFlow, a step with no rows gives a trace with no events.
        with suppress(Error):
            write_timeline(
                input, text.write, dataflow=show_dataflow, memory=show_memory, retime=retime
            )
        return text.getvalue()
