"""The groups of rows that took the most time."""

from __future__ import annotations

import heapq
from array import array
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate, compress
from operator import attrgetter, mul

from tfwire._schema.rows import KINDS, Quantile
from tfwire.analysis._model.groups import namer
from tfwire.analysis._model.model import Model
from tfwire.analysis._model.numbers import summed, tidy
from tfwire.analysis._model.store import Query
from tfwire.analysis._results import TopEntry
from tfwire.analysis._selection import Grouping

_MEDIAN, _P95 = Quantile(1, 2), Quantile(19, 20)


class Groups:
    """The classes of labels that did work, each with its count, its time, and its group."""

    def __init__(self, model: Model, by: Grouping, depth: int) -> None:
        self._model, legend, totals = model, model.legend, model.totals
        way = namer(by, depth)
        fields, self._runs = (*way.fields, "kind", "category"), totals.rows
        # A profiler may keep one row for all of an op's runs.
        if any(counts := legend.columns["occurrences"]):
            self._runs = [
                rows * (counts[id] or 1) for id, rows in zip(totals.label, totals.rows, strict=True)
            ]
        firsts, self._classes, sums = legend.classes(totals.label, fields, self._runs, totals.time)
        is_work = legend.each(firsts, ("kind", "category"), attrgetter("is_work"))
        self._kept, ids, self._counts, self.times = (
            array("q", compress(column, is_work)) for column in (range(len(firsts)), firsts, *sums)
        )
        self.groups = [(way.name(own), KINDS[own.kind]) for own in map(legend.__getitem__, ids)]
        # For scopes, each class's time in the backward pass.
        self.backward: array[int] | None = None
        if by == "scope":
            is_backward = legend.each(ids, ("name",), attrgetter("is_backward"))
            self.backward = array("q", map(mul, self.times, is_backward))

    def _spreads(self, keys: array[int]) -> list[Sequence[float]]:
        """Each key's median and p95. Where runs were only counted, their mean stands for each."""
        totals, query = self._model.totals, Query(None, keys, is_of_work=True)
        (spreads,) = self._model.store.spreads(query, [_MEDIAN, _P95], "each")
        found: list[Sequence[float]] = list(zip(*spreads.quantiles, strict=True))
        rows = (
            zip(totals.label, totals.rows, self._runs, strict=True)
            if self._runs is not totals.rows
            else ()
        )
        for key in {keys[id] for id, rows, runs in rows if runs > rows} - {-1}:
            own = zip(totals.label, totals.time, self._runs, strict=True)
            means = sorted((time / runs, runs) for id, time, runs in own if keys[id] == key)
            passed = list(accumulate(runs for _, runs in means))
            found[key] = [
                means[bisect_left(passed, share * passed[-1])][0] for share in (0.5, 0.95)
            ]
        return found

    def top(self, count: int) -> list[TopEntry]:
        """The largest first."""
        totals = summed(self.groups, self.times)
        least = min(heapq.nlargest(count, totals.values()), default=1 << 64)
        candidates = (group for group, time in totals.items() if time >= least)
        chosen = heapq.nsmallest(count, candidates, lambda group: (-totals[group], group))
        places, of_class = {group: at for at, group in enumerate(chosen)}, {}
        counts, backward = [0] * len(chosen), [0] * len(chosen)
        for at, place in enumerate(map(places.get, self.groups)):
            if place is not None:
                of_class[self._kept[at]] = place
                counts[place] += self._counts[at]
                backward[place] += self.backward[at] if self.backward else 0
        if not chosen:
            return []
        keys = array("i", [-1]) * len(self._model.legend)
        for id, own in zip(self._model.totals.label, self._classes, strict=True):
            keys[id] = of_class.get(own, -1)
        whole, entries = sum(self.times), []
        for group, rows, back, spread in zip(
            chosen, counts, backward, self._spreads(keys), strict=True
        ):
            time, (median, p95) = totals[group], (tidy(round(each, 3)) for each in spread)
            name, kind = group
            has_passes = self.backward and name != self._model.legend.NO_SCOPE
            passes = (time - back, back) if has_passes else (None, None)
            share = time / whole if whole else 0.0
            entries.append(TopEntry(name, kind, rows, time, median, p95, share, *passes))
        return entries
