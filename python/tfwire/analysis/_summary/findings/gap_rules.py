"""Which causes of gaps in the devices' work are large and sure enough to tell."""

from __future__ import annotations

from collections.abc import Iterator

from tfwire._engine.recording import Frame
from tfwire._schema.rows import Role
from tfwire._structs import NamedTuple
from tfwire.analysis._model.account import Account
from tfwire.analysis._model.blame import Blame
from tfwire.analysis._model.causes import Cause, Profile, Sort
from tfwire.analysis._model.facts import stated
from tfwire.analysis._model.numbers import mean, picked, quantile, steady_mean
from tfwire.analysis._model.steps import Steps
from tfwire.analysis._results import PartName
from tfwire.analysis._summary.findings.places import wait_place
from tfwire.analysis._summary.findings.shares import COMMON, NAMED, VAGUE

# Each sort's part of the breakdown, and its share. A transfer's row covers its wait for the sender.
SORTS: dict[Sort, tuple[PartName, float]] = {
    "compile": ("compile", NAMED / 2),
    "pipeline": ("input", NAMED),
    "loader": ("input", NAMED),
    "code": ("host", NAMED),
    "eager": ("launch", NAMED),
    "cpu op": ("host", COMMON),
    "cpu collective": ("collective", COMMON),
    "launch": ("launch", VAGUE),
    "loop": ("host", VAGUE),
    "between": ("between steps", VAGUE),
    "sync": ("host", COMMON),
    "transfer": ("copy", 0.6),
    "upload": ("copy", COMMON),
}
# Collecting and writing a trace delays the next step by up to about this much.
_TRACING_NS, _TRACING_ROW_NS = 2e6, 1e4
_MANY_OPS, _SMALL_OP_NS, _FEWEST_ITERATORS = 50, 50_000, 3


class Sizes(NamedTuple):
    """How many ops a chip runs in a step, their median time, and any loop that runs most."""

    ops: float = 0
    median_ns: float = 0
    loop: str | None = None


def _with_endings(causes: list[Cause]) -> list[Cause]:
    """Freeing an iterator ends its threads and empties its buffers: the pipeline's own work."""
    rest, pipeline = list[Cause](), dict[Blame, float]()
    for cause in causes:
        costs = dict[Blame, float]()
        for blame, cost in cause.profile.costs.items():
            frees = any(frame.frees for frame in blame.stack[-1:])
            (pipeline if frees or cause.sort == "pipeline" else costs)[blame] = cost
        rest.append(cause._replace(profile=Profile(costs)))
    found = (Cause("pipeline", None, Profile(pipeline)), *rest)
    return sorted((each for each in found if each.profile.costs), key=lambda c: -c.profile.cost)


class GapRules:
    """`causes` are the account's."""

    def __init__(
        self,
        account: Account,
        steps: Steps,
        sizes: Sizes | None = None,
        causes: list[Cause] | None = None,
    ) -> None:
        self.account, self.steps, self.sizes = account, steps, sizes or Sizes()
        # The gaps between many small ops are each too short to blame, and count as launching.
        self.are_many = self.sizes.ops >= _MANY_OPS and self.sizes.median_ns < _SMALL_OP_NS
        self._short_ns = account.mean(account.ledger.short) * self.are_many
        if self.are_many and self.sizes.loop:
            # The host waits while the runtime turns the loop, with ops that it does not record.
            self._short_ns += sum(own.profile.cost for own in account.causes if own.sort == "wait")
        waits = Profile({own: c for own, c in account.costs.items() if self._ends_a_wait(own)})
        is_usual = sum(map(bool, account.by_step(waits.costs))) * 2 > account.count
        self.waits = waits.costs.keys()
        # The call that keeps the host from running ahead of the devices.
        self.sync = wait_place(waits) if is_usual else None
        self.iterators = stated(steps, account.at, "iterators").get("", 0)
        self.renews_iterator = self.iterators >= max(account.count / 2, _FEWEST_ITERATORS)
        causes = account.causes if causes is None else causes
        self.causes = self._with_sync(_with_endings(causes) if self.renews_iterator else causes)

    @staticmethod
    def _ends_a_wait(blame: Blame) -> bool:
        is_in_call = any(frame.role == Role.CALL for frame in blame.stack)
        return not is_in_call and any(frame.awaits_work for frame in blame.stack)

    def _with_sync(self, causes: list[Cause]) -> list[Cause]:
        """What is too small to tell by itself may add up, if a wait keeps it from overlapping."""
        on_host = ("code", "loader", "launch", "loop", "between")
        lesser = [
            each
            for each in causes
            if each.sort in on_host and not (each.sort in on_host[:2] and self.stands_out(each))
        ]
        costs = {blame: cost for each in lesser for blame, cost in each.profile.costs.items()}
        sync = Cause("sync", None, Profile(costs))
        is_hideable = sync.profile.cost <= 2 * self.account.mean(self.account.ledger.compute)
        has_other = any(own.sort in ("loop", "between") and self.stands_out(own) for own in lesser)
        if self.sync and is_hideable and not has_other and self.stands_out(sync):
            return [sync, *(each for each in causes if each not in lesser)]
        if self.are_many and not any(each.sort in ("eager", "launch") for each in causes):
            return [*causes, Cause("launch", None, Profile({}))]
        return causes

    def errand(self, profile: Profile) -> Frame | None:
        """The user's function that holds some cost, if the loop launches work outside it too."""
        own = profile.own(lambda frame: frame.file)
        launches = (each for each in self.account.costs if each.why == "launch" and each.name)
        is_apart = own and any(all(f.key != own.key for f in each.path) for each in launches)
        return own if is_apart else None

    def cost(self, cause: Cause) -> float:
        return cause.profile.cost + self._short_ns * (cause.sort in ("eager", "launch"))

    def parts(self) -> Iterator[tuple[PartName, float]]:
        """The time of each cause, in its part of the breakdown."""
        return (
            (SORTS[each.sort][0], self.cost(each)) for each in self.causes if each.sort in SORTS
        )

    def stands_out(self, cause: Cause) -> bool:
        account, cost = self.account, self.cost(cause)
        if cause.sort not in SORTS:
            return False
        # The Python tracer makes a sound loop's own code look dearer than it is.
        is_traced = cause.sort in ("code", "loader") and account.ledger.judge.code.is_traced
        if cost < (least := (COMMON if is_traced else SORTS[cause.sort][1]) * account.step_ns):
            return False
        times = account.by_step(cause.profile.costs)
        if cause.sort == "compile":
            is_first_only = sum(times) == times[account.first(self.steps.start)]
            return not (is_first_only and account.count > 1 and account.has_first)
        if cause.sort == "between" and not self.steps.habits(account.at[0]).is_continuous:
            rows = mean(picked(self.steps.rows, account.at))
            return account.pauses > 1 and cost > _TRACING_NS + _TRACING_ROW_NS * rows
        # An interruption may explain the slowest step.
        is_steady = cause.sort in ("launch", "sync")
        usual = (quantile(times, 0.25) if is_steady else steady_mean(times)) / (mean(times) or 1)
        return cost - (1 - usual) * cause.profile.cost >= least or (
            cost >= 2 * least and not is_steady
        )
