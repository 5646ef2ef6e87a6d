"""Accounts for each moment of each step."""

from __future__ import annotations

from collections import Counter
from itertools import pairwise
from typing import ClassVar

from tfwire._formats import naming
from tfwire._formats.clock import DAY_NS
from tfwire._schema.columns import NULL, Selections
from tfwire.analysis._arrays import Array, ById, Columns, Spans, joined, np, run_starts, take
from tfwire.analysis._findings import roles as r
from tfwire.analysis._findings.blame import Scene, blame
from tfwire.analysis._findings.intervals import Cover
from tfwire.analysis._findings.sample import Sample
from tfwire.analysis._frames import OP, Frame, Reader

# A device takes up to this long to go from one op to the next, whatever the host does.
_SHORT_GAP_NS, _SHORT_GAP_SHARE = 10_000, 0.01
# Shorter calls are many, and the spans around them say more.
_SHORTEST_CALL_NS = 2_000
_MAIN_MODULE_SHARE = 0.1
# A chip that did less than this share of the busiest one's work takes no part in a step.
_LEAST_PART = 0.05
_WORK_ROLES = 4
_ENTRY_COLUMNS = ("at", "is_after", "role", "name", "detail", "within", "time")
_STEP_COLUMNS = ("at", "length", "pause", "compute", "collective", "copy", "short", "calls")


class _Stretch:
    """Steps on one time line: all those of a profile, or some traces laid end to end."""

    def __init__(self, profile: int | None) -> None:
        self.profile = profile
        self.steps: list[Columns] = []
        self.spans: list[Columns] = []
        # A group is a chip and a role. All of the CPU's ops are on chip 0.
        self.work: list[Spans] = []
        self.modules: Counter[int] = Counter()


def _work_times(work: Spans, everything: Cover, starts: Array, ends: Array) -> Columns:
    """The mean, over the chips, of their compute, and of what no compute of theirs hides."""
    present, found = set(np.flatnonzero(np.bincount(work.groups)).tolist()), []
    for first in {group - group % _WORK_ROLES for group in present}:
        levels = [np.zeros(len(starts), np.int64)]
        for group in range(first, first + _WORK_ROLES):
            if group not in present:
                levels.append(levels[-1])
                continue
            own = (work.groups >= first) & (work.groups <= group)
            cover = everything if own.all() else Cover(work.starts[own], work.ends[own])
            levels.append(cover.within(starts, ends))
        found.append(np.diff(levels, axis=0))
    times = np.array(found) if found else np.zeros((1, _WORK_ROLES, len(starts)), np.int64)
    totals = times.sum(axis=1)
    takes_part = totals >= _LEAST_PART * totals.max(axis=0)
    means = (times * takes_part[:, None]).sum(axis=0) // takes_part.sum(axis=0)
    compute = means[r.COMPUTE] + means[r.ENCLOSING]
    return {"compute": compute, "collective": means[r.COLLECTIVE], "copy": means[r.COPY]}


