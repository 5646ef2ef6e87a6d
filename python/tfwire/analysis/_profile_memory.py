"""Peak memory from a profile, whose events each state their allocator's level."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Iterator

from tfwire._formats import naming
from tfwire._schema.columns import NULL
from tfwire._sources.kinds import Dataset
from tfwire.analysis._arrays import Array, Columns, joined, np, run_starts, take
from tfwire.analysis._frames import Frame, Reader

NO_OWNER, ALREADY_THERE = "(no owner recorded)", "(already there, or reserved)"
_WANTED = {
    "nodes": ["row", "name"],
    "allocations": ["row", "allocator", "time_ns", "bytes"],
    "memory": ["row", "bytes_in_use"],
}
_STATS = {"stats": ["row", "key", "int_value"]}


def _looked_up(events: Columns, table: Columns, values: Array, otherwise: int) -> Array:
    """For each event, the value at its row of another table."""
    wanted, keys = (rows["at"] << 36 | rows["row"] for rows in (events, table))
    order = np.argsort(keys, kind="stable")
    found = np.append(order, -1)[np.searchsorted(keys[order], wanted)]
    return np.where(np.append(keys, -1)[found] == wanted, np.append(values, 0)[found], otherwise)


def _events(frame: Frame, reader: Reader) -> Columns:
    is_profile = reader.are_profiles(frame.steps)
    events, levels = (
        take(rows, is_profile[rows["at"] - frame.first])
        for rows in (frame.tables["allocations"], frame.tables["memory"])
    )
    nodes, unknown = frame.nodes, reader.id_of(NO_OWNER)
    stats = frame.tables.get("stats") or dict.fromkeys(("at", *_STATS["stats"]), events["at"][:0])
    stats = take(stats, stats["key"] == reader.id_of(naming.ADDRESS_STAT))
    owners = np.where(nodes["name"] == nodes["node_name"], unknown, nodes["name"])
    events = events | {
        "level": _looked_up(events, levels, levels["bytes_in_use"], NULL),
        "source": frame.steps["source"][events["at"] - frame.first],
        "owner": _looked_up(events, nodes, owners, unknown),
        "address": _looked_up(events, stats, stats["int_value"], NULL),
    }
    return take(events, (events["level"] >= 0) & (events["time_ns"] != NULL))


def allocators(first_pass: Reader) -> Iterator[Columns]:
    """The events of each allocator of each profile, in order of time.

    This reads the source again, since no other format needs the columns. The host records the
    events, so a filter on devices also keeps the allocators whose names it matches.
    """
    input = copy.copy(first_pass.input)
    input.filters = {c: keeps for c, keeps in input.filters.items() if c not in ("device", "name")}
    reader = Reader(input, first_pass.names, is_quiet=True)
    has_stats = not any(isinstance(source, Dataset) for source in input.sources)
    frames = reader.frames(_WANTED, _STATS if has_stats else {})
    events = joined([_events(frame, reader) for frame in frames])
    is_kept = first_pass.matches("device", events["device"])
    events = take(events, is_kept | first_pass.matches("device", events["allocator"]))
    keys = [events[name] for name in ("allocator", "device", "source")]
    order = np.lexsort([events["time_ns"], *keys])
    for own in np.split(order, run_starts(*(key[order] for key in keys))[1:]):
        if len(own) and events["level"][own].max() > 0:
            yield take(events, own)


def holders(events: Columns, already_there: int) -> Columns:
    """What was allocated, and not freed, by the highest level. A free has no owner of its own.

    A dataset keeps no addresses, so there a free is of the latest allocation of its size.
    """
    peak = int(events["level"].argmax())
    live: dict[tuple[int, int], list[tuple[int, int]]] = defaultdict(list)
    columns = (events[name][: peak + 1].tolist() for name in ("address", "bytes", "owner"))
    for address, size, owner in zip(*columns, strict=True):
        own = live[address, abs(size) if address == NULL else 0]
        if own and (size <= 0 or address != NULL):
            own.pop()
        if size > 0:
            own.append((owner, size))
    held = [each for own in live.values() for each in own]
    held.append((already_there, int(events["level"][peak]) - sum(size for _, size in held)))
    owners, sizes = np.array([(o, max(size, 0)) for o, size in held], np.int64).T
    times = np.full(len(held), events["time_ns"][peak])
    return {"node_name": owners, "bytes": sizes, "time_ns": times}
