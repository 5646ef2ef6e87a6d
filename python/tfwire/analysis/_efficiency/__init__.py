"""How near each op and the whole step are to the chip's limits, and what collectives cost."""

from __future__ import annotations

from array import array
from collections import Counter
from math import inf
from typing import Literal, Unpack, get_args

from tfwire._containers.options import one_of
from tfwire._engine.recording import Limits
from tfwire._schema.columns import NULL
from tfwire._schema.rows import KERNEL, Role, mask
from tfwire._sources.kinds import SourceLike
from tfwire.analysis._efficiency.collectives import collectives
from tfwire.analysis._efficiency.ops import UNKNOWN, Work, ranked, works
from tfwire.analysis._efficiency.results import Efficiency
from tfwire.analysis._model.facts import lacking_hlo, limits_of, notes_of
from tfwire.analysis._model.groups import namer
from tfwire.analysis._model.hardware import remarks
from tfwire.analysis._model.model import Model, Wants
from tfwire.analysis._model.numbers import largest
from tfwire.analysis._model.store import Query
from tfwire.analysis._results import Note
from tfwire.analysis._selection import Grouping, Input, Selection

WANTS = Wants(totals=True, rows=True, costs=True)
_MATRIX = ("product", "attention")
_UNLIKE = "These profiles are of unlike chips, so their limits are left out. Pick one run."


def _utilization(model: Model, limits: Limits) -> float | None:
    """Each source's steps count once for each of its chips."""
    steps, chips = model.steps, dict[str, int]()
    timed = {at: steps.source[at] for at, wall in enumerate(steps.wall) if wall != NULL}
    if not limits.flops or not timed:
        return None
    chip_of = array("i", [chips.setdefault(own.chip, len(chips)) for own in model.legend.tracks])
    used = model.store.totals(Query(timed, "kind", chip_of, mask(Role.COMPUTE), is_of_work=True))
    counts = Counter(
        source for source, kind in zip(used.step, used.label, strict=True) if kind == KERNEL
    )
    room = sum(steps.wall[at] * max(counts[source], 1) for at, source in timed.items())
    totals, least = (
        model.store.totals(Query(dict.fromkeys(timed, 0), "label", is_of_work=True)),
        0.0,
    )
    for _, cost, runs, _ in (own for own in works(model, totals) if own.cost.sort in _MATRIX):
        if not (peak := limits.peak(cost)):
            return None
        least += runs * (cost.flops or 0) / peak * 1e9
    return least / room if room else None


def _limits(
    model: Model, flops: float | None, bandwidth: float | None
) -> tuple[Limits, list[Note]]:
    stated = limits_of(model.steps)
    own = stated[0] if len(stated) == 1 else Limits({}, None)
    notes = [Note("device_missing", _UNLIKE)] * (len(stated) > 1 and not (flops and bandwidth))
    return Limits({"*": flops} if flops else own.flops, bandwidth or own.bandwidth), notes


def _flops(found: list[Work], sort: str) -> int:
    return sum((own.cost.flops or 0) * round(own.runs) for own in found if own.cost.sort == sort)


def describe_efficiency(
    model: Model,
    by: str = "instruction",
    depth: int = 1,
    top: int = 20,
    peaks: tuple[float | None, float | None] = (None, None),
) -> Efficiency:
    """From a model with `WANTS`."""
    found, (limits, notes) = list(works(model, model.totals)), _limits(model, *peaks)
    whole = sum(own.time for own in found if own.cost.sort != "wait")
    unknown = sum(own.time for own in found if own.cost.flops is None and own.cost.sort != "wait")
    is_known, rates = any(own.cost.flops is not None for own in found), Counter[float]()
    for _, cost, runs, _ in (own for own in found if own.cost.sort in _MATRIX):
        rates[limits.peak(cost) or 0] += round(runs * (cost.flops or 0))
    lacking = {own.label.module for own in found if own.label.hlo_op and own.cost is UNKNOWN}
    return Efficiency(
        _flops(found, "product") if is_known else None,
        _flops(found, "attention") if is_known else None,
        _utilization(model, limits) if is_known else None,
        unknown / whole if whole else None,
        (largest(rates) if rates else limits.flops.get("*") or limits.flops.get("f16")) or None,
        limits.bandwidth,
        remarks(model.steps),
        ranked(found, None if by == "instruction" else namer(by, depth).name, limits, top),
        collectives(model)[:top],
        by,
        [*notes_of(model.steps), *notes, *lacking_hlo(lacking, "FLOPs are")],
    )


def efficiency(
    source: SourceLike,
    *,
    by: Grouping | Literal["instruction"] = "instruction",
    depth: int = 1,
    top: int = 20,
    peak_flops: float | None = None,
    peak_bandwidth: float | None = None,
    **selection: Unpack[Selection],
) -> Efficiency:
    """Gives the `top` ops' FLOPs, bytes and rates, and their shares of the chip's limits.

    `by` groups them, as it does for `summary`. `peak_flops` and `peak_bandwidth` are one chip's
    FLOPs and bytes in a second, in place of those that the profile gives.
    """
    one_of("by", by, ("instruction", *get_args(Grouping)))
    if depth < 1 or top < 0:
        raise ValueError("depth must be at least 1, and top at least 0")
    if not all(peak is None or 0 < peak < inf for peak in (peak_flops, peak_bandwidth)):
        raise ValueError("a peak must be a positive number, such as 989e12")
    model = Model(Input(source, selection), WANTS)
    return describe_efficiency(model, by, depth, top, (peak_flops, peak_bandwidth))
