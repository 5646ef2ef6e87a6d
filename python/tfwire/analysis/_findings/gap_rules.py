"""The findings about time in which no device worked."""

from __future__ import annotations

from collections.abc import Iterator

from tfwire._display import duration, plural
from tfwire._formats import naming
from tfwire.analysis._arrays import Array, np
from tfwire.analysis._findings import roles as r
from tfwire.analysis._findings.account import Account
from tfwire.analysis._findings.wording import BETWEEN_STEPS, MANY_OPS, NO_SPAN, Draft, quoted
from tfwire.analysis._results import FindingKind
from tfwire.analysis._series import Steps

# The share of the mean step from which each is reported.
_COMPILE, _INPUT, _NAMED, _UNNAMED, _LAUNCH, _TRANSFER = 0.05, 0.1, 0.15, 0.3, 0.3, 0.6
# Collecting and writing a trace delays the next step by up to about this much.
_TRACING_NS, _TRACING_ROW_NS = 2e6, 1e4
_MANY_OPS, _MANY_CALLS, _SMALL_OP_NS = 50, 10, 50_000
_LISTED_STEPS = 3


def listed(steps: Steps, at: Array, count: int) -> str:
    """Which of `count` steps these are."""
    numbers = list(dict.fromkeys(steps.number[at].tolist()))
    if len(numbers) > _LISTED_STEPS:
        return f"{len(at):,} of {plural(count, 'step')}"
    return f"step{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"


