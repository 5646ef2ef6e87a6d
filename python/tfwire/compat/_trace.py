"""tfwire's Chrome trace, in the words of TensorFlow's timeline.py, which scripts filter by."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from json.encoder import encode_basestring_ascii as quote

from tfwire._engine.recording import Label, Legend
from tfwire._schema.rows import TRANSFER, Style
from tfwire.analysis._render.chrome import Chrome
from tfwire.analysis._render.drawing import Look


class TensorFlowTrace(Chrome):
    """Times are whole microseconds since the epoch, and processes are numbered as TensorFlow's are.

    Scripts that merge steps count on both.
    """

    STYLE = Style(has_steps=False, has_micros=True, arrow_end='"ph":"t"')
    _OPENING = '{"traceEvents":['

    def __init__(
        self, write: Callable[[bytes], object], legend: Legend, devices: list[str]
    ) -> None:
        super().__init__(write, legend, 0)
        kinds = ("Compute", "Tensors")
        processes = ["Allocators", *(f"{device} {kind}" for device in devices for kind in kinds)]
        for pid, name in enumerate(processes):
            self._name("process", f'"pid":{pid}', name)
        self._pids = {device: 2 * index + 1 for index, device in enumerate(devices)}

    def _look(self, label: Label) -> Look:
        op = label.op_type or "unknown"
        inputs = {f"input{at}": each for at, each in enumerate(label.inputs)}
        return op, "Op", {"name": op if label.kind == TRANSFER else label.name, "op": op, **inputs}

    def _arrow_titles(self, labels: Iterable[Label]) -> list[bytes]:
        return [f'"name":{quote(label.name)},"cat":"DataFlow"'.encode() for label in labels]

    def _counter_words(self, allocator: str) -> tuple[str, str]:
        return "Memory", allocator
