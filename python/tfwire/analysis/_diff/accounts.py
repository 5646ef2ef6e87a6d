"""Compares two accounts of a step, for what grew outside the devices' work."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from tfwire._display import duration
from tfwire._engine.recording import Legend
from tfwire._schema.rows import Role
from tfwire._structs import NamedTuple
from tfwire.analysis._diff.results import Change
from tfwire.analysis._diff.runs import Run
from tfwire.analysis._model.account import Account
from tfwire.analysis._model.blame import Blame
from tfwire.analysis._model.causes import Cause, Profile, causes
from tfwire.analysis._model.facts import doubted, stated
from tfwire.analysis._model.model import Model
from tfwire.analysis._model.numbers import mean, quantile, steady_mean, summed
from tfwire.analysis._summary.findings.diagnosis import subject
from tfwire.analysis._summary.findings.evaluations import other_functions, within_steps
from tfwire.analysis._summary.findings.gap_rules import SORTS, GapRules
from tfwire.analysis._summary.findings.gap_words import GapWords
from tfwire.analysis._summary.findings.rivals import rival, starved
from tfwire.analysis._summary.findings.sample import Sample
from tfwire.analysis._summary.findings.shares import COMMON, NAMED, VAGUE
from tfwire.analysis._summary.findings.wording import LOOP, Draft, quoted, sentence
from tfwire.analysis._summary.findings.work_rules import op_by_op

# A cause has regressed if it grew by this factor, and by as much as makes a finding.
_LEAST_RATIO = 1.3
# What leaves no gap shows only in a longer step.
_LONGER = 1 + COMMON
_CODE = (Role.PYTHON, Role.ANNOTATION)
# A busy machine delays launches and wake-ups most, so these are judged by their quick steps.
_NOISY, _QUICK = ("launch", "loop", "between", "sync"), 0.25


class Grown(NamedTuple):
    """A cause's time in the mean step of each run, and how much of the difference is certain."""

    name: str
    before_ns: float
    after_ns: float
    growth_ns: float
    is_periodic: bool
    # The finding, in the words of `summary`.
    text: str


def _signature(blame: Blame) -> tuple[object, ...]:
    return blame.why, blame.name, *(frame.key for frame in blame.path)


def _text(draft: Draft, step_ns: float, step: str, before_ns: float) -> str:
    was = f"It took {duration(before_ns)} before" if before_ns * 100 > draft.time_ns else ""
    return f"{sentence(draft, step_ns, step)}. {was or 'It cost nothing before'}"


def _eager_work(model: Model, account: Account) -> list[Draft]:
    """Its ops, or else the gaps between them."""
    rules = GapRules(account, model.steps)
    gaps = (own for own in rules.causes if own.sort == "eager" and rules.stands_out(own))
    return [*op_by_op(model, account)] or [*map(GapWords(rules).draft, gaps)]


