"""Puts the rules to each series."""

from __future__ import annotations

from collections.abc import Iterator

from tfwire._display import duration
from tfwire._formats import naming
from tfwire.analysis._arrays import Array, np
from tfwire.analysis._findings.account import Account, account_of
from tfwire.analysis._findings.gap_rules import GapRules, listed
from tfwire.analysis._findings.ledger import Ledger
from tfwire.analysis._findings.wording import Draft, finding, quoted
from tfwire.analysis._findings.work_rules import WorkRules
from tfwire.analysis._frames import Reader
from tfwire.analysis._results import Finding, Part
from tfwire.analysis._series import Series
from tfwire.analysis._stragglers import Stragglers, slow_limit

# A first step of this many times the others' median is warming up.
_WARM_UP = 2
# A stall takes this many times the median step, and this much longer.
_STALL, _STALL_NS, _STALL_SHARE, _FEWEST_STEPS = 3, 5e6, 0.1, 4
_EXPLAINED_STALLS = 5
# Findings are for this many series, those that took the most time.
_DIAGNOSED_SERIES, _MOST_FINDINGS = 40, 5


class Diagnosis:
    """Of a source that has been read."""

    def __init__(self, reader: Reader, ledger: Ledger, stragglers: Stragglers) -> None:
        self._steps, self._ledger, self._stragglers = reader.steps, ledger, stragglers
        ledger.close()
        series = reader.steps.series[:_DIAGNOSED_SERIES]
        self._accounts = [account_of(reader, ledger, each) for each in series]

    def breakdown(self, index: int) -> list[Part]:
        """Of the series at that place."""
        account = self._accounts[index] if index < len(self._accounts) else None
        return account.breakdown() if account else []

    def _after_warm_up(self, account: Account) -> Account:
        if account.count < 2:
            return account
        rest = account.without_first(self._steps.start)
        first = account.steps["length"].sum() - rest.steps["length"].sum()
        lengths = rest.steps["length"]
        is_slow = first > max(_WARM_UP * np.median(lengths), slow_limit(lengths))
        return rest if is_slow else account

    def _stalls(self, account: Account, explained: Array) -> Iterator[Draft]:
        """`explained` is the time in each step that another finding tells of."""
        lengths, at = account.steps["length"], account.steps["at"]
        rest = lengths - explained
        median, usual = float(np.median(rest)), float(np.median(lengths))
        is_slow = (rest > slow_limit(rest)) & (rest - median > max((_STALL - 1) * usual, _STALL_NS))
        time = (rest - median)[is_slow].sum() / account.count
        if account.count < _FEWEST_STEPS or time < _STALL_SHARE * account.step_ns:
            return
        worst = np.flatnonzero(is_slow)[np.argsort(-rest[is_slow])[:_EXPLAINED_STALLS]]
        excess: dict[str, float] = {}
        for causes in self._stragglers.causes(at[worst].tolist(), at[~is_slow]).values():
            for cause in causes:
                excess[cause.name] = excess.get(cause.name, 0) + cause.duration_ns - cause.usual_ns
        node = max(excess, key=excess.__getitem__, default=None)
        if node and excess[node] < (rest[worst] - median).sum() / 2:
            node = None
        steps = listed(self._steps, at[is_slow], account.count)
        where = (
            f"is lost to stalls in {steps}, of {duration(lengths[is_slow].mean())} "
            f"where {duration(usual)} is usual"
        )
        where += f", mostly in {quoted(naming.short(node))}" if node else ""
        yield Draft("straggler", naming.short(node) if node else f"({steps})", time, where, "stall")

    def _drafts(self, account: Account) -> Iterator[Draft]:
        steps, at, lengths = self._steps, account.steps["at"], account.steps["length"]
        rows = self._ledger.sample.of(at[lengths <= slow_limit(lengths)])
        gaps, work = GapRules(account, steps), WorkRules(account, steps, rows)
        is_profile = steps.names[int(steps.rule[at[0]])] in naming.PROFILE_RULES
        uneven = list(work.imbalance())
        yield from uneven
        yield from gaps.compiles()
        yield from gaps.inputs()
        yield from gaps.host()
        yield from gaps.exchanges()
        yield from gaps.launches(*work.sizes())
        yield from gaps.unnamed(is_profile, float(steps.rows[at].mean()))
        yield from work.exchanges(sum(each.time_ns for each in uneven))
        told = {name for each in uneven for name in (each.name, each.detail)}
        yield from (each for each in work.hot_op() if each.name not in told)
        within = gaps.claimed & (account.entries["is_after"] == 0)
        yield from self._stalls(account, account.by_step(within))

    def _subject(self, series: Series, account: Account) -> str:
        others = self._steps.series
        tag = series.tag if any(each.tag != series.tag for each in others) else None
        words = "the step" if account.count == 1 and account.has_first else "the mean step"
        words += f" of {quoted(tag)}" if tag else ""
        words += f" in {quoted(series.run)}" * any(each.run != series.run for each in others)
        return words + " after the first" * (not account.has_first)

    def findings(self) -> list[Finding]:
        """The few that cost the most over all steps, by their cost in one."""
        found = []
        for series, whole in zip(self._steps.series, self._accounts, strict=False):
            if not whole or not whole.step_ns:
                continue
            account = self._after_warm_up(whole)
            subject = self._subject(series, account)
            found += [
                (draft.time_ns * account.count, finding(draft, account.step_ns, series, subject))
                for draft in self._drafts(account)
            ]
        found.sort(key=lambda each: -each[0])
        return sorted((each for _, each in found[:_MOST_FINDINGS]), key=lambda f: -f.time_ns)
