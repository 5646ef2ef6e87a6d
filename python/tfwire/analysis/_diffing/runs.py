"""One series of one recording, as the steps and node costs that are compared."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from tfwire._schema.columns import NULL
from tfwire.analysis._arrays import Array, np, run_starts, summed
from tfwire.analysis._diffing.costs import Costs, steady_mean
from tfwire.analysis._diffing.recording import HELD_BYTES, Recording
from tfwire.analysis._diffing.results import FEWEST_STEPS
from tfwire.analysis._series import Series, Steps
from tfwire.analysis._spool import Spool

# About this many times are sorted at once.
_BUCKET_TIMES = 1 << 19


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


def _other_steps_ns(steps: Steps, series: Series, times: Array) -> Array:
    """The time that the run's other series took between each two of these moments."""
    is_other = (steps.run == steps.run[series.at[0]]) & (steps.wall != NULL)
    is_other[series.at] = False
    order = np.argsort(steps.start[is_other])
    spent = np.append(0, np.cumsum(steps.wall[is_other][order], dtype=float))
    return np.diff(spent[np.searchsorted(steps.start[is_other][order], times)])


def _pace(steps: Steps, series: Series) -> tuple[Pace, Array]:
    """With the place in it of each of the series' records."""
    is_timed = len(series.timed) == len(series.at)
    order = np.argsort(steps.start[series.at], kind="stable") if is_timed else slice(None)
    start, wall, number = (
        column[series.at][order] for column in (steps.start, steps.wall, steps.number)
    )
    # Workers that each write a file share a step.
    is_first = np.ones(len(start), bool)
    is_first[1:] = (np.diff(number) != 0) | (np.diff(start) >= wall[:-1])
    is_first |= not is_timed or is_first.sum() < FEWEST_STEPS
    places, firsts = np.empty(len(start), np.int64), np.flatnonzero(is_first)
    places[order] = np.cumsum(is_first) - 1
    wall = np.maximum.reduceat(wall, firsts).astype(float)
    if not is_timed:
        wall[wall < 0] = np.median(wall[wall >= 0]) if len(series.timed) else 0
        return Pace(wall, np.zeros(0)), places

    counts, spans = np.diff(number[firsts]), np.diff(start[firsts])
    unseen = spans - wall[:-1] - _other_steps_ns(steps, series, start[firsts])
    # A number that falls is a restart.
    is_next = (counts > 0) & (spans > 0)
    counts, unseen = counts[is_next].astype(float), unseen[is_next]
    if not len(counts):
        return Pace(wall, np.zeros(0)), places
    between = (unseen - (counts - 1) * steady_mean(wall)) / counts
    is_numbered = steps.names[int(steps.rule[series.at[0]])] != "record"
    return Pace(wall, between, 1 - 1 / float(np.median(counts)), is_numbered), places


def distinct(values: Array) -> Array:
    """Ascending. It takes less time and memory than `np.unique`."""
    values = np.sort(values)
    return values[run_starts(values)]


def places_in(keys: Array, wanted: Array) -> Array:
    """Where each wanted key is among ascending ones, or -1."""
    if not len(keys):
        return np.full(len(wanted), -1, np.int32)
    places = np.searchsorted(keys, wanted).astype(np.int32)
    places[keys.take(places, mode="clip") != wanted] = -1
    return places


class Run:
    """A node is a place in `keys`, which ascend. `group` merges keys, as into scopes."""

    def __init__(
        self, recording: Recording, series: Series, group: Callable[[Array], Array] | None = None
    ) -> None:
        self.recording, self.series, self._group = recording, series, group
        self.pace, self._places = _pace(recording.steps, series)
        self.keys, count = self._find_keys()
        self.costs, steps = Costs.zeros(len(self.keys)), len(self.pace.wall_ns)
        self.summed_ns = 0.0
        for nodes, places, times in self._buckets(count):
            if group or steps < len(series.at):
                nodes, _, times = summed(nodes, places, times)
            self.summed_ns += self.costs.fill(nodes, times, steps)

    def _pieces(self) -> Iterator[tuple[Array, Array, Array]]:
        for index, keys, times in self.recording.pieces(self.series.at):
            # A search for 64-bit numbers would copy all the keys each time.
            keys = keys.astype(np.int32)
            if self._group:
                keys, index, times = summed(self._group(keys).astype(np.int64), index, times)
                keys = keys.astype(np.int32)
            yield keys, self._places[index], times

    def _find_keys(self) -> tuple[Array, int]:
        found, count, waiting = [np.zeros(0, np.int32)], 0, 0
        for keys, _, _ in self._pieces():
            found.append(distinct(keys))
            count, waiting = count + len(keys), waiting + len(found[-1])
            if waiting > max(len(found[0]), _BUCKET_TIMES):
                found, waiting = [distinct(np.concatenate(found))], 0
        return distinct(np.concatenate(found)), count

    def _buckets(self, count: int) -> Iterator[list[Array]]:
        """Each has all the times of some nodes, with their steps."""
        buckets, spool = -(-count // _BUCKET_TIMES), Spool(HELD_BYTES)
        for keys, places, times in self._pieces():
            nodes = np.searchsorted(self.keys, keys)
            homes = nodes % max(buckets, 1)
            order = np.argsort(homes, kind="stable")
            for own in np.split(order, run_starts(homes[order])[1:]):
                spool.add(
                    {
                        "at": homes[own],
                        "node": nodes[own],
                        "step": places[own],
                        "time_ns": times[own],
                    }
                )
        for bucket in range(buckets):
            if parts := [(r["node"], r["step"], r["time_ns"]) for r in spool.read([bucket])]:
                yield [np.concatenate(column) for column in zip(*parts, strict=True)]

    def order(self, nodes: Array) -> Array:
        """Numbers that rise about as the nodes ran."""
        return self.recording.keys.order(self.keys[nodes])

    def times(self, nodes: Array) -> Array:
        """A row for each of a few nodes, with its time in every step. -1 has a row of zeros."""
        table = np.zeros((len(nodes), len(self.pace.wall_ns)))
        rows = np.flatnonzero(nodes >= 0)
        rows = rows[np.argsort(nodes[rows])]
        for keys, places, times in self._pieces() if len(rows) else ():
            found = places_in(self.keys[nodes[rows]], keys)
            np.add.at(table, (rows[found[found >= 0]], places[found >= 0]), times[found >= 0])
        return table
