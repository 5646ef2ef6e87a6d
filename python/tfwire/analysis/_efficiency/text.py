"""What `efficiency` and `hlo` print."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tfwire._display import duration, percent, plural, scaled, size
from tfwire._text import Text
from tfwire.analysis._efficiency.results import Efficiency, Hlo, OpEfficiency

_LISTED_MODULES = 40
# A column's side, its title, and its cell for an item.
_Column = tuple[str, str, Callable[[Any], str | None]]


def _table(out: Text, columns: Sequence[_Column], items: Sequence[Any]) -> None:
    """A column of which nothing is known is left out."""
    cells = [(side, title, [*map(cell, items)]) for side, title, cell in columns]
    if kept := [each for each in cells if any(text not in (None, "-") for text in each[2])]:
        sides, titles, texts = zip(*kept, strict=True)
        out.say()
        rows = ([text or "-" for text in row] for row in zip(*texts, strict=True))
        out.table("".join(sides), titles, rows)


def _of_limit(op: OpEfficiency) -> str:
    is_cached = op.bound == "memory" and (op.efficiency or 0) > 1
    return "cached" if is_cached else percent(op.efficiency)


def overall(result: Efficiency) -> str:
    """A few sentences on the whole step."""
    if result.matrix_flops is None:
        return "No op's FLOPs are known here. That takes a profile of code that XLA compiled."
    text = f"Products and convolutions did {scaled(result.matrix_flops, 'FLOP')}"
    if result.attention_flops:
        text += f", and attention kernels {scaled(result.attention_flops, 'FLOP')}"
    if result.utilization is None:
        text += ". The chip's limits are unknown. tfwire efficiency takes them as --peak-flops and "
        text += "--peak-bandwidth."
    else:
        peak = scaled(result.peak_flops, "FLOP/s")
        text += f". The steps reach {percent(result.utilization)} of the chip's peak, {peak}."
    if (share := result.unknown_share or 0) >= 0.0005:
        text += f" The FLOPs are unknown for {percent(share)} of the ops' time."
    return text


def efficiency(out: Text, result: Efficiency) -> None:
    """The whole step, and then each op."""
    out.notes(note.text for note in result.notes)
    for text in (*result.remarks, overall(result)):
        out.say(text)
    ops: list[_Column] = [
        ("<", "instruction", lambda op: op.hlo_op),
        ("<", "name" if result.by == "instruction" else result.by, lambda op: op.name),
        (">", "runs", lambda op: f"{op.runs:,}"),
        (">", "time", lambda op: duration(op.time_ns)),
        (">", "FLOP/s", lambda op: scaled(op.flops_per_s)),
        (">", "bytes/s", lambda op: scaled(op.bytes_per_s)),
        ("<", "bound", lambda op: op.bound),
        (">", "of limit", _of_limit),
        (">", "to gain", lambda op: duration(op.gain_ns)),
        ("<", "operands", lambda op: op.shapes),
    ]
    _table(out, ops, result.ops)
    collectives: list[_Column] = [
        ("<", "collective", lambda own: own.hlo_op or own.op),
        (">", "runs", lambda own: f"{own.runs:,}"),
        (">", "group", lambda own: own.group_size and str(own.group_size)),
        (">", "size", lambda own: size(own.bytes)),
        (">", "time", lambda own: duration(own.time_ns)),
        (">", "transfer", lambda own: duration(own.transfer_ns)),
        (">", "wait", lambda own: duration(own.wait_ns)),
        (">", "bus bytes/s", lambda own: scaled(own.bus_bytes_per_s)),
        ("<", "late", lambda own: own.late),
    ]
    _table(out, collectives, result.collectives)
    if result.collectives and all(own.transfer_ns is None for own in result.collectives):
        out.say("To tell the transfer from the wait, give every host's file.")


def hlo(out: Text, result: Hlo) -> None:
    """An instruction is never broken into lines, so that it can be searched for."""
    out.notes(note.text for note in result.notes)
    if result.matches is None:
        rows = (
            (own.module, "-" if own.id is None else own.id, f"{own.instructions or 0:,}")
            for own in result.modules[:_LISTED_MODULES]
        )
        out.table("<>>", ("module", "id", "instructions"), rows)
        if (more := len(result.modules) - _LISTED_MODULES) > 0:
            out.say(f"and {more:,} more, which --json lists")
        return
    for own in result.instructions:
        out.line(", ".join(filter(None, (own.module, own.scope, own.source))))
        for line in (f"  {own.text}", *(f"    {each}" for each in own.body)):
            out.line(line)
        out.say()
    advice = "; --top shows more" * (result.matches > len(result.instructions))
    out.say(f"Found {plural(result.matches, 'instruction')}{advice}.")
