"""Finds, among the nodes that only one run has, those that only changed their names."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence

from tfwire._structs import NamedTuple

# Nodes that share no more than a scope and an op are one node only if their times are this close.
_LIKE_TIME = 1.5


class Orphan(NamedTuple):
    """A node with no namesake in the other run. Only those of one `sort` can be the same node."""

    node: int
    path: tuple[str, ...]
    sort: Hashable
    time_ns: float


def _groups(
    orphans: Iterable[Orphan], key: Callable[[Orphan], Hashable]
) -> dict[Hashable, list[Orphan]]:
    groups = defaultdict[Hashable, list[Orphan]](list)
    for orphan in orphans:
        groups[orphan.sort, key(orphan)].append(orphan)
    return groups


def _words(orphans: Iterable[Orphan]) -> set[str]:
    return {part for orphan in orphans for part in orphan.path[:-1]}


def match(before: Sequence[Orphan], after: Sequence[Orphan]) -> dict[int, int]:
    """The earlier node of each later one that was renamed. Both are in the order that they ran."""
    known = _words(before) & _words(after)
    found: dict[int, int] = {}

    def pair_off(key: Callable[[Orphan], Hashable], is_weak: bool = False) -> None:
        taken = set(found.values())
        earlier = _groups((each for each in before if each.node not in taken), key)
        for group, later in _groups(
            (each for each in after if each.node not in found), key
        ).items():
            candidates = earlier.get(group, [])
            if len(candidates) != len(later):
                continue
            for old, new in zip(candidates, later, strict=True):
                quick, slow = sorted((old.time_ns, new.time_ns))
                if not is_weak or (len(later) == 1 and slow <= _LIKE_TIME * quick):
                    found[new.node] = old.node

    def known_scopes(orphan: Orphan) -> tuple[str, ...]:
        return tuple(part for part in orphan.path[:-1] if part in known)

    # A scope was renamed, added or removed.
    pair_off(lambda orphan: (known_scopes(orphan), orphan.path[-1]))
    # Scopes moved, or one took a name that was in use.
    pair_off(lambda orphan: orphan.path[-2:])
    pair_off(lambda orphan: orphan.path[-1])
    # The node itself was renamed.
    pair_off(known_scopes, is_weak=True)
    return found
