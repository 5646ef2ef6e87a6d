"""`tfwire ingest`."""

from __future__ import annotations

import dataclasses
import os
from pathlib import Path
from typing import Any

from tfwire import _display
from tfwire._cli import arguments as shared
from tfwire._cli.output import print_json, say
from tfwire._containers.pieces import warn
from tfwire._engine.batches import default_threads
from tfwire._engine.inventory import no_rows
from tfwire._engine.progress import progress_bar
from tfwire._extras import require
from tfwire._formats.recognition import expand
from tfwire._ingestion.ingest import Ingest
from tfwire._ingestion.ledger import Ledger

# Encoding Parquet is the slow part, so more threads would only hold more batches.
_INGEST_THREADS = 2


def ingest(arguments: shared.Arguments) -> None:
    """Write the four tables as Parquet, in DIR/TABLE/*.parquet.

    Each record is added exactly once. Run it again after a crash, or when sources have grown.
    """
    given, options = shared.source(arguments.sources), shared.options(arguments)
    if any(
        os.path.realpath(name) == os.path.realpath(arguments.output) for name in arguments.sources
    ):
        raise ValueError(f"{arguments.output} is both a source and the output")
    if arguments.idle_timeout is not None and not arguments.follow:
        raise ValueError("--idle-timeout needs --follow")
    sources = expand(given, may_match_nothing=arguments.follow)
    require("pyarrow", "ingest")
    with (
        Ledger.locked(Path(arguments.output)) as ledger,
        progress_bar([] if arguments.follow else sources) as progress,
    ):
        run = Ingest(
            ledger, options, arguments.threads or min(default_threads(), _INGEST_THREADS), progress
        )
        if arguments.follow:
            run.follow(given, arguments.idle_timeout)
        elif arguments.scheduler:
            with require("distributed", "--scheduler").Client(
                arguments.scheduler, set_as_default=False
            ) as client:
                run.run_on(client, sources)
        else:
            run.run(sources)
    counts = dataclasses.asdict(run.outcome)
    if arguments.json:
        print_json(counts)
    else:
        rows = _display.plural(counts.pop("rows"), "row")
        states = ", ".join(f"{count:,} {state}" for state, count in counts.items() if count)
        say(f"Added {rows} to {arguments.output}. Sources: {states or 'none'}.")
    if run.outcome.new and not (run.outcome.rows or run.outcome.unchanged or run.outcome.grown):
        warn(UserWarning(str(no_rows(sources, options))))


def register(commands: Any) -> None:
    """Adds the command."""
    parser = shared.add_command(commands, "ingest", ingest, "logs/ -o dataset/")
    shared.add_sources(parser)
    shared.add_json(parser)
    parser.add_argument("-o", "--output", required=True, metavar="DIR")
    parser.add_argument(
        "--threads", type=shared.at_least(1), metavar="N", help="for decoding (default: 2)"
    )
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument(
        "--follow", action="store_true", help="keep ingesting while the sources are written"
    )
    mode.add_argument(
        "--scheduler",
        metavar="ADDRESS",
        help="run on this Dask cluster, whose workers must see the sources and DIR",
    )
    parser.add_argument(
        "--idle-timeout",
        type=float,
        metavar="SECONDS",
        help="with --follow, stop after this long without a change",
    )
