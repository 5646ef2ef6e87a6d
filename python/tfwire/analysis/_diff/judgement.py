"""Which nodes cost more in the second of two runs than its machine can account for."""

from __future__ import annotations

from tfwire._schema.rows import HOST, KERNEL, KINDS
from tfwire._structs import NamedTuple
from tfwire.analysis._diff.arrays import Array, np
from tfwire.analysis._diff.costs import floor, total
from tfwire.analysis._diff.machine import MOST_CONTENTION, TIME_SLICE_NS, Machine
from tfwire.analysis._diff.matching import Matches
from tfwire.analysis._diff.recording import HOST_OP, HOST_SPAN, WAIT, WORK
from tfwire.analysis._diff.results import FEWEST_STEPS
from tfwire.analysis._diff.runs import Run
from tfwire.analysis._diff.stalls import stall_cost
from tfwire.analysis._model.numbers import steady_mean

# With fewer steps the threshold rises in proportion.
_STEADY_STEPS = 8
# A node must grow by this factor, however large its share. A device has no rivals for its time.
_HOST_RATIO, _DEVICE_RATIO = 1.2, 1.1
# At the most unrest, that factor and the threshold rise by this much.
_UNREST_RATIO, _UNREST_SHARE = 0.8, 0.04
# Stalls, pauses and the sum of many small changes are noisier than one node's floor. They count
# from this share of a step.
_COARSE_SHARE = 0.1
# Where more nodes than this run at once, their sum says little about what matters to a step.
_MOST_PARALLEL = 5
# A large regression evicts other nodes' data and takes their cores. One that grew by less than
# this share of the largest, and by less than this factor, is its victim.
_VICTIM_SHARE, _VICTIM_RATIO = 0.2, 2.5
_STALL_SUSPECTS = 32
# The doubt about the mean length of steps that have no trace.
_STANDARD_ERRORS = 1.5


class Growth(NamedTuple):
    """The nanoseconds that a step certainly lost: to each guilty node, and to no node."""

    nodes: Array
    time_ns: Array
    is_stall: Array
    between_ns: float = 0
    between_stalls: bool = False
    waiting_ns: float = 0


def _summed_ns(run: Run) -> float:
    """All nodes' time in a step, without what ran once, and without spans that contain them."""
    costs, counts = run.costs, run.keys % len(KINDS) != HOST
    steady = total(costs.usual, counts) + total(costs.mean, counts & (costs.usual == 0))
    return steady or run.summed_ns


