"""Reads a source once, and has the core reduce its rows to what the answers need."""

from __future__ import annotations

import marshal
from array import array
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import compress, count
from typing import TYPE_CHECKING

from tfwire._backend import primitives
from tfwire._containers.pieces import warn
from tfwire._engine.batches import default_threads
from tfwire._engine.recording import Legend, Plan, Stretch, appended_steps, decoded_plans
from tfwire._errors import Error
from tfwire._schema import rows as terms
from tfwire._schema.columns import NULL, Selections
from tfwire._schema.rows import Grouping, Role, mask
from tfwire._structs import NamedTuple
from tfwire._threads import Later, begun
from tfwire.analysis._model.numbers import integers, picked
from tfwire.analysis._model.peaks import Peaks
from tfwire.analysis._model.steps import COLUMNS, Steps
from tfwire.analysis._model.store import HELD_ROWS, Spill, Store, Totals
from tfwire.analysis._selection import Input

if TYPE_CHECKING:
    from tfwire._backend import reduce_seam as seam
    from tfwire._backend.seam import Names
    from tfwire.analysis._model.ledger import Ledger

    _Accounts = tuple[seam.Accounts, Sequence[seam.Blame]]

_ROWS = (*terms.LABEL[:11], *terms.TRACK, "start_ns", "duration_ns")
_EVENTS = ("source", "record", "row", "device", "allocator", "time_ns", "bytes", "address")
# An instant or a wait for input is no load, and the host's spans may reach into other steps.
_LOADS = ~mask(Role.INSTANT, Role.INFEED)
_SPANS = mask(*range(Role.COMPILE, Role.INSTANT)) & ~mask(
    Role.CPU_OP, Role.CPU_COLLECTIVE, Role.TRANSFER
)
_IMPOSSIBLE = (
    "their times are impossible: a negative duration, one of over 13 days, or a start at an end of "
    "64-bit time"
)
_DIVIDED = "that takes the profile itself, and not a dataset, a conversion or a StepStats"
# Functions start graphs in every step of some runs, so only the first few such steps are looked at.
_APPENDED_TRIES = 8
# From this size, a stretch is reduced on several threads.
_SHARED_ROWS = 1 << 17


class Wants(NamedTuple):
    """The parts of a model that an answer needs. The steps are always there."""

    # `totals`; `loads` and `ledger`; `store`; the edges in that; `peaks`.
    totals: bool = False
    accounts: bool = False
    rows: bool = False
    edges: bool = False
    peaks: bool = False
    # The `ledger` alone, and only of recordings that show what the host did.
    gaps: bool = False
    # All that a timeline draws, with or without the levels of memory.
    slices: bool = False
    levels: bool = False
    # What each row allocated takes the place of its time.
    sizes: bool = False
    # Each label's `cost`, and the `programs` with their whole HLO.
    costs: bool = False
    hlo: bool = False

    @property
    def programs(self) -> list[str]:
        return ["plans"] * self.peaks + ["hlo"] * self.hlo

    def selections(self) -> Selections:
        nodes = [*_ROWS, "allocated_bytes" if self.sizes else "self_ns"]
        nodes += ["inputs", "scheduled_ns", "correlation_id"] * self.edges
        nodes += ["inputs", "details"][self.edges :] * self.slices
        nodes += ["cost"] * self.costs
        memory = {"allocations": _EVENTS, "memory": ("source", "record", "bytes_in_use")}
        tables = {"nodes": nodes, **(memory if self.peaks or self.levels else {})}
        return tables | {"steps": (*COLUMNS, *self.programs)}


class Levels(NamedTuple):
    """An allocator's level through one stretch."""

    device: int
    allocator: int
    times: bytes
    levels: bytes


class _Reduced(NamedTuple):
    """One stretch, as a worker leaves it."""

    rows: seam.Rows
    steps: dict[str, bytes]
    has_rows: bool
    selected: seam.Selected
    pools: Sequence[seam.Pool]
    accounts: Later[_Accounts] | None
    programs: dict[str, list[int]]


