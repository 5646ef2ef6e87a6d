"""What the works share.

A contender prepares, untimed, and gives a function to time and another that turns its result into
an answer. All the contenders of a work that have an answer must give the same one.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

Prepared = tuple[Callable[[], Any], Callable[[Any], Any] | None]
Contender = Callable[[Path], Prepared]


class Seconds(float):
    """A result that is its own timing."""


def three_fields(steps: Iterable[Any]) -> int:
    total = 0
    for stats in steps:
        for device in stats.dev_stats:
            for node in device.node_stats:
                total += len(node.node_name) + node.all_start_micros + node.all_end_rel_micros
    return total
