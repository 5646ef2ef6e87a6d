"""The geometry of the report's plots that need no script. Places are shares of a plot's sides."""

from __future__ import annotations

from math import ceil, dist, floor, log10, sqrt

from tfwire._display import scaled
from tfwire._structs import NamedTuple
from tfwire.analysis._efficiency.results import Efficiency, OpEfficiency

Point = tuple[float, float]
# A tiny op would only stretch the axes. Dots that are this near share a label.
_SLIGHT, _NEAR = 0.003, 0.04
_NAMED_DOTS, _LARGEST_RADIUS, _SMALLEST_RADIUS = 5, 11, 2.5


class _Axis(NamedTuple):
    """It is logarithmic, from one power of ten to another."""

    low: int
    high: int

    @classmethod
    def around(cls, values: list[float]) -> _Axis:
        return cls(floor(log10(min(values)) - 0.1), ceil(log10(max(values)) + 0.1))

    def place(self, value: float) -> float:
        return (log10(value) - self.low) / (self.high - self.low)

    def ticks(self) -> list[tuple[float, str]]:
        powers = (10.0**power for power in range(self.low, self.high + 1))
        return [(self.place(each), scaled(each) if each >= 1 else f"{each:g}") for each in powers]


class Dot(NamedTuple):
    """An op. `numbers` are the lines, in the table below, of the first few that lie about here."""

    x: float
    y: float
    radius: float
    op: OpEfficiency
    numbers: list[int]


class Roofline(NamedTuple):
    """FLOPs in a second over FLOPs for a byte. `roof` is empty if the limits are unknown."""

    dots: list[Dot]
    roof: list[Point]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def roofline(found: Efficiency) -> Roofline | None:
    """None if no op is known to compute and to move anything."""
    whole = sum(op.time_ns for op in found.ops)
    points = [
        (number, op, op.flops / op.bytes, op.flops_per_s)
        for number, op in enumerate(found.ops, 1)
        if op.flops and op.bytes and op.flops_per_s and op.time_ns >= _SLIGHT * whole
    ]
    if not points:
        return None
    peak, bandwidth = found.peak_flops, found.peak_bandwidth
    ridge = [(peak / bandwidth, peak)] if peak and bandwidth else []
    corners = [*(point[2:] for point in points), *ridge]
    x, y = (_Axis.around([corner[at] for corner in corners]) for at in (0, 1))
    longest = max(op.time_ns for _, op, _, _ in points)
    dots = [
        Dot(
            *(x.place(intensity), y.place(rate)),
            max(_LARGEST_RADIUS * sqrt(op.time_ns / longest), _SMALLEST_RADIUS),
            op,
            [],
        )
        for _, op, intensity, rate in points
    ]
    for (number, *_), dot in zip(points[:_NAMED_DOTS], dots, strict=False):
        first = next(
            own for own in dots if own is dot or (own.numbers and dist(own[:2], dot[:2]) < _NEAR)
        )
        first.numbers.append(number)
    roof = []
    for intensity, rate in ridge:
        left = max(10.0**x.low, intensity * 10.0**y.low / rate)
        ends = (left, rate * left / intensity), (intensity, rate), (10.0**x.high, rate)
        roof = [(x.place(across), y.place(up)) for across, up in ends]
    return Roofline(dots[::-1], roof, x.ticks(), y.ticks())


def outline(levels: list[int]) -> list[Point]:
    """Of levels that each last equally long, from the floor and back to it."""
    highest, count = max(levels, default=0) or 1, len(levels)
    steps = ((at + end, level) for at, level in enumerate(levels) for end in (0, 1))
    return [(0, 0), *((at / count, level / highest) for at, level in steps), (1, 0)]
