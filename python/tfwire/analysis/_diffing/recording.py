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
# How likely a node is to be only waiting for others. A span on the host may wait, or run beside
# the step, and one with no op may be the runtime's wrapper of one with.
WORK, HOST_OP, HOST_SPAN, WAIT = range(4)
_WAITING_CATEGORIES = ("wait", "step", "launch", "collective")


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
        # For each id, its role off the host and on it.
        self._roles = np.zeros(0, np.int8)
        self._is_waiting_op = ById(lambda id: naming.is_wait(names[id]))
        self._waiting_categories = names.intern(list(_WAITING_CATEGORIES))

    def _id(self, module: str | None, name: str) -> int:
        (id,) = self.names.intern([f"{module}\0{name}" if module else name])
        if module:
            self._pairs[id] = module, name
        return id

    def _compiled(self, module: int, name: int) -> int:
        """A compiled op goes by its scope path, without the transforms that were applied to it."""
        if not module:
            return name
        path, is_backward = naming.folded(self.names[name] or "")
        return self._id(self.names[module], path + " (backward)" * is_backward)

    def _note_roles(self, ids: Array, rows: Columns) -> None:
        on_host = rows["kind"] == HOST
        waits = np.isin(rows["category"], self._waiting_categories) & (rows["kind"] != DISPATCH)
        waits |= self._is_waiting_op(rows["op"]) > 0
        if waits.any() or on_host.any():
            self._roles = grown(self._roles, 2 * int(ids.max()) + 2)
            roles = np.where(waits, WAIT, on_host * np.where(rows["op"], HOST_OP, HOST_SPAN))
            self._roles[2 * ids + on_host] = roles

    def of(self, rows: Columns) -> Array:
        """The key of each row, of which there is at least one."""
        ids = rows["name"]
        if rows["module"].any():
            pairs, places = np.unique(rows["module"] << 32 | ids, return_inverse=True)
            texts = (divmod(pair, 1 << 32) for pair in pairs.tolist())
            ids = np.array([self._compiled(*pair) for pair in texts])[places]
        self._ops, self._places = (grown(a, int(ids.max()) + 1) for a in (self._ops, self._places))
        self._ops[ids], self._places[ids] = rows["op"], self._rows + np.arange(len(ids))
        self._rows += len(ids)
        self._note_roles(ids, rows)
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

        scopes = np.empty_like(keys)
        for first in range(0, len(keys), _PIECE_ROWS):
            ids, kinds = np.divmod(keys[first : first + _PIECE_ROWS], len(KINDS))
            found = np.array(list(map(scope, ids.tolist())))
            self._places = grown(self._places, int(found.max()) + 1)
            np.maximum.at(self._places, found, self._places[ids])
            scopes[first : first + _PIECE_ROWS] = found * len(KINDS) + kinds
        return scopes

    def ops(self, keys: Array) -> Array:
        """The id of each node's op."""
        return self._ops.take(keys // len(KINDS))

    def order(self, keys: Array) -> Array:
        """Numbers that rise as the nodes' rows do, which is about the order in which they ran."""
        return self._places.take(keys // len(KINDS))

    def roles(self, keys: Array) -> Array:
        """From `WORK` to `WAIT`."""
        ids, kinds = np.divmod(keys, len(KINDS))
        roles: Array = grown(self._roles, 2 * len(self.names)).take(2 * ids + (kinds == HOST))
        roles[(kinds == DISPATCH) | (kinds == TRANSFER)] = WAIT
        return roles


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
