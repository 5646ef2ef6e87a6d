"""Gives a step once, though several files of one folder hold it.

A log may lie beside its own `.gz`, an older copy or a conversion. Steps have their times in them,
so two with equal bytes are one. A file's own repeats are left as they are.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property, partial
from itertools import groupby, islice

from tfwire._backend import primitives
from tfwire._containers.options import Options
from tfwire._containers.pieces import Block
from tfwire._errors import Error
from tfwire._formats.opening.files import TraceFile
from tfwire._formats.xspace.file import (
    ProfileCutter,
    ends_with_its_host,
    field_digests,
    profile_digest,
)
from tfwire._schema import wire
from tfwire._schema.records import payload
from tfwire._sources.kinds import File, Source

Sieve = Callable[[Block], Iterable[Block]]


def folder_of(source: Source) -> str | None:
    """None for a source that is read just as it was given."""
    if not (isinstance(source, File) and (source.found_by or source.is_read_once)):
        return None
    return os.path.dirname(source.name if source.is_remote else source.location)


def first_digest(file: TraceFile) -> int | None:
    """Of the first step of a file, or of the start of a profile."""
    for block in file.cutter.pieces():
        if isinstance(block, Block) and block.message == "XSpace":
            planes = islice(wire.sound_fields(block.data, block.start, block.end), 2)
            return hash(tuple(block.data[start:end] for _, start, end in planes))
        for stats in primitives.unpack(block, 1).messages() if isinstance(block, Block) else ():
            return hash(stats.SerializeToString())
    return None


def without_records(block: Block, records: Collection[int]) -> Iterator[Block]:
    """The runs of a block's other records."""
    numbers, at = range(block.record, block.record + block.records), block.start
    if not records or block.records == 1:
        yield from [block] * (block.record not in records)
        return
    for is_dropped, run in groupby(numbers, records.__contains__):
        first, *others = run
        count = 1 + len(others)
        end = at
        for _ in range(count):
            end = payload(block.data, end, block.end, block.framing)[2]
        if not is_dropped:
            offset = block.offset + at - block.start
            yield block._replace(start=at, end=end, records=count, record=first, offset=offset)
        at = end


class _Folder:
    def __init__(self, files: list[File], options: Options) -> None:
        self._files, self._options = files, options._replace(skips_damage=True)
        self._steps = primitives.SeenSteps()
        self._profiles: list[tuple[int, set[int]]] = []
        # Whether each file's steps were made from a profile.
        self._is_converted: dict[int, bool] = {}

    @cached_property
    def _all_profiles(self) -> list[set[int]]:
        """This reads ahead, which only a file that may be less than a profile calls for."""
        found = []
        for source in self._files:
            with suppress(Error, OSError), TraceFile(source, self._options) as file:
                for block in file.cutter.pieces() if isinstance(file.cutter, ProfileCutter) else ():
                    found += (
                        [field_digests(block, validates=False)] if isinstance(block, Block) else []
                    )
        return found

    def _is_copied_profile(self, file: int, block: Block) -> bool:
        own = field_digests(block, validates=False)
        sound = cache(partial(field_digests, block, validates=True))
        for other, fields in self._profiles:
            is_near = other != file and len(own - fields) < min(len(own), 2)
            if is_near and (own <= fields or sound() <= fields):
                return True
        if own and not ends_with_its_host(block) and any(own < f for f in self._all_profiles):
            return True
        self._profiles.append((file, own))
        return False

    def _conversions(self, block: Block) -> Iterator[int]:
        """The records whose steps were made from a profile that is in this folder."""
        traces, known = primitives.unpack(block, 1), set(map(profile_digest, self._all_profiles))
        for record, stats in zip(traces.records(block.record), traces.messages(), strict=True):
            first = (node for device in stats.dev_stats for node in device.node_stats[:1])
            notes = (
                tensor.allocator_name
                for node in islice(first, 1)
                for tensor in node.referenced_tensor
            )
            yield from [record] * any(f'"profile":"{d}"' in note for note in notes for d in known)

    def sift(self, file: int, known: Collection[int], block: Block) -> Iterator[Block]:
        if block.message == "XSpace":
            return iter([block] * (not self._is_copied_profile(file, block)))
        traces = primitives.unpack(block, 1, defers=True)
        if len(traces) and file not in self._is_converted:
            self._is_converted[file] = traces.has_profile()
        repeats = {block.record + at for at in self._steps.add(traces, file)}.union(known)
        if self._is_converted.get(file):
            repeats.update(self._conversions(block))
        return without_records(block, repeats)


class Copies:
    """One pass over some sources. `more_may_come` as files appear."""

    def __init__(
        self, sources: Iterable[Source], options: Options, more_may_come: bool = False
    ) -> None:
        self._files: dict[str | None, list[File]] = defaultdict(list)
        for source in (each for each in sources if isinstance(each, File)):
            self._files[folder_of(source)].append(source)
        self._options, self._fewest = options, 0 if more_may_come else 2
        self._folders: dict[str, _Folder] = {}

    def sieve(self, file: TraceFile, number: int) -> Sieve | None:
        """For a file's blocks, which must all be sifted before the next file's."""
        folder = folder_of(file.source)
        if folder is None or len(self._files[folder]) < self._fewest:
            return partial(without_records, records=file.repeated) if file.repeated else None
        if folder not in self._folders:
            self._folders[folder] = _Folder(self._files[folder], self._options)
        return partial(self._folders[folder].sift, number, file.repeated)
