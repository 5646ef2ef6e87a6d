"""A progress bar on a terminal."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec

from tfwire._engine.streaming import Progress, size_of
from tfwire._sources.kinds import Source


@contextmanager
def progress_bar(sources: Sequence[Source], is_wanted: bool = True) -> Iterator[Progress | None]:
    """Shows bytes, rate and time left, if standard error is a terminal and rich is installed."""
    if not (is_wanted and sys.stderr.isatty() and find_spec("rich")):
        yield None
        return
    from rich import console, progress

    sizes = [size_of(source) for source in sources]
    columns = (progress.BarColumn(), progress.DownloadColumn(), progress.TransferSpeedColumn())
    terminal = console.Console(stderr=True)
    with progress.Progress(
        *columns,
        progress.TimeRemainingColumn(),
        console=terminal,
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task("", total=None if None in sizes else sum(filter(None, sizes)) or None)
        yield lambda size: bar.advance(task, size)
