"""Step times, stragglers, time per kind, load per device, and top ops."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, Unpack, get_args

from tfwire._containers.options import one_of
from tfwire._display import KIND_TITLES
from tfwire._sources.kinds import SourceLike
from tfwire.analysis._selection import Input, Selection
from tfwire.analysis._store import Store, quantile, ranked, tidy

Grouping = Literal["op", "node", "scope"]
_STRAGGLERS_SHOWN, _CAUSES_SHOWN = 5, 3
# A straggler is this many standard deviations slower than the median step, as estimated from the
# median absolute deviation, and at least this share of it.
_DEVIATIONS, _MAD_TO_DEVIATION, _LEAST_EXCESS = 3, 1.4826, 0.25
# A node's usual time is its median over at most this many steps, spread over the run.
_BASELINE_STEPS = 101


@dataclass(frozen=True)
class StepTimes:
    """The wall times of steps. Each is None if no row has a usable start."""

    median: float | None
    p95: float | None
    max: int | None


@dataclass(frozen=True)
class Cause:
    """A node that took longer in a straggler than it usually does."""

    name: str
    device: str
    kind: str
    duration_ns: int
    usual_ns: float


@dataclass(frozen=True)
class Straggler:
    """A step that was much slower than the median one."""

    source: str
    record: int
    step: int
    step_ns: int
    causes: list[Cause]


@dataclass(frozen=True)
class DeviceLoad:
    """The time in which at least one of a device's rows of a kind ran, and its share of wall."""

    device: str
    kind: str
    rows: int
    busy_ns: int
    share: float | None


@dataclass(frozen=True)
class TopEntry:
    """The rows of one op type, node or scope, of one kind. `share` is of all summed durations."""

    name: str
    kind: str
    count: int
    total_ns: int
    median_ns: float
    p95_ns: float
    share: float


@dataclass(frozen=True)
class Summary:
    """Duplicates count in `rows` and nowhere else.

    `time_ns` is the summed duration of each kind. `dispatch_ns` is the part of `time_ns["op"]`
    that was spent launching GPU work; in the lists, those rows have the kind "dispatch".
    `stragglers` holds the worst few of `straggler_count`.
    """

    steps: int
    rows: int
    step_ns: StepTimes
    time_ns: dict[str, int]
    dispatch_ns: int
    off_clock_rows: int
    straggler_count: int
    stragglers: list[Straggler]
    devices: list[DeviceLoad]
    top: list[TopEntry]


def step_times(store: Store) -> StepTimes:
    """Over whole steps, whichever devices and nodes are selected."""
    times = store.one(
        """select median(wall_ns::double), quantile_cont(wall_ns::double, 0.95), max(wall_ns)
        from steps"""
    )
    return (
        StepTimes(None, None, None)
        if times[0] is None
        else StepTimes(tidy(times[0]), tidy(round(times[1], 3)), times[2])
    )


