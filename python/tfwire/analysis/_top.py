"""The groups of rows that took the most time."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterator
from functools import cache
from itertools import pairwise

from tfwire._formats import naming
from tfwire._schema.columns import NULL, Selections
from tfwire.analysis._arrays import (
    Array,
    ById,
    Columns,
    counted,
    grown,
    np,
    quantile,
    run_starts,
    summed,
)
from tfwire.analysis._frames import HOST, KINDS, OTHER, TRANSFER, Frame, Reader
from tfwire.analysis._results import TopEntry
from tfwire.analysis._selection import Grouping
from tfwire.analysis._spool import Spool

UNKNOWN = "(unknown)"
_COLUMNS = {
    "op": ["op"],
    "node": ["name"],
    "scope": ["name", "op", "line"],
    "kernel": ["node_name"],
    "source": ["source_file", "source_line"],
    "category": ["category"],
    "module": ["module"],
}
# Durations are merged into distinct values with counts whenever this many more have gathered.
_UNMERGED_ROWS = 1 << 21


def grouper(reader: Reader, by: Grouping, depth: int) -> Callable[[Columns], Array]:
    """A function that gives the id of each row's group, from its `columns_for` and its kind."""
    names, unknown, received = reader.names, reader.id_of(UNKNOWN), reader.id_of("RecvTensor")
    scopes = ById(lambda id: reader.id_of(naming.scope(names[id], depth)))
    kinds = np.array([reader.id_of(kind) for kind in KINDS])

    shortened = ById(lambda id: id and reader.id_of(naming.short(names[id])))

    @cache
    def profile_scope(key: int) -> int:
        name, op = divmod(key, 1 << 32)
        found = naming.profile_scope(names[name], names[op], depth) if name else naming.NO_SCOPE
        return reader.id_of(found)

    def scope(rows: Columns) -> Array:
        """Only a profile's rows have a line. Those with no path are named by their kernel."""
        if not (own := rows["line"] != 0).any():
            return scopes(rows["name"])
        has_path = (rows["name"] != rows["node_name"]) & (rows["kind"] < HOST)
        keys = (rows["name"] << 32 | rows["op"]) * has_path
        keys, inverse = np.unique(keys[own], return_inverse=True)
        ids = np.zeros(len(own), np.int64)
        ids[own] = np.array(list(map(profile_scope, keys.tolist())), np.int64)[inverse]
        ids[~own] = scopes(rows["name"][~own])
        return ids

    def place(key: int) -> int:
        file, line = divmod(key, 1 << 32)
        return reader.id_of(f"{names[file]}:{line}" if line else names[file]) if file else unknown

    def group(rows: Columns) -> Array:
        ids = rows[_COLUMNS[by][0]]
        if by == "scope":
            return scope(rows)
        if by == "kernel":
            ids = shortened(ids)
        if by == "source":
            lines = np.where(rows["source_line"] == NULL, 0, rows["source_line"] & 0xFFFFFFFF)
            keys, inverse = np.unique(ids << 32 | lines, return_inverse=True)
            return np.array(list(map(place, keys.tolist())), np.int64)[inverse]
        if ids.all():
            return ids
        if by == "category":
            return np.where(ids, ids, kinds[rows["kind"]])
        return np.where(
            ids, ids, np.where((rows["kind"] == TRANSFER) & (by == "op"), received, unknown)
        )

    return group


def columns_for(by: Grouping) -> list[str]:
    """The columns of `nodes` that a grouping reads."""
    return [*_COLUMNS[by], "kind"]


class Tally:
    """A sum for each kind and id."""

    def __init__(self) -> None:
        self.by_kind: dict[int, Array] = {}

    def add(self, kinds: Array, ids: Array, weights: Array) -> None:
        present = np.flatnonzero(np.bincount(kinds)).tolist()
        for kind in present:
            own = slice(None) if len(present) == 1 else kinds == kind
            known = self.by_kind.get(kind, np.zeros(0, np.int64))
            self.by_kind[kind] = grown(known, int(ids[own].max()) + 1)
            np.add.at(self.by_kind[kind], ids[own], weights[own])


class Top:
    """Host rows are left out, since they repeat the ops or wait for them."""

    def __init__(self, reader: Reader, by: Grouping, depth: int) -> None:
        self._names, self._group = reader.names, grouper(reader, by, depth)
        self.columns: Selections = {"nodes": [*columns_for(by), "self_ns"]}
        self._counts, self._totals, self._backward = Tally(), Tally(), Tally()
        self._is_backward = (
            ById(lambda id: naming.folded(self._names[id])[1]) if by == "scope" else None
        )
        self._spool = Spool()

    def add(self, frame: Frame) -> None:
        rows = frame.nodes
        # A profile's instants, such as allocations, have a category and are no work.
        is_kept = (rows["kind"] < HOST) | ((rows["kind"] == OTHER) & (rows["category"] == 0))
        own = slice(None) if is_kept.all() else is_kept
        kinds, ids, times = rows["kind"][own], self._group(rows)[own], rows["self_ns"][own]
        self._counts.add(kinds, ids, np.ones(len(ids), np.int64))
        self._totals.add(kinds, ids, times)
        if self._is_backward:
            self._backward.add(kinds, ids, times * self._is_backward(rows["name"][own]))
        self._spool.add({"at": rows["at"][own], "key": ids * len(KINDS) + kinds, "self_ns": times})

    def _ranked(self, count: int) -> Iterator[tuple[int, str, str, int, int]]:
        for kind, totals in self._totals.by_kind.items():
            ids = np.flatnonzero(self._counts.by_kind[kind])
            if len(ids) > count > 0:
                ids = ids[totals[ids] >= np.partition(totals[ids], -count)[-count]]
            yield from (
                (-int(totals[id]), self._names[id], KINDS[kind], kind, id) for id in map(int, ids)
            )

    def _durations(self, keys: list[int]) -> list[Array]:
        """The distinct durations of these keys: a key's place in the list, a value, its count."""
        places = np.full(max(keys) + 2, -1, np.int32)
        places[keys] = np.arange(len(keys))
        waiting, size = list[list[Array]](), 0

        def merged() -> list[Array]:
            return summed(*map(np.concatenate, zip(*waiting, strict=True)))

        for rows in self._spool.read():
            own = places.take(rows["key"], mode="clip").astype(np.int64)
            chosen = np.flatnonzero(own >= 0)
            waiting.append(counted(own[chosen], rows["self_ns"][chosen]))
            if (size := size + len(waiting[-1][0])) >= max(_UNMERGED_ROWS, len(waiting[0][0])):
                waiting, size = [merged()], 0
        return merged()

    def entries(self, count: int) -> list[TopEntry]:
        """The largest first."""
        if not (chosen := heapq.nsmallest(count, self._ranked(count))):
            return []
        whole = sum(int(totals.sum()) for totals in self._totals.by_kind.values())
        places, values, copies = self._durations(
            [id * len(KINDS) + kind for *_, kind, id in chosen]
        )
        spans = pairwise([*run_starts(places).tolist(), len(places)])
        entries = []
        for (less, name, title, kind, id), (first, end) in zip(chosen, spans, strict=True):
            spread = (quantile(values[first:end], copies[first:end], q) for q in (0.5, 0.95))
            rows, (median, p95) = int(self._counts.by_kind[kind][id]), spread
            backward = int(self._backward.by_kind[kind][id]) if self._is_backward else None
            forward = None if backward is None else -less - backward
            share = -less / whole if whole else 0.0
            entries.append(
                TopEntry(name, title, rows, -less, median, p95, share, forward, backward)
            )
        return entries
