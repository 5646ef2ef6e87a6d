"""Tells a collective's transfer from the wait for its last member."""

from __future__ import annotations

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator

from tfwire._engine.recording import Cost, Label
from tfwire._schema.columns import NULL
from tfwire._schema.rows import KERNEL, OP
from tfwire._structs import NamedTuple
from tfwire.analysis._efficiency.results import Collective
from tfwire.analysis._model.model import Model
from tfwire.analysis._model.numbers import largest, mean, median
from tfwire.analysis._model.store import Query

# A member is late if it caused most of the waiting, and that is this share of the transfer.
_REAL_WAIT = 0.1
# Of two members' recordings, one may have begun this many runs sooner.
_MOST_SHIFT = 64


class _Run(NamedTuple):
    end: int
    time: int
    member: str


# By the hosts that ran side by side, and then by host and member.
_Runs = dict[object, dict[tuple[int, str], list[_Run]]]


def _bus_factor(op: str, size: int) -> float:
    """How many times its size each link carries."""
    if op.startswith("collective-"):
        return 1
    return (size - 1) / size * (2 if op.startswith("all-reduce") else 1)


def _aligned(runs: list[_Run], others: list[_Run]) -> list[_Run]:
    """Those runs that are the same as some fewer others. A collective ends at once everywhere."""

    def misfit(shift: int) -> tuple[float, float]:
        offsets = [own.end - other.end for own, other in zip(runs[shift:], others, strict=False)]
        middle = median(offsets)
        return median(abs(each - middle) for each in offsets), abs(middle)

    excess = min(len(runs) - len(others), _MOST_SHIFT)
    return runs[min(range(excess + 1), key=misfit) if excess else 0 :][: len(others)]


def _meetings(members: dict[tuple[int, str], list[_Run]], size: int | None) -> Iterator[list[_Run]]:
    """The runs that exchanged with one another. Of several groups, each has an end of its own."""
    fewest = min(members.values(), key=len)
    lists = {member: _aligned(own, fewest) for member, own in members.items()}
    offsets = defaultdict[int, list[int]](list)
    for (host, _), own in lists.items():
        offsets[host] += (run.end - other.end for run, other in zip(own, fewest, strict=True))
    clocks = {host: median(own) for host, own in offsets.items()}
    for runs in zip(*lists.values(), strict=True):
        ends = (
            run.end - fewest[0].end - clocks[host]
            for run, (host, _) in zip(runs, lists, strict=True)
        )
        ordered = [run for _, run in sorted(zip(ends, runs, strict=True))]
        for first in range(0, len(ordered), size or len(ordered)):
            yield ordered[first:][:size]


def _described(label: Label, cost: Cost, found: _Runs) -> Collective:
    meetings = [own for each in found.values() for own in _meetings(each, cost.group)]
    waits, transfers = Counter[str](), list[int]()
    for last, *others in (sorted(own, key=lambda run: run[1:]) for own in meetings if own[1:]):
        transfers.append(last.time)
        waits[last.member] += round(mean([run.time for run in others])) - last.time
    op = (label.op or label.title).removesuffix("-start").removesuffix("-done")
    lists = [own for each in found.values() for own in each.values()]
    runs = sum(max(map(len, each.values())) for each in found.values())
    time = round(mean([run.time for own in lists for run in own]))
    facts = op, label.module, label.hlo_op, runs, cost.group, cost.bytes, time
    # The two ends of one that runs beside other work say nothing of its transfer.
    if not transfers or cost.sort == "wait":
        return Collective(*facts, None, None, None, None)
    transfer, wait = mean(transfers), waits.total() / len(transfers)
    rate = None
    if cost.bytes is not None and cost.group and transfer:
        rate = cost.bytes * _bus_factor(op, cost.group) / transfer * 1e9
    is_late = wait > _REAL_WAIT * transfer and 2 * max(waits.values()) > waits.total()
    return Collective(
        *facts, round(transfer), round(wait), rate, largest(waits) if is_late else None
    )


def collectives(model: Model) -> list[Collective]:
    """The one that took the most time comes first."""
    legend, steps, keys = model.legend, model.steps, array("i", [-1]) * len(model.legend)
    known: dict[int, tuple[tuple[object, ...], Cost]] = {}
    categories, wanted = legend.columns["category"], model.names.find("collective") or None
    for label in (legend[id] for id in model.totals.label if categories[id] == wanted):
        if label.kind in (OP, KERNEL) and (cost := label.cost or Cost()).runs:
            keys[label.id] = label.id
            known[label.id] = (label.module, label.hlo_op or label.name, cost.bytes), cost
    by_source = defaultdict[int, dict[int, int]](dict)
    for at, source in enumerate(steps.source if known else ()):
        by_source[source][at] = 0
    hosts = steps.concurrent_sources(range(len(steps))) if known else set()
    runs = defaultdict[object, _Runs](lambda: defaultdict(lambda: defaultdict(list)))
    firsts: dict[object, int] = {}
    for source, own in by_source.items():
        job = "hosts" if source in hosts else source, steps.run[next(iter(own))]
        rows = model.store.totals(Query(own, keys, "device"), "start")
        ordinals = {known[id][1].device for id in set(rows.label)}
        for start, device, id, _, time in (
            row for row in zip(*rows, strict=True) if row[0] != NULL
        ):
            (key, cost), member = known[id], model.names[device]
            member += f" device {cost.device}" * (len(ordinals) > 1 and cost.device is not None)
            member = steps.qualified(member, source) if source in hosts else member
            runs[key][job][source, member].append(_Run(start + time, time, member))
            firsts.setdefault(key, id)
    found = [_described(legend[id], known[id][1], runs[key]) for key, id in firsts.items()]
    return sorted(found, key=lambda own: (-own.runs * own.time_ns, own.op, own.hlo_op or ""))
