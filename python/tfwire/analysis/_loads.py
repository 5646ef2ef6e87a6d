"""How long each device was busy."""

from __future__ import annotations

from collections import Counter
from typing import ClassVar

from tfwire._schema.columns import NULL, Selections
from tfwire.analysis._arrays import Array, ById, Columns, Spans, np, summed, sums, take
from tfwire.analysis._frames import HOST, KINDS, OTHER, Frame, Reader
from tfwire.analysis._results import DeviceLoad
from tfwire.analysis._workers import concurrent_sources, qualified


def _of_profiles(frame: Frame, is_profile: Array) -> Columns:
    """A profile's instants are no load, and its host's spans may reach into other steps."""
    rows = {name: frame.nodes[name] for name in ("at", "device", "kind", "start_ns", "duration_ns")}
    is_profile = frame.by_row(is_profile)
    first, wall = (frame.by_row(frame.steps[name]) for name in ("start_ns", "wall_ns"))
    is_cut = is_profile & (rows["kind"] == HOST) & frame.nodes["is_placed"]
    offsets = rows["start_ns"] - first
    starts, ends = (
        np.minimum(np.maximum(t, 0), wall) for t in (offsets, offsets + rows["duration_ns"])
    )
    rows["start_ns"] = np.where(is_cut, first + starts, rows["start_ns"])
    rows["duration_ns"] = np.where(is_cut, ends - starts, rows["duration_ns"])
    return take(rows, ~(is_profile & (rows["kind"] == OTHER) & (rows["duration_ns"] == 0)))


class Loads:
    """A device is busy while at least one of its rows of a kind runs, within a step."""

    columns: ClassVar[Selections] = {"nodes": ["device", "kind"]}

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._devices: list[int] = []
        self._number = ById(self._add_device)
        # By source, device and kind.
        self._rows: Counter[tuple[int, int, int]] = Counter()
        self._busy: Counter[tuple[int, int, int]] = Counter()

    def _add_device(self, device: int) -> int:
        self._devices.append(device)
        return len(self._devices) - 1

    def add(self, frame: Frame) -> None:
        rows = frame.nodes
        if (is_profile := self._reader.are_profiles(frame.steps)).any():
            rows = _of_profiles(frame, is_profile)
        lanes = self._number(rows["device"]) * len(KINDS) + rows["kind"]
        width = len(self._devices) * len(KINDS)
        groups = (rows["at"] - frame.first) * width + lanes
        known = np.arange(len(frame) * width) if len(frame) * width <= len(groups) else None
        if known is None:
            known, groups = np.unique(groups, return_inverse=True)
        starts, durations = rows["start_ns"], rows["duration_ns"]
        # A row with no start overlaps nothing that is known.
        lost = starts == NULL
        placed = ~lost if lost.any() else slice(None)
        spans = Spans(groups[placed], starts[placed], (starts + durations)[placed])
        busy = spans.merged().totals(len(known)) + sums(groups[lost], durations[lost], len(known))
        counts, (steps, lanes) = np.bincount(groups, minlength=len(known)), np.divmod(known, width)
        own = (counts > 0) & (frame.steps["step"][steps] != NULL)
        found = summed(frame.steps["source"][steps][own], lanes[own], counts[own], busy[own])
        for source, lane, count, time in zip(*(column.tolist() for column in found), strict=True):
            key = source, self._devices[lane // len(KINDS)], lane % len(KINDS)
            self._rows[key] += count
            self._busy[key] += time

    def devices(self) -> list[DeviceLoad]:
        """By name. A device that two workers' files both have gets a line for each."""
        steps, names = self._reader.steps, self._reader.names
        timed = steps.wall != NULL
        columns = [column[timed].tolist() for column in (steps.start, steps.wall, steps.source)]
        walls: Counter[int] = Counter()
        for _, wall, source in zip(*columns, strict=True):
            walls[source] += wall
        workers = concurrent_sources(zip(*columns, strict=True)) if len(walls) > 1 else set()
        holders = Counter(key[1:] for key in self._rows if key[0] in workers)
        loads: dict[tuple[str, str], list[int]] = {}
        for key, count in self._rows.items():
            source, device, kind = key
            is_shared = source in workers and holders[device, kind] > 1
            name = qualified(names[device], names[source]) if is_shared else names[device]
            wall = walls.total() if name == names[device] else walls[source]
            load = loads.setdefault((name, KINDS[kind]), [0, 0, wall])
            load[:2] = load[0] + count, load[1] + self._busy[key]
        return [
            DeviceLoad(*key, count, busy, busy / wall if wall else None)
            for key, (count, busy, wall) in sorted(loads.items())
        ]
