"""Lists, compacts and removes what a dataset holds."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

from tfwire._containers.pieces import Reporter, warn
from tfwire._dataset import migration
from tfwire._dataset.ingestion import rewriting
from tfwire._dataset.ingestion.editor import Editor
from tfwire._dataset.ledger import FIRST_PART, STORED_TABLES, Ledger, Part
from tfwire._dataset.parts import locate, windows
from tfwire._dataset.reading import Reading
from tfwire._dataset.state import about_strays, load
from tfwire._dataset.store import Store
from tfwire._errors import Error
from tfwire._sources.patterns import runs_in
from tfwire._structs import NamedTuple


@dataclass
class Run:
    """What a dataset holds of one run. Times are in seconds since the epoch."""

    run: str
    sources: int = 0
    steps: int = 0
    rows: int = 0
    # Its share of the parts that it is in, by rows.
    bytes: int = 0
    first_time: float | None = None
    last_time: float | None = None
    added_time: float | None = None


class Size(NamedTuple):
    """The Parquet files of a dataset."""

    files: int
    bytes: int


def _part_bytes(store: Store, part: Part) -> int:
    return part.size or sum(store.size(part.path(table)) for table in STORED_TABLES)


def size_of(store: Store, ledger: Ledger) -> Size:
    parts = {FIRST_PART: Part(FIRST_PART, "", {}, ()), **ledger.parts}.values()
    files = sum(len(migration.tables_of(part)) for part in parts)
    return Size(files, sum(_part_bytes(store, part) for part in parts))


def list_runs(store: Store, reporter: Reporter) -> tuple[Ledger, list[Run]]:
    """The runs in the order in which they came."""
    state, runs = load(store), dict[str, Run]()
    if state.damage:
        reporter.report(state.damage)
    if strays := state.strays:
        warn(UserWarning(f"{store.name}: {about_strays(strays)}"))
    ledger, reading = state.ledger, Reading(store, is_whole_pass=True)
    segments = locate(ledger)
    for entry in {each.entry.number: each.entry for each in segments}.values():
        run = runs.setdefault(entry.run, Run(entry.run))
        run.sources += 1
        run.added_time = max(filter(None, [run.added_time, entry.added]), default=None)
    for part in ledger.parts.values():
        weights, size = [sum(s.rows.values()) + 1 for s in part.segments], _part_bytes(store, part)
        total = sum(weights)
        for segment, weight in zip(part.segments, weights, strict=True):
            runs[ledger.entries[segment.source].run].bytes += size * weight // total
    for window in windows(segments):
        for each, batch in reading.sound(
            window, "steps", ["rows", "wall_time", "start_ns"], reporter
        ):
            run, steps = runs[each.entry.run], batch.to_pydict()
            run.steps += batch.num_rows
            run.rows += sum(steps["rows"])
            pairs = zip(steps["wall_time"], steps["start_ns"], strict=True)
            times = [wall or (start or 0) / 1e9 for wall, start in pairs]
            times = [*filter(_is_date, times), *filter(None, [run.first_time, run.last_time])]
            run.first_time, run.last_time = min(times, default=None), max(times, default=None)
    return ledger, list(runs.values())


def _is_date(seconds: float) -> bool:
    """Some clocks count from the start of the trace, or of the machine."""
    return 1e9 < seconds < 1e10


def compact(editor: Editor) -> None:
    """Merges the small parts."""
    for group in list(rewriting.groups(rewriting.small_parts(editor.ledger))):
        if len(group) > 1:
            editor.merge(group)


def matching_runs(ledger: Ledger, texts: Iterable[str]) -> list[str]:
    """A text is a run's whole name or else a folder's, even once it is removed. `*` takes more."""
    known = dict.fromkeys(entry.run for entry in ledger.entries.values())
    present = {entry.run for entry in ledger.entries.values() if not entry.is_removed}
    found: set[str] = set()
    for text in texts:
        if not text:
            raise ValueError("--run cannot be empty: '*' stands for every run")
        glob = re.compile(".*".join(map(re.escape, text.split("*"))) + "(?:/.*)?", re.DOTALL)
        matches = [text] if text in known else runs_in(text, known)
        if not (matches := matches or list(filter(glob.fullmatch, known))):
            advice = "give a whole name, or * for any text. tfwire dataset list shows them"
            raise Error(f"no run matches {text!r}: {advice}")
        found.update(matches)
    return [run for run in known if run in found and run in present]


def remove(editor: Editor, runs: list[str]) -> int:
    """Drops the runs' rows in one commit, and gives how many of `nodes` they were."""
    ledger, doomed = editor.ledger, set(runs)
    entries = {n: e._replace(is_removed=True) for n, e in ledger.entries.items() if e.run in doomed}
    rows = sum(
        each.segment.rows["nodes"] for each in locate(ledger) if each.entry.number in entries
    )
    editor.commit(entries.values())
    return rows
