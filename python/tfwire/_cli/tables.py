"""`tfwire ingest` and `tfwire sql`."""

from __future__ import annotations

import csv
import dataclasses
import json
import math
import os
import sys
from collections.abc import Iterator
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

from tfwire import _display
from tfwire._cli import arguments as shared
from tfwire._cli.output import print_json, print_table, say
from tfwire._extras import require
from tfwire._progress import progress_bar
from tfwire._reading.inventory import no_rows
from tfwire._reading.pieces import warn
from tfwire._reading.sources import expand
from tfwire._tables.batches import default_threads
from tfwire._tables.ingest import Ingest
from tfwire._tables.ledger import Ledger
from tfwire.analysis._sql import querying

_TABLE_ROWS = 1000
# Encoding Parquet is the slow part, so more threads would only hold more batches.
_INGEST_THREADS = 2
# A spreadsheet takes a cell that begins so for a formula.
_FORMULA_STARTS = ("=", "+", "-", "@")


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


def _csv_cell(value: Any) -> Any:
    if isinstance(value, (str, list, dict)):
        text = _display.inert(str(value))
        return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
    return value


def _json_value(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _json_value(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return list(map(_json_value, value))
    if isinstance(value, (float, Decimal)):
        return float(value) if math.isfinite(value) else None
    return value if value is None or isinstance(value, (str, int)) else str(value)


def _print_result(arguments: shared.Arguments, names: list[str], rows: Iterator[Any]) -> None:
    if arguments.csv:
        csv.writer(sys.stdout, lineterminator="\n").writerows(
            map(_csv_cell, row) for part in ([names], rows) for row in part
        )
    elif arguments.json:
        keys = [
            name if name not in names[:index] else f"{name}_{index}"
            for index, name in enumerate(names)
        ]
        separator = "["
        for row in rows:
            print(
                separator,
                json.dumps(_json_value(dict(zip(keys, row, strict=True)))),
                sep="\n",
                end="",
            )
            separator = ","
        print("[]" if separator == "[" else "\n]")
    else:
        shown = list(islice(rows, _TABLE_ROWS))
        is_number = [
            any(isinstance(row[i], (int, float, Decimal)) for row in shown)
            for i in range(len(names))
        ]
        cells = [["NULL" if value is None else value for value in row] for row in shown]
        print_table("".join("<>"[each] for each in is_number), names, cells)
        if next(rows, None):
            warn(
                UserWarning(
                    f"only the first {_TABLE_ROWS} rows are shown; --csv and --json print all"
                )
            )


def sql(arguments: shared.Arguments) -> None:
    """Run a DuckDB query over the tables nodes, outputs, memory and allocations.

    In CSV, text that a spreadsheet would run as a formula gets an apostrophe before it, and
    control characters are spelled out. JSON has the exact values.
    """
    with querying(shared.source(arguments.sources), shared.reading(arguments)) as connection:
        result = connection.execute(arguments.query)
        if names := [column[0] for column in result.description] if result else []:
            chunks = iter(lambda: result.fetchmany(4096), [])
            _print_result(arguments, names, (row for chunk in chunks for row in chunk))


def register(commands: Any) -> None:
    """Adds the commands."""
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

    parser = shared.add_command(
        commands, "sql", sql, '"select op, count(*) from nodes group by op" logs/'
    )
    parser.add_argument("query", metavar="QUERY")
    shared.add_sources(parser)
    output = parser.add_mutually_exclusive_group()
    shared.add_json(output)
    output.add_argument("--csv", action="store_true", help="print CSV")
