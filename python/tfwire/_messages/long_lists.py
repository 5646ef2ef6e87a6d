"""Repeated scalars that are too many to keep as Python objects."""

from __future__ import annotations

import operator
import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate, chain
from typing import Any

from tfwire._backend import primitives
from tfwire._messages.containers import FrozenList, ListLike
from tfwire._schema.descriptors import FieldDescriptor
from tfwire._schema.wire import I32, I64, LEN, VARINT, fields, write_varint
from tfwire._structs import NamedTuple

# Small enough that an index is cheap, and large enough that the list of blocks is.
_BLOCK_BYTES = 2048
_FIXED_BYTES = {I32: 4, I64: 8}
_CONTINUING_BYTES = bytes(range(0x80, 0x100))
_last_byte: Any = re.compile(rb"[\0-\x7f]").search


class _Block(NamedTuple):
    """A range that holds `size` values: part of a packed run, or whole fields of the message."""

    start: int
    end: int
    size: int
    is_packed: bool


def _packed_blocks(wire_type: int, data: bytes, start: int, end: int) -> Iterator[_Block]:
    while start < end:
        stop = min(start + _BLOCK_BYTES, end)
        if wire_type == VARINT:
            stop = _last_byte(data, stop - 1).end()
            size = len(data[start:stop].translate(None, _CONTINUING_BYTES))
        else:
            size = (stop - start) // _FIXED_BYTES[wire_type]
        yield _Block(start, stop, size, is_packed=True)
        start = stop


def _blocks(field: FieldDescriptor, data: bytes, at: int, end: int) -> Iterator[_Block]:
    packed_tag = field.number << 3 | LEN if field.is_packed else None
    first, size = at, 0
    for tag, start, stop in fields(data, at, end):
        if size and stop - first > _BLOCK_BYTES:
            yield _Block(first, at, size, is_packed=False)
            size = 0
        first = first if size else at
        if tag == field._tag:
            size += 1
        elif tag == packed_tag and stop - first > _BLOCK_BYTES:
            yield from _packed_blocks(field._wire_type, data, start, stop)
        elif tag == packed_tag:
            size += sum(run.size for run in _packed_blocks(field._wire_type, data, start, stop))
        at = stop
    if size:
        yield _Block(first, end, size, is_packed=False)


class LongScalars(FrozenList):
    """A repeated field of numbers, strings or bytes, which is decoded a block at a time."""

    __slots__ = ("_blocks", "_data", "_field", "_firsts", "_recent")

    def __init__(self, field: FieldDescriptor, data: bytes, start: int, end: int) -> None:
        self._field, self._data = field, data
        self._blocks = list(_blocks(field, data, start, end))
        self._firsts = list(accumulate((block.size for block in self._blocks), initial=0))
        self._recent: tuple[int, tuple[Any, ...]] = 0, ()

    def _decoded(self, block: _Block) -> Any:
        """The back end reads the values, from a message that holds this block alone."""
        field, data = self._field, self._data[block.start : block.end]
        if block.is_packed:
            data = write_varint(field.number << 3 | LEN) + write_varint(len(data)) + data
        return getattr(primitives.parse(field.containing_type._message_class, data), field.name)

    def _item(self, index: int) -> Any:
        first, values = self._recent
        if not 0 <= index - first < len(values):
            at = bisect_right(self._firsts, index) - 1
            first, values = self._recent = self._firsts[at], self._decoded(self._blocks[at])
        return values[index - first]

    def __len__(self) -> int:
        return self._firsts[-1]

    def __iter__(self) -> Iterator[Any]:
        return chain.from_iterable(map(self._decoded, self._blocks))

    def __getitem__(self, index: int | slice) -> Any:
        chosen = range(len(self))[index]
        return self._item(chosen) if isinstance(chosen, int) else tuple(map(self._item, chosen))

    def __eq__(self, other: Any) -> bool:
        if not isinstance(other, (list, tuple, ListLike)):
            return NotImplemented
        return len(self) == len(other) and all(map(operator.eq, self, other))  # type: ignore[arg-type]

    __hash__ = FrozenList.__hash__

    # A shorter field is a tuple.

    def __add__(self, other: Any) -> Any:
        return tuple(self) + (tuple(other) if isinstance(other, LongScalars) else other)

    def __radd__(self, other: Any) -> Any:
        return other + tuple(self)
