"""Tells a folder that is one source, as a dataset is, from a folder of sources."""

from __future__ import annotations

import os
from collections.abc import Container, Iterable
from typing import TYPE_CHECKING

from tfwire._formats.opening.versions import fullest
from tfwire._sources.finding import find
from tfwire._sources.kinds import Dataset, File, Folder, HasStep, Messages, Source, SourceLike
from tfwire._sources.places import shared_length
from tfwire._sources.urls import WEB

if TYPE_CHECKING:
    from tfwire._dataset.store import Store


def _relative(file: File, folder: Folder | Dataset) -> str:
    """What a file's name has more than its folder's. A query or a chain may follow it in both."""
    start = shared_length(file.name, folder.name)
    own = file.name[start : start + len(file.name) - len(folder.name)]
    return own.replace(os.sep, "/").strip("/")


def _marker(folder: Folder | Dataset) -> File | None:
    likely = [file for file in folder.files if ".parquet" in file.name or ".json" in file.name]
    if not likely:
        return None
    from tfwire._dataset.ledger import MARKER

    return next((file for file in likely if MARKER.fullmatch(_relative(file, folder))), None)


def store_of(dataset: Dataset) -> Store:
    """Where a dataset is. Its list of files is out of date as soon as it is written to."""
    from tfwire._dataset.store import ListedStore, Store

    marker = _marker(dataset)
    assert marker
    if marker.archive or any(scheme in marker.location for scheme in WEB):
        return ListedStore(dataset.name, {_relative(each, dataset): each for each in dataset.files})
    path = _relative(marker, dataset).replace("/", "/" if marker.is_remote else os.sep)
    before, _, after = marker.location.rpartition(path)
    return Store.at(before + after, dataset.name)


def expand(source: SourceLike, *, may_match_nothing: bool = False) -> list[Source]:
    """Everything that a source stands for, in order. Raises FileNotFoundError at once."""
    sources: list[Source] = []
    for found in find(source, may_match_nothing=may_match_nothing):
        if not isinstance(found, Folder):
            sources.append(found)
        elif _marker(found):
            sources.append(Dataset(found.name, found.files))
        else:
            sources += found.files
    return fullest(sources)


def runs_of(sources: Iterable[Source]) -> set[str]:
    """Those that they may have steps of. No trace is read."""
    runs: set[str] = set()
    for source in sources:
        if isinstance(source, Dataset):
            from tfwire._dataset.state import load

            runs.update(entry.run for entry in load(store_of(source)).ledger.entries.values())
        elif isinstance(source, Messages) and source.are_steps:
            runs.update(step.run for step in source.messages)
        else:
            runs.add(source.run if isinstance(source, File) else ".")
    return runs


def narrowed(
    sources: Iterable[Source], runs: Container[str] | None, has_step: HasStep | None
) -> list[Source]:
    """Without the files and the parts of datasets that have none of some runs and steps."""
    return [
        each._replace(runs=runs, has_step=has_step) if isinstance(each, Dataset) else each
        for each in sources
        if runs is None or not isinstance(each, File) or each.run in runs
    ]
