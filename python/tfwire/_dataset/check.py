"""Looks at every byte of a dataset."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from tfwire._containers.pieces import Damage, Reporter
from tfwire._dataset import parts
from tfwire._dataset.ledger import LEDGERS, STORED_TABLES, Ledger, Part, damage_mark
from tfwire._dataset.reading import Reading, dataset_batches
from tfwire._dataset.state import State, about_strays, load
from tfwire._dataset.store import Store
from tfwire._errors import ChecksumError, DecodeError
from tfwire._formats.recognition import store_of
from tfwire._schema.columns import TABLES, Request
from tfwire._sources.kinds import Dataset
from tfwire._structs import NamedTuple


def file_damage(store: Store, part: Part) -> dict[str, Damage]:
    """The files of a part that are not what the ledger says."""
    found = {}
    for table in STORED_TABLES:
        try:
            parts.fetch(store, part, table)
        except FileNotFoundError:
            found[table] = parts.missing(store, part, table)
        except ChecksumError as error:
            found[table] = Damage(error, part.files[table][0])
    return found


def mark_damaged(store: Store, part: Part) -> None:
    """An ingest reads no part unless it is told to. One who may not write cannot ingest either."""
    with suppress(OSError, NotImplementedError):
        store.create(f"{LEDGERS}/{damage_mark(part)}", b"")


def _part_damage(store: Store, ledger: Ledger, part: Part) -> Iterator[Damage]:
    if part.files:
        if damaged := file_damage(store, part):
            mark_damaged(store, part)
        yield from damaged.values()
        for segment in part.segments:
            yield from (parts.lost(store, ledger.entries[segment.source], t) for t in segment.lost)
        return
    # With no checksums of whole files, only decoding them can tell.
    for table in STORED_TABLES:
        for window in parts.windows(parts.locate(ledger, [part])):
            found = Reading(store).rows(window, table, list(TABLES[table]))
            yield from (batch for _, batch in found if isinstance(batch, Damage))


def find_damage(store: Store) -> tuple[State, list[Damage]]:
    """Each thing that is wrong, once. A part that a writer retires meanwhile is not missing."""
    checked: dict[str, list[Damage]] = {}
    while True:
        state = load(store)
        current = {f"{part.name} {part.token}": part for part in state.ledger.parts.values()}
        unchecked = [key for key in current if key not in checked]
        for key in unchecked:
            checked[key] = list(_part_damage(store, state.ledger, current[key]))
        if not any(checked[key] for key in unchecked):
            found = [*filter(None, [state.damage]), *(d for key in current for d in checked[key])]
            if strays := state.strays:
                found.append(Damage(DecodeError(about_strays(strays), store.name), 0))
            return state, list({str(damage.error): damage for damage in found}.values())


def is_unfinished(state: State) -> bool:
    """Whether a committed change has yet to reach the tables' folders."""
    ledger = state.ledger
    return not ledger.is_inferred and any(
        not set(names).isdisjoint(ledger.retired) or not ledger.parts.keys() <= set(names)
        for names in state.listing.values()
    )


class Survey(NamedTuple):
    """What `tfwire info` says of a dataset."""

    bytes: int
    steps: int
    devices: dict[str, int]
    damage: list[Damage]


def survey(dataset: Dataset, reporter: Reporter) -> Survey:
    """Reports the damage to any table."""
    store = store_of(dataset)
    _, damage = find_damage(store)
    for each in damage:
        reporter.report(each)
    steps, devices = 0, Counter[str]()
    wanted = Request.of({"nodes": ["device"], "steps": ["record"]})
    for table, rows in dataset_batches(dataset, wanted, Reporter.silent()):
        if table == "steps":
            steps += rows.num_rows
        else:
            devices.update({e["values"]: e["counts"] for e in rows[0].value_counts().to_pylist()})
    size = 0
    for file in dataset.files:
        with suppress(FileNotFoundError):
            size += file.status()[0] or 0
    return Survey(size, steps, dict(devices), damage)
