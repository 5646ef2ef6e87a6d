"""Keeps an output from destroying an input, and a command from reading what it wrote before."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress

from tfwire._containers.options import Options
from tfwire._containers.pieces import warn
from tfwire._errors import FormatError
from tfwire._formats.opening import repeats
from tfwire._formats.opening.files import TraceFile, refusal_as_damage
from tfwire._sources.kinds import Dataset, File, Source, Stream
from tfwire._sources.places import local_path
from tfwire._sources.urls import without_secrets

_Path = str | os.PathLike[str]


def _is_at(source: Source, output: _Path) -> bool:
    """Through links too, and where a shell gave the file as standard input."""
    path, location = local_path(os.fspath(output)), ""
    if isinstance(source, File):
        location = source.archive.location if source.archive else source.location
    if path is None:
        return without_secrets(location) == without_secrets(os.fspath(output))
    with suppress(OSError, ValueError, AttributeError):
        own = source.file.fileno() if isinstance(source, Stream) else local_path(location) or ""
        return os.path.isfile(path) and os.path.samefile(own, path)
    return False


def _alone(file: File, options: Options) -> TraceFile:
    return TraceFile(file._replace(company=None), options._replace(skips_damage=True))


def _is_read(file: File) -> bool:
    """Whether a file that was found is a trace, as tfwire's own timelines and reports are not."""
    try:
        with _alone(file, Options()) as opened:
            return opened.layout is not None
    except FormatError as error:
        return refusal_as_damage(file, error) is not None


def refuse_to_replace_a_source(output: _Path, sources: Iterable[Source]) -> None:
    """Raises ValueError if `output` was named as a source, or is a trace that one holds."""
    for source in sources:
        for each in source.files if isinstance(source, Dataset) else [source]:
            if not _is_at(each, output):
                continue
            is_found = isinstance(source, File) and source.found_by and not source.archive
            if not (is_found and isinstance(each, File)) or _is_read(each):
                name = without_secrets(os.fspath(output))
                raise ValueError(f"{name} is both a source and the output: choose another name")


def without_an_earlier_copy(
    output: _Path, sources: Sequence[Source], options: Options
) -> list[Source]:
    """For a conversion into its own folder, whose steps would otherwise double at each run.

    An output with steps of its own stays a source, so they are in what replaces it.
    """
    files = [each for each in sources if isinstance(each, File) and each.is_rereadable]
    refuse_to_replace_a_source(output, (each for each in files if each.archive))
    earlier = next((each for each in files if each.found_by and _is_at(each, output)), None)
    others = [each for each in files if each is not earlier]
    with suppress(FormatError):
        if (
            earlier
            and others
            and repeats.adds_nothing(earlier, others, lambda f: _alone(f, options))
        ):
            warn(UserWarning(f"{earlier.name} is replaced unread: other sources have its steps"))
            return [each for each in sources if each is not earlier]
    return list(sources)
