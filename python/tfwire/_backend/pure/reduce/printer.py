"""Prints slices, as Chrome's JSON or as Perfetto's packets."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from tfwire._schema.columns import NULL
from tfwire._schema.rows import Style
from tfwire._schema.wire import write_varint
from tfwire._structs import NamedTuple


@dataclass(slots=True)
class Slice:
    start: int
    duration: int
    label: int
    # First its board, and then its lane.
    lane: int
    step: int
    place: int = 0
    ins: tuple[_Arrow, ...] = ()
    outs: list[_Arrow] | None = None


class _Arrow(NamedTuple):
    id: int
    tail: Slice
    head: Slice


def _time(nanoseconds: int) -> bytes:
    return (b"%d.%03d" % divmod(max(nanoseconds, 0), 1000)).rstrip(b"0").rstrip(b".")


def _whole(microseconds: int) -> bytes:
    return b"%d" % max(microseconds, 0)


def _delimited(tag: bytes, payload: bytes) -> bytes:
    return tag + write_varint(len(payload)) + payload


def _packet(time: int, event: bytes) -> bytes:
    """A TracePacket's timestamp, trusted_packet_sequence_id and track_event."""
    return _delimited(
        b"\x0a", b"\x40%b\x50\x01%b" % (write_varint(max(time, 0)), _delimited(b"\x5a", event))
    )


class Printer:
    def __init__(self, style: Style, origin: int) -> None:
        self._style, self._origin = style, origin
        self._time = _whole if style.has_micros else _time
        self._looks, self._titles, self._places = list[bytes](), list[bytes](), list[bytes]()
        self._slices: list[Slice] = []
        self._first_id, self._next_id, self._has_launches = 1, 1, False

    def __len__(self) -> int:
        return len(self._slices)

    def describe(self, looks: list[bytes], arrow_titles: list[bytes]) -> None:
        self._looks += looks
        self._titles += arrow_titles

    def place(self, places: list[bytes]) -> None:
        self._places += places

    def _take(
        self, slices: list[Slice], arrows: list[tuple[Slice, Slice]], has_launches: bool
    ) -> None:
        self._slices, self._has_launches, self._first_id = slices, has_launches, self._next_id
        self._next_id += max(len(slices), len(arrows))
        for place, each in enumerate(slices):
            each.place = place
        for id, (tail, head) in enumerate(
            sorted(arrows, key=lambda ends: ends[1].place), self._first_id
        ):
            head.ins += (arrow := _Arrow(id, tail, head),)
            tail.outs = tail.outs or []
            tail.outs.append(arrow)

    def _packets(self, each: Slice) -> Iterator[bytes]:
        """A TrackEvent's annotation for the step, its type, and its flows."""
        step = (
            b""
            if each.step == NULL
            else _delimited(b"\x22", b"\x08\x01\x20" + write_varint(each.step))
        )
        flows = (
            tag + arrow.id.to_bytes(8, "little")
            for tag, arrows in ((b"\xf9\x02", each.outs or ()), (b"\x81\x03", each.ins))
            for arrow in arrows
            if (arrow.tail.start, arrow.tail.place) < (arrow.head.start, arrow.head.place)
        )
        place = self._places[each.lane]
        yield _packet(
            each.start, b"".join([step, b"\x48\x01", *flows, place, self._looks[each.label]])
        )
        yield _packet(each.start + each.duration, b"\x48\x02" + place)

    def _events(self, each: Slice) -> Iterator[bytes]:
        style, places, text = self._style, self._places, self._time
        times = places[each.lane], text(each.start), text(each.duration), self._looks[each.label]
        yield b',\n{"ph":"X",%b,"ts":%b,"dur":%b,%b' % times
        yield b',"step":%d}' % each.step if style.has_steps and each.step != NULL else b"}"
        if self._has_launches and (each.ins or each.outs):
            launch, end = (each.ins[0].tail, b"in") if each.ins else (each, b"out")
            yield b',"bind_id":"%#x","flow_%b":true' % (self._first_id + launch.place, end)
        yield b"}"
        for id, tail, head in () if self._has_launches else each.ins:
            arrives = max(tail.start, head.start)
            leaves, last = (end.start + max(end.duration - 1, 0) for end in (tail, head))
            ends = (
                (b'"ph":"s"', tail, min(leaves, arrives)),
                (style.arrow_end.encode(), head, arrives),
            )
            for phase, end_slice, time in ends if arrives <= last else ():
                facts = phase, id, self._titles[tail.label], places[end_slice.lane], text(time)
                yield b',\n{%b,"id":%d,%b,%b,"ts":%b}' % facts

    def print(self, first: int, end: int) -> bytes:
        parts = self._packets if self._style.is_binary else self._events
        return b"".join(part for each in self._slices[first:end] for part in parts(each))

    def print_levels(self, opening: bytes, middle: bytes, times: bytes, levels: bytes) -> bytes:
        points = zip(*(memoryview(each).cast("q") for each in (times, levels)), strict=True)
        return b"".join(
            _packet(time - self._origin, b"\x48\x04\xf0\x01" + write_varint(level) + opening)
            if self._style.is_binary
            else b"%b%b%b%d}}" % (opening, self._time(time - self._origin), middle, level)
            for time, level in points
        )
