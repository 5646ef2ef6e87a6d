"""The layout of a dataset, and its ledger, which says what it holds.

    TABLE/NAME.parquet     one file of each part, for every table
    _ledger/NUMBER.json    the ledger: the one with the highest number that is whole
    _ledger/base-TOKEN     most of a large ledger, which then has only what differs from it
    _ledger/damaged-TOKEN  empty: `check` found damage in that part, for an ingest to mend
    _pending/TOKEN.TABLE   a part's file before it is moved to its table's folder
    _lock                  keeps writers on a disk apart

Each table also has a file with no rows, which gives it its schema and lists the removed sources in
its footer. Every footer has the format's version. Those of `nodes` and `steps` repeat their sources
and segments, from which a lost ledger is rebuilt.

A change writes its files to `_pending`, creates the next ledger, and deletes the one before. Only
then does it move files into the tables and delete the `retired` ones. The next writer undoes or
finishes a change that was cut off.

A part holds segments, each a run of records of one source. A source's number is never used
again, and its rows only move to other parts, as segments are joined. The one exception is a
timeline's step, which goes when its trace comes.
"""

from __future__ import annotations

import json
import os
import re
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from tfwire._errors import FormatError
from tfwire._structs import NamedTuple

FORMAT_VERSION = 3
VERSION_KEY = "tfwire.format_version"
PART_KEY = "tfwire.part"
# `steps` is last, since a step's row follows its other rows.
STORED_TABLES = ("nodes", "outputs", "memory", "allocations", "steps")
LEDGERS, PENDING = "_ledger", "_pending"
BASE, DAMAGE_MARK = "base-", "damaged-"
# The part with no rows. It gives every table a schema, and shows any release the version.
FIRST_PART = "000000-000000000000.parquet"
PART_NAME = re.compile(r"part-(?P<number>[0-9]{9,})-(?P<token>[0-9a-f]+)\.parquet")
PENDING_NAME = re.compile(r"[0-9a-f]{16}\.[a-z]+")
LEDGER_NAME = re.compile(r"(?P<generation>[0-9]{12,})\.json")
# Any one of these files shows a dataset, so that the loss of the others is seen as damage.
MARKER = re.compile(
    rf"(?:{'|'.join(STORED_TABLES)})/{re.escape(FIRST_PART)}|{LEDGERS}/{LEDGER_NAME.pattern}"
)
_ENVELOPE = re.compile(rb'{"crc32":([0-9]{1,10}),"ledger":(.*)}\n', re.DOTALL)


class Mark(NamedTuple):
    """The CRC-32 of a source's good records from `first` up to `end`."""

    first: int
    end: int
    digest: int


class Head(NamedTuple):
    """The CRC-32 of the `size` bytes of a source's first records, to look it up by."""

    end: int
    digest: int
    size: int


class Entry(NamedTuple):
    """One source."""

    number: int
    # Sources are read in this order. One that replaces another takes its place.
    place: int
    # Its text in the `source` and `run` columns, and whether `--run` gave the latter.
    name: str
    run: str
    has_given_run: bool
    # The real path or URL at which it was last seen. Empty once another file is there.
    identity: str
    # When it was first ingested, in seconds since the epoch. It may be unknown.
    added: float | None
    marks: tuple[Mark, ...] = ()
    head: Head | None = None
    # Where its last segment ends. The records from there to `end` hold no step.
    stored: int = 0
    # Set once it was read to its end: a text that changes when the file does.
    signature: str | None = None
    # Its rows are gone, and it is remembered so that they stay out.
    is_removed: bool = False
    is_timeline: bool = False
    # Of a profile, a digest of each sound plane.
    planes: tuple[int, ...] = ()
    # The sources that hold steps of this one. It is read again if one of them is replaced.
    leans_on: tuple[int, ...] = ()

    @property
    def end(self) -> int:
        """The first record that has not been read."""
        return self.marks[-1].end if self.marks else 0

    def after(self, earlier: Entry | None) -> Entry:
        """This entry, with what an earlier one knows of the records before its first mark."""
        if not earlier:
            return self
        kept = [m for m in earlier.marks if not self.marks or m.first < self.marks[0].first]
        return self._replace(
            marks=(*kept, *self.marks),
            head=self.head or earlier.head,
            stored=max(self.stored, earlier.stored),
            leans_on=tuple(dict.fromkeys(earlier.leans_on + self.leans_on)),
        )

    @classmethod
    def unknown(cls, number: int, name: str) -> Entry:
        return cls(number, number, name, ".", has_given_run=False, identity="", added=None)

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> Entry:
        marks, head = tuple(map(Mark._make, fields["marks"])), fields["head"]
        lists = {name: tuple(fields.get(name, ())) for name in ("planes", "leans_on")}
        return cls(**{**fields, **lists, "marks": marks, "head": head and Head(*head)})


class Segment(NamedTuple):
    """The rows of a source's records from `first` up to `end`."""

    source: int
    first: int
    end: int
    # For each table. Empty if they were not counted, and the segment is then all of its files.
    rows: dict[str, int]
    # The tables whose rows were lost to damage.
    lost: tuple[str, ...] = ()
    # The first start and the last end of its steps, in microseconds, if any has a time.
    span: tuple[int, int] | None = None

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> Segment:
        span = fields.get("span")
        return cls(**{**fields, "lost": tuple(fields["lost"]), "span": span and tuple(span)})


