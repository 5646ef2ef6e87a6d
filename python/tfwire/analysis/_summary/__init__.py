"""Findings, step times, stragglers, time per kind, load per device, and top ops."""

from __future__ import annotations

from typing import Unpack, get_args

from tfwire._containers.options import one_of
from tfwire._schema.rows import KINDS
from tfwire._sources.kinds import SourceLike
from tfwire._threads import meanwhile
from tfwire.analysis._model.facts import functions_of, notes_of
from tfwire.analysis._model.model import Model, Wants
from tfwire.analysis._model.numbers import mean, median, picked, quantile, summed, tidy
from tfwire.analysis._model.steps import Series, Steps
from tfwire.analysis._results import Period, SeriesTimes, StepTimes, Summary
from tfwire.analysis._selection import Grouping, Input, Selection
from tfwire.analysis._summary.loads import device_loads
from tfwire.analysis._summary.stragglers import Stragglers
from tfwire.analysis._summary.top import Groups

WANTS = Wants(totals=True, accounts=True, rows=True)
_NO_TIMES, _NO_PERIOD = StepTimes(None, None, None), Period(None, None)


def series_times(steps: Steps, series: Series) -> SeriesTimes:
    """Over whole steps, whichever devices and nodes are selected."""
    times, period = _NO_TIMES, _NO_PERIOD
    if walls := sorted(picked(steps.wall, series.timed)):
        middle, p95, usual = (
            tidy(round(each, 3)) for each in (median(walls), quantile(walls, 0.95), mean(walls))
        )
        times = StepTimes(middle, p95, walls[-1], usual)
    ordered = steps.in_time_order(series.timed)
    intervals = steps.intervals(ordered, steps.turns(ordered))
    if periods := [each.period_ns / each.steps for each in intervals]:
        period = Period(*(tidy(round(of(periods), 3)) for of in (median, mean)))
        if loop := steps.loop_ns(series):
            period = Period(period.median, tidy(round(loop / len(series.timed), 3)))
    rule = steps.names[steps.rule[series.at[0]]]
    return SeriesTimes(series.run, series.tag, steps.count_of(series), times, period, [], rule, [])


def summarize(model: Model, by: Grouping, depth: int, top: int) -> Summary:
    """From a model with `WANTS`."""
    # The core is still at work on the ledger. Only the verdicts need that, so all else comes first.
    from tfwire.analysis._summary.findings.diagnosis import Diagnosis, findings

    legend, totals, stragglers = model.legend, model.totals, Stragglers(model)
    steps, threads = model.steps, model.threads_for(model.rows)
    firsts, _, (sums,) = legend.classes(totals.label, ("kind", "category"), totals.time)
    times = summed((KINDS[legend[id].kind] for id in firsts), sums)
    if (dispatch := times.pop("dispatch", None)) is not None:
        times["op"] = times.get("op", 0) + dispatch
    # The core ranks the top entries without the GIL, while the rules run.
    with meanwhile(lambda: Groups(model, by, depth).top(top), threads) as entries:
        slow, loads, functions = stragglers.found(), device_loads(model), functions_of(steps)
        series = [series_times(steps, each) for each in steps.series]
        verdicts = Diagnosis(model, stragglers).verdicts()
    series = [
        own._replace(breakdown=verdict.breakdown, steady_breakdown=verdict.steady)
        for own, verdict in zip(series, verdicts, strict=True)
    ]
    return Summary(
        steps.count,
        model.rows,
        series[0].step_ns if series else _NO_TIMES,
        dict(sorted(times.items(), key=lambda item: (-item[1], item[0]))),
        dispatch or 0,
        model.off_clock_rows,
        *slow,
        devices=loads,
        top=entries.result(),
        period_ns=series[0].period_ns if series else _NO_PERIOD,
        series=series,
        findings=findings(verdicts),
        functions=functions,
        notes=notes_of(steps),
        outlook=verdicts[0].outlook if verdicts else "",
        by=by,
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
    return summarize(Model(Input(source, selection), WANTS), by, depth, top)
