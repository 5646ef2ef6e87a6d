"""Compares one series of steps with its counterpart."""

from __future__ import annotations

from tfwire._structs import NamedTuple
from tfwire.analysis._diff.accounts import Accounts, Grown
from tfwire.analysis._diff.arrays import Array, np, places_in
from tfwire.analysis._diff.costs import floor
from tfwire.analysis._diff.judgement import Growth, Trial
from tfwire.analysis._diff.listing import Changes, Listing
from tfwire.analysis._diff.matching import Matches, match_nodes
from tfwire.analysis._diff.results import BETWEEN_STEPS, FEWEST_STEPS, WAITING, Change
from tfwire.analysis._diff.runs import Run
from tfwire.analysis._diff.stalls import warm
from tfwire.analysis._model.numbers import tidy

# A host is shared with other programs, and a device is not.
HOST_DRIFT, DEVICE_DRIFT = 2.0, 1.1
# A mean step of this many times what drift explains is far longer.
_FAR = 2.5
LISTS = ("regressions", "improvements", "added", "removed", "renamed")


class Rules(NamedTuple):
    """`depth` is that of the scopes that are listed, or 0 for nodes."""

    threshold: float
    step_threshold: float | None
    max_drift: float | None
    memory_threshold: float | None
    depth: int


class Excess(NamedTuple):
    """A slow-down of everything, past its limit."""

    subject: str
    factor: float
    limit: float


class _View(NamedTuple):
    """A run by node, the same as it is listed, and the place there of each node."""

    nodes: Run
    run: Run
    groups: Array | None = None


def _by_scope(run: Run, depth: int) -> _View:
    scopes = run.recording.keys.scopes(run.keys, depth)
    grouped = Run(run.recording, run.series, lambda keys: scopes[np.searchsorted(run.keys, keys)])
    return _View(run, grouped, places_in(grouped.keys, scopes))


def _counterparts(own: _View, other: _View, matches: Matches) -> Array:
    """A scope that has no namesake is the one that its renamed nodes came from."""
    if own.groups is None or other.groups is None:
        return matches.earlier
    places = places_in(other.run.keys, own.run.keys)
    nodes = np.flatnonzero((matches.earlier >= 0) & (places[own.groups] < 0))
    # Of several, the costliest node's is written last.
    nodes = nodes[np.argsort(own.nodes.costs.median[nodes])]
    places[own.groups[nodes]] = other.groups[matches.earlier[nodes]]
    return places