class Trial:
    """Swap the runs to find what improved. Each needs `FEWEST_STEPS`."""

    def __init__(self, before: Run, after: Run, matches: Matches, threshold: float) -> None:
        self._before, self._after, self._matches = before, after, matches
        self.machine = machine = Machine(before.costs.take(matches.earlier), after.costs, matches)
        self._old, self._new = machine.old, machine.new
        # A node that only missed a general speed-up is not guilty.
        scale = max(machine.drift.typical, 1.0) if machine.drift else 1.0
        self.total_ns = scale * _summed_ns(before) or 1.0
        self._step_ns = scale * before.pace.step_ns or self.total_ns

        caution = max(_STEADY_STEPS / min(len(run.pace.wall_ns) for run in (before, after)), 1)
        wall_ns = scale * float(np.median(before.pace.wall_ns)) or self.total_ns
        whole = min(self.total_ns, _MOST_PARALLEL * wall_ns)
        # In a few steps on a busy machine, one node may be interrupted every time.
        chance = (caution - 1) * machine.unrest * 2 * TIME_SLICE_NS
        self._device_bar = caution * threshold * whole
        self._host_bar = caution * (threshold + _UNREST_SHARE * machine.unrest) * whole + chance
        self._coarse_bar = max(caution * _COARSE_SHARE * self._step_ns + chance, self._device_bar)

    def growth(self, groups: Array | None = None) -> Growth:
        """With `groups`, which gives each node's, small changes within one also count together."""
        growth = self._steady_growth()
        is_guilty = growth > self._for_each(self._host_bar, self._device_bar)
        is_guilty |= self._small_changes(growth * ~is_guilty, groups)
        stalled, costs = self._stalls(is_guilty)
        growth[stalled], is_guilty[stalled] = costs, True
        for excused in (self._replacements, self._waits, self._victims):
            if len(guilty := np.flatnonzero(is_guilty)):
                is_guilty[excused(guilty, growth)] = False
        guilty = np.flatnonzero(is_guilty)
        # What slows most steps is no stall.
        moved = self._new.usual[guilty] - self._old.usual[guilty] > growth[guilty] / 2
        found = Growth(guilty, growth[guilty], np.isin(guilty, stalled) & ~moved)
        if not self._after.recording.is_whole:
            return found
        between_ns, between_stalls = self._between_steps()
        waiting_ns = 0 if len(guilty) else self._waiting()
        return Growth(*found[:3], between_ns, between_stalls, waiting_ns)

    def _for_each(self, on_host: float, on_device: float) -> Array:
        return np.where(self._matches.on_device, np.float32(on_device), np.float32(on_host))

    def _steady_growth(self) -> Array:
        """How far each node's floor exceeds what was usual, or 0 if it hardly grew."""
        old, new, scale = self._old, self._new, self.machine.slowdowns()
        ratio = self._for_each(_HOST_RATIO, _DEVICE_RATIO)
        least = (ratio + _UNREST_RATIO * self.machine.own_unrest()) * scale
        grew = (new.floor >= least * old.floor) & (new.usual >= least * old.usual)
        growth: Array = np.maximum(new.floor - scale * old.usual, 0) * grew
        return growth

    def _removed_ns(self) -> float:
        """What the nodes that only the earlier run has would cost now."""
        removed = max(total(self._before.costs.usual) - total(self._old.usual), 0)
        return removed * self.machine.host_scale * self.machine.contention

    def _small_changes(self, growth: Array, groups: Array | None) -> Array:
        """A new or slower block may be hundreds of nodes, none of which matters alone."""
        old, new = self._old, self._new
        growth *= ~self._matches.waits
        saved = np.maximum(old.floor - new.usual, 0) * (old.floor >= _HOST_RATIO * new.floor)
        counts = np.zeros(len(growth), bool)
        if total(growth) - total(saved) - self._removed_ns() > max(
            self._coarse_bar, self._host_bar
        ):
            # The many that chance slowed by a trifle are left out.
            counts = growth >= total(growth) / np.count_nonzero(growth) / 2
        if groups is not None and growth.any():
            counts |= (np.bincount(groups, growth - saved) > self._host_bar)[groups] & (growth > 0)
        return counts

    def _stalls(self, is_guilty: Array) -> tuple[Array, Array]:
        scales = self.machine.scales()
        rise = self._new.mean - scales * self._old.mean
        suspects = np.flatnonzero((rise > self._coarse_bar) & ~is_guilty)
        suspects = suspects[np.argsort(-rise[suspects], kind="stable")[:_STALL_SUSPECTS]]
        before = self._before.times(self._matches.earlier[suspects])
        after, costs = self._after.times(suspects), np.zeros(len(suspects))
        is_slow, delays = after > after.mean(axis=1, keepdims=True), self.machine.delays()
        all_delays = total(delays, ~is_guilty)
        for index, node in enumerate(suspects):
            # Nodes that stall together, as the inputs of several workers do, are no noise.
            allies = suspects[(is_slow == is_slow[index]).all(axis=1)]
            noise_ns = max(all_delays - total(delays[allies]), 0)
            was = scales[node] * before[index]
            costs[index] = stall_cost(was, after[index], noise_ns, self._step_ns)
        return suspects[costs > self._coarse_bar], costs[costs > self._coarse_bar]

    def _replacements(self, guilty: Array, growth: Array) -> Array:
        """New nodes are guilty only of what they cost over those whose place they took."""
        old, new, is_new = self._old, self._new, self._matches.is_new
        if not len(guilty := guilty[is_new[guilty]]):
            return guilty
        # A rename may be matched wrongly, and a fused node may take over most of another's work.
        saved = np.maximum(old.floor - new.usual, 0)
        credit = self._removed_ns() + total(saved, is_new | (old.floor > 2 * new.usual))
        net = total(growth, is_new) - credit
        guilty = guilty[np.argsort(-growth[guilty], kind="stable")]
        bar = self._device_bar if self._matches.on_device[guilty[0]] else self._host_bar
        if net <= max(bar, (_HOST_RATIO - 1) * credit):
            return guilty
        excused: Array = guilty[np.cumsum(growth[guilty], dtype=float) - growth[guilty] >= net]
        return excused

    def _waits(self, guilty: Array, growth: Array) -> Array:
        """What may be waiting is guilty only of a longer step that nothing likelier explains."""
        roles = self._matches.roles[guilty]
        # Among a graph's ops alone, a transfer that grew is a node like any other.
        if not roles.any() or (roles.all() and not self._has_spans_or_kernels()):
            return guilty[:0]
        was, now = (steady_mean(run.pace.wall_ns.tolist()) for run in (self._before, self._after))
        # Work that grew too little to be guilty, or with the machine, is waited for all the same.
        is_innocent = ~self._matches.waits
        is_innocent[guilty] = False
        usual_work = total(self._old.mean, ~self._matches.waits)
        more_work = total(self._new.mean - self._old.mean, is_innocent)
        explained = total(growth[guilty[roles == WORK]]) + more_work * was / max(usual_work, was, 1)
        is_excused = np.zeros(len(guilty), bool)
        for role in (HOST_OP, HOST_SPAN, WAIT):
            own = roles == role
            least = growth[guilty[own]] / 2
            if role == WAIT:
                least = np.maximum(least, max(explained, was * self.machine.unrest))
            is_excused[own] = now - was - explained < least
            explained += total(growth[guilty[own & ~is_excused]])
        excused: Array = guilty[is_excused]
        return excused

    def _has_spans_or_kernels(self) -> bool:
        return bool(np.isin(self._after.keys % len(KINDS), (HOST, KERNEL)).any())

    def _victims(self, guilty: Array, growth: Array) -> Array:
        grown, was = growth[guilty], self._old.usual[guilty]
        is_mild = grown < (_VICTIM_RATIO - 1) * was * self.machine.scales()[guilty]
        # The threshold is a share of the step, and the step is now longer.
        is_slight = grown < self._device_bar * grown.max() / self.total_ns
        is_lesser = grown < _VICTIM_SHARE * grown.max()
        excused: Array = guilty[is_lesser & (is_mild | is_slight) & (was > 0)]
        return excused

    def _between_steps(self) -> tuple[float, bool]:
        """The growth of the time between steps, and whether it comes in stalls."""
        old, new, scale = self._before.pace, self._after.pace, self.machine.host_scale
        if min(len(old.between_ns), len(new.between_ns)) < FEWEST_STEPS - 1:
            return 0, False
        was, untraced = old.usual_between_ns, max(old.untraced, new.untraced)
        if old.has_long_pauses:
            # If they are steps, they grow as the others do.
            step_ratio = steady_mean(new.wall_ns.tolist()) / (
                steady_mean(old.wall_ns.tolist()) or np.inf
            )
            scale = max(scale * self.machine.contention, step_ratio)
        elif new.has_long_pauses and not new.is_numbered:
            return 0, False
        elif not untraced:
            was = max(float(np.quantile(old.between_ns, 0.25)), 0)
        now = new.usual_between_ns if new.untraced else floor(new.between_ns)
        if untraced:
            errors = (np.std(pace.wall_ns[1:]) / np.sqrt(len(pace.wall_ns)) for pace in (old, new))
            now -= _STANDARD_ERRORS * untraced * float(sum(errors))
        if now >= _HOST_RATIO * scale * was and now - scale * was > self._coarse_bar:
            return now - scale * was, False
        if untraced:
            return 0, False
        before, noise_ns = scale * np.maximum(old.between_ns, 0), total(self.machine.delays())
        cost = stall_cost(before, new.between_ns, noise_ns, self._step_ns)
        return (cost, True) if cost > self._coarse_bar else (0, False)

    def _waiting(self) -> float:
        """How much longer a step takes for the same work, as when less of it runs in parallel."""
        was, now = (
            total(run.costs.mean, run.keys % len(KINDS) != HOST)
            for run in (self._before, self._after)
        )
        expected = float(np.quantile(self._before.pace.wall_ns, 0.75)) * max(now / (was or 1), 1)
        # Rivals for the cores take parallelism away too.
        expected *= min(1 + 2 * self.machine.unrest, MOST_CONTENTION)
        quickest = floor(self._after.pace.wall_ns)
        is_slower = quickest >= _HOST_RATIO * expected > 0
        return quickest - expected if is_slower and quickest - expected > self._coarse_bar else 0
