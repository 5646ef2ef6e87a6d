"""tfwire's Chrome trace, in the words of TensorFlow's timeline.py, which scripts filter by."""

from __future__ import annotations

from collections.abc import Callable
from json.encoder import encode_basestring_ascii as _quote

from tfwire._formats import naming
from tfwire.analysis._chrome import ChromeTrace
from tfwire.analysis._graph import Vocabulary
from tfwire.analysis._lanes import Lanes


class TensorFlowTrace(ChromeTrace):
    """Times are whole microseconds since the epoch, and processes are numbered as TensorFlow's are.

    Scripts that merge steps count on both.
    """

    _OPENING = '{"traceEvents":['
    _STEP = ""
    _TICK_NS = 1000
    _ARROW_START, _ARROW_END = '"ph":"s"', '"ph":"t"'

    def __init__(
        self,
        write: Callable[[str], object],
        words: Vocabulary,
        devices: list[str],
        has_arrows: bool,
    ) -> None:
        super().__init__(write, words, 0, has_arrows)
        kinds = ("Compute", "Tensors")
        processes = ["Allocators", *(f"{device} {kind}" for device in devices for kind in kinds)]
        self.emit(map(self._process, range(len(processes)), processes))
        for index, device in enumerate(words.names.intern(devices)):
            self._tracks[device] = 2 * index + 1, Lanes()

    def _describe(self, *ids: int) -> str:
        name, op, kind, inputs, _ = map(self._words.names.__getitem__, ids)
        if kind == "transfer":
            name = op = "RecvTensor"
        op = _quote(op or "unknown")
        listed = [f',"input{n}":{_quote(each)}' for n, each in enumerate(naming.inputs(inputs))]
        return f'"name":{op},"cat":"Op","args":{{"name":{_quote(name)},"op":{op}{"".join(listed)}'

    def _arrow_title(self, producer: int) -> str:
        return f'"name":{_quote(self._words.names[producer])},"cat":"DataFlow"'

    def _counter(self, allocator: str) -> tuple[str, str]:
        return "Memory", allocator
