"""What each node costs a step, in the few numbers that a judgement needs."""

from __future__ import annotations

from typing import NamedTuple

from tfwire.analysis._arrays import Array, np, run_starts, sorted_within

# In a long run the quickest step is a fluke, so the floor is above one step in this many.
_FLUKES = 32


def floor(times: Array) -> float:
    """The quickest of some times."""
    return float(np.sort(times)[len(times) // _FLUKES])


def steady_mean(times: Array) -> float:
    """Of at least two, with the slowest counted as the next slowest."""
    return float(np.minimum(times, np.sort(times)[-2]).mean())


def total(values: Array, where: Array | bool = True) -> float:
    """A sum in double precision."""
    return float(np.sum(values, where=where, dtype=np.float64))


class Costs(NamedTuple):
    """Nanoseconds a step, with an entry for each node.

    A busy machine only ever adds time, so the `floor`, a node's quickest step, is what it really
    costs. `mean` counts the slowest step as the next slowest, so that no single step moves it.
    `median` is over the steps in which the node ran. `usual` is the median over all steps and,
    like the floor and the mean, counts 0 where it did not run.
    """

    median: Array
    floor: Array
    usual: Array
    mean: Array

    @classmethod
    def zeros(cls, count: int) -> Costs:
        # Only the median is shown, and a run may have millions of nodes.
        return cls(np.zeros(count), *(np.zeros(count, np.float32) for _ in range(3)))

    def fill(self, nodes: Array, times: Array, steps: int) -> float:
        """From all the times of some nodes, one for each step in which a node ran.

        It gives their summed time in a step: each one's median, by how often it ran.
        """
        nodes, times = sorted_within(nodes, times)
        starts = run_starts(nodes)
        ids, counts = nodes[starts], np.diff(starts, append=len(nodes))

        def ranked(rank: int) -> Array:
            place = rank - (steps - counts)
            return np.where(place >= 0, times[starts + np.maximum(place, 0)], 0)

        self.median[ids] = (times[starts + (counts - 1) // 2] + times[starts + counts // 2]) / 2
        self.floor[ids] = ranked(steps // _FLUKES)
        self.usual[ids] = (ranked((steps - 1) // 2) + ranked(steps // 2)) / 2
        outlier = ranked(steps - 1) - ranked(max(steps - 2, 0))
        self.mean[ids] = (np.add.reduceat(times, starts, dtype=float) - outlier) / steps
        return total(self.median[ids] * counts) / steps

    def take(self, nodes: Array) -> Costs:
        """The costs of these nodes, where -1 stands for one that never ran."""
        taken, is_known = Costs.zeros(len(nodes)), nodes >= 0
        for column, own in zip(taken, self, strict=True):
            column[is_known] = own[nodes[is_known]]
        return taken
