"""Peak memory, and what held it."""

from __future__ import annotations

import heapq
from itertools import starmap
from typing import Unpack

from tfwire._display import size
from tfwire._schema.columns import NULL
from tfwire._sources.kinds import SourceLike
from tfwire.analysis._model.facts import lacking_hlo, notes_of
from tfwire.analysis._model.model import Model, Wants
from tfwire.analysis._model.numbers import integers, summed
from tfwire.analysis._model.peaks import Peak
from tfwire.analysis._results import AllocatorPeak, Buffer, Holder, Memory, ModulePeak
from tfwire.analysis._selection import Input, Selection

_ALREADY_THERE = "(already there, or reserved)"
_ONE_STEP = " The peak of {} belongs to step {} only: the highest in any other is {}."
# A peak belongs to one step if no other reaches this share of it.
_NEAR = 0.8
_PLANNED = (
    "A planned peak is what the compiler set aside for one call on one device. An allocator's "
    "measured peak also has every other live array, and what is lost to alignment."
)
_UNMEASURED = "This profile has no memory events, so that one was not measured."
_NO_PEAK = (
    " The nodes allocated {} ({:,} bytes) in all. That is no peak: it ignores what was freed."
)


def _holders(model: Model, peak: Peak, top: int) -> list[Holder]:
    sizes, keeps = integers(peak.pool.sizes), model.input.filters.get("name")
    held = summed((model.legend[id].owner for id in integers(peak.pool.owners)), sizes)
    if peak.is_stated:
        held[_ALREADY_THERE] = peak.level - sum(sizes)
    listed = (
        (-count, name) for name, count in held.items() if count > 0 and (not keeps or keeps(name))
    )
    return [Holder(name, -less) for less, name in heapq.nsmallest(top, listed)]


def _described(model: Model, peak: Peak, top: int) -> AllocatorPeak:
    steps, level = model.steps, max(peak.level, 0)
    (source, record, number), start = steps.origin(peak.at), steps.start[peak.at]
    is_alone = peak.others is not None and peak.others < _NEAR * level
    return AllocatorPeak(
        model.names[peak.pool.device],
        model.names[peak.pool.allocator],
        *(level, source, record, None if number == NULL else number),
        peak.time,
        None if start == NULL else max(peak.time - start, 0),
        _holders(model, peak, top),
        steps.label(peak.at),
        peak.others if is_alone and steps.count > 1 and number != NULL else None,
    )


def highest_first(model: Model) -> list[Peak]:
    """The peaks of a model that has them."""
    text = model.names.__getitem__
    return sorted(
        model.peaks.values(), key=lambda p: (-p.level, text(p.pool.device), text(p.pool.allocator))
    )


def _memory(model: Model, top: int) -> tuple[list[AllocatorPeak], str, int | None]:
    """Where steps have neither peaks nor stated levels, this reads what their nodes allocated."""
    habits = sorted({model.legend.habits(model.names[rule]) for rule in set(model.steps.rule)})
    if peaks := [_described(model, peak, top) for peak in highest_first(model)]:
        notes = " ".join(dict.fromkeys(each.peak_note for each in habits))
        alone = [peak for peak in peaks if peak.other_steps_bytes is not None][:3]
        told = (_ONE_STEP.format(p.allocator, p.label, size(p.other_steps_bytes)) for p in alone)
        return peaks, notes + "".join(told), None
    if model.input.has_damage:
        return [], "No record of memory survived the damage, so the peak is unknown.", None
    total = 0
    if not habits[0].is_continuous:
        total = sum(Model(model.input, Wants(totals=True, sizes=True)).totals.time)
    note = habits[0].no_peak_note + _NO_PEAK.format(size(total), total) * bool(total)
    return [], note, total or None


def describe_memory(model: Model, top: int) -> Memory:
    """From a model with peaks."""
    plans, (peaks, note, total) = model.plans(), _memory(model, top)
    modules = [
        ModulePeak(own.module, own.peak_bytes, [*starmap(Buffer, own.buffers[:top])])
        for own in plans
        if own.peak_bytes is not None
    ]
    if modules:
        note = f"{note} {_PLANNED}" if peaks else f"{_PLANNED} {_UNMEASURED}"
    lacking = lacking_hlo((own.module for own in plans if own.peak_bytes is None), "plan is")
    return Memory(peaks, note, total, modules, [*notes_of(model.steps), *lacking])


def memory(source: SourceLike, *, top: int = 10, **selection: Unpack[Selection]) -> Memory:
    """Finds the peak of each allocator and compiled function, and its `top` holders.

    `node` narrows the holders that are listed, and not the peak.
    """
    return describe_memory(Model(Input(source, selection), Wants(peaks=True)), top)
