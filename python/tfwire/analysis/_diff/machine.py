"""How much of the difference between two runs their machines account for."""

from __future__ import annotations

from tfwire._structs import NamedTuple
from tfwire.analysis._diff.arrays import Array, np
from tfwire.analysis._diff.costs import Costs, total
from tfwire.analysis._diff.matching import Matches

# A thread runs for about this long before a rival gets its core. A shorter node is left in peace
# in some step, and a longer one in none.
TIME_SLICE_NS = 3e6
# No more contention than this is allowed for.
MOST_CONTENTION = 2.0
# On an idle machine, nodes' means are up to this share above their floors.
_IDLE_UNREST = 0.2
# The scheduler favours short nodes: long ones lose up to this many times the share that they do.
_LONG_NODES_LOSS = 4
# A node whose floor rose by less than this is a witness of the machine.
_WITNESS_RATIO = 1.5


class Drift(NamedTuple):
    """How much longer the typical node takes, and all nodes together."""

    typical: float
    summed: float


def _drift(old: Costs, new: Costs, among: Array | bool) -> Drift | None:
    """One node alone cannot drift."""
    is_shared = among & (old.median > 0) & (new.median > 0)
    ratios = new.median[is_shared] / old.median[is_shared]
    if len(ratios) < 2:
        return None
    middle = (len(ratios) - 1) // 2
    ratios.partition(middle)
    # Interruptions in the earlier run would hide a slow-down from the medians.
    floors = total(new.floor, is_shared) / (total(old.floor, is_shared) or np.inf)
    medians = total(new.median, is_shared) / total(old.median, is_shared)
    return Drift(float(ratios[middle]), max(medians, floors))


def _unrest(mean: Array | float, floor: Array | float) -> Array:
    unrest: Array = np.clip((mean - floor) / np.maximum(floor, 1) - _IDLE_UNREST, 0, 1)
    return unrest


class Machine:
    """`old` and `new` have an entry for each node of the later run.

    Drift is a slower processor, which every node feels. `contention` is how much more other
    programs took from the later run. `unrest` is how much they disturbed either, from 0 to 1.
    """

    def __init__(self, old: Costs, new: Costs, matches: Matches) -> None:
        self.old, self.new, self._matches = old, new, matches
        self.drift = self.host_drift = _drift(old, new, True)
        self.device_drift = None
        if matches.on_device.any():
            self.host_drift = _drift(old, new, ~matches.on_device)
            self.device_drift = _drift(old, new, matches.on_device)
        self.host_scale, self._device_scale = (
            max(drift.typical, 1.0) if drift else 1.0
            for drift in (self.host_drift, self.device_drift)
        )
        self.contention, self.unrest = 1.0, 0.0
        if (witnesses := self._peers(_WITNESS_RATIO) & (new.floor > 0)).any():
            means = [total(costs.mean, witnesses) for costs in (old, new)]
            floors = [total(costs.floor, witnesses) for costs in (old, new)]
            # What raised the witnesses' floors is no interruption.
            contention = means[1] / means[0] / max(floors[1] / floors[0], 1)
            self.contention = min(max(contention, 1), MOST_CONTENTION)
            self.unrest = float(max(map(_unrest, means, floors)))

    def _peers(self, most_growth: float) -> Array:
        """The nodes that work on the host, and whose floors grew by less than this factor."""
        is_working = ~(self._matches.on_device | self._matches.waits)
        peers: Array = is_working & (
            self.new.floor < most_growth * self.host_scale * self.old.floor
        )
        return peers

    def scales(self) -> Array:
        """The drift that each node is allowed."""
        on_device = self._matches.on_device
        return np.where(on_device, np.float32(self._device_scale), np.float32(self.host_scale))

    def slowdowns(self) -> Array:
        """How many times as long each node's floor would be now, had the node not changed."""
        # What the others lost counts too, as far as there is unrest to blame for it.
        peers = self._peers(2 * MOST_CONTENTION)
        was, now = (total(costs.mean, peers) - costs.mean * peers for costs in (self.old, self.new))
        most = min(1 + _LONG_NODES_LOSS * self.unrest, MOST_CONTENTION)
        others = np.minimum(now / np.maximum(was, 1) / self.host_scale, most)
        scales = self.scales()
        exposure = np.minimum(scales * self.old.floor / TIME_SLICE_NS, 1) * ~self._matches.on_device
        slowdowns: Array = scales * (1 + (np.maximum(others, self.contention) - 1) * exposure)
        return slowdowns

    def own_unrest(self) -> Array:
        """How much each node's time varies in the later run, from 0 to 1."""
        return _unrest(self.new.mean, self.new.floor)

    def delays(self) -> Array:
        """How long each node was held up in a mean step of the later run."""
        delays: Array = (self.new.mean - self.new.floor) * ~self._matches.waits
        return delays
