"""The seam between a format and the engine.

A format plans units for a block, and the engine decodes them on its threads. Taken in order, the
units of a source give each table's rows step by step. A batch of `steps` comes after every row of
its steps, and before any row of a later one, and its `rows` counts each step's rows of `nodes`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from tfwire._containers.pieces import Loss, SkippedName
from tfwire._structs import NamedTuple

if TYPE_CHECKING:
    from tfwire._formats.steps import Step


class Unpacked(NamedTuple):
    """What a run of good records held."""

    steps: list[Step]
    # How many RunMetadata had no StepStats.
    untimed: int
    # The records, with their framing, in the block's data.
    span: slice
    # What the writer says that it dropped.
    losses: Sequence[SkippedName] = ()


class Batch(NamedTuple):
    """Some rows of a table, in the form that the `Request` asked for."""

    table: str
    rows: Any


class Unit(NamedTuple):
    """Work that can be done on any thread. It holds about `size` bytes of input."""

    size: int
    decode: Callable[[], Iterator[Batch | Loss]]
    # Whether it gives whole steps, and whether no later unit has more of their time line.
    is_whole: bool = False
    is_last: bool = False
