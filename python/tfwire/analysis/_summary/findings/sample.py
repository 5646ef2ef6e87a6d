"""Totals over some steps, spread over the run, for what is the same in every step."""

from __future__ import annotations

import re
from array import array
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from tfwire._patterns import lazily
from tfwire._schema.rows import Role, mask
from tfwire._structs import NamedTuple
from tfwire.analysis._model.facts import function_at, makers_of
from tfwire.analysis._model.model import Model
from tfwire.analysis._model.numbers import largest, summed
from tfwire.analysis._model.store import Query, Totals
from tfwire.analysis._summary.findings.wording import quoted

# Steps are taken until there are this many turns of the loop and this many rows, by any one pair.
_ENOUGH = ((24, 1 << 18), (2, 1 << 20), (0, 1 << 22))
_FOLDERS = lazily(r".*[/\\]", re.DOTALL)


class Title(NamedTuple):
    """The name of an op, its source line, and the words for where that is."""

    name: str
    source: str | None
    place: str

    @property
    def words(self) -> str:
        return quoted(self.name) + self.place


def _by_lot(steps: Iterable[int], numbers: Sequence[int]) -> list[int]:
    """Even over any stride. Workers' steps of one number are kept together."""
    lots = {at: (numbers[at] * 2654435769 + 1013904223) & 0xFFFFFFFF for at in steps}
    return sorted(lots, key=lots.__getitem__)


class Sample:
    """Has every step of a short run. `at` holds those in which anything worked."""

    def __init__(self, model: Model, steps: Iterable[int]) -> None:
        self.model, legend, number = model, model.legend, model.steps.number
        chosen, turns, rows = list[int](), 0, 0
        for at in _by_lot(steps, number):
            if not chosen or number[at] != number[chosen[-1]] or rows > _ENOUGH[-1][1]:
                if any(turns >= least and rows > most for least, most in _ENOUGH):
                    break
                turns += 1
            chosen.append(at)
            rows += model.counts[at]
        query = Query({at: at for at in chosen}, roles=~mask(Role.UNPLACED), is_of_work=True)
        self.at = model.store.totals(query).step
        self._totals: dict[int, Totals] = {}
        self.chips = sorted({track.chip for track in legend.tracks})
        places = {chip: place for place, chip in enumerate(self.chips)}
        self.chip_of = array("i", [places[track.chip] for track in legend.tracks])

    def query(self, *roles: int, apart: bool = False) -> Query:
        """Of the work of some roles, in all the steps together or in each."""
        return Query({at: at * apart for at in self.at}, roles=mask(*roles), is_of_work=True)

    def only(self, labels: Iterable[int]) -> array[int]:
        """Gives each of some labels itself for a key, and leaves out the rest."""
        keys = array("i", [-1]) * len(self.model.legend)
        for id in labels:
            keys[id] = id
        return keys

    def totals(self, role: int) -> Totals:
        """Of each label's rows that have a role."""
        if role not in self._totals:
            self._totals[role] = self.model.store.totals(self.query(role)._replace(labels="label"))
        return self._totals[role]

    def times(self, role: int) -> dict[int, int]:
        return dict(zip(self.totals(role).label, self.totals(role).time, strict=True))

    @cached_property
    def compute(self) -> dict[int, int]:
        """The time of each label's compute."""
        return self.times(Role.COMPUTE)

    def heaviest(self, times: Mapping[int, float]) -> dict[int, float]:
        """Of some labels' times, those of the name that has the most."""
        names = self.model.legend.columns["name"]
        by_name = summed(map(names.__getitem__, times), times.values())
        name = largest(by_name, self.model.names.__getitem__)
        return {id: time for id, time in times.items() if names[id] == name}

    def title(self, times: Mapping[int, float]) -> Title:
        """Of labels with one name. The source is the line that most of their time comes from."""
        labels = list(map(self.model.legend.__getitem__, times))
        sources = summed((label.source for label in labels), times.values())
        sources.pop(None, None)
        name, source = labels[0].title, largest(sources) if sources else None
        place = f" ({_FOLDERS.sub('', source)})" if source else ""
        if source and (function := function_at(self.model.steps, self.at, source)):
            place = f" in {quoted(function)}{place}"
        first = max(labels, key=lambda label: (times[label.id], label.hlo_op or ""))
        if not first.path[:-1] and (
            maker := makers_of(self.model.steps, self.at).get(first.hlo_op or "")
        ):
            place = f" of {quoted(maker)}{place}"
        return Title(name, source, place)
