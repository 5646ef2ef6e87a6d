"""One series of one recording, as the steps and node costs that are compared."""

from __future__ import annotations

from array import array
from collections.abc import Callable
from functools import cached_property

from tfwire._schema.columns import NULL
from tfwire._structs import NamedTuple
from tfwire.analysis._diff.arrays import Array, np, places_in
from tfwire.analysis._diff.costs import Costs
from tfwire.analysis._diff.recording import Recording
from tfwire.analysis._diff.results import FEWEST_STEPS
from tfwire.analysis._model.account import Account, account_of
from tfwire.analysis._model.numbers import steady_mean
from tfwire.analysis._model.steps import Series, Steps
from tfwire.analysis._model.store import Query


class Pace(NamedTuple):
    """A series' steps, in order of time.

    `between_ns` has an entry for each interval that could be measured: the time a step that was
    spent outside all steps. `untraced` is the share of the steps in those intervals that have no
    trace, and are taken to be as long as those that have. Where steps are numbered only by their
    places in a file, nothing tells how many those are.
    """

    wall_ns: Array
    between_ns: Array
    untraced: float = 0
    is_numbered: bool = True

    @property
    def usual_between_ns(self) -> float:
        return max(float(np.median(self.between_ns)), 0) if len(self.between_ns) else 0

    @property
    def has_long_pauses(self) -> bool:
        """Whether a step that was neither traced nor numbered would fit between two."""
        return self.usual_between_ns > float(np.median(self.wall_ns)) / 2

    @property
    def step_ns(self) -> float:
        """A usual step, with the time until the next."""
        return float(np.median(self.wall_ns)) + self.usual_between_ns


def _other_steps_ns(steps: Steps, series: Series, starts: Array, ends: Array) -> Array:
    """The time that the run's other series took between each of these starts and its end."""
    run, start, wall = map(np.asarray, (steps.run, steps.start, steps.wall))
    is_other = (run == run[series.at[0]]) & (wall != NULL)
    is_other[series.at] = False
    order = np.argsort(start[is_other])
    spent = np.append(0, np.cumsum(wall[is_other][order], dtype=float))
    before, after = (spent[np.searchsorted(start[is_other][order], t)] for t in (starts, ends))
    between: Array = after - before
    return between


def _pace(steps: Steps, series: Series) -> tuple[Pace, dict[int, int]]:
    """With the place in it of each of the series' steps."""
    is_timed = len(series.timed) == len(series.at)
    ordered = steps.in_time_order(series.at) if is_timed else series.at
    start, wall = (np.asarray(column)[ordered] for column in (steps.start, steps.wall))
    # Workers that each write a file share a step. Files of one step each may share only its number.
    is_first = np.append(True, np.diff(start) >= wall[:-1])
    is_first[steps.turns(ordered)] = True
    is_first |= not is_timed or is_first.sum() < FEWEST_STEPS
    places = dict(zip(ordered, (np.cumsum(is_first) - 1).tolist(), strict=True))
    firsts = np.flatnonzero(is_first)
    wall = np.maximum.reduceat(wall, firsts).astype(float)
    if not is_timed:
        wall[wall < 0] = np.median(wall[wall >= 0]) if len(series.timed) else 0
    intervals = list(steps.intervals(ordered, firsts.tolist())) if is_timed else []
    if not intervals:
        return Pace(wall, np.zeros(0)), places

    counts, periods = np.array([(each.steps, each.period_ns) for each in intervals], float).T
    unseen = periods - wall[[places[each.first] for each in intervals]]
    starts, ends = np.asarray(steps.start)[[(each.first, each.next) for each in intervals]].T
    unseen -= _other_steps_ns(steps, series, starts, ends)
    between = (unseen - (counts - 1) * steady_mean(wall.tolist())) / counts
    is_numbered = steps.habits(series.at[0]).is_numbered
    return Pace(wall, between, 1 - 1 / float(np.median(counts)), is_numbered), places


def _table(keys: Array) -> array[int]:
    return array("i", keys.astype(np.int32).tobytes())


class Run:
    """A node is a place in `keys`, which ascend. `group` merges keys, as into scopes."""

    def __init__(
        self, recording: Recording, series: Series, group: Callable[[Array], Array] | None = None
    ) -> None:
        self.recording, self.series, store = recording, series, recording.model.store
        self.pace, self._places = _pace(recording.steps, series)
        ran = np.asarray(store.totals(Query(dict.fromkeys(series.at, 0), "label")).label)
        ran = ran[recording.key_of[ran] >= 0]
        keys = group(recording.key_of[ran]) if group else recording.key_of[ran]
        # Each label's node.
        self._node_of = np.full(len(recording.key_of), -1, np.int32)
        self.keys, self._node_of[ran] = np.unique(keys, return_inverse=True)
        self.costs, steps = Costs.zeros(len(self.keys)), len(self.pace.wall_ns)
        self.summed_ns = 0.0
        query = Query(self._places, _table(self._node_of))
        for spreads in store.spreads(query, Costs.quantiles(steps)):
            self.summed_ns += self.costs.fill(np.asarray(spreads.totals.label), spreads, steps)

    @cached_property
    def account(self) -> Account | None:
        """That of its steps after warm-up."""
        account = account_of(self.recording.model, self.series)
        return account and account.after_warm_up(self.recording.steps.start)

    def order(self, nodes: Array) -> Array:
        """Numbers that rise about as the nodes ran."""
        return self.recording.keys.order(self.keys[nodes])

    def times(self, nodes: Array) -> Array:
        """A row for each of a few nodes, with its time in every step. -1 has a row of zeros."""
        table, wanted = np.zeros((len(nodes), len(self.pace.wall_ns))), np.unique(nodes[nodes >= 0])
        if len(wanted):
            query = Query(self._places, _table(places_in(wanted, self._node_of)))
            found, rows = (
                self.recording.model.store.totals(query),
                np.zeros((len(wanted), table.shape[1])),
            )
            rows[np.asarray(found.label), np.asarray(found.step)] = found.time
            table[nodes >= 0] = rows[places_in(wanted, nodes[nodes >= 0])]
        return table
