"""Which rows an analysis looks at, and how their source is read."""

# Annotations are not deferred here, since TypedDict would then compile each of them.
import operator
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any, Literal, TypedDict, TypeVar

from tfwire._containers.options import Format, OnDamage, Options
from tfwire._containers.pieces import Reporter
from tfwire._engine.progress import progress_bar
from tfwire._engine.recording import Legend, Stretch, expand, narrowed, record, runs_of
from tfwire._errors import Error
from tfwire._schema.columns import NULL, Selections
from tfwire._sources.finding import rereadable
from tfwire._sources.kinds import Source, SourceLike
from tfwire._sources.patterns import matcher, named_runs


class Selection(TypedDict, total=False):
    """The keyword arguments that every analysis takes.

    Attributes:
        step: A step's number, a range of them, a text such as "10-20,100-", or a list of these.
        device: Keeps the devices whose name contains this. `*` stands for any text.
        node: Keeps the graph nodes whose name contains this. `*` stands for any text.
        tag: Keeps the steps whose tag contains this. `*` stands for any text.
        run: Keeps the run or the folder of runs of this name or, if there is none, as for `tag`.
        step_function: A step of a profile then runs from one call of this function to the next.
        progress: Shows a progress bar if standard error is a terminal.
        format, message, on_damage, max_record_bytes: As for `tfwire.read`.
    """

    step: int | str | range | Iterable[int | str | range] | None
    device: str | None
    node: str | None
    tag: str | None
    run: str | None
    step_function: str | None
    progress: bool
    format: Format | None
    message: Any
    on_damage: OnDamage
    max_record_bytes: int


_T = TypeVar("_T")
Grouping = Literal["op", "node", "scope", "kernel", "source", "category", "module"]
# The column that each keyword filters.
_FILTERS = {"device": "device", "node": "name", "tag": "tag"}


def step_ranges(steps: Any) -> list[range]:
    """The numbers that a `step` argument stands for."""
    if isinstance(steps, range):
        return [steps]
    if not isinstance(steps, Iterable):
        return [range(operator.index(steps), operator.index(steps) + 1)]
    if not isinstance(steps, str):
        return [found for each in steps for found in step_ranges(each)]
    ranges = []
    for part in steps.split(","):
        if not (match := re.fullmatch(r"\s*(-?[0-9]{1,18})(?:(-)([0-9]{0,18}))?\s*", part)):
            raise ValueError(f"expected steps such as 7, 10-20, 100- or 1,5,9, not {steps!r}")
        first, dash, last = match.groups()
        ranges.append(range(int(first), int(last or (10**18 if dash else first)) + 1))
    return ranges


class NoSelection(Error):
    """A source has rows, and none of them was asked for."""


class Input:
    """A source with a selection. It can be read several times; only the first reports losses."""

    def __init__(self, source: SourceLike, selection: Selection) -> None:
        if unknown := selection.keys() - Selection.__optional_keys__:
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        reading: dict[str, Any] = {
            k: v for k, v in selection.items() if k in (*Options._fields, "on_damage")
        }
        self._options = Options.checked(**reading)
        self._shows_progress = selection.get("progress", False)
        self._reporter = Reporter(self._options.skips_damage)
        self.sources = rereadable(expand(source))
        self._patterns = {c: str(text) for k, c in _FILTERS.items() if (text := selection.get(k))}
        # For each column that is filtered, whether a text is kept.
        self.filters = {c: matcher(t, is_whole_number=True) for c, t in self._patterns.items()}
        step = selection.get("step")
        self.steps = None if step is None else step_ranges(step)
        self.step_function = selection.get("step_function")
        self._runs: set[str] | None = None
        self.has_damage = False
        if run := selection.get("run"):
            self.keep_run(str(run))

    @cached_property
    def _all_runs(self) -> set[str]:
        return runs_of(self.sources)

    def keep_run(self, text: str) -> None:
        """In place of the runs that were kept before."""
        self._runs = set(named_runs(text, self._all_runs))
        self.filters["run"] = self._runs.__contains__

    def loosen(self) -> bool:
        """Where nothing is named `GPU:1`, lets that stand for `GPU:10`. False if none changes."""
        numbered = {c: text for c, text in self._patterns.items() if text[-1].isdigit()}
        self.filters |= {column: matcher(text) for column, text in numbered.items()}
        self._patterns = {}
        return bool(numbered)

    def _has(self, step: int | None, tag: str | None) -> bool:
        has_tag = self.filters.get("tag")
        return self.has_step(NULL if step is None else step) and (not has_tag or has_tag(tag))

    def _wanted(self) -> list[Source]:
        is_by_step = self.steps is not None or "tag" in self.filters
        return narrowed(self.sources, self._runs, self._has if is_by_step else None)

    def has_step(self, step: int) -> bool:
        return self.steps is None or (step != NULL and any(step in each for each in self.steps))

    def record(
        self, selections: Selections, legend: Legend, reduce: Callable[[Stretch], _T]
    ) -> Iterator[_T]:
        """What `reduce` makes of each stretch of steps."""
        reporter, self._reporter = self._reporter, Reporter.silent()
        with progress_bar(sources := self._wanted(), self._shows_progress) as progress:
            reading: Any = {"options": self._options, "reporter": reporter, "progress": progress}
            yield from record(sources, selections, legend, reduce, self.step_function, **reading)
        self.has_damage |= reporter.has_damage

    def nothing_selected(self, has_rows: bool) -> Error:
        """The error for a selection with no rows."""
        if has_rows or self._wanted() != self.sources:
            return NoSelection(
                "no row matches the step, device, node, tag and run that were asked for"
            )
        from tfwire._engine.inventory import no_rows

        return no_rows(self.sources, self._options)
