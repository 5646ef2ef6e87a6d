"""Puts the rules to each series."""

from __future__ import annotations

import heapq
import os
from collections.abc import Iterator, Sequence
from itertools import chain, compress
from operator import sub
from typing import get_args

from tfwire._display import duration
from tfwire._engine.recording import Legend
from tfwire._structs import NamedTuple
from tfwire.analysis._model.account import Account, account_of
from tfwire.analysis._model.causes import Cause
from tfwire.analysis._model.facts import doubted
from tfwire.analysis._model.hardware import hog
from tfwire.analysis._model.model import Model
from tfwire.analysis._model.numbers import largest, mean, median, picked, slow_limit, summed
from tfwire.analysis._model.steps import Series
from tfwire.analysis._results import Finding, Part, PartName
from tfwire.analysis._summary.findings import layers
from tfwire.analysis._summary.findings.evaluations import other_functions, within_steps
from tfwire.analysis._summary.findings.gap_rules import SORTS, GapRules
from tfwire.analysis._summary.findings.gap_words import GapWords, listed
from tfwire.analysis._summary.findings.imbalance import imbalance
from tfwire.analysis._summary.findings.places import titled
from tfwire.analysis._summary.findings.rivals import rival, starved
from tfwire.analysis._summary.findings.sample import Sample
from tfwire.analysis._summary.findings.shares import COMMON, NAMED
from tfwire.analysis._summary.findings.wording import LOOP, Draft, advised, finding, quoted
from tfwire.analysis._summary.findings.work_rules import (
    exchanges,
    op_by_op,
    sizes,
    waste,
)
from tfwire.analysis._summary.stragglers import Stragglers

# A stall takes this many times the median step, and this much longer.
_STALL, _STALL_NS, _FEWEST_STEPS = 3, 5e6, 4
_EXPLAINED_STALLS = 5
# Findings are for this many series, those that took the most time.
_DIAGNOSED_SERIES, _MOST_FINDINGS = 40, 5


class Verdict(NamedTuple):
    """Of one series. `steady` is the breakdown after a first step that warmed up, if one did."""

    breakdown: list[Part]
    steady: list[Part]
    # With each, its cost over all steps.
    findings: list[tuple[int, Finding]]
    outlook: str = ""


def _breakdown(gaps: GapRules) -> list[Part]:
    """What is left over is idle: gaps too short to blame, and waits that explain nothing."""
    account = gaps.account
    ledger, times = account.ledger, dict.fromkeys(get_args(PartName), 0.0)
    columns = ledger.compute, ledger.collective, ledger.copy, ledger.infeed
    work = zip(("compute", "collective", "copy", "input"), map(account.mean, columns), strict=True)
    for name, time in (*work, *gaps.parts()):
        times[name] += time
    whole = {name: round(time) for name, time in times.items()}
    whole["idle"] = max(round(account.step_ns) - sum(whole.values()), 0)
    total = sum(whole.values())
    return [Part(name, time, time / total) for name, time in whole.items() if time]


def subject(model: Model, series: Series, account: Account) -> str:
    """The step that a share is of."""
    others = [each for each in model.steps.series if not each.is_aside]
    tag = series.tag if any(each.tag != series.tag for each in others) else None
    words = "the step" if account.count == 1 and account.has_first else "the mean step"
    words += f" of {quoted(tag)}" if tag else ""
    words += f" in {quoted(series.run)}" * any(each.run != series.run for each in others)
    return words + " after the first" * (not account.has_first)


def _with_its_ops(launching: Draft, ops: Draft) -> Draft:
    """Some ops and the code that launches them are one cause, with the share of its larger part."""
    is_eager, is_errand = ops.advice == "eager", launching.kind != "launch"
    if ops.time_ns > launching.time_ns:
        more = "Launching them" if is_eager else "Launching the ops of its while loop"
        if is_errand and ops.caller:
            more = f"{titled(ops.caller)} launches that work, and on the host it"
        where = f"{ops.where}. {more} takes {duration(launching.time_ns)} more"
        return ops._replace(where=where, advice=ops.advice if is_eager else launching.advice)
    more = f"{'Its' if is_errand else 'The'} op {quoted(ops.name)} takes"
    more = "Its ops take" if is_eager else more
    return launching._replace(where=f"{launching.where}. {more} {duration(ops.time_ns)} more")


def _is_of(ops: Draft, cause: Cause, gaps: GapRules) -> bool:
    """Whether these are the ops that a cause launches."""
    if cause.sort in ("code", "loader"):
        errand = gaps.errand(cause.profile)
        return bool(errand and ops.caller and errand.key == ops.caller.key)
    if ops.advice == "eager":
        return cause.sort == "eager"
    is_loop = cause.sort == "launch" and gaps.are_many and gaps.sizes.loop
    return bool(is_loop and ops.advice == "hot op" and Legend.loop(ops.name))


