"""The `tfwire` program: the process's own command line, begun soon and ended at once."""

from __future__ import annotations

import atexit
import gc
import os
import sys
from contextlib import suppress

from tfwire._formats.xspace import head_start

_OBJECTS_PER_COLLECTION = 1_000_000
_ANALYSES = (
    "summary",
    "efficiency",
    "hlo",
    "memory",
    "critical-path",
    "timeline",
    "report",
    "diff",
)


def _begin_reading(command: str = "", *arguments: str) -> None:
    """Unless `--max-record-bytes` or `--message`, however they are shortened, may forbid that.

    With `--step-function` the events are read in another way, so this would be wasted.
    """
    options = ("--m", "--step-f")
    sources = [each for each in arguments if not each.startswith("-")]
    if command in _ANALYSES and sources and not any(each.startswith(options) for each in arguments):
        head_start.begin(sources[0])


def program() -> int:
    """It ends without taking every object apart."""
    # Nearly all that a command makes lasts until its end.
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    _begin_reading(*sys.argv[1:])
    from tfwire._cli.main import main

    statuses: list[int] = []

    def leave() -> None:
        if statuses:
            with suppress(OSError, ValueError):
                sys.stdout.flush()
            os._exit(statuses[0])

    # Threads have ended by then, and whatever the command registers runs first.
    atexit.register(leave)
    statuses.append(main())
    return statuses[0]
