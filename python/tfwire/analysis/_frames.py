"""Reads a source once, and shows whole steps to each analysis as arrays, as they pass."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from tfwire._backend import primitives
from tfwire._containers.pieces import warn
from tfwire._engine.step_groups import Group
from tfwire._formats import naming
from tfwire._formats.clock import DAY_NS, LATEST_NS, LONGEST_NS
from tfwire._schema.columns import NULL, Selections
from tfwire.analysis._arrays import Array, ById, Columns, joined, np, take
from tfwire.analysis._selection import Input, unsound_warning
from tfwire.analysis._series import Steps

if TYPE_CHECKING:
    from tfwire._backend.seam import Names

# What a row's `kind` is in a frame. An op that only launches GPU work is a `dispatch`.
KINDS = ("op", "dispatch", "kernel", "copy", "transfer", "host", "other")
OP, DISPATCH, KERNEL, COPY, TRANSFER, HOST, OTHER = range(len(KINDS))
_STEP_COLUMNS = ("source", "record", "step", "tag", "run", "start_ns", "wall_ns", "rows", "rule")
_ROW_COLUMNS = ("start_ns", "duration_ns", "duplicate")
_NEEDS = {"name": ("node_name",), "kind": ("category",)}
# Enough to hide the cost of each call, and few enough to stay in the cache.
_FRAME_ROWS = 1 << 15


def _counts(rows: Columns, first: int, steps: int) -> Array:
    """How many rows each step has."""
    return np.diff(np.searchsorted(rows["at"], first + np.arange(steps + 1)))


@dataclass
class Frame:
    """Whole steps that were selected. `at`, in each table, is a step's position among all.

    `nodes` has the rows that count: sound, of the selected devices and nodes, and no duplicates.
    Its `name` is the row's own where the graph node is unknown, and its `kind` indexes `KINDS`.
    The other tables have the rows of the selected devices.
    """

    first: int
    steps: Columns
    nodes: Columns
    tables: dict[str, Columns]

    def __len__(self) -> int:
        return len(self.steps["step"])

    def by_row(self, values: Array) -> Array:
        """For each row of `nodes`, its step's value."""
        return np.repeat(values, _counts(self.nodes, self.first, len(self)))


class Reducer(Protocol):
    """Keeps what it needs of each frame."""

    @property
    def columns(self) -> Selections: ...
    def add(self, frame: Frame) -> None: ...