class Ledger:
    """After `close`, `steps` has a row for each step that could be measured.

    Its `length` is the step's own, and `pause` the time until the next, or -1 where that is not
    counted. `short` is the time in gaps too short to blame. `entries` has the blame for the rest.
    """

    columns: ClassVar[Selections] = {
        "nodes": [*r.COLUMNS, "thread_id", "source_file", "source_line"]
    }
    steps: Columns
    entries: Columns

    def __init__(self, reader: Reader) -> None:
        names = reader.names
        self._reader, self._roles, self.sample = reader, r.Roles(reader), Sample()
        chips: dict[str, int] = {}
        self._chip = ById(lambda id: chips.setdefault(naming.chip(names[id] or ""), len(chips) + 1))
        self._stretch = _Stretch(None)
        self._steps = [dict.fromkeys(_STEP_COLUMNS, np.zeros(0, np.int64))]
        self._entries = [dict.fromkeys(_ENTRY_COLUMNS, np.zeros(0, np.int64))]

    def add(self, frame: Frame) -> None:
        rows = frame.nodes | {"role": self._roles(frame)}
        self.sample.add(frame, rows)
        steps = frame.steps | {"at": frame.first + np.arange(len(frame))}
        profiles = np.where(self._reader.are_profiles(steps), steps["source"], -1)
        for first, end in pairwise([*run_starts(profiles).tolist(), len(frame)]):
            own = take(
                rows, slice(*np.searchsorted(rows["at"], steps["at"][first] + [0, end - first]))
            )
            if (source := int(profiles[first])) != self._stretch.profile:
                self._settle()
            if source < 0:
                self._add_traces(take(steps, slice(first, end)), own)
            else:
                self._stretch.profile = source
                self._add_profile(take(steps, slice(first, end)), own)

    def _add_traces(self, steps: Columns, rows: Columns) -> None:
        """Traces may overlap, and each one's rows explain only its own gaps."""
        walls = steps["wall_ns"]
        walls = np.where((walls > 0) & (walls <= DAY_NS), walls, 0)
        places = np.cumsum(walls) - walls
        counts = np.diff(np.searchsorted(rows["at"], steps["at"]), append=len(rows["at"]))
        starts = rows["start_ns"] + np.repeat(places - steps["start_ns"], counts)
        ends = np.minimum(starts + rows["duration_ns"], np.repeat(places + walls, counts))
        self._keep(rows, starts, ends, rows["is_placed"] & (starts >= np.repeat(places, counts)))
        self._stretch.steps.append(steps | {"start_ns": places, "wall_ns": walls})
        self._settle()

    def _add_profile(self, steps: Columns, rows: Columns) -> None:
        """When the host runs ahead, a step's gaps are explained by the rows of other steps."""
        starts, durations, roles = rows["start_ns"], rows["duration_ns"], rows["role"]
        is_slight = (durations < _SHORTEST_CALL_NS) & ((roles == r.PYTHON) | (roles == r.RUNTIME))
        self._keep(rows, starts, starts + durations, (starts != NULL) & ~is_slight)
        self._stretch.steps.append(steps)
        times = np.bincount(rows["module"], rows["self_ns"] * (roles < _WORK_ROLES))
        self._stretch.modules.update({id: int(times[id]) for id in np.flatnonzero(times).tolist()})

    def _keep(self, rows: Columns, starts: Array, ends: Array, is_kept: Array) -> None:
        roles, stretch = rows["role"], self._stretch
        is_kept &= ends > starts
        is_op = rows["kind"] == OP
        groups = roles.astype(np.int64)
        if not is_op.all():
            groups += self._chip(rows["device"]) * ~is_op * _WORK_ROLES
        is_work = is_kept & (roles < _WORK_ROLES)
        work = Spans(*take({"group": groups, "start": starts, "end": ends}, is_work).values())
        stretch.work.append(work if stretch.profile is None else work.merged())
        own = np.flatnonzero(is_kept & ~is_work & (roles != r.NOTHING))
        stretch.spans.append(
            {"start": starts[own], "end": ends[own], "role": roles[own]}
            | {name: rows[name][own].astype(np.int32) for name in ("name", "op", "module")}
            | {"thread": rows["thread_id"][own].astype(np.int32)}
        )

    def _pauses(self, steps: Columns, work: Cover) -> Array:
        """In a profile, the time until the next step, unless steps that are left out lie there."""
        starts, ends = steps["start_ns"], steps["start_ns"] + steps["wall_ns"]
        input, pauses = self._reader.input, np.append(starts[1:] - ends[:-1], -1)
        is_next = (np.diff(steps["step"]) <= 1) & ("tag" not in input.filters)
        if input.steps is None and "tag" not in input.filters:
            is_next |= work.within(ends[:-1], starts[1:]) < work.within(starts, ends)[:-1] / 2
        return np.where(np.append(is_next, False), pauses, -1)

    def _settle(self) -> None:
        stretch, self._stretch = self._stretch, _Stretch(None)
        if not stretch.steps:
            return
        steps, is_profile = joined(stretch.steps), stretch.profile is not None
        steps = take(steps, steps["wall_ns"] > 0)
        if not len(steps["at"]):
            return
        steps = take(steps, np.argsort(steps["start_ns"], kind="stable"))
        starts = steps["start_ns"]
        steps["wall_ns"] = np.minimum(steps["wall_ns"], np.append(np.diff(starts), 1 << 62))
        work, spans = (
            Spans(*map(np.concatenate, zip(*stretch.work, strict=True))),
            joined(stretch.spans),
        )
        stretch.work.clear()
        everything = Cover(work.starts, work.ends)
        pauses = self._pauses(steps, everything) if is_profile else np.full(len(starts), -1)
        ends = starts + steps["wall_ns"]
        lasts = ends + np.maximum(pauses, 0)
        shortest = min(_SHORT_GAP_NS, _SHORT_GAP_SHARE * float(np.median(lasts - starts)))
        gaps = everything.gaps(starts[0], lasts[-1], shortest)
        busy = everything.within(starts, lasts)
        is_call = spans["role"] == r.CALL
        calls = Cover(spans["start"][is_call], spans["end"][is_call]).starts
        found = _work_times(work, everything, starts, lasts) | {
            "at": steps["at"],
            "length": steps["wall_ns"],
            "pause": pauses,
            "short": lasts - starts - busy - gaps.within(starts, lasts),
            "calls": np.searchsorted(calls, lasts) - np.searchsorted(calls, starts),
        }
        # A profiler that stopped recording the devices leaves steps that only seem idle.
        self._steps.append(take(found, busy > 0) if is_profile else found)
        if not is_profile and not len(spans["role"]):
            return
        own = work.groups % _WORK_ROLES != r.COPY
        least = _MAIN_MODULE_SHARE * stretch.modules.total()
        scene = Scene(
            np.stack([starts, ends, lasts], axis=1).ravel(),
            gaps,
            everything if own.all() else Cover(work.starts[own], work.ends[own]),
            np.array([id for id, time in stretch.modules.items() if id and time >= least]),
        )
        del work
        entries = blame(spans, scene, self._reader.names, is_profile)
        places, entries["is_after"] = np.divmod(entries.pop("window"), 3)
        self._entries.append(entries | {"at": steps["at"][places]})

    def close(self) -> None:
        """After the last frame."""
        self._settle()
        self.steps, self.entries = joined(self._steps), joined(self._entries)
