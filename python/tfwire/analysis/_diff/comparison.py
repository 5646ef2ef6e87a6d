"""Compares two recordings series by series, and reaches a verdict."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from tfwire._containers.pieces import warn
from tfwire._errors import Error
from tfwire._structs import NamedTuple
from tfwire.analysis._diff import wording
from tfwire.analysis._diff.listing import Listing
from tfwire.analysis._diff.matching import Pair, pair_series
from tfwire.analysis._diff.recording import Recording
from tfwire.analysis._diff.results import Diff, PeakChange, SeriesDiff, Verdict
from tfwire.analysis._diff.runs import Run
from tfwire.analysis._diff.series_diff import LISTS, Rules, SeriesComparison
from tfwire.analysis._model.facts import notes_of
from tfwire.analysis._model.steps import Series
from tfwire.analysis._summary import series_times


class Compared(NamedTuple):
    """One series. `details` is None if only one recording has it."""

    summary: SeriesDiff
    details: SeriesComparison | None
    step_regressed: bool
    is_aside: bool

    @property
    def step_ratio(self) -> float | None:
        was, now = self.summary.before_step_ns, self.summary.after_step_ns
        return now / was if was and now is not None else None

    @property
    def weight(self) -> float:
        """Its time in the later run. A lone step, such as an initializer, weighs nearly nothing."""
        steps = 0 if self.is_aside else self.summary.after_steps
        return steps * (self.summary.after_step_ns or 1) if steps > 1 else steps


def _name(pair: Pair, has_runs: bool) -> str:
    def name(series: Series) -> str:
        return ": ".join(filter(None, [series.run * has_runs, series.tag])) or "(no tag)"

    return " -> ".join(dict.fromkeys(name(series) for series in pair if series))


def _peaks(before: Recording, after: Recording) -> list[PeakChange]:
    """The one that grew most comes first."""
    peaks = [
        PeakChange(*key, before.peaks.get(key), after.peaks.get(key))
        for key in sorted(before.peaks.keys() | after.peaks.keys())
    ]
    return sorted(peaks, key=lambda peak: (peak.before_bytes or 0) - (peak.after_bytes or 0))


class Comparison:
    """`result` has its lists of changes as `Listing`s, which are read a few at a time."""

    def __init__(self, old: Recording, new: Recording, rules: Rules) -> None:
        self.rules, self._recordings = rules, (old, new)
        self.lists = {name: Listing() for name in LISTS}
        if not (pairs := pair_series(old.steps.series, new.steps.series)):
            raise Error("no step was selected, only what lies outside every step")
        has_runs = any(len({s.run for s in each.steps.series}) > 1 for each in self._recordings)
        found = [self._compare(pair, _name(pair, has_runs), len(pairs) > 1) for pair in pairs]
        ranks = ("regression", "no regression", "cannot judge")
        self.series = sorted(
            found, key=lambda each: (not each.details, ranks.index(each.summary.verdict))
        )
        self.result = self._conclude()

    def _compare(self, pair: Pair, name: str, is_labelled: bool) -> Compared:
        sides = list(zip(self._recordings, pair, strict=True))
        facts: dict[str, Any] = {}
        for side, (recording, series) in zip(("before", "after"), sides, strict=True):
            times = series and series_times(recording.steps, series)
            facts |= {
                f"{side}_steps": times.steps if times else 0,
                f"{side}_step_ns": times and times.step_ns.median,
                f"{side}_mean_ns": times and times.step_ns.mean,
                f"{side}_period_ns": times and times.period_ns.median,
            }
        is_aside = all(series.is_aside for series in pair if series)
        found = Compared(SeriesDiff(name, "cannot judge", **facts), None, False, is_aside)
        if None in pair:
            return found
        before, after = (Run(recording, series) for recording, series in sides if series)
        label, limit = name if is_labelled else None, self.rules.step_threshold
        details = SeriesComparison(before, after, self.rules, self.lists, label)
        step_regressed = limit is not None and (found.step_ratio or 0) > 1 + limit
        verdict: Verdict = "no regression" if details.is_conclusive else "cannot judge"
        summary = replace(
            found.summary,
            verdict="regression"
            if step_regressed or details.has_regressions or details.excess
            else verdict,
            host_drift=details.host_drift and details.host_drift.typical,
            device_drift=details.device_drift and details.device_drift.typical,
        )
        return Compared(summary, details, step_regressed, is_aside)

    def _grown_peak(self, peaks: list[PeakChange]) -> PeakChange | None:
        if (limit := self.rules.memory_threshold) is None:
            return None
        shared = [p for p in peaks if p.before_bytes is not None and p.after_bytes is not None]
        if not shared:
            warn(
                UserWarning(
                    "memory is not judged: no allocator or function has a peak in both runs"
                )
            )
        grown = (p for p in shared if (p.after_bytes or 0) > (1 + limit) * (p.before_bytes or 0))
        return next(grown, None)

    def _reason(self, grown: PeakChange | None) -> str | None:
        """Why the gate fails: what cost a step the most, or else a limit that was passed."""
        regressions = self.lists["regressions"]
        worst = next(iter(regressions), None)
        for each in self.series:
            excess = each.details.excess if each.details else None
            # Shares are of the time after drift, of which this much is the drift. A cause on the
            # host, such as eager work, may be why everything seems slower.
            least = 1 - 1 / excess.factor if excess else 0
            if excess and not (worst and (worst.kind == "host" or worst.share > least)):
                return wording.excess(excess)
        if worst:
            own = (e.details for e in self.series if worst.series in (None, e.summary.name))
            found = next((each.words(worst) for each in own if each), None)
            more = f"; {len(regressions) - 1:,} more below" * (len(regressions) > 1)
            layer = None if worst.kind == "host" else wording.layer(regressions)
            return (layer or found or wording.cause(worst)) + more
        for each in self.series:
            if each.step_regressed:
                ratio = wording.factor(each.step_ratio or 0)
                return f"the median step is {ratio} as long, which is past the step threshold"
        return (
            f"the peak memory of {grown.allocator} grew, {wording.peak(grown)}" if grown else None
        )

    def _conclude(self) -> Diff:
        (old, new), first = self._recordings, self.series[0]
        judged = [each for each in self.series if each.details and each.details.is_conclusive]
        unjudged = [
            each for each in self.series if not (each.details and each.details.is_conclusive)
        ]
        is_conclusive = sum(e.weight for e in judged) > sum(e.weight for e in unjudged)
        grown = self._grown_peak(peaks := _peaks(old, new))
        verdict: Verdict = "cannot judge"
        if reason := self._reason(grown):
            verdict, headline = "regression", f"Regression: {reason}."
        elif is_conclusive:
            verdict, headline = "no regression", wording.all_clear(first.summary, new.is_whole)
        elif (main := max(unjudged, key=lambda each: each.weight)).details:
            ratio = main.details.unexplained
            why = wording.unexplained(ratio) if ratio else wording.too_few(main.summary)
            headline = f"Cannot judge: {why}."
        else:
            headline = "Cannot judge: the runs have different series; choose by run or tag."
        lists: dict[str, Any] = self.lists
        return Diff(
            old.steps.count,
            new.steps.count,
            first.summary.before_step_ns,
            first.summary.after_step_ns,
            first.step_ratio,
            first.details.drift if first.details else 1.0,
            is_conclusive,
            any(each.step_regressed for each in self.series),
            drift_regressed=any(each.details and each.details.excess for each in self.series),
            memory_regressed=grown is not None,
            verdict=verdict,
            headline=headline,
            series=[each.summary for each in self.series],
            memory=peaks,
            notes=[
                replace(note, text=f"{side}: {note.text}")
                for side, recording in (("Before", old), ("After", new))
                for note in notes_of(recording.steps)
            ],
            **lists,
        )