class GapRules:
    """`claimed` marks the entries that some finding has told of."""

    def __init__(self, account: Account, steps: Steps) -> None:
        self._account, self._steps, self._names = account, steps, steps.names
        self.claimed = np.zeros(len(account.cost), bool)

    def _cost(self, is_chosen: Array) -> float:
        return float(self._account.cost[is_chosen].sum())

    def _claims(self, is_chosen: Array, share: float) -> bool:
        if is_enough := self._cost(is_chosen) >= share * self._account.step_ns:
            self.claimed |= is_chosen
        return is_enough

    def _ranked(self, column: str, is_chosen: Array) -> Iterator[tuple[int, Array]]:
        """The costliest few values, each with its entries."""
        values = self._account.entries[column]
        distinct, inverse = np.unique(values[is_chosen], return_inverse=True)
        costs = np.bincount(inverse, self._account.cost[is_chosen])
        for id in distinct[np.argsort(-costs, kind="stable")[:8]].tolist():
            yield id, is_chosen & (values == id)

    def _main(self, column: str, is_chosen: Array, share: float = 0.5) -> str | None:
        """The text that has most of these entries' cost, if one has."""
        has_text = is_chosen & (self._account.entries[column] != 0)
        for id, own in self._ranked(column, has_text):
            return self._names[id] if self._cost(own) >= share * self._cost(is_chosen) else None
        return None

    def _when(self, is_chosen: Array) -> str:
        """Says so if nearly all of the time is in a few steps."""
        account = self._account
        times = account.by_step(is_chosen)
        is_hit = times > times.max() / 4
        if is_hit.sum() * 2 > account.count or times[is_hit].sum() < 0.75 * times.sum():
            return ""
        steps = listed(self._steps, account.steps["at"][is_hit], account.count)
        return f" ({duration(times[is_hit].mean())} in {steps})"

    def _span(self, id: int, own: Array) -> tuple[str, str | None, str]:
        """The name of a user's span, the function under it or its place, and both in words."""
        name, place = naming.function(self._names[id])
        words = quoted(name) + (f" ({place})" if place else "")
        under = self._main("detail", own)
        if not under or under == self._names[id]:
            return name, place, words
        under, where = naming.function(under)
        return name, under, f"{words}, mostly in {quoted(under)}" + (f" ({where})" if where else "")

    def _spent_in(self, id: int, own: Array, kind: FindingKind, advice: str) -> Draft:
        (name, detail, words), cost = self._span(id, own), self._cost(own)
        if self._cost(own & (self._account.entries["is_awaited"] > 0)) > cost / 2:
            words, advice = f"waiting for {words} on another thread", "awaited"
        else:
            words = f"in {words}"
        where = f"is spent {words}{self._when(own)}, with no op running"
        return Draft(kind, name, cost, where, advice, detail)

    def compiles(self) -> Iterator[Draft]:
        account = self._account
        own = account.has_role(r.COMPILE)
        first = self._steps.start[account.steps["at"]].argmin()
        if account.count > 1 and account.has_first and not (own & (account.place != first)).any():
            return
        if self._claims(own, _COMPILE):
            (id, main), *others = self._ranked("name", own)
            name, total = self._names[id], self._cost(own)
            more = " and others" if self._cost(main) < 0.9 * total and others else ""
            where = f"is spent compiling {quoted(name)}{more}{self._when(own)}"
            yield Draft("compile", name, total, where, "compile")

    def inputs(self) -> Iterator[Draft]:
        account = self._account
        is_loader = account.entries["is_loader"] > 0
        for id, own in self._ranked("name", is_loader):
            if self._claims(own, _INPUT):
                yield self._spent_in(id, own, "input", "loader")
        if not self._claims(own := account.has_role(r.INPUT) & ~is_loader, _INPUT):
            return
        stage = self._main("name", own, 0) or NO_SPAN
        op, around = self._main("detail", own, 0.3), self._main("within", own)
        where = "is spent " + (f"in {quoted(around)}, " if around else "")
        where += f"waiting for input from {quoted(stage)}"
        where += (f", which runs {quoted(op)}" if op else "") + self._when(own)
        advice = "pipeline" if naming.stage_depth(stage) else "input op"
        yield Draft(
            "input", around or stage, self._cost(own), where, advice, stage if around else op
        )

    def host(self) -> Iterator[Draft]:
        account = self._account
        is_span = account.has_role(r.ANNOTATION, r.AWAITED, r.PYTHON, r.RUNTIME)
        for id, own in self._ranked("name", is_span):
            if self._claims(own, _NAMED):
                yield self._spent_in(id, own, "host", "host")
        for id, own in self._ranked("name", account.has_role(r.CPU_OP)):
            if self._claims(own, _NAMED):
                name = self._names[id] or NO_SPAN
                where = f"is spent in {quoted(name)} on the CPU, with the accelerator idle"
                yield Draft("host", name, self._cost(own), where + self._when(own), "cpu op")

    def exchanges(self) -> Iterator[Draft]:
        """A transfer's row also covers its wait for the sender, so it takes more to blame one."""
        account = self._account
        if self._claims(own := account.has_role(r.TRANSFER), _TRANSFER):
            name = self._main("name", own, 0) or NO_SPAN
            where = f"is spent on transfers with no op running, most of all {quoted(name)}"
            yield Draft("copy", name, self._cost(own), where, "transfer")
        if self._claims(own := account.has_role(r.CPU_COLLECTIVE), _NAMED):
            name = self._main("name", own, 0) or NO_SPAN
            where = f"is spent in collectives that no compute hides, most of all {quoted(name)}"
            yield Draft("collective", name, self._cost(own), where, "collective")

    def launches(self, ops: float, op_ns: float) -> Iterator[Draft]:
        """From the number of ops in a step, and their median time."""
        account = self._account
        own, calls = account.has_role(r.LAUNCH), account.mean("calls")
        if calls >= _MANY_CALLS:
            # Code that runs op by op spends its time all over the framework.
            is_between = account.has_role(r.BETWEEN) & (account.entries["is_after"] == 0)
            is_host = account.has_role(r.PYTHON, r.RUNTIME, r.MARKER, r.NOTHING) | is_between
            is_spread = account.by_step(is_host).mean() < calls * 4 * _SMALL_OP_NS
            own = own | (is_host & ~self.claimed & is_spread)
        are_many = ops >= _MANY_OPS and op_ns < _SMALL_OP_NS
        time = self._cost(own) + (account.mean("short") if are_many else 0)
        if time < _LAUNCH * account.step_ns:
            return
        self.claimed |= own
        function, around = self._main("name", own), self._main("within", own)
        if are_many or calls >= _MANY_CALLS:
            what = f"{ops:,.0f} ops a step, of a median {duration(op_ns)}"
            what += f", in {calls:,.0f} calls" if calls >= _MANY_CALLS else ""
            what += f", from {quoted(name)}" if (name := around or function) else ""
        else:
            what = quoted(name) if (name := function or around) else "ops"
        where = f"is spent launching {what}, with none running"
        yield Draft("launch", name or MANY_OPS, time, where, "launch")

    def unnamed(self, is_profile: bool, rows: float) -> Iterator[Draft]:
        """`rows` is the number in a trace."""
        account = self._account
        own = account.has_role(r.BETWEEN) & ~self.claimed
        excused = 0 if is_profile else _TRACING_NS + _TRACING_ROW_NS * rows
        is_known = is_profile or account.pauses > 1
        if is_known and self._cost(own) > excused and self._claims(own, _UNNAMED):
            where = f"passes between steps{self._when(own)}, with no op running"
            yield Draft("host", BETWEEN_STEPS, self._cost(own), where, "between")
        if self._claims(own := account.has_role(r.MARKER, r.NOTHING) & ~self.claimed, _UNNAMED):
            marker = self._main("name", own)
            where = f"is spent in {quoted(marker)}, outside any other span" if marker else ""
            where = (where or "is spent outside any span") + self._when(own)
            where += ", with no op running"
            yield Draft("host", marker or NO_SPAN, self._cost(own), where, "unnamed")
