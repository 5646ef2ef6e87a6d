"""Answers about traces: what is slow, what used the memory, and what changed.

Each takes a source as `tfwire.scan` does, and all but `sql` the keyword arguments of `Selection`.
Times are in nanoseconds. A source with no rows raises `tfwire.Error`, which says why it has none.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

if _TYPE_CHECKING:
    from tfwire.analysis._diff.entry import diff
    from tfwire.analysis._diff.results import Change, Diff, PeakChange, SeriesDiff
    from tfwire.analysis._efficiency import efficiency
    from tfwire.analysis._efficiency.hlo import hlo
    from tfwire.analysis._efficiency.results import (
        Collective,
        Efficiency,
        Hlo,
        HloInstruction,
        HloModule,
        OpEfficiency,
    )
    from tfwire.analysis._memory import memory
    from tfwire.analysis._path import critical_path
    from tfwire.analysis._render.report import report
    from tfwire.analysis._render.timeline import timeline
    from tfwire.analysis._results import (
        AllocatorPeak,
        Buffer,
        Cause,
        CriticalPath,
        DeviceLoad,
        Finding,
        Function,
        Holder,
        Link,
        Memory,
        ModulePeak,
        Note,
        Part,
        Period,
        Repeat,
        SeriesTimes,
        StepTimes,
        Straggler,
        Summary,
        TopEntry,
    )
    from tfwire.analysis._selection import Selection
    from tfwire.analysis._sql import sql
    from tfwire.analysis._summary import summary

__all__ = [
    "AllocatorPeak",
    "Buffer",
    "Cause",
    "Change",
    "Collective",
    "CriticalPath",
    "DeviceLoad",
    "Diff",
    "Efficiency",
    "Finding",
    "Function",
    "Hlo",
    "HloInstruction",
    "HloModule",
    "Holder",
    "Link",
    "Memory",
    "ModulePeak",
    "Note",
    "OpEfficiency",
    "Part",
    "PeakChange",
    "Period",
    "Repeat",
    "Selection",
    "SeriesDiff",
    "SeriesTimes",
    "StepTimes",
    "Straggler",
    "Summary",
    "TopEntry",
    "critical_path",
    "diff",
    "efficiency",
    "hlo",
    "memory",
    "report",
    "sql",
    "summary",
    "timeline",
]

if not _TYPE_CHECKING:
    # Each is imported at first use: only `diff` needs NumPy, and a command starts sooner.
    _HOMES = {
        **dict.fromkeys(("Change", "Diff", "PeakChange", "SeriesDiff"), "diff.results"),
        **dict.fromkeys(("Collective", "Efficiency", "OpEfficiency"), "efficiency.results"),
        **dict.fromkeys(("Hlo", "HloInstruction", "HloModule"), "efficiency.results"),
        "diff": "diff.entry",
        "hlo": "efficiency.hlo",
        "Selection": "selection",
        "critical_path": "path",
        "report": "render.report",
        "timeline": "render.timeline",
    }

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'tfwire.analysis' has no attribute {name!r}")
        home = _HOMES.get(name, name if name.islower() else "results")
        return getattr(_import_module(f"tfwire.analysis._{home}"), name)

    def __dir__() -> list[str]:
        return __all__
