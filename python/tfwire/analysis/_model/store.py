"""Keeps the rows, for the totals that can be asked for only after the last step."""

from __future__ import annotations

import threading
import weakref
from array import array
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from itertools import repeat
from typing import IO, TYPE_CHECKING, Literal

from tfwire._backend import primitives
from tfwire._schema.rows import Grouping, Quantile
from tfwire._structs import NamedTuple
from tfwire.analysis._model.numbers import integers

if TYPE_CHECKING:
    from tfwire._backend import reduce_seam as seam

# Past this many rows, all but the last stretch go to a temporary file that has no name.
HELD_ROWS = 1 << 19
# About this many values are ranked at once.
_RANKED_VALUES = 1 << 21


class Query(NamedTuple):
    """A `Grouping` of the whole run. `steps` has each wanted step's key, or all have 0."""

    steps: Mapping[int, int] | None = None
    labels: array[int] | Literal["label", "kind"] | None = None
    tracks: array[int] | Literal["device"] | None = None
    roles: int = -1
    least_ns: int = 0
    is_of_work: bool = False


class Totals(NamedTuple):
    """A row for each set of keys, in their order. Spreads have no `step`."""

    step: Sequence[int]
    track: Sequence[int]
    label: Sequence[int]
    rows: Sequence[int]
    time: Sequence[int]

    @classmethod
    def of(cls, found: seam.Totals) -> Totals:
        columns = found.get("step", b""), found["track"], found["label"], found["count"]
        return cls(*map(integers, (*columns, found["time"])))


class Spreads(NamedTuple):
    """For some keys, how many values each has and their sum, and a column for each quantile."""

    totals: Totals
    quantiles: list[Sequence[float]]


class Spill:
    """Bytes in a temporary file."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._reading = threading.Lock()

    def write(self, data: bytes) -> range:
        import tempfile

        try:
            if not self._file:
                self._file = tempfile.TemporaryFile(prefix="tfwire-")  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            place = self._file.seek(0, 2)
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            reason = f"cannot write a temporary file here ({error}); set TMPDIR to another folder"
            raise OSError(error.errno, reason, tempfile.gettempdir()) from error
        return range(place, place + len(data))

    def read(self, place: range) -> bytes:
        assert self._file
        with self._reading:
            self._file.seek(place.start)
            return self._file.read(len(place))


class Store:
    """Rows, a stretch at a time. Steps are given by their places among all."""

    def __init__(self, catalog: seam.Catalog) -> None:
        self._catalog, self._spill = catalog, Spill()
        self._stretches: list[seam.Rows | range] = []
        # Where each stretch's steps begin, and then their number.
        self._firsts = [0]
        self._sizes: list[int] = []
        self._size = 0

    def add(self, rows: seam.Rows, steps: int) -> None:
        if self._size > HELD_ROWS and not isinstance(last := self._stretches[-1], range):
            self._stretches[-1] = self._spill.write(last.dump())
        self._stretches.append(rows)
        self._firsts.append(self._firsts[-1] + steps)
        self._sizes.append(len(rows))
        self._size += len(rows)

    def _home(self, step: int) -> int:
        return bisect_right(self._firsts, step) - 1

    def _homes(self, steps: Mapping[int, int] | None) -> Sequence[int]:
        return range(len(self._sizes)) if steps is None else sorted(set(map(self._home, steps)))

    def stretches(
        self, steps: Mapping[int, int] | None = None
    ) -> Iterator[tuple[seam.Rows, range]]:
        """All, or those that hold any of some steps, each with the places of its steps."""
        for home in self._homes(steps):
            rows = self._stretches[home]
            if isinstance(rows, range):
                rows = primitives.Rows.load(self._catalog, self._spill.read(rows))
            yield rows, range(self._firsts[home], self._firsts[home + 1])

    def _tally(self, query: Query, measure: seam.Measure) -> seam.Tally:
        tally, wanted = primitives.Tally(measure), query.steps
        grouping = Grouping(
            (),
            query.labels.tobytes() if isinstance(query.labels, array) else query.labels,
            query.tracks.tobytes() if isinstance(query.tracks, array) else query.tracks,
            query.roles,
            query.least_ns,
            is_of_work=query.is_of_work,
        )
        for rows, steps in self.stretches(wanted):
            keys = [0] * len(steps) if wanted is None else [*map(wanted.get, steps, repeat(-1))]
            tally.add(rows, grouping._replace(steps=keys))
        return tally

    def totals(self, query: Query, measure: seam.Measure = "own") -> Totals:
        return Totals.of(self._tally(query, measure).totals())

    def spreads(
        self, query: Query, quantiles: Sequence[Quantile], measure: seam.Measure = "own"
    ) -> Iterator[Spreads]:
        """Of each row's time, or each key's in each step. Many keys are ranked a part at a time."""
        labels, size = query.labels, sum(self._sizes[home] for home in self._homes(query.steps))
        parts = size // _RANKED_VALUES + 1 if measure == "own" else 1
        for part in range(parts if isinstance(labels, array) else 1):
            if parts > 1 and isinstance(labels, array):
                # Keys often step by a small number, which the high bits of a product do not show.
                own = (key if (key * 40503 >> 8) % parts == part else -1 for key in labels)
                query = query._replace(labels=array("i", own))
            totals, columns = self._tally(query, measure).spreads(quantiles)
            yield Spreads(Totals.of(totals), [memoryview(each).cast("d") for each in columns])

    def path(self, step: int) -> tuple[seam.StepRows, list[int]]:
        ((rows, steps),) = self.stretches({step: 0})
        return rows.path(step - steps.start)
