"""Says which series and nodes of two recordings are the same."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable

from tfwire._schema.rows import KERNEL, KINDS
from tfwire._structs import NamedTuple
from tfwire.analysis._diff import renames
from tfwire.analysis._diff.arrays import Array, np, places_in
from tfwire.analysis._diff.recording import WORK
from tfwire.analysis._diff.runs import Run
from tfwire.analysis._model.steps import Series

# Names are compared one by one, so of more unmatched nodes than this only the costliest are.
_MOST_RENAMES = 50_000
Pair = tuple[Series | None, Series | None]


def pair_series(before: list[Series], after: list[Series]) -> list[Pair]:
    """In the order of `after`. A series with no counterpart has None beside it."""
    partners: dict[int, int] = {}

    def pair_off(key: Callable[[Series], Hashable], may_share: bool = False) -> None:
        taken, groups = set(partners.values()), defaultdict[Hashable, list[int]](list)
        for index, series in enumerate(before):
            groups[key(series)].append(index)
        later = defaultdict[Hashable, list[int]](list)
        for index, series in enumerate(after):
            later[key(series)] += [index] * (index not in partners)
        for group, indexes in later.items():
            free = [index for index in groups[group] if index not in taken]
            if len(free) == 1 and (may_share or len(indexes) == 1):
                partners.update(dict.fromkeys(indexes, free[0]))

    pair_off(lambda series: (series.run, series.tag))
    # Runs are often named by date, and one baseline may serve several.
    pair_off(lambda series: (series.run.rpartition("/")[2], series.tag))
    pair_off(lambda series: series.tag, may_share=True)
    if not partners:
        # Only a tag was changed. Beside a matched series, it would be one added and one removed.
        pair_off(lambda series: series.is_aside)
    taken = set(partners.values())
    pairs: list[Pair] = [
        (before[partners[index]] if index in partners else None, series)
        for index, series in enumerate(after)
    ]
    return pairs + [(series, None) for index, series in enumerate(before) if index not in taken]


class Matches(NamedTuple):
    """An entry for each node of a run.

    `earlier` is its place in the other run, or -1. `is_new` marks the added and the renamed.
    """

    earlier: Array
    is_new: Array
    on_device: Array
    roles: Array

    @classmethod
    def of(cls, run: Run, earlier: Array, is_new: Array) -> Matches:
        on_device = run.keys % len(KINDS) == KERNEL
        return cls(earlier, is_new, on_device, run.recording.keys.roles(run.keys))

    @property
    def waits(self) -> Array:
        """Which nodes may grow with other work."""
        waits: Array = self.roles != WORK
        return waits


def _orphans(run: Run, nodes: Array) -> list[renames.Orphan]:
    order = run.order(nodes)
    kept = np.lexsort((order, -run.costs.mean[nodes]))[:_MOST_RENAMES]
    nodes = nodes[kept[np.argsort(order[kept], kind="stable")]]
    columns = (
        nodes,
        run.keys[nodes],
        run.recording.keys.ops(run.keys[nodes]),
        run.costs.floor[nodes],
    )
    orphans = []
    for node, key, op, time_ns in zip(*(column.tolist() for column in columns), strict=True):
        module, name, kind = run.recording.keys.parts(key)
        orphans.append(renames.Orphan(node, (module or "", *name.split("/")), (kind, op), time_ns))
    return orphans


def match_nodes(before: Run, after: Run) -> tuple[Matches, Matches]:
    """For the nodes of each run."""
    later, earlier = places_in(after.keys, before.keys), places_in(before.keys, after.keys)
    is_gone, is_new = later < 0, earlier < 0
    if is_gone.any() and is_new.any():
        found = renames.match(
            _orphans(before, np.flatnonzero(is_gone)), _orphans(after, np.flatnonzero(is_new))
        )
        earlier[list(found)], later[list(found.values())] = list(found.values()), list(found)
    return Matches.of(before, later, is_gone), Matches.of(after, earlier, is_new)
