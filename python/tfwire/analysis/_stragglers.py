"""Steps that were much slower than the others of their series, and the nodes that made them so."""

from __future__ import annotations

import heapq
from typing import ClassVar

from tfwire._schema.columns import Selections
from tfwire.analysis._arrays import Array, np, order_within, run_starts, summed, take, tidy
from tfwire.analysis._frames import HOST, KINDS, Frame, Reader
from tfwire.analysis._results import Cause, Straggler
from tfwire.analysis._series import Series
from tfwire.analysis._spool import Spool

_STRAGGLERS_SHOWN, _CAUSES_SHOWN = 5, 3
# A straggler is this many standard deviations slower than the median step, as estimated from the
# median absolute deviation, and at least this share of it.
_DEVIATIONS, _MAD_TO_DEVIATION, _LEAST_EXCESS = 3, 1.4826, 0.25
# A node's usual time is its median over at most this many steps, spread over the run.
_BASELINE_STEPS = 101


def slow_limit(times: Array) -> float:
    """The time past which a step of a series stands out."""
    median = np.median(times)
    deviation = _MAD_TO_DEVIATION * np.median(np.abs(times - median))
    return float(median + max(_DEVIATIONS * deviation, _LEAST_EXCESS * median))


class Stragglers:
    """Keeps each row's node and time, since which steps are slow is known only at the end."""

    columns: ClassVar[Selections] = {"nodes": ["device", "name", "kind", "self_ns"]}

    def __init__(self, reader: Reader) -> None:
        self._reader, self._spool = reader, Spool()
        # Other host spans repeat the ops, or wait for them.
        self._programs_own = reader.names.intern(["annotation", "python", "compile"])

    def add(self, frame: Frame) -> None:
        is_kept = frame.nodes["kind"] != HOST
        if not is_kept.all():
            is_kept |= np.isin(frame.nodes["category"], self._programs_own)
        rows = {name: frame.nodes[name] for name in ("at", *self.columns["nodes"])}
        self._spool.add(take(rows, is_kept))

    def _node_times(self, steps: list[int]) -> list[Array]:
        """Each step's sum for each node: the node's key, the step, and the time."""
        found = [[np.zeros(0, np.int64)] * 3]
        for rows in self._spool.read(steps):
            rows = take(rows, np.isin(rows["at"], steps))
            keys = (rows["device"] * len(KINDS) + rows["kind"]) << 30 | rows["name"]
            found.append([keys, rows["at"], rows["self_ns"]])
        keys, at, times = map(np.concatenate, zip(*found, strict=True))
        distinct, nodes = np.unique(keys, return_inverse=True)
        nodes, at, times = summed(nodes, at, times)
        return [distinct, nodes, at, times]

    def causes(self, slow: list[int], usual: Array) -> dict[int, list[Cause]]:
        """For each slow step, the nodes that most exceeded their median over the usual steps."""
        baseline = usual[:: len(usual) // _BASELINE_STEPS + 1].tolist()
        keys, nodes, at, times = self._node_times(slow + baseline)
        is_usual, medians = np.isin(at, baseline), np.zeros(len(keys))
        order = order_within(nodes[is_usual], times[is_usual])
        known, ordered = nodes[is_usual][order], times[is_usual][order]
        firsts = run_starts(known)
        ends = firsts + np.diff(firsts, append=len(known))
        medians[known[firsts]] = (
            ordered[(firsts + ends - 1) // 2] + ordered[(firsts + ends) // 2]
        ) / 2
        names, excess = self._reader.names, times - medians[nodes]

        def cause(row: int) -> Cause:
            place, name = divmod(int(keys[nodes[row]]), 1 << 30)
            device, kind = divmod(place, len(KINDS))
            usually = tidy(medians[nodes[row]])
            return Cause(names[name], names[device], KINDS[kind], int(times[row]), usually)

        def worst(step: int) -> list[Cause]:
            rows = np.flatnonzero((at == step) & (excess > 0))
            least = np.sort(excess[rows])[-_CAUSES_SHOWN:].min(initial=np.inf)
            found = map(cause, rows[excess[rows] >= least].tolist())
            return heapq.nsmallest(
                _CAUSES_SHOWN, found, lambda c: (c.usual_ns - c.duration_ns, c.name, c.device)
            )

        return {step: worst(step) for step in slow}

    def found(self) -> tuple[int, list[Straggler]]:
        """How many there are, and the worst few."""
        steps = self._reader.steps
        usual: list[tuple[Series, Array]] = []
        slow: list[tuple[int, int, int]] = []
        for series in (each for each in steps.series if len(each.timed)):
            is_slow = steps.wall[series.timed] > slow_limit(steps.wall[series.timed])
            slow += [
                (-int(steps.wall[at]), at, len(usual)) for at in series.timed[is_slow].tolist()
            ]
            usual.append((series, series.timed[~is_slow]))
        shown, causes = heapq.nsmallest(_STRAGGLERS_SHOWN, slow), dict[int, list[Cause]]()
        for index in {index for *_, index in shown}:
            causes |= self.causes([at for _, at, own in shown if own == index], usual[index][1])
        return len(slow), [
            Straggler(*steps.origin(at), -less, causes[at], steps.label(at))
            for less, at, _ in shown
        ]
