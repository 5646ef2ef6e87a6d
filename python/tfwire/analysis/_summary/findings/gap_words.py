"""Says each cause of gaps in words, with the advice that fits its evidence."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import takewhile
from operator import attrgetter

from tfwire._display import duration, plural
from tfwire._engine.recording import PYTHON, Frame, Legend
from tfwire._schema.rows import Role
from tfwire.analysis._model.blame import Blame, Stack
from tfwire.analysis._model.causes import Cause, Profile, entry
from tfwire.analysis._model.facts import doubted, stated
from tfwire.analysis._model.numbers import mean, picked
from tfwire.analysis._model.steps import Steps
from tfwire.analysis._results import FindingKind
from tfwire.analysis._summary.findings.gap_rules import GapRules
from tfwire.analysis._summary.findings.places import is_blocked, place, titled
from tfwire.analysis._summary.findings.shares import NAMED
from tfwire.analysis._summary.findings.wording import (
    BETWEEN_STEPS,
    COMPILING,
    MANY_OPS,
    NO_SPAN,
    Draft,
    quoted,
)

_LISTED_STEPS, _SEVERAL = 3, 6
# A recorded call is a clue to some unnamed time from this share of it.
_CLUE = 0.03
_NAME = attrgetter("name")
_OF_VARIABLES = ", as in saving the variables or copying them to NumPy"


def _reads_variables(op: str | None) -> bool:
    return (op or "").startswith(("VarHandle", "ReadVariable"))


def listed(steps: Steps, at: Sequence[int], among: Sequence[int]) -> str:
    """Which steps these are. Hosts that ran side by side share theirs."""
    numbers, count = list(dict.fromkeys(picked(steps.number, at))), len(among)
    if len(numbers) <= _LISTED_STEPS:
        return f"step{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"
    if steps.concurrent_sources(among):
        return f"{len(numbers):,} of {plural(len({*picked(steps.number, among)}), 'step')}"
    return f"{len(at):,} of {plural(count, 'step')}"


class GapWords:
    """For the causes of one account."""

    def __init__(self, rules: GapRules) -> None:
        self._rules, self._sync = rules, rules.sync
        self._account, self._steps = rules.account, rules.steps

    def _when(self, profile: Profile) -> str:
        """Says so if nearly all of the time is in a few steps."""
        account = self._account
        least = max(times := account.by_step(profile.costs)) / 4
        hits = {at: time for at, time in zip(account.at, times, strict=True) if time > least}
        if not hits or len(hits) * 2 > account.count or sum(hits.values()) < 0.75 * sum(times):
            return ""
        steps = listed(self._steps, list(hits), account.at)
        return f" ({duration(mean(list(hits.values())))}{' each' * (len(hits) > 1)} in {steps})"

    def drafts(self, causes: Sequence[Cause]) -> list[tuple[Cause, Draft]]:
        """With no frames, a chore shows as eager ops, tracing and unnamed time: one cause."""
        found = [(cause, self.draft(cause)) for cause in causes]
        parts = [
            (cause, draft)
            for cause, draft in found
            if cause.sort in ("eager", "loop", "between") or draft.name == COMPILING
        ]
        is_chore = any(draft.advice == "periodic" for _, draft in parts)
        if len(parts) < 2 or not is_chore or self._account.ledger.judge.code.is_traced:
            return found
        cause, first = max(parts, key=lambda part: (part[1].advice == "periodic", part[1].time_ns))
        whole = duration(sum(draft.time_ns for _, draft in parts))
        first = first._replace(where=f"{first.where}. In all, the host takes {whole} for that")
        return [(cause, first), *(each for each in found if each not in parts)]

    def draft(self, cause: Cause) -> Draft:
        """A cause in words."""
        profile, cost, name = cause.profile, self._rules.cost(cause), cause.profile.main(_NAME, 0)
        match cause.sort:
            case "compile":
                return self._compiling(profile)
            case "pipeline":
                return self._pipeline(profile)
            case "eager" | "launch":
                return self._launching(profile, cost, cause.sort == "eager")
            case "sync" if self._sync:
                where = f"passes with no op running, since {self._sync.words} waits for each result"
                where += " before the next call is prepared"
                return Draft("host", self._sync.name, cost, where, "sync", self._sync.detail)
            case "cpu op":
                where = f"is spent in {quoted(name or NO_SPAN)} on the CPU{self._when(profile)}"
                where += ", with the accelerator idle"
                return Draft("host", name or NO_SPAN, cost, where, "cpu op")
            case "cpu collective":
                where = "is spent in collectives that no compute hides, most of all "
                name = name or NO_SPAN
                return Draft("collective", name, cost, where + quoted(name), "collective")
            case "transfer":
                where = "is spent on transfers with no op running, most of all "
                name = name or NO_SPAN
                return Draft("copy", name, cost, where + quoted(name), "transfer")
            case "upload":
                name = name or NO_SPAN
                where = f"is spent copying arrays from the host to the device ({quoted(name)})"
                return Draft("copy", name, cost, f"{where}, with no op running", "upload")
        return self._on_host(cause)

    def _compiling(self, profile: Profile) -> Draft:
        sameness = stated(self._steps, self._account.at, "same_shapes")
        name = profile.main(_NAME, 0.1) or (next(iter(sameness)) if len(sameness) == 1 else None)
        more = " and others" * (profile.share(lambda blame: blame.name in (name, None)) < 0.9)
        is_same = sameness.get(name or "")
        verb, why, advice = "compiling", "", "compile"
        # Saving a model traces all of its functions.
        if chore := profile.main(lambda blame: Legend.chore(blame.name), 0):
            name, why, advice = None, f", as the loop {chore}", "periodic"
        elif (traces := stated(self._steps, self._account.at, "traced").get(name or "", 0)) > 1:
            verb, why, advice = "retracing and compiling", f" {traces:,.0f} times", "retraced"
        elif traces:
            verb = "tracing and compiling"
        elif is_same is not None:
            verb, advice = "recompiling", "same shapes" if is_same else "new shapes"
            why = " for the same shapes" if is_same else " for new shapes"
        where = f"is spent {verb}" + (f" {quoted(name)}{more}" if name else "")
        caller = profile.deepest(_callers)
        where += why + self._when(profile) + (f", called from {titled(caller)}" if caller else "")
        return Draft("compile", name or COMPILING, profile.cost, where, advice)

    def _pipeline(self, profile: Profile) -> Draft:
        stage, op = profile.main(_NAME, 0) or NO_SPAN, profile.main(attrgetter("detail"), 0.3)
        around = profile.own(lambda frame: frame.is_aside)
        where = "is spent " + (f"in {titled(around)}, " if around else "")
        source = "the tf.data stage " * bool(Legend.stage_depth(stage))
        where += f"waiting for input from {source}{quoted(stage)}"
        if op:
            where += f", which runs {quoted(op)}"
        elif op := profile.main(attrgetter("detail"), _CLUE):
            where += f", whose costliest op is {quoted(op)}"
        where += self._when(profile)
        if self._rules.renews_iterator:
            where += f". The loop makes and ends a new iterator {self._rules.iterators:,.0f} times"
            advice = "iterator"
        elif Legend.is_python_op((op or "").rpartition("/")[2]) or stage.endswith("Generator"):
            advice = "python input"
        elif not Legend.stage_depth(stage):
            advice = "input op"
        elif Legend.is_parallel_stage(stage):
            advice = "parallel stage"
        elif not Legend.has_parallel_form(stage):
            advice = "serial stage"
        else:
            advice = "stage" if "Prefetch" in stage else "pipeline"
        name, detail = (around.name, stage) if around else (stage, op)
        return Draft("input", name, profile.cost, where, advice, detail)

    def _launching(self, profile: Profile, cost: float, is_eager: bool) -> Draft:
        function, found = profile.main(_NAME, 0.3), place(profile, names_the_call=True)
        if is_eager:
            calls = self._account.mean(self._account.ledger.calls)
            where = f"is spent on eager, op-by-op work, of {calls:,.0f} calls a step"
            where += f", most of all {quoted(function)}" if function else ""
            # With no frames to tell what they are for, the op that keeps their result may.
            sink = profile.main(lambda own: own.name if Legend.chore(own.name) else None, 0)
            reads = not found and _reads_variables(function)
            if sink and not found:
                where += f", among them {quoted(sink)}" * (function != sink)
                where += f", which {Legend.chore(sink)}"
            elif reads:
                where += _OF_VARIABLES
            where += (f", in {found.words}" if found else "") + (when := self._when(profile))
            name = found.name if found else function or MANY_OPS
            how = "periodic" if when or sink or reads else "eager"
            return Draft("launch", name, cost, where, how, found and found.detail)
        what, sizes = quoted(function) if function else "ops", self._rules.sizes
        if self._rules.are_many:
            what = f"{sizes.ops:,.0f} ops a step, of a median {duration(sizes.median_ns)}"
            what += f", from {quoted(function)}" if function else ""
        inner = profile.main(_within_call)
        where = f"is spent launching {what}" + (f", mostly in {inner}" if inner else "")
        where += ", with none running"
        advice = "small ops" if self._rules.are_many else None
        if advice and sizes.loop:
            where += f". Most are in a while loop, such as {quoted(sizes.loop)}"
            advice = "small turns"
        return Draft("launch", function or MANY_OPS, cost, where, advice)

    def _on_host(self, cause: Cause) -> Draft:
        profile, cost, when = cause.profile, cause.profile.cost, self._when(cause.profile)
        found, lead = place(profile, errand=self._rules.errand(profile)), profile.lead()
        marker = profile.main(lambda own: next((f.name for f in own.stack[:1]), None))
        has_frames = self._account.ledger.judge.code.is_traced
        advice: str | None = "loop" if has_frames else "unnamed"
        if cause.sort in ("code", "loader") and found:
            name, detail, where = found.name, found.detail, f"is spent in {found.words}"
            advice = self._advice(cause, bool(when))
            if lead and lead.library and is_blocked(profile):
                where += ", waiting for another thread or process"
        elif found:
            name, detail, where = *found[:2], f"is spent in the lines of {found.words} itself"
        elif op := self._eager_op(profile):
            name, detail = op, None
            where = f"is spent on the host, around eager ops like {quoted(op)}"
            if _reads_variables(op):
                where, advice = where + _OF_VARIABLES, "periodic"
        elif cause.sort == "between" and not has_frames:
            name, detail, where, advice = BETWEEN_STEPS, None, "passes between steps", "between"
            if self._steps.habits(self._account.at[0]).is_continuous:
                where = "is spent on the host between steps, in code that the profile does not name"
        else:
            name, detail = marker or NO_SPAN, None
            where = "is spent in the loop's own lines" if has_frames else "is spent on the host"
            where += f", within {quoted(marker)}" if marker else ""
            if not has_frames and (call := self._recorded_call(cost)):
                where += f", around calls of {quoted(call)}"
        where += f"{when}, with no op running"
        compute = self._account.mean(self._account.ledger.compute)
        could_overlap = not when and not is_blocked(profile)
        if self._sync and could_overlap and compute >= NAMED * self._account.step_ns:
            where += f". Nothing overlaps it, since {self._sync.words} waits for each result"
            # Code that asks for the result itself needs it.
            needs_it = lead and any(
                f.key == lead.key for own in self._rules.waits for f in own.stack
            )
            advice = "sync" if cost <= compute and not needs_it and advice != "upload" else advice
        kind: FindingKind = "input" if cause.sort == "loader" else "host"
        return Draft(kind, name, cost, where, advice, detail)

    def _eager_op(self, profile: Profile) -> str | None:
        """The costliest of those that are launched amid some unnamed time, if they are many."""
        account, ledger = self._account, self._account.ledger
        amid = (own for own in account.costs if own.is_after or Legend.is_eager_op(own.name))
        launches = {own: account.costs[own] for own in amid if own.why == "launch"}
        if Profile(launches).cost < NAMED * profile.cost:
            # With no frames, ops on variables in the same steps are a clue, however brief.
            launches = {own: launches[own] for own in launches if "Variable" in (own.name or "")}
            times, calls = account.by_step(profile.costs), picked(ledger.calls, account.at)
            steps = zip(times, account.by_step(launches), calls, strict=True)
            amid_them = sum(time for time, own, count in steps if own and count >= _SEVERAL)
            if ledger.judge.code.is_traced or amid_them * 2 < sum(times):
                return None
        return Profile(launches).main(_NAME, 0)

    def _recorded_call(self, cost: float) -> str | None:
        """With no frames, the framework's costliest call is the one clue to the code around it."""
        calls = (own.profile for own in self._rules.causes if own.sort == "code")
        leads = (own.lead() for own in calls if own.cost >= _CLUE * cost)
        return next((lead.name for lead in leads if lead and lead.role == Role.RUNTIME), None)

    def _advice(self, cause: Cause, is_periodic: bool) -> str | None:
        lead, call = cause.profile.lead(), cause.profile.deepest(lambda frames: [entry(frames)])
        if cause.profile.share(lambda blame: any(frame.uploads for frame in blame.path)) >= 0.5:
            return "upload"
        if call and call.name == "gc.collect":
            return "garbage"
        if is_periodic and cause.sort == "code":
            return "periodic"
        if is_blocked(cause.profile):
            if cause.sort != "loader" and call and call.library not in (PYTHON, "JAX"):
                return "periodic"
            return "awaited" if cause.sort == "loader" or (lead and not lead.library) else None
        if cause.sort == "loader":
            return "loader"
        if lead and lead.library not in (None, PYTHON, "JAX") and not lead.is_aside:
            is_traced = "python" in doubted(self._steps, self._account.at)
            return "traced library" if is_traced else "library"
        return "host"


def _within_call(blame: Blame) -> str | None:
    """What a call does before its work starts: the user's code, or else the runtime's."""
    inner = [*takewhile(lambda frame: frame.role != Role.CALL, reversed(blame.stack))]
    own = [frame for frame in inner if not frame.library] or inner
    return titled(own[-1]) if 0 < len(inner) < len(blame.stack) else None


def _callers(frames: Stack) -> Iterator[Frame]:
    """The user's frames that lie outside the function that is being traced."""
    outside = takewhile(lambda frame: frame.library != "JAX", frames)
    return (frame for frame in outside if frame.file and not frame.library)