class Model:
    """Raises `tfwire.Error` if no row is selected. Duplicates count in `rows` and nowhere else."""

    def __init__(self, input: Input, wants: Wants, names: Names | None = None) -> None:
        self.input, self._wants, self._threads = input, wants, default_threads()
        self.names = primitives.Names() if names is None else names
        self.legend = Legend(self.names, input.filters, keeps_duplicate_spans=wants.slices)
        self.steps, self.store = Steps(self.legend), Store(self.legend.catalog)
        self.peaks = Peaks()
        # The distinct texts of each column that describes a whole profile.
        self.programs = {name: dict[str, None]() for name in wants.programs}
        # Where rows are left out, their time would seem idle.
        self.is_whole = not input.filters.keys() & {"device", "name"}
        self._ledger: Ledger | None = None
        if (wants.accounts or wants.gaps) and self.is_whole:
            from tfwire.analysis._model import ledger

            self._ledger = ledger.Ledger(self.legend)
        self._owed: list[tuple[Later[_Accounts], int]] = []
        self.rows = self.off_clock_rows = self.unsound_rows = 0
        # How many rows each step has left, the first start of any, and each stretch's tracks.
        self.counts = array("q")
        self.earliest: int | None = None
        self.tracks: list[Sequence[int]] = []
        self._by_label, self._busy = primitives.Tally("own"), primitives.Tally("busy")
        self._levels: list[bytes | range] = []
        self._spill, self._tries, has_rows = Spill(), _APPENDED_TRIES, False
        for reduced in input.record(wants.selections(), self.legend, self._reduce):
            has_rows |= reduced.has_rows
            self._add(reduced)
            # A huge step must be gone before the next is read.
            del reduced
        self.legend.release_memory()
        if (chosen := input.step_function) and not self.steps.are_calls_of(chosen):
            raise Error(f"these steps cannot be divided at the calls of {chosen!r}: {_DIVIDED}")
        if self.unsound_rows and not wants.sizes:
            warn(UserWarning(f"{self.unsound_rows} rows are left out, since {_IMPOSSIBLE}"))
        if not self.rows and input.loosen():
            Model.__init__(self, input, wants, names)
            return
        if not self.rows:
            raise input.nothing_selected(has_rows)
        if self.off_clock_rows and not (wants.sizes or wants.slices):
            reason = "their durations count, but not toward wall time"
            warn(UserWarning(f"{self.off_clock_rows} rows are on another clock: {reason}"))

    def threads_for(self, rows: int) -> int:
        return self._threads if rows > _SHARED_ROWS else 1

    def _kept(self, steps: dict[str, bytes]) -> list[int]:
        input, kept = self.input, list(compress(count(), integers(steps["rows"])))
        for column in input.filters.keys() & steps.keys():
            ids = integers(steps[column])
            wanted = {id for id in set(ids) if input.filters[column](self.names[id])}
            kept = [at for at in kept if ids[at] in wanted]
        if input.steps is not None:
            numbers = integers(steps["step"])
            kept = [at for at in kept if input.has_step(numbers[at])]
        return kept

    def _pauses(self) -> int:
        """Steps that are left out may lie in a pause."""
        if "tag" in self.input.filters:
            return terms.NO_PAUSES
        return terms.IDLE_PAUSES if self.input.steps is None else terms.ADJACENT_PAUSES

    def _reduce(self, stretch: Stretch) -> _Reduced:
        """This runs on the worker that decoded the stretch."""
        wants, rows, steps = self._wants, stretch.rows, stretch.steps
        has_rows, kept = len(rows) > 0, self._kept(steps)
        # They may stand with a step that is not selected.
        programs = {name: [*filter(None, integers(steps[name]))] for name in wants.programs}
        self.legend.explain()
        rows.divide(steps, kept, stretch.is_continuous)
        if len(kept) < len(integers(steps["rows"])):
            steps = {name: picked(integers(own), kept).tobytes() for name, own in steps.items()}
        pools = rows.pools(stretch.events) if stretch.events else ()
        selected = rows.select(threads := self.threads_for(len(rows)))
        accounts = None
        if self._ledger and (wants.accounts or stretch.is_continuous):
            accounts = begun(
                partial(rows.account, self._ledger.layers, self._pauses(), threads), threads
            )
        if wants.totals:
            self._by_label.add(rows, Grouping([0] * len(kept), "label"))
        if wants.accounts:
            places = zip(integers(steps["source"]), integers(steps["step"]), strict=True)
            sources = [-1 if number == NULL else source for source, number in places]
            devices = self.legend.devices.tobytes()
            self._busy.add(rows, Grouping(sources, "kind", devices, _LOADS, clipped=_SPANS))
        return _Reduced(rows, steps, has_rows, selected, pools, accounts, programs)

    def _add(self, reduced: _Reduced) -> None:
        first, selected = len(self.steps), reduced.selected
        self.steps.extend(reduced.steps)
        if len(self.steps) == first:
            return
        for name, ids in reduced.programs.items():
            self.programs[name] |= dict.fromkeys(map(self.names.__getitem__, dict.fromkeys(ids)))
        self.rows += selected.rows
        self.unsound_rows += selected.unsound
        self.off_clock_rows += selected.off_clock
        self.counts.frombytes(selected.counts)
        if selected.earliest is not None and (
            self.earliest is None or selected.earliest < self.earliest
        ):
            self.earliest = selected.earliest
        habits = self.steps.habits(first)
        if self.ledger and reduced.accounts:
            self._owed.append((reduced.accounts, first))
            self._look_for_appended(reduced, first)
        pools = [pool for pool in reduced.pools if self._is_wanted(pool, habits.is_continuous)]
        for pool in pools if self._wants.peaks else ():
            self.peaks.add(pool, first, habits.is_continuous)
        if self._wants.rows:
            self.store.add(reduced.rows, len(self.steps) - first)
        if self._wants.slices:
            self.tracks.append(selected.tracks)
            levels = marshal.dumps([(p.device, p.allocator, p.times, p.levels) for p in pools])
            self._levels.append(
                self._spill.write(levels) if self.rows > HELD_ROWS and pools else levels
            )

    def _is_wanted(self, pool: seam.Pool, is_stated: bool) -> bool:
        """The host records stated levels, so a filter on devices also goes by allocators' names."""
        keeps = self.input.filters.get("device")
        ids = (pool.device, pool.allocator)[: 1 + is_stated]
        return not keeps or any(keeps(self.names[id]) for id in ids)

    def _look_for_appended(self, reduced: _Reduced, first: int) -> None:
        for step in reduced.selected.restarted[: self._tries]:
            rows = reduced.rows.path(step)[0]
            columns = rows["start"], rows["duration"], rows["label"], rows["track"]
            self._tries -= 1
            if text := appended_steps(self.legend, *map(integers, columns)):
                self._tries = 0
                return warn(UserWarning(f"{self.steps.origin(first + step)[0]}: {text}"))

    @property
    def ledger(self) -> Ledger | None:
        """This waits for the last stretch's accounts, so ask first for what does not need them."""
        while self._ledger and self._owed:
            accounts, first = self._owed.pop()
            self._ledger.add(*accounts.result(), first, self.steps.habits(first))
        return self._ledger

    @cached_property
    def totals(self) -> Totals:
        """The count and the time of each label's rows."""
        return Totals.of(self._by_label.totals())

    @cached_property
    def loads(self) -> Totals:
        """The same for each source, device and kind, with each moment of a step counted once."""
        return Totals.of(self._busy.totals())

    def plans(self) -> list[Plan]:
        """The largest first. Like ones, as of several hosts, count once."""
        found = (plan for text in self.programs["plans"] for plan in decoded_plans(text))
        ordered = sorted(found, key=lambda plan: (-(plan.peak_bytes or 0), plan.module))
        firsts: dict[object, Plan] = {}
        return [plan for plan in ordered if firsts.setdefault(plan[:2], plan) is plan]

    def levels(self) -> Iterator[list[Levels]]:
        """Those of each stretch."""
        for own in self._levels:
            data = self._spill.read(own) if isinstance(own, range) else own
            yield [Levels(*fields) for fields in marshal.loads(data)]
