"""A timeline as Chrome's JSON."""

from __future__ import annotations

from collections.abc import Iterable
from json.encoder import encode_basestring_ascii as quote

from tfwire._engine.recording import Label
from tfwire._schema.rows import Style
from tfwire.analysis._render.drawing import Drawing, Look


class Chrome(Drawing):
    """Every event but the first, which names a process, follows a comma."""

    STYLE = Style()
    _OPENING = '{"displayTimeUnit":"ns","traceEvents":['

    def _begin(self) -> None:
        self._emit(self._OPENING.encode())
        self._separator = "\n"

    def _looks(self, looks: Iterable[Look]) -> list[bytes]:
        """Each has its arguments left open, for the step."""
        texts = []
        for title, category, arguments in looks:
            listed = ""
            for key, value in arguments.items():
                listed += f',"{key}":{quote(value) if isinstance(value, str) else "true"}'
            texts.append(f'"name":{quote(title)},"cat":"{category}","args":{{{listed[1:]}'.encode())
        return texts

    def _arrow_titles(self, labels: list[Label]) -> list[bytes]:
        return [b'"name":"input","cat":"flow"'] * len(labels)

    def _name(self, what: str, where: str, name: str) -> None:
        event = f'{{"ph":"M","name":"{what}_name",{where},"args":{{"name":{quote(name)}}}}}'
        self._emit(f"{self._separator}{event}".encode())
        self._separator = ",\n"

    def _add_process(self, pid: int, name: str) -> None:
        """A name must not be one of those by which timeline.py's output is recognised."""
        is_taken = name == "Allocators" or name.endswith(" Compute")
        self._name("process", f'"pid":{pid}', f"{name} (device)" if is_taken else name)

    def _add_lane(self, pid: int, id: int, depth: int, name: str | None) -> bytes:
        where = f'"pid":{pid},"tid":{depth + 1 if name is None else id}'
        if name is not None:
            self._name("thread", where, name)
        return where.encode()

    def _counter_words(self, allocator: str) -> tuple[str, str]:
        """Its category, and its series."""
        return "memory", "bytes"

    def _counter(self, pid: int, allocator: str) -> tuple[bytes, bytes]:
        category, series = self._counter_words(allocator)
        opening = f',\n{{"ph":"C","name":{quote(allocator)},"cat":"{category}","pid":{pid},"ts":'
        return opening.encode(), f',"args":{{{quote(series)}:'.encode()

    def finish(self) -> None:
        self._emit(b"\n]}\n")
