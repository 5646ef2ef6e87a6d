"""A comparison as one HTML page. Its charts are SVG, so it needs no script."""

from __future__ import annotations

import os
from itertools import islice

from tfwire._structs import NamedTuple
from tfwire.analysis._diff import wording
from tfwire.analysis._diff.arrays import Array, np
from tfwire.analysis._diff.comparison import Comparison
from tfwire.analysis._diff.runs import Pace
from tfwire.analysis._render.page import template, write_html
from tfwire.analysis._selection import Input

_LISTED, _SERIES, _BARS = 25, 8, 120


class _Chart(NamedTuple):
    """Each run's steps in order. A bar is a step's wall time and the pause after it, out of 1."""

    top_ns: float
    before: list[list[float]]
    after: list[list[float]]
    is_thinned: bool


def _bars(pace: Pace) -> Array:
    """Of each stretch of a long run the slowest step is kept, so that stalls stay in view."""
    pauses = np.full(len(pace.wall_ns), pace.usual_between_ns)
    if not pace.untraced and len(pace.between_ns) == len(pauses) - 1:
        pauses[:-1] = np.maximum(pace.between_ns, 0)
    stretches = np.array_split(np.column_stack([pace.wall_ns, pauses]), min(len(pauses), _BARS))
    return np.array([stretch[stretch.sum(axis=1).argmax()] for stretch in stretches])


def _chart(paces: tuple[Pace, Pace]) -> _Chart:
    before, after = map(_bars, paces)
    # A cold first step would flatten the rest.
    tallest = max(float(bars[len(bars) > 3 :].sum(axis=1).max()) for bars in (before, after)) or 1
    unit = 10 ** np.floor(np.log10(tallest))
    top_ns = float(np.ceil(tallest / unit * 2) * unit / 2)
    is_thinned = any(len(pace.wall_ns) > _BARS for pace in paces)
    return _Chart(top_ns, (before / top_ns).tolist(), (after / top_ns).tolist(), is_thinned)


def _source(input: Input, run: str | None) -> str:
    first, others = input.sources[0].name, len(input.sources) - 1
    return f"run {run}" if run else first + f", and {others:,} more" * bool(others)


def write_page(
    comparison: Comparison,
    sides: dict[str, tuple[Input, str | None]],
    output: str | os.PathLike[str],
) -> None:
    """`sides` has the input and the run that were read `before` and `after`."""
    result = comparison.result
    write_html(
        template("diff.html"),
        output,
        result=result,
        notes=result.notes,
        wording=wording,
        sources={side: _source(*read) for side, read in sides.items()},
        series=[
            (each.summary, each.details and _chart(each.details.paces))
            for each in comparison.series[:_SERIES]
        ],
        lists=[
            (title, len(listing), list(islice(listing, _LISTED)))
            for name, title in wording.TITLES.items()
            if len(listing := comparison.lists[name])
        ],
        renames=wording.renames(result.renamed)[:_LISTED],
        peaks=result.memory[:_LISTED],
    )
