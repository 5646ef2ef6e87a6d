"""Tells apart the devices of workers that each wrote a file, and gave their devices one name."""

from __future__ import annotations

from collections.abc import Iterable

from tfwire._formats import naming


def concurrent_sources(steps: Iterable[tuple[int, int, int]]) -> set[int]:
    """Of steps given as a start, a wall time and a source, the sources that ran side by side."""
    found: set[int] = set()
    last: tuple[int, int] | None = None
    for start, wall, source in sorted(steps):
        if last and start < last[0] and source != last[1]:
            found |= {source, last[1]}
        last = max(last or (start, source), (start + wall, source))
    return found


def qualified(device: str, source: str) -> str:
    """The name for a device of one of those sources."""
    return device if naming.names_its_worker(device) else f"{device} ({source})"
