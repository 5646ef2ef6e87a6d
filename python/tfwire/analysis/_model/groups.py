"""The ways in which ops are listed together."""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter

from tfwire._engine.recording import Label
from tfwire._schema.rows import KINDS
from tfwire._structs import NamedTuple

UNKNOWN = "(unknown)"


class Way(NamedTuple):
    """What names a label's group, and the fields that this depends on besides the kind."""

    text: Callable[[Label], str | None]
    fields: tuple[str, ...]

    def name(self, label: Label) -> str:
        return UNKNOWN if (text := self.text(label)) is None else text


_WAYS = {
    "op": Way(attrgetter("op_type"), ("op",)),
    "node": Way(attrgetter("name"), ("name",)),
    "kernel": Way(attrgetter("kernel"), ("node_name",)),
    "source": Way(attrgetter("source"), ("source_file", "source_line")),
    "category": Way(lambda label: label.category or KINDS[label.kind], ()),
    "module": Way(attrgetter("module"), ("module",)),
}


def namer(by: str, depth: int) -> Way:
    """`depth` is that of scopes."""
    return _WAYS.get(by) or Way(lambda own: own.scope(depth), ("name", "node_name", "op", "line"))
