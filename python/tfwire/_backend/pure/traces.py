"""Validated StepStats, and the walks that fill tables from them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

from tfwire._backend.pure import rows
from tfwire._backend.pure.columns import make_batch
from tfwire._backend.pure.devices import describe
from tfwire._backend.pure.envelope import Label, traces_of
from tfwire._schema.columns import Request
from tfwire._schema.records import PROFILE_MARK, payload
from tfwire._schema.wire import WireError
from tfwire._structs import NamedTuple

if TYPE_CHECKING:
    from tfwire._backend.seam import Origin, Records

_MAX_ROWS = 1 << 14
_MAX_TEXT_LENGTH = 32 << 20
_LOWEST, _HIGHEST = -(1 << 63), (1 << 63) - 1
_SHARED = ("source", "run", "record", "step", "tag", "device", "row", "node_name")


class _Fault(NamedTuple):
    flaw: int
    at: int
    after: int


class _Trace(NamedTuple):
    stats: Any
    record: int
    label: Label | None


class _Times(NamedTuple):
    rows: list[int]
    first_starts: list[int]
    last_starts: list[int]
    last_ends: list[int]
    shortest: list[int]

    def add(self, spans: list[tuple[int | None, int | None]]) -> None:
        lengths = [(start, -1 if length is None else length) for start, length in spans]
        placed = [(start, start + length) for start, length in lengths if start is not None]
        self.rows.append(len(spans))
        self.first_starts.append(min((start for start, _ in placed), default=_HIGHEST))
        self.last_starts.append(max((start for start, _ in placed), default=_LOWEST))
        self.last_ends.append(min(max([_LOWEST, *(end for _, end in placed)]), _HIGHEST))
        self.shortest.append(min([0, *(length for _, length in lengths)]))


class _Walk:
    def __init__(
        self, traces: list[_Trace], request: Request, origin: Origin, is_timed: bool
    ) -> None:
        self._request, self._times = request, _Times([], [], [], [], [])
        self._rows = self._all_rows(traces, origin, is_timed)

    def _all_rows(
        self, traces: list[_Trace], origin: Origin, is_timed: bool
    ) -> Iterator[tuple[str, tuple[Any, ...]]]:
        makers = [(t, make) for t, (make, _) in rows.TABLES.items() if t in self._request.fields]
        record, row = None, 0
        for index, trace in enumerate(traces):
            # The traces of one event share a numbering, so that `record` and `row` stay a key.
            if origin.record + trace.record != record:
                record, row = origin.record + trace.record, 0
            step = origin.steps[index] if origin.steps else record
            place = origin.source, origin.run, record, step, trace.label and trace.label.tag
            # A stream with no rows must not turn the only copy of some kernels into duplicates.
            entries = [entry for entry in trace.stats.dev_stats if entry.node_stats]
            names, spans = [entry.device for entry in entries], []
            for entry, name, device in zip(entries, names, describe(names), strict=True):
                for node in entry.node_stats:
                    shared = *place, name, row, node.node_name
                    for table, make in makers:
                        for own in make(node, device):
                            yield table, shared + own
                    if is_timed:
                        spans.append(rows.start_and_duration(node))
                    row += 1
            if is_timed:
                self._times.add(spans)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> dict[str, Any]:
        found: dict[str, list[tuple[Any, ...]]] = {}
        text_length = 0
        for table, row in self._rows:
            (own := found.setdefault(table, [])).append(row)
            text_length += sum(len(value) for value in row if type(value) is str)
            if len(own) >= _MAX_ROWS or text_length >= _MAX_TEXT_LENGTH:
                break
        if not found:
            raise StopIteration
        return {table: self._batch(table, own) for table, own in found.items()}

    def _batch(self, table: str, own: list[tuple[Any, ...]]) -> Any:
        columns = zip(_SHARED + rows.TABLES[table][1], zip(*own, strict=True), strict=True)
        return make_batch(self._request, table, {name: list(values) for name, values in columns})

    def is_sound(self) -> bool:
        return True

    def times(self) -> _Times:
        return self._times


class _Traces:
    def __init__(self, block: Records) -> None:
        self.end, self.count, self.untimed = block.start, 0, 0
        self.fault: _Fault | None = None
        self._traces: list[_Trace] = []
        while self.count < block.records:
            start, stop, after = payload(block.data, self.end, block.end, block.framing)
            try:
                found = traces_of(block.data, (start, stop), block.message, block.guess)
            except WireError as error:
                self.fault = _Fault(error.flaw, error.at, after)
                break
            self._traces += [_Trace(s, self.count, label) for s, label in found if s is not None]
            self.untimed += sum(stats is None for stats, _ in found)
            self.end, self.count = after, self.count + 1

    def __len__(self) -> int:
        return len(self._traces)

    def records(self, first: int) -> list[int]:
        return [first + trace.record for trace in self._traces]

    def labels(self) -> list[Label]:
        return [trace.label for trace in self._traces if trace.label]

    def messages(self) -> list[Any]:
        return [trace.stats for trace in self._traces]

    def has_profile(self) -> bool:
        entries = (trace.stats.dev_stats for trace in self._traces)
        firsts = (
            next((each.node_stats[0] for each in own if each.node_stats), None) for own in entries
        )
        notes = (note for node in firsts if node is not None for note in node.referenced_tensor)
        return any(PROFILE_MARK in note.allocator_name for note in notes)

    def parts(self) -> list[object]:
        """Threads would only take turns with the GIL."""
        return [None]

    def walk(
        self, request: Request, origin: Origin, part: object = None, is_timed: bool = False
    ) -> _Walk:
        return _Walk(self._traces, request, origin, is_timed)


class SeenSteps:
    def __init__(self) -> None:
        self._files: dict[bytes, int] = {}

    def add(self, traces: _Traces, file: int) -> list[int]:
        from hashlib import blake2b

        is_new: dict[int, bool] = {}
        for stats, record, _ in traces._traces:
            data = stats.SerializeToString()
            first = self._files.setdefault(blake2b(data, digest_size=8).digest(), file)
            is_new[record] = is_new.get(record, False) or not data or first == file
        return [record for record, has_new in is_new.items() if not has_new]


def unpack(block: Records, threads: int, defers: bool = False) -> _Traces:
    return _Traces(block)
