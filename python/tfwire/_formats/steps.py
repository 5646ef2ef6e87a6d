"""What reading gives."""

from __future__ import annotations

from dataclasses import dataclass

from tfwire._messages.classes import StepStats


@dataclass(slots=True)
class Step:
    """One StepStats, and where it came from.

    `record` counts every record of the file `source` from 0. In an event file, `step`, `tag` and
    `wall_time` are the event's. Elsewhere `step` equals `record`, and the other two are None.
    """

    stats: StepStats
    step: int
    tag: str | None
    wall_time: float | None
    source: str
    record: int
