"""What each node costs a step, in the few numbers that a judgement needs."""

from __future__ import annotations

from tfwire._schema.rows import Quantile
from tfwire._structs import NamedTuple
from tfwire.analysis._diff.arrays import Array, np
from tfwire.analysis._model.store import Spreads

# In a long run the quickest step is a fluke, so the floor is above one step in this many.
_FLUKES = 32


def floor(times: Array) -> float:
    """The quickest of some times."""
    return float(np.sort(times)[len(times) // _FLUKES])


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

    @staticmethod
    def quantiles(steps: int) -> list[Quantile]:
        """What `fill` needs of each node's times."""
        ranks = steps // _FLUKES, max(steps - 2, 0), steps - 1
        ranked = (Quantile(rank, max(steps - 1, 1), steps) for rank in ranks)
        return [Quantile(1, 2), Quantile(1, 2, steps), *ranked]

    def fill(self, nodes: Array, spreads: Spreads, steps: int) -> float:
        """It gives those nodes' summed time in a step: each one's median, by how often it ran."""
        median, usual, quickest, next_slowest, slowest = map(np.asarray, spreads.quantiles)
        self.median[nodes], self.usual[nodes], self.floor[nodes] = median, usual, quickest
        self.mean[nodes] = (np.asarray(spreads.totals.time) - (slowest - next_slowest)) / steps
        return total(median * np.asarray(spreads.totals.rows)) / steps

    def take(self, nodes: Array) -> Costs:
        """The costs of these nodes, where -1 stands for one that never ran."""
        taken, is_known = Costs.zeros(len(nodes)), nodes >= 0
        for column, own in zip(taken, self, strict=True):
            column[is_known] = own[nodes[is_known]]
        return taken