def _causes(store: Store, traces: list[int], limit: float) -> dict[int, list[Cause]]:
    usual = store.run("select trace from steps where wall_ns <= ? order by trace", limit)
    baseline = [trace for (trace,) in usual[:: len(usual) // _BASELINE_STEPS + 1]]
    found = store.run(
        f"""
        with sums as materialized (
            select trace, name, device, category, sum(duration_ns) as total from counted
            where trace in (select unnest($1::bigint[] || $2::bigint[])) and kind != 'host'
            group by all
        ), usual as (
            select name, device, category, median(total::double) as usual from sums
            where list_contains($2, trace) group by all
        )
        select trace, name, device, category, total, coalesce(usual, 0) as before
        from sums left join usual using (name, device, category)
        where list_contains($1, trace) and total > before
        qualify row_number() over (
            partition by trace order by total - before desc, name, device
        ) <= {_CAUSES_SHOWN}
        order by total - before desc, name, device""",
        traces,
        baseline,
    )
    return {
        t: [
            Cause(name, device, kind, total, tidy(before))
            for own, name, device, kind, total, before in found
            if own == t
        ]
        for t in traces
    }


def _stragglers(store: Store, median: float | None) -> tuple[int, list[Straggler]]:
    if median is None:
        return 0, []
    (deviation,) = store.one("select mad(wall_ns::double) from steps")
    limit = median + max(_DEVIATIONS * _MAD_TO_DEVIATION * deviation, _LEAST_EXCESS * abs(median))
    slow = store.run(
        f"""select trace, step, wall_ns, count(*) over () from steps where wall_ns > ?
        order by wall_ns desc, trace limit {_STRAGGLERS_SHOWN}""",
        limit,
    )
    if not slow:
        return 0, []
    causes = _causes(store, [row[0] for row in slow], limit)
    return slow[0][3], [
        Straggler(*store.origin(t), step, wall, causes[t]) for t, step, wall, _ in slow
    ]


def _device_loads(store: Store) -> list[DeviceLoad]:
    (wall,) = store.one("select sum(wall_ns) from steps")
    # Each row adds the part of itself that lies after the end of all that started before it.
    loads = store.run("""
        with lanes as materialized (
            select *, row_number() over () as lane
            from (select distinct device, category from counted)
        ), spans as (
            select lane, duration_ns, try(start_ns + duration_ns) as end_ns, max(end_ns) over (
                partition by trace, lane order by start_ns
                rows between unbounded preceding and 1 preceding
            ) as covered
            from counted join lanes using (device, category)
        )
        select device, category, count, coalesce(busy, 0) from lanes join (
            select lane, count(*) as count, sum(
                if(end_ns <= covered, 0, least(duration_ns, try(end_ns - covered)))
            ) as busy from spans group by lane
        ) using (lane) order by device, category""")
    return [
        DeviceLoad(device, kind, rows, busy, busy / wall if wall else None)
        for device, kind, rows, busy in loads
    ]


def _top(store: Store, by: Grouping, depth: int, count: int) -> list[TopEntry]:
    key = {
        "op": "coalesce(op, if(kind = 'transfer', 'RecvTensor', '(unknown)'))",
        "node": "name",
        "scope": f"array_to_string(string_split(name, '/')[:{int(depth)}], '/')",
    }[by]
    # Host rows repeat the executor's ops.
    keyed = f"""select {key} as key, category, coalesce(duration_ns, 0) as value
        from counted where kind != 'host'"""
    totals = store.run(
        f"""select key, category, count(*), sum(value) as total, sum(total) over () from ({keyed})
        group by key, category order by total desc, key, category limit ?""",
        count,
    )
    chosen = f"from ({keyed}) where key in (select unnest(?::varchar[]))"
    spreads = store.run(
        f"""select key, category, {quantile(0.5)}, {quantile(0.95)}
        from {ranked(chosen, "key, category")} group by key, category""",
        [row[0] for row in totals],
    )
    spread = {
        (key, kind): (tidy(median), tidy(round(p95, 3))) for key, kind, median, p95 in spreads
    }
    return [
        TopEntry(key, kind, rows, total, *spread[key, kind], share=total / whole if whole else 0.0)
        for key, kind, rows, total, whole in totals
    ]


def summarize(store: Store, by: Grouping, depth: int, top: int) -> Summary:
    """The summary of rows that are loaded."""
    steps, off_clock = store.one("select count(*), sum(off_clock) from steps")
    (rows,) = store.one("select count(*) from rows")
    kinds = store.run(
        """select kind, coalesce(sum(duration_ns), 0) as total from counted
        group by kind order by total desc, kind"""
    )
    (dispatch,) = store.one(
        "select coalesce(sum(duration_ns), 0) from counted where category = 'dispatch'"
    )
    times = step_times(store)
    return Summary(
        steps,
        rows,
        times,
        dict(kinds),
        dispatch,
        off_clock,
        *_stragglers(store, times.median),
        devices=_device_loads(store),
        top=_top(store, by, depth, top),
    )


def summary(
    source: SourceLike,
    *,
    by: Grouping = "op",
    depth: int = 1,
    top: int = 10,
    **selection: Unpack[Selection],
) -> Summary:
    """Says how long steps took, and where the time went.

    The `top` entries are op types, graph nodes, or name scopes of `depth` parts, as `by` says.
    """
    one_of("by", by, get_args(Grouping))
    if depth < 1 or top < 0:
        raise ValueError("depth must be at least 1, and top at least 0")
    with Store.of(Input(source, selection)) as store:
        return summarize(store, by, depth, top)


def time_by_category(result: Summary) -> list[tuple[str, int]]:
    """The title and time of each kind, with GPU dispatch apart from the other ops."""
    times = {**result.time_ns, "dispatch": result.dispatch_ns}
    times["op"] = times.get("op", 0) - result.dispatch_ns
    return [(title, times[kind]) for kind, title in KIND_TITLES.items() if times.get(kind)]
