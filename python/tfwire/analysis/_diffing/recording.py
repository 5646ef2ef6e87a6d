"""Reads one side of a comparison, and keeps each node's time in each step."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, ClassVar

from tfwire._formats import naming
from tfwire._schema.columns import Selections
from tfwire.analysis._arrays import Array, ById, Columns, grown, np, run_starts, summed, take
from tfwire.analysis._frames import DISPATCH, HOST, KINDS, TRANSFER, Frame, Reader
from tfwire.analysis._memory import Peaks
from tfwire.analysis._selection import Input
from tfwire.analysis._spool import Spool

if TYPE_CHECKING:
    from tfwire._backend.seam import Names

# A comparison has several spools at once, and a huge step is worked on a piece at a time.
HELD_BYTES, _PIECE_ROWS = 16 << 20, 1 << 16
_FEW_PIECES = 64


class Keys:
    """Gives a node one number in both runs, for its module, name and kind.

    Devices are not told apart, since stream numbers change from run to run.
    """

    def __init__(self, names: Names) -> None:
        self.names = names
        # A module and a name are interned together.
        self._pairs: dict[int, tuple[str, str]] = {}
        # For each id, its op and the number of its last row.
        self._ops, self._places = np.zeros(0, np.int32), np.zeros(0, np.uint32)
        self._rows = 0

    def _id(self, module: str | None, name: str) -> int:
        (id,) = self.names.intern([f"{module}\0{name}" if module else name])
        if module:
            self._pairs[id] = module, name
        return id

    def of(self, rows: Columns) -> Array:
        """The key of each row, of which there is at least one."""
        ids = rows["name"]
        if rows["module"].any():
            pairs, places = np.unique(rows["module"] << 32 | ids, return_inverse=True)
            texts = (divmod(pair, 1 << 32) for pair in pairs.tolist())
            ids = np.array([self._id(self.names[m], self.names[n] or "") for m, n in texts])[places]
        self._ops, self._places = (grown(a, int(ids.max()) + 1) for a in (self._ops, self._places))
        self._ops[ids], self._places[ids] = rows["op"], self._rows + np.arange(len(ids))
        self._rows += len(ids)
        keys: Array = ids * len(KINDS) + rows["kind"]
        return keys

    def parts(self, key: int) -> tuple[str | None, str, str]:
        """A key's module, name and kind."""
        id, kind = divmod(key, len(KINDS))
        module, name = self._pairs.get(id) or (None, self.names[id] or "")
        return module, name, KINDS[kind]

    def scopes(self, keys: Array, depth: int) -> Array:
        """The key of each one's scope, which takes its place in the order from its last node."""

        def scope(id: int) -> int:
            module, name, _ = self.parts(id * len(KINDS))
            return self._id(module, naming.scope(name, depth))

        scopes: Array = ById(scope)(keys // len(KINDS)) * len(KINDS) + keys % len(KINDS)
        self._places = grown(self._places, len(self.names))
        np.maximum.at(self._places, scopes // len(KINDS), self.order(keys))
        return scopes

    def ops(self, keys: Array) -> Array:
        """The id of each node's op."""
        return self._ops.take(keys // len(KINDS))

    def order(self, keys: Array) -> Array:
        """Numbers that rise as the nodes' rows do, which is about the order in which they ran."""
        return self._places.take(keys // len(KINDS))

    def waits(self, keys: Array) -> Array:
        """Which nodes end only when other work does."""
        is_waiting = ById(lambda id: naming.is_wait(self.names[id]))(self.ops(keys))
        waits: Array = np.isin(keys % len(KINDS), (DISPATCH, TRANSFER, HOST)) | (is_waiting > 0)
        return waits


class Recording:
    """Host rows of a StepStats are left out, since they repeat the ops."""

    columns: ClassVar[Selections] = {"nodes": ["name", "kind", "op", "module", "line", "self_ns"]}

    def __init__(self, input: Input, keys: Keys) -> None:
        self.keys, self._spool = keys, Spool(HELD_BYTES)
        self.is_whole = not input.filters.keys() & {"device", "name"}
        # The first step of each piece of the spool.
        self._firsts: list[int] = []
        peaks = Peaks(reader := Reader(input, keys.names))
        reader.reduce(self, peaks)
        self.steps = reader.steps
        self.peaks = {(p.device, p.allocator): p.peak_bytes for p, _ in peaks.found(0)}

    def add(self, frame: Frame) -> None:
        rows = take(frame.nodes, (frame.nodes["kind"] != HOST) | (frame.nodes["line"] != 0))
        if not len(rows["at"]):
            return
        sums = summed(rows["at"] - frame.first, self.keys.of(rows), rows["self_ns"])
        for first in range(0, len(sums[0]), _PIECE_ROWS):
            at, keys, times = (column[first : first + _PIECE_ROWS] for column in sums)
            self._firsts.append(frame.first + int(at[0]))
            self._spool.add({"at": at + frame.first, "key": keys, "time_ns": times.copy()})

    def pieces(self, at: Array) -> Iterator[tuple[Array, Array, Array]]:
        """For ascending steps: a step's index among them, a key, and its time in that step."""
        # The spool tries every step that it is given on every piece, so one a piece must do.
        some = at[run_starts(np.searchsorted(self._firsts, at, "right"))]
        for rows in self._spool.read(some.tolist() if len(some) <= _FEW_PIECES else None):
            places = np.searchsorted(at, rows["at"])
            rows = take(rows | {"place": places}, at.take(places, mode="clip") == rows["at"])
            yield rows["place"], rows["key"], rows["time_ns"]