class Accounts:
    """`drift` is how much longer the same work takes in the later run."""

    def __init__(self, before: Run, after: Run, drift: float) -> None:
        self._runs, self._drift, self._scale = (before, after), drift, max(drift, 1)
        self._old, self._new = before.account, after.account
        self.are_known = bool(self._old and self._new)

    def _excess(self, old: Account, new: Account) -> dict[Blame, float]:
        """What each blame costs over the same one before."""
        was, now = (summed(map(_signature, own.costs), own.costs.values()) for own in (old, new))
        parts = {key: 1 - self._scale * was.get(key, 0) / cost for key, cost in now.items()}
        excess = {blame: cost * parts[_signature(blame)] for blame, cost in new.costs.items()}
        return {blame: cost for blame, cost in excess.items() if cost > 0}

    @staticmethod
    def _same(cause: Cause, account: Account) -> list[Blame]:
        """All that a run spent on what a cause is about."""
        if cause.sort in ("code", "loader") and (lead := cause.profile.lead()):
            if not lead.library or lead.is_aside:
                return [b for b in account.costs if any(f.key == lead.key for f in b.path)]
            return _blames(own for own in account.causes if own.name == cause.name)
        sorts = (*_NOISY, "wait", "eager") if cause.sort in (*_NOISY, "eager") else (cause.sort,)
        alike = set(map(_signature, cause.profile.costs))
        own = _blames(own for own in account.causes if own.sort in sorts)
        return list({*own, *(blame for blame in account.costs if _signature(blame) in alike)})

    def _growth(self, cause: Cause, was: list[int], now: list[int], old: Account) -> float:
        """One slow step may be an interruption, unless what it ran had never run before."""
        code = old.ledger.judge.code
        is_new = cause.sort == "compile" or cause.profile.deepest(
            lambda frames: (
                frame for frame in frames if frame.role in _CODE and frame.key not in code
            )
        )
        before, after = self._scale * mean(was), mean(now) if is_new else steady_mean(now)
        if cause.sort in _NOISY and not is_new and not _is_periodic(now, old.step_ns):
            before, after = self._scale * quantile(was, 0.5), quantile(now, _QUICK)
        return after - before if after >= _LEAST_RATIO * before else 0

    def _gaps(self, old: Account, new: Account) -> Iterator[Grown]:
        (_, run), least = self._runs, NAMED * self._scale * old.step_ns
        model = run.recording.model
        # Time that only moved from one cause to another, or that faster work laid bare, is no loss.
        net = sum(new.costs.values()) - self._scale * sum(old.costs.values())
        if new.step_ns < min(self._drift, 1) * old.step_ns:
            return
        excess = causes(self._excess(old, new), new.mean(new.ledger.calls))
        rules = GapRules(new, model.steps, causes=excess)
        for cause in rules.causes:
            if cause.sort not in SORTS or cause.profile.cost < least:
                continue
            was, now = (own.by_step(self._same(cause, own)) for own in (old, new))
            growth = self._growth(cause, was, now, old)
            if not least <= growth <= 2 * net:
                continue
            whole = Profile({blame: new.costs[blame] for blame in cause.profile.costs})
            cause = cause._replace(profile=whole)
            (draft,) = starved(model, new, [cause])[1] or [GapWords(rules).draft(cause)]
            is_doubted = any(
                draft.kind in doubted(r.recording.steps, r.series.at) for r in self._runs
            )
            if not is_doubted:
                before = max(draft.time_ns - (mean(now) - mean(was)), 0)
                text = _text(draft, new.step_ns, subject(model, run.series, new), before)
                is_periodic = _is_periodic(now, old.step_ns)
                name = draft.detail if Legend.stage_depth(draft.name) else None
                yield Grown(name or draft.name, before, draft.time_ns, growth, is_periodic, text)

    def _functions(self, old: Account) -> Iterator[Grown]:
        (_, was), (turn_ns, now) = (
            other_functions(run.recording.steps, run.series) for run in self._runs
        )
        before = sum(draft.time_ns for draft in was)
        growth = sum(draft.time_ns for draft in now) - self._scale * before
        if growth >= self._scale * max(NAMED * old.step_ns, (_LEAST_RATIO - 1) * before):
            times = {draft.name: draft.time_ns for draft in was}
            draft = max(now, key=lambda own: own.time_ns - times.get(own.name, 0))
            text = _text(draft, turn_ns, LOOP, before := times.get(draft.name, 0))
            yield Grown(draft.name, before, draft.time_ns, growth, False, text)

    def _evaluations(self, old: Account, new: Account) -> Iterator[Grown]:
        """A function that did not run in the steps before has no op to be compared with."""
        before, run = self._runs
        model, known = run.recording.model, stated(before.recording.steps, old.at, "forward_only")
        if known or not stated(model.steps, new.at, "forward_only"):
            return
        for each in within_steps(GapRules(new, model.steps), Sample(model, new.at)):
            growth = min(each.time_ns, new.step_ns - old.step_ns)
            if growth >= NAMED * self._scale * old.step_ns:
                text = _text(each.draft, new.step_ns, subject(model, run.series, new), 0)
                yield Grown(each.draft.name, 0, each.draft.time_ns, growth, False, text)

    def _eager(self, old: Account, new: Account) -> Iterator[Grown]:
        """Ops that lost their compiler are all slower, as they would be on a slower machine."""
        models, (_, run) = [run.recording.model for run in self._runs], self._runs
        if new.mean(new.ledger.calls) < _LEAST_RATIO * old.mean(old.ledger.calls):
            return
        was, now = map(_eager_work, models, (old, new))
        for draft in () if was else now:
            text = _text(draft, new.step_ns, subject(models[1], run.series, new), 0)
            growth = min(draft.time_ns, new.step_ns - old.step_ns)
            yield Grown(draft.name, 0, draft.time_ns, growth, False, text)

    def _rivals(self, old: Account, new: Account) -> Iterator[Grown]:
        """Work that takes the ops' cores makes all of them slower, as a slower machine would."""
        models = (run.recording.model for run in self._runs)
        was, now = map(rival, models, (old, new))
        is_new = now.frame and now.frame.key not in old.ledger.judge.code
        least = NAMED if is_new else VAGUE
        if now.words and now.time_ns / new.step_ns - was.time_ns / old.step_ns >= least:
            text = (
                f"the mean step went from {duration(old.step_ns)} to {duration(new.step_ns)}, and "
                f"its ops now share the CPU with {duration(now.time_ns)} a step in {now.words}"
            )
            growth = min(now.time_ns - was.time_ns, new.step_ns - old.step_ns)
            yield Grown(now.name, was.time_ns, now.time_ns, growth, False, text)

    def grown(self) -> list[Grown]:
        if not (self._old and self._new):
            return []
        found = [*self._gaps(self._old, self._new), *self._functions(self._old)]
        if found:
            # What grew on the host may be the lesser part of a new evaluation.
            return [*self._evaluations(self._old, self._new), *found]
        if self._new.step_ns < _LONGER * self._old.step_ns:
            return []
        rules = (self._evaluations, self._eager, self._rivals)
        return next(filter(None, ([*rule(self._old, self._new)] for rule in rules)), [])

    def words(self, change: Change) -> str | None:
        """An op that regressed, as a finding."""
        (_, run), new = self._runs, self._new
        if not new or change.stall_ns or change.kind not in ("op", "kernel"):
            return None
        model, sample = run.recording.model, Sample(run.recording.model, new.at)
        keys, key_of, whole = run.recording.keys, run.recording.key_of, sum(sample.compute.values())
        parts = change.module, change.name, change.kind
        times = {
            id: time
            for id, time in sample.compute.items()
            if key_of[id] >= 0 and keys.parts(int(key_of[id])) == parts
        }
        if not (change.module and sum(times.values()) and change.after_ns):
            return None
        time = sum(times.values()) / whole * new.mean(new.ledger.compute)
        where = f"is spent in one op, {quoted(change.name)}{sample.title(times).place}"
        draft, before = Draft("hot_op", "", time, where, None), change.before_ns / change.after_ns
        return _text(draft, new.step_ns, subject(model, run.series, new), before * time)


def _blames(some: Iterable[Cause]) -> list[Blame]:
    return [blame for cause in some for blame in cause.profile.costs]


def _is_periodic(times: list[int], step_ns: float) -> bool:
    """Whether several steps, but not most, each lost more than a whole step."""
    return 1 < sum(time > step_ns for time in times) <= len(times) / 2
