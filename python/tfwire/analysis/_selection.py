"""Which rows an analysis looks at, and how their source is read."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any, TypedDict

from tfwire._containers.options import Format, OnDamage, Options
from tfwire._containers.pieces import Reporter
from tfwire._engine.inventory import no_rows
from tfwire._engine.progress import progress_bar
from tfwire._engine.scan import source_batches
from tfwire._errors import Error
from tfwire._formats.recognition import expand
from tfwire._formats.units import Batch, Selections
from tfwire._sources.finding import rereadable
from tfwire._sources.kinds import SourceLike


class Selection(TypedDict, total=False):
    """The keyword arguments that every analysis takes.

    Attributes:
        step: A step's number, a range of them, or a list of either.
        device: Keeps the devices whose name contains this. `*` stands for any text.
        node: Keeps the graph nodes whose name contains this. `*` stands for any text.
        progress: Shows a progress bar if standard error is a terminal.
        format, message, on_damage, max_record_bytes: As for `tfwire.read`.
    """

    step: int | range | Iterable[int | range] | None
    device: str | None
    node: str | None
    progress: bool
    format: Format | None
    message: Any
    on_damage: OnDamage
    max_record_bytes: int


def _pattern(text: str | None) -> str:
    """A regular expression that both Python and DuckDB take."""
    return "(?s)" + ".*".join(
        re.sub(r"[!-/:-@\[-^`{-~]", r"\\\g<0>", part) for part in (text or "").split("*")
    )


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
        self.device, self.node = _pattern(selection.get("device")), _pattern(selection.get("node"))
        self.has_filters = bool(selection.get("device") or selection.get("node"))
        step = selection.get("step")
        steps = [step] if isinstance(step, (int, range)) else step
        self.steps: list[range] | None = None
        if steps is not None:
            self.steps = [
                each if isinstance(each, range) else range(each, each + 1) for each in steps
            ]

    def has_step(self, step: int) -> bool:
        return self.steps is None or any(step in each for each in self.steps)

    def batches(self, selections: Selections) -> Iterator[Batch]:
        reporter, self._reporter = self._reporter, Reporter.silent()
        with progress_bar(self.sources, self._shows_progress) as progress:
            yield from source_batches(
                self.sources, selections, self._options, reporter, progress=progress
            )

    def nothing_selected(self, has_rows: bool) -> Error:
        """The error for a selection with no rows."""
        if has_rows:
            return Error("no row matches the step, device and node that were asked for")
        return no_rows(self.sources, self._options)
