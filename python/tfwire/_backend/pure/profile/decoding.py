"""Decodes the planes, lines and events of a profile."""

from __future__ import annotations

import struct

from tfwire._schema.fields import Fields, Range, signed
from tfwire._schema.profile import Value
from tfwire._schema.wire import fields, read_field, read_varint
from tfwire._structs import NamedTuple

# A stat's id, its value, and whether that is the id of another stat's name.
RawStat = tuple[int, Value, bool]


def stat(data: bytes) -> RawStat:
    """Decodes a valid XStat."""
    id, is_reference = 0, False
    value: Value = None
    for tag, start, end in fields(data, 0, len(data)):
        if tag == 0x08:
            id = signed(read_varint(data, start, end)[0])
            continue
        if tag in (0x18, 0x20, 0x38):
            value = read_varint(data, start, end)[0]
            value = value if tag == 0x18 else signed(value)
        elif tag in (0x2A, 0x32):
            value = data[start:end] if tag == 0x32 else data[start:end].decode()
        elif tag == 0x11:
            value = struct.unpack_from("<d", data, start)[0]
        else:
            continue
        is_reference = tag == 0x38
    return id, value, is_reference


def event(data: bytes, at: int, end: int) -> tuple[int, int, int, int | None, list[bytes]]:
    """A valid XEvent's metadata id, offset, duration, count if it is an aggregate, and stats."""
    id = offset = duration = 0
    count, stats = None, []
    while at < end:
        tag, start = data[at], at + 1
        if tag == 0x22 and data[start] < 0x80:
            at += 2 + data[start]
            stats.append(data[start + 1 : at])
            continue
        if tag not in (0x08, 0x10, 0x18):
            tag, start, at = read_field(data, at, end)
            if tag == 0x22:
                stats.append(data[start:at])
            if tag not in (0x08, 0x10, 0x18, 0x28):
                continue
        value, at = read_varint(data, start, end)
        if value >> 63:
            value -= 1 << 64
        if tag == 0x08:
            id = value
        elif tag == 0x18:
            duration = value
        else:
            offset, count = (value, None) if tag == 0x10 else (0, value)
    return id, offset, duration, count, stats


class Metadata(NamedTuple):
    """An XEventMetadata."""

    name: str
    display_name: str
    stats: list[RawStat]


class Line(NamedTuple):
    """An XLine, with the range of each of its events."""

    plane: int
    id: int
    name: str
    display_name: str
    timestamp_ns: int
    events: list[Range]


class Plane:
    """A valid XPlane."""

    def __init__(self, data: bytes, extent: Range, index: int) -> None:
        def stats(owner: Fields, number: int) -> list[RawStat]:
            return [stat(data[start:end]) for start, end in owner.ranges(number)]

        own = Fields(data, [extent])
        self.name = own.text(2)
        self.lines = [
            Line(
                index, line.integer(1), line.text(2), line.text(11), line.integer(3), line.ranges(4)
            )
            for line in own.each(3)
        ]
        entries = ((entry.integer(1), entry.child(2)) for entry in own.each(4))
        self.events = {id: Metadata(m.text(2), m.text(4), stats(m, 5)) for id, m in entries}
        self.stat_names = {entry.integer(1): entry.child(2).text(2) for entry in own.each(5)}
        self.stats = list(map(self.named, stats(own, 6)))
        self.programs: list[tuple[str, bytes]] = []
        for _, metadata in sorted(self.events.items()):
            self.programs += [
                (metadata.name, value)
                for name, value in map(self.named, metadata.stats)
                if isinstance(value, bytes) and name.lower() == "hlo proto"
            ][:1]

    def named(self, stat: RawStat) -> tuple[str, Value]:
        """A stat's name and value, with any reference followed."""
        id, value, is_reference = stat
        if is_reference and isinstance(value, int):
            value = self.stat_names.get(value)
        return self.stat_names.get(id, f"(stat {id})"), value

    def metadata(self, id: int) -> Metadata:
        return self.events.get(id) or Metadata(f"(event {id})", "", [])
