"""Findings, step times, stragglers, time per kind, load per device, and top ops."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import ClassVar, Unpack, get_args

from tfwire._containers.options import one_of
from tfwire._schema.columns import Selections
from tfwire._sources.kinds import SourceLike
from tfwire.analysis._appended import Appended
from tfwire.analysis._arrays import np, sums, tidy
from tfwire.analysis._findings.diagnosis import Diagnosis
from tfwire.analysis._findings.ledger import Ledger
from tfwire.analysis._frames import KINDS, Frame, Reader, Reducer
from tfwire.analysis._loads import Loads
from tfwire.analysis._results import Period, SeriesTimes, StepTimes, Summary
from tfwire.analysis._selection import Grouping, Input, Selection
from tfwire.analysis._series import Series, Steps
from tfwire.analysis._stragglers import Stragglers
from tfwire.analysis._top import Top


def series_times(steps: Steps, series: Series) -> SeriesTimes:
    """Over whole steps, whichever devices and nodes are selected."""
    walls, times, period = steps.wall[series.timed], StepTimes(None, None, None), Period(None, None)
    if len(walls):
        median, p95, mean = (
            tidy(round(n, 3)) for n in (*np.percentile(walls, (50, 95)), walls.mean())
        )
        times = StepTimes(median, p95, int(walls.max()), mean)
    if len(series.periods):
        period = Period(*(tidy(round(f(series.periods), 3)) for f in (np.median, np.mean)))
    rule = steps.names[int(steps.rule[series.at[0]])]
    return SeriesTimes(series.run, series.tag, len(series.at), times, period, rule=rule)


class _KindTimes:
    columns: ClassVar[Selections] = {"nodes": ["kind", "self_ns"]}

    def __init__(self) -> None:
        self.totals: Counter[str] = Counter()

    def add(self, frame: Frame) -> None:
        kinds = frame.nodes["kind"]
        totals = sums(kinds, frame.nodes["self_ns"], len(KINDS)).tolist()
        self.totals.update({KINDS[k]: totals[k] for k in np.flatnonzero(np.bincount(kinds))})


class Summarizer:
    """The reducers of a summary, and their result."""

    def __init__(self, reader: Reader, by: Grouping, depth: int) -> None:
        self._reader, self._kinds, self._loads = reader, _KindTimes(), Loads(reader)
        self._stragglers, self._top = Stragglers(reader), Top(reader, by, depth)
        self.reducers: list[Reducer] = [self._kinds, self._loads, self._stragglers, self._top]
        # Where rows are left out, their time would seem idle.
        is_whole = not reader.input.filters.keys() & {"device", "name"}
        self._ledger = Ledger(reader) if is_whole else None
        self.reducers += [Appended(reader), self._ledger] if self._ledger else []

    def result(self, top: int) -> Summary:
        reader, times = self._reader, self._kinds.totals.copy()
        if "dispatch" in times:
            times["op"] += times.pop("dispatch")
        series = [series_times(reader.steps, each) for each in reader.steps.series]
        findings = []
        if self._ledger:
            diagnosis = Diagnosis(reader, self._ledger, self._stragglers)
            series = [replace(s, breakdown=diagnosis.breakdown(at)) for at, s in enumerate(series)]
            findings = diagnosis.findings()
        return Summary(
            reader.steps.count,
            reader.rows,
            series[0].step_ns if series else StepTimes(None, None, None),
            dict(sorted(times.items(), key=lambda item: (-item[1], item[0]))),
            self._kinds.totals["dispatch"],
            reader.off_clock_rows,
            *self._stragglers.found(),
            devices=self._loads.devices(),
            top=self._top.entries(top),
            period_ns=series[0].period_ns if series else Period(None, None),
            series=series,
            findings=findings,
        )


def summary(
    source: SourceLike,
    *,
    by: Grouping = "op",
    depth: int = 1,
    top: int = 10,
    **selection: Unpack[Selection],
) -> Summary:
    """Says why steps are slow, how long they took, and where the time went.

    `by` says what the `top` entries are: op types, graph nodes, name scopes of `depth` parts,
    kernels, source lines, categories or modules.
    """
    one_of("by", by, get_args(Grouping))
    if depth < 1 or top < 0:
        raise ValueError("depth must be at least 1, and top at least 0")
    summarizer = Summarizer(reader := Reader(Input(source, selection)), by, depth)
    reader.reduce(*summarizer.reducers)
    return summarizer.result(top)
