"""The kernels that reduce rows to totals. `_schema.rows` explains the terms.

Columns cross as the bytes of native 64-bit integers. A step is given by its place among the steps
that `divide` kept.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol, TypedDict

from tfwire._schema.rows import Grouping, Layer, Quantile, Sort, Style


class Catalog(Protocol):
    """Numbers labels and tracks from 0, in no fixed order. Many threads add to it."""

    @property
    def names(self) -> Any: ...
    def add_labels(self, batch: Mapping[str, bytes]) -> list[int]: ...
    def add_tracks(self, batch: Mapping[str, bytes]) -> list[int]: ...
    def unexplained(self) -> list[bytes]:
        """Each field of the new labels, and then the new tracks, with each field in 32 bits."""

    def classes(self, ids: bytes, fields: list[int], amounts: list[bytes]) -> list[bytes]:
        """Sorts labels into classes that are equal in some fields, given by their places.

        It gives each class's first label, each label's class, and each amount's sums by class.
        """

    def explain(self, sorts: list[Sort], places: list[int], chips: list[int]) -> None:
        """Takes each of those labels' place in `sorts`, and each track's chip or -1 to drop it."""


class Selected(Protocol):
    """What `select` met."""

    # The rows that passed the filters; those with impossible times; those on another clock.
    rows: int
    unsound: int
    off_clock: int
    # The first start of any row on its step's clock.
    earliest: int | None
    # How many rows each step has left, and the tracks that they are on.
    counts: bytes
    tracks: list[int]
    # The steps in which a graph began twice on one track.
    restarted: list[int]


class Accounts(TypedDict):
    """A row for each step that could be measured. The times are of the step and its pause."""

    step: bytes
    length: bytes
    # The time until the next step, or -1 where that is not counted.
    pause: bytes
    # The mean, over the chips, of their compute, and of what no compute of theirs hides.
    compute: bytes
    collective: bytes
    copy: bytes
    infeed: bytes
    # The time in gaps too short to blame.
    short: bytes
    # How many calls began.
    calls: bytes


class Blame(Protocol):
    """The moments in gaps that had one set of winners, and their time in each step."""

    # For each layer, the fields of each `Winner` that is told, the outermost first.
    winners: Sequence[Sequence[tuple[int, int, int]]]
    is_after: bool
    steps: bytes
    times: bytes


class Pool(Protocol):
    """One allocator of one device. Both are ids of texts."""

    device: int
    allocator: int
    # Its level at each moment in which that changed, and the place of the first that was highest.
    steps: bytes
    times: bytes
    levels: bytes
    peak: int
    # The highest level in any other step, if that is known.
    others: int | None
    # The labels that held memory at the peak, and how much.
    owners: bytes
    sizes: bytes


class StepRows(TypedDict):
    """The rows of one step, by start."""

    start: bytes
    duration: bytes
    label: bytes
    track: bytes


class Rows(Protocol):
    """Rows are gathered, and then `divide`, `pools` and `select` are called in that order."""

    def __len__(self) -> int: ...
    def take(self, other: Any) -> None:
        """Moves other rows to the end of these."""

    def split_off(self, at: int) -> Rows: ...
    def divide(self, steps: Mapping[str, bytes], kept: list[int], is_continuous: bool) -> None:
        """Takes the `steps` table of these rows, and the places of the steps that are wanted."""

    def pools(self, events: Mapping[str, bytes]) -> Sequence[Pool]:
        """From the `allocations` table. Where that states no levels, they begin at 0 in a step."""

    def select(self, threads: int) -> Selected:
        """Keeps the rows that count, and gives each its role."""

    def account(
        self, layers: Sequence[Layer], pauses: int, threads: int
    ) -> tuple[Accounts, Sequence[Blame]]: ...
    def path(self, step: int) -> tuple[StepRows, list[int]]:
        """The rows that start within a step, and the places of those on its critical path."""

    def edges(self) -> list[tuple[int, int]]:
        """Each row whose result another used, with that one. The rows must be in order of start."""

    def dump(self) -> bytes: ...


class RowsType(Protocol):
    """Makes rows."""

    def __call__(self, catalog: Any, batch: Mapping[str, bytes]) -> Rows:
        """From a batch of `nodes`. Without `self_ns`, `allocated_bytes` takes its place."""

    def load(self, catalog: Any, data: bytes) -> Rows: ...


class Totals(TypedDict, total=False):
    """A row for each set of keys, in their order."""

    step: bytes
    track: bytes
    label: bytes
    count: bytes
    time: bytes


# The rows' own time; the same, with each row kept apart for `spreads`; the same, with each
# row's start for its step's key; the time in each step in which at least one of them ran; or in
# place of a time, how many rows came before their last.
Measure = Literal["own", "each", "start", "busy", "order"]


class Tally(Protocol):
    """Many threads may add to it. Its result can be taken once."""

    def add(self, rows: Any, grouping: Grouping) -> None: ...
    def totals(self) -> Totals: ...
    def spreads(self, quantiles: Sequence[Quantile]) -> tuple[Totals, list[bytes]]:
        """For each track and label, how many values it has, their sum, and doubles for quantiles.

        A value is a row's time under "each", and otherwise the total for one key of the steps.
        """


class Canvas(Protocol):
    """A timeline. A board is a device or a thread, and has as many lanes as its rows need."""

    @property
    def moved(self) -> int:
        """How many rows were moved from another clock."""

    def __len__(self) -> int:
        """How many slices there are to print."""

    def describe(self, looks: list[bytes], arrow_titles: list[bytes]) -> None:
        """Takes what is printed for each of the next labels, and for an arrow from it."""

    def lay_out(
        self, rows: Any, boards: dict[int, tuple[int, int]], has_arrows: bool
    ) -> list[tuple[int, int]]:
        """Uses up some rows, and gives the board and depth of each new lane.

        `boards` has each track's, and the one for its rows on another clock.
        """

    def place(self, places: list[bytes]) -> None:
        """Takes what is printed for each of those lanes."""

    def print(self, first: int, end: int) -> bytes: ...
    def print_levels(self, opening: bytes, middle: bytes, times: bytes, levels: bytes) -> bytes:
        """A counter. `opening` leads to a time or names a track, and `middle` leads to a level."""


class ReducePrimitives(Protocol):
    """The kernels."""

    @property
    def Rows(self) -> RowsType: ...
    def Catalog(self, names: Any) -> Catalog: ...
    def Tally(self, measure: Measure) -> Tally: ...
    def Canvas(self, style: Style, origin: int) -> Canvas: ...
    def sums(self, places: bytes, count: int, pairs: list[tuple[bytes, bytes]]) -> bytes:
        """For `count` places, the sum of the amounts whose keys have that place.

        Each pair is a column of keys and one of amounts. A key with no place, or -1, is left out.
        """
