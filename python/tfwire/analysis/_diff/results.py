"""What `diff` gives."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from tfwire._text import Text
from tfwire.analysis._results import Note, Shown

Verdict = Literal["regression", "no regression", "cannot judge"]
FEWEST_STEPS = 3
BETWEEN_STEPS = "(between steps)"
WAITING = "(waiting within steps)"
PLANNED = "(planned)"


@dataclass(frozen=True)
class Change:
    """A node's median time per step in each run, or 0 in a run that lacks it.

    `ratio` is after over before, with drift taken out. `share` is the growth that both runs' spread
    leaves beyond doubt, over the summed time of all nodes in a step. `stall_ns` is what a node that
    is slow only in some steps adds to the mean step. `renamed_from` is its name in the earlier run.
    `series` is given where several were compared, and `module` for a profile's compiled ops.
    """

    name: str
    kind: str
    before_ns: float
    after_ns: float
    ratio: float | None
    share: float
    stall_ns: float | None = None
    renamed_from: str | None = None
    series: str | None = None
    module: str | None = None


@dataclass(frozen=True)
class SeriesDiff:
    """One series of steps in each run. A run that lacks it has 0 steps.

    `step_ns` is the median wall time, `mean_ns` the mean, and `period_ns` the median time from one
    step's start to the next one's. Each drift is None if the runs share fewer than two such nodes.
    """

    name: str
    verdict: Verdict
    before_steps: int
    after_steps: int
    before_step_ns: float | None
    after_step_ns: float | None
    before_mean_ns: float | None
    after_mean_ns: float | None
    before_period_ns: float | None
    after_period_ns: float | None
    host_drift: float | None = None
    device_drift: float | None = None


@dataclass(frozen=True)
class PeakChange:
    """An allocator's highest peak within a step, or None in a run that has no record of it.

    A compiled function's planned peak has "(planned)" for a device, and its name for an allocator.
    """

    device: str
    allocator: str
    before_bytes: int | None
    after_bytes: int | None


@dataclass(frozen=True, repr=False)
class Diff(Shown):
    """Each list has the largest change first.

    `drift` is the median ratio of all nodes: how much slower the whole run was. With too few steps,
    `conclusive` is False and no node is judged. `headline` is the verdict in words. Where there are
    several `series`, the step times and the drift are those of the first: one that regressed, or
    else the one that took the most time.
    """

    before_steps: int
    after_steps: int
    before_step_ns: float | None
    after_step_ns: float | None
    step_ratio: float | None
    drift: float
    conclusive: bool
    step_regressed: bool
    regressions: list[Change]
    improvements: list[Change]
    added: list[Change]
    removed: list[Change]
    renamed: list[Change] = field(default_factory=list)
    drift_regressed: bool = False
    memory_regressed: bool = False
    verdict: Verdict = "no regression"
    headline: str = ""
    series: list[SeriesDiff] = field(default_factory=list)
    memory: list[PeakChange] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)

    def _write(self, text: Text, **options: int) -> None:
        from tfwire.analysis._diff.text import write

        write(text, self)

    @property
    def regressed(self) -> bool:
        """Whether a gate should fail."""
        gates = (self.step_regressed, self.drift_regressed, self.memory_regressed)
        return any(gates) or bool(self.regressions)
