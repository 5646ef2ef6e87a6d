"""What the formats of a timeline share. The core lays out and prints each row."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, count, islice
from operator import length_hint
from typing import TYPE_CHECKING, ClassVar

from tfwire._backend import primitives
from tfwire._engine.batches import default_threads
from tfwire._engine.recording import Label, Legend
from tfwire._schema.rows import Style
from tfwire._structs import NamedTuple
from tfwire._threads import both, prefetched

if TYPE_CHECKING:
    from tfwire._backend.reduce_seam import Rows

# Slices are printed this many at a time, which stays in the cache, and labels are described so.
_PRINTED, _DESCRIBED = 1 << 10, 1 << 12
# Starting threads takes longer than drawing this many.
_UNTHREADED = 1 << 13
# So many labels are described while the first rows are laid out.
_EARLY = 1 << 16


class Board(NamedTuple):
    """A device, or one of its threads or streams. It has as many lanes as its rows need."""

    process: str
    line: str | None = None
    thread: int = 0
    # Tells it from its namesake on another time line.
    turn: int | None = None


# What a viewer shows for a label: its title, its category and its arguments.
Look = tuple[str, str, dict[str, str | bool]]


class Drawing(ABC):
    """Times count from `origin`, since a double would round nanoseconds since the epoch."""

    STYLE: ClassVar[Style]

    def __init__(self, write: Callable[[bytes], object], legend: Legend, origin: int) -> None:
        self._write, self._canvas, self.size = write, primitives.Canvas(self.STYLE, origin), 0
        self._boards: dict[Board, int] = {}
        self._pids: dict[str, int] = {}
        self._lanes, self._legend, self._undescribed = count(1), legend, iter(range(len(legend)))
        self._begin()

    @abstractmethod
    def _begin(self) -> None: ...
    @abstractmethod
    def _looks(self, looks: Iterable[Look]) -> list[bytes]: ...
    @abstractmethod
    def _add_process(self, pid: int, name: str) -> None: ...
    @abstractmethod
    def _add_lane(self, pid: int, id: int, depth: int, name: str | None) -> bytes:
        """Declares a lane, and gives what places a slice in it."""

    @abstractmethod
    def _counter(self, pid: int, allocator: str) -> tuple[bytes, bytes]:
        """The texts that `Canvas.print_levels` takes."""

    def _arrow_titles(self, labels: list[Label]) -> list[bytes]:
        return []

    def finish(self) -> None:
        return None

    @property
    def moved(self) -> int:
        return self._canvas.moved

    def _emit(self, data: bytes) -> None:
        self._write(data)
        self.size += len(data)

    def _look(self, label: Label) -> Look:
        if label.has_line:
            facts = {"name": label.name, "op": label.op, "category": label.category}
            facts |= {"module": label.module, "hlo_op": label.hlo_op, "source": label.source}
            found: dict[str, str | bool] = {
                k: text for k, text in facts.items() if text is not None
            }
            found |= {"duplicate": True} if label.is_duplicate else {}
            return label.node_name, label.plain_kind, found
        name, op, details = label.name, label.op_type, label.details
        found = {"name": name, "op": op or "unknown"}
        for at, each in enumerate(label.inputs):
            found[f"input{at}"] = each
        if details:
            found["label"] = details
        return op or name, label.plain_kind, found

    def _pid(self, process: str) -> int:
        if process not in self._pids:
            pid = self._pids[process] = len(self._pids) + 1
            # Perfetto keeps only the last part of a name that starts with a slash, as of a path.
            self._add_process(pid, process.lstrip("/"))
        return self._pids[process]

    def _numbered(self, board: Board) -> tuple[int, int]:
        stray = board._replace(process=f"{board.process} (own clock)")
        own, other = (self._boards.setdefault(each, len(self._boards)) for each in (board, stray))
        return own, other

    def _texts(self, most: int | None) -> Iterator[tuple[list[bytes], list[bytes]]]:
        """What `Canvas.describe` takes, for labels that it has not been told of."""
        ids = islice(self._undescribed, most)
        while labels := [self._legend[id] for id in islice(ids, _DESCRIBED)]:
            yield self._looks(map(self._look, labels)), self._arrow_titles(labels)

    def add_rows(self, rows: Rows, boards: Mapping[int, Board], has_arrows: bool) -> None:
        """`boards` has one for each of the rows' tracks."""
        order = sorted(
            boards, key=lambda id: (boards[id].process, boards[id].line or "", boards[id].thread)
        )
        numbers, canvas = {id: self._numbered(boards[id]) for id in order}, self._canvas
        threads, is_long = default_threads(), len(rows) > _UNTHREADED
        # A huge step must never need room for its rows and its labels' texts at once.
        texts, lanes = both(
            lambda: list(self._texts(_EARLY)),
            lambda: canvas.lay_out(rows, numbers, has_arrows),
            threads if is_long or length_hint(self._undescribed) > _PRINTED else 1,
        )
        if lanes:
            known, places = list(self._boards), []
            for board, depth in ((known[number], depth) for number, depth in lanes):
                name = f"{board.line} (overlapping {depth})" if board.line and depth else board.line
                places.append(
                    self._add_lane(self._pid(board.process), next(self._lanes), depth, name)
                )
            canvas.place(places)
        self._legend.release_memory()
        for own in chain(texts, self._texts(None)):
            canvas.describe(*own)

        printed = (canvas.print(at, at + _PRINTED) for at in range(0, len(canvas), _PRINTED))
        for text in (
            prefetched(filter(None, printed), ahead=3) if is_long and threads > 1 else printed
        ):
            self._emit(text)

    def add_levels(self, process: str, allocator: str, times: bytes, levels: bytes) -> None:
        """Draws the bytes that an allocator had in use at each of some times."""
        opening, middle = self._counter(self._pid(process), allocator)
        self._emit(self._canvas.print_levels(opening, middle, times, levels))
