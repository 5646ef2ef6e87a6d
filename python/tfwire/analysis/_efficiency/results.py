"""What `efficiency` and `hlo` give. What is unknown is None."""

from __future__ import annotations

from typing import Literal

from tfwire._structs import Frozen
from tfwire._text import Text
from tfwire.analysis._results import Note, Shown


class OpEfficiency(Frozen):
    """A compiled op, or a group of them. `flops` and `bytes` are of one run, and times of all.

    `efficiency` is the least time that the chip's limits allow, over the time that it took.
    `gain_ns` is the difference. `shapes` are those of a product's operands.
    """

    module: str | None
    hlo_op: str | None
    name: str
    runs: int
    time_ns: int
    flops: int | None
    bytes: int | None
    flops_per_s: float | None
    bytes_per_s: float | None
    bound: Literal["compute", "memory"] | None
    efficiency: float | None
    gain_ns: int | None
    shapes: str | None
    source: str | None


class Collective(Frozen):
    """An exchange between devices. `bytes` and the times are of its mean run.

    The member that came last only transfers, and the others also wait. `late` is the one that
    most of the waiting was for.
    """

    op: str
    module: str | None
    hlo_op: str | None
    runs: int
    group_size: int | None
    bytes: int | None
    time_ns: int
    transfer_ns: int | None
    wait_ns: int | None
    bus_bytes_per_s: float | None
    late: str | None


class Efficiency(Shown, Frozen):
    """`matrix_flops` are those of all products and convolutions, beside those of attention kernels.

    `utilization` is the share of the chips' peak that both reach within the steps.
    `unknown_share` is that of the ops' time for which the FLOPs are unknown. `peak_flops` is for
    the type that has the most of them. Of `ops`, the one with the most to gain comes first, and
    one with no known limit counts with all its time.
    """

    matrix_flops: int | None
    attention_flops: int | None
    utilization: float | None
    unknown_share: float | None
    peak_flops: float | None
    peak_bandwidth: float | None
    remarks: list[str]
    ops: list[OpEfficiency]
    collectives: list[Collective]
    by: str
    notes: list[Note]

    def _write(self, text: Text, **options: int) -> None:
        from tfwire.analysis._efficiency.text import efficiency

        efficiency(text, self)


class HloModule(Frozen):
    """A compiled function. `instructions` is None if it is damaged."""

    module: str
    id: int | None
    instructions: int | None


class HloInstruction(Frozen):
    """`body` has the text of each instruction that is fused into it."""

    module: str
    name: str
    text: str
    body: list[str]
    scope: str | None
    source: str | None


class Hlo(Shown, Frozen):
    """All modules or, where a text was given, the first few of the `matches` instructions."""

    modules: list[HloModule]
    instructions: list[HloInstruction]
    matches: int | None
    notes: list[Note]

    def _write(self, text: Text, **options: int) -> None:
        from tfwire.analysis._efficiency.text import hlo

        hlo(text, self)
