"""Peak memory, from the allocation records."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Unpack

from tfwire._sources.kinds import SourceLike
from tfwire.analysis._selection import Input, Selection
from tfwire.analysis._store import Store

_COVERAGE = (
    "This covers only what the step itself allocated, "
    "not variables and other buffers that were already there."
)
_NO_RECORDS = (
    "There are no allocation records here, so the peak is unknown. TensorFlow writes them under "
    "FULL_TRACE, from version 1.4."
)
# Records of one microsecond have no known order, so they are summed before the level is taken.
LEVELS = """
    select trace, device, allocator, time_ns,
        sum(sum(bytes)) over (partition by trace, device, allocator order by time_ns) as level
    from allocations where time_ns is not null group by trace, device, allocator, time_ns"""


@dataclass(frozen=True)
class Holder:
    """A node, and the bytes that it had allocated and not freed."""

    name: str
    bytes: int


@dataclass(frozen=True)
class AllocatorPeak:
    """The most that one allocator of one device held in any step.

    `time_ns` is since the Unix epoch, and `offset_ns` since the start of that step.
    """

    device: str
    allocator: str
    peak_bytes: int
    source: str
    record: int
    step: int
    time_ns: int
    offset_ns: int | None
    holders: list[Holder]


@dataclass(frozen=True)
class Memory:
    """The peaks, highest first. `note` says what they cover, or why there are none."""

    allocators: list[AllocatorPeak]
    note: str


def find_peaks(store: Store, top: int) -> list[tuple[int, AllocatorPeak]]:
    """Each peak of rows that are loaded, with its trace."""
    store.run(f"""
        create table peaks as select device, allocator, unnest(
            arg_max(struct_pack(trace, time_ns, level), (level, -trace, -time_ns))
        ) from ({LEVELS}) group by device, allocator""")
    holders = store.run(
        """
        select a.device, a.allocator, node_name, sum(bytes) as held from allocations a join peaks p
            on a.trace = p.trace and a.device = p.device and a.allocator = p.allocator
            and a.time_ns <= p.time_ns
        where regexp_matches(node_name, getvariable('node_pattern'))
        group by a.device, a.allocator, node_name having held > 0
        qualify row_number() over (
            partition by a.device, a.allocator order by held desc, node_name
        ) <= ?
        order by held desc, node_name""",
        top,
    )
    held: dict[tuple[str, str], list[Holder]] = {}
    for device, allocator, name, size in holders:
        held.setdefault((device, allocator), []).append(Holder(name, size))
    peaks = store.run("""
        select trace, device, allocator, greatest(level, 0), step, time_ns,
            time_ns::hugeint - first_ns
        from peaks join steps using (trace) order by level desc, device, allocator""")
    return [
        (
            trace,
            AllocatorPeak(
                device,
                allocator,
                size,
                *store.origin(trace),
                step,
                time,
                offset and max(offset, 0),
                held.get((device, allocator), []),
            ),
        )
        for trace, device, allocator, size, step, time, offset in peaks
    ]


def with_note(peaks: list[AllocatorPeak]) -> Memory:
    """The result for these peaks."""
    return Memory(peaks, _COVERAGE if peaks else _NO_RECORDS)


def memory(source: SourceLike, *, top: int = 10, **selection: Unpack[Selection]) -> Memory:
    """Finds the peak of each device's allocators, and the `top` nodes that held it.

    `node` narrows the holders that are listed, and not the peak.
    """
    with Store.of(Input(source, selection), allocations=True) as store:
        return with_note([peak for _, peak in find_peaks(store, top)])