class Diagnosis:
    """A model with no ledger has no breakdowns and no findings."""

    def __init__(self, model: Model, stragglers: Stragglers) -> None:
        self._model, self._steps, self._stragglers = model, model.steps, stragglers

    def _stalls(self, account: Account, explained: Sequence[int]) -> Iterator[Draft]:
        """`explained` is the time in each step that another finding tells of."""
        at, rest = account.at, list(map(sub, account.lengths, explained))
        middle, usual = median(rest), median(account.lengths)
        limit = max(slow_limit(rest), middle + max((_STALL - 1) * usual, _STALL_NS))
        slow = [place for place, time in enumerate(rest) if time > limit]
        time = sum(rest[place] - middle for place in slow) / account.count
        if account.count < _FEWEST_STEPS or not slow or time < NAMED * account.step_ns:
            return
        # One slow step may be an interruption, unless it is longer than all the others together.
        if len(slow) < 2 and time < account.step_ns / 2:
            return
        worst = heapq.nlargest(_EXPLAINED_STALLS, slow, rest.__getitem__)
        others = [step for step, time in zip(at, rest, strict=True) if time <= limit]
        causes = [*chain(*self._stragglers.causes(picked(at, worst), others).values())]
        excess = summed((c.name for c in causes), (c.duration_ns - c.usual_ns for c in causes))
        node = None
        if excess and max(excess.values()) >= sum(rest[place] - middle for place in worst) / 2:
            node = self._stragglers.labels[largest(excess)].title
        steps = listed(self._steps, picked(at, slow), at)
        where = (
            f"is lost to stalls in {steps}, of {duration(mean(picked(account.lengths, slow)))} "
            f"where {duration(usual)} is usual"
        )
        where += f", mostly in {quoted(node)}" if node else ""
        yield Draft("straggler", node or f"({steps})", time, where, "stall")

    def _drafts(self, account: Account, sample: Sample, gaps: GapRules) -> Iterator[Draft]:
        causes = list(filter(gaps.stands_out, gaps.causes))
        uneven, explained = imbalance(account, sample, causes)
        yield from uneven
        locked, drafts = starved(self._model, account, causes)
        yield from drafts
        told = {name for each in uneven for name in (each.name, each.detail)}
        evaluations = [*within_steps(gaps, sample)]
        work = [*op_by_op(self._model, account)] or waste(
            account, sample, evaluations, bool(uneven)
        )
        work = [each for each in work if each.name not in told]
        locked += (own for each in evaluations if each.draft in work for own in each.causes)
        causes_left = [each for each in causes if each is not explained and each not in locked]
        for cause, draft in GapWords(gaps).drafts(causes_left):
            is_one = work and _is_of(work[0], cause, gaps)
            yield _with_its_ops(draft, work.pop(0)) if is_one else draft
        yield from exchanges(account, sample, sum(each.time_ns for each in uneven))
        yield from work
        within = (blame for each in causes for blame in each.profile.costs if not blame.is_after)
        yield from self._stalls(account, account.by_step(within))

    def _within(self, draft: Draft) -> Draft:
        """Another function may be slow for a reason of its own, such as compiling."""
        aside = next(
            each for each in self._steps.series if each.is_aside and each.tag == draft.name
        )
        if not (account := account_of(self._model, aside)):
            return draft
        gaps = GapRules(account, self._steps)
        for cause in gaps.causes[:1]:
            if cause.sort in SORTS and (share := cause.profile.cost / account.step_ns) >= 0.5:
                return GapWords(gaps).draft(cause)._replace(time_ns=share * draft.time_ns)
        return draft

    def _verdict(self, series: Series) -> Verdict:
        model, steps = self._model, self._steps
        if not (whole := account_of(model, series)) or not whole.step_ns:
            return Verdict([], [], [])
        if series.is_aside:
            return Verdict(_breakdown(GapRules(whole, steps)), [], [])
        account = whole.after_warm_up(steps.start)
        limit = slow_limit(account.lengths)
        sample = Sample(model, compress(account.at, (own <= limit for own in account.lengths)))
        gaps = GapRules(account, steps, ops := sizes(sample))
        breakdown, steady = _breakdown(gaps), list[Part]()
        if account is not whole:
            breakdown, steady = _breakdown(GapRules(whole, steps, ops)), breakdown
        doubts, step = doubted(steps, series.at), subject(model, series, account)
        drafts = list(self._drafts(account, sample, gaps))
        is_told = any(draft.kind in ("hot_op", "imbalance") for draft in drafts)
        outlook = "" if is_told else layers.outlook(account, sample)
        if outlook and ops.loop and quoted(ops.loop) not in outlook:
            outlook += f" Most of its ops run in a while loop, such as {quoted(ops.loop)}."
        if (
            outlook
            and not drafts
            and account.is_compute_bound
            and (beside := rival(model, account)).words
        ):
            outlook += f" The ops share the CPU with {duration(beside.time_ns)} a step in "
            outlook += f"{beside.words}."
        buffer = hog(steps, account.at)
        for at, draft in enumerate(drafts):
            # One cause is one finding.
            if buffer and buffer.source and os.path.basename(buffer.source) in draft.where:
                drafts[at], buffer = draft._replace(where=f"{draft.where}. {buffer.sentence}"), None
        found = [finding(draft, account.step_ns, series, step) for draft in drafts]
        loop_ns, others = other_functions(steps, series)
        others = [self._within(own) for own in others if own.time_ns >= COMMON * loop_ns]
        found += (finding(each, loop_ns, series, LOOP) for each in others)
        if buffer:
            text, place = f"{buffer.sentence}. {advised('buffer')}", (series.run, series.tag)
            facts = 0, buffer.share, advised("buffer"), text, buffer.source
            found.append(Finding("memory", buffer.name, *facts, *place))
        costs = [(each.time_ns * account.count, each) for each in found if each.kind not in doubts]
        return Verdict(breakdown, steady, costs, "" if "hot_op" in doubts else outlook)

    def verdicts(self) -> list[Verdict]:
        """One for each series."""
        series = self._steps.series
        found = list(map(self._verdict, series[:_DIAGNOSED_SERIES]))
        return found + [Verdict([], [], [])] * (len(series) - len(found))


def findings(verdicts: Sequence[Verdict]) -> list[Finding]:
    """The few that cost the most over all steps, by their cost in one."""
    found = sorted((each for own in verdicts for each in own.findings), key=lambda each: -each[0])
    return sorted((each for _, each in found[:_MOST_FINDINGS]), key=lambda each: -each.time_ns)
