"""Answers about traces: what is slow, what used the memory, and what changed.

Each takes a source as `tfwire.scan` does, and all but `sql` the keyword arguments of `Selection`.
Times are in nanoseconds. A source with no rows raises `tfwire.Error`, which says why it has none.
"""

from tfwire.analysis._critical_path import CriticalPath, Link, critical_path
from tfwire.analysis._diff import Change, Diff, diff
from tfwire.analysis._memory import AllocatorPeak, Holder, Memory, memory
from tfwire.analysis._report import report
from tfwire.analysis._selection import Selection
from tfwire.analysis._sql import sql
from tfwire.analysis._summary import (
    Cause,
    DeviceLoad,
    StepTimes,
    Straggler,
    Summary,
    TopEntry,
    summary,
)
from tfwire.analysis._timeline import timeline

__all__ = [
    "AllocatorPeak",
    "Cause",
    "Change",
    "CriticalPath",
    "DeviceLoad",
    "Diff",
    "Holder",
    "Link",
    "Memory",
    "Selection",
    "StepTimes",
    "Straggler",
    "Summary",
    "TopEntry",
    "critical_path",
    "diff",
    "memory",
    "report",
    "sql",
    "summary",
    "timeline",
]
