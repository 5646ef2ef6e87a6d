"""What a back end supplies. `pure` is checked against this, and `tfwire._native` against `pure`.

This is for type checkers, and is not imported at run time.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, Protocol


class MessagePrimitives(Protocol):
    """Views over validated bytes. A result of None leaves the work to `tfwire._messages`."""

    def make_classes(self, hooks: Any) -> list[Any]: ...
    def parse(self, cls: Any, data: bytes) -> Any: ...
    def encoded(self, message: Any) -> bytes: ...
    def present(self, message: Any) -> int: ...
    def canonical(self, message: Any) -> bytes | None: ...
    def equal(self, first: Any, second: Any) -> bool | None: ...
    def print_text(self, message: Any, as_one_line: bool) -> str | None: ...
    def print_json(
        self, message: Any, indent: int | None, proto_names: bool, enum_numbers: bool
    ) -> str | None: ...
    def parse_text(
        self, cls: Any, text: str, old_names: dict[str, int], skipped: set[str] | None
    ) -> bytes | None: ...
    def parse_json(
        self, cls: Any, text: str, old_names: dict[str, int], skipped: set[str] | None
    ) -> bytes | None: ...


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
