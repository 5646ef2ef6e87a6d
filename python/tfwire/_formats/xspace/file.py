"""An XSpace profile: one bare message, with no magic number and no checksum."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tfwire._backend import primitives
from tfwire._containers.documents import DocumentCutter
from tfwire._containers.pieces import Block, Damage, Piece
from tfwire._errors import DecodeError, LimitError, TruncatedError
from tfwire._formats.xspace import head_start
from tfwire._patterns import lazily
from tfwire._schema import wire
from tfwire._sources.window import FileWindow

# A plane, an error, a warning or a host's name.
FIRST_TAGS = b"\x0a\x12\x1a\x22"
_VARINT = rb"[\x80-\xff]{0,9}[\0-\x7f]"
_PLANE_NAME = rb"(?:/host:|/device:|/custom:|Task Environment|#Chip|Host CPUs)"
# A plane, with an optional id and then its name.
_FIRST_PLANE = lazily(rb"\n%b(?:\x08%b)?\x12[\x01-\x7f]%b" % (_VARINT, _VARINT, _PLANE_NAME))
# The same, where a conversion as text may have changed the bytes before the name.
_NEAR_PLANE = lazily(rb"\r?\n.{1,48}?\x12.{1,2}" + _PLANE_NAME, re.DOTALL)
# A few small numbers can be UTF-8 by chance.
_LEAST_WIDENED_BYTES = 64
_RIEGELI = bytes.fromhex("83af70d10d884a3f")
_NAME = lazily(r"(?:\A|[/\\])(?!\._)[^/\\]*\.xplane\.(?:pb|riegeli)(?:\.(?:gz|zst|zlib))?\Z")
_EMPTY = (
    "the profile is empty. The profiler leaves such a file when a profile passes 2 GiB, the most "
    "that one message holds: record fewer steps, or turn off the Python tracer"
)


def is_named_as_one(source: str) -> bool:
    """Whether a file has the name that profilers give."""
    return bool(_NAME.search(source))


def _is_converted(head: bytes) -> bool:
    """Whether a profile's line ends were changed, or it was saved as UTF-8, which it never is."""
    if not _NEAR_PLANE.match(head):
        return False
    text = head.decode(errors="ignore")
    is_utf8 = len(text.encode()) >= len(head) - 3
    return head[0] == 0x0D or (is_utf8 and len(head) - len(text) > _LEAST_WIDENED_BYTES)


def begins(head: bytes) -> bool:
    """Whether these are the first bytes of a profile."""
    return bool(_FIRST_PLANE.match(head)) and not _is_converted(head)


def ends_with_its_host(block: Block) -> bool:
    """A profiler writes the name of its host last, if at all."""
    tags = [tag for tag, _, _ in wire.sound_fields(block.data, block.start, block.end)]
    return tags[-1:] == [FIRST_TAGS[-1]]


def fault_of(plane: bytes) -> DecodeError | None:
    """What the general validator finds wrong with a plane."""
    from tfwire._messages.classes import XPlane

    try:
        XPlane.FromString(plane)
    except DecodeError as error:
        return error
    return None


def field_digests(block: Block, *, validates: bool) -> set[int]:
    """One for each plane of a profile, and for its host. A cut or spoilt copy has some of them."""
    return {
        (end - start) << 32 | primitives.crc32(block.data, start, end, tag)
        for tag, start, end in wire.sound_fields(block.data, block.start, block.end)
        if not (validates and tag == 0x0A and fault_of(block.data[start:end]))
    }


def profile_digest(fields: set[int]) -> str:
    """What a profile's conversions know it by."""
    return f"{sum(fields) % (1 << 64):x}"


def unreadable_kind(head: bytes) -> str | None:
    """What a file seems to be, if it is a profile in a form that cannot be read."""
    if head.startswith(_RIEGELI):
        return (
            "Riegeli records, such as JAX's .xplane.riegeli, which tfwire does not read "
            "(record the profile as .xplane.pb, in parts if it would pass 2 GiB)"
        )
    if _is_converted(head):
        return (
            "an XSpace profile that was converted as text (UTF-8 or line ends), which ruins it "
            "for good (copy the original again, as binary)"
        )
    return None


class ProfileCutter(DocumentCutter):
    """Gives the whole file as one block. Its steps are told apart later."""

    def pieces(self, until: int | None = None) -> Iterator[Piece]:
        window, limit = self._window, self._options.max_record_bytes
        if self.record or until == 0:
            return
        if self.is_growing:
            # Nothing in it shows that it is whole, so the follower decides.
            return
        if isinstance(window, FileWindow) and window.reads_anywhere and not window.offset:
            window.data = head_start.data_of(window.file.fileno()) or window.data
        if window.surely_holds(limit + 1) or window.fill(limit + 1):
            error = self._error(LimitError, self._options.over_limit())
            self.record += 1
            # The rest is not read: it may be a compression bomb.
            window.abandon()
            yield Damage(error, window.offset)
            return
        data = window.data[window.at :]
        size = len(data)
        if self._stream_failed:
            damage = self._stream_damage()
            # What came before a cut is sound. Before any other failure it may not be.
            sound = wire.sound_fields(data, 0, size if type(damage.error) is TruncatedError else 0)
            size = max((end for _, _, end in sound), default=0)
            yield Damage(damage.error, damage.size - size)
        elif not data:
            yield Damage(self._error(TruncatedError, _EMPTY), 0)
        window.at = len(window.data)
        if size:
            yield self._block(data, (0, size, 1), "whole", 0)
        self.record = 1
