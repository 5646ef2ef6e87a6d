"""What a back end supplies. `pure` is checked against this, and `tfwire._native` against `pure`.

This is for type checkers, and is not imported at run time.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

from tfwire._backend.profile_seam import ProfilePrimitives
from tfwire._backend.reduce_seam import ReducePrimitives
from tfwire._schema.columns import Request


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


class Framed(Protocol):
    """Good records that follow one another."""

    @property
    def end(self) -> int: ...
    @property
    def records(self) -> int: ...
    @property
    def stop(self) -> int:
        """Why they end: one of the constants in `_schema.records`."""

    @property
    def size(self) -> int:
        """The size of the record at `end`, or the least that it can be."""


class ContainerPrimitives(Protocol):
    """Checksums, framing and compression."""

    def blank_bytes(self, size: int) -> bytes:
        """Zeros that are about to be written over, on huge pages where the system has them."""

    def release_memory(self) -> None:
        """Gives the pages that the back end has freed to the system, and so to Python."""

    def masked_crc(self, data: bytes) -> int: ...
    def find_header(self, data: bytes, at: int) -> int | None: ...
    def frame(
        self, data: bytes, at: int, framing: str, limit: int, most: int, threads: int = 1
    ) -> Framed:
        """Checks up to `most` records from `at`, each with a payload of at most `limit` bytes."""

    def Decompressor(self, codec: str) -> Any:
        """For one member, as in `compression.zstd`. It raises ValueError for a corrupt one."""

    def ZstdCompressor(self) -> Any: ...


class Names(Protocol):
    """Texts that many threads add to. Ids count from 1, in no fixed order; 0 stands for None."""

    def __len__(self) -> int: ...
    def __getitem__(self, id: int) -> Any: ...
    def find(self, text: str) -> int:
        """The id of a text, or 0 if it has none."""

    def intern(self, texts: Sequence[str | None]) -> list[int]: ...
    def numbers(self, column: Any) -> bytes:
        """A `pyarrow.Array` in the form that a `Request` with these names asks for."""


class ColumnPrimitives(Protocol):
    """Batches, whatever format fills them."""

    def Names(self) -> Names: ...
    def make_batch(self, request: Request, table: str, columns: dict[str, list[Any]]) -> Any:
        """A batch of a wanted table, from lists of one length. A column that is absent is null."""

    def export_stream(self, table: str, fields: dict[str, str], batches: Iterator[Any]) -> Any:
        """An `arrow_array_stream` capsule that pulls from an iterator of batches."""


class Records(Protocol):
    """Records that `frame` has checked, as a `Block` describes them."""

    @property
    def data(self) -> bytes: ...
    @property
    def start(self) -> int: ...
    @property
    def end(self) -> int: ...
    @property
    def records(self) -> int: ...
    @property
    def framing(self) -> str: ...
    @property
    def message(self) -> str: ...
    @property
    def guess(self) -> bool: ...


class Origin(Protocol):
    """Where some traces came from, as `_formats.stepstats.blocks.Origin` describes it."""

    @property
    def source(self) -> str: ...
    @property
    def run(self) -> str: ...
    @property
    def record(self) -> int: ...
    @property
    def steps(self) -> list[int]: ...


class Fault(Protocol):
    """A flaw, its position, and the position after its record."""

    @property
    def flaw(self) -> int: ...
    @property
    def at(self) -> int: ...
    @property
    def after(self) -> int: ...


class Label(Protocol):
    """What an event says about its trace."""

    @property
    def step(self) -> int: ...
    @property
    def tag(self) -> str: ...
    @property
    def wall_time(self) -> float: ...
    @property
    def is_counted(self) -> bool:
        """Whether its writer knew no step, and so counted the traces."""


class Times(Protocol):
    """Each trace's number of rows, and the arguments of `clock.is_plain`."""

    @property
    def rows(self) -> list[int]: ...
    @property
    def first_starts(self) -> list[int]: ...
    @property
    def last_starts(self) -> list[int]: ...
    @property
    def last_ends(self) -> list[int]: ...
    @property
    def shortest(self) -> list[int]: ...


class Walk(Protocol):
    """Each item is a bounded batch of each wanted table that has more rows."""

    def __iter__(self) -> Iterator[dict[str, Any]]: ...
    def is_sound(self) -> bool:
        """After the first item, whether all that was deferred has proved valid."""

    def times(self) -> Times:
        """After the last item of a walk that `is_timed`."""


class Traces(Protocol):
    """The validated StepStats in some records, up to the first bad one."""

    @property
    def end(self) -> int:
        """The position after the good records."""

    @property
    def count(self) -> int:
        """How many records were good."""

    @property
    def untimed(self) -> int:
        """How many RunMetadata had no StepStats."""

    @property
    def fault(self) -> Fault | None: ...
    def __len__(self) -> int: ...
    def records(self, first: int) -> list[int]:
        """Each trace's record, counting from `first`."""

    def labels(self) -> Sequence[Label]:
        """One for each trace of an event file, and otherwise none."""

    def messages(self) -> list[Any]: ...
    def has_profile(self) -> bool:
        """Whether the first node of any trace says that it was made from a profile."""

    def parts(self) -> Sequence[object]:
        """Ranges of the nodes, which threads can walk side by side."""

    def walk(
        self, request: Request, origin: Origin, part: object = None, is_timed: bool = False
    ) -> Walk: ...


class SeenSteps(Protocol):
    """A digest of each step's bytes, and the first file that had it. Any thread may add."""

    def add(self, traces: Any, file: int) -> list[int]:
        """The places of the records all of whose steps another file had."""


class StepStatsPrimitives(Protocol):
    """The StepStats format."""

    def SeenSteps(self) -> SeenSteps: ...
    def unpack(self, block: Records, threads: int, defers: bool = False) -> Traces:
        """With `defers`, the devices may be left for a walk to validate as it reads them."""


class ParquetEncoder(Protocol):
    """One file of a table."""

    def add(self, batches: list[Any]) -> None: ...
    def finish(self, notes: dict[str, str]) -> bytes: ...


class DatasetPrimitives(Protocol):
    """Writing Parquet."""

    def crc32(self, data: bytes, start: int, end: int, before: int) -> int: ...
    def describe_batch(self, batch: Any) -> tuple[str | None, int, int, tuple[int, int] | None]:
        """Its first `source`, its rows, about its bytes, and for `steps` their `Segment.span`."""

    def ParquetEncoder(self, table: str, fields: dict[str, str]) -> ParquetEncoder: ...


class Primitives(
    MessagePrimitives,
    ContainerPrimitives,
    ColumnPrimitives,
    StepStatsPrimitives,
    ProfilePrimitives,
    ReducePrimitives,
    DatasetPrimitives,
    Protocol,
):
    """All that exists in both back ends."""
