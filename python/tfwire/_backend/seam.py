"""What a back end supplies. `pure` is checked against this, and `tfwire._native` against `pure`.

This is for type checkers, and is not imported at run time.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, Protocol


class MessagePrimitives(Protocol):
    """Views over validated bytes. A message type is given by its position in the schema."""

    def make_classes(self, hooks: Any) -> list[Any]: ...
    def parse(self, position: int, data: bytes) -> Any: ...
    def encoded(self, message: Any) -> bytes: ...
    def present(self, message: Any) -> int: ...
    def parse_text(self, position: int, text: str) -> tuple[bytes, list[str]] | None: ...
    def parse_json(self, position: int, text: str) -> tuple[bytes, list[str]] | None: ...


class ContainerPrimitives(Protocol):
    """Checksums, framing and compression."""

    def masked_crc(self, data: bytes) -> int: ...
    def find_header(self, data: bytes, at: int) -> int | None: ...
    def frame(
        self, data: bytes, at: int, framing: str, limit: int, most: int
    ) -> tuple[int, int, int, int]: ...
    def ZstdDecompressor(self) -> Any: ...
    def ZstdCompressor(self) -> Any: ...


class ColumnPrimitives(Protocol):
    """From records to column batches."""

    def unpack(
        self, data: bytes, records: tuple[int, int, int], framing: str, message: str, guess: bool
    ) -> tuple[
        list[tuple[Any, int, tuple[int, str, float] | None]],
        int,
        int,
        int,
        tuple[int, int, int] | None,
    ]: ...
    def Tabulator(
        self, table: str, names: Sequence[str], source: str, steps: Sequence[Any]
    ) -> Iterator[Any]: ...
    def export_stream(self, table: str, names: Sequence[str], batches: Iterator[Any]) -> Any: ...
    def draw_step(
        self,
        rows: list[Any],
        lanes: list[str],
        details: list[str],
        origin: int,
        step: int,
        first_arrow: int | None,
    ) -> tuple[str, int] | None: ...


class Primitives(MessagePrimitives, ContainerPrimitives, ColumnPrimitives, Protocol):
    """All that exists in both back ends."""
