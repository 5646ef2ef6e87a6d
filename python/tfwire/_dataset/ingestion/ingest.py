"""`tfwire.ingest`."""

from __future__ import annotations

import io
import os
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

from tfwire._containers.options import Format, OnDamage, Options
from tfwire._containers.pieces import warn
from tfwire._dataset.ingestion.editor import Editor
from tfwire._dataset.ingestion.identity import Settings
from tfwire._dataset.ingestion.rewriting import DAMAGED
from tfwire._dataset.ingestion.run import Ingest, Outcome
from tfwire._dataset.ledger import LEDGERS, PENDING, STORED_TABLES
from tfwire._dataset.store import LocalStore, Store
from tfwire._engine.progress import progress_bar
from tfwire._engine.scan import checked_threads
from tfwire._engine.streaming import refuse_dataset
from tfwire._extras import require
from tfwire._formats.recognition import expand
from tfwire._schema.wire import MAX_MESSAGE_BYTES
from tfwire._sources.finding import rereadable
from tfwire._sources.kinds import Buffer, Dataset, File, Messages, Source, SourceLike, Stream
from tfwire._sources.places import local_path


def _as_stream(source: Buffer | Messages) -> Stream:
    if isinstance(source, Buffer):
        return Stream(source.name, io.BytesIO(source.data))
    if source.are_steps:
        # The ledger knows a record by its place in its file, which a choice of steps does not have.
        raise TypeError("ingest takes no Step: pass its file, or write the steps with a Writer")
    from tfwire._writing.writer import Writer

    with Writer(file := io.BytesIO(), format="tfrecord") as writer:
        for message in source.messages:
            writer.write(message)
    file.seek(0)
    return Stream(source.name, file)


def _files(sources: list[Source], store: Store) -> Iterator[File]:
    """Every source as a file, without the dataset's own, which may lie among them."""
    folders = (*STORED_TABLES, LEDGERS, PENDING, DAMAGED)
    separator = os.sep if isinstance(store, LocalStore) else "/"
    own = tuple(separator.join([store.location.rstrip("/"), name, ""]) for name in folders)
    for source in rereadable(
        _as_stream(each) if isinstance(each, (Buffer, Messages)) else each for each in sources
    ):
        if isinstance(source, Dataset):
            raise refuse_dataset(source)
        assert isinstance(source, File)
        if not (source.found_by and source.location.startswith(own)):
            yield source


def _refuse_to_read_the_output(source: SourceLike, store: Store) -> None:
    def resolved(location: str) -> str:
        path = local_path(location)
        return location.rstrip("/") if path is None else os.path.realpath(path)

    for each in source if isinstance(source, (list, tuple)) else [source]:
        is_path = isinstance(each, (str, os.PathLike))
        if is_path and resolved(os.fsdecode(each)) == resolved(store.location):
            raise ValueError(f"{store.name} is both a source and the output")


def ingest(
    source: SourceLike,
    output: str | os.PathLike[str],
    *,
    run: str | None = None,
    restore: bool = False,
    replace: bool = False,
    follow: bool = False,
    idle_timeout: float | None = None,
    scheduler: Any = None,
    threads: int | None = None,
    progress: bool = False,
    format: Format | None = None,
    message: Any = None,
    on_damage: OnDamage = "raise",
    max_record_bytes: int = MAX_MESSAGE_BYTES,
) -> Outcome:
    """Adds to a Parquet dataset what it lacks of a source, each record exactly once.

    The result has the numbers of sources that were `new`, `grown`, `rewritten` and `unchanged`,
    and of `rows` added to `nodes`.

    Args:
        source: As for `read`.
        output: A directory or a URL, which is made if it does not exist.
        run: The `run` of the sources that are new, in place of their folders.
        restore: Brings back the sources of runs that were removed from the dataset.
        replace: Lets new content at a known path replace its rows, if that content is whole.
        follow: Keeps ingesting local files and directories as they are written.
        idle_timeout: With `follow`, stops once no trace file has changed for this many seconds.
        scheduler: A Dask scheduler's address, or a `distributed.Client`, to run on.
        threads: For decoding. By default, one per core, up to 4.
        progress: Shows a progress bar if standard error is a terminal.
        format, message, on_damage, max_record_bytes: As for `read`.
    """
    options = Options.checked(format, message, on_damage, max_record_bytes)
    if idle_timeout is not None and not follow:
        raise ValueError("idle_timeout needs follow=True")
    if follow and scheduler:
        raise ValueError("following cannot be done on a scheduler")
    if run is not None and not (run and run.isprintable()):
        raise ValueError("a run's name must be printable text, and not empty")
    checked_threads(threads)
    store = Store.at(os.path.expanduser(os.fsdecode(output)))
    _refuse_to_read_the_output(source, store)
    sources = expand(source, may_match_nothing=follow)
    files = [] if follow else list(_files(sources, store))
    with ExitStack() as stack:
        if isinstance(scheduler, str):
            client = require("distributed", "--scheduler").Client(scheduler, set_as_default=False)
            scheduler = stack.enter_context(client)
        editor = stack.enter_context(Editor.opened(store, threads))
        bar = stack.enter_context(progress_bar(files, progress))
        job = Ingest(editor, Settings(options, run, restore, replace), bar)
        if follow:
            from tfwire._dataset.ingestion.live import LiveIngest

            LiveIngest(job, source).run(idle_timeout)
        elif scheduler:
            from tfwire._dataset.ingestion.cluster import run_on

            run_on(scheduler, job, files)
        else:
            job.run(files)
        if orphans := job.orphans(files):
            again = Ingest(editor, job.settings._replace(replaces=False), None)
            again.run(orphans)
            job.outcome.rows += again.outcome.rows
        job.give_notices()
        editor.warn_of_damage()
    outcome = job.finish()
    if outcome.new and not (outcome.rows or outcome.unchanged or outcome.grown):
        from tfwire._engine.inventory import no_rows

        warn(UserWarning(str(no_rows(sources if follow else [*files], options))))
    return outcome
