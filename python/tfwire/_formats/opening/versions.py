"""A profiler writes one recording in up to three files. Only the fullest of them is read."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from tfwire._patterns import lazily
from tfwire._sources.kinds import File, Source
from tfwire._structs import NamedTuple

_NAME = lazily(
    r"(?s)(.*[/\\]|)(?:([^/\\]*)\.(?:(xplane\.pb)|trace\.json)|perfetto_trace\.json)(?:\.gz|\.zst)?"
)


class Version(NamedTuple):
    """The lowest rank has the most. Perfetto's copy does not name its host."""

    rank: int
    folder: str
    host: str | None

    @classmethod
    def of(cls, name: str) -> Version | None:
        """By a file's path."""
        found = _NAME.fullmatch(name) if ".xplane.pb" in name or "trace.json" in name else None
        if not found:
            return None
        return cls(0 if found[3] else 1 if found[2] is not None else 2, found[1], found[2])

    def outranks(self, other: Version) -> bool:
        is_same = self.folder == other.folder and other.host in (None, self.host)
        return is_same and self.rank < other.rank


def _is_empty(file: File) -> bool:
    with suppress(OSError):
        return file.status()[0] == 0
    return False


def fullest(sources: Sequence[Source]) -> list[Source]:
    """The profiler leaves an XSpace empty when it passes 2 GiB, and then only the JSON counts."""
    folders: dict[str, list[tuple[Version, File]]] = defaultdict(list)
    for source in sources:
        if isinstance(source, File) and (version := Version.of(source.name)):
            folders[version.folder].append((version, source))
    lesser = set[int]()
    for own in folders.values():
        for version, file in sorted(own, key=lambda each: each[0].rank):
            copies = [other for each, other in own if version.outranks(each)]
            is_void = copies and not version.rank and _is_empty(file)
            lesser.update(map(id, [file] if is_void else copies))
    return [source for source in sources if id(source) not in lesser]
