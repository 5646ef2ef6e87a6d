"""Notices steps that were written one after another into a single message."""

from __future__ import annotations

from itertools import pairwise
from typing import ClassVar

from tfwire._containers.pieces import warn
from tfwire._formats import naming
from tfwire._schema.columns import Selections
from tfwire.analysis._arrays import Columns, np, summed, take
from tfwire.analysis._frames import Frame, Reader

# Functions start graphs in every step of some runs, so only the first few such steps are looked at.
_TRIES = 8


def _runs(rows: Columns, first_node: int, device: int) -> int:
    """How many times the graph ran, each after all of the last one had ended.

    A partition or a function also begins with the first node, but within a run, and with other
    nodes than those before it.
    """
    rows = take(rows, np.argsort(rows["start_ns"], kind="stable"))
    starts, is_first = rows["start_ns"], rows["name"] == first_node
    reached = np.maximum.accumulate(starts + rows["duration_ns"])
    pieces = np.append(0, np.cumsum(starts[1:] > reached[:-1]))
    opening = np.unique(pieces[is_first & (rows["device"] == device)])
    cuts = [0, *np.searchsorted(pieces, opening[1:]).tolist(), len(starts)]
    nodes = [set(rows["name"][a:b][~is_first[a:b]].tolist()) for a, b in pairwise(cuts)]
    # The first run's own nodes come again in a later one, which a caller's do not.
    repeats = sum(len(nodes[0] & own) > 0.9 * len(nodes[0]) for own in nodes[1:])
    return len(nodes) if repeats else 1


class Appended:
    """Protocol buffers that are concatenated parse as one, with no error."""

    columns: ClassVar[Selections] = {"nodes": ["device", "name"]}

    def __init__(self, reader: Reader) -> None:
        self._reader, self._first_node = reader, reader.id_of(naming.FIRST_NODE)
        self._tries = _TRIES

    def add(self, frame: Frame) -> None:
        rows = frame.nodes
        own = np.flatnonzero(rows["name"] == self._first_node) if self._tries else ()
        if len(own) < 2:
            return
        steps, devices, counts = summed(rows["at"][own], rows["device"][own], np.ones_like(own))
        rows = {name: rows[name] for name in ("at", "name", "device", "start_ns", "duration_ns")}
        for index in np.flatnonzero(counts > 1)[: self._tries].tolist():
            self._tries -= 1
            step = take(rows, (rows["at"] == steps[index]) & frame.nodes["is_placed"])
            if len(step["at"]) and (runs := _runs(step, self._first_node, devices[index])) > 1:
                source = self._reader.names[int(frame.steps["source"][steps[index] - frame.first])]
                text = (
                    f"{source}: {runs} steps seem to have been appended, and are read as one, "
                    f"since {naming.FIRST_NODE} ran {counts[index]} times on a device. Save each "
                    "to a file of its own, or write them with tfwire.Writer"
                )
                self._tries = 0
                return warn(UserWarning(text))
