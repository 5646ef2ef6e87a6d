"""Adds up the runs of ops, and sets them against the chip's limits."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any

from tfwire._engine.recording import Cost, Label, Limits
from tfwire._schema.rows import COPY, KERNEL, OP
from tfwire._structs import NamedTuple
from tfwire.analysis._efficiency.results import OpEfficiency
from tfwire.analysis._model.model import Model
from tfwire.analysis._model.numbers import largest
from tfwire.analysis._model.store import Totals

# The cost of an op whose HLO is not there.
UNKNOWN = Cost()


class Work(NamedTuple):
    """The rows of one label."""

    label: Label
    cost: Cost
    runs: float
    time: int


def works(model: Model, totals: Totals) -> Iterator[Work]:
    """Of the ops themselves, without collectives, plain copies, and the loops around them."""
    legend = model.legend
    costs, counts = legend.columns["cost"], legend.columns["occurrences"]
    decoded = cache(lambda text: Cost.decoded(model.names[text]) if text else UNKNOWN)
    for id, rows, time in zip(totals.label, totals.rows, totals.time, strict=True):
        kind = legend.sorts[id].kind
        if kind in (OP, KERNEL) or (kind == COPY and costs[id]):
            label, cost = legend[id], decoded(costs[id])
            if cost.sort != "control" and label.category != "collective":
                yield Work(label, cost, rows * (counts[id] or 1) * cost.runs, time)


def _summed(own: list[Work], amount: Callable[[Cost], int | None]) -> int | None:
    amounts = [(amount(each.cost), each.runs) for each in own]
    if any(known is None for known, _ in amounts):
        return None
    return sum((known or 0) * round(runs) for known, runs in amounts)


class Group:
    """An op, or some that a user asked to see together."""

    def __init__(
        self,
        name: str | None,
        own: list[Work],
        floor_of: Callable[[Cost], tuple[float, str] | None],
    ) -> None:
        self._name, self._own, self.time = name, own, sum([each.time for each in own])
        # The least time, by what bounds it.
        self._floors: dict[Any, float] = {}
        for _, cost, runs, _ in own if self.time > 0 else ():
            if floor := floor_of(cost):
                self._floors[floor[1]] = self._floors.get(floor[1], 0) + runs * floor[0]
            elif cost[:2] != (0, 0):
                self._floors = {}
                break
        self._floor = sum(self._floors.values())
        self.gain = max(self.time - self._floor, 0)

    def order(self) -> tuple[object, ...]:
        """Ids depend on threads' timing, so names break a tie."""
        label, cost = self._own[0][:2]
        names = self._name or label.hlo_op or label.name, self._name or label.module or ""
        return -round(self.gain), *names, 0 if self._name else cost.compilation

    def entry(self) -> OpEfficiency:
        own, seconds = self._own, self.time / 1e9
        label, cost, _, _ = max(own, key=lambda each: (each.time, each.label.node_name))
        runs, is_one = round(sum(each.runs for each in own)), self._name is None
        totals = _summed(own, lambda cost: cost.flops), _summed(own, lambda cost: cost.bytes)
        has_rates = seconds > 0 and not any(each.cost.sort == "wait" for each in own)
        flops, size = (None if total is None or not runs else total // runs for total in totals)
        flop_rate, byte_rate = (
            total / seconds if total is not None and has_rates else None for total in totals
        )
        bound = largest(self._floors) if self._floors else None
        return OpEfficiency(
            module=label.module if is_one else None,
            hlo_op=label.hlo_op if is_one else None,
            name=label.title if self._name is None else self._name,
            runs=runs,
            time_ns=self.time,
            flops=flops,
            bytes=size,
            flops_per_s=flop_rate,
            bytes_per_s=byte_rate,
            bound=bound,
            efficiency=self._floor / self.time if bound else None,
            gain_ns=round(self.gain) if bound else None,
            shapes=cost.shapes if is_one else None,
            source=label.source if is_one else None,
        )


def ranked(
    found: Iterable[Work], name_of: Callable[[Label], str] | None, limits: Limits, top: int
) -> list[OpEfficiency]:
    """Without `name_of`, each op stands alone. One that was compiled again is another op."""
    members = defaultdict[Any, list[Work]](list)
    for work in found:
        label = work.label
        key = (
            name_of(label) if name_of else (label.module, label.hlo_op or label.name, work.cost[:6])
        )
        members[key].append(work)
    floor_of = cache(limits.floor)
    groups = (Group(key if name_of else None, own, floor_of) for key, own in members.items())
    return [each.entry() for each in heapq.nsmallest(top, groups, Group.order)]
