"""Tells a folder that is one source, as a dataset is, from a folder of sources."""

from __future__ import annotations

from tfwire._formats.dataset import is_dataset
from tfwire._sources.finding import find
from tfwire._sources.kinds import Dataset, Folder, Source, SourceLike


def expand(source: SourceLike, *, may_match_nothing: bool = False) -> list[Source]:
    """Everything that a source stands for, in order. Raises FileNotFoundError at once."""
    sources: list[Source] = []
    for found in find(source, may_match_nothing=may_match_nothing):
        if not isinstance(found, Folder):
            sources.append(found)
        elif is_dataset(found):
            sources.append(Dataset(found.name, found.files))
        else:
            sources += found.files
    return sources
