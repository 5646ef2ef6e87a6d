"""What got slower between two runs, beyond noise."""

from __future__ import annotations

import statistics
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Unpack

from tfwire._sources.kinds import SourceLike
from tfwire.analysis._arrays import np, run_starts, sorted_within, summed, take, tidy
from tfwire.analysis._frames import HOST, KINDS, Reader
from tfwire.analysis._selection import Input, Selection
from tfwire.analysis._summary import series_times

DEFAULT_THRESHOLD = 0.02
_FEWEST_STEPS = 3
# With fewer steps the threshold rises in proportion. Between real runs of one graph, a node seemed
# to grow by up to 4% of a step over 3 steps, 2.4% over 5, and 0.1% over 10.
_STEADY_STEPS = 8
# A node's median must grow by this factor too, however large its share.
_LEAST_RATIO = 1.2


@dataclass(frozen=True)
class Change:
    """A node's median time per step in each run, or 0 in a run that lacks it.

    `ratio` is after over before, with drift taken out. `share` is the growth that both runs' spread
    leaves beyond doubt, over the summed time of all nodes in a step.
    """

    name: str
    kind: str
    before_ns: float
    after_ns: float
    ratio: float | None
    share: float


@dataclass(frozen=True)
class Diff:
    """Each list has the largest change first.

    `drift` is the median ratio of all nodes: how much slower the whole run was. With too few steps,
    `conclusive` is False and nothing is judged.
    """

    before_steps: int
    after_steps: int
    before_step_ns: float | None
    after_step_ns: float | None
    step_ratio: float | None
    drift: float
    conclusive: bool
    step_regressed: bool
    regressions: list[Change]
    improvements: list[Change]
    added: list[Change]
    removed: list[Change]

    @property
    def regressed(self) -> bool:
        """Whether a gate should fail."""
        return self.step_regressed or bool(self.regressions)


class _Spread(NamedTuple):
    """A node's time per step: its lower quartile, median and upper quartile."""

    low: int
    median: float
    high: int
    steps: int


_Node = tuple[str, str]


class _Run:
    def __init__(self, source: SourceLike, selection: Selection) -> None:
        # Devices are not told apart, since stream numbers change from run to run.
        reader, found = Reader(Input(source, selection)), []
        for frame in reader.frames({"nodes": ["name", "kind", "self_ns"]}):
            rows = take(frame.nodes, frame.nodes["kind"] != HOST)
            found.append(
                summed(rows["name"] * len(KINDS) + rows["kind"], rows["at"], rows["self_ns"])
            )
        keys, _, times = map(np.concatenate, zip(*found, strict=True))
        keys, times = sorted_within(keys, times)
        self.steps = reader.steps.count
        self.step_ns = series_times(reader.steps, reader.steps.series[0]).step_ns.median
        nodes = {}
        for first, end in pairwise([*run_starts(keys).tolist(), len(keys)]):
            (name, kind), own = divmod(int(keys[first]), len(KINDS)), times[first:end].tolist()
            # With five steps or fewer, the quartiles are the extremes.
            quartile = max(len(own) - 2, 0) // 4
            spread = _Spread(own[quartile], statistics.median(own), own[-1 - quartile], len(own))
            nodes[reader.names[name], KINDS[kind]] = spread
        self.nodes: dict[_Node, _Spread] = dict(sorted(nodes.items()))
        self.total = (
            sum(spread.median * spread.steps for spread in self.nodes.values()) / self.steps or 1.0
        )


def _drift(before: _Run, after: _Run) -> float:
    pairs = ((spread, after.nodes.get(node)) for node, spread in before.nodes.items())
    ratios = [
        new.median / old.median for old, new in pairs if new and old.median > 0 and new.median > 0
    ]
    return statistics.median_low(ratios) if len(ratios) > 1 else 1.0


def _growth(first: _Run, second: _Run, drift: float, threshold: float) -> dict[_Node, float]:
    """The nodes that take more in the second run, with their shares.

    The quick steps of the second run are set against the slow steps of the first, so a node that
    is merely erratic does not count. Nor does one that only missed a general speed-up.
    """
    scale, shares = max(drift, 1.0), dict[_Node, float]()
    for node, old in first.nodes.items():
        new = second.nodes.get(node)
        if (
            new
            and min(old.steps, new.steps) >= _FEWEST_STEPS
            and new.median >= _LEAST_RATIO * scale * old.median
        ):
            share = (new.low - scale * old.high) * new.steps / second.steps / (scale * first.total)
            if share > threshold * max(_STEADY_STEPS / min(first.steps, second.steps), 1):
                shares[node] = share
    return shares


def diff(
    before: SourceLike,
    after: SourceLike,
    *,
    threshold: float = DEFAULT_THRESHOLD,
    step_threshold: float | None = None,
    **selection: Unpack[Selection],
) -> Diff:
    """Compares two runs node by node.

    A node has regressed if, after allowing for the drift of the whole run, it grew by more than
    `threshold` of the summed time of all nodes; with fewer than 8 steps, by more in proportion.
    With `step_threshold`, such as 0.1, a median step that is more than that much longer is a
    regression too, which catches a uniform slow-down.
    """
    if not threshold >= 0 or not (step_threshold or 0) >= 0:
        raise ValueError("a threshold cannot be negative")
    old, new = _Run(before, selection), _Run(after, selection)
    drift, is_conclusive = _drift(old, new), min(old.steps, new.steps) >= _FEWEST_STEPS

    def changes(shares: dict[_Node, float]) -> list[Change]:
        listed = []
        for node, share in sorted(shares.items(), key=lambda item: -item[1]):
            was, now = (
                tidy(run.nodes[node].median) if node in run.nodes else 0 for run in (old, new)
            )
            listed.append(
                Change(*node, was, now, now / was / drift if was and now else None, share)
            )
        return listed

    def only_in(run: _Run, other: _Run) -> dict[_Node, float]:
        return {
            node: spread.median / run.total
            for node, spread in run.nodes.items()
            if node not in other.nodes
        }

    ratio = new.step_ns / old.step_ns if old.step_ns and new.step_ns is not None else None
    return Diff(
        old.steps,
        new.steps,
        old.step_ns,
        new.step_ns,
        ratio,
        drift,
        is_conclusive,
        step_regressed=is_conclusive
        and step_threshold is not None
        and (ratio or 0) > 1 + step_threshold,
        regressions=changes(_growth(old, new, drift, threshold)),
        improvements=changes(_growth(new, old, 1 / drift, threshold)),
        added=changes(only_in(new, old)),
        removed=changes(only_in(old, new)),
    )
