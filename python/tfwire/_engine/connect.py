"""`tfwire.connect`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tfwire._containers.options import Format, OnDamage, Options
from tfwire._containers.pieces import Reporter, warn
from tfwire._engine.scan import Scan, checked_threads
from tfwire._extras import require
from tfwire._formats.recognition import expand
from tfwire._schema.columns import TABLES
from tfwire._schema.wire import MAX_MESSAGE_BYTES
from tfwire._sources.finding import rereadable
from tfwire._sources.kinds import SourceLike

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def connect(
    source: SourceLike,
    *,
    threads: int | None = None,
    format: Format | None = None,
    message: Any = None,
    on_damage: OnDamage = "raise",
    max_record_bytes: int = MAX_MESSAGE_BYTES,
) -> DuckDBPyConnection:
    """A DuckDB connection with a view of each table of `scan`.

    Each query streams the source again; `create table t as from nodes` keeps a copy. The
    arguments are those of `scan`.
    """
    duckdb = require("duckdb", "SQL")
    options = Options.checked(format, message, on_damage, max_record_bytes)
    sources, warned = rereadable(expand(source)), set[str]()

    def warn_once(warning: Warning) -> None:
        if str(warning) not in warned:
            warned.add(str(warning))
            warn(warning)

    reporter = Reporter(options.skips_damage, warn_once)
    connection: DuckDBPyConnection = duckdb.connect()
    for table, names in TABLES.items():
        connection.register(
            table, Scan(sources, table, list(names), options, checked_threads(threads), reporter)
        )
    return connection
