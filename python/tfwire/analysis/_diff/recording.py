"""Reads one side of a comparison, and gives its nodes their keys."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tfwire._engine.recording import Label, Legend
from tfwire._schema.rows import HOST, KINDS, Role
from tfwire.analysis._diff.arrays import Array, grown, np
from tfwire.analysis._diff.results import PLANNED
from tfwire.analysis._model.model import Model, Wants
from tfwire.analysis._model.store import Query
from tfwire.analysis._selection import Input

if TYPE_CHECKING:
    from tfwire._backend.seam import Names

# A huge step is worked on a piece at a time.
_PIECE_ROWS = 1 << 16
# How likely a node is to be only waiting for others. A span on the host may wait, or run beside
# the step, and one with no op may be the runtime's wrapper of one with.
WORK, HOST_OP, HOST_SPAN, WAIT = range(4)
_WAITING_ROLES = (
    *(Role.WAIT, Role.MARKER, Role.LAUNCH, Role.CALL),
    *(Role.COLLECTIVE, Role.CPU_COLLECTIVE, Role.TRANSFER),
)


def _waiting(label: Label) -> int:
    if label.role in _WAITING_ROLES:
        return WAIT
    return WORK if label.kind != HOST else HOST_OP if label.op else HOST_SPAN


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
        # For each key, from `WORK` to `WAIT`.
        self._roles = np.zeros(0, np.int8)

    def _id(self, module: str | None, name: str) -> int:
        (id,) = self.names.intern([f"{module}\0{name}" if module else name])
        if module:
            self._pairs[id] = module, name
        return id

    def of(self, model: Model) -> Array:
        """The key of each label, or -1.

        A trace's host rows have none, since they repeat the ops. A profile's have one only where
        there is no account of its steps.
        """
        legend, found = model.legend, model.store.totals(Query(labels="label"), "order")
        ids, ops, lines, modules = (
            np.array(legend.columns[f], np.int32) for f in ("name", "op", "line", "module")
        )
        kinds = np.array([sort.kind for sort in legend.sorts], np.int32)
        has_key = (kinds != HOST) | ((lines != 0) & (not (model.ledger and model.ledger.at)))
        compiled = np.flatnonzero(has_key & ((modules != 0) | (kinds == HOST))).tolist()
        ids[compiled] = legend.each(
            compiled, ("module", "name"), lambda label: self._id(label.module, label.lasting_name)
        )
        keys = np.where(has_key, ids * len(KINDS) + kinds, -1)
        # Of a node's labels, the one that ran last is written last.
        order = np.argsort(np.asarray(found.time))
        ran, places = np.asarray(found.label)[order], np.asarray(found.time)[order]
        ran, places = ran[keys[ran] >= 0], places[keys[ran] >= 0]
        self._ops, self._places = (
            grown(each, len(self.names)) for each in (self._ops, self._places)
        )
        self._roles = grown(self._roles, len(self.names) * len(KINDS))
        self._ops[ids[ran]], self._places[ids[ran]] = ops[ran], self._rows + places
        self._roles[keys[ran]] = legend.each(ran.data, ("kind", "category", "op"), _waiting)
        self._rows += model.rows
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
            return self._id(module, Legend.scope(name, depth))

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
        return self._roles.take(keys)


class Recording:
    """`key_of` has the key of each of the model's labels."""

    def __init__(self, input: Input, keys: Keys) -> None:
        self.model = model = Model(input, Wants(rows=True, peaks=True, gaps=True), keys.names)
        self.keys, self.key_of = keys, keys.of(model)
        self.steps, self.is_whole = model.steps, model.is_whole
        self.peaks = {
            (model.names[device], model.names[allocator]): max(peak.level, 0)
            for (device, allocator), peak in model.peaks.items()
        }
        plans = reversed(model.plans())
        self.peaks |= {(PLANNED, own.module): own.peak_bytes for own in plans if own.peak_bytes}
        # The other side is read next, and needs the room.
        model.peaks.clear()
        model.legend.release_memory()
