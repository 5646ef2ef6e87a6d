"""The mean step of one series."""

from __future__ import annotations

from typing import get_args

from tfwire._formats import naming
from tfwire._schema.columns import NULL
from tfwire.analysis._arrays import Array, ById, Columns, joined, np, run_starts, take
from tfwire.analysis._findings import roles as r
from tfwire.analysis._findings.ledger import Ledger
from tfwire.analysis._frames import Reader
from tfwire.analysis._results import Part, PartName
from tfwire.analysis._series import Series, Steps

_PARTS: dict[PartName, tuple[int, ...]] = {
    "collective": (r.CPU_COLLECTIVE,),
    "copy": (r.TRANSFER,),
    "compile": (r.COMPILE,),
    "input": (r.INPUT,),
    "launch": (r.LAUNCH,),
    "host": (r.CPU_OP, r.ANNOTATION, r.AWAITED, r.PYTHON, r.RUNTIME, r.MARKER, r.NOTHING),
    "between steps": (r.BETWEEN,),
}


def _pauses(steps: Steps, series: Series) -> tuple[Array, Array]:
    """The traces that the next step's follows, and the time from each to any series' next."""
    own = series.timed[np.argsort(steps.start[series.timed], kind="stable")]
    firsts = run_starts(steps.number[own])
    ends = np.maximum.reduceat(steps.start[own] + steps.wall[own], firsts)[:-1]
    starts = np.sort(steps.start[(steps.run == steps.run[own[0]]) & (steps.wall != NULL)])
    nexts = np.minimum(
        starts.take(np.searchsorted(starts, ends), mode="clip"), steps.start[own[firsts]][1:]
    )
    pauses = np.maximum(nexts - ends, 0)
    is_next = np.diff(steps.number[own[firsts]]) == 1
    return own[firsts][:-1][is_next], pauses[is_next]


class Account:
    """Some steps of a series, and the blame in them. An entry's `cost` is its part of the mean.

    `place` is the entry's step among `steps`. `step_ns` includes the mean pause between steps.
    """

    def __init__(self, steps: Columns, entries: Columns, has_first: bool = True) -> None:
        self.has_first = has_first
        self.steps, self.count = steps, len(steps["at"])
        self.entries = entries = take(entries, np.isin(entries["at"], steps["at"]))
        self.pauses = int((steps["pause"] >= 0).sum())
        pause = np.maximum(steps["pause"], 0).sum(dtype=float) / max(self.pauses, 1)
        self.step_ns = self.mean("length") + float(pause)
        self.place = np.searchsorted(steps["at"], entries["at"])
        self.cost = entries["time"] / np.where(entries["is_after"], self.pauses, self.count)

    def mean(self, column: str) -> float:
        return float(self.steps[column].mean())

    def has_role(self, *roles: int) -> Array:
        return np.isin(self.entries["role"], roles)

    def by_step(self, is_chosen: Array) -> Array:
        """The time of some entries in each step."""
        return np.bincount(self.place[is_chosen], self.entries["time"][is_chosen], self.count)

    def without_first(self, start: Array) -> Account:
        first = start[self.steps["at"]].argmin()
        return Account(take(self.steps, np.arange(self.count) != first), self.entries, False)

    def breakdown(self) -> list[Part]:
        """What is left over is idle: gaps too short to blame, and waits that explain nothing."""
        times: dict[PartName, float] = dict.fromkeys(get_args(PartName), 0)
        for name, roles in _PARTS.items():
            times[name] = self.cost[self.has_role(*roles)].sum()
        for work in ("compute", "collective", "copy"):
            times[work] += self.mean(work)
        whole = {name: round(time) for name, time in times.items()}
        whole["idle"] = max(round(self.step_ns) - sum(whole.values()), 0)
        total = sum(whole.values())
        return [Part(name, time, time / total) for name, time in whole.items() if time]


def account_of(reader: Reader, ledger: Ledger, series: Series) -> Account | None:
    """None if no step of the series could be measured."""
    names, all_steps = reader.names, reader.steps
    steps = dict(take(ledger.steps, np.isin(ledger.steps["at"], series.at)))
    if not len(steps["at"]):
        return None
    steps = take(steps, np.argsort(steps["at"], kind="stable"))
    entries = dict(take(ledger.entries, np.isin(ledger.entries["at"], steps["at"])))
    rule, roles = names[int(all_steps.rule[steps["at"][0]])], entries["role"]
    is_inferred = rule in naming.INFERRED_RULES
    if is_inferred and (steps["pause"] >= 0).sum() > 1:
        # The last one is cut short where its work ends, and so counts only if it is long even so.
        is_whole = (steps["pause"] >= 0) | (steps["length"] > np.median(steps["length"]))
        steps = take(steps, is_whole)
    is_named = ById(lambda id: naming.suggests_input(names[id]))
    is_users = np.isin(roles, (r.ANNOTATION, r.AWAITED, r.PYTHON))
    is_loader = is_users & (is_named(entries["name"] * is_users) > 0)
    is_between = (roles == r.NOTHING) & ((entries["is_after"] > 0) | is_inferred)
    entries["role"] = np.select([is_loader, is_between], [r.INPUT, r.BETWEEN], roles)
    entries["is_awaited"] = (roles == r.AWAITED).astype(np.int64)
    entries["is_loader"] = is_loader.astype(np.int64)
    if (
        rule not in naming.PROFILE_RULES
        and naming.numbers_every_step(rule, series.tag)
        and "tag" not in reader.input.filters
    ):
        at, pauses = _pauses(all_steps, series)
        at, pauses = (column[np.isin(at, steps["at"])] for column in (at, pauses))
        steps["pause"][np.searchsorted(steps["at"], at)] = pauses
        blank = dict.fromkeys(entries, np.zeros(len(at), np.int64))
        more = {"at": at, "time": pauses, "role": at * 0 + r.BETWEEN, "is_after": at * 0 + 1}
        entries = joined([entries, blank | more])
    return Account(steps, entries)
