"""Finds the whole planes of a profile, and says what is wrong with the rest."""

from __future__ import annotations

from tfwire._containers.pieces import Block, Damage
from tfwire._errors import BAD_UTF8, CUT, DecodeError, TruncatedError, invalid
from tfwire._formats.xspace import file
from tfwire._formats.xspace.events import PLANE
from tfwire._schema import wire

_ERROR, _WARNING, _HOST = (number << 3 | wire.LEN for number in range(2, 5))


def _plane_name(data: bytes, start: int, end: int) -> str:
    names = (data[at:stop] for tag, at, stop in wire.sound_fields(data, start, end) if tag == 0x12)
    name = next(names, b"")[:100].decode(errors="replace")
    return f"the plane {name!r}" if name else "a plane"


class Contents:
    """The fields of an XSpace."""

    def __init__(self, block: Block) -> None:
        self.block, self.planes, self.hosts = block, list[tuple[int, int]](), list[str]()
        # What the profiler itself had to say.
        self.warnings: list[str] = []
        self.damage: list[Damage] = []

    def _lose(self, kind: type[DecodeError], reason: str, start: int, end: int) -> None:
        self.damage.append(Damage(kind(reason, self.block.source, 0, start), end - start))

    def _lose_rest(self, flaw: int, at: int) -> None:
        """With no checksums, nothing after a bad length can be found again."""
        data, end = self.block.data, self.block.end
        if flaw != CUT or data[at] not in (PLANE, _ERROR, _WARNING, _HOST):
            error = invalid("XSpace", flaw, at)
            return self._lose(type(error), error.reason, at, end)
        inside = "one of its last fields"
        if data[at] == PLANE:
            lengths = (stop for stop in range(at + 2, min(at + 7, end)) if data[stop - 1] < 0x80)
            inside = _plane_name(data, next(lengths, end), end)
        return self._lose(TruncatedError, f"the profile ends inside {inside}", at, end)

    @classmethod
    def of(cls, block: Block) -> Contents:
        """Hops over the top level."""
        found, data, at = cls(block), block.data, block.start
        try:
            for tag, start, end in wire.fields(data, at, block.end):
                if tag == PLANE:
                    found.planes.append((start, end))
                elif tag in (_ERROR, _WARNING, _HOST):
                    found._add_text(tag, start, end)
                elif tag & 7 == wire.LEN and file.begins(b"\n\0" + data[start : start + 64]):
                    # Any other unknown field may be a newer profiler's.
                    name = _plane_name(data, start, end)
                    found._lose(DecodeError, f"{name} is damaged: its tag is wrong", at, end)
                at = end
        except wire.WireError as error:
            found._lose_rest(error.flaw, error.at)
        return found

    def _add_text(self, tag: int, start: int, end: int) -> None:
        try:
            text = self.block.data[start:end].decode()
        except UnicodeDecodeError:
            self._lose(DecodeError, invalid("XSpace", BAD_UTF8, start).reason, start, end)
        else:
            (self.hosts if tag == _HOST else self.warnings).extend([text] * bool(text))

    def drop_invalid_planes(self) -> None:
        """Each is lost alone."""
        data, planes, self.planes = self.block.data, self.planes, []
        for start, end in planes:
            if error := file.fault_of(data[start:end]):
                reason = error.reason.partition(": ")[2] + f", {error.offset} bytes into it"
                name = _plane_name(data, start, end)
                self._lose(type(error), f"{name} is damaged: {reason}", start, end)
            else:
                self.planes.append((start, end))
        self.damage.sort(key=lambda damage: damage.error.offset or 0)