def joined_spans(*spans: tuple[int, int] | None) -> tuple[int, int] | None:
    """The least that covers them."""
    known = [span for span in spans if span]
    return (min(span[0] for span in known), max(span[1] for span in known)) if known else None


class Part(NamedTuple):
    """A file in each table, which holds the rows of its segments in order."""

    name: str
    token: str
    # Each file's size and CRC-32. Empty if the part is known from its footers alone.
    files: dict[str, tuple[int, int]]
    segments: tuple[Segment, ...]

    @property
    def size(self) -> int:
        return sum(size for size, _ in self.files.values())

    def path(self, table: str) -> str:
        return f"{table}/{self.name}"

    def pending(self, table: str) -> str:
        return pending_path(self.token, table)


def pending_path(token: str, table: str) -> str:
    """Where a part's file is written."""
    return f"{PENDING}/{token}.{table}"


def ledger_path(generation: int) -> str:
    """Where a ledger is written."""
    return f"{LEDGERS}/{generation:012}.json"


def damage_mark(part: Part) -> str:
    """The name, among the ledgers, of the file that says that a part is damaged."""
    return f"{DAMAGE_MARK}{part.token}"


def refuse_version(version: object, name: str) -> FormatError:
    """The error for what a later release wrote."""
    known = f"this tfwire reads up to {FORMAT_VERSION}"
    return FormatError(f"its format version is {version}, and {known}", name)


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def footers(entries: list[Entry], segments: list[Segment]) -> dict[str, dict[str, str]]:
    """What each file of a part says of itself. Two say enough to rebuild a lost ledger."""
    sources, held = [e._asdict() for e in entries], [s._asdict() for s in segments]
    short = {VERSION_KEY: str(FORMAT_VERSION)}
    long = short | {PART_KEY: _compact({"sources": sources, "segments": held})}
    return {table: long if table in ("nodes", "steps") else short for table in STORED_TABLES}


class Base(NamedTuple):
    """An earlier state, in a file of its own."""

    name: str
    size: int
    entries: dict[int, Entry]
    parts: dict[str, Part]


@dataclass
class Ledger:
    """One state of a dataset."""

    entries: dict[int, Entry] = field(default_factory=dict)
    parts: dict[str, Part] = field(default_factory=dict)
    next_source: int = 1
    next_part: int = 1
    # The parts whose files have yet to be deleted. No other file of a table ever is.
    retired: list[str] = field(default_factory=list)
    # Whether it was put together from footers, for want of a stored one.
    is_inferred: bool = False
    # The format of its parts.
    version: int = FORMAT_VERSION
    base: Base | None = None

    def encoded(self) -> bytes:
        """No two writers give the same bytes, so each can tell whether a file is its own."""
        name, _, entries, parts = self.base or (None, 0, {}, {})
        changed = [
            part._asdict() | {"segments": [segment._asdict() for segment in part.segments]}
            for part in self.parts.values()
            if part != parts.get(part.name)
        ]
        body = _compact(
            {
                "format_version": self.version,
                "token": os.urandom(8).hex(),
                "next_source": self.next_source,
                "next_part": self.next_part,
                "retired": self.retired,
                "base": name,
                "dropped_sources": list(entries.keys() - self.entries.keys()),
                "dropped_parts": list(parts.keys() - self.parts.keys()),
                "sources": [e._asdict() for n, e in self.entries.items() if e != entries.get(n)],
                "parts": changed,
            }
        ).encode()
        return b'{"crc32":%d,"ledger":%b}\n' % (zlib.crc32(body), body)

    @classmethod
    def decoded(cls, data: bytes, name: str, read: Callable[[str], bytes]) -> Ledger | None:
        """None if the file is unfinished or damaged. `read` gives another file of its folder."""
        found = _ENVELOPE.fullmatch(data)
        if not found or int(found[1]) != zlib.crc32(found[2]):
            return None
        fields, ledger = json.loads(found[2]), cls()
        if fields["format_version"] not in range(FORMAT_VERSION + 1):
            raise refuse_version(fields["format_version"], name)
        if base := fields.get("base"):
            if not (whole := cls.decoded(data := read(base), name, read)):
                return None
            ledger.base = Base(base, len(data), whole.entries, whole.parts)
            ledger.entries, ledger.parts = dict(whole.entries), dict(whole.parts)
            for number in fields["dropped_sources"]:
                del ledger.entries[number]
            for dropped in fields["dropped_parts"]:
                del ledger.parts[dropped]
        ledger.entries.update((entry.number, entry) for entry in map(Entry.of, fields["sources"]))
        for part in fields["parts"]:
            files = {table: (size, digest) for table, (size, digest) in part["files"].items()}
            segments = tuple(map(Segment.of, part["segments"]))
            ledger.parts[part["name"]] = Part(part["name"], part["token"], files, segments)
        ledger.next_source, ledger.next_part = fields["next_source"], fields["next_part"]
        ledger.retired, ledger.version = fields.get("retired", []), fields["format_version"]
        return ledger

    def is_behind(self, name: str) -> bool:
        """Whether a file of this name was committed after this ledger."""
        found = PART_NAME.fullmatch(name)
        return bool(found and int(found["number"]) >= self.next_part)