class SeriesComparison:
    """Adds what it finds to `lists`, under `label`."""

    def __init__(
        self, before: Run, after: Run, rules: Rules, lists: dict[str, Listing], label: str | None
    ) -> None:
        self._lists, self._label = lists, label
        self.paces = before.pace, after.pace
        self.is_conclusive = min(len(pace.wall_ns) for pace in self.paces) >= FEWEST_STEPS
        backward, forward = match_nodes(before, after)
        self._old, self._new = (
            _by_scope(run, rules.depth) if rules.depth else _View(run, run)
            for run in (before, after)
        )
        self._earlier = _counterparts(self._new, self._old, forward)
        self._later = _counterparts(self._old, self._new, backward)

        trial, known = Trial(before, after, forward, rules.threshold), len(lists["regressions"])
        self.drift = trial.machine.drift.typical if trial.machine.drift else 1.0
        self.host_drift, self.device_drift = trial.machine.host_drift, trial.machine.device_drift
        # The words for each cause that grew, by its name.
        self._findings: dict[str, str] = {}
        self._accounts = Accounts(before, after, self.drift)
        if self.is_conclusive:
            self._judge(trial, self._accounts, is_forward=True)
            trial = Trial(after, before, backward, rules.threshold)
            self._judge(trial, Accounts(after, before, 1 / self.drift), is_forward=False)
        self.has_regressions = len(lists["regressions"]) > known
        self.excess = self._excess(rules, after.recording.is_whole) if self.is_conclusive else None
        is_judged = self.is_conclusive and after.recording.is_whole
        is_clear = is_judged and not (self.has_regressions or self.excess)
        # A slow step or two may be chance, but cannot be called no regression either.
        self.unexplained = self._unexplained(rules) if is_clear else None
        self.is_conclusive &= not self.unexplained
        self._list_names()

    def words(self, change: Change) -> str | None:
        """One of its regressions as `summary` would tell it, where there is an account."""
        return self._findings.get(change.name) or self._accounts.words(change)

    def _judge(self, trial: Trial, accounts: Accounts, is_forward: bool) -> None:
        """An account tells why steps are further apart, where nodes can only tell that they are."""
        grown, view = accounts.grown(), self._new if is_forward else self._old
        growth = trial.growth(view.groups)
        if accounts.are_known:
            growth = growth._replace(between_ns=0, waiting_ns=0 if grown else growth.waiting_ns)
        self._list_growth(growth, trial.total_ns, is_forward)
        for each in grown:
            self._list_cause(each, trial.total_ns, is_forward)

    def _list_cause(self, cause: Grown, total_ns: float, is_forward: bool) -> None:
        was, now = (round(cause.before_ns), round(cause.after_ns))[:: 1 if is_forward else -1]
        ratio = now / was / self.drift if was and now else None
        stall_ns = round(cause.growth_ns) if cause.is_periodic else None
        facts = cause.growth_ns / total_ns, stall_ns, None, self._label
        change = Change(cause.name, "host", was, now, ratio, *facts)
        self._lists["regressions" if is_forward else "improvements"].append(change)
        self._findings |= {cause.name: cause.text} if is_forward else {}

    def _excess(self, rules: Rules, is_whole: bool) -> Excess | None:
        host_limit = rules.max_drift or HOST_DRIFT
        on_host = "everything on the host" if self.device_drift else "everything"
        for subject, drift, limit in (
            ("every kernel", self.device_drift, rules.max_drift or DEVICE_DRIFT),
            (on_host, self.host_drift, host_limit),
        ):
            if drift and min(drift) > limit:
                return Excess(subject, drift.typical, limit)
        # Contention spares short nodes, which are most, so the steps themselves may tell.
        old, new = (pace.wall_ns for pace in self.paces)
        is_slower = floor(new) > host_limit * np.quantile(old, 0.75) and np.median(old) > 0
        if is_slower and is_whole and not self.has_regressions:
            return Excess("the whole step", float(np.median(new) / np.median(old)), host_limit)
        return None

    def _unexplained(self, rules: Rules) -> float | None:
        """How many times as long the mean step is after warm-up, if that is far past drift."""
        was, now = (float(warm(pace.wall_ns).mean()) for pace in self.paces)
        drift = max((1.0, *(self.host_drift or ()), *(self.device_drift or ())))
        ratio = now / (was or np.inf)
        return ratio if ratio > max(_FAR * drift, rules.max_drift or 0) else None

    def _extend(
        self, name: str, old: Array, new: Array, shares: Array, stalls: Array | None = None
    ) -> None:
        runs = self._old.run, self._new.run
        self._lists[name].extend(Changes(*runs, old, new, shares, self.drift, self._label, stalls))

    def _list_growth(self, growth: Growth, total_ns: float, is_forward: bool) -> None:
        nodes, times, stalls = growth.nodes, growth.time_ns, growth.time_ns * growth.is_stall
        if (groups := (self._new if is_forward else self._old).groups) is not None:
            nodes, places = np.unique(groups[nodes], return_inverse=True)
            times, stalls = np.bincount(places, times), np.bincount(places, stalls)
            stalls *= stalls > times / 2
        shares, name = (
            times.astype(float) / total_ns,
            "regressions" if is_forward else "improvements",
        )
        if is_forward:
            self._extend(name, self._earlier[nodes], nodes, shares, stalls)
        else:
            # What was removed has a list of its own.
            kept = self._later[nodes] >= 0
            self._extend(name, nodes[kept], self._later[nodes[kept]], shares[kept], stalls[kept])

        pauses = [pace.usual_between_ns for pace in self.paces]
        walls = [float(np.median(pace.wall_ns)) for pace in self.paces]
        for title, (was, now), time_ns, is_stall in (
            (BETWEEN_STEPS, pauses, growth.between_ns, growth.between_stalls),
            (WAITING, walls, growth.waiting_ns, False),
        ):
            if time_ns:
                ratio = now / was / self.drift if was and now else None
                facts = (
                    time_ns / total_ns,
                    round(time_ns) if is_stall else None,
                    None,
                    self._label,
                )
                self._lists[name].append(
                    Change(title, "other", tidy(was), tidy(now), ratio, *facts)
                )

    def _list_names(self) -> None:
        old, new = self._old.run, self._new.run

        def shares(run: Run, nodes: Array) -> Array:
            found: Array = run.costs.median[nodes] / (run.summed_ns or 1.0)
            return found

        added, removed = (
            np.flatnonzero(each < 0).astype(np.int32) for each in (self._earlier, self._later)
        )
        self._extend("added", np.broadcast_to(-1, len(added)), added, shares(new, added))
        self._extend("removed", removed, np.broadcast_to(-1, len(removed)), shares(old, removed))
        shared = np.flatnonzero(self._earlier >= 0)
        renamed = shared[old.keys[self._earlier[shared]] != new.keys[shared]]
        self._extend("renamed", self._earlier[renamed], renamed, shares(new, renamed))
