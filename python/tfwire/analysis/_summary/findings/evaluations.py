"""The findings about functions that run beside training, such as an evaluation."""

from __future__ import annotations

from collections.abc import Iterator

from tfwire._display import duration, plural
from tfwire._engine.recording import Frame
from tfwire._structs import NamedTuple
from tfwire.analysis._model.causes import Cause, Profile
from tfwire.analysis._model.facts import stated
from tfwire.analysis._model.steps import Series, Steps
from tfwire.analysis._summary.findings.gap_rules import SORTS, GapRules
from tfwire.analysis._summary.findings.gap_words import GapWords
from tfwire.analysis._summary.findings.places import titled
from tfwire.analysis._summary.findings.sample import Sample
from tfwire.analysis._summary.findings.shares import NAMED, WORK
from tfwire.analysis._summary.findings.wording import Draft, quoted


class Evaluation(NamedTuple):
    """`causes` are its costs on the host, and `time_ns` is their sum with its ops'."""

    draft: Draft
    causes: list[Cause]
    time_ns: float


def _caller(gaps: GapRules, sample: Sample, name: str) -> Frame | None:
    """The user's function that calls a compiled one, if training is seen to lie outside it."""
    legend, costs = sample.model.legend, gaps.account.costs
    launches = Profile({own: costs[own] for own in costs if own.name == name})
    if not (caller := launches.own(lambda frame: frame.file)):
        return None
    training = {legend[id].module for id in sample.compute if legend[id].is_backward}
    paths = [own.path for own in costs if own.name in training]
    is_loop = any(frame.key == caller.key for path in paths for frame in path)
    return caller if paths and not is_loop else None


def _is_for(cause: Cause, gaps: GapRules, caller: Frame | None, ops_ns: float) -> bool:
    """With no frames to tell, an evaluation brings an iterator and a few eager ops."""
    if gaps.account.ledger.judge.code.is_traced:
        inner = cause.profile.own(lambda frame: frame.file)
        is_plain = cause.sort in SORTS and cause.sort != "compile"
        return bool(is_plain and caller and inner and inner.key == caller.key)
    if cause.sort == "pipeline":
        return gaps.renews_iterator
    return cause.sort == "eager" and gaps.cost(cause) < ops_ns


def within_steps(gaps: GapRules, sample: Sample) -> Iterator[Evaluation]:
    """Each one's share is that of its largest part, as the breakdown has it."""
    account = gaps.account
    for name, share in stated(gaps.steps, account.at, "forward_only").items():
        if not (ops_ns := share * account.mean(account.ledger.compute)):
            continue
        caller = _caller(gaps, sample, name)
        causes = [cause for cause in gaps.causes if _is_for(cause, gaps, caller, ops_ns)]
        if (time := ops_ns + sum(map(gaps.cost, causes))) < WORK * account.step_ns:
            continue
        what = quoted(name) + (f", called from {titled(caller)}" if caller else "")
        what += ", which runs in the loop and does not train, like an evaluation or a prediction"
        draft = Draft("hot_op", name, ops_ns, f"is spent in {what}", "other function")
        if causes and gaps.cost(largest := max(causes, key=gaps.cost)) > ops_ns:
            part = GapWords(gaps).draft(largest)
            where = f"is spent on the host, for {what}"
            draft = draft._replace(kind=part.kind, time_ns=part.time_ns, where=where)
        if time - draft.time_ns >= NAMED / 2 * account.step_ns:
            more = f"Its ops and its work on the host take {duration(time)} in all"
            draft = draft._replace(where=f"{draft.where}. {more}")
        yield Evaluation(draft, causes, time)


def other_functions(steps: Steps, series: Series) -> tuple[float, list[Draft]]:
    """The mean turn of the loop, and what each function that runs between its steps adds to one."""
    if not (loop := steps.loop_ns(series)):
        return 0, []
    drafts, evaluations = [], stated(steps, series.at, "forward_only")
    for aside, time, calls in steps.asides(series):
        name = aside.tag or ""
        where = f"is spent in {plural(calls, 'call')} of {quoted(name)}, "
        where += "an evaluation or a prediction " * (name in evaluations)
        where += f"between the steps of {quoted(series.tag or '')}"
        drafts.append(Draft("hot_op", name, time / len(series.timed), where, "other function"))
    return loop / len(series.timed), drafts
