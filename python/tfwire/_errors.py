"""The exceptions and warnings of both back ends."""

from __future__ import annotations

CUT, LONG_VARINT, BAD_TAG, BAD_GROUP, BAD_UTF8, BAD_PACKING, TOO_DEEP = range(7)
MAX_DEPTH = 100
NESTING_LIMIT = f"messages nest more than {MAX_DEPTH} deep, which is a fixed limit"
_FLAWS = (
    "a field runs past the end of its message",
    "a varint is too long",
    "a tag has field number 0 or an unknown wire type",
    "a group's start and end do not match",
    "a string is not UTF-8",
    "a packed field ends inside a value",
    NESTING_LIMIT,
)


def _locate(reason: str, source: str | None, record: int | None, offset: int | None) -> str:
    parts = (("{}", source), ("record {}", record), ("byte {}", offset))
    place = ", ".join(form.format(value) for form, value in parts if value is not None)
    return f"{place}: {reason}" if place else reason


class Error(Exception):
    """The base of tfwire's own exceptions."""


class DecodeError(Error, ValueError):
    """Input that cannot be read.

    `source` names the file, `record` counts its records from 0, and `offset` is where that record
    starts, in decompressed bytes. For a lone message, `offset` is where the bad field starts. Each
    is None where it does not apply. `reason` is the text without them.
    """

    def __init__(
        self,
        reason: str,
        source: str | None = None,
        record: int | None = None,
        offset: int | None = None,
    ) -> None:
        super().__init__(reason, source, record, offset)
        self.reason = reason
        self.source = source
        self.record = record
        self.offset = offset

    def __str__(self) -> str:
        return _locate(self.reason, self.source, self.record, self.offset)


class TruncatedError(DecodeError):
    """The input ends in the middle of a record or of a compressed stream."""


class ChecksumError(DecodeError):
    """A record or a compressed stream fails its checksum."""


class FormatError(DecodeError):
    """The input is not a trace."""


class LimitError(DecodeError):
    """The input is larger, or nests deeper, than is allowed."""


class MissingExtraError(Error, ImportError):
    """A feature needs a package that is not installed."""


class DataLossWarning(UserWarning):
    """Input was skipped: `size` bytes of `source`, from `offset`, in decompressed bytes."""

    def __init__(
        self,
        reason: str,
        source: str | None = None,
        record: int | None = None,
        offset: int | None = None,
        size: int = 0,
    ) -> None:
        super().__init__(reason, source, record, offset, size)
        self.reason = reason
        self.source = source
        self.record = record
        self.offset = offset
        self.size = size

    def __str__(self) -> str:
        place = _locate(self.reason, self.source, self.record, self.offset)
        return f"{place}; {self.size} bytes skipped" if self.size else place


def invalid(message: str, flaw: int, offset: int) -> DecodeError:
    """The error for a flaw that a back end found in the wire format."""
    kind = LimitError if flaw == TOO_DEEP else DecodeError
    return kind(f"not a valid {message}: {_FLAWS[flaw]}", offset=offset)


for _public in (Error, DecodeError, *DecodeError.__subclasses__(), DataLossWarning):
    _public.__module__ = "tfwire"
