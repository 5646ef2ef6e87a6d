"""What the analyses of time and memory give. `--json` prints these fields."""

from __future__ import annotations

from typing import Literal

from tfwire._structs import Frozen
from tfwire._text import Text

FindingKind = Literal[
    "input",
    "host",
    "compile",
    "straggler",
    "hot_op",
    "copy",
    "collective",
    "launch",
    "imbalance",
    "memory",
]
PartName = Literal[
    "compute", "collective", "copy", "compile", "input", "launch", "host", "idle", "between steps"
]


class Shown:
    """A base for a whole answer."""

    def __repr__(self) -> str:
        from tfwire.analysis._render.notebook import at_a_prompt

        return at_a_prompt(self)

    def _repr_html_(self) -> str:
        from tfwire.analysis._render.notebook import as_html

        return as_html(self)

    def __str__(self) -> str:
        self._write(text := Text())
        return str(text)

    def _write(self, text: Text, **options: int) -> None:
        """Writes what the answer's command prints."""
        from tfwire.analysis._render.text import write

        write(text, self, **options)


class Note(Frozen):
    """Something that the recording lacks, or that recording it changed."""

    kind: Literal["device_missing", "clock", "dropped", "overhead", "hlo_missing"]
    text: str


class Function(Frozen):
    """A compiled function, and the time from a call of it to the end of its work, where known."""

    name: str
    calls: int
    median_ns: float | None
    p95_ns: float | None
    p99_ns: float | None


class StepTimes(Frozen):
    """The wall times of steps. Each is None if no row has a usable start."""

    median: float | None
    p95: float | None
    max: int | None
    mean: float | None = None


class Period(Frozen):
    """From one step's start to the next one's, which includes the time between steps."""

    median: float | None
    mean: float | None


class Part(Frozen):
    """A part of the mean step, and its share of all the parts."""

    name: PartName
    time_ns: int
    share: float


class Finding(Frozen):
    """One reason why steps are slow. `time_ns` is its cost in the mean step of its series.

    `name` is what is to blame, and `detail` the function, stage, source line or device that
    narrows it down. `text` says it all in words, and ends with `advice`, if any fits. One about
    memory costs no time, and its `share` is of the planned peak.
    """

    kind: FindingKind
    name: str
    time_ns: int
    share: float
    advice: str
    text: str = ""
    detail: str | None = None
    run: str = "."
    tag: str | None = None


class SeriesTimes(Frozen):
    """The steps of one run whose tags are equal but for a count. `tag` is what is left.

    `breakdown` counts each moment of the mean step once. `rule` says how the steps were found.
    If the first step was warming up, `steady_breakdown` leaves it out, as findings do.
    """

    run: str
    tag: str | None
    steps: int
    step_ns: StepTimes
    period_ns: Period
    breakdown: list[Part]
    rule: str | None
    steady_breakdown: list[Part]


class Cause(Frozen):
    """A node that took longer in a straggler than it usually does."""

    name: str
    device: str
    kind: str
    duration_ns: int
    usual_ns: float


class Straggler(Frozen):
    """A step that was much slower than the median one of its series."""

    source: str
    record: int
    step: int
    step_ns: int
    causes: list[Cause]
    # The number, with the tag or file where that is needed to tell the step.
    label: str


class DeviceLoad(Frozen):
    """The time in which at least one of a device's rows of a kind ran, and its share of wall."""

    device: str
    kind: str
    rows: int
    busy_ns: int
    share: float | None


class TopEntry(Frozen):
    """The rows of one op type or other group, of one kind. `share` is of all summed time."""

    name: str
    kind: str
    count: int
    total_ns: int
    median_ns: float
    p95_ns: float
    share: float
    # Of a scope, the time of the backward pass, and the rest. Work with no scope is neither.
    forward_ns: int | None
    backward_ns: int | None


class Summary(Shown, Frozen):
    """Duplicates count in `rows` and nowhere else.

    `time_ns` is the summed duration of each kind. `dispatch_ns` is the part of `time_ns["op"]`
    that was spent launching GPU work; in the lists, those rows have the kind "dispatch".
    `stragglers` holds the worst few of `straggler_count`. `step_ns` and `period_ns` are those of
    the first of `series`, which took the most time. Of `findings`, the largest comes first.
    Where no finding is about the work, `outlook` says what takes the most. `by` groups `top`.
    """

    steps: int
    rows: int
    step_ns: StepTimes
    time_ns: dict[str, int]
    dispatch_ns: int
    off_clock_rows: int
    straggler_count: int
    stragglers: list[Straggler]
    devices: list[DeviceLoad]
    top: list[TopEntry]
    period_ns: Period
    series: list[SeriesTimes]
    findings: list[Finding]
    functions: list[Function]
    notes: list[Note]
    outlook: str = ""
    by: str = "op"


class Holder(Frozen):
    """A node, and the bytes that it had allocated and not freed."""

    name: str
    bytes: int


class AllocatorPeak(Frozen):
    """The most that one allocator of one device held in any step.

    `time_ns` is since the Unix epoch, and `offset_ns` since the start of that step. `step` is
    None for a profile's peak outside every step.
    """

    device: str
    allocator: str
    peak_bytes: int
    source: str
    record: int
    step: int | None
    time_ns: int
    offset_ns: int | None
    holders: list[Holder]
    label: str
    # Where no other step came near this peak, the highest of theirs.
    other_steps_bytes: int | None


class Buffer(Frozen):
    """The value of one instruction, with the scope and the source line that made it."""

    name: str
    shape: str
    bytes: int
    group: Literal["parameter", "output", "constant", "temporary"]
    scope: str | None
    source: str | None


class ModulePeak(Frozen):
    """The most that the compiler planned for one function, and the largest buffers then live."""

    module: str
    peak_bytes: int
    buffers: list[Buffer]


class Memory(Shown, Frozen):
    """The peaks, highest first. `note` says what they cover, or why there are none."""

    allocators: list[AllocatorPeak]
    note: str
    # Where there are no peaks, all that the nodes allocated, whether or not it was freed.
    allocated_bytes: int | None
    modules: list[ModulePeak]
    notes: list[Note]


class Link(Frozen):
    """One row on the path. `start_ns` counts from the start of the step.

    `waiting_ns` is the gap since the link before it. `running_ns` is its duration, less any part
    that overlaps that link.
    """

    name: str
    op: str | None
    device: str
    kind: str
    start_ns: int
    duration_ns: int
    waiting_ns: int
    running_ns: int


class Repeat(Frozen):
    """The sums over the links of a node that is on the path several times."""

    name: str
    op: str | None
    device: str
    kind: str
    count: int
    waiting_ns: int
    running_ns: int


class CriticalPath(Shown, Frozen):
    """One step's path, in time order. `running_ns` and `waiting_ns` add up to `step_ns`.

    Of `repeats`, the longest comes first.
    """

    source: str
    record: int
    step: int
    step_ns: int
    running_ns: int
    waiting_ns: int
    path: list[Link]
    label: str
    repeats: list[Repeat]
    notes: list[Note]
