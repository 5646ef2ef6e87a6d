"""`tfwire ingest`."""

from __future__ import annotations

import dataclasses
from typing import Any

from tfwire import _display
from tfwire._cli import arguments as shared
from tfwire._cli import dataset
from tfwire._cli.output import print_json, say
from tfwire._containers.pieces import refuse_total_loss
from tfwire._sources.urls import without_secrets


def ingest(arguments: shared.Arguments) -> None:
    """Write the tables as Parquet, in DIR/TABLE/*.parquet.

    Each record is added exactly once. Run it again after a crash, or when sources have grown.
    """
    from tfwire._dataset.ingestion.ingest import ingest

    if arguments.idle_timeout is not None and not arguments.follow:
        raise ValueError("--idle-timeout needs --follow")
    flags = ("run", "restore", "replace", "follow", "idle_timeout", "scheduler", "threads")
    outcome = ingest(
        shared.source(arguments.sources),
        arguments.output,
        progress=True,
        **{name: getattr(arguments, name) for name in flags},
        **shared.reading(arguments),
    )
    refuse_total_loss(outcome._is_all_lost, 0)
    counts = dataclasses.asdict(outcome)
    if arguments.json:
        print_json(counts)
    else:
        rows = _display.plural(counts.pop("rows"), "row")
        states = ", ".join(f"{count:,} {state}" for state, count in counts.items() if count)
        say(f"Added {rows} to {without_secrets(arguments.output)}. Sources: {states or 'none'}.")


def register(commands: Any) -> None:
    """Adds the command, and the one that looks after what it writes."""
    parser = shared.add_command(commands, "ingest", ingest, "logs/ -o dataset/")
    shared.add_sources(parser)
    shared.add_json(parser)
    parser.add_argument("-o", "--output", required=True, metavar="DIR", help="a directory or a URL")
    parser.add_argument(
        "--run", metavar="NAME", help="the run of new sources (default: their folders below SOURCE)"
    )
    parser.add_argument(
        "--restore", action="store_true", help="bring back the sources of runs that were removed"
    )
    parser.add_argument(
        "--replace", action="store_true", help="let new content at a known path replace its rows"
    )
    parser.add_argument(
        "--threads", type=shared.at_least(1), metavar="N", help="for decoding (default: up to 4)"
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
    dataset.register(commands)