class Reader:
    """One pass over an input. Its facts are known after the last frame."""

    steps: Steps

    def __init__(self, input: Input, names: Names | None = None, is_quiet: bool = False) -> None:
        self._is_quiet = is_quiet
        self.input, self.names = input, primitives.Names() if names is None else names
        # Duplicates count in `rows`, and nowhere else.
        self.rows = self.off_clock_rows = self._unsound_rows = 0
        self._seen: list[Columns] = []
        self._count, self._has_rows = 0, False
        self._matchers = {
            column: ById(lambda id, matches=matches: matches(self.names[id]))  # type: ignore[misc]
            for column, matches in input.filters.items()
        }
        self._kinds = ById(lambda id: KINDS.index(self.names[id]))
        self._is_profile_rule = ById(lambda id: self.names[id] in naming.PROFILE_RULES)
        self._launch = self.id_of("launch")

    def id_of(self, text: str) -> int:
        return self.names.intern([text])[0]

    def are_profiles(self, steps: Columns) -> Array:
        """Which of a frame's steps are of a profile."""
        found: Array = (self._is_profile_rule(steps["rule"]) > 0) | (steps["step"] == NULL)
        return found

    def matches(self, column: str, ids: Array) -> Array:
        """Which texts the filter on a column keeps."""
        matcher = self._matchers.get(column)
        return matcher(ids).astype(bool) if matcher else np.ones(len(ids), bool)

    def _selections(self, wanted: Iterable[Selections]) -> Selections:
        filtered = [name for name in ("device", "name") if name in self._matchers]
        tables = {"nodes": [*_ROW_COLUMNS, *filtered]}
        for selections in wanted:
            for table, names in selections.items():
                tables.setdefault(table, ["source", "record", "device"]).extend(names)
        tables["nodes"] += [more for name in tables["nodes"] for more in _NEEDS.get(name, ())]
        return {t: list(dict.fromkeys(names)) for t, names in tables.items()} | {
            "steps": _STEP_COLUMNS
        }

    def _selected(self, group: Group) -> dict[str, Columns]:
        """Gives each row its step's position, and drops the steps that are not wanted."""
        tables = {
            table: {name: np.frombuffer(data, np.int64) for name, data in columns.items()}
            for table, columns in group.items()
        }
        steps = tables.pop("steps")
        is_kept = steps["rows"] > 0
        self._has_rows |= bool(is_kept.any())
        for column in self._matchers.keys() & steps.keys():
            is_kept &= self.matches(column, steps[column])
        if self.input.steps is not None:
            is_kept &= np.fromiter(map(self.input.has_step, steps["step"].tolist()), bool)
        positions = np.where(is_kept, self._count + np.cumsum(is_kept) - 1, -1)
        self._count += int(is_kept.sum())
        keys = steps["source"] << 36 | steps["record"]
        for table, rows in tables.items():
            if table == "nodes":
                rows["at"] = np.repeat(positions, steps["rows"])
            else:
                order, own = np.argsort(keys), rows.pop("source") << 36 | rows.pop("record")
                rows["at"] = positions[order[np.searchsorted(keys[order], own)]]
            tables[table] = rows if is_kept.all() else take(rows, rows["at"] >= 0)
        return tables | {"steps": take(steps, is_kept)}

    def _counted(self, rows: Columns, steps: Columns, first: int) -> Columns:
        starts, durations = rows["start_ns"], rows["duration_ns"]
        # NULL is its own absolute value, and so passes.
        is_sound = (durations >= 0) & (durations <= LONGEST_NS) & (np.abs(starts) <= LATEST_NS)
        self._unsound_rows += len(starts) - int(is_sound.sum())
        counts = _counts(rows, first, len(steps["step"]))
        begins, walls = (np.repeat(steps[name], counts) for name in ("start_ns", "wall_ns"))
        rows["is_placed"] = (starts >= begins) & (starts <= begins + walls) & (walls != NULL)
        if not rows["is_placed"].all():
            # A profile's step may have rows before and after its span, all on one clock.
            is_near = (
                (starts != NULL)
                & (np.abs(starts / DAY_NS - begins / DAY_NS) <= 1)
                & (walls != NULL)
            )
            is_off = (
                is_sound & ~rows["is_placed"] & ~is_near & np.repeat(steps["step"] != NULL, counts)
            )
            self.off_clock_rows += int(is_off.sum())
            rows["is_placed"] |= is_near
        if "name" in rows and not rows["name"].all():
            rows["name"] = np.where(rows["name"], rows["name"], rows["node_name"])
        for column in self._matchers.keys() & rows.keys():
            is_sound &= self.matches(column, rows[column])
        self.rows += int(is_sound.sum())
        rows = take(rows, is_sound & (rows.pop("duplicate") != 1))
        if "kind" in rows:
            kinds = self._kinds(rows["kind"])
            kinds[(kinds == OP) & (rows["category"] == self._launch)] = DISPATCH
            rows["kind"] = kinds
        return rows

    def _frame(self, groups: list[dict[str, Columns]]) -> Frame:
        tables = {table: joined([g[table] for g in groups]) for table in groups[0]}
        groups.clear()
        steps = tables.pop("steps")
        outside = steps["step"] == NULL
        steps |= {name: np.where(outside, NULL, steps[name]) for name in ("start_ns", "wall_ns")}
        self._seen.append(steps)
        first = self._count - len(outside)
        nodes = self._counted(tables.pop("nodes"), steps, first)
        others = {
            t: take(rows, self.matches("device", rows["device"])) for t, rows in tables.items()
        }
        return Frame(first, steps, nodes, others)

    def frames(self, *wanted: Selections) -> Iterator[Frame]:
        """Raises `tfwire.Error` at the end if no row was selected."""
        waiting: list[dict[str, Columns]] = []
        size = 0
        for group in self.input.step_groups(self._selections(wanted), self.names):
            waiting.append(self._selected(group))
            del group
            # A small group costs far more than its rows.
            size += sum(len(rows.get("at", ())) + 16 for rows in waiting[-1].values())
            if size >= _FRAME_ROWS:
                size = 0
                yield self._frame(waiting)
        if waiting:
            yield self._frame(waiting)
        if self._unsound_rows and not self._is_quiet:
            warn(unsound_warning(self._unsound_rows))
        if not self.rows:
            raise self.input.nothing_selected(self._has_rows)
        if self.off_clock_rows and not self._is_quiet:
            reason = "their durations count, but not toward wall time"
            warn(UserWarning(f"{self.off_clock_rows} rows are on another clock: {reason}"))
        self.steps = Steps(joined(self._seen), self.names)

    def reduce(self, *reducers: Reducer) -> None:
        """Shows every frame to each."""
        for frame in self.frames(*(reducer.columns for reducer in reducers)):
            for reducer in reducers:
                reducer.add(frame)
            # A huge step must be gone before the next is read.
            del frame
